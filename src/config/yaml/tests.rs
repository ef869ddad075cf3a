use serde_json::{Value, json};

use super::*;
use crate::config::text_file;

fn problem(text: &str) -> Diagnostic {
    tree::parse("a.yaml", text).unwrap_err()
}

#[test]
fn the_way_a_file_is_saved_makes_no_difference() {
    let comments = "# a comment\n".repeat(100);
    for text in [
        "a: [1]\nb: [1]\n",
        "\u{feff}a: [1]\r\nb: [1]",
        "---\na: [1] # one\nb:\n- 1\n---\n",
        "a: &list [1]\nb: *list\n...\n",
        "<<: {a: [1]}\nb: [1]\n",
        r#"{"a": [1], "b": [1]}"#,
        &format!("a:\n{comments}  - 1\nb: [1]"),
    ] {
        let expected = json!({"a": [1], "b": [1]});
        assert_eq!(parse::<Value>("a.yaml", text).as_ref(), Ok(&expected), "{text}");
        assert_eq!(tree::parse("a.yaml", text).unwrap().to_value(), expected, "{text}");
    }
}

#[test]
fn no_key_is_special() {
    let odd = json!({"$serde_json::private::RawValue": "x"});
    assert_eq!(parse::<Value>("a.yaml", &odd.to_string()), Ok(odd));
}

#[test]
fn only_plain_yes_and_no_become_booleans_in_a_tree() {
    let tree = tree::parse("a.yaml", "\u{feff}é: [yes, No, 'no', NO, on, n, 0644, 1.10, &a no, *a]").unwrap();
    assert_eq!(tree.to_value()["é"], json!([true, false, "no", "NO", "on", "n", "0644", 1.1, false, false]));
}

#[test]
fn an_unquoted_schedule_gets_a_hint() {
    for (line, quoted) in [
        ("- cron: */5 * * * *", "\"*/5 * * * *\""),
        ("- cron: * * * * * # often", "\"* * * * *\""),
        ("- cron: @daily", "\"@daily\""),
        ("- {cron: */5 * * * *}", "\"*/5 * * * *\""),
    ] {
        let problem = problem(&format!("triggers:\n  {line}\n"));
        assert_eq!(problem.line, Some(2), "{problem}");
        assert!(problem.hint.as_ref().is_some_and(|hint| hint.ends_with(quoted)), "{problem}");
    }
}

#[test]
fn common_slips_are_named_at_their_line() {
    for (text, line, words) in [
        ("a: 1\na: 2\n", 2, "given twice"),
        ("a:\n\tb: 1\n", 2, "tabs"),
        ("a: 1\n---\nb: 2\n", 2, "2 YAML documents"),
        ("a: 1\nb: [${params.x}]\n", 2, "needs quotes"),
        ("a: one: two\n", 1, "needs quotes"),
        ("```yaml\na: 1\n```\n", 1, "Markdown fence"),
        ("a:\u{a0}1\nb: 2\n", 2, "line 1 has a no-break space"),
    ] {
        let problem = problem(text);
        assert!(problem.line == Some(line) && problem.to_string().contains(words), "{problem}");
    }
}

#[test]
fn bombs_are_refused() {
    let level = |level: u32| format!("l{level}: &l{level} [{}]\n", format!("*l{},", level - 1).repeat(9));
    let deep = format!("l0: &l0 [x]\n{}", (1..12).map(level).collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(1000));
    for text in [deep, wide] {
        assert!(problem(&text).message.contains("aliases"), "{}", problem(&text));
    }
    assert!(problem(&"[".repeat(5000)).is_error());
    assert!(problem(&"#".repeat(MAX_FILE_BYTES + 1)).message.contains("1 MiB"));
}

#[test]
fn utf16_is_read_and_other_encodings_are_refused() {
    let utf16: Vec<u8> = "\u{feff}a: é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(text_file::decode(&utf16, "a.yaml").unwrap(), "a: é\n");
    let big_endian: Vec<u8> = "\u{feff}a: é\r\n".encode_utf16().flat_map(u16::to_be_bytes).collect();
    assert_eq!(text_file::decode(&big_endian, "a.yaml").unwrap(), "a: é\n");
    assert!(text_file::decode(&utf16[..utf16.len() - 1], "a.yaml").is_err());
    assert_eq!(text_file::decode(b"a: 1\nb: \xe9\n", "a.yaml").unwrap_err().line, Some(2));
    assert!(text_file::decode(b"a: 1\n\0dryRun: true", "a.yaml").is_err());
}
