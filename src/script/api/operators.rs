//! What an operator does for the object of a watch event: its children, its status, and other objects' runs.

use rhai::{Array, Dynamic, Map};
use serde_json::Value;

use super::{Api, Options, Setting, map_of};
use crate::effect::Note;
use crate::fault::Fault;
use crate::kubernetes::path::FieldPath;
use crate::run::Enqueued;
use crate::script::error::{Throws, invalid};
use crate::script::host::Owner;
use crate::script::json;
use crate::script::run::{self, host};

pub fn declare(api: &mut Api) {
    api.declare(
        "children(objects, options?) -> array",
        "Makes these all the children of the event's object: applies each that is not as given, and deletes those that \
         it applied before and that are no longer named. Each needs a `kind` of a resource under `owns`, and the chore \
         needs `create`, `patch` and `delete` on those. It returns them as they are stored, and changes nothing for \
         an owner that is going. Option: `exact`, as for `apply`.",
    )
    .yielding()
    .only_in(Setting::Watch)
    .example(
        r#"let made = children([#{ kind: "ConfigMap", metadata: #{ name: `${event.name}-page` }, data: #{ text: "hello" } }]);
made[0].metadata.ownerReferences.map(|owner| [owner.kind, owner.name, owner.controller])"#,
        r#"[["Deployment", "web", true]]"#,
    )
    .bind(|objects: Array| children(objects, Map::new()))
    .bind(children)
.bind(|_: Map| Throws::<Array>::Err(invalid("`children` takes all of them at once: put the object in an array")));
    api.declare(
        "report_condition(type, status, reason, message?) -> bool",
        "Stores a condition on the event's object, with the event's generation as `observedGeneration`, and says \
         whether that took a write. The status is a bool or `Unknown`. `lastTransitionTime` moves when the status \
         does. The chore needs `patch` on `RESOURCE/status`.",
    )
    .yielding()
    .only_in(Setting::Watch)
    .example(
        r#"report_condition("Ready", false, "Starting", "0 of 2 are up");
kube("deployments.apps", "team-a").get("web").condition("Ready").observedGeneration"#,
        "1",
    )
    .bind(|kind: &str, status: Dynamic, reason: &str| report_condition(kind, status, reason, ""))
    .bind(report_condition);
    api.declare(
        "report_status(fields) -> bool",
        "The same for any fields of the status, which are merged in one write. Each of `conditions` takes the place of \
         the one of its `type`, and the others stay.",
    )
    .yielding()
    .only_in(Setting::Watch)
    .example(
        r#"let status = #{ replicas: 2, conditions: [#{ type: "Ready", status: true, reason: "Up" }] };
[report_status(status), report_status(status)]"#,
        "[true, false]",
    )
    .bind(|fields: Map| report_status(&fields, "report_status"));
    api.declare(
        "enqueue(trigger, namespace, name)",
        "When this run has ended, gives another object of the chore a `resync` run, if that watch trigger holds it. \
         The namespace is `()` for an object that has none. A requested dry run only lists it.",
    )
    .yielding()
    .only_in(Setting::Watch)
    .example(r#"enqueue("watch", "team-a", "web")"#, "null")
    .bind(|trigger: &str, namespace: &str, name: &str| enqueue(trigger, Some(namespace), name))
    .bind(|trigger: &str, _: (), name: &str| enqueue(trigger, None, name));
}

pub(super) fn exact_paths(options: &Options) -> Throws<Vec<FieldPath>> {
    let parse = |path: Dynamic| {
        let text = path.into_string().map_err(|_| invalid("`exact` is an array of paths, each as text"))?;
        let path: FieldPath = text.parse().map_err(invalid)?;
        if path.keys()[0] == "stringData" {
            return Err(invalid("a Secret stores its `stringData` as `data`: make that exact"));
        }
        let is_content = match path.keys() {
            [first, second, ..] if first == "metadata" => second == "labels" || second == "annotations",
            [first, ..] => !["metadata", "apiVersion", "kind"].contains(&first.as_str()),
            [] => false,
        };
        if !is_content {
            return Err(invalid(format!("`{path}` can't be exact: of the metadata, only labels and annotations can")));
        }
        Ok(path)
    };
    options.typed::<Array>("exact", "an array of paths")?.unwrap_or_default().into_iter().map(parse).collect()
}

fn children(objects: Array, options: Map) -> Throws<Array> {
    let (exact, run) = (exact_paths(&Options::new(options, &["exact"])?)?, run::current());
    let stored = host(|host| {
        let objects = objects.iter().map(json::encode).collect::<Result<Vec<Value>, Fault>>()?;
        host.children(&Owner::of(&run.event, "children")?, objects, &exact)
    })?;
    stored.iter().map(|object| json::parse_object(object)).collect()
}

fn report_condition(kind: &str, status: Dynamic, reason: &str, message: &str) -> Throws<bool> {
    let condition =
        map_of([("type", kind.into()), ("status", status), ("reason", reason.into()), ("message", message.into())]);
    report_status(&map_of([("conditions", vec![Dynamic::from_map(condition)].into())]), "report_condition")
}

fn report_status(fields: &Map, function: &str) -> Throws<bool> {
    if fields.len() == 1 && fields.get("status").is_some_and(Dynamic::is_map) {
        return Err(invalid("`report_status` takes the fields of the status: leave out the `status` around them"));
    }
    let run = run::current();
    Ok(*host(|host| host.report_status(&Owner::of(&run.event, function)?, json::encode_map(fields)?))?)
}

fn enqueue(trigger: &str, namespace: Option<&str>, name: &str) -> Throws<()> {
    if name.is_empty() || name.contains('/') || namespace == Some("") {
        return Err(invalid("`enqueue` needs the namespace, or `()` for none, and then the name alone"));
    }
    let enqueued = || Enqueued { trigger: trigger.into(), namespace: namespace.map(Into::into), name: name.into() };
    host(|host| host.note(Note::Enqueue(enqueued()))).map(drop)
}
