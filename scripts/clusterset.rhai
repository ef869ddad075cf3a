// A namespace's ClusterSet gives its k3k Clusters their defaults, and caps what they use together.

// ---- What a Cluster uses

fn roles() {
    [#{ replicas: "servers", limit: "serverLimit" }, #{ replicas: "agents", limit: "workerLimit" }]
}

fn replicas(cluster, role) { max(cluster.spec?[role.replicas] ?? 0, 0) }

fn limits(cluster, role) { cluster.spec?.clusterLimit?[role.limit] ?? #{} }

fn size(cluster) { [cluster.spec?.servers, cluster.spec?.agents, cluster.spec?.clusterLimit] }

// () for what is absent, negative or no quantity, so that one bad stored object frees and blocks nothing.
fn amount(value) {
    try {
        let parsed = quantity(value);
        if parsed >= quantity(0) { return parsed; }
    } catch {}
    ()
}

// servers × serverLimit + agents × workerLimit, for each of `resources`.
fn usage(cluster, resources) {
    let used = #{};
    for resource in resources {
        used[resource] = quantity(0);
        for role in roles() {
            used[resource] += (amount(limits(cluster, role)[resource]) ?? quantity(0)) * replicas(cluster, role);
        }
    }
    used
}

// The replicas of a role that nothing holds back. To a kubelet, 0 cpu or memory means no limit.
fn unlimited(cluster, role, resource) {
    let limit = amount(limits(cluster, role)[resource]);
    if limit == () || (limit == quantity(0) && resource in ["cpu", "memory"]) { replicas(cluster, role) } else { 0 }
}

fn caps(set) {
    let caps = #{};
    for resource in (set.spec?.maxLimits ?? #{}).keys() {
        caps[resource] = amount(set.spec.maxLimits[resource]) ?? quantity(0);
    }
    caps
}

fn used_in(namespace, resources) {
    let used = usage(#{}, resources);
    for cluster in kube("clusters.k3k.io", namespace).scan() {
        let own = usage(cluster, resources);
        for resource in resources { used[resource] += own[resource]; }
    }
    used
}

fn sets_here() {
    try {
        return kube("clustersets.k3k.io", event.namespace).list();
    } catch (error) {
        // Where the CRD isn't installed, there is no set.
        if error.kind != "NotFound" { throw error; }
    }
    []
}

// ---- Reservations
//
// An admitted object is stored a moment later, or never. Until then a reservation stands in for it.
// The store compares and swaps, and the objects are listed after the reservations are read, so each
// admitted object is seen as one or the other, on every replica of the daemon.

fn reservations_key() { `v1/${event.namespace}/${if is_about_sets() { "clustersets" } else { "clusters" }}` }

fn is_about_sets() { event.resource.starts_with("clustersets.") }

// Whether the reserved write may still be stored. An update can only replace the version it was based on.
fn is_pending(reservation, stored, at) {
    time(reservation.expires) > at && if reservation.basedOn == () {
        stored?.uid != reservation.uid
    } else {
        stored?.resourceVersion == reservation.basedOn
    }
}

// Shows `judge` what each other name in the namespace holds of `resources`, stored or reserved.
// Unless it denies, the object under review gets a reservation.
fn reserve(resources, judge) {
    let objects = if is_about_sets() {
        kube("clustersets.k3k.io", event.namespace)
    } else {
        kube("clusters.k3k.io", event.namespace)
    };
    state::update(reservations_key(), |reservations| {
        let at = now();
        let stored = #{};
        let held = #{};
        for object in objects.scan() {
            stored[object.metadata.name] = #{ uid: object.metadata.uid, resourceVersion: object.metadata.resourceVersion };
            held[object.metadata.name] = usage(object, resources);
        }
        let pending = [];
        for reservation in reservations ?? [] {
            if !is_pending(reservation, stored[reservation.name], at) { continue; }
            // One name is one object, so of its claims only the largest can come true.
            let largest = held[reservation.name] ?? usage(#{}, resources);
            for resource in resources {
                largest[resource] = max(largest[resource], quantity(reservation.usage[resource] ?? 0));
            }
            held[reservation.name] = largest;
            pending.push(reservation);
        }
        held.remove(event.object.metadata.name);
        judge.call(held);
        pending + [#{
            name: event.object.metadata.name,
            uid: event.object.metadata.uid,
            basedOn: event.old?.metadata.resourceVersion,
            usage: usage(event.object, resources),
            expires: now() + duration(params.reservationTtl),
        }]
    });
}

// `object` was stored, so its reservation must not outlive it. Expired ones go too.
fn settle(object) {
    let uid = object.metadata.uid;
    state::update(reservations_key(), |reservations| {
        let pending = (reservations ?? []).filter(|one| time(one.expires) > now() && (one.uid != uid || one.basedOn != ()));
        if !pending.is_empty() { pending }
    });
}

// ---- Admission

fn fill_defaults(cluster) {
    let sets = sets_here();
    if sets.len() != 1 { return; }
    let set = sets[0];
    for role in roles() {
        let defaults = set.spec?.defaultLimits?[role.limit] ?? #{};
        for resource in defaults.keys() {
            if resource !in limits(cluster, role) {
                cluster.set_path(["spec", "clusterLimit", role.limit, resource], defaults[resource]);
            }
        }
    }
    // The admin decides where a set's Clusters run, so here the set's value wins.
    let nodes = set.spec?.defaultNodeSelector ?? #{};
    for key in nodes.keys() {
        if (cluster.spec?.nodeSelector?[key] ?? nodes[key]) != nodes[key] {
            warn(`ClusterSet ${set.metadata.name} sets spec.nodeSelector ${key} to ${nodes[key]}`);
        }
        cluster.set_path(["spec", "nodeSelector", key], nodes[key]);
    }
    cluster
}

// What an update inherits is never held against it, only what it adds.
fn require_limits(cluster, old, set) {
    for role in roles() {
        let declared = limits(cluster, role);
        for resource in declared.keys() {
            if amount(declared[resource]) == () && declared[resource] != limits(old ?? #{}, role)[resource] {
                deny(`spec.clusterLimit.${role.limit}.${resource} is ${declared[resource]}: a limit must be a quantity, and not negative`);
            }
        }
        for resource in caps(set).keys() {
            if (old == () && resource !in declared) || unlimited(cluster, role, resource) > unlimited(old ?? #{}, role, resource) {
                let hint = if resource in declared { ` (${declared[resource]} means no limit)` } else { "" };
                deny(`ClusterSet ${set.metadata.name} caps ${resource}, so spec.clusterLimit.${role.limit} must declare a limit for it${hint}`);
            }
        }
    }
}

fn raised(cluster, old, set) {
    let resources = caps(set).keys();
    let asked = usage(cluster, resources);
    let before = usage(old ?? #{}, resources);
    resources.filter(|resource| asked[resource] > before[resource])
}

fn check_cluster(cluster, old) {
    if old != () && size(cluster) == size(old) { return; }
    let sets = sets_here();
    let growing = [];
    for set in sets {
        require_limits(cluster, old, set);
        growing += raised(cluster, old, set);
    }
    if sets.len() > 1 && (old == () || !growing.is_empty()) {
        deny(`namespace ${event.namespace} has ${sets.len()} ClusterSets (${sets.map(|set| set.metadata.name).join(", ")}): delete all but one`);
    }
    if growing.is_empty() { return; }

    let name = sets[0].metadata.name;
    let cap = caps(sets[0]);
    let asked = usage(cluster, growing);
    reserve(growing, |others| {
        let excess = [];
        for resource in growing {
            let used = quantity(0);
            for held in others.values() { used += held[resource]; }
            if used + asked[resource] > cap[resource] {
                excess.push(`${resource}: ${used} used by other Clusters + ${asked[resource]} asked for is over the cap of ${cap[resource]}`);
            }
        }
        if !excess.is_empty() { deny(`ClusterSet ${name} has no room for this Cluster. ${excess.join("; ")}`); }
    });
}

fn require_amounts(path, amounts) {
    for resource in amounts.keys() {
        if amount(amounts[resource]) == () {
            deny(`${path}.${resource} is ${amounts[resource]}: an amount must be a quantity, and not negative`);
        }
    }
}

fn quota(set) { [set.spec?.maxLimits, set.spec?.defaultLimits] }

fn check_set(set, old) {
    if old != () && quota(set) == quota(old) { return; }
    require_amounts("spec.maxLimits", set.spec?.maxLimits ?? #{});
    let cap = caps(set);
    for role in roles() {
        let defaults = set.spec?.defaultLimits?[role.limit] ?? #{};
        require_amounts(`spec.defaultLimits.${role.limit}`, defaults);
        for resource in defaults.keys() {
            if resource in cap && quantity(defaults[resource]) > cap[resource] {
                deny(`spec.defaultLimits.${role.limit}.${resource} is ${defaults[resource]}, which is above the cap of ${cap[resource]}`);
            }
        }
    }
    let used = used_in(event.namespace, cap.keys());
    let before = caps(old ?? #{});
    for resource in cap.keys() {
        if used[resource] > cap[resource] && cap[resource] != before[resource] {
            warn(`the ${resource} cap of ${cap[resource]} is below the ${used[resource]} in use: existing Clusters stay, but can't grow`);
        }
    }
    if old == () {
        reserve([], |others| if !others.is_empty() {
            deny(`namespace ${event.namespace} already has the ClusterSet ${others.keys()[0]}, and can have only one`);
        });
    }
}

// ---- Reporting

fn standing(set) {
    let cap = caps(set);
    let used = used_in(set.metadata.namespace, cap.keys());
    #{ namespace: set.metadata.namespace, name: set.metadata.name, used: used, cap: cap }
}

fn with_status(set) {
    let figures = standing(set);
    let resources = figures.cap.keys();
    let summary = resources.map(|resource| `${resource} ${figures.used[resource]}/${figures.cap[resource]}`).join(", ");
    let over = resources.some(|resource| figures.used[resource] > figures.cap[resource]);
    if summary == "" { summary = "no caps"; }
    let before = set.status;
    set.set_condition(#{
        type: "WithinLimits",
        status: if over { "False" } else { "True" },
        reason: if over { "CapExceeded" } else { "UsageWithinCap" },
        message: summary,
        observedGeneration: set.metadata.generation,
    });
    set.status.summary = summary;
    set.status.observedGeneration = set.metadata.generation;
    if set.status == before { return; }
    set.status.lastUpdateTime = now().rfc3339();
    set
}

fn report(name) {
    try {
        kube("clustersets.k3k.io", event.namespace).update_status(name, |set| with_status(set));
    } catch (error) {
        if error.kind != "NotFound" { throw error; }
    }
}

fn set_gauges(set) {
    let figures = standing(set);
    for resource in figures.cap.keys() {
        let labels = #{ namespace: figures.namespace, clusterset: figures.name, resource: resource };
        metrics::gauge("clusterset_used", figures.used[resource], labels);
        metrics::gauge("clusterset_cap", figures.cap[resource], labels);
    }
}

fn drop_gauges(labels) {
    metrics::remove("clusterset_used", labels);
    metrics::remove("clusterset_cap", labels);
}

// Runs for several Clusters overlap, so the status that is written last may not be the newest. Each
// write runs the set's own watch, though, which counts again and alone sets the gauges.
fn on_set_change(set) {
    if event.type != "modified" { settle(set); }
    let labels = #{ namespace: event.namespace, clusterset: event.name };
    if event.type == "deleted" { return drop_gauges(labels); }
    for resource in caps(event.old ?? #{}).keys() {
        if resource !in caps(set) { drop_gauges(labels + #{ resource: resource }); }
    }
    report(event.name);
    set_gauges(set);
}

fn on_cluster_change(cluster) {
    if event.initial || (event.type == "modified" && size(cluster) == size(event.old)) { return; }
    settle(cluster);
    for set in sets_here() { report(set.metadata.name); }
}

switch event.type {
    "mutate" => fill_defaults(event.object),
    "validate" if event.operation == "DELETE" => settle(event.old),
    "validate" if is_about_sets() => check_set(event.object, event.old),
    "validate" => check_cluster(event.object, event.old),
    "http" | "manual" => #{ sets: kube("clustersets.k3k.io").list().map(|set| standing(set)) },
    _ => if is_about_sets() { on_set_change(event.object) } else { on_cluster_change(event.object) },
}
