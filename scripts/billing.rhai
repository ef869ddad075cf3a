// Bills a Runtime from its first Ready until its deletion is requested.
//
// The ledger has one entry for each Runtime UID. An entry's `events` are its starts and stops, and `sent` counts
// those that the sink has taken. One write stores a change together with the duty to report it, so none is lost.

if event.object != () {
    return on_watch_event(event.object);
}

let started = now();
let asked = event.type in ["http", "manual"];
let period = period_of(event.body);
let ledger = read_ledger();
try {
    ledger.sweep(if asked { runtimes() } else { runtimes().cached() });
} catch (error) {
    // Until the Runtime CRD is installed the chore is waiting, and there is nothing to sweep.
    if error.kind != "NotFound" || asked || !ledger.is_empty() {
        throw error;
    }
}
ledger.set_gauge();
let undelivered = ledger.deliver_backlog(started);
let result = if asked { ledger.report(period) } else { #{ entries: ledger.len() } };
// Whoever asks for the report gets it, whatever the state of the sink.
if undelivered > 0 && !asked {
    fail(`the sink has yet to take ${undelivered} events; the next sweep sends them again`);
}
result.undelivered = undelivered;
return result;

// The rule

// Returns the entry as it must be after a look at the Runtime. `seen` says when that was (`at`), whether it
// shows a change as it happened (`exact`), and whether the Runtime is `gone`.
fn advance(entry, runtime, seen) {
    if entry?.deletionRequestedAt != () {
        return entry;
    }
    let requested = runtime.metadata.deletionTimestamp;
    if entry == () {
        // A Ready that comes after the request for deletion starts nothing.
        let ready = runtime.status?.provisioningCompleted == true || runtime.status?.state == "Ready";
        if !ready && requested == () {
            return;
        }
        // Earlier events may still wait in the queue, so only the watch may close an entry as never billed.
        if !ready && event.object == () {
            return;
        }
        entry = #{ version: 1, uid: runtime.metadata.uid, events: [], sent: 0 };
        if ready {
            entry.provisionedAt = (if seen.exact { seen.at } else { first_ready(runtime, seen) }).rfc3339();
            entry.provisionedAtEstimated = !seen.exact;
        }
    }
    entry.describe(runtime);

    let billed = entry.provisionedAt != () && entry.globalAccount !in params.skipGlobalAccounts;
    if billed && entry.events.is_empty() && entry.skipped != true {
        entry.add_event(time(entry.provisionedAt), entry.provisionedAtEstimated);
    } else if billed != entry.is_billed() {
        // The account has joined or left skipGlobalAccounts, which counts from now on.
        entry.add_event(not_after_deletion(seen.at, runtime), false);
    }
    if !billed {
        entry.skipped = true;
    }

    if requested != () {
        entry.close(time(requested), false);
    } else if seen.gone {
        entry.close(seen.at, !seen.exact);
    }
    entry
}

// No field of a Runtime tells when it was first Ready. Provisioned comes closest, but may be true long before.
// The last sweep would have noticed a Ready, so the estimate goes back no further than that.
fn first_ready(runtime, seen) {
    let at = not_after_deletion(seen.at, runtime);
    if runtime.has_condition("Provisioned") {
        let provisioned = time(runtime.condition("Provisioned").lastTransitionTime ?? at);
        at = min(at, max(provisioned, time(seen.lastSweep ?? last_sweep() ?? provisioned)));
    }
    at
}

fn not_after_deletion(at, runtime) {
    min(at, time(runtime.metadata.deletionTimestamp ?? at))
}

fn describe(runtime) {
    this.runtime = runtime.metadata.name;
    this.shoot = runtime.spec?.shoot?.name ?? this.shoot;
    this.globalAccount = runtime.label("kyma-project.io/global-account-id") ?? this.globalAccount;
    this.subaccount = runtime.label("kyma-project.io/subaccount-id") ?? this.subaccount;
    this.plan = runtime.label("kyma-project.io/broker-plan-name") ?? this.plan;
}

fn close(at, estimated) {
    this.deletionRequestedAt = max(at, time(this.provisionedAt ?? at)).rfc3339();
    this.deletionRequestedAtEstimated = estimated;
    if this.is_billed() {
        this.add_event(at, estimated);
    }
}

// Events alternate, and the first is a start.
fn is_billed() {
    this.events.len() % 2 == 1
}

fn add_event(at, estimated) {
    if !this.events.is_empty() {
        at = max(at, time(this.events[-1].at));
    }
    this.events.push(#{ at: at.rfc3339(), estimated: estimated });
}

// Keeping the ledger

fn on_watch_event(runtime) {
    let seen = #{
        at: event.observedAt,
        exact: !event.relisted && event.type in ["modified", "deleted"],
        gone: event.type == "deleted",
    };
    if seen.gone && event.relisted {
        seen.at = min(seen.at, time(last_sweep() ?? seen.at));
    }
    // A Runtime that was Ready before this event is on record already, unless that run was lost.
    let earlier = #{ at: not_after_deletion(seen.at, runtime), exact: false, gone: false };
    let entry = state::update(key(runtime.metadata.uid), |entry| {
        entry = checked(entry);
        if event.old != () {
            entry = advance(entry, event.old, earlier);
        }
        advance(entry, runtime, seen)
    });
    // While the sink is down, leave it to the sweep: waiting for it here would hold up the watch.
    if entry != () && entry.backlog() > 0 && state::get("sinkDown") != true {
        if !entry.deliver() {
            state::set("sinkDown", true);
        }
    }
    entry
}

// Brings the ledger in line with the full list, which covers whatever happened while nothing was watching.
fn sweep(source) {
    let started = now();
    let last_sweep = last_sweep();
    let present = #{};
    for runtime in source.scan() {
        let entry_key = key(runtime.metadata.uid);
        let seen = #{ at: now(), exact: false, gone: false, lastSweep: last_sweep ?? unix_time(0) };
        present[entry_key] = true;
        if advance(this[entry_key], runtime, seen) != this[entry_key] {
            this[entry_key] = state::update(entry_key, |entry| advance(checked(entry), runtime, seen));
        }
    }

    let oldest_kept = started - duration(params.retention);
    for entry_key in this.keys() {
        if entry_key in present {
            continue;
        }
        let entry = this[entry_key];
        if entry.deletionRequestedAt == () {
            // The list may come from a cache, so ask the server before a bill ends.
            if runtimes().get(entry.runtime)?.metadata?.uid != entry.uid {
                this[entry_key] = close_vanished(entry_key, time(last_sweep ?? entry.provisionedAt));
            }
        } else if time(entry.deletionRequestedAt) < oldest_kept && entry.backlog() == 0 {
            state::remove(entry_key);
            this.remove(entry_key);
        }
    }
    state::set(`sweptAt/${params.namespace}`, started);
}

// The bill of a Runtime that vanished unseen ends here: nobody pays for the daemon's downtime.
fn last_sweep() {
    state::get(`sweptAt/${params.namespace}`)
}

fn close_vanished(entry_key, last_seen) {
    state::update(entry_key, |entry| {
        if entry.deletionRequestedAt == () {
            entry.close(last_seen, true);
        }
        entry
    })
}

fn read_ledger() {
    let ledger = state::entries(key(""));
    for entry_key in ledger.keys() {
        checked(ledger[entry_key]);
    }
    ledger
}

fn checked(entry) {
    if entry != () && entry.version != 1 {
        throw `the ledger has an entry of version ${entry.version}, but this script knows only version 1`;
    }
    entry
}

// With the namespace in the key, a wrong param can't make every Runtime look as if it had vanished.
fn key(uid) {
    `runtime/${params.namespace}/${uid}`
}

fn runtimes() {
    kube("runtimes.infrastructuremanager.kyma-project.io", params.namespace)
}

// The sink

fn backlog() {
    if params.sinkUrl == "" { 0 } else { this.events.len() - this.sent }
}

// Sends an entry's waiting events in order, and says whether the sink took them all.
fn deliver() {
    while this.backlog() > 0 {
        let message = this.message(this.sent);
        try {
            let reply = http::post(params.sinkUrl, #{ json: message, timeout: "10s" });
            if reply.status !in 200..300 {
                throw #{ message: `status ${reply.status}` };
            }
        } catch (error) {
            log::warn(`the sink didn't take ${message.id}: ${error.message}`);
            return false;
        }
        let sent = this.sent + 1;
        this = state::update(key(this.uid), |entry| entry + #{ sent: max(entry.sent, sent) });
    }
    true
}

fn message(index) {
    let type = if index % 2 == 0 { "started" } else { "stopped" };
    let id = if index < 2 { `${this.uid}-${type}` } else { `${this.uid}-${type}-${index / 2 + 1}` };
    this.identity() + this.events[index] + #{ id: id, type: type }
}

fn identity() {
    #{
        uid: this.uid,
        runtime: this.runtime,
        shoot: this.shoot,
        globalAccount: this.globalAccount,
        subaccount: this.subaccount,
        plan: this.plan,
    }
}

// Returns how many events still wait. A long backlog is spread over several sweeps, to stay inside the limits.
fn deliver_backlog(started) {
    let waiting = [];
    for entry_key in this.keys() {
        if this[entry_key].backlog() > 0 {
            waiting.push(entry_key);
        }
    }
    let failures_in_a_row = 0;
    let undelivered = 0;
    for turn in 0..waiting.len() {
        // Each sweep starts elsewhere, so events that the sink always refuses can't block the rest.
        let entry_key = waiting[(started.unix + turn) % waiting.len()];
        if failures_in_a_row < 5 && turn < 10000 && now() - started < duration("7m") {
            // A watch run may have sent them meanwhile.
            this[entry_key] = state::get(entry_key);
            failures_in_a_row = if this[entry_key].deliver() { 0 } else { failures_in_a_row + 1 };
        }
        undelivered += this[entry_key].backlog();
    }
    if params.sinkUrl != "" {
        state::update("sinkDown", |down| if failures_in_a_row >= 5 { true });
    }
    metrics::gauge("billing_undelivered_events", undelivered);
    undelivered
}

// Reports

fn set_gauge() {
    // A plan that has lost its last cluster must read 0, not keep its last value.
    let counts = #{};
    for plan in state::get("plans") ?? [] {
        counts[plan] = 0;
    }
    for entry_key in this.keys() {
        if this[entry_key].is_billed() {
            let plan = this[entry_key].plan ?? "unknown";
            counts[plan] = (counts[plan] ?? 0) + 1;
        }
    }
    let plans = counts.keys();
    state::update("plans", |known| plans);
    for plan in plans {
        metrics::gauge("billing_billable_clusters", counts[plan], #{ plan: plan });
    }
}

// The body's `from` and `to`. By default, the calendar month (UTC) so far.
fn period_of(body) {
    body = body ?? #{};
    if type_of(body) != "map" || body.keys().some(|name| name !in ["from", "to"]) {
        throw `the body must look like {"from": "2026-01-01T00:00:00Z", "to": "2026-02-01T00:00:00Z"}`;
    }
    let to = time(body.to ?? now());
    let from = time(body.from ?? (to - duration("1s")).format("%Y-%m-01T00:00:00Z"));
    if body.to != () && from > to {
        throw `the period ends (${to.rfc3339()}) before it begins (${from.rfc3339()})`;
    }
    #{ from: from, to: to }
}

fn report(period) {
    let from = period.from.unix;
    let to = min(period.to, now()).unix;
    let billable = [];
    let hours = #{};
    for entry_key in this.keys() {
        let entry = this[entry_key];
        if entry.is_billed() {
            let start = #{ provisionedAt: entry.provisionedAt, provisionedAtEstimated: entry.provisionedAtEstimated };
            billable.push(entry.identity() + start);
        }
        let seconds = entry.seconds_billed(from, to);
        if seconds > 0 {
            let subaccount = entry.subaccount ?? "unknown";
            hours[subaccount] = (hours[subaccount] ?? 0) + seconds;
        }
    }
    for subaccount in hours.keys() {
        hours[subaccount] /= 3600.0;
    }
    billable.sort_by_key(|cluster| cluster.runtime);
    let complete = period.from >= now() - duration(params.retention);
    if !complete {
        log::warn(`clusters that were deleted more than ${params.retention} ago are no longer in the ledger`);
    }
    #{
        billable: take(billable),
        clusterHours: take(hours),
        period: #{ from: period.from.rfc3339(), to: period.to.rfc3339(), complete: complete },
    }
}

fn seconds_billed(from, to) {
    let seconds = 0;
    for index in range(0, this.events.len(), 2) {
        let start = time(this.events[index].at).unix;
        let stop = if index + 1 < this.events.len() { time(this.events[index + 1].at).unix } else { to };
        seconds += max(0, min(stop, to) - max(start, from));
    }
    seconds
}
