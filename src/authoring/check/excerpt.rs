//! A problem with the line that it is about.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};

use crate::diagnostic::Diagnostic;

/// The result has colour codes.
pub fn render(problem: &Diagnostic, text: Option<&str>) -> String {
    let level = if problem.is_error() { Level::ERROR } else { Level::WARNING };
    let title = level.primary_title(&problem.message);
    let lines = text.unwrap_or("").trim_start_matches('\u{feff}').lines();
    let line = problem.line.and_then(|number| lines.zip(1..).find(|(_, at)| *at == number));
    let group = match line {
        Some((line, number)) => {
            let mark = AnnotationKind::Primary.span(word_at(line, problem.column));
            title.element(Snippet::source(line).line_start(number as usize).path(&problem.file).annotation(mark))
        }
        None => title.element(Origin::path(&problem.file)),
    };
    let hint = problem.hint.iter().map(|hint| Level::HELP.message(hint));
    Renderer::styled().render(&[group.elements(hint)])
}

/// The bytes of the name or the string that starts at `column`. With no column, those of the whole line.
fn word_at(line: &str, column: Option<u32>) -> Range<usize> {
    let Some(column) = column else { return line.len() - line.trim_start().len()..line.len() };
    let Some((start, first)) = line.char_indices().nth(column.saturating_sub(1) as usize) else {
        return line.len()..line.len();
    };
    let after = start + first.len_utf8();
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let length = match first {
        '"' | '`' => line[after..].find(first).map_or(0, |end| end + 1),
        _ if is_name(first) => line[after..].find(|c| !is_name(c)).unwrap_or(line.len() - after),
        _ => 0,
    };
    start..after + length
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_place_in_any_text_can_be_shown(text in "[a\"é世\t\r\n ]{0,30}", line in 0..5_u32, column in 0..20_u32) {
            let problem = Diagnostic::error("a.rhai", "wrong").at(line, column);
            prop_assert!(render(&problem, Some(&text)).contains("a.rhai"));
        }
    }
}
