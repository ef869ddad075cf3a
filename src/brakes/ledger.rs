//! What a chore has spent of its budgets, as it is stored. Nothing here does I/O or reads a clock.
//!
//! A process sets a part of the budget aside before it spends that, and so needs no request for each write. What it
//! has set aside is stored as spent at a time to come. If it dies, that stands, so a crash can only lose budget.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::chore::brakes::{Budget, Cost};

const MAX_ENTRIES: usize = 200;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// How often a person has given the chore its budget anew.
    pub renewals: u64,
    /// The longest `per` that the chore has had. An edit that shortens it for a while forgets nothing.
    pub keep_seconds: u64,
    /// By processes that hold nothing any more.
    pub spent: Spending,
    /// By process.
    pub holders: BTreeMap<String, Spending>,
}

/// From the oldest to the newest.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending(Vec<Spent>);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Spent {
    /// No change of this entry was later.
    at: Timestamp,
    #[serde(flatten)]
    cost: Cost,
}

fn is_within(at: Timestamp, span: Duration, now: Timestamp) -> bool {
    !Duration::try_from(now.duration_since(at)).is_ok_and(|age| age >= span)
}

impl Spending {
    /// Entries are merged to a hundredth of `per`, always towards the later time.
    pub fn add(&mut self, at: Timestamp, cost: Cost, per: Duration) {
        let grain = (per.as_millis() / 100).max(1) as i64;
        match self.0.last_mut() {
            Some(last) if last.at.as_millisecond() / grain == at.as_millisecond() / grain => {
                *last = Spent { at: at.max(last.at), cost: last.cost.plus(cost) };
            }
            _ => self.0.push(Spent { at, cost }),
        }
        self.bound();
    }

    pub fn refund(&mut self, mut cost: Cost) {
        for spent in self.0.iter_mut().rev() {
            (spent.cost, cost) = (spent.cost.minus(cost), cost.minus(spent.cost));
        }
        self.0.retain(|spent| spent.cost != Cost::default());
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
        self.0.sort_by_key(|spent| spent.at);
        self.bound();
    }

    /// The two that lie closest become one.
    fn bound(&mut self) {
        while self.0.len() > MAX_ENTRIES {
            let gap = |index: &usize| self.0[index + 1].at.duration_since(self.0[*index].at).abs();
            let index = (0..self.0.len() - 1).min_by_key(gap).unwrap_or(0);
            let Spent { at, cost } = self.0.remove(index);
            self.0[index] = Spent { at: at.max(self.0[index].at), cost: cost.plus(self.0[index].cost) };
        }
    }

    pub fn within(&self, per: Duration, now: Timestamp) -> Cost {
        let recent = self.0.iter().filter(|spent| is_within(spent.at, per, now));
        recent.fold(Cost::default(), |sum, spent| sum.plus(spent.cost))
    }

    pub fn forget_older(&mut self, keep: Duration, now: Timestamp) {
        self.0.retain(|spent| is_within(spent.at, keep, now));
    }
}

impl Ledger {
    /// What is spent of a budget, with `own` besides.
    pub fn used(&self, own: &Spending, budget: &Budget, now: Timestamp) -> Cost {
        let all = self.holders.values().chain([&self.spent, own]);
        all.fold(Cost::default(), |sum, spending| sum.plus(spending.within(budget.per, now)))
    }

    /// Whether some process has set a part aside that it may still spend.
    pub fn is_held(&self, now: Timestamp) -> bool {
        self.holders.values().any(|spending| spending.0.iter().any(|spent| spent.at > now))
    }

    pub fn forget_old(&mut self, budgets: &[Budget], now: Timestamp) {
        self.keep_seconds = budgets.iter().map(|budget| budget.per.as_secs() + 1).fold(self.keep_seconds, u64::max);
        for spending in self.holders.values_mut().chain([&mut self.spent]) {
            spending.forget_older(Duration::from_secs(self.keep_seconds), now);
        }
        self.holders.retain(|_, spending| !spending.0.is_empty());
    }
}

/// How much to set aside of what is `left`. A crash loses it, and others can't spend it, so it is half at most.
pub fn portion(left: u64) -> u64 {
    left.div_ceil(4).max(left.div_ceil(2).min(16))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn merging_entries_never_frees_budget_early() {
        let (mut spending, mut rng, mut times) = (Spending::default(), fastrand::Rng::with_seed(1), vec![0]);
        for _ in 0..2000 {
            let now = times[times.len() - 1] + rng.i64(0..90);
            times.push(now);
            spending.add(at(now), Cost::DELETE, HOUR);
            let truth = times[1..].iter().filter(|time| now - **time < 3600).count() as u64;
            assert!(spending.within(HOUR, at(now)).deletes >= truth);
        }
        assert!(spending.0.len() <= MAX_ENTRIES);
    }

    #[test]
    fn what_a_dead_process_set_aside_counts_until_it_could_not_have_been_spent() {
        let (mut ledger, budget) = (Ledger::default(), Budget { most: Cost::UNBOUNDED, per: HOUR, is_ceiling: false });
        ledger.holders.entry("dead".into()).or_default().add(at(1800), Cost { deletes: 5, writes: 5 }, HOUR);
        let used = |now| ledger.used(&Spending::default(), &budget, at(now)).deletes;
        assert_eq!([0, 5399, 5400].map(used), [5, 5, 0]);
        assert_eq!([0, 1800].map(|now| ledger.is_held(at(now))), [true, false]);
    }

    #[test]
    fn a_shorter_span_forgets_nothing_of_a_longer_one() {
        let budget = |per| Budget { most: Cost::UNBOUNDED, per, is_ceiling: false };
        let mut ledger = Ledger::default();
        ledger.spent.add(at(0), Cost::DELETE, HOUR);
        ledger.forget_old(&[budget(HOUR)], at(1));
        ledger.forget_old(&[budget(Duration::from_secs(1))], at(100));
        assert_eq!(ledger.used(&Spending::default(), &budget(HOUR), at(101)), Cost::DELETE);
    }

    #[test]
    fn a_budget_is_set_aside_in_few_portions() {
        for (budget, most_portions) in [(10, 4), (5000, 23)] {
            let left = std::iter::successors(Some(budget), |left| Some(left - portion(*left)));
            assert!(left.take_while(|left| *left > 0).count() <= most_portions);
        }
    }
}
