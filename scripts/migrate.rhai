// Moves GardenerClusters to GardenerClusterKubeconfigs without losing a kubeconfig Secret.
// It keeps no state: each run reads from the cluster what is left to do, so it may be killed at any point.

const OLD = "gardenerclusters.infrastructuremanager.kyma-project.io";
const NEW = "gardenerclusterkubeconfigs.infrastructuremanager.kyma-project.io";
const CLUSTER_NAME = "operator.kyma-project.io/cluster-name";

let targets = target_names();
let secret_owners = secret_owners();
// One list up front: a scan's page token would expire during a long migration.
let sources = old_objects(params.namespace);
let total = sources.len();
let result = #{ created: 0, deleted: 0, kept: 0, terminating: [], conflicts: [], failures: [] };

for (source, index) in take(sources) {
    let name = source.metadata.name;
    try {
        result.migrate(source, name in targets, source.metadata.uid in secret_owners);
    } catch (error) {
        result.failures.push(#{ name: name, reason: error.message });
    }
    if (index + 1) % 250 == 0 || index + 1 == total {
        log::info(`${index + 1} of ${total} GardenerClusters done`);
    }
}
if result.kept > 0 {
    log::info(`${result.kept} GardenerClusters are copied, and stay until oldControllerStopped is set`);
}

result.orphans = [];
for secret in orphaned_secrets() {
    let orphan = #{ name: secret.metadata.name, deleted: false };
    try {
        orphan.deleted = params.deleteOrphans && kube("secrets", params.namespace).delete(secret);
    } catch (error) {
        result.failures.push(#{ name: orphan.name, reason: error.message });
    }
    result.orphans.push(orphan);
}

result.oldCrd = retire_old_crd();

let problems = result.conflicts + result.failures;
if !problems.is_empty() {
    let counts = `conflicts: ${result.conflicts.len()}, failures: ${result.failures.len()}`;
    fail(`the migration is not finished (${counts}). ${problems[0].name}: ${problems[0].reason}`);
}
return result;

// Create, read back, compare, and only then delete. The outcome is noted in `this`.
fn migrate(source, has_target, owns_secret) {
    let name = source.metadata.name;
    if source.metadata.deletionTimestamp != () {
        // A copy would bring back what someone is removing.
        this.terminating.push(name);
        return;
    }

    let targets = kube(global::NEW, params.namespace);
    let copy = copy_of(source);
    if !has_target {
        try {
            targets.create(copy);
            this.created += 1;
        } catch (error) {
            if error.kind != "AlreadyExists" {
                throw error;
            }
        }
    }

    let target = targets.get(name);
    if target == () || target.metadata.deletionTimestamp != () {
        this.conflicts.push(#{ name: name, reason: "its GardenerClusterKubeconfig is being deleted" });
        return;
    }
    if target.spec != source.spec {
        this.conflicts.push(#{ name: name, reason: "its GardenerClusterKubeconfig has another spec" });
        return;
    }
    // A target from earlier gains the labels and annotations that it lacks. Its own values stay.
    let labels = copy.metadata.labels + (target.metadata.labels ?? #{});
    let annotations = copy.metadata.annotations + (target.metadata.annotations ?? #{});
    if labels != (target.metadata.labels ?? #{}) || annotations != (target.metadata.annotations ?? #{}) {
        let version = target.metadata.resourceVersion;
        targets.patch(name, #{ metadata: #{ resourceVersion: version, labels: labels, annotations: annotations } });
    }

    // The stock controller deletes the Secret when its GardenerCluster goes.
    if !params.oldControllerStopped {
        this.kept += 1;
        return;
    }
    // So would the garbage collector, if the Secret names it as its owner.
    let propagation = if owns_secret { "Orphan" } else { "Background" };
    // Passing the object makes the delete fail if it has changed since it was copied.
    kube(global::OLD, params.namespace).delete(source, #{ propagation: propagation });
    this.deleted += 1;
}

fn copy_of(source) {
    let annotations = source.metadata.annotations ?? #{};
    annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
    annotations.remove("operator.kyma-project.io/force-kubeconfig-rotation");
    #{
        metadata: #{
            name: source.metadata.name,
            labels: source.metadata.labels ?? #{},
            annotations: annotations,
            ownerReferences: source.metadata.ownerReferences ?? [],
        },
        spec: source.spec,
    }
}

// Kubeconfig Secrets that no object of either kind refers to, by its spec or by its name in their label.
fn orphaned_secrets() {
    // Secrets first, then old, then new: whatever is created or moved meanwhile shows up in a later list.
    let secrets = [];
    for secret in kube("secrets", params.namespace).scan(#{ labelSelector: global::CLUSTER_NAME, metadataOnly: true }) {
        secrets.push(secret);
    }
    let used = #{};
    for object in old_objects(()) {
        used += references(object);
    }
    for object in kube(global::NEW).scan() {
        used += references(object);
    }

    let orphans = [];
    for secret in take(secrets) {
        let in_use = `secret ${params.namespace}/${secret.metadata.name}` in used
            || `cluster ${secret.label(global::CLUSTER_NAME)}` in used;
        if !in_use && secret.metadata.deletionTimestamp == () {
            orphans.push(secret);
        }
    }
    orphans
}

fn references(object) {
    let secret = object.spec.kubeconfig.secret;
    let keys = #{};
    keys[`secret ${secret.namespace}/${secret.name}`] = true;
    keys[`cluster ${object.metadata.name}`] = true;
    keys
}

// Deleting a CRD deletes its objects, and with them their Secrets.
fn retire_old_crd() {
    let crd = crds().get(global::OLD);
    if crd == () || crd.metadata.deletionTimestamp != () {
        return "gone";
    }
    if !params.deleteCrd {
        return "kept";
    }
    let left = kube(global::OLD).count();
    if left > 0 {
        log::warn(`the old CRD stays, because ${left} GardenerClusters are left in this or other namespaces`);
        return "in use";
    }
    crds().delete(crd);
    "deleted"
}

fn old_objects(namespace) {
    let objects = [];
    try {
        for object in kube(global::OLD, namespace).scan() {
            // These take most of the memory, and are not copied.
            object.remove("status");
            object.metadata.remove("managedFields");
            objects.push(object);
        }
    } catch (error) {
        // Believe "not found" only if the CRD is gone: otherwise Secrets in use would look like orphans.
        if error.kind != "NotFound" || crds().get(global::OLD) != () {
            throw error;
        }
    }
    take(objects)
}

fn target_names() {
    let names = #{};
    try {
        for target in kube(global::NEW, params.namespace).scan(#{ metadataOnly: true }) {
            names[target.metadata.name] = true;
        }
    } catch (error) {
        if error.kind == "NotFound" {
            throw "install the new CRD first: kubectl apply -f charts/kubechore/files/gardenerclusterkubeconfigs.yaml";
        }
        throw error;
    }
    names
}

fn secret_owners() {
    let uids = #{};
    for secret in kube("secrets", params.namespace).scan(#{ metadataOnly: true }) {
        for owner in secret.metadata.ownerReferences ?? [] {
            uids[owner.uid] = true;
        }
    }
    uids
}

fn crds() {
    kube("customresourcedefinitions.apiextensions.k8s.io")
}
