//! Which run may have more of the shared memory, which waits and which ends. It has no threads and reads no clock.

use std::time::{Duration, Instant};

use crate::chore::ChoreName;

/// A run waits this long for room before the largest is ended. One that hasn't grown for this long is at rest.
const PATIENCE: Duration = Duration::from_secs(1);

/// An eighth of the memory is kept for each, whatever the others hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// Cron and startup runs.
    Scheduled,
    Admission,
    Other,
}

#[derive(Debug, PartialEq)]
pub enum Answer<T> {
    Granted,
    Wait,
    /// End the run that has this handle, which may be the one that asks, and ask again.
    End(T),
}

pub struct Ledger<T> {
    total: usize,
    /// The oldest comes first.
    runs: Vec<Run<T>>,
}

struct Run<T> {
    id: String,
    chore: ChoreName,
    class: Class,
    handle: T,
    bytes: usize,
    grew_at: Instant,
    /// Since when there has been no room for what it asks.
    short_since: Option<Instant>,
    is_waiting: bool,
    is_ending: bool,
}

impl<T: Clone> Ledger<T> {
    pub fn new(total: usize) -> Self {
        Self { total, runs: Vec::new() }
    }

    /// Does nothing for a run that is known.
    pub fn enter(&mut self, id: &str, chore: &ChoreName, class: Class, handle: impl FnOnce() -> T, now: Instant) {
        if self.runs.iter().all(|run| run.id != id) {
            self.runs.push(Run {
                id: id.into(),
                chore: chore.clone(),
                class,
                handle: handle(),
                bytes: 0,
                grew_at: now,
                short_since: None,
                is_waiting: false,
                is_ending: false,
            });
        }
    }

    /// Returns whether the run had entered.
    pub fn leave(&mut self, id: &str) -> bool {
        self.runs.extract_if(.., |run| run.id == id).count() > 0
    }

    /// The run wants to hold `bytes` in all.
    pub fn ask(&mut self, id: &str, bytes: usize, now: Instant) -> Answer<T> {
        let Some(index) = self.runs.iter().position(|run| run.id == id) else { return Answer::Granted };
        let grows = bytes > self.runs[index].bytes;
        let (has_turn, fits) = (self.has_turn(index, bytes, now), self.needed(index, bytes) <= self.total);
        let run = &mut self.runs[index];
        run.is_waiting = grows && !(has_turn && fits);
        if !run.is_waiting {
            (run.bytes, run.short_since) = (bytes, None);
            run.grew_at = if grows { now } else { run.grew_at };
            return Answer::Granted;
        }
        run.short_since = has_turn.then(|| run.short_since.unwrap_or(now));
        if run.short_since.is_none_or(|since| now < since + PATIENCE) {
            return Answer::Wait;
        }
        let Some(largest) = self.to_end_for(index, bytes) else { return Answer::Wait };
        self.runs[largest].is_ending = true;
        Answer::End(self.runs[largest].handle.clone())
    }

    /// Runs of one chore tend to need the same. If all grew at once, none would finish, so past a quarter of the
    /// memory they grow one at a time, the largest first. A tenant's runs could rest on what they hold until the others
    /// starve, so past an eighth only its largest grows.
    fn has_turn(&self, index: usize, bytes: usize, now: Instant) -> bool {
        let own = &self.runs[index];
        let siblings = || {
            self.runs
                .iter()
                .enumerate()
                .filter(|(other, run)| *other != index && run.chore.party() == own.chore.party())
        };
        let mut ahead = siblings().filter(|(other, run)| (run.bytes, index) > (own.bytes, *other));
        let sizes = || siblings().map(|(_, run)| run.bytes);
        let besides_largest = bytes + sizes().sum::<usize>() - sizes().max().unwrap_or(0).max(bytes);
        if own.chore.tenant().is_some() {
            return besides_largest <= self.total / 8 || ahead.next().is_none();
        }
        besides_largest <= self.total / 4 || ahead.all(|(_, run)| !run.is_waiting && now >= run.grew_at + PATIENCE)
    }

    /// Whether the run could have `bytes` while `idle` more are in use.
    pub fn has_room_beside(&self, idle: usize, id: &str, bytes: usize) -> bool {
        self.runs.iter().position(|run| run.id == id).is_none_or(|index| self.needed(index, bytes) + idle <= self.total)
    }

    fn needed(&self, index: usize, bytes: usize) -> usize {
        let classes = [Class::Scheduled, Class::Admission, Class::Other];
        classes.map(|class| self.held(class, index, bytes).max(self.total / 8)).iter().sum()
    }

    /// What a class would hold if the run at `index` had `bytes`.
    fn held(&self, class: Class, index: usize, bytes: usize) -> usize {
        let runs = self.runs.iter().enumerate().filter(|(_, run)| run.class == class);
        runs.map(|(other, run)| if other == index { bytes } else { run.bytes }).sum()
    }

    /// The largest run of a class that is past its share. One chore's runs wait for each other and don't end each other.
    /// All the runs of a tenant count as one.
    fn to_end_for(&self, index: usize, bytes: usize) -> Option<usize> {
        let size = |other: usize| if other == index { bytes } else { self.runs[other].bytes };
        let blame = |run: usize| match self.runs[run].chore.tenant() {
            None => size(run),
            tenant => (0..self.runs.len()).filter(|other| self.runs[*other].chore.tenant() == tenant).map(size).sum(),
        };
        let past_share = |other: &usize| self.held(self.runs[*other].class, index, bytes) > self.total / 8;
        let largest = (0..self.runs.len()).filter(past_share).max_by_key(|other| (blame(*other), size(*other)))?;
        let run = &self.runs[largest];
        let is_sibling_at_work = run.chore.party() == self.runs[index].chore.party() && !run.is_waiting;
        (!run.is_ending && !is_sibling_at_work).then_some(largest)
    }
}

#[cfg(test)]
mod tests {
    use super::Answer::*;
    use super::*;

    /// Each step is a second, a run whose name begins with the letter of its chore, and what it asks for out of 256.
    /// The chore `c` is scheduled, `v` reviews, and to ask for nothing is to leave.
    #[track_caller]
    fn play(steps: &[(u64, &'static str, usize, Answer<&'static str>)]) {
        let (mut ledger, start) = (Ledger::new(256), Instant::now());
        for (second, run, bytes, expected) in steps {
            let (chore, now) = (&run[..1], start + Duration::from_secs(*second));
            let class = match chore {
                "c" => Class::Scheduled,
                "v" => Class::Admission,
                _ => Class::Other,
            };
            let chore = if run.contains('.') { run } else { chore };
            ledger.enter(run, &chore.parse().unwrap(), class, || *run, now);
            if *bytes == 0 {
                ledger.leave(run);
            }
            assert_eq!(ledger.ask(run, *bytes, now), *expected, "{run} asks for {bytes} at {second}");
        }
    }

    #[test]
    fn a_run_waits_for_room_and_then_the_largest_ends() {
        play(&[
            (0, "a", 120, Granted),
            (0, "b", 60, Granted),
            (0, "d", 20, Wait),
            (1, "d", 20, End("a")),
            (2, "d", 20, Wait),
            (2, "a", 0, Granted),
            (2, "d", 20, Granted),
            (3, "b", 180, Wait),
            (4, "b", 180, End("b")),
        ]);
    }

    #[test]
    fn a_tenant_holds_an_eighth_beside_its_largest_run_however_long_the_others_rest() {
        play(&[
            (0, "a.one", 50, Granted),
            (0, "a.two", 32, Granted),
            (9, "a.two", 33, Wait),
            (9, "a.three", 1, Wait),
            (9, "b.one", 100, Granted),
            (9, "a.one", 0, Granted),
            (9, "a.two", 50, Granted),
        ]);
    }

    #[test]
    fn a_tenant_with_several_small_runs_gives_way_to_one_larger_run_of_another() {
        play(&[
            (0, "a.one", 90, Granted),
            (0, "a.two", 30, Granted),
            (4, "b.one", 100, Wait),
            (5, "b.one", 100, End("a.one")),
        ]);
    }

    #[test]
    fn cron_and_admission_keep_a_share() {
        play(&[(0, "a", 192, Granted), (0, "b", 1, Wait), (0, "c", 32, Granted), (0, "v", 32, Granted)]);
        play(&[(0, "c", 192, Granted), (0, "v", 32, Granted), (0, "v", 33, Wait), (1, "v", 33, End("c"))]);
    }

    #[test]
    fn the_runs_of_one_chore_grow_one_at_a_time_and_do_not_end_each_other() {
        play(&[
            (0, "a1", 40, Granted),
            (0, "a2", 40, Granted),
            (0, "a3", 24, Granted),
            (0, "a3", 25, Wait),
            (0, "a1", 128, Granted),
            (5, "a2", 50, Wait),
            (9, "a2", 50, Wait),
            (9, "a1", 0, Granted),
            (9, "a2", 128, Granted),
        ]);
    }
}
