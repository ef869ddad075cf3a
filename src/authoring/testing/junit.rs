//! Test results as JUnit XML.

use super::Outcome;

/// One suite for each file. `outcomes` is in the order of the files.
pub fn render(outcomes: &[Outcome]) -> String {
    let mut xml = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {}>\n", totals(outcomes));
    for suite in outcomes.chunk_by(|one, next| one.file == next.file) {
        let file = escape(&suite[0].file);
        xml += &format!("  <testsuite name=\"{file}\" {}>\n", totals(suite));
        for Outcome { name, duration_ms, failure, .. } in suite {
            let (name, time) = (escape(name), seconds(*duration_ms));
            xml += &format!("    <testcase classname=\"{file}\" name=\"{name}\" file=\"{file}\" time=\"{time}\">");
            if let Some(failure) = failure {
                let summary = escape(failure.message.lines().next().unwrap_or_default());
                xml += &format!("<failure message=\"{summary}\">{}</failure>", escape(&failure.message));
            }
            xml += "</testcase>\n";
        }
        xml += "  </testsuite>\n";
    }
    xml += "</testsuites>\n";
    xml
}

fn totals(outcomes: &[Outcome]) -> String {
    let failures = outcomes.iter().filter(|outcome| outcome.failure.is_some()).count();
    let time = seconds(outcomes.iter().map(|outcome| outcome.duration_ms).sum());
    format!("tests=\"{}\" failures=\"{failures}\" time=\"{time}\"", outcomes.len())
}

fn seconds(millis: u64) -> String {
    format!("{}.{:03}", millis / 1000, millis % 1000)
}

fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\n' | '\t' => escaped.push(character),
            // XML can't hold these in any form.
            '\0'..' ' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(character),
        }
    }
    escaped
}
