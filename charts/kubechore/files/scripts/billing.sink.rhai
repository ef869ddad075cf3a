// Tells the sink of each start and stop, at least once and in order.

import "billing.ledger" as ledger;

// Sends an entry's waiting events, and returns how many of its events the sink has by now.
fn send(entry) {
    for index in entry.sent..entry.events.len() {
        let type = if index % 2 == 0 { "started" } else { "stopped" };
        let id = if index < 2 { `${entry.uid}-${type}` } else { `${entry.uid}-${type}-${index / 2 + 1}` };
        let message = ledger::IDENTITY.to_map(|field| entry[field]) + entry.events[index] + #{ id: id, type: type };
        try {
            let reply = http::post(params.sinkUrl, #{ json: message, timeout: "10s" });
            if reply.status !in 200..300 { throw `status ${reply.status}`; }
        } catch (error) {
            log::warn(`the sink didn't take ${id}: ${message_of(error)}`);
            return index;
        }
    }
    entry.events.len()
}

fn store_progress(sent) {
    state::update_all(sent.keys(), |entry, key| if entry != () { entry + #{ sent: max(entry.sent, sent[key]) } });
}

// Returns the entry as it is afterwards.
fn deliver(entry) {
    // While the sink is down, leave it to the sweep: waiting for it here would hold up the watch.
    if entry == () || ledger::backlog(entry) == 0 || state::get("sinkDown") == true { return entry; }
    entry.sent = send(entry);
    store_progress([ledger::key(entry.uid)].to_map(|key| entry.sent));
    if ledger::backlog(entry) > 0 { state::set("sinkDown", true); }
    entry
}

// Takes pairs of a key and its backlog, and returns how many events still wait. A long backlog is spread over several
// sweeps, to stay inside the limits, and its progress is stored in batches, since each write costs a whole shard.
fn deliver_backlog(waiting, started) {
    let sent = #{};
    let failures_in_a_row = 0;
    for turn in 0..min(waiting.len(), 10000) {
        if failures_in_a_row == 5 || now() - started >= duration("7m") { break; }
        // Each sweep starts elsewhere, so events that the sink always refuses can't block the rest.
        let index = (started.unix + turn) % waiting.len();
        let key = waiting[index][0];
        // A watch run may have sent them meanwhile.
        let entry = state::get(key);
        sent[key] = send(entry);
        waiting[index][1] = entry.events.len() - sent[key];
        failures_in_a_row = if waiting[index][1] == 0 { 0 } else { failures_in_a_row + 1 };
        // Batches start small, so a run that a limit ends early still keeps half of its progress.
        if sent.len() > min(turn / 2, 200) { store_progress(sent.drain(|key| true)); }
    }
    store_progress(sent);
    if params.sinkUrl != "" { state::update("sinkDown", |down| if failures_in_a_row == 5 { true }); }
    let undelivered = waiting.reduce(|sum, pair| sum + pair[1], 0);
    metrics::gauge("billing_undelivered_events", undelivered);
    undelivered
}
