if event.headers["x-github-event"] != "pull_request" { return "not about a pull request"; }
let pull = event.body.pull_request;
if event.body.repository.full_name != params.repository { return "of another repository"; }

let name = `preview-${pull.number}`;
let labels = #{ "example.com/preview": name };
let namespace = kube("namespaces").get(name);
if namespace != () && !namespace.matches_labels(labels) { throw `the namespace ${name} is not a preview`; }

// Deliveries can come late or twice, and an old one must not bring a closed preview back.
let latest = state::update(name, |seen| max(time(seen ?? pull.updated_at), time(pull.updated_at)));
if time(pull.updated_at) < time(latest) { return "out of date"; }

if pull.state == "closed" {
    // By name, since a namespace changes as it goes.
    if namespace != () { kube("namespaces").delete(name); }
    return "removed";
}
// Anyone can open a pull request from a fork.
if pull.head.repo?.full_name != params.repository { return "from a fork"; }

let metadata = #{ name: name, labels: labels };
let container = #{ name: "web", image: `${params.image}:${pull.head.sha}`, ports: [#{ containerPort: 8080 }] };
let template = #{ metadata: #{ labels: labels }, spec: #{ containers: [container] } };
kube("namespaces").apply(#{ metadata: metadata });
kube("deployments.apps", name)
    .apply(#{ metadata: metadata, spec: #{ selector: #{ matchLabels: labels }, template: template } });
kube("services", name)
    .apply(#{ metadata: metadata, spec: #{ selector: labels, ports: [#{ port: 80, targetPort: 8080 }] } });
"deployed"
