//! Bounds the snapshots that one chore's waiting events hold.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::kubernetes::Object;

/// A chore may hold this many, whatever their size.
pub const SNAPSHOTS: usize = 4096;
/// It may hold more for as long as all of them together fit in this.
pub const BYTES: usize = 32 << 20;
/// About what an entry takes besides its object's JSON.
const ENTRY_BYTES: usize = 512;

#[derive(Default)]
pub struct Allowance(Mutex<Used>);

#[derive(Default)]
struct Used {
    snapshots: usize,
    bytes: usize,
}

/// Room for one snapshot, until it is dropped.
pub struct Share {
    of: Arc<Allowance>,
    bytes: usize,
}

impl Allowance {
    pub fn take(self: &Arc<Self>, object: &Object) -> Option<Share> {
        let (mut used, bytes) = (self.0.lock(), object.json.len() + ENTRY_BYTES);
        if used.snapshots >= SNAPSHOTS && used.bytes + bytes > BYTES {
            return None;
        }
        used.snapshots += 1;
        used.bytes += bytes;
        Some(Share { of: self.clone(), bytes })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut used = self.of.0.lock();
        used.snapshots -= 1;
        used.bytes -= self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_allowance_is_a_number_of_large_snapshots_or_a_size_of_small_ones() {
        for (padding, expected) in [(100_000, SNAPSHOTS), (512, 32_768)] {
            let mut object = Object::parse(json!({"metadata": {}}).to_string().into()).unwrap();
            object.json = vec![b' '; padding].into();
            let allowance = Arc::<Allowance>::default();
            let mut shares: Vec<_> = std::iter::from_fn(|| allowance.take(&object)).collect();
            assert_eq!(shares.len(), expected);
            shares.pop();
            assert!(allowance.take(&object).is_some());
        }
    }
}
