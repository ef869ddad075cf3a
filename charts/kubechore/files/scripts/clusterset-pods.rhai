// Carries a k3k Cluster's limits and node selector to each of its Pods, and spreads those over nodes.

// GPUs, huge pages and the like are handed out whole: their request must equal their limit.
fn is_exclusive(resource) { resource.contains("/") || resource.starts_with("hugepages-") }

fn limit(resource, amount) {
    this.set_path(["resources", "limits", resource], amount);
    let request = this.resources.requests?[resource];
    if request != () && (is_exclusive(resource) || quantity(request) > quantity(amount)) {
        this.resources.requests[resource] = amount;
    }
}

// The first container is k3s itself. Any other gets no devices, and keeps a lower limit of its own.
fn set_limits(limits) {
    for resource in limits.keys() {
        let amount = limits[resource];
        this.spec.containers[0].limit(resource, amount);
        if is_exclusive(resource) { continue; }
        for index in 1..this.spec.containers.len() {
            let own = quantity(this.spec.containers[index].resources?.limits?[resource] ?? 0);
            if own == quantity(0) || own > quantity(amount) { this.spec.containers[index].limit(resource, amount); }
        }
    }
}

fn repel(labels) {
    let term = #{ labelSelector: #{ matchLabels: labels }, topologyKey: "kubernetes.io/hostname" };
    let rule = switch params.antiAffinity {
        "required" => term,
        "preferred" => #{ weight: 100, podAffinityTerm: term },
        _ => throw `the param antiAffinity is "${params.antiAffinity}": give required or preferred`,
    };
    let path = `spec.affinity.podAntiAffinity.${params.antiAffinity}DuringSchedulingIgnoredDuringExecution`;
    let rules = this.get_path(path) ?? [];
    if rule !in rules { this.set_path(path, rules + [rule]); }
}

let pod = event.object;
let name = pod?.label("cluster") ?? "";
let role = if pod?.label("role") == "server" {
    #{ limit: "serverLimit", labels: #{ cluster: name, role: "server" } }
} else if pod?.label("type") == "agent" {
    #{ limit: "workerLimit", labels: #{ cluster: name, type: "agent" } }
};
if role == () || name == "" { return; }
// `cluster` is a common label, also where k3k isn't installed.
let cluster = ignoring("NotFound", || kube("clusters.k3k.io", event.namespace).get(name));
// The API server refuses a Pod without containers, with a better message than ours would be.
if cluster == () || (pod.spec?.containers ?? []).is_empty() { return; }

pod.set_limits(cluster.spec?.clusterLimit?[role.limit] ?? #{});
let nodes = cluster.spec?.nodeSelector ?? #{};
for key in nodes.keys() { pod.set_path(["spec", "nodeSelector", key], nodes[key]); }
pod.repel(role.labels);
pod
