// Moves GardenerClusters to GardenerClusterKubeconfigs without losing a kubeconfig Secret.
// It keeps no state: each run reads from the cluster what is left to do, so it may be killed at any point.

import "migrate.leftovers" as leftovers;

// Create, read back, compare, and only then delete. The outcome is noted in `this`.
fn migrate(source, has_target, owns_secret) {
    let name = source.metadata.name;
    // A copy would bring back what someone is removing.
    if source.is_deleting() { return this.terminating.push(name); }

    let targets = kube(leftovers::NEW, params.namespace);
    let copy = copy_of(source);
    if !has_target && ignoring("AlreadyExists", || targets.create(copy)) != () { this.created += 1; }
    let target = targets.get(name);
    if target == () || target.is_deleting() {
        return this.conflicts.push(#{ name: name, reason: "its GardenerClusterKubeconfig is being deleted" });
    }
    if target.spec != source.spec {
        return this.conflicts.push(#{ name: name, reason: "its GardenerClusterKubeconfig has another spec" });
    }
    // A target from earlier gains the labels and annotations that it lacks. Its own values stay.
    let own = #{ labels: target.metadata.labels ?? #{}, annotations: target.metadata.annotations ?? #{} };
    let merged = own.map(|field, values| copy.metadata[field] + values);
    if merged != own { targets.patch(target, #{ metadata: merged }); }

    // The stock controller deletes the Secret when its GardenerCluster goes.
    if !params.oldControllerStopped {
        this.kept += 1;
        return;
    }
    // So would the garbage collector, if the Secret names it as its owner.
    let propagation = if owns_secret { "Orphan" } else { "Background" };
    // Passing the object makes the delete fail if it has changed since it was copied.
    kube(leftovers::OLD, params.namespace).delete(source, #{ propagation: propagation });
    this.deleted += 1;
}

fn copy_of(source) {
    let from = source.metadata;
    let metadata = #{ name: from.name, labels: from.labels ?? #{}, annotations: from.annotations ?? #{} };
    metadata.annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    metadata.annotations.remove("operator.kyma-project.io/force-kubeconfig-rotation");
    #{ metadata: metadata + #{ ownerReferences: from.ownerReferences ?? [] }, spec: source.spec }
}

let targets = kube(leftovers::NEW, params.namespace);
let install = "kubectl apply -f charts/kubechore/files/gardenerclusterkubeconfigs.yaml";
require(targets.is_installed(), `install the new CRD first: ${install}`);
let copied = targets.scan(#{ metadataOnly: true }).map(|target| target.metadata.name).to_map(|name| true);
let secrets = kube("secrets", params.namespace);
let secret_owners = secrets.scan(#{ metadataOnly: true }).flat_map(|secret| secret.metadata.ownerReferences)
    .map(|owner| owner.uid).to_map(|uid| true);
// One list up front: a scan's page token would expire during a long migration.
let sources = leftovers::map_old(params.namespace, |source| {
    pack(source + #{ status: (), metadata: source.metadata + #{ managedFields: () } })
});

let result = #{ created: 0, deleted: 0, kept: 0, terminating: [], conflicts: [], failures: [] };
let step = |name, work| attempt(name, work, |why| result.failures.push(#{ name: name, reason: why }));
for (packed, index) in sources {
    let source = packed.unpack();
    let name = source.metadata.name;
    step.call(name, || result.migrate(source, name in copied, source.metadata.uid in secret_owners));
    let done = index + 1;
    if done % 250 == 0 || done == sources.len() { log::info(`${done} of ${sources.len()} GardenerClusters done`); }
}
if result.kept > 0 { log::info(`${result.kept} copied GardenerClusters stay until oldControllerStopped is set`); }

let orphans = leftovers::orphaned_secrets().map(|secret| #{
    name: secret.metadata.name,
    deleted: params.deleteOrphans && step.call(secret.metadata.name, || secrets.delete(secret)) == true,
});
result += #{ orphans: orphans, oldCrd: leftovers::retire_old_crd() };

for conflict in result.conflicts { fail(`${conflict.name}: ${conflict.reason}`); }
if !(result.conflicts + result.failures).is_empty() {
    fail(`the migration is not finished (conflicts: ${result.conflicts.len()}, failures: ${result.failures.len()})`);
}
result
