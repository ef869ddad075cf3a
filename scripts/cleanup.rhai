// Removes old, unprotected Shoots that KEB doesn't know or has marked for deletion.
// It decides about every Shoot before it touches any, so that a doubt deletes nothing.

import "cleanup.keb" as keb;
import "cleanup.steps" as steps;

fn protection(shoot) {
    let label = shoot.label("owner.do-not-delete");
    if label != () && label != "false" { `its label owner.do-not-delete is "${label}"` }
}

fn reason_to_keep(shoot) {
    if shoot.is_deleting() { return "it is already being deleted"; }
    protection(shoot) ?? if shoot.age() <= duration(params.minAge) { `it is younger than ${params.minAge}` }
}

// Decides from all that KEB holds under one Shoot name.
fn judge(instances) {
    let live = instances.filter(|instance| instance.state != "deprovisioned");
    let wanted = live.find(|instance| !keb::is_marked_for_deletion(instance));
    if wanted != () { return verdict("keep", `KEB knows it (${wanted.state})`); }
    if instances.is_empty() { return verdict("delete", "KEB doesn't know it"); }
    if live.is_empty() { return verdict("delete", "KEB has finished deprovisioning it"); }
    verdict("deprovision", `KEB has it marked for deletion (${live[0].state})`) + #{ instances: live }
}

// Nothing downstream looks at the label, so each step begins with a fresh read.
// A Shoot that an earlier step has removed doesn't end the work: its Runtime would bring it back.
fn clean_up(candidate, runtimes) {
    let taken = #{};
    for step in if candidate.decision == "deprovision" { ["keb"] } else { ["provisioner", "runtime", "shoot"] } {
        let shoot = steps::shoots().get(candidate.name);
        let reason = objection(candidate, shoot);
        if reason == () && taken.is_empty() {
            reason = if shoot == () { "it is already gone" } else { reason_to_keep(shoot) };
        }
        if reason != () { return verdict("keep", reason) + #{ steps: taken }; }
        taken[step] = switch step {
            "keb" => keb::deprovision(candidate.instances),
            "provisioner" => steps::ask_provisioner(shoot),
            "runtime" => steps::delete_runtimes(runtimes, candidate.name),
            "shoot" => steps::delete_shoot(shoot, |fresh| objection(candidate, fresh)),
        };
    }
    verdict(candidate.decision, candidate.reason) + #{ steps: taken }
}

fn objection(candidate, shoot) {
    if shoot == () { return; }
    if shoot.metadata.uid != candidate.uid { "another Shoot has taken its name" } else { protection(shoot) }
}

fn verdict(decision, reason) { #{ decision: decision, reason: reason } }

fn report(results) {
    let shoots = results.map(|name, result| result + #{ name: name }).values();
    #{ counts: shoots.count_by(|shoot| shoot.decision), shoots: take(shoots) }
}

require(params.kebUrl != "", "set the param kebUrl: without KEB's answer no Shoot may be deleted");
require(duration(params.minAge) >= duration("0s"), "the param minAge must not be negative");
require(params.maxDeletes >= 0, "the param maxDeletes must not be negative");

// Shoots are listed before KEB is asked, so KEB's answer covers each one that it made.
let results = #{};
let eligible = steps::shoots().scan(#{ metadataOnly: true }).map(|shoot| {
    let name = shoot.metadata.name;
    let reason = reason_to_keep(shoot);
    results[name] = if reason == () { verdict("held", "KEB's answer is in doubt") } else { verdict("keep", reason) };
    if reason == () { #{ name: name, uid: shoot.metadata.uid } }
});

let candidates = [];
let runtimes = attempt("nothing was deleted", || {
    let known = keb::instances_by_shoot(#{});
    require(!known.is_empty(), "KEB lists no instance with a Shoot, which is too little to trust");
    for shoot in take(eligible) {
        let found = judge(known[shoot.name] ?? []);
        // A row that goes during paging shifts another out of view, so ask again by name.
        // Past maxDeletes the run fails anyway.
        if found.decision != "keep" && candidates.len() <= params.maxDeletes {
            found = judge(keb::instances_by_shoot(#{ shoot: shoot.name })[shoot.name] ?? []);
        }
        results[shoot.name] = if found.decision == "keep" { found } else { verdict("held", found.reason) };
        if found.decision != "keep" { candidates.push(shoot + found); }
    }
    let count = candidates.len();
    require(count <= params.maxDeletes, `${count} Shoots are candidates, but maxDeletes is ${params.maxDeletes}`);
    if candidates.some(|shoot| shoot.decision == "delete") { steps::runtimes_by_shoot() } else { #{} }
});
if runtimes == () { return report(results); }

for shoot in candidates {
    let name = shoot.name;
    results[name] = attempt(name, || clean_up(shoot, runtimes[name] ?? []), |why| verdict("failed", why));
    log::info(`${name}: ${results[name].decision}`, results[name]);
}
let outcome = report(take(results));
if "failed" in outcome.counts { fail(`${outcome.counts.failed} of ${candidates.len()} Shoots failed`); }
outcome
