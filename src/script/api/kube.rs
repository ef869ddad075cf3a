//! Handles for Kubernetes objects.

use std::any::TypeId;

use bytes::Bytes;
use rhai::{Array, Dynamic, FnPtr, ImmutableString, Map, NativeCallContext};
use serde_json::{Value, json};

use super::objects::text_at;
use super::scan::Scan;
use super::{Api, Declaration, Options};
use crate::chore::permission::Verb;
use crate::effect::{Delete, DeleteOptions, DeleteTarget, Propagation, Removal, Target, WriteBody, WriteOptions};
use crate::fault::Fault;
use crate::script::error::{Throws, invalid};
use crate::script::host::Host;
use crate::script::run::{Callback, host};
use crate::script::{json, show};

pub fn declare(api: &mut Api) {
    api.global.set_custom_type::<Target>("Handle").set_custom_type::<Scan>("Scan");
    api.global.set_iter_result(TypeId::of::<Scan>(), |scan| Box::new(scan.cast::<Scan>().objects()));
    declare_handles(api);
    declare_reads(api);
    declare_writes(api);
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
for pod in kube("pods").scan(#{ metadataOnly: true }) {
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
}

fn declare_writes(api: &mut Api) {
    let create = api
        .declare(
            "handle.create(object, options?) -> map",
            "Creates an object, which needs no `apiVersion` or `kind`. Like each write, it returns the stored object \
             and takes the option `fieldValidation`, where `Strict` refuses unknown fields.",
        )
        .needs(Verb::Create, None)
        .example(r#"kube("configmaps", "team-a").create(#{ metadata: #{ name: "notes" } }).kind"#, r#""ConfigMap""#);
    bind_whole(create, WriteBody::Create, &["fieldValidation"]);

    let replace = api
        .declare(
            "handle.replace(object, options?) -> map",
            "Replaces an object. It throws `Conflict` if the object's `resourceVersion` is no longer the latest.",
        )
        .needs(Verb::Update, None)
        .example(
            r#"let maps = kube("configmaps", "team-a");
let settings = maps.get("settings");
settings.data = #{ size: "2" };
maps.replace(settings).data"#,
            r#"{"size": "2"}"#,
        );
    bind_whole(replace, WriteBody::Replace, &["fieldValidation"]);

    let apply = api
        .declare(
            "handle.apply(object, options?) -> map",
            "Server-side apply, as the manager `kubechore/CHORE`. It takes fields over from other managers unless the \
             option `force` is false. For a new object it also needs `create`.",
        )
        .needs(Verb::Patch, None)
        .example(
            r#"kube("configmaps", "team-a").apply(#{ metadata: #{ name: "settings" }, data: #{ size: "2" } }).data"#,
            r#"{"mode": "slow", "size": "2"}"#,
        );
    bind_whole(apply, WriteBody::Apply, &["fieldValidation", "force"]);

    let patch = api
        .declare("handle.patch(name, patch, options?) -> map", "A JSON merge patch: `()` removes a field.")
        .needs(Verb::Patch, None)
        .example(
            r#"kube("configmaps", "team-a").patch("settings", #{ data: #{ mode: (), size: "2" } }).data"#,
            r#"{"size": "2"}"#,
        );
    bind_patch(patch, Target::clone, |name, patch| WriteBody::Merge { name, patch });

    let json_patch = api
        .declare(
            "handle.json_patch(name, operations, options?) -> map",
            "A JSON patch, which can test and edit arrays.",
        )
        .needs(Verb::Patch, None)
        .example(
            r#"let operations = [#{ op: "replace", path: "/data/mode", value: "fast" }];
kube("configmaps", "team-a").json_patch("settings", operations).data"#,
            r#"{"mode": "fast"}"#,
        );
    bind_patch(json_patch, Target::clone, |name, operations| WriteBody::JsonPatch { name, operations });

    let patch_status = api
        .declare("handle.patch_status(name, patch, options?) -> map", "As `patch`, on the status subresource.")
        .needs(Verb::Patch, Some("status"))
        .example(
            r#"kube("pods", "team-a").patch_status("web-0", #{ status: #{ reason: "Seen" } }).status.reason"#,
            r#""Seen""#,
        );
    bind_patch(patch_status, status_of, |name, patch| WriteBody::Merge { name, patch });

    let update = api
        .declare(
            "handle.update(name, change, options?) -> map",
            "Reads the object, hands it to the closure and writes what that returns, again after a conflict. Nothing \
             is written if the closure returns `()` or changes nothing. The closure can read but not write.",
        )
        .needs(Verb::Get, None)
        .needs(Verb::Update, None)
        .example(
            r#"kube("configmaps", "team-a").update("settings", |settings| {
    settings.data.mode += "er";
    settings
}).data"#,
            r#"{"mode": "slower"}"#,
        );
    bind_update(update, Target::clone);

    let update_status = api
        .declare("handle.update_status(name, change, options?) -> map", "As `update`, on the status subresource.")
        .needs(Verb::Get, None)
        .needs(Verb::Update, Some("status"))
        .example(
            r#"kube("pods", "team-a").update_status("web-0", |pod| {
    pod.set_condition(#{ type: "example.com/Warm", status: "True" });
    pod
}).has_condition("example.com/Warm")"#,
            "true",
        );
    bind_update(update_status, status_of);

    api.declare("handle.scale(name, replicas) -> map", "Sets the number of replicas, and returns the Scale object.")
        .needs(Verb::Patch, Some("scale"))
        .example(r#"kube("deployments.apps", "team-a").scale("web", 5).spec.replicas"#, "5")
        .bind(|target: &mut Target, name: &str, replicas: i64| {
            stored(|host| {
                let body = WriteBody::Merge { name: name.into(), patch: json!({"spec": {"replicas": replicas}}) };
                host.write(target.with_subresource(Some("scale")), body, &WriteOptions::default())
            })
        });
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

fn status_of(target: &Target) -> Target {
    target.with_subresource(Some("status"))
}

fn stored(call: impl FnOnce(&Host) -> Result<Bytes, Fault>) -> Throws<Dynamic> {
    json::parse_object(&host(call)?)
}

fn list(target: Target, options: Map) -> Throws<Array> {
    Scan::new(target, options)?.consistent().objects().collect()
}

fn count(target: Target, options: Map) -> Throws<i64> {
    Scan::new(target, options)?.consistent().count()
}

fn write_options(options: Map, known: &[&str]) -> Throws<WriteOptions> {
    let options = Options::new(options, known)?;
    let field_validation: String = options.typed("fieldValidation", "text")?.unwrap_or_default();
    if !["", "Ignore", "Warn", "Strict"].contains(&field_validation.as_str()) {
        return Err(invalid("`fieldValidation` must be Ignore, Warn or Strict"));
    }
    Ok(WriteOptions { force: options.typed("force", "a bool")?.unwrap_or(true), field_validation, will_retry: false })
}

fn bind_whole(declaration: Declaration<'_>, write: fn(Value) -> WriteBody, known: &'static [&str]) {
    let call = move |target: &mut Target, object: Map, options: Map| {
        let options = write_options(options, known)?;
        stored(|host| host.write(target.clone(), write(json::encode_map(&object)?.into()), &options))
    };
    declaration.bind(move |target: &mut Target, object: Map| call(target, object, Map::new())).bind(call);
}

fn bind_patch(declaration: Declaration<'_>, aim: fn(&Target) -> Target, write: fn(String, Value) -> WriteBody) {
    let call = move |target: &mut Target, name: &str, patch: Dynamic, options: Map| {
        let options = write_options(options, &["fieldValidation"])?;
        stored(|host| host.write(aim(target), write(name.into(), json::encode(&patch)?), &options))
    };
    declaration
        .bind(move |target: &mut Target, name: &str, patch: Dynamic| call(target, name, patch, Map::new()))
        .bind(call);
}

fn bind_update(declaration: Declaration<'_>, aim: fn(&Target) -> Target) {
    let call = move |context: NativeCallContext, target: &mut Target, name: &str, change: FnPtr, options: Map| {
        let options = write_options(options, &["fieldValidation"])?;
        let mut callback = Callback::new(&context, &change);
        let written = stored(|host| {
            host.update(&aim(target), name, &options, &mut |object| callback.call(|| json::parse_object(object)))
        });
        callback.outcome(written)
    };
    declaration
        .bind(move |context: NativeCallContext, target: &mut Target, name: &str, change: FnPtr| {
            call(context, target, name, change, Map::new())
        })
        .bind(call);
}

fn remove(removal: Removal, target: &Target, object: &Dynamic, options: Map) -> Throws<bool> {
    let metadata = |field| text_at(object, &["metadata", field]);
    let object = match (object.read_lock::<ImmutableString>(), metadata("name")) {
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
    };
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
