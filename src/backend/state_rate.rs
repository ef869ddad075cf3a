//! How fast state writes may make etcd grow. It keeps every version of a shard until its next compaction.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::chore::ChoreName;
use crate::kubernetes::quantity::format_bytes;
use crate::meter::Meter;

/// The daemon and each chore may be this far ahead of their rate.
const BURST: Duration = Duration::from_secs(30);
/// A chore that keeps to this part of the daemon's rate doesn't wait for what the others have spent.
const MODEST_PART: u32 = 20;

pub struct StateRate {
    /// In bytes a second, for the whole daemon. One chore may use two thirds.
    rate: u64,
    meters: Mutex<Meters>,
}

#[derive(Default)]
struct Meters {
    daemon: Meter,
    /// By `ChoreName::party`.
    chores: HashMap<String, ChoreMeters>,
}

#[derive(Default, Clone, Copy)]
struct ChoreMeters {
    own: Meter,
    modest: Meter,
}

impl StateRate {
    pub const DEFAULT: u64 = 3 << 20;

    pub fn new(rate: u64) -> Self {
        Self { rate, meters: Mutex::default() }
    }

    /// How long the chore has to wait before its next write.
    pub fn pause(&self, chore: &ChoreName, now: Instant) -> Duration {
        let meters = self.meters.lock();
        let ChoreMeters { own, modest } = meters.chores.get(chore.party()).copied().unwrap_or_default();
        if modest.wait(now, BURST).is_zero() {
            return Duration::ZERO;
        }
        own.wait(now, BURST).max(meters.daemon.wait(now, BURST))
    }

    pub fn charge(&self, chore: &ChoreName, bytes: u64, now: Instant) {
        let cost = Duration::from_secs_f64(bytes as f64 / self.rate as f64);
        let meters = &mut *self.meters.lock();
        meters.daemon.charge(now, cost);
        let ChoreMeters { own, modest } = meters.chores.entry(chore.party().into()).or_default();
        own.charge(now, cost * 3 / 2);
        // With a bound on this debt, a chore that has calmed down soon counts as modest again.
        if modest.debt(now) < 2 * BURST {
            modest.charge(now, cost * MODEST_PART);
        }
    }

    /// For the status of a chore that has to wait.
    pub fn explain(&self) -> String {
        format!(
            "its state writes are slowed, since each costs etcd a whole shard and all chores may write {} a second; \
             write less often, use `state::set_all`, or raise `--state-rate`",
            format_bytes(self.rate)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// The MiB that each chore writes in ten minutes, if each write is so large and comes so long after the last.
    fn written<const N: usize>(writers: [(u64, Duration); N]) -> [u64; N] {
        let (rate, start) = (StateRate::new(StateRate::DEFAULT), Instant::now());
        let (mut due, mut written) = ([start; N], [0; N]);
        loop {
            let index = (0..N).min_by_key(|index| due[*index]).unwrap();
            let (chore, now, (bytes, gap)) = (format!("chore-{index}").parse().unwrap(), due[index], writers[index]);
            if now >= start + Duration::from_secs(600) {
                return written.map(|bytes| bytes / MIB);
            }
            rate.charge(&chore, bytes, now);
            written[index] += bytes;
            due[index] = now + gap + rate.pause(&chore, now + gap);
        }
    }

    #[test]
    fn floods_keep_to_the_rates_and_a_modest_chore_never_waits_for_them() {
        let flood = (MIB, Duration::from_millis(10));
        let [alone] = written([flood]);
        assert!((2 * 629..=2 * 631).contains(&alone), "{alone}");
        let [modest, floods @ ..] = written([(MIB / 16, Duration::from_secs(1)), flood, flood, flood]);
        assert_eq!(modest, 600 / 16);
        assert!((3 * 627..=3 * 631).contains(&(modest + floods.iter().sum::<u64>())), "{floods:?}");
    }
}
