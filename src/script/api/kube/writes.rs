//! Creating and changing objects through a handle.

use bytes::Bytes;
use rhai::{Dynamic, FnPtr, Map, NativeCallContext};
use serde_json::{Value, json};

use super::named;
use crate::chore::permission::Verb;
use crate::effect::{DeleteTarget, Target, WriteBody, WriteOptions};
use crate::fault::Fault;
use crate::kubernetes::resource::group_of;
use crate::script::api::objects::{owner_reference, text_at, value_at};
use crate::script::api::operators::exact_paths;
use crate::script::api::{Api, Declaration, Options};
use crate::script::error::{Throws, invalid, throw};
use crate::script::host::Host;
use crate::script::json;
use crate::script::run::{Callback, host};

pub fn declare(api: &mut Api) {
    let create = api
        .declare(
            "handle.create(object, options?) -> map",
            "Creates an object, which needs no `apiVersion` or `kind`. Like each write, it returns the stored object \
             and takes the option `fieldValidation`, where `Strict` refuses unknown fields.",
        )
        .needs(Verb::Create, None)
        .example(r#"kube("configmaps", "team-a").create(#{ metadata: #{ name: "notes" } }).kind"#, r#""ConfigMap""#);
    bind_whole(create, WriteBody::Create);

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
    bind_whole(replace, WriteBody::Replace);

    let apply = api
        .declare(
            "handle.apply(object, options?) -> map",
            "Server-side apply, as the manager `kubechore/CHORE`. It takes fields over from other managers unless the \
             option `force` is false. For a new object it also needs `create`. With `exact`, an array of paths such as \
         `spec`, it also removes what others have added under those, by a second write.",
        )
        .needs(Verb::Patch, None)
        .example(
            r#"kube("configmaps", "team-a").apply(#{ metadata: #{ name: "settings" }, data: #{ size: "2" } }).data"#,
            r#"{"mode": "slow", "size": "2"}"#,
        );
    apply.bind(|target: &mut Target, object: Map| self::apply(target, object, Map::new())).bind(self::apply);

    let patch = api
        .declare(
            "handle.patch(name, patch, options?) -> map",
            "A JSON merge patch: `()` removes a field. With the option `type: \"strategic\"`, lists such as \
             `containers` merge by their key, as in `kubectl patch`. Only built-in resources take that. Given the \
             object in place of its name, it throws `Conflict` if that has changed since it was read. That \
             takes its `resourceVersion`: without one, only the UID must match.",
        )
        .needs(Verb::Patch, None)
        .example(
            r#"kube("configmaps", "team-a").patch("settings", #{ data: #{ mode: (), size: "2" } }).data"#,
            r#"{"size": "2"}"#,
        );
    bind_merge_patch(patch, Target::clone);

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
    json_patch
        .bind(|target: &mut Target, name: &str, operations: Dynamic| {
            self::json_patch(target, name, operations, Map::new())
        })
        .bind(self::json_patch);

    let patch_status = api
        .declare("handle.patch_status(name, patch, options?) -> map", "As `patch`, on the status subresource.")
        .needs(Verb::Patch, Some("status"))
        .example(
            r#"kube("pods", "team-a").patch_status("web-0", #{ status: #{ reason: "Seen" } }).status.reason"#,
            r#""Seen""#,
        );
    bind_merge_patch(patch_status, status_of);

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

    api.declare(
        "handle.add_owner(object, owner) -> bool",
        "Gives the object an owner, so that it is deleted once all its owners are gone, and says whether that took a \
         write. An earlier owner of the same kind and name gives way, and the others stay. It throws `Conflict` if the \
         object has changed since it was read, as `patch` does.",
    )
    .yielding()
    .needs(Verb::Patch, None)
    .example(
        r#"let maps = kube("configmaps", "team-a");
let web = kube("deployments.apps", "team-a").get("web");
[maps.add_owner(maps.get("settings"), web), maps.add_owner(maps.get("settings"), web)]"#,
        "[true, false]",
    )
    .bind(add_owner);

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

fn status_of(target: &Target) -> Target {
    target.with_subresource(Some("status"))
}

fn stored(call: impl FnOnce(&Host) -> Result<Bytes, Fault>) -> Throws<Dynamic> {
    json::parse_object(&host(call)?)
}

fn write_options(options: &Options) -> Throws<WriteOptions> {
    let field_validation: String = options.typed("fieldValidation", "text")?.unwrap_or_default();
    if !["", "Ignore", "Warn", "Strict"].contains(&field_validation.as_str()) {
        return Err(invalid("`fieldValidation` must be Ignore, Warn or Strict"));
    }
    Ok(WriteOptions { force: options.typed("force", "a bool")?.unwrap_or(true), field_validation, will_retry: false })
}

fn apply(target: &mut Target, object: Map, options: Map) -> Throws<Dynamic> {
    let options = Options::new(options, &["fieldValidation", "force", "exact"])?;
    let (exact, options) = (exact_paths(&options)?, write_options(&options)?);
    stored(|host| host.apply(target, json::encode_map(&object)?.into(), &options, &exact))
}

/// A field of the metadata, and the value that it must have for a write to succeed.
type Precondition = (&'static str, String);

/// Aims at the object's namespace, and returns its name and what ties a write to the object as it was read.
fn as_read(target: &mut Target, object: &Dynamic, function: &str) -> Throws<(String, Precondition)> {
    let DeleteTarget { name, namespace, resource_version, uid, .. } = named(object)?;
    target.adopt_namespace(namespace.as_deref()).map_err(|fault| throw(&fault))?;
    match (resource_version, uid) {
        (Some(version), _) if !version.is_empty() => Ok((name, ("resourceVersion", version))),
        // An object that a dry run has created has no version.
        (None, Some(uid)) if !uid.is_empty() => Ok((name, ("uid", uid))),
        _ => Err(invalid(format!("`{function}` needs the object as it was read, with its `metadata.resourceVersion`"))),
    }
}

fn add_owner(mut target: Target, object: Dynamic, mut owner: Dynamic) -> Throws<bool> {
    let (name, (field, value)) = as_read(&mut target, &object, "add_owner")?;
    let [home, namespace] = [&owner, &object].map(|it| text_at(it, &["metadata", "namespace"]));
    // The garbage collector takes an owner that it can't find in the object's namespace for gone.
    if home.is_some() && home != namespace {
        return Err(invalid(
            "the owner is in another namespace, so Kubernetes would delete the object: pick one beside it",
        ));
    }
    let (reference, owners) = (owner_reference(&mut owner)?, value_at(&object, &["metadata", "ownerReferences"]));
    let has_written = host(|host| {
        let reference = Value::from(json::encode_map(&reference)?);
        let mut owners = json::encode(&owners)?.as_array().cloned().unwrap_or_default();
        if owners.iter().any(|other| other["uid"] == reference["uid"]) {
            return Ok(false);
        }
        owners.retain(|other| identity(other) != identity(&reference));
        owners.push(reference);
        let mut body = WriteBody::Merge { name: name.clone(), patch: json!({"metadata": {"ownerReferences": owners}}) };
        body.require(field, &value);
        host.write(target.clone(), body, &WriteOptions::default()).map(|_| true)
    });
    Ok(*has_written?)
}

/// The group, the kind and the name of an owner reference.
fn identity(reference: &Value) -> [Option<&str>; 3] {
    [reference["apiVersion"].as_str().map(group_of), reference["kind"].as_str(), reference["name"].as_str()]
}

fn bind_whole(declaration: Declaration<'_>, write: fn(Value) -> WriteBody) {
    let call = move |target: &mut Target, object: Map, options: Map| {
        let options = write_options(&Options::new(options, &["fieldValidation"])?)?;
        stored(|host| host.write(target.clone(), write(json::encode_map(&object)?.into()), &options))
    };
    declaration.bind(move |target: &mut Target, object: Map| call(target, object, Map::new())).bind(call);
}

fn json_patch(target: &mut Target, name: &str, operations: Dynamic, options: Map) -> Throws<Dynamic> {
    let options = write_options(&Options::new(options, &["fieldValidation"])?)?;
    stored(|host| {
        let body = WriteBody::JsonPatch { name: name.into(), operations: json::encode(&operations)? };
        host.write(target.clone(), body, &options)
    })
}

fn merge_patch(
    target: &Target,
    name: &str,
    precondition: Option<Precondition>,
    patch: &Dynamic,
    options: Map,
) -> Throws<Dynamic> {
    let options = Options::new(options, &["fieldValidation", "type"])?;
    let body: fn(String, Value) -> WriteBody = match options.typed::<String>("type", "text")?.as_deref() {
        None | Some("merge") => |name, patch| WriteBody::Merge { name, patch },
        Some("strategic") => |name, patch| WriteBody::Strategic { name, patch },
        Some(_) => {
            return Err(invalid("a patch's `type` is merge or strategic; for a list of operations use `json_patch`"));
        }
    };
    let options = write_options(&options)?;
    stored(|host| {
        let mut body = body(name.into(), json::encode(patch)?);
        if let Some((field, value)) = &precondition {
            body.require(field, value);
        }
        host.write(target.clone(), body, &options)
    })
}

fn bind_merge_patch(declaration: Declaration<'_>, aim: fn(&Target) -> Target) {
    let by_name = move |target: &mut Target, name: &str, patch: Dynamic, options: Map| {
        merge_patch(&aim(target), name, None, &patch, options)
    };
    let by_object = move |target: &mut Target, object: Map, patch: Map, options: Map| {
        let mut target = aim(target);
        let (name, precondition) = as_read(&mut target, &object.into(), "patch")?;
        merge_patch(&target, &name, Some(precondition), &patch.into(), options)
    };
    declaration
        .bind(move |target: &mut Target, name: &str, patch: Dynamic| by_name(target, name, patch, Map::new()))
        .bind(by_name)
        .bind(move |target: &mut Target, object: Map, patch: Map| by_object(target, object, patch, Map::new()))
        .bind(by_object);
}

fn bind_update(declaration: Declaration<'_>, aim: fn(&Target) -> Target) {
    let call = move |context: NativeCallContext, target: &mut Target, name: &str, change: FnPtr, options: Map| {
        let options = write_options(&Options::new(options, &["fieldValidation"])?)?;
        let mut callback = Callback::default();
        let revise = |object: &[u8]| change.call_raw(&context, None, [json::parse_object(object)?]);
        let written =
            stored(|host| host.update(&aim(target), name, &options, &mut |object| callback.call(|| revise(object))));
        callback.outcome(written)
    };
    declaration
        .bind(move |context: NativeCallContext, target: &mut Target, name: &str, change: FnPtr| {
            call(context, target, name, change, Map::new())
        })
        .bind(call);
}
