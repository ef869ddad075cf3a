// Deletes objects whose TTL annotation has run out. An object goes only if an earlier run has warned of that very
// expiry in an Event, so a changed TTL brings a new warning.

// As many as the chore's limits allow. The rest waits for the next run.
const MAX_WRITES = 500;
const UTC_TIMES = ["%Y-%m-%d", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%SZ"];

// The object's TTL, or () if it is to stay. A short date or time is written out in full. A stored warning
// names this text, so an InvalidTTL that an earlier release gave for the short form doesn't count for it.
fn ttl_of(object) {
    let ttl = object.annotation(params.annotation);
    let home = if object.kind == "Namespace" { object.metadata.name } else { object.metadata.namespace };
    if ttl?.to_lower() in [(), "forever"] || home in params.skipNamespaces || object.is_deleting() { return; }
    if !ttl.matches(`(?i)^\d{4}-[\dTZ:-]+$`) { return ttl; }
    ignoring("Invalid", || parse_time(ttl.to_upper(), global::UTC_TIMES).rfc3339()) ?? ttl
}

// When the object expires, or () if its TTL makes no sense. Elsewhere 0 often means "never", so it is refused too.
fn expiry(object, ttl) {
    ignoring("Invalid", || {
        if ttl.contains(":") { return time(ttl); }
        if duration(ttl) > duration("0s") { time(object.metadata.creationTimestamp) + duration(ttl) }
    })
}

fn send_warning(object, expiry) {
    let annotation = `the annotation ${params.annotation}`;
    if expiry == () {
        let message = `Ignoring ${annotation}: it must be a positive duration such as 12h, a date, a time or forever`;
        emit_event(object, "InvalidTTL", message, #{ type: "Warning" });
    } else {
        let message = `Expires at ${expiry.rfc3339()} and will be deleted. To keep it, change or remove ${annotation}`;
        emit_event(object, "TTLExpiring", message, #{ type: "Warning" });
    }
}

let warn_before = duration(params.warnBefore);
let warnings = state::entries("warned/v1/");
let result = #{ deleted: [], warned: [], invalid: [], waiting: 0 };

let visit = |resource, object| {
    let ttl = ttl_of(object);
    if ttl == () { return; }
    let key = `warned/v1/${object.metadata.uid}`;
    let warned = warnings[key] == sha256(ttl);
    if warned { warnings.remove(key); }
    let expiry = expiry(object, ttl);
    let name = pack(#{ resource: resource, namespace: object.metadata.namespace, name: object.metadata.name });
    if expiry == () { result.invalid.push(name); }

    let due = if expiry == () { !warned } else if warned { now() >= expiry } else { now() + warn_before >= expiry };
    // Each run goes on where the last one ended. Otherwise objects that always fail could use up every run.
    if !due || !state::take_turn("turn", object.metadata.uid, MAX_WRITES) {
        if expiry != () { result.waiting += 1; }
        return;
    }
    if !warned {
        send_warning(object, expiry);
        state::set(key, sha256(ttl));
        warnings.remove(key);
        return result.warned.push(name);
    }
    // Passing the object makes the delete fail if it was changed or replaced since the list.
    if ignoring("Conflict", || kube(resource, object.metadata.namespace).delete(object)) != () {
        state::remove(key);
        result.deleted.push(name);
    }
};

// Each object is dealt with as it comes, so that neither their number nor their size adds up.
for resource in params.resources {
    for namespace in if params.namespaces.is_empty() { [()] } else { params.namespaces } {
        attempt(resource, || for object in kube(resource, namespace).scan(#{ metadataOnly: true }) {
            attempt(`${resource} ${object.metadata.name}`, || visit.call(resource, object));
        });
    }
}

// What is left belongs to objects that are gone or have another TTL, or may have while they can't be listed.
state::set_all(warnings.map(|key, warning| ()));
result
