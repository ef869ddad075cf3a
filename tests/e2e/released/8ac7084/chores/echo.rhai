if event.type == "manual" {
    kube("configmaps", "default").cluster("other").patch("a", #{ data: #{ seen: event.body.seen } });
    let reply = http::post("https://a.invalid/in", #{ json: event.body, headers: #{ "x-try": "1" } });
    state::update("runs", |runs| runs + 1);
    log::info("sent");
    let widgets = kube("widgets.example.com").count();
    return #{ status: reply.status, id: reply.headers["x-id"], body: reply.body, at: now(), widgets: widgets };
}
if event.type == "validate" {
    warn("careful");
    deny(`${event.user.username} may not ${event.operation} ${event.resource} ${event.namespace}/${event.name}`);
}
if event.type == "modified" {
    requeue("30s");
}
event
