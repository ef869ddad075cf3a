// Bills a Runtime from its first Ready until its deletion is requested.

import "billing.ledger" as ledger;
import "billing.report" as report;
import "billing.sink" as sink;

// The ledger's entry as it must be after a look at the Runtime. `seen` says when that was (`at`), whether it shows
// a change as it happened (`exact`), and whether the Runtime is `gone`.
fn advance(entry, runtime, seen) {
    if entry?.deletionRequestedAt != () { return entry; }
    let requested = runtime.deletionRequestedAt;
    let at = min(seen.at, time(requested ?? seen.at));
    if entry == () {
        // An entry with no start sees to it that a Ready after the request for deletion starts nothing.
        // Earlier events may still wait in the queue, so only the watch may make one.
        if !runtime.ready && (requested == () || event.object == ()) { return; }
        entry = #{ version: 1, events: [], sent: 0 };
        if runtime.ready {
            entry.provisionedAt = (if seen.exact { seen.at } else { first_ready(runtime, at, seen) }).rfc3339();
            entry.provisionedAtEstimated = !seen.exact;
        }
    }
    for field in ledger::IDENTITY { entry[field] = runtime[field] ?? entry[field]; }

    let billed = entry.provisionedAt != () && entry.globalAccount !in params.skipGlobalAccounts;
    if billed && entry.events.is_empty() && entry.skipped != true {
        entry = ledger::with_event(entry, time(entry.provisionedAt), entry.provisionedAtEstimated);
    } else if billed != ledger::is_billed(entry) {
        // The account has joined or left skipGlobalAccounts, which counts from now on.
        entry = ledger::with_event(entry, at, false);
    }
    if !billed { entry.skipped = true; }
    if requested != () { return ledger::closed(entry, time(requested), false); }
    if seen.gone { ledger::closed(entry, seen.at, !seen.exact) } else { entry }
}

// No field of a Runtime tells when it was first Ready. Provisioned comes closest, but may be true long before.
// The last sweep would have noticed a Ready, so the estimate goes back no further than that.
fn first_ready(runtime, latest, seen) {
    let provisioned = time(runtime.provisionedAt ?? latest);
    min(latest, max(provisioned, time(seen.lastSweep ?? ledger::last_sweep() ?? provisioned)))
}

fn on_watch_event() {
    let runtime = ledger::facts_of(event.object);
    let gone = event.type == "deleted";
    let seen = #{ at: event.observedAt, exact: !event.relisted && (gone || event.type == "modified"), gone: gone };
    if gone && event.relisted { seen.at = min(seen.at, time(ledger::last_sweep() ?? seen.at)); }
    let earlier = #{ at: min(seen.at, time(runtime.deletionRequestedAt ?? seen.at)), exact: false, gone: false };
    sink::deliver(state::update(ledger::key(runtime.uid), |entry| {
        entry = ledger::checked(entry);
        // A Runtime that was Ready before this event is on record already, unless that run was lost.
        if event.old != () { entry = advance(entry, ledger::facts_of(event.old), earlier); }
        advance(entry, runtime, seen)
    }))
}

if event.object != () { return on_watch_event(); }

let asked = event.type in ["http", "manual"];
let period = report::period_of(event.body);
let source = if asked { ledger::runtimes() } else { ledger::runtimes().cached() };
// Until the Runtime CRD is installed the chore is waiting, and there is nothing to sweep.
let is_waiting = !asked && !source.is_installed() && state::count(ledger::key("")) == 0;
if !is_waiting { ledger::sweep(source, |entry, runtime, seen| advance(entry, runtime, seen)); }
let stock = report::take_stock();
let undelivered = sink::deliver_backlog(stock.remove("waiting"));
// Whoever asks for the report gets it, whatever the state of the sink.
if asked { return report::for_period(period) + #{ undelivered: undelivered }; }
if undelivered > 0 { fail(`the sink has yet to take ${undelivered} events; the next sweep sends them again`); }
#{ entries: stock.entries, undelivered: undelivered }
