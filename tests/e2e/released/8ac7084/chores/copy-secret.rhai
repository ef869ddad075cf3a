let source = kube("secrets", params.namespace).get(params.secret);
if source == () { return; }

let targets = if event.trigger == "target" {
    [event.object]
} else {
    kube("namespaces").list(#{ labelSelector: params.selector })
};
for target in targets {
    let namespace = target.metadata.name;
    if namespace != params.namespace && target.metadata.deletionTimestamp == () {
        kube("secrets", namespace).apply(#{ metadata: #{ name: params.secret }, type: source.type, data: source.data });
    }
}
