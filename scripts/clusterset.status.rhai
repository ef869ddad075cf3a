// Shows each ClusterSet's usage in its status and in gauges.

import "clusterset.k3k" as k3k;

fn standing(set) {
    let cap = k3k::caps(set);
    let used = k3k::used_in(set.metadata.namespace, cap.keys());
    #{ namespace: set.metadata.namespace, name: set.metadata.name, used: used, cap: cap }
}

fn with_status(set) {
    let figures = standing(set);
    let resources = figures.cap.keys();
    let parts = resources.map(|resource| `${resource} ${figures.used[resource]}/${figures.cap[resource]}`);
    let summary = if parts.is_empty() { "no caps" } else { parts.join(", ") };
    let over = resources.some(|resource| figures.used[resource] > figures.cap[resource]);
    let before = set.status;
    set.set_condition("WithinLimits", !over, if over { "CapExceeded" } else { "UsageWithinCap" }, summary);
    set.status += #{ summary: summary, observedGeneration: set.metadata.generation };
    if set.status == before { return; }
    set.status.lastUpdateTime = now().rfc3339();
    set
}

fn report(name) {
    ignoring("NotFound", || kube("clustersets.k3k.io", event.namespace).update_status(name, |set| with_status(set)));
}

// Runs for several Clusters overlap, so the status that is written last may not be the newest. Each write runs the
// set's own watch, though, which counts again and alone sets the gauges.
fn on_set_change(set) {
    if event.type != "modified" { state::release(k3k::reservations(), set); }
    if event.type != "deleted" { report(event.name); }
    let figures = if event.type == "deleted" { #{ used: #{}, cap: #{} } } else { standing(set) };
    let labels = #{ namespace: event.namespace, clusterset: event.name };
    metrics::gauges("clusterset_used", "resource", figures.used, labels);
    metrics::gauges("clusterset_cap", "resource", figures.cap, labels);
}

fn on_cluster_change() {
    if event.initial || (event.type == "modified" && k3k::size(event.object) == k3k::size(event.old)) { return; }
    state::release(k3k::reservations(), event.object);
    for set in k3k::sets_here() { report(set.metadata.name); }
}
