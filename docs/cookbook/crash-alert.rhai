let pod = `${event.namespace}/${event.name}`;
if event.type == "deleted" {
    state::remove(pod);
    return;
}

let containers = (event.object.status?.initContainerStatuses ?? []) + (event.object.status?.containerStatuses ?? []);
let crashing = containers.filter(|c| c.state?.waiting?.reason == "CrashLoopBackOff");
if crashing.is_empty() { return; }

let last = state::get(pod);
if last != () && now() - time(last) < duration(params.quietFor) { return; }

let text = `${pod} keeps crashing: ${crashing.map(|c| c.name).join(", ")}`;
let reply = http::post(params.webhook, #{ json: #{ text: text } });
if reply.status >= 300 { throw `the chat answered ${reply.status}`; }
state::set(pod, now());
