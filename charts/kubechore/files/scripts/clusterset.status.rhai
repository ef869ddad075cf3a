// Shows each ClusterSet's usage in its status and in gauges.

import "clusterset.k3k" as k3k;
import "clusterset.reservations" as reservations;

fn standing(set) {
    let cap = k3k::caps(set);
    let used = k3k::used_in(set.metadata.namespace, cap.keys());
    #{ namespace: set.metadata.namespace, name: set.metadata.name, used: used, cap: cap }
}

fn with_status(set) {
    let cap = k3k::caps(set);
    let used = k3k::used_in(set.metadata.namespace, cap.keys());
    let parts = cap.map(|resource, limit| `${resource} ${used[resource]}/${limit}`).values();
    let summary = if parts.is_empty() { "no caps" } else { parts.join(", ") };
    let over = !cap.filter(|resource, limit| used[resource] > limit).is_empty();
    let before = set.status;
    set.set_condition(#{
        type: "WithinLimits",
        status: if over { "False" } else { "True" },
        reason: if over { "CapExceeded" } else { "UsageWithinCap" },
        message: summary,
        observedGeneration: set.metadata.generation,
    });
    set.status += #{ summary: summary, observedGeneration: set.metadata.generation };
    if set.status == before { return; }
    set.status.lastUpdateTime = now().rfc3339();
    set
}

fn report(name) {
    ignoring("NotFound", || kube("clustersets.k3k.io", event.namespace).update_status(name, |set| with_status(set)));
}

fn drop_gauges(labels) { for name in ["clusterset_used", "clusterset_cap"] { metrics::remove(name, labels); } }

// Runs for several Clusters overlap, so the status that is written last may not be the newest. Each write runs the
// set's own watch, though, which counts again and alone sets the gauges.
fn on_set_change(set) {
    if event.type != "modified" { reservations::settle(set); }
    let labels = #{ namespace: event.namespace, clusterset: event.name };
    if event.type == "deleted" { return drop_gauges(labels); }
    for resource in k3k::caps(event.old).keys() {
        if resource !in k3k::caps(set) { drop_gauges(labels + #{ resource: resource }); }
    }
    report(event.name);
    let figures = standing(set);
    for resource in figures.cap.keys() {
        metrics::gauge("clusterset_used", figures.used[resource], labels + #{ resource: resource });
        metrics::gauge("clusterset_cap", figures.cap[resource], labels + #{ resource: resource });
    }
}

fn on_cluster_change() {
    if event.initial || (event.type == "modified" && k3k::size(event.object) == k3k::size(event.old)) { return; }
    reservations::settle(event.object);
    for set in k3k::sets_here() { report(set.metadata.name); }
}
