const KEY = "example.com/daytime-replicas";

// One patch, so the count is never lost between two writes. It is a label, since `kubectl rollout undo` rolls back
// a Deployment's annotations. A count that is in an annotation is read too, and removed.
fn scale_and_save(resource, workload, replicas, saved) {
    let patch = #{ spec: #{ replicas: replicas } };
    patch.set_path(["metadata", "labels", global::KEY], saved);
    if workload.annotation(global::KEY) != () { patch.set_path(["metadata", "annotations", global::KEY], ()); }
    kube(resource, workload.metadata.namespace).patch(workload.metadata.name, patch);
}

let is_evening = (event.body?.trigger ?? event.trigger) == "evening";
let is_morning = (event.body?.trigger ?? event.trigger) == "morning";
if !is_evening && !is_morning { return log::warn(`give the body {"trigger": "evening"} or {"trigger": "morning"}`); }
for resource in params.workloads {
    // The morning looks at all, since a workload may have lost its label while it slept.
    let selector = if is_evening { "sleeps-at-night=true" } else { "" };
    attempt(resource, || each(kube(resource).scan(#{ labelSelector: selector }), |workload| {
        let replicas = workload.spec.replicas;
        let saved = workload.label(KEY) ?? workload.annotation(KEY);
        if is_evening && replicas > 0 {
            if workload.spec.persistentVolumeClaimRetentionPolicy?.whenScaled == "Delete" {
                return log::warn(`${workload.metadata.name} stays awake: scaling it down would delete its volumes`);
            }
            scale_and_save(resource, workload, 0, `${replicas}`);
        } else if is_morning && saved != () {
            // Someone who has woken it during the night had a reason for that count.
            scale_and_save(resource, workload, if replicas > 0 { replicas } else { parse_int(saved) }, ());
        }
    }));
}
