// Makes a k3k Cluster the owner of its Secret NAME-bootstrap, so that the Secret goes when the Cluster does.

let cluster = event.object;
if cluster == () || cluster.metadata.deletionTimestamp != () { return; }

let secrets = kube("secrets", event.namespace);
let secret = secrets.get(`${event.name}-bootstrap`);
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
secrets.patch(secret.metadata.name, #{
    metadata: #{ resourceVersion: secret.metadata.resourceVersion, ownerReferences: owners + [owner] },
});
"owned"
