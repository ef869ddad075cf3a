// The ledger has one entry for each Runtime UID. An entry's `events` are its starts and stops, and `sent` counts
// those that the sink has taken. One write stores a change together with the duty to report it, so none is lost.

export const IDENTITY = ["uid", "runtime", "shoot", "globalAccount", "subaccount", "plan"];

fn runtimes() { kube("runtimes.infrastructuremanager.kyma-project.io", params.namespace) }

// This never throws, so no odd Runtime stops a sweep or looks as if it were gone.
fn facts_of(runtime) {
    let provisioned = if runtime.has_condition("Provisioned") { runtime.condition("Provisioned").lastTransitionTime };
    #{
        uid: runtime.metadata.uid,
        runtime: runtime.metadata.name,
        shoot: runtime.get_path("spec.shoot.name"),
        globalAccount: runtime.label("kyma-project.io/global-account-id"),
        subaccount: runtime.label("kyma-project.io/subaccount-id"),
        plan: runtime.label("kyma-project.io/broker-plan-name"),
        ready: runtime.get_path("status.provisioningCompleted") == true || runtime.get_path("status.state") == "Ready",
        provisionedAt: if provisioned != () { ignoring("Invalid", || time(provisioned)) },
        deletionRequestedAt: runtime.metadata.deletionTimestamp,
    }
}

// With the namespace in the key, a wrong param can't make every Runtime look as if it had vanished.
fn key(uid) { `runtime/${params.namespace}/${uid}` }

fn checked(entry) {
    if entry == () || entry.version == 1 { return entry; }
    throw `the ledger has an entry of version ${entry.version}, but this script knows only version 1`;
}

// It holds one entry at a time. A bad one fails the run, and stops no other.
fn each_entry(work) {
    let outcome = each(state::scan(key("")), |item| work.call(checked(item.value), item.key));
    if outcome.skipped.is_empty() { outcome } else { throw #{ message: "the time ran out: raise limits.timeout" } }
}

// Events alternate, and the first is a start.
fn is_billed(entry) { entry.events.len() % 2 == 1 }

fn backlog(entry) { if params.sinkUrl == "" { 0 } else { entry.events.len() - entry.sent } }

fn with_event(entry, at, estimated) {
    entry.events.push(#{ at: max(at, time(entry.events.get(-1)?.at ?? at)).rfc3339(), estimated: estimated });
    entry
}

fn closed(entry, at, estimated) {
    entry.deletionRequestedAt = max(at, time(entry.provisionedAt ?? at)).rfc3339();
    entry.deletionRequestedAtEstimated = estimated;
    if is_billed(entry) { with_event(entry, at, estimated) } else { entry }
}

fn last_sweep() { state::get(`sweptAt/${params.namespace}`) }

// Brings the ledger in line with the full list, which covers whatever happened while nothing was watching.
fn sweep(source, advance) {
    let started = now();
    let last = last_sweep();
    let listed = #{};
    for runtime in source.scan() { listed[key(runtime.metadata.uid)] = pack(facts_of(runtime)); }
    let seen = #{ at: now(), exact: false, gone: false, lastSweep: last ?? unix_time(0) };
    let problems = state::reconcile(key(""), take(listed), |entry, runtime| {
        entry = checked(entry);
        if runtime == () { unlisted(entry, last, started) } else { advance.call(entry, runtime.unpack(), seen) }
    });
    // Estimates go back to the last sweep, so it doesn't count if a Runtime couldn't be entered or asked for.
    let is_bad_entry = |problem| !problem.isNew && problem.kind in ["Script", "Invalid"];
    if problems.all(is_bad_entry) { state::set(`sweptAt/${params.namespace}`, started); }
}

// What becomes of an entry whose Runtime is not in the list. () prunes it.
fn unlisted(entry, last_sweep, started) {
    if entry == () { return; }
    if entry.deletionRequestedAt != () {
        let is_old = time(entry.deletionRequestedAt) < started - duration(params.retention);
        return if !is_old || backlog(entry) > 0 { entry };
    }
    // The list may come from a cache, so ask the server before a bill ends.
    if runtimes().get(entry.runtime)?.metadata?.uid == entry.uid { return entry; }
    // Nobody pays for the daemon's downtime.
    closed(entry, time(last_sweep ?? entry.provisionedAt), true)
}
