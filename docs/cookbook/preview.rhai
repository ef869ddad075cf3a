if event.headers["x-github-event"] != "pull_request" { return "not about a pull request"; }
let pull = event.body.pull_request;
if event.body.repository.full_name != params.repository { return "of another repository"; }
// Anyone can open a pull request from a fork.
if pull.head.repo?.full_name != params.repository { return "from a fork"; }

let name = `preview-${pull.number}`;
let labels = #{ "example.com/preview": name };
let namespace = kube("namespaces").get(name);
if namespace != () && !namespace.matches_labels(labels) { throw `the namespace ${name} is not a preview`; }

// Deliveries can come late or twice, and an old one must not bring a closed preview back.
// Times have whole seconds, and within one the close counts as later.
let order = 2 * time(pull.updated_at).unix + if pull.state == "closed" { 1 } else { 0 };
if order < state::update(name, |latest| max(latest ?? order, order)) { return "out of date"; }

if pull.state == "closed" {
    // By name, since a namespace changes as it goes.
    if namespace != () { kube("namespaces").delete(name); }
    return "removed";
}

let metadata = #{ name: name, labels: labels };
let container = #{ name: "web", image: `${params.image}:${pull.head.sha}`, ports: [#{ containerPort: 8080 }] };
let template = #{ metadata: #{ labels: labels }, spec: #{ containers: [container] } };
kube("namespaces").apply(#{ metadata: metadata });
kube("deployments.apps", name)
    .apply(#{ metadata: metadata, spec: #{ selector: #{ matchLabels: labels }, template: template } });
kube("services", name)
    .apply(#{ metadata: metadata, spec: #{ selector: labels, ports: [#{ port: 80, targetPort: 8080 }] } });
"deployed"
