fn uses(pod, name) {
    (pod.volumes ?? []).some(|volume| volume.configMap?.name == name)
        || pod.containers.some(|container| (container.envFrom ?? []).some(|source| source.configMapRef?.name == name))
}

if event.object.data == event.old.data { return; }

// A hash rather than the time, so that a retry restarts nothing twice.
let annotations = #{ "example.com/config-hash": sha256(to_json(event.object.data)) };
let deployments = kube("deployments.apps", event.namespace);
for deployment in deployments.scan() {
    if uses(deployment.spec.template.spec, event.name) {
        deployments.patch(deployment.metadata.name, #{ spec: #{ template: #{ metadata: #{ annotations: annotations } } } });
    }
}
