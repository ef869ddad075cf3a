fn ended_at(pod) {
    let times = (pod.status.conditions ?? []).map(|condition| condition.lastTransitionTime);
    for container in (pod.status.initContainerStatuses ?? []) + (pod.status.containerStatuses ?? []) {
        times.push(container.state?.terminated?.finishedAt);
    }
    times.reduce(|latest, at| max(latest, time(at ?? latest)), time(pod.metadata.creationTimestamp))
}

// A run goes on after the last Pod that the one before tried, so Pods that can't be deleted block no others.
let after = state::get("after") ?? "";
let tried = [];
let outcome = each(kube("pods").scan(#{ fieldSelector: "status.phase=Failed" }), |pod| {
    let name = `${pod.metadata.namespace}/${pod.metadata.name}`;
    if tried.len() == params.atMost || name <= after || pod.metadata.deletionTimestamp != () { return; }
    if now() - ended_at(pod) <= duration(params.keepFor) { return; }
    tried.push(name);
    // Given the object rather than its name, `delete` spares a new Pod of the same name.
    if kube("pods", pod.metadata.namespace).delete(pod) { name }
});
state::set("after", if tried.len() == params.atMost { tried.get(-1) });
outcome.results
