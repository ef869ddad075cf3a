fn ended_at(pod) {
    let times = (pod.status.conditions ?? []).map(|condition| condition.lastTransitionTime);
    for container in (pod.status.initContainerStatuses ?? []) + (pod.status.containerStatuses ?? []) {
        times.push(container.state?.terminated?.finishedAt);
    }
    times.reduce(|latest, at| max(latest, time(at ?? latest)), time(pod.metadata.creationTimestamp))
}

let deleted = [];
each(kube("pods").scan(#{ fieldSelector: "status.phase=Failed" }), |pod| {
    // One that a finalizer holds would use up a delete in every run.
    if deleted.len() == params.atMost || pod.metadata.deletionTimestamp != () { return; }
    // Given the object rather than its name, `delete` spares a new Pod of the same name.
    if now() - ended_at(pod) > duration(params.keepFor) && kube("pods", pod.metadata.namespace).delete(pod) {
        deleted.push(`${pod.metadata.namespace}/${pod.metadata.name}`);
    }
});
deleted
