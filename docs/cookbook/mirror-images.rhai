// The name as a container runtime reads it: `nginx` is `docker.io/library/nginx`.
fn full_name(image) {
    let has_registry = image.matches(`^([^/]*[.:][^/]*|localhost)/`);
    let name = if has_registry { image } else { "docker.io/" + image };
    name.replace_regex(`^(index|registry-1)\.docker\.io/`, "docker.io/")
        .replace_regex(`^docker\.io/([^/]+)$`, "docker.io/library/$1")
}

fn image_paths(pod) {
    let paths = [];
    for list in ["containers", "initContainers", "ephemeralContainers"] {
        for (container, index) in pod?.spec?[list] ?? [] { paths.push(["spec", list, index, "image"]); }
    }
    for (volume, index) in pod?.spec?.volumes ?? [] { paths.push(["spec", "volumes", index, "image", "reference"]); }
    paths
}

let pod = event.object;
for path in image_paths(pod) {
    let image = pod.get_path(path) ?? "";
    // To change an image that is running would restart its container.
    if image == "" || image == event.old?.get_path(path) { continue; }
    let name = full_name(image);
    if name.starts_with(params.from) && !name.starts_with(params.to) {
        pod.set_path(path, params.to + name.sub_string(params.from.len()));
    }
}
pod
