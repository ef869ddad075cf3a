// An extension's health report is worth nothing once its controller has stopped. While a controller's heartbeat is
// stale, this sets the Shoot conditions that rest on its reports to Unknown.

const HEALTH = ["ControlPlaneHealthy", "EveryNodeReady", "SystemComponentsHealthy", "ObservabilityComponentsHealthy"];
const OUTDATED = "OutdatedHealthCheckReport";

// The Shoot with its conditions brought in line with the reports that are in doubt, or () if they already are.
fn with_doubts(shoot, doubts) {
    let before = shoot.status;
    for type in global::HEALTH {
        let current = shoot.condition(type) ?? #{};
        let stale = doubts.find(|report| report.condition == type && report.stale == true);
        if stale != () {
            // An age in the message would rewrite the status on every run.
            let silence = `has shown no sign of life for more than ${params.threshold}`;
            let message = `The controller of ${stale.controller} ${silence}.`;
            let wanted = #{ type: type, status: "Unknown", reason: stale.kind + global::OUTDATED, message: message };
            if current + wanted != current { shoot.set_condition(wanted + #{ lastUpdateTime: now(), codes: () }); }
        } else if current.status == "Unknown" && (current.reason ?? "").ends_with(global::OUTDATED) {
            // Whether the Shoot is healthy is for other checks to say, so the verdict is only withdrawn.
            if !doubts.some(|report| report.condition == type) { shoot.remove_condition(type); }
        }
    }
    if shoot.status != before { shoot }
}

// An extension object's health conditions. Their `owner` is a control plane's namespace, or a BackupEntry.
fn reports_of(extension) {
    global::HEALTH.filter(|type| extension.condition(type) != ()).map(|type| #{
        owner: extension.metadata.namespace ?? extension.metadata.name,
        kind: extension.kind,
        controller: `${extension.kind}/${extension.get_path("spec.type")}`,
        condition: type,
        lastUpdateTime: extension.condition(type).lastUpdateTime,
    })
}

// "Kind/type" -> ControllerRegistration -> its ControllerInstallation on this Seed -> the namespace of the Lease.
fn lease_namespaces() {
    let installed = #{};
    each(kube("controllerinstallations.core.gardener.cloud").cluster(params.gardenCluster).scan(), |installation| {
        if installation.spec?.seedRef?.name != params.seedName { return; }
        installed[installation.spec.registrationRef.name] = `extension-${installation.metadata.name}`;
    });
    let namespaces = #{};
    each(kube("controllerregistrations.core.gardener.cloud").cluster(params.gardenCluster).scan(), |registration| {
        let namespace = installed[registration.metadata.name];
        if namespace == () { return; }
        for resource in registration.spec?.resources ?? [] {
            let controller = `${resource.kind}/${resource.type}`;
            if resource.primary != false || namespaces[controller] == () { namespaces[controller] = namespace; }
        }
    });
    namespaces
}

// The controller's Lease, which is empty if there is none. () if the look-up fails.
fn heartbeat(controller, namespace) {
    if namespace == () { return log::warn(`the Seed ${params.seedName} has no controller for ${controller}`); }
    let read = || kube("leases.coordination.k8s.io", namespace).get(params.leaseName) ?? #{};
    attempt(`the heartbeat of ${controller} can't be read`, read)
}

// () for a report that can't be judged, which neither sets a condition nor clears one.
fn is_stale(report, namespace, stale_before) {
    let lease = memoized(report.controller, || heartbeat(report.controller, namespace));
    if lease != () { ignoring("Invalid", || time(lease.spec?.renewTime ?? report.lastUpdateTime) < stale_before) }
}

require(params.seedName != "", "set the param seedName to the Seed that this cluster is");
require(duration(params.threshold) > duration("0s"), "the param threshold must be positive");

// Taken before any read, so that a slow run can't make a heartbeat look old.
let stale_before = now() - duration(params.threshold);
let namespaces = lease_namespaces();
let doubts = params.extensionResources
    // A resource that isn't installed is passed over.
    .flat_map(|resource| ignoring("NotFound", || kube(resource).scan().flat_map(|extension| reports_of(extension))))
    .map(|report| report + #{ stale: is_stale(report, namespaces[report.controller], stale_before) })
    .group_by(|report| if report.stale != false { report.owner });

let shoots = kube("shoots.core.gardener.cloud", params.shootNamespace).cluster(params.gardenCluster);
let result = #{ checked: 0, outdated: [], changed: [] };
each(shoots.scan(), |shoot| {
    let name = shoot.metadata.name;
    let id = shoot.status?.technicalID;
    if id == () || (shoot.spec?.seedName ?? params.seedName) != params.seedName { return; }
    result.checked += 1;
    let own = (doubts[id] ?? []) + (doubts[`${id}--${shoot.status.uid ?? shoot.metadata.uid}`] ?? []);
    // A hibernated Shoot has no health to report.
    if shoot.status.hibernated == true || shoot.spec?.hibernation?.enabled == true { own = []; }
    if own.some(|report| report.stale == true) { result.outdated.push(name); }
    if with_doubts(shoot, own) == () { return; }
    let updated = ignoring("NotFound", || shoots.update_status(name, |fresh| with_doubts(fresh, own)));
    if updated != () { result.changed.push(name); }
});
result
