// The names that a Pod refers to, where `kind` is "configMap" or "secret".
fn references(pod, kind) {
    let names = [];
    for volume in pod.volumes ?? [] {
        for source in volume.projected?.sources ?? [volume] {
            names.push(source[kind]?.name ?? source[kind]?.secretName);
        }
    }
    for container in (pod.containers ?? []) + (pod.initContainers ?? []) {
        for source in container.envFrom ?? [] { names.push(source[`${kind}Ref`]?.name); }
        for entry in container.env ?? [] { names.push(entry.get_path(`valueFrom.${kind}KeyRef.name`)); }
    }
    names
}

fn content(object) { [object.data ?? #{}, object.binaryData ?? #{}] }

let kind = if event.object.kind == "Secret" { "secret" } else { "configMap" };
let has_changed = content(event.object) != content(event.old);
// The UID keeps a reader of the workload from guessing a Secret by its hash.
let hash = sha256(event.object.metadata.uid + to_json(content(event.object)));
// Each source has its own annotation, with the same value in every retry, so a retry restarts nothing twice.
// The version makes the value new even if `kubectl rollout undo` has brought this hash back.
let key = "example.com/config-hash-" + sha256(`${kind}/${event.name}`).sub_string(0, 12);
let path = ["spec", "template", "metadata", "annotations", key];
let patch = #{};
patch.set_path(path, `${hash}-${event.old.metadata.resourceVersion}`);

for resource in params.workloads {
    attempt(resource, || each(kube(resource, event.namespace).scan(), |workload| {
        // A change that is taken back during its retries looks like none, but some workloads have had it.
        let applied = workload.get_path(path);
        let is_behind = event.attempt > 1 && applied != () && !applied.starts_with(hash);
        if (has_changed || is_behind) && event.name in references(workload.spec.template.spec, kind) {
            kube(resource, event.namespace).patch(workload.metadata.name, patch);
        }
    }));
}
