// A chat would read these three as links and mentions.
fn plain(text) { text.replaced("&", "&amp;").replaced("<", "&lt;").replaced(">", "&gt;") }

let pod = `${event.namespace}/${event.name}`;
if event.type in ["deleted", "unmatched"] { return state::remove(pod); }
// Being stopped is no crash.
let status = event.object.status;
if event.object.metadata.deletionTimestamp != () || status?.phase == "Succeeded" { return; }

for container in (status?.initContainerStatuses ?? []) + (status?.containerStatuses ?? []) {
    let end = container.state?.terminated ?? container.lastState?.terminated;
    if (end?.exitCode ?? 0) == 0 || now() - time(end.finishedAt ?? now()) >= duration(params.quietFor) { continue; }
    let last = state::get(pod);
    if last != () && now() - time(last) < duration(params.quietFor) { return; }

    // The log is gone if the node is, and the alert matters more.
    let options = #{ container: container.name, tailLines: params.lines, previous: container.state?.terminated == () };
    let refusals = ["Forbidden", "Invalid", "NotFound", "Unavailable"];
    let log = ignoring(refusals, || kube("pods").logs(event.object, options));
    if (log ?? "") == "" { log = end.message ?? "(no log)"; }
    let cause = `${end.reason ?? "Error"}, exit code ${end.exitCode}`;
    let text = `${pod}: ${container.name} crashed (${cause})` + "\n" + log.sub_string(-3000);
    let reply = http::post(params.webhook, #{ json: #{ text: plain(text), mrkdwn: false, unfurl_links: false } });
    if reply.status >= 300 { throw `the chat answered ${reply.status}`; }
    state::set(pod, now());
}
