let source = kube("secrets", params.namespace).get(params.secret);
if source == () { return; }

let copy = #{ metadata: #{ name: params.secret }, type: source.type, data: source.data };
let targets = if event.trigger == "target" {
    [event.object]
} else {
    kube("namespaces").scan(#{ labelSelector: params.selector })
};
each(targets, |target| {
    let namespace = target.metadata.name;
    if namespace != params.namespace && target.metadata.deletionTimestamp == () {
        kube("secrets", namespace).apply(copy);
    }
}).done.len()
