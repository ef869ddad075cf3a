// Makes a k3k Cluster the owner of its bootstrap Secret, so that the Secret goes when the Cluster does.

let cluster = event.object;
if cluster == () || cluster.is_deleting() { return; }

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
    let age = cluster.age();
    if age < duration("1h") { requeue(min(max(age / 10, duration("1s")), duration("30s"))); }
    return "no Secret yet";
}

try {
    return if secrets.add_owner(secret, cluster) { "owned" } else { "already owned" };
} catch (error) {
    if error.kind != "Forbidden" || !error.message.contains("ownerRef") { throw error; }
    let grant = `{resource: secrets, names: ["*-bootstrap"], verbs: [delete]}`;
    let fix = `add ${grant} to the chore's permissions, or in the chart to its extraPermissions`;
    throw error + #{ message: `here only one who may delete a Secret may give it an owner: ${fix}` };
}
