fn ended_at(pod) {
    let times = (pod.status.conditions ?? []).map(|condition| condition.lastTransitionTime);
    for container in (pod.status.initContainerStatuses ?? []) + (pod.status.containerStatuses ?? []) {
        times.push(container.state?.terminated?.finishedAt);
    }
    times.reduce(|latest, at| max(latest, time(at ?? latest)), time(pod.metadata.creationTimestamp))
}

each(kube("pods").scan(#{ fieldSelector: "status.phase=Failed" }), |pod| {
    if pod.is_deleting() || now() - ended_at(pod) <= duration(params.keepFor) { return; }
    let name = `${pod.metadata.namespace}/${pod.metadata.name}`;
    // A run goes on where the one before ended, so Pods that can't be deleted block no others.
    if !state::take_turn("turn", name, params.atMost) { return; }
    // Given the object rather than its name, `delete` spares a new Pod of the same name.
    if kube("pods", pod.metadata.namespace).delete(pod) { name }
}).results
