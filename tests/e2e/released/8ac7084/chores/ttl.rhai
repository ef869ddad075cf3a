// Deletes objects whose TTL annotation has run out. An object goes only if an earlier run has warned of that very
// expiry in an Event, so a changed TTL brings a new warning.

// As many as the chore's limits allow. The rest waits for the next run.
const MAX_WRITES = 500;

let warn_before = duration(params.warnBefore);
let warnings = state::entries("warned/v1/");
let result = #{ deleted: [], warned: [], invalid: [], waiting: 0 };
let writes = 0;

for resource in params.resources {
    let objects = [];
    try {
        objects = annotated(resource);
    } catch (error) {
        fail(`${resource}: ${error.message}`);
    }
    for object in take(objects) {
        let key = `warned/v1/${object.metadata.uid}`;
        let ttl = object.annotation(params.annotation);
        let warned_of = warnings.remove(key);
        let warned = warned_of == sha256(ttl);
        if warned_of != () && !warned {
            state::remove(key);
        }
        let expiry = expiry(object, ttl);
        let name = #{ resource: resource, namespace: object.metadata.namespace, name: object.metadata.name };
        if expiry == () {
            result.invalid.push(name);
        }

        let due = if expiry == () { !warned } else if warned { now() >= expiry } else { now() + warn_before >= expiry };
        if !due || writes == MAX_WRITES {
            result.waiting += if expiry == () { 0 } else { 1 };
            continue;
        }
        writes += 1;
        try {
            if warned {
                // Passing the object makes the delete fail if it was changed or replaced since the list.
                kube(resource, object.metadata.namespace).delete(object);
                state::remove(key);
                result.deleted.push(name);
            } else {
                send_warning(object, expiry);
                state::set(key, sha256(ttl));
                result.warned.push(name);
            }
        } catch (error) {
            if error.kind != "Conflict" {
                fail(`${resource} ${name.name}: ${error.message}`);
            }
        }
    }
}

// What is left belongs to objects that are gone, have lost their annotation, or may have while they can't be listed.
for key in warnings.keys() {
    state::remove(key);
}
return result;

// When the object expires, or () if its TTL makes no sense. Elsewhere 0 often means "never", so it is refused too.
fn expiry(object, ttl) {
    try {
        if ttl.contains(":") {
            return time(ttl);
        }
        if duration(ttl) > duration("0s") {
            return time(object.metadata.creationTimestamp) + duration(ttl);
        }
    } catch {}
}

fn send_warning(object, expiry) {
    let annotation = `the annotation ${params.annotation}`;
    if expiry == () {
        let message = `Ignoring ${annotation}: it must be a positive duration such as 12h, or an RFC 3339 time`;
        emit_event(object, "InvalidTTL", message, #{ type: "Warning" });
    } else {
        let message = `Expires at ${expiry.rfc3339()} and will be deleted. To keep it, change or remove ${annotation}`;
        emit_event(object, "TTLExpiring", message, #{ type: "Warning" });
    }
}

fn annotated(resource) {
    let objects = [];
    for namespace in if params.namespaces.is_empty() { [()] } else { params.namespaces } {
        for object in kube(resource, namespace).scan(#{ metadataOnly: true }) {
            let home = if object.kind == "Namespace" { object.metadata.name } else { object.metadata.namespace };
            let wanted = object.annotation(params.annotation) != () && home !in params.skipNamespaces;
            if wanted && object.metadata.deletionTimestamp == () {
                object.metadata.remove("managedFields");
                objects.push(object);
            }
        }
    }
    objects
}
