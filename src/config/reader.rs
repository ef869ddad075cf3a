//! Takes typed values out of a YAML tree. It notes each problem and goes on, so that one pass finds them all.

use std::cell::RefCell;
use std::time::Duration;

use super::keys::Keys;
use super::yaml::suggest;
use super::yaml::tree::{Content, Node};
use crate::diagnostic::{Diagnostic, closest};
use crate::duration;

/// More would bury the first, which is usually the cause of the rest.
const MAX_PROBLEMS: usize = 50;
/// Keeps every deadline far from overflow.
const MAX_DURATION: Duration = Duration::from_secs(3650 * 86_400);

pub struct Reader<'a> {
    file: &'a str,
    problems: RefCell<Vec<Diagnostic>>,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a str) -> Self {
        Self { file, problems: RefCell::default() }
    }

    pub fn field(&'a self, name: &'a str, node: &'a Node) -> Field<'a> {
        Field { reader: self, name, node }
    }

    pub fn report(&self, node: &Node, message: String, hint: Option<String>) {
        let problem = Diagnostic { hint, ..Diagnostic::error(self.file, message) }.at(node.line, node.column);
        let mut problems = self.problems.borrow_mut();
        if problems.len() < MAX_PROBLEMS && !problems.contains(&problem) {
            problems.push(problem);
        }
    }

    /// Gives `value` only if nothing was reported, so a reader may put any default in place of a bad value.
    pub fn finish<T>(&self, value: T) -> Result<T, Vec<Diagnostic>> {
        let mut problems = self.problems.take();
        problems.sort_by_key(|problem| (problem.line, problem.column));
        if problems.is_empty() { Ok(value) } else { Err(problems) }
    }
}

/// A value, with the name that messages call it by. A method that returns `None` has reported why.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    reader: &'a Reader<'a>,
    pub name: &'a str,
    pub node: &'a Node,
}

impl<'a> Field<'a> {
    pub fn refuse<T>(&self, message: impl Into<String>) -> Option<T> {
        self.reader.report(self.node, message.into(), None);
        None
    }

    pub fn refuse_with_hint<T>(&self, message: impl Into<String>, hint: impl Into<String>) -> Option<T> {
        self.reader.report(self.node, message.into(), Some(hint.into()));
        None
    }

    fn expected<T>(&self, what: &str) -> Option<T> {
        let found = match &self.node.content {
            Content::Broken => return None,
            Content::Null => "empty".into(),
            Content::Scalar { text, .. } => format!("`{}`", shorten(text)),
            Content::List(_) => "a list".into(),
            Content::Map(_) => "a map".into(),
        };
        self.refuse(format!("`{}` must be {what}, but it is {found}", self.name))
    }

    pub fn is_null(&self) -> bool {
        matches!(self.node.content, Content::Null)
    }

    pub fn is_list(&self) -> bool {
        matches!(self.node.content, Content::List(_))
    }

    /// No value at all counts as empty text.
    pub fn text(&self) -> Option<&'a str> {
        if self.is_null() { Some("") } else { self.node.as_text().or_else(|| self.expected("text")) }
    }

    pub fn filled_text(&self) -> Option<&'a str> {
        match (self.text()?, &self.node.empty_param) {
            (_, Some(param)) => self.refuse_with_hint(
                format!("`{}` is built on the param `{param}`, which is empty", self.name),
                "give the param a value",
            ),
            ("", None) => self.refuse_with_hint(format!("`{}` is empty", self.name), "give it a value"),
            (text, None) => Some(text),
        }
    }

    pub fn parsed<T>(&self, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        parse(self.filled_text()?).map_or_else(|message| self.refuse(message), Some)
    }

    pub fn flag(&self) -> Option<bool> {
        self.node.as_text().and_then(parse_flag).or_else(|| self.expected("true or false"))
    }

    pub fn count(&self) -> Option<u64> {
        let Content::Scalar { text, value } = &self.node.content else { return self.expected("a whole number") };
        value.as_u64().or_else(|| text.parse().ok()).or_else(|| self.expected("a whole number, 0 or more"))
    }

    pub fn duration(&self) -> Option<Duration> {
        let duration = self.parsed(duration::parse)?;
        if duration > MAX_DURATION { self.expected("3650d or less") } else { Some(duration) }
    }

    /// One of `words`, in any case.
    pub fn word(&self, words: &[&'static str]) -> Option<&'static str> {
        let text = self.filled_text()?;
        words.iter().copied().find(|word| word.eq_ignore_ascii_case(text)).or_else(|| {
            let message = format!("`{}` can't be `{}`", self.name, shorten(text));
            self.refuse_with_hint(message, suggest(text, words.iter().copied()))
        })
    }

    /// The items of a list. Anything else is a list of one.
    pub fn items(&self) -> Vec<Field<'a>> {
        match &self.node.content {
            Content::List(items) => items.iter().map(|node| Field { node, ..*self }).collect(),
            _ => vec![*self],
        }
    }

    /// Reads each item, and leaves out repeats.
    pub fn each<T: PartialEq>(&self, read: impl Fn(Field<'a>) -> Option<T>) -> Vec<T> {
        const MAX_ITEMS: usize = 1000;
        let items = self.items();
        if items.len() > MAX_ITEMS {
            return self.refuse(format!("`{}` has more than {MAX_ITEMS} items", self.name)).unwrap_or_default();
        }
        items.into_iter().filter_map(read).fold(Vec::new(), |mut values, value| {
            if !values.contains(&value) {
                values.push(value);
            }
            values
        })
    }

    /// The values of a map, each named by its key. No value at all counts as an empty map.
    pub fn entries(&self) -> Option<Vec<Field<'a>>> {
        match &self.node.content {
            Content::Null => Some(Vec::new()),
            Content::Map(entries) => Some(
                entries.iter().map(|(key, node)| self.reader.field(key.as_text().unwrap_or_default(), node)).collect(),
            ),
            Content::Broken => None,
            // What stands here instead may be a token, so it isn't quoted.
            _ => self.refuse(format!("`{}` must be a map of keys and values", self.name)),
        }
    }

    pub fn section(&self, keys: Keys) -> Option<Section<'a>> {
        self.entries()?;
        let known = || keys.iter().map(|key| key.name);
        for key in self.keys() {
            let name = key.as_text().unwrap_or_default();
            if !known().any(|known| known == name) {
                self.reader.report(key, format!("unknown key `{}`", shorten(name)), Some(suggest(name, known())));
            }
        }
        Some(Section { field: *self, keys })
    }

    /// A list of sections. Each is of the one of `kinds` whose first key it has.
    pub fn sections(&self, what: &str, kinds: &[Keys]) -> Vec<Section<'a>> {
        if self.is_null() {
            return Vec::new();
        }
        if !self.is_list() {
            return self.expected("a list, with `- ` before each item").unwrap_or_default();
        }
        self.items().iter().filter_map(|item| item.section(item.kind(what, kinds)?)).collect()
    }

    fn kind(&self, what: &str, kinds: &[Keys]) -> Option<Keys> {
        let names = || kinds.iter().map(|keys| keys[0].name);
        match kinds.iter().filter(|keys| self.node.get(keys[0].name).is_some()).collect::<Vec<_>>()[..] {
            [keys] => Some(keys),
            [first, second, ..] => self.refuse_with_hint(
                format!("a {what} can't have both `{}` and `{}`", first[0].name, second[0].name),
                "start the second with `- `",
            ),
            [] => {
                let mut typos = self.keys().filter_map(|key| Some((key, closest(key.as_text()?, names())?)));
                let Some((key, right)) = typos.next() else {
                    let names = names().collect::<Vec<_>>().join(", ");
                    return self.refuse(format!("a {what} needs one of these keys: {names}"));
                };
                let message = format!("unknown key `{}`", key.as_text().unwrap_or_default());
                self.reader.field(self.name, key).refuse_with_hint(message, format!("did you mean `{right}`?"))
            }
        }
    }

    fn keys(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        let entries = if let Content::Map(entries) = &self.node.content { entries.as_slice() } else { &[] };
        entries.iter().map(|(key, _)| key)
    }
}

/// A map whose keys have been checked.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub field: Field<'a>,
    keys: Keys,
}

impl<'a> Section<'a> {
    /// The first key of its table.
    pub fn kind(&self) -> &'static str {
        self.keys[0].name
    }

    pub fn get(&self, name: &'static str) -> Option<Field<'a>> {
        debug_assert!(self.keys.iter().any(|key| key.name == name), "`{name}` is not in the key table");
        self.field.node.get(name).map(|node| Field { name, node, ..self.field })
    }

    pub fn need(&self, name: &'static str) -> Option<Field<'a>> {
        let misspelled = || self.field.keys().any(|key| closest(key.as_text().unwrap_or_default(), [name]).is_some());
        self.get(name)
            .or_else(|| if misspelled() { None } else { self.field.refuse(format!("the key `{name}` is missing")) })
    }

    /// Empty if it is left out.
    pub fn text(&self, name: &'static str) -> &'a str {
        self.get(name).and_then(|field| field.text()).unwrap_or_default()
    }

    pub fn flag(&self, name: &'static str) -> Option<bool> {
        self.get(name)?.flag()
    }
}

pub fn parse_flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

pub fn shorten(text: &str) -> String {
    text.char_indices().nth(80).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}
