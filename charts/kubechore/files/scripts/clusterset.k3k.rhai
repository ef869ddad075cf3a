// What k3k's Clusters use, and what its ClusterSets allow. A Cluster that is () uses nothing.

export const ROLES = ["serverLimit", "workerLimit"];

fn is_about_sets() { event.resource.starts_with("clustersets.") }

// Where the CRD isn't installed, there is no set.
fn sets_here() { ignoring("NotFound", || kube("clustersets.k3k.io", event.namespace).list()) ?? [] }

fn caps(set) { (set?.spec?.maxLimits ?? #{}).map(|resource, cap| amount(cap) ?? quantity(0)) }

// () for what is absent, negative or no quantity, so that one bad stored object frees and blocks nothing.
fn amount(value) { ignoring("Invalid", || if quantity(value) >= quantity(0) { quantity(value) }) }

fn size(cluster) { ["servers", "agents", "clusterLimit", "mode", "nodeSelector"].map(|field| cluster.spec?[field]) }

fn limits(cluster, role) { cluster?.spec?.clusterLimit?[role] ?? #{} }

fn replicas(cluster, role) { max(cluster?.spec?[if role == "serverLimit" { "servers" } else { "agents" }] ?? 0, 0) }

// In shared mode k3k ignores `agents`, and runs one on each node that the Cluster selects.
// This puts that number in its place, or 1 while there is no such node.
fn with_agents(clusters) {
    let counts = #{};
    clusters.map(|cluster| {
        if cluster?.spec?.mode != "shared" { return cluster; }
        let nodes = cluster.spec.nodeSelector ?? #{};
        counts[to_json(nodes)] = counts[to_json(nodes)] ?? count_nodes(nodes);
        cluster.spec.agents = max(counts[to_json(nodes)], 1);
        cluster
    })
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

// The namespace's objects, less their status and most of their metadata.
fn stored(resource, namespace) {
    with_agents(kube(resource, namespace).scan().map(|object| {
        let metadata = object.metadata;
        #{ name: metadata.name, uid: metadata.uid, resourceVersion: metadata.resourceVersion, spec: object.spec }
    }))
}

fn used_in(namespace, resources) {
    total(stored("clusters.k3k.io", namespace).map(|cluster| usage(cluster, resources)), resources)
}
