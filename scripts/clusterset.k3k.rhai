// What k3k's Clusters use, and what its ClusterSets allow. A Cluster that is () uses nothing.

export const ROLES = ["serverLimit", "workerLimit"];

fn is_about_sets() { event.resource.starts_with("clustersets.") }

// The key of the reservations for objects like the event's.
fn reservations() { `v1/${event.namespace}/${event.resource.split(".")[0]}` }

// Where the CRD isn't installed, there is no set.
fn sets_here() { ignoring("NotFound", || kube("clustersets.k3k.io", event.namespace).list()) ?? [] }

fn caps(set) { (set?.spec?.maxLimits ?? #{}).map(|resource, cap| amount(cap) ?? quantity(0)) }

// () for what is absent, negative or no quantity, so that one bad stored object frees and blocks nothing.
fn amount(value) { ignoring("Invalid", || if quantity(value) >= quantity(0) { quantity(value) }) }

fn size(cluster) { ["servers", "agents", "clusterLimit", "mode", "nodeSelector"].map(|field| cluster.spec?[field]) }

fn limits(cluster, role) { cluster?.spec?.clusterLimit?[role] ?? #{} }

// In shared mode k3k ignores `agents`, and runs one on each node that the Cluster selects. It counts as one at least.
fn replicas(cluster, role) {
    if role == "serverLimit" { return max(cluster?.spec?.servers ?? 0, 0); }
    if cluster?.spec?.mode != "shared" { return max(cluster?.spec?.agents ?? 0, 0); }
    let labels = cluster.spec.nodeSelector ?? #{};
    max(memoized(to_json(labels), || count_nodes(labels)), 1)
}

// A chore file or a role from an earlier release has no right to nodes, and that must not refuse every Cluster.
fn count_nodes(labels) {
    let count = ignoring(["Denied", "Forbidden", "Invalid"], || kube("nodes").count(#{ labelSelector: labels }));
    if count == () { warn("a shared Cluster counts as one agent: check its nodeSelector, and the right to nodes"); }
    count ?? 1
}

// servers × serverLimit + agents × workerLimit, for each of `resources`.
fn usage(cluster, resources) {
    resources.to_map(|resource| global::ROLES.reduce(|sum, role| {
        sum + (amount(limits(cluster, role)[resource]) ?? quantity(0)) * replicas(cluster, role)
    }, quantity(0)))
}

// The replicas of a role that nothing holds back. To a kubelet, 0 cpu or memory means no limit.
fn unlimited(cluster, role, resource) {
    let limit = amount(limits(cluster, role)[resource]);
    if limit == () || (limit == quantity(0) && resource in ["cpu", "memory"]) { replicas(cluster, role) } else { 0 }
}

fn total(usages, resources) { resources.to_map(|it| usages.reduce(|sum, usage| sum + usage[it], quantity(0))) }

fn used_in(namespace, resources) {
    total(kube("clusters.k3k.io", namespace).scan().map(|cluster| usage(cluster, resources)), resources)
}
