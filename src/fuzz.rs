//! What must hold for any input to the project's parsers. `tests/fuzz/run` searches for input that breaks it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::authoring::check::excerpt;
use crate::backend::Backend;
use crate::chore::cron::Schedule;
use crate::chore::settings::Settings;
use crate::chore::{ChoreSpec, EventType};
use crate::clock::Clock;
use crate::cluster::embedded::Embedded;
use crate::cluster::{Cluster, Clusters};
use crate::config::{chore_file, parse_settings, test_file};
use crate::diagnostic::Diagnostic;
use crate::dispatch::{Job, Runner};
use crate::duration;
use crate::guard::{OwnObjects, Policy};
use crate::json::{JsonText, parts};
use crate::kubernetes::Object;
use crate::kubernetes::lean::decode_lean;
use crate::kubernetes::quantity::Quantity;
use crate::kubernetes::resource::ResourceName;
use crate::kubernetes::selector::Selector;
use crate::library::Chore;
use crate::run::diff;
use crate::run::event::Event;

pub struct Parser {
    pub name: &'static str,
    /// Valid input, from which the search starts.
    pub seeds: &'static [&'static str],
    /// Panics if the parser mishandles the text.
    pub check: fn(&str),
}

pub const PARSERS: [Parser; 11] = [
    Parser {
        name: "cron",
        seeds: &["*/5 2,14 1-15/2 jan-dec MON", "30 0 12 ? * 7", "@daily", "@every 1h30m"],
        check: cron,
    },
    Parser { name: "quantity", seeds: &["1.5Gi", "-250m", "12e-3", "9223372036854775807"], check: quantity },
    Parser { name: "duration", seeds: &["1h30m", "-1.5s", "7d", "PT5M"], check: length },
    Parser { name: "selector", seeds: &["a=b,!c,d.io/e notin (f,g),h>1,i!=j,k in (l)"], check: selector },
    Parser { name: "resource", seeds: &["pods/eviction", "deployments.v1.apps/scale", "shoots.a.io"], check: resource },
    Parser {
        name: "chore",
        seeds: &[
            include_str!("../schedules/cleanup.yaml"),
            include_str!("../schedules/clusterset.yaml"),
            include_str!("../schedules/ttl.yaml"),
        ],
        check: chore,
    },
    Parser {
        name: "config",
        seeds: &[
            include_str!("demo/playground/config.yaml"),
            "clusters: {a: {kubeconfig: a.yaml, context: a}}\nmaxLimits: {timeout: 10m, memory: 256Mi}\n\
             credentials: {a: {for: 'https://a.example/', bearerFile: a}}\negress: ['https://a.example/b']\n",
        ],
        check: config,
    },
    Parser {
        name: "test",
        seeds: &[include_str!("../scripts/heartbeat.test.yaml"), include_str!("authoring/scaffold/watch.test.yaml")],
        check: test,
    },
    Parser {
        name: "script",
        seeds: &[
            include_str!("../scripts/ttl.rhai"),
            include_str!("demo/playground/greet.rhai"),
            "const A = [1]; fn f(x) { try { this[x] += global::A.map(|y| y?.z ?? `${x}`) } catch (e) { throw e } }",
        ],
        check: script,
    },
    Parser {
        name: "helpers",
        seeds: &["2026-03-02T09:30:00.5+01:00", "a.b[0][\"c.d\"]", "%Y-%m-%d %H", "{\"a\": [1.5, null]}", "a: [b]"],
        check: helpers,
    },
    Parser {
        name: "object",
        seeds: &[
            r#"{"kind":"Pod","metadata":{"name":"a","labels":{"b":"\n"},"managedFields":[{}],"finalizers":["c"]}}"#,
        ],
        check: object,
    },
];

fn cron(text: &str) {
    let Ok(schedule) = Schedule::parse(text, "Europe/Berlin") else { return };
    assert!(!schedule.describe().is_empty());
    // An hour before the clocks go forward, and an hour before they go back.
    for start in [1_774_742_400, 1_792_886_400].map(|second| Timestamp::from_second(second).unwrap()) {
        let Some(slot) = schedule.next_after(start) else { continue };
        assert!(slot > start);
        assert_eq!(schedule.latest_between(start, slot), Some(slot));
    }
    assert_eq!(schedule.next_after(Timestamp::MAX), None);
}

fn quantity(text: &str) {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    assert_eq!(quantity.to_string().parse::<Quantity>().ok(), Some(quantity));
}

fn length(text: &str) {
    let Ok(length) = duration::parse_signed(text) else { return };
    assert_eq!(duration::parse_signed(&duration::format_signed(length)), Ok(length));
}

fn selector(text: &str) {
    let Ok(selector) = text.parse::<Selector>() else { return };
    let labels = json!({"a": "b", "h": "2"});
    if let Ok(object) = selector.to_object() {
        assert_eq!(Selector::from_object(&object).unwrap().matches(&labels), selector.matches(&labels));
    }
    assert_eq!(selector.to_string().parse(), Ok(selector));
}

fn resource(text: &str) {
    let Ok(resource) = text.parse::<ResourceName>() else { return };
    assert_eq!(resource.to_string().parse(), Ok(resource));
}

fn chore(text: &str) {
    show(chore_file::parse("a", "a.yaml", text, &Map::new(), &Settings::default()).err(), text);
}

fn config(text: &str) {
    show(parse_settings("a.yaml", text, Path::new("")).err(), text);
}

fn test(text: &str) {
    show(test_file::parse("a.test.yaml", text).err().map(|problem| vec![problem]), text);
}

fn script(text: &str) {
    match Chore::inline(ChoreSpec::named(&"a".parse().unwrap()), text, &BTreeMap::new()) {
        Ok(chore) => chore.code.warnings().iter().for_each(|warning| drop(excerpt::render(warning, Some(text)))),
        Err(problems) => {
            assert!(problems.iter().all(|problem| !problem.message.contains("the parser failed")));
            show(Some(problems), text);
        }
    }
}

/// A refusal gives a reason, and a terminal can show it.
fn show(refusal: Option<Vec<Diagnostic>>, text: &str) {
    let Some(problems) = refusal else { return };
    assert!(problems.iter().any(|problem| problem.is_error() && !problem.message.is_empty()));
    problems.iter().for_each(|problem| drop(excerpt::render(problem, Some(text))));
}

/// Each script function that reads text answers, or throws `Invalid`.
fn helpers(text: &str) {
    const SCRIPT: &str = r#"
        let t = event.body;
        for helper in [
            || time(t).rfc3339(), || now() + duration(t), || quantity(t) * 3, || now().format(t), || now().in_zone(t),
            || to_yaml(parse_json(t)), || to_json(parse_yaml(t)), || base64_decode(t), || url_decode(t),
            || "a".matches_glob(t), || #{}.matches_labels(t), || #{ a: #{ b: [1] } }.get_path(t), || kube(t),
        ] {
            try { helper.call(); } catch (error) { if error.kind != "Invalid" { throw error; } }
        }"#;
    static WORLD: LazyLock<(Runner, Arc<Chore>, tokio::runtime::Runtime)> = LazyLock::new(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let backend = runtime.block_on(async {
            let cluster = Cluster::new("", Embedded::new(Clock::system()).client());
            Backend::new(Clusters::new(cluster, Vec::new()), &Arc::default(), "default")
        });
        let chore = Chore::inline(ChoreSpec::named(&"a".parse().unwrap()), SCRIPT, &BTreeMap::new()).unwrap();
        (Runner::new(backend, Policy::new(OwnObjects::new("default"), &Settings::default())), chore.into(), runtime)
    });
    let (runner, chore, runtime) = &*WORLD;
    let job = Job::new(chore.clone(), Event { body: Some(text.into()), ..Event::new(EventType::Manual) });
    let error = runtime.block_on(runner.run_once(job)).record.error;
    assert!(error.as_ref().is_none_or(|error| error.kind.is_fatal()), "{error:?}");
}

/// What is read without parsing the whole object agrees with the whole.
fn object(text: &str) {
    let parse = serde_json::from_str::<Value>;
    let list = format!(r#"{{"items":{text}}}"#);
    let (fields, items) = (parts::fields(text), parts::fields_and_items(&list, "items").map(|(_, items)| items));
    if let Some(parts) = parts::around(text, &["metadata", "managedFields"]) {
        assert_eq!(parts.concat(), text);
    }
    let data = parts::fields_at(text, &["data"]);
    assert_eq!(data, parts::around(text, &["data"]).and_then(|[_, map, _]| parts::fields(map)));
    match parse(text) {
        Ok(Value::Array(whole)) => {
            assert_eq!(Vec::from_iter(items.unwrap().iter().map(|item| parse(item).unwrap())), whole)
        }
        Ok(whole) => assert_eq!((fields.is_some(), items), (whole.is_object(), whole.is_null().then(Vec::new))),
        Err(_) => {}
    }
    let (Ok(object), Ok(whole)) = (Object::parse(text.to_owned().into()), parse(text)) else {
        return;
    };
    assert_eq!(JsonText::from(&whole).value(), whole);
    assert_eq!(diff::objects(&decode_lean(text.as_bytes()).unwrap(), &whole), []);
    if whole["metadata"].is_object() {
        assert_eq!(&*object.name, whole["metadata"]["name"].as_str().unwrap_or_default());
        assert_eq!(object.deleting, !whole["metadata"]["deletionTimestamp"].is_null());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_parser_copes_with_its_seeds_and_with_damaged_ones() {
        let mut rng = fastrand::Rng::with_seed(1);
        for Parser { name, seeds, check } in PARSERS {
            for seed in seeds {
                let mut letters: Vec<char> = seed.chars().collect();
                for _ in 0..20 {
                    let text = String::from_iter(&letters);
                    assert!(std::panic::catch_unwind(|| check(&text)).is_ok(), "{name}: {text}");
                    let (from, to) = (rng.usize(..letters.len()), rng.usize(..letters.len()));
                    letters[to] = letters[from];
                }
            }
        }
    }
}
