const COPIED = "example.com/copied-keys";

let source = kube("secrets", params.namespace).get(params.secret);
if source == () { return; }

let data = source.data ?? #{};
let copy = #{ metadata: #{ name: params.secret }, type: source.type, data: source.data };
copy.set_path(["metadata", "annotations", COPIED], data.keys().join(" "));
let targets = if event.trigger == "target" {
    [event.object]
} else {
    kube("namespaces").scan(#{ labelSelector: params.selector })
};
each(targets, |target| {
    if target.metadata.name == params.namespace || target.is_deleting() { return; }
    let secrets = kube("secrets", target.metadata.name);
    // An apply can't remove a key that the Secret already had when it became a copy.
    let copied = (secrets.get(params.secret)?.annotation(COPIED) ?? "").split();
    let dropped = copied.filter(|key| key != "" && key !in data).to_map(|key| ());
    if !dropped.is_empty() { secrets.patch(params.secret, copy + #{ data: data + dropped }); }
    secrets.apply(copy);
}).done.len()
