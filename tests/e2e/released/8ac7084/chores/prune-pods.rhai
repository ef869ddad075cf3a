let deleted = [];
for pod in kube("pods").scan(#{ fieldSelector: "status.phase=Failed" }) {
    if deleted.len() == params.atMost { break; }

    let ended = time(pod.metadata.creationTimestamp);
    for condition in pod.status.conditions ?? [] {
        if condition.lastTransitionTime != () { ended = max(ended, time(condition.lastTransitionTime)); }
    }
    // Given the object rather than its name, `delete` spares a new Pod of the same name.
    if now() - ended > duration(params.keepFor) && kube("pods", pod.metadata.namespace).delete(pod) {
        deleted.push(`${pod.metadata.namespace}/${pod.metadata.name}`);
    }
}
deleted
