//! From source text to a checked program.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use rhai::{ASTNode, Engine, Expr, LexError, OptimizationLevel, ParseError, ParseErrorType, Position, Stmt, Token};

use super::{Compiled, Outline, Program, Unit, check, library_file, managed_fields};
use crate::chore::ChoreSpec;
use crate::diagnostic::{Diagnostic, closest};

/// Rhai's defaults are too low for a CronJob written as a map.
const MAX_EXPRESSION_DEPTH: usize = 256;
/// Some of the parser's work grows with the square of a file's length.
const MAX_TOKENS: usize = 100_000;
const MAX_FUNCTIONS: usize = 1000;
const MAX_IMPORT_DEPTH: usize = 16;
/// The parser recurses deeply, and callers may have small stacks.
const PARSER_STACK: usize = 64 << 20;

/// Compiles `spec.script` and its imports out of `scripts`. On failure, the warnings come with the errors.
pub fn compile(spec: &ChoreSpec, scripts: &BTreeMap<String, String>) -> Result<Program, Vec<Diagnostic>> {
    let failed = |cause: String| Err(vec![Diagnostic::error(&spec.script, format!("can't compile this: {cause}"))]);
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("compile".into()).stack_size(PARSER_STACK);
        match thread.spawn_scoped(scope, || compile_here(&Outline::of(spec), scripts)) {
            Ok(thread) => thread.join().unwrap_or_else(|_| failed("the parser failed on it".into())),
            Err(error) => failed(error.to_string()),
        }
    })
}

/// The same on this thread, which must be one from [`super::thread`].
pub fn compile_here(spec: &Outline, scripts: &BTreeMap<String, String>) -> Result<Program, Vec<Diagnostic>> {
    if !scripts.contains_key(&spec.script) {
        let message = format!("the chore `{}` has no script `{}`", spec.name, spec.script);
        return Err(vec![Diagnostic::error(&spec.script, message).with_hint(missing_hint(&spec.script, scripts))]);
    }
    let mut loader =
        Loader { scripts, units: BTreeMap::new(), tokens: Vec::new(), seen: Vec::new(), problems: Vec::new() };
    loader.load(&spec.script, &mut Vec::new());
    let Loader { units, tokens, mut problems, .. } = loader;
    let findings = check::program(spec, &units);
    problems.extend(findings.problems);
    let only_watches = spec.triggers > 0 && spec.watches.len() == spec.triggers;
    if spec.has_approval && only_watches {
        let problem = Diagnostic::warning(spec.name.file(), "`approval` holds back no run of a watch");
        problems.push(problem.with_hint("give the chore a `budget`"));
    }
    problems.sort_by(|a, b| (&a.file, a.line, a.column).cmp(&(&b.file, b.line, b.column)));
    problems.dedup();
    if problems.iter().any(Diagnostic::is_error) {
        return Err(problems);
    }
    let (main, reads_old) = (spec.script.clone(), findings.reads_old);
    let defines = |function: &str| units.values().any(|unit| unit.defines(function));
    let reads_managed_fields = managed_fields::are_visible(&tokens, defines);
    Ok(Program(Arc::new(Compiled { main, units, warnings: problems, reads_old, reads_managed_fields })))
}

fn missing_hint(file: &str, scripts: &BTreeMap<String, String>) -> String {
    match closest(file, scripts.keys().map(String::as_str)) {
        Some(other) => format!("did you mean `{other}`?"),
        None => format!("put `{file}` with the other scripts"),
    }
}

struct Loader<'a> {
    scripts: &'a BTreeMap<String, String>,
    units: BTreeMap<String, Unit>,
    /// Of all the files.
    tokens: Vec<Token>,
    seen: Vec<String>,
    problems: Vec<Diagnostic>,
}

impl Loader<'_> {
    fn load(&mut self, file: &str, importers: &mut Vec<String>) {
        self.seen.push(file.into());
        let (unit, tokens) = match parse(file, &self.scripts[file]) {
            Ok(parsed) => parsed,
            Err(problem) => return self.problems.push(problem),
        };
        self.tokens.extend(tokens);
        importers.push(file.into());
        for import in imports(&unit) {
            let error = |message: String| located(Diagnostic::error(file, message), import.position);
            match import.file {
                None => self.problems.push(
                    error("an import needs a name in plain quotes".into()).with_hint("write `import \"lib\" as lib;`"),
                ),
                Some(library) if !self.scripts.contains_key(&library) => {
                    let hint = missing_hint(&library, self.scripts);
                    self.problems.push(error(format!("there is no library `{library}`")).with_hint(hint));
                }
                Some(library) if importers.contains(&library) => {
                    self.problems.push(error(format!("imports go in a circle: {} > {library}", importers.join(" > "))));
                }
                Some(_) if importers.len() > MAX_IMPORT_DEPTH => {
                    self.problems.push(error(format!("imports go more than {MAX_IMPORT_DEPTH} files deep")));
                }
                Some(library) if !self.seen.contains(&library) => self.load(&library, importers),
                Some(_) => {}
            }
        }
        importers.pop();
        self.units.insert(file.into(), unit);
    }
}

pub struct Import {
    /// `None`: the name is computed.
    pub file: Option<String>,
    pub alias: String,
    position: Position,
}

pub fn imports(unit: &Unit) -> Vec<Import> {
    let mut imports = Vec::new();
    unit.ast.walk(&mut |path: &[ASTNode]| {
        if let Some(ASTNode::Stmt(Stmt::Import(import, _))) = path.last() {
            let file = match &import.0 {
                Expr::StringConstant(name, _) => Some(library_file(name)),
                _ => None,
            };
            imports.push(Import { file, alias: import.1.name.to_string(), position: import.0.start_position() });
        }
        true
    });
    imports
}

pub fn located(problem: Diagnostic, position: Position) -> Diagnostic {
    match position.line() {
        Some(line) => problem.at(line as u32, position.position().unwrap_or(1) as u32),
        None => problem,
    }
}

fn parse(file: &str, text: &str) -> Result<(Unit, Vec<Token>), Diagnostic> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut parser = Engine::new_raw();
    // The optimizer would run the script's arithmetic here, outside any limit: `const b = a + a;` and so on.
    parser.set_optimization_level(OptimizationLevel::None);
    parser.set_max_expr_depths(MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_DEPTH).disable_symbol("eval");
    parser.set_max_functions(MAX_FUNCTIONS).set_max_strings_interned(256);
    let tokens = Arc::new(Mutex::new(Vec::new()));
    let noted = tokens.clone();
    #[expect(deprecated, reason = "Rhai marks its volatile hooks this way")]
    parser.on_parse_token(move |token, _, _| {
        let mut noted = noted.lock();
        if noted.len() >= MAX_TOKENS && token != Token::EOF {
            return Token::LexError(LexError::Runtime(format!("the script has more than {MAX_TOKENS} tokens")).into());
        }
        noted.push(token.clone());
        token
    });
    let mut ast = parser.compile(&text).map_err(|error| syntax_error(file, &text, &error))?;
    ast.set_source(file);
    Ok((Unit { name: file.into(), text, ast }, std::mem::take(&mut tokens.lock())))
}

fn syntax_error(file: &str, text: &str, ParseError(cause, position): &ParseError) -> Diagnostic {
    let problem = located(Diagnostic::error(file, format!("syntax error: {cause}")), *position);
    let line = problem.line.and_then(|line| text.lines().nth(line as usize - 1)).unwrap_or("");
    let column = line.char_indices().nth(problem.column.map_or(0, |column| column as usize - 1));
    let (before, rest) = line.split_at(column.map_or(line.len(), |(offset, _)| offset));
    match syntax_hint(cause, before.trim_end(), rest) {
        Some(hint) => problem.with_hint(hint),
        None => problem,
    }
}

fn syntax_hint(cause: &ParseErrorType, before: &str, rest: &str) -> Option<String> {
    let word = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
    let is_keyword = word.starts_with(char::is_alphabetic) && !rhai::is_valid_function_name(word);
    Some(match cause {
        _ if word == "eval" => "`eval` is turned off: use `parse_json` or `parse_yaml` for data".into(),
        _ if is_keyword && before.ends_with('.') => {
            format!("`{word}` is a keyword: write `[\"{word}\"]` for `.{word}`")
        }
        _ if is_keyword && rest[word.len()..].starts_with(':') => format!("`{word}` is a keyword: quote it as a key"),
        _ if ["null", "nil"].contains(&word) => "Rhai writes this as `()`".into(),
        _ if word == "var" => "declare a variable with `let`".into(),
        ParseErrorType::Reserved(_) if is_keyword => "choose another name".into(),
        _ if rest.starts_with("#{") && before.ends_with(" in") => {
            "`for` can't go through a map: write `for key in map.keys()`, and read `map[key]`".into()
        }
        _ if rest.starts_with('#') && !rest.starts_with("#{") => "comments start with `//`, and maps with `#{`".into(),
        _ if rest.starts_with(':') && before.contains('{') && !before.contains("#{") => "a map starts with `#{`".into(),
        ParseErrorType::BadInput(LexError::MalformedChar(_)) => "strings take double quotes or back ticks".into(),
        ParseErrorType::BadInput(LexError::MalformedEscapeSequence(_)) => {
            "double the backslash, or put the string in back ticks".into()
        }
        ParseErrorType::MissingToken(token, _) if token == ";" && before.is_empty() => {
            "the line before may need a `;`".into()
        }
        ParseErrorType::MissingToken(token, _) if token == ":" && rest.starts_with(['-', '.', '/']) => {
            "quote a key that has `-`, `.` or `/` in it".into()
        }
        ParseErrorType::ExprTooDeep => "move a part of it into a variable or a function".into(),
        _ => return None,
    })
}
