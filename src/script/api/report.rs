//! What a script says: logs, metrics, Events, and how its run should end.

use rhai::{Dynamic, Map, NativeCallContext};

use super::time::to_duration;
use super::{Api, Options, Setting};
use crate::effect::{Note, Target, WriteBody, WriteOptions};
use crate::fault::{Cause, ErrorKind, Fault};
use crate::kubernetes;
use crate::kubernetes::resource::ResourceName;
use crate::run::{LogLevel, RunError};
use crate::script::error::{self, Throws, invalid};
use crate::script::limits::{self, Stop};
use crate::script::run::{self, host};
use crate::script::{json, show};

mod metrics;

pub fn declare(api: &mut Api) {
    declare_logs(api);
    metrics::declare(api);
    declare_outcomes(api);
}

fn declare_logs(api: &mut Api) {
    let levels = [
        (
            LogLevel::Info,
            "log::info(message, fields?)",
            "Adds a line to the run's record and the daemon's log. `print(value)` does the same.",
            r#"log::info("scaled down", #{ replicas: 0 })"#,
        ),
        (LogLevel::Warn, "log::warn(message, fields?)", "The same, as a warning.", r#"log::warn("no owner")"#),
        (
            LogLevel::Error,
            "log::error(message, fields?)",
            "The same, as an error. It doesn't fail the run.",
            r#"log::error("the sink is down", #{ status: 503 })"#,
        ),
    ];
    for (level, signature, description, example) in levels {
        api.declare(signature, description)
            .example(example, "null")
            .bind(move |message: Dynamic| log(level, &message, &Map::new()))
            .bind(move |message: Dynamic, fields: Map| log(level, &message, &fields));
    }

    api.declare(
        "emit_event(object, reason, message, options?)",
        "Creates a Kubernetes Event about an object. Options: `type` (`Normal` or `Warning`) and `cluster`. The chore \
         needs `create` on `events`. In a namespace that is being deleted or is gone, it only logs a warning.",
    )
    .example(
        r#"emit_event(kube("pods", "team-a").get("web-0"), "Expiring", "It goes in 1h", #{ type: "Warning" });
kube("events", "team-a").list()[0].reason"#,
        r#""Expiring""#,
    )
    .bind(|object: &mut Map, reason: &str, message: &str| emit_event(object, reason, message, Map::new()))
    .bind(emit_event);
}

fn declare_outcomes(api: &mut Api) {
    api.declare("fail(message)", "Marks the run as failed, but lets it go on and keeps its result. `throw` stops it.")
        .example(
            r#"fail("one of three backups is missing");
#{ found: 2 }"#,
            r#"{"found": 2}"#,
        )
        .bind(|context: NativeCallContext, message: Dynamic| {
            let (program, message) = (run::current().program.clone(), show::text(&message)?);
            let file = context.call_source().unwrap_or(&program.main().name);
            fail(&error::placed(&program, Fault::new(ErrorKind::Script, message), file, context.call_position()))
        });

    api.declare(
        "requeue(after)",
        "In a watch run, asks to run again for this object after a duration. The run goes on.",
    )
    .example(r#"requeue("30s")"#, "null")
    .bind(|after: Dynamic| {
        let after = to_duration(after)?.try_into().unwrap_or_default();
        note(|| Note::Requeue(after))
    });

    api.declare(
        "deny(message)",
        "In an admission run, refuses the request and ends the script. Any other run fails. It can't be caught.",
    )
    .only_in(Setting::Review)
    .example(
        r#"if event.object.label("owner") == () {
    deny("add an owner label");
}"#,
        "null",
    )
    .bind(|message: Dynamic| -> Throws<()> {
        let message = show::text(&message)?;
        if run::current().event.kind.is_admission() {
            limits::stop(Stop::Denial(message));
        } else {
            // To end in success would, for one, release the object of a finalize run.
            let message = format!("{message} (`deny` fails a run that is no admission review)");
            limits::stop(Stop::Fault(Fault::new(ErrorKind::Script, message)));
        }
        limits::reserve(0)
    });

    api.declare("warn(message)", "In an admission run, shows the requester a warning. Elsewhere it is a log line.")
        .example(r#"warn("the tag latest is not pinned")"#, "null")
        .bind(|message: Dynamic| show::text(&message).and_then(|message| note(|| Note::Warn(message.clone()))));
}

fn note(make: impl FnOnce() -> Note) -> Throws<()> {
    host(|host| host.note(make())).map(drop)
}

/// Marks the run as failed, and lets it go on.
pub(super) fn fail(error: &RunError) -> Throws<()> {
    note(|| Note::Fail(error.clone()))
}

pub fn print(text: &str) {
    // It fails only once the run has ended.
    let _ = note(|| Note::Log { level: LogLevel::Info, message: text.into(), fields: serde_json::Map::new() });
}

fn log(level: LogLevel, message: &Dynamic, fields: &Map) -> Throws<()> {
    let message = show::text(message)?;
    host(|host| host.note(Note::Log { level, message: message.clone(), fields: json::encode_map(fields)? })).map(drop)
}

fn emit_event(object: &mut Map, reason: &str, message: &str, options: Map) -> Throws<()> {
    let options = Options::new(options, &["type", "cluster"])?;
    let cluster: String = options.typed("cluster", "text")?.unwrap_or_default();
    let warning = match options.typed::<String>("type", "text")?.as_deref() {
        None | Some("Normal") => false,
        Some("Warning") => true,
        Some(_) => return Err(invalid("an Event's `type` is Normal or Warning")),
    };
    let created = host(|host| {
        let object = serde_json::Value::from(json::encode_map(object)?);
        if !object["metadata"]["name"].is_string() || !object["kind"].is_string() {
            return Err(Fault::invalid("`emit_event` needs an object with a `kind` and a `metadata.name`"));
        }
        let (reason, message) = (host.mask(reason)?, host.mask(message)?);
        let event = kubernetes::event::manifest(&object, warning, &reason, &message, host.now()?);
        let events = Target::new(&cluster, ResourceName::new("events", ""), None);
        match host.write(events, WriteBody::Create(event), &WriteOptions::default()) {
            // A finalize run that failed here would keep the namespace from ever going.
            Err(fault) if matches!(fault.cause, Some(Cause::TerminatingNamespace | Cause::MissingNamespace)) => {
                host.warn(format!("the Event `{reason}` was not created: {fault}"))
            }
            written => written.map(drop),
        }
    });
    created.map(drop)
}
