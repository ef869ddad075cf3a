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

fn with_sent(entry, sent) { if entry != () { entry + #{ sent: max(entry.sent, sent) } } }

// Returns the entry as it is afterwards.
fn deliver(entry) {
    // While the sink is down, leave it to the sweep: waiting for it here would hold up the watch.
    if entry == () || ledger::backlog(entry) == 0 || state::get("sinkDown") == true { return entry; }
    let sent = send(entry);
    if sent < entry.events.len() { state::set("sinkDown", true); }
    state::update(ledger::key(entry.uid), |stored| with_sent(stored, sent))
}

// Returns how many events still wait. A long backlog is spread over several sweeps, to stay inside the limits.
fn deliver_backlog(waiting, started) {
    let sent = #{};
    let failures_in_a_row = 0;
    let undelivered = 0;
    for turn in 0..waiting.len() {
        // Each sweep starts elsewhere, so events that the sink always refuses can't block the rest.
        let entry = waiting[(started.unix + turn) % waiting.len()].unpack();
        if failures_in_a_row < 5 && turn < 10000 && now() - started < duration("7m") {
            entry.sent = send(entry);
            sent[ledger::key(entry.uid)] = entry.sent;
            failures_in_a_row = if ledger::backlog(entry) == 0 { 0 } else { failures_in_a_row + 1 };
        }
        undelivered += ledger::backlog(entry);
    }
    state::update_all(sent.keys(), |stored, key| with_sent(stored, sent[key]));
    if params.sinkUrl != "" { state::update("sinkDown", |down| if failures_in_a_row >= 5 { true }); }
    metrics::gauge("billing_undelivered_events", undelivered);
    undelivered
}
