fn mirrored(container) {
    if container.image.starts_with(params.from) {
        container.image = params.to + container.image.sub_string(params.from.len());
    }
    container
}

let pod = event.object;
for list in ["containers", "initContainers"] {
    if list in pod.spec { pod.spec[list] = pod.spec[list].map(|container| mirrored(container)); }
}
pod
