//! The faults. Each lasts until it has been felt, and is mended before `strike` returns.

use std::fs;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;

use super::stage::Stage;
use super::wire::is_about_the_lease;
use crate::fleet::{RUNTIMES, SHOOTS, migrate};
use crate::support::{Mishap, Request, eventually, eventually_eq};

/// How many requests a fault on the wire must hit.
const HITS: usize = 8;

#[derive(Debug, Clone, Copy)]
pub enum Fault {
    CutConnections,
    StallConnections,
    DelayRequests,
    Answer(u16),
    DropRepliesToWrites,
    FailKebAndTheSink,
    RestartTheApiServer,
    ReloadScripts,
    TerminateTheLeader,
    KillTheLeader,
    PauseTheLeader,
    PartitionTheLeader,
    /// It can still do everything else, so only its own fence stops it.
    KeepTheLeaderFromItsLease,
}

impl Fault {
    pub const ALL: [Self; 17] = [
        Self::CutConnections,
        Self::StallConnections,
        Self::DelayRequests,
        Self::Answer(401),
        Self::Answer(409),
        Self::Answer(410),
        Self::Answer(429),
        Self::Answer(500),
        Self::DropRepliesToWrites,
        Self::FailKebAndTheSink,
        Self::RestartTheApiServer,
        Self::ReloadScripts,
        Self::TerminateTheLeader,
        Self::KillTheLeader,
        Self::PauseTheLeader,
        Self::PartitionTheLeader,
        Self::KeepTheLeaderFromItsLease,
    ];

    /// With noise, a tenth of all requests meet some other mishap meanwhile, and KEB and the sink may fail too.
    pub fn strike(self, stage: &Stage, rng: &mut Rng, is_noisy: bool) {
        let leader = stage.await_leader().replica;
        let length = Duration::from_millis(rng.u64(1000..2500));
        let wire = &stage.wires[leader];
        // Rules are asked in order, and noise must not let a request through a partition.
        match self {
            Self::PartitionTheLeader => wire.disturb(|_| Some(Mishap::Cut)),
            Self::KeepTheLeaderFromItsLease => wire.disturb(|it| is_about_the_lease(it).then_some(Mishap::Hang)),
            _ => {}
        }
        if is_noisy {
            stage.outside.is_failing.store(rng.bool(), SeqCst);
            on_both_wires(stage, rng, 0.1, noise);
        }
        match self {
            Self::CutConnections => spoil_requests(stage, rng, length, |_, _| Some(Mishap::Cut)),
            Self::DelayRequests => spoil_requests(stage, rng, length, |_, rng| Some(delay(rng))),
            Self::Answer(code) => spoil_requests(stage, rng, length, move |request, _| status(code, request)),
            Self::DropRepliesToWrites => spoil_requests(stage, rng, length, |request, _| drop_reply(request)),
            Self::StallConnections => {
                stage.wires.iter().for_each(|wire| wire.proxy.stall());
                sleep(2 * length);
            }
            Self::FailKebAndTheSink => {
                fail_outside(stage, &[&stage.outside.keb_failures, &stage.outside.sink_failures])
            }
            Self::RestartTheApiServer => restart_api_server(stage),
            Self::ReloadScripts => reload_scripts(stage, rng),
            Self::TerminateTheLeader | Self::KillTheLeader => {
                let is_kill = matches!(self, Self::KillTheLeader);
                assert_eq!(stage.end(leader, if is_kill { "KILL" } else { "TERM" }), !is_kill);
                await_successor(stage, leader);
                wire.heal();
                stage.start(leader);
            }
            Self::PauseTheLeader => outlast(stage, leader, || {
                stage.daemon(leader).signal("STOP");
                await_successor(stage, leader);
                stage.daemon(leader).signal("CONT");
            }),
            Self::PartitionTheLeader => outlast(stage, leader, || {
                wire.proxy.cut();
                await_successor(stage, leader);
            }),
            Self::KeepTheLeaderFromItsLease => outlast(stage, leader, || await_successor(stage, leader)),
        }
        stage.wires.iter().for_each(|wire| wire.heal());
        stage.outside.is_failing.store(false, SeqCst);
    }
}

fn delay(rng: &mut Rng) -> Mishap {
    Mishap::Delay(Duration::from_millis(rng.u64(20..1200)))
}

/// As from a real server, a conflict is for writes and an expired version for watches.
fn status(code: u16, request: &Request) -> Option<Mishap> {
    let fits = match code {
        409 => request.method != "GET",
        410 => request.is_watch(),
        _ => true,
    };
    fits.then_some(Mishap::Status(code))
}

fn drop_reply(request: &Request) -> Option<Mishap> {
    (request.method != "GET").then_some(Mishap::DropReply)
}

fn noise(request: &Request, rng: &mut Rng) -> Option<Mishap> {
    match rng.u8(..6) {
        0 => Some(Mishap::Cut),
        1 => Some(delay(rng)),
        2 => drop_reply(request),
        _ => status(rng.choice([401, 409, 410, 429, 500])?, request),
    }
}

fn on_both_wires(
    stage: &Stage,
    rng: &mut Rng,
    share: f64,
    choose: impl Fn(&Request, &mut Rng) -> Option<Mishap> + Copy + Send + 'static,
) {
    for wire in &stage.wires {
        let mut rng = rng.fork();
        wire.disturb(move |request| if rng.f64() < share { choose(request, &mut rng) } else { None });
    }
}

/// Sparing half of the requests lets runs get partway. The cuts make watches open again, and so meet the fault.
fn spoil_requests(
    stage: &Stage,
    rng: &mut Rng,
    length: Duration,
    choose: impl Fn(&Request, &mut Rng) -> Option<Mishap> + Copy + Send + 'static,
) {
    let hits = || stage.wires.iter().map(|wire| wire.traffic().hits).sum::<usize>();
    let enough = hits() + HITS;
    on_both_wires(stage, rng, 0.5, choose);
    eventually("the fault to hit enough requests", || {
        stage.wires.iter().for_each(|wire| wire.proxy.cut());
        sleep(length);
        hits() >= enough
    });
}

/// Makes KEB and the sink fail, until each of `counts` shows a failure of every kind.
pub fn fail_outside(stage: &Stage, counts: &[&AtomicUsize]) {
    let before: Vec<_> = counts.iter().map(|count| count.load(SeqCst)).collect();
    stage.outside.is_failing.store(true, SeqCst);
    eventually("KEB and the sink to fail in each way", || {
        counts.iter().zip(&before).all(|(count, before)| count.load(SeqCst) >= before + 3)
    });
    stage.outside.is_failing.store(false, SeqCst);
}

fn restart_api_server(stage: &Stage) {
    let _down = stage.api_is_up.write();
    let resources = ["configmaps", "secrets", RUNTIMES, SHOOTS, migrate::OLD, migrate::NEW, "clusters.k3k.io"];
    let paths = resources.map(|resource| stage.plane.api(resource, "").path);
    stage.plane.restart();
    eventually("every resource to be served", || paths.iter().all(|path| stage.plane.client.get(path).status == 200));
}

/// Edits every script, breaks them all, and mends them. The chore `scribe` is in mid-run throughout.
fn reload_scripts(stage: &Stage, rng: &mut Rng) {
    let names = fs::read_dir(stage.project.path("scripts")).unwrap().map(|entry| entry.unwrap().file_name());
    let paths = names.map(|name| format!("scripts/{}", name.display()));
    let scripts: Vec<_> = paths.map(|path| (stage.project.read(&path), path)).collect();
    let scribe = || stage.daemon(stage.await_leader().replica).api.get("/v1/chores/scribe").json();
    for (ending, loads) in [("// edition", true), ("let broken = = ", false), ("// edition", true)] {
        let before = eventually("the version of a chore", || scribe().get("version").cloned());
        let edition = rng.u64(..);
        for (text, path) in &scripts {
            stage.project.write(path, &format!("{text}\n{ending}{edition}\n"));
        }
        eventually_eq("whether the chore has a new version, and no error", Some((loads, loads)), || {
            let chore = scribe();
            Some((*chore.get("version")? != before, chore["loadError"].is_null()))
        });
    }
}

pub fn await_successor(stage: &Stage, deposed: usize) {
    eventually("the other replica to lead", || stage.journal().term().is_some_and(|term| term.replica != deposed));
}

/// Deposes a leader that lives on, and waits until its script has tried to write after that.
fn outlast(stage: &Stage, leader: usize, depose: impl FnOnce()) {
    let attempts = || {
        let journal = stage.journal();
        ["refused", "posted"].map(|kind| journal.notes(kind).iter().filter(|note| note.term.replica == leader).count())
    };
    depose();
    let before = attempts();
    eventually("the deposed leader to try a write", || attempts() != before);
}
