use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::run::RunRecord;
use crate::run::event::Event;
use crate::run::recording::Recording;

fn refusal(text: &str) -> String {
    parse("a.test.yaml", text).unwrap_err().to_string()
}

fn with_step(step: &str) -> String {
    format!("cases:\n  - name: a\n    steps:\n      - event: manual\n      - {step}\n")
}

#[test]
fn an_unknown_key_is_refused_with_its_line_and_a_suggestion() {
    let text = with_step("{event: cron, expect: {chnages: []}}");
    assert_eq!(refusal(&text), "a.test.yaml:5: unknown key `chnages` (did you mean `changes`?)");
}

#[test]
fn a_test_that_would_check_less_than_it_seems_is_refused() {
    for (text, complaint) in [
        (String::new(), "has no test"),
        ("cases: [{name: a, steps: [{advance: 1h}]}]".into(), "never runs the script"),
        ("cases: [{steps: [{event: cron}]}]".into(), "case 1 has no `name`"),
        ("version: 2".into(), "upgrade kubechore"),
        (with_step("expect: {result: 1}"), ":5: this `expect` needs an `event`"),
        (with_step("{event: cron, body: {}}"), "`body` has no meaning for the event `cron`"),
        (with_step("{event: cron, expect: {verdict: {allowed: false}}}"), "`expect.verdict` has no meaning"),
        (with_step("event: added"), "needs an `object`"),
        (with_step("{}"), "does nothing"),
    ] {
        assert!(refusal(&text).contains(complaint), "{text}\n{}", refusal(&text));
    }
}

#[test]
fn a_null_result_is_an_expectation() {
    let tests = parse("a.test.yaml", &with_step("{event: cron, expect: {result: null}}")).unwrap();
    assert_eq!(tests.cases[0].steps[1].value.expect.result, Some(Value::Null));
}

fn recorded(state: Map<String, Value>, result: Value) -> (Recording, RunRecord) {
    let time = "2026-03-04T03:00:00Z";
    let recording = Recording {
        time: time.parse().unwrap(),
        readings: crate::run::recording::Readings { clock: Vec::new(), random: Vec::new() },
        logs: Vec::new(),
        params: Map::new(),
        event: Event::new(EventType::Manual),
        resources: Vec::new(),
        objects: Vec::new(),
        state,
        http: Vec::new(),
        failures: Vec::new(),
        masked: false,
        truncated: false,
    };
    let run = json!({
        "id": "1", "chore": "a", "version": "v", "trigger": "manual", "event": "manual", "attempt": 1,
        "status": "succeeded", "dryRun": false, "startedAt": time, "durationMs": 5000, "result": result,
        "logs": [], "changes": [],
    });
    (recording, serde_json::from_value(run).unwrap())
}

#[test]
fn a_recording_expects_no_time_that_a_server_stamped_during_the_run() {
    let (recording, run) =
        recorded(Map::new(), json!({"at": "2026-03-04T03:00:04.5Z", "born": "2026-03-01T00:00:00Z"}));
    let tests = parse("a.test.yaml", &from_recording(&recording, &run, None)).unwrap();
    assert_eq!(tests.cases[0].steps[0].value.expect.result, Some(json!({"born": "2026-03-01T00:00:00Z"})));
}

#[test]
fn a_recording_says_what_may_keep_it_from_replaying() {
    let (recording, run) = recorded(Map::new(), Value::Null);
    assert!(!from_recording(&recording, &run, None).contains("May not replay"));
    let text = from_recording(&Recording { masked: true, truncated: true, ..recording }, &run, None);
    assert!(text.contains("May not replay: Secret values") && text.contains("May not replay: The run read more"));
}

proptest! {
    #[test]
    fn any_recorded_text_reads_back_unchanged(
        texts in prop::collection::vec(
            "(?s).{0,12}|[ \n\ta:#'\"-]{0,8}|[a ]{70,100}\n?|[-+]?0?[xob]?[0-9_.:e]{1,5}|yes|No|y|n|on|~|null|<<|=|\\.inf",
            1..6,
        ),
    ) {
        let state: Map<_, _> = texts.iter().map(|text| (text.clone(), json!([text, {text: text}]))).collect();
        let (recording, run) = recorded(state.clone(), Value::Null);
        let text = from_recording(&recording, &run, None);
        prop_assert_eq!(parse("a", &text).map(|mut tests| tests.cases.remove(0).state), Ok(state), "{}", text);
    }
}
