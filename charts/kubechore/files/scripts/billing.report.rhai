// What the ledger adds up to.

import "billing.ledger" as ledger;

// Sets the gauge of billable clusters. Returns the number of `entries`, and the keys `waiting` for the sink.
fn take_stock() {
    // A plan that has lost its last cluster must read 0, not keep its last value.
    let counts = (state::get("plans") ?? []).to_map(|plan| 0);
    let waiting = [];
    let visited = ledger::each_entry(|entry, key| {
        let plan = entry.plan ?? "unknown";
        if ledger::is_billed(entry) { counts[plan] = (counts[plan] ?? 0) + 1; }
        if ledger::backlog(entry) > 0 { waiting.push(key); }
    });
    state::set("plans", counts.keys());
    metrics::gauges("billing_billable_clusters", "plan", counts);
    #{ entries: visited.done.len(), waiting: waiting }
}

// The body's `from` and `to`. By default, the calendar month (UTC) so far.
fn period_of(body) {
    let is_known = body == () || (type_of(body) == "map" && body.keys().all(|name| name in ["from", "to"]));
    require(is_known, `the body must look like {"from": "2026-01-01T00:00:00Z", "to": "2026-02-01T00:00:00Z"}`);
    let to = time(body?.to ?? now());
    let from = time(body?.from ?? (to - duration("1s")).format("%Y-%m-01T00:00:00Z"));
    if body?.to != () && from > to { throw `the period ends (${to.rfc3339()}) before it begins (${from.rfc3339()})`; }
    #{ from: from, to: to }
}

fn for_period(period) {
    let from = period.from.unix;
    let to = min(period.to, now()).unix;
    let fields = ledger::IDENTITY + ["provisionedAt", "provisionedAtEstimated"];
    let billable = #{};
    let seconds = #{};
    ledger::each_entry(|entry, key| {
        // The map's order of keys sorts the rows by name. They are packed, since there may be 100,000.
        if ledger::is_billed(entry) { billable[`${entry.runtime} ${entry.uid}`] = pack(fields.to_map(|it| entry[it])); }
        let subaccount = entry.subaccount ?? "unknown";
        let billed = seconds_billed(entry.events, from, to);
        if billed > 0 { seconds[subaccount] = (seconds[subaccount] ?? 0) + billed; }
    });
    let complete = period.from >= now() - duration(params.retention);
    if !complete { log::warn(`clusters deleted more than ${params.retention} ago are no longer in the ledger`); }
    #{
        billable: billable.values(),
        clusterHours: seconds.map(|subaccount, total| total / 3600.0),
        period: #{ from: period.from.rfc3339(), to: period.to.rfc3339(), complete: complete },
    }
}

fn seconds_billed(events, from, to) {
    let seconds = 0;
    for index in range(0, events.len(), 2) {
        let stop = if index + 1 < events.len() { time(events[index + 1].at).unix } else { to };
        seconds += max(0, min(stop, to) - max(time(events[index].at).unix, from));
    }
    seconds
}
