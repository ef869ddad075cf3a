//! The objects that chores have created because of one event, and whether those keep multiplying.
//!
//! Chores that rightly make thousands do so in a step or two, or hand them down a line of different chores. Chores that
//! multiply create objects because of their own earlier work, and more of them in each generation than in the last.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::chore::ChoreName;

/// Growing this often is enough, however small the family is.
const SURE_GROWTHS: usize = 4;
/// Growing once less is enough for a family of this size.
const LARGE: u32 = 100;
/// Later generations are caught as an endless chain.
const GENERATIONS: usize = 25;

#[derive(Debug, Default)]
pub struct Family(Mutex<Members>);

#[derive(Debug, Default)]
struct Members {
    /// How many objects each generation has.
    generations: [u32; GENERATIONS],
    creators: BTreeSet<ChoreName>,
    has_cycle: bool,
    is_multiplying: bool,
}

impl Family {
    /// `generation` counts from 0. `is_cycle` says that an earlier write of this chore led to the create.
    pub fn add(&self, generation: usize, creator: &ChoreName, is_cycle: bool) {
        let members = &mut *self.0.lock();
        let Some(count) = members.generations.get_mut(generation) else { return };
        *count = count.saturating_add(1);
        members.creators.insert(creator.clone());
        members.has_cycle |= is_cycle;

        let sizes = members.generations.map(u64::from);
        let earlier = [1].iter().chain(&sizes);
        let growths = earlier.zip(&sizes).filter(|(earlier, size)| **size * 4 > **earlier * 5).count();
        let is_large = sizes.iter().sum::<u64>() > LARGE.into();
        members.is_multiplying |= members.has_cycle && growths + usize::from(is_large) >= SURE_GROWTHS;
    }

    /// The chores that multiply it, if `chore` is one of them. One that only looks on is not held back.
    pub fn multipliers_with(&self, chore: &ChoreName) -> Option<BTreeSet<ChoreName>> {
        let members = self.0.lock();
        (members.is_multiplying && members.creators.contains(chore)).then(|| members.creators.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many objects it takes until a family with these generations is found out.
    fn noticed_after(generations: &[u32], is_cycle: bool) -> Option<usize> {
        let (family, chore) = (Family::default(), ChoreName::adhoc());
        let mut creates = generations.iter().enumerate().flat_map(|(index, size)| (0..*size).map(move |_| index));
        let is_noticed = |generation| {
            family.add(generation, &chore, is_cycle && generation > 0);
            family.multipliers_with(&chore).is_some()
        };
        creates.position(is_noticed).map(|index| index + 1)
    }

    #[test]
    fn objects_that_multiply_are_noticed_early() {
        assert_eq!(noticed_after(&[3, 6, 12, 24, 48], true), Some(37));
        assert_eq!(noticed_after(&[10, 90, 810], true), Some(213));
        assert_eq!(noticed_after(&[1, 2, 3, 5, 8, 13], true), Some(18));
    }

    #[test]
    fn thousands_from_one_event_are_not_taken_for_that() {
        for wide in [&[5000][..], &[5000, 5000, 5000, 5000], &[1000, 3000, 3000], &[2, 4, 8]] {
            assert_eq!(noticed_after(wide, true), None, "{wide:?}");
        }
        assert_eq!(noticed_after(&[10, 100, 1000, 10_000], false), None);
    }
}
