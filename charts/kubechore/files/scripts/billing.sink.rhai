// Tells the sink of each start and stop, at least once and in order.

import "billing.ledger" as ledger;

fn send(entry, index) {
    let type = if index % 2 == 0 { "started" } else { "stopped" };
    let id = if index < 2 { `${entry.uid}-${type}` } else { `${entry.uid}-${type}-${index / 2 + 1}` };
    let message = ledger::IDENTITY.to_map(|field| entry[field]) + entry.events[index] + #{ id: id, type: type };
    http::post(params.sinkUrl, #{ json: message, timeout: "10s", expect: 200..300 });
}

// Returns the entry as it is afterwards.
fn deliver(entry) {
    // While the sink is down, leave it to the sweep: waiting for it here would hold up the watch.
    if entry == () || ledger::backlog(entry) == 0 || state::get("sinkDown") == true { return entry; }
    entry = state::deliver(ledger::key(entry.uid), |stored, index| send(stored, index));
    if entry != () && ledger::backlog(entry) > 0 { state::set("sinkDown", true); }
    entry
}

// Returns how many events still wait. A long backlog is spread over several sweeps, to stay inside the limits.
fn deliver_backlog(keys) {
    let outcome = state::deliver_all(keys, |entry, index| send(entry, index), #{ atMost: 10000 });
    if params.sinkUrl != "" { state::update("sinkDown", |down| if outcome.isDown { true }); }
    metrics::gauge("billing_undelivered_events", outcome.waiting);
    outcome.waiting
}
