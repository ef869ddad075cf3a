// Carries a k3k Cluster's limits and node selector to each of its Pods, and spreads those over nodes.

// GPUs, huge pages and the like are handed out whole: their request must equal their limit.
fn is_exclusive(resource) { resource.contains("/") || resource.starts_with("hugepages-") }

// The first container is k3s itself. Any other gets no devices, and keeps a lower limit of its own.
fn limited(container, limits, is_first) {
    for resource in limits.keys() {
        let amount = limits[resource];
        let own = quantity(container.resources?.limits?[resource] ?? 0);
        if !is_first && (is_exclusive(resource) || (own != quantity(0) && own <= quantity(amount))) { continue; }
        container.set_path(["resources", "limits", resource], amount);
        let request = container.resources.requests?[resource];
        if request != () && (is_exclusive(resource) || quantity(request) > quantity(amount)) {
            container.resources.requests[resource] = amount;
        }
    }
    container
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
let is_server = pod?.label("role") == "server";
if name == "" || !(is_server || pod.label("type") == "agent") { return; }
// `cluster` is a common label, also where k3k isn't installed.
let cluster = ignoring("NotFound", || kube("clusters.k3k.io", event.namespace).get(name));
// The API server refuses a Pod without containers, with a better message than ours would be.
if cluster == () || (pod.spec?.containers ?? []).is_empty() { return; }

let limits = cluster.spec?.clusterLimit?[if is_server { "serverLimit" } else { "workerLimit" }] ?? #{};
pod.spec.containers = pod.spec.containers.map(|container, index| limited(container, limits, index == 0));
let nodes = cluster.spec?.nodeSelector ?? #{};
for key in nodes.keys() { pod.set_path(["spec", "nodeSelector", key], nodes[key]); }
pod.repel(if is_server { #{ cluster: name, role: "server" } } else { #{ cluster: name, type: "agent" } });
pod
