// An extension's health report is worth nothing once its controller has stopped. While a controller's heartbeat is
// stale, this sets the Shoot conditions that rest on its reports to Unknown.

const HEALTH_CONDITIONS = [
    "ControlPlaneHealthy",
    "EveryNodeReady",
    "SystemComponentsHealthy",
    "ObservabilityComponentsHealthy",
];
const OUTDATED = "OutdatedHealthCheckReport";

if params.seedName == "" {
    throw "set the param seedName to the Seed that this cluster is";
}
if duration(params.threshold) <= duration("0s") {
    throw "the param threshold must be positive";
}

// Taken before any read, so that a slow run can't make a heartbeat look old.
let stale_before = now() - duration(params.threshold);
let findings = findings(stale_before);

let result = #{ checked: 0, outdated: [], changed: [] };
for shoot in shoots().scan() {
    let name = shoot.metadata.name;
    if shoot.status?.technicalID == () || (shoot.spec?.seedName ?? params.seedName) != params.seedName {
        continue;
    }
    result.checked += 1;
    // A hibernated Shoot has no health to report.
    let found = #{};
    if shoot.status.hibernated != true && shoot.spec?.hibernation?.enabled != true {
        let backup_entry = `${shoot.status.technicalID}--${shoot.status.uid ?? shoot.metadata.uid}`;
        found.add_findings(findings[shoot.status.technicalID] ?? #{});
        found.add_findings(findings[backup_entry] ?? #{});
    }
    if found.values().some(|finding| finding.stale) {
        result.outdated.push(name);
    }
    if with_findings(shoot, found) != () {
        try {
            shoots().update_status(name, |fresh| with_findings(fresh, found));
            result.changed.push(name);
        } catch (error) {
            if error.kind != "NotFound" {
                fail(`${name}: ${error.message}`);
            }
        }
    }
}
return result;

// The Shoot with its conditions brought in line with what was found, or () if they already are.
fn with_findings(shoot, found) {
    let changed = false;
    for type in global::HEALTH_CONDITIONS {
        let current = shoot.condition(type) ?? #{};
        let finding = found[type];
        if finding == () {
            // Whether the Shoot is healthy is for other checks to say, so the verdict is only withdrawn.
            if current.status == "Unknown" && (current.reason ?? "").ends_with(global::OUTDATED) {
                shoot.remove_condition(type);
                changed = true;
            }
        } else if finding.stale {
            let wanted = #{ type: type, status: "Unknown", reason: finding.reason, message: finding.message };
            if current + wanted != current {
                shoot.set_condition(wanted + #{ lastUpdateTime: now(), codes: () });
                changed = true;
            }
        }
    }
    if changed { shoot }
}

// By control plane namespace (or BackupEntry name) and condition type: the reports that are stale, and those
// that can't be judged. The latter neither set a condition nor clear one.
fn findings(stale_before) {
    let lease_namespaces = lease_namespaces();
    let heartbeats = #{};
    let findings = #{};
    for report in health_reports() {
        let controller = `${report.kind}/${report.type}`;
        if controller !in heartbeats {
            heartbeats[controller] = heartbeat(controller, lease_namespaces[controller]);
        }
        let heartbeat = heartbeats[controller];
        let last_sign = heartbeat?.renewTime ?? report.lastUpdateTime;
        let finding = #{};
        if heartbeat == () || last_sign == () {
            finding[report.condition] = #{ stale: false };
        } else if time(last_sign) < stale_before {
            // An age in the message would rewrite the status on every run.
            finding[report.condition] = #{
                stale: true,
                reason: report.kind + global::OUTDATED,
                message: `The controller of ${controller} has shown no sign of life for more than ${params.threshold}.`,
            };
        } else {
            continue;
        }
        findings[report.owner] = findings[report.owner] ?? #{};
        findings[report.owner].add_findings(finding);
    }
    findings
}

// For each condition, the first stale finding wins.
fn add_findings(more) {
    for type in more.keys() {
        if this[type]?.stale != true {
            this[type] = more[type];
        }
    }
}

// The controller's Lease as `#{renewTime}`, where a missing Lease has no time. () if the look-up fails.
fn heartbeat(controller, namespace) {
    if namespace == () {
        log::warn(`no controller for ${controller} is installed on the Seed ${params.seedName}`);
        return;
    }
    try {
        let lease = kube("leases.coordination.k8s.io", namespace).get(params.leaseName);
        return #{ renewTime: lease?.spec?.renewTime };
    } catch (error) {
        fail(`the heartbeat of ${controller} can't be read: ${error.message}`);
    }
}

// "Kind/type" -> ControllerRegistration -> its ControllerInstallation on this Seed -> the namespace of the Lease.
fn lease_namespaces() {
    let installed = #{};
    for installation in garden("controllerinstallations.core.gardener.cloud").scan() {
        if installation.spec?.seedRef?.name == params.seedName {
            installed[installation.spec.registrationRef.name] = `extension-${installation.metadata.name}`;
        }
    }
    let namespaces = #{};
    for registration in garden("controllerregistrations.core.gardener.cloud").scan() {
        let namespace = installed[registration.metadata.name];
        for resource in registration.spec?.resources ?? [] {
            let controller = `${resource.kind}/${resource.type}`;
            if namespace != () && (resource.primary != false || controller !in namespaces) {
                namespaces[controller] = namespace;
            }
        }
    }
    namespaces
}

fn health_reports() {
    let reports = [];
    for resource in params.extensionResources {
        try {
            for extension in kube(resource).scan() {
                for condition in extension.status?.conditions ?? [] {
                    if condition.type in global::HEALTH_CONDITIONS {
                        reports.push(#{
                            owner: extension.metadata.namespace ?? extension.metadata.name,
                            kind: extension.kind,
                            type: extension.spec?.type,
                            condition: condition.type,
                            lastUpdateTime: condition.lastUpdateTime,
                        });
                    }
                }
            }
        } catch (error) {
            // A resource that isn't installed is passed over.
            if error.kind != "NotFound" {
                throw error;
            }
        }
    }
    reports
}

fn garden(resource) {
    kube(resource).cluster(params.gardenCluster)
}

fn shoots() {
    kube("shoots.core.gardener.cloud", params.shootNamespace).cluster(params.gardenCluster)
}
