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

if content(event.object) == content(event.old) { return; }

// A hash rather than the time, so that a retry restarts nothing twice. The UID tells equal sources apart.
let annotations = #{ "example.com/config-hash": sha256(event.object.metadata.uid + to_json(content(event.object))) };
let patch = #{ spec: #{ template: #{ metadata: #{ annotations: annotations } } } };
let kind = if event.object.kind == "Secret" { "secret" } else { "configMap" };
for resource in params.workloads {
    each(kube(resource, event.namespace).scan(), |workload| {
        if event.name in references(workload.spec.template.spec, kind) {
            kube(resource, event.namespace).patch(workload.metadata.name, patch);
        }
    });
}
