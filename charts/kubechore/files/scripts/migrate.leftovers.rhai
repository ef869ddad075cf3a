// What the migration finds of the old kind, and what it leaves behind: Secrets that nothing uses, and the old CRD.

export const OLD = "gardenerclusters.infrastructuremanager.kyma-project.io";
export const NEW = "gardenerclusterkubeconfigs.infrastructuremanager.kyma-project.io";
const CLUSTER_NAME = "operator.kyma-project.io/cluster-name";

fn crds() { kube("customresourcedefinitions.apiextensions.k8s.io") }

// What `pick` makes of each GardenerCluster.
fn map_old(namespace, pick) {
    let found = ignoring("NotFound", || kube(global::OLD, namespace).scan().map(pick));
    // Believe "not found" only if the CRD is gone: otherwise Secrets in use would look like orphans.
    require(found != () || crds().get(global::OLD) == (), `${global::OLD} is not found, though its CRD is there`);
    found ?? []
}

// Kubeconfig Secrets that no object of either kind refers to, by its spec or by its name in their label.
fn orphaned_secrets() {
    // Secrets first, then old, then new: whatever is created or moved meanwhile shows up in a later list.
    let labelled = #{ labelSelector: global::CLUSTER_NAME, metadataOnly: true };
    let secrets = kube("secrets", params.namespace).scan(labelled).map(|secret| secret);
    let uses = |object| {
        let secret = object.spec?.kubeconfig?.secret;
        [`secret ${secret?.namespace ?? object.metadata.namespace}/${secret?.name}`, `cluster ${object.metadata.name}`]
    };
    let used = (map_old((), uses) + kube(global::NEW).scan().map(uses)).flat_map(|pair| pair).to_map(|text| true);
    secrets.filter(|secret| !secret.is_deleting()
        && `secret ${params.namespace}/${secret.metadata.name}` !in used
        && `cluster ${secret.label(global::CLUSTER_NAME)}` !in used)
}

// Deleting a CRD deletes its objects, and with them their Secrets.
fn retire_old_crd() {
    let crd = crds().get(global::OLD);
    if crd == () || crd.is_deleting() { return "gone"; }
    if !params.deleteCrd { return "kept"; }
    let left = kube(global::OLD).count();
    if left > 0 {
        log::warn(`the old CRD stays, because ${left} GardenerClusters are left in this or other namespaces`);
        return "in use";
    }
    crds().delete(crd);
    "deleted"
}
