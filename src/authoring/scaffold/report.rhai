// Reports the Pods that have been Pending for too long. The last value is the run's result.

let stuck = [];
for pod in kube("pods", params.namespace).scan() {
    let age = now() - time(pod.metadata.creationTimestamp);
    if pod.status?.phase == "Pending" && age > duration(params.patience) {
        log::warn("a Pod is stuck", #{ pod: pod.metadata.name });
        stuck.push(pod.metadata.name);
    }
}
stuck
