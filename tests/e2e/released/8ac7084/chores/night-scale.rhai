const KEY = "example.com/daytime-replicas";

for deployment in kube("deployments.apps").scan(#{ labelSelector: "sleeps-at-night=true" }) {
    let saved = deployment.annotation(KEY);
    let annotations = #{};
    let replicas = 0;
    if event.trigger == "evening" && deployment.spec.replicas > 0 {
        annotations[KEY] = `${deployment.spec.replicas}`;
    } else if event.trigger == "morning" && saved != () {
        annotations[KEY] = ();
        replicas = parse_int(saved);
    } else {
        continue;
    }
    // One patch, so the count is never lost between two writes.
    kube("deployments.apps", deployment.metadata.namespace)
        .patch(deployment.metadata.name, #{ metadata: #{ annotations: annotations }, spec: #{ replicas: replicas } });
}
