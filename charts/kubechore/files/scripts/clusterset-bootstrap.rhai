// Makes a k3k Cluster the owner of its bootstrap Secret, so that the Secret goes when the Cluster does.

let cluster = event.object;
if cluster == () || cluster.metadata.deletionTimestamp != () { return; }

let secrets = kube("secrets", event.namespace);
// The prefix came with a later k3k. So `k3k-a-bootstrap` fits both the Clusters `a` and `k3k-a`, and is left alone
// if there are both: the wrong owner would take it along.
let find = |stem, rival| if rival == event.name || kube("clusters.k3k.io", event.namespace).get(rival) == () {
    secrets.get(`${stem}-bootstrap`)
};
let prefixed = `k3k-${event.name}`;
let secret = find.call(prefixed, prefixed) ?? find.call(event.name, event.name.replace_regex("^k3k-", ""));
if secret == () {
    // k3k writes it once a server is up. Asking again needs no right to list or watch Secrets.
    let age = now() - time(cluster.metadata.creationTimestamp);
    if age < duration("1h") { requeue(min(max(age / 10, duration("1s")), duration("30s"))); }
    return "no Secret yet";
}

let owner = owner_reference(cluster);
let owners = secret.metadata.ownerReferences ?? [];
if owners.some(|one| one.uid == owner.uid) { return "already owned"; }

// An earlier Cluster of this name gives way. Other owners stay, and the resourceVersion sees to late ones.
owners.retain(|one| !(one.kind == owner.kind && one.name == owner.name && one.apiVersion.starts_with("k3k.io/")));
let metadata = #{ resourceVersion: secret.metadata.resourceVersion, ownerReferences: owners + [owner] };
try {
    secrets.patch(secret.metadata.name, #{ metadata: metadata });
} catch (error) {
    if error.kind != "Forbidden" || !error.message.contains("ownerRef") { throw error; }
    let grant = `{resource: secrets, names: ["*-bootstrap"], verbs: [delete]}`;
    let fix = `add ${grant} to the chore's permissions, or in the chart to its extraPermissions`;
    throw error + #{ message: `here only one who may delete a Secret may give it an owner: ${fix}` };
}
"owned"
