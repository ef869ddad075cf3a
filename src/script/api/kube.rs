//! Handles for Kubernetes objects.

use std::any::TypeId;

use rhai::{Array, Dynamic, ImmutableString, Map};

use super::objects::text_at;
use super::scan::Scan;
use super::{Api, Options, Setting};
use crate::chore::permission::Verb;
use crate::effect::{Delete, DeleteOptions, DeleteTarget, IndexEntry, Logs, Propagation, Removal, Target};
use crate::script::error::{Throws, invalid, throw};
use crate::script::run::host;
use crate::script::{json, limits, show};

mod writes;

const DEFAULT_TAIL_LINES: u32 = 1000;

pub fn declare(api: &mut Api) {
    api.global.set_custom_type::<Target>("Handle").set_custom_type::<Scan>("Scan");
    api.global.set_iter_result(TypeId::of::<Scan>(), |scan| Box::new(scan.cast::<Scan>().objects()));
    declare_handles(api);
    declare_reads(api);
    writes::declare(api);
    declare_removals(api);
}

fn declare_handles(api: &mut Api) {
    api.declare(
        "kube(resource, namespace?) -> Handle",
        "A handle for a resource such as `pods` or `deployments.apps`. With no namespace, or `()`, a list covers all \
         namespaces and a write goes to the object's own. An empty namespace throws.",
    )
    .example(r#"kube("configmaps", "team-a").get("settings").data"#, r#"{"mode": "slow"}"#)
    .bind(|resource: &str| handle(resource, None))
    .bind(|resource: &str, _: ()| handle(resource, None))
    .bind(|resource: &str, namespace: &str| handle(resource, Some(namespace)));

    api.declare(
        "handle.cluster(name) -> Handle",
        "The same, in a cluster of the daemon's config. `\"\"` is the local one.",
    )
    .example(r#"kube("pods").cluster("garden").count()"#, "0")
    .bind(|target: Target, name: &str| Target { cluster: name.into(), ..target });

    api.declare(
        "handle.cached() -> Handle",
        "The same, but reads come from the chore's watch where one covers them. A list then holds only what that \
         watch selects, and may lag a moment behind the server.",
    )
    .example(r#"kube("pods", "team-a").cached().count()"#, "2")
    .bind(|target: Target| Target { cached: true, ..target });
}

fn declare_reads(api: &mut Api) {
    api.declare("handle.get(name) -> map", "The object, or `()` if there is none.")
        .needs(Verb::Get, None)
        .example(r#"kube("pods", "team-a").get("web-9") == ()"#, "true")
        .bind(|target: &mut Target, name: &str| -> Throws<Dynamic> {
            host(|host| host.get(target, name))?
                .as_ref()
                .map_or(Ok(Dynamic::UNIT), |object| json::parse_object(&object.json))
        });

    api.declare(
        "handle.list(options?) -> array",
        "All the objects, or else an error: never a part of them. Options: `labelSelector` (text or a map, as for \
         `matches_labels`), `fieldSelector` and `metadataOnly`.",
    )
    .needs(Verb::List, None)
    .example(
        r#"kube("pods", "team-a").list(#{ labelSelector: "app=web" }).map(|pod| pod.metadata.name)"#,
        r#"["web-0", "web-1"]"#,
    )
    .bind(|target: Target| list(target, Map::new()))
    .bind(list);

    api.declare(
        "handle.scan(options?) -> Scan",
        "As `list`, but for a `for` loop, which holds one object at a time. Use it for lists of any size. One that \
         outlasts the server's snapshot, of about five minutes, goes on in a newer one.",
    )
    .needs(Verb::List, None)
    .example(
        r#"let names = [];
for pod in kube("pods", "team-a").scan(#{ metadataOnly: true }) {
    names.push(pod.metadata.name);
}
names"#,
        r#"["web-0", "web-1"]"#,
    )
    .bind(|target: Target| Scan::new(target, Map::new()))
    .bind(Scan::new);

    api.declare("handle.count(options?) -> int", "How many objects `list` would give.")
        .needs(Verb::List, None)
        .example(r#"kube("pods").count(#{ fieldSelector: "metadata.name=web-0" })"#, "1")
        .bind(|target: Target| count(target, Map::new()))
        .bind(count);
    api.declare(
        "handle.is_installed() -> bool",
        "Whether the cluster has the resource, which it doesn't until its CRD is installed.",
    )
    .yielding()
    .needs(Verb::List, None)
    .example(r#"kube("pods", "team-a").is_installed()"#, "true")
    .bind(|target: Target| Scan::new(target, Map::new())?.finds_resource());
    api.declare(
        "handle.by(index, value) -> array",
        "The watched objects that have a value in one of their watch's indexes. It costs the same however many \
         others there are. A watch makes one with, say, `index: {app: metadata.labels.app}`.",
    )
    .yielding()
    .example(r#"kube("deployments.apps").cached().by("app", "web").map(|it| it.metadata.name)"#, r#"["web"]"#)
    .only_in(Setting::Watch)
    .bind(by);
    api.declare(
        "handle.logs(pod, options?) -> string",
        "The end of a Pod's log, by its name or by the Pod. Options: `container`, `tailLines` (1000), `sinceSeconds`, \
         and `previous` for the log from before a restart. Past 1 MiB the rest is left out, with a warning.",
    )
    .yielding()
    .needs(Verb::Get, Some("log"))
    .example(r#"kube("pods", "team-a").logs("web-0", #{ tailLines: 1 })"#, r#""listening\n""#)
    .bind(|target: Target, pod: Dynamic| logs(target, pod, Map::new()))
    .bind(logs);
}

fn declare_removals(api: &mut Api) {
    api.declare(
        "handle.delete(object, options?) -> bool",
        "Deletes by name or by object, and returns false if it was gone. Given an object, it throws `Conflict` if that \
         has changed since it was read. Options: `propagation` (`Background`, `Foreground` or `Orphan`) and \
         `gracePeriod` (seconds, or a duration).",
    )
    .needs(Verb::Delete, None)
    .example(
        r#"let maps = kube("configmaps", "team-a");
[maps.delete(maps.get("settings")), maps.delete("settings")]"#,
        "[true, false]",
    )
    .bind(|target: &mut Target, object: Dynamic| remove(Removal::Delete, target, &object, Map::new()))
    .bind(|target: &mut Target, object: Dynamic, options: Map| remove(Removal::Delete, target, &object, options));

    api.declare(
        "handle.evict(pod, options?) -> bool",
        "As `delete`, but within disruption budgets. Their refusal is `Unavailable` with code 429.",
    )
    .needs(Verb::Create, Some("eviction"))
    .example(r#"kube("pods", "team-a").evict("web-0", #{ gracePeriod: "10s" })"#, "true")
    .bind(|target: &mut Target, pod: Dynamic| remove(Removal::Evict, target, &pod, Map::new()))
    .bind(|target: &mut Target, pod: Dynamic, options: Map| remove(Removal::Evict, target, &pod, options));
}

fn handle(resource: &str, namespace: Option<&str>) -> Throws<Target> {
    if namespace == Some("") {
        return Err(invalid("the namespace is empty: leave it out to mean all namespaces"));
    }
    let resource = resource.parse().map_err(invalid)?;
    Ok(Target::new("", resource, namespace))
}

fn list(target: Target, options: Map) -> Throws<Array> {
    Scan::new(target, options)?.consistent().objects().collect()
}

fn by(target: Target, index: &str, value: Dynamic) -> Throws<Array> {
    if !(value.is_string() || value.is_int() || value.is_bool()) {
        return Err(invalid(format!("an index holds text, numbers and bools, not {}", show::type_name(&value))));
    }
    let entry = IndexEntry { index: index.into(), value: show::text(&value)? };
    Scan::new(target, Map::new())?.by(entry).consistent().objects().collect()
}

fn count(target: Target, options: Map) -> Throws<i64> {
    Scan::new(target, options)?.consistent().count()
}

fn logs(mut target: Target, pod: Dynamic, options: Map) -> Throws<String> {
    let options = Options::new(options, &["container", "tailLines", "sinceSeconds", "previous"])?;
    let positive = |key: &str| {
        let wrong = || invalid(format!("the option `{key}` must be 1 or more"));
        let number: Option<i64> = options.typed(key, "a whole number")?;
        number.map(|number| u32::try_from(number).ok().filter(|number| *number > 0).ok_or_else(wrong)).transpose()
    };
    let DeleteTarget { name, namespace, .. } = named(&pod)?;
    target.adopt_namespace(namespace.as_deref()).map_err(|fault| throw(&fault))?;
    let logs = Logs {
        target,
        pod: name,
        container: options.typed("container", "text")?.unwrap_or_default(),
        tail_lines: positive("tailLines")?.unwrap_or(DEFAULT_TAIL_LINES),
        since_seconds: positive("sinceSeconds")?,
        previous: options.typed("previous", "a bool")?.unwrap_or(false),
    };
    let text = host(|host| host.logs(logs.clone()))?;
    limits::reserve(text.len())?;
    Ok(text.clone())
}

fn remove(removal: Removal, target: &Target, object: &Dynamic, options: Map) -> Throws<bool> {
    let object = named(object)?;
    let options = Options::new(options, &["propagation", "gracePeriod"])?;
    let propagation = match options.typed::<String>("propagation", "text")?.as_deref() {
        None | Some("Background") => Propagation::Background,
        Some("Foreground") => Propagation::Foreground,
        Some("Orphan") => Propagation::Orphan,
        Some(_) => return Err(invalid("`propagation` must be Background, Foreground or Orphan")),
    };
    let options = DeleteOptions {
        propagation,
        grace_period_seconds: options.duration("gracePeriod")?.map(|period| period.as_secs()),
    };
    Ok(*host(|host| host.delete(Delete::new(removal, target.clone(), object.clone(), options.clone())))?)
}

/// What a script says of an object that it gives by name, or whole.
fn named(object: &Dynamic) -> Throws<DeleteTarget> {
    let metadata = |field| text_at(object, &["metadata", field]);
    Ok(match (object.read_lock::<ImmutableString>(), metadata("name")) {
        (Some(name), _) => DeleteTarget { name: name.to_string(), ..DeleteTarget::default() },
        (None, Some(name)) => DeleteTarget {
            name,
            namespace: metadata("namespace"),
            kind: text_at(object, &["kind"]),
            uid: metadata("uid"),
            resource_version: metadata("resourceVersion"),
        },
        (None, None) => {
            let found = show::type_name(object);
            return Err(invalid(format!("this needs a name, or an object with a `metadata.name`, not this {found}")));
        }
    })
}
