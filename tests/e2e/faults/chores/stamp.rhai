// Copies data.n to an annotation, and says what it has met.
let item = event.object;
if event.type == "deleted" {
    print(`deleted ${item.metadata.uid}`);
    return;
}
print(`saw ${item.metadata.uid}`);
if item.metadata.annotations?.seen != item.data.n {
    kube("configmaps", event.namespace).patch(event.name, #{ metadata: #{ annotations: #{ seen: item.data.n } } });
}
