//! Counts the heap bytes that each thread holds, which is how a run's memory is measured.
//!
//! Rhai's own size limits are no use here: they miss many ways to grow, and they walk a whole value after each
//! method call, which makes a loop over it quadratic.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Deref;

/// About what the system allocator spends on a block besides its content.
const BLOCK_OVERHEAD: usize = 16;

// Constant and without destructors, so using them never allocates and works at any point in a thread's life.
thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static COUNTING: Cell<bool> = const { Cell::new(false) };
    #[cfg(test)]
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[inline(always)]
fn count(bytes: isize) {
    if COUNTING.get() {
        HELD.set(HELD.get().wrapping_add(bytes));
        #[cfg(test)]
        PEAK.set(PEAK.get().max(HELD.get()));
    }
}

// SAFETY: each method hands its arguments to `System` unchanged and returns its answer. Counting can't unwind.
#[allow(unsafe_code, reason = "a global allocator is an unsafe trait")]
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count((layout.size() + BLOCK_OVERHEAD) as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count((layout.size() + BLOCK_OVERHEAD) as isize);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(((layout.size() + BLOCK_OVERHEAD) as isize).wrapping_neg());
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        count(new_size as isize - layout.size() as isize);
        unsafe { System.realloc(block, layout, new_size) }
    }
}

/// What this thread has allocated and not freed, while counting, since the last `reset`.
pub fn held() -> usize {
    HELD.get().max(0) as usize
}

/// The most that this thread ever held.
#[cfg(test)]
pub fn peak() -> usize {
    PEAK.get() as usize
}

pub fn reset() {
    HELD.set(0);
}

/// Puts memory that was allocated elsewhere on this thread's count, until it is dropped.
pub struct Charge(isize);

impl Charge {
    pub fn new(bytes: usize) -> Self {
        HELD.set(HELD.get().wrapping_add(bytes as isize));
        Self(bytes as isize)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        HELD.set(HELD.get().wrapping_sub(self.0));
    }
}

/// Hands freed memory back to the system. glibc would keep each thread's peak, and those add up to more than all runs
/// ever held at once.
#[allow(unsafe_code, reason = "the system allocator has only a C interface")]
pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Keeps glibc from raising these two thresholds as it goes, up to 64 MiB of freed memory for each thread.
#[allow(unsafe_code, reason = "the system allocator has only a C interface")]
pub fn release_large_blocks_at_once() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, and both are values that the manual allows.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

/// For a thread that runs no script itself. `work` can ask how much it has allocated so far.
pub fn metered<T>(work: impl FnOnce(fn() -> usize) -> T) -> T {
    reset();
    counted(|| work(held))
}

pub fn counted<T>(work: impl FnOnce() -> T) -> T {
    counting(true, work)
}

/// For the host's work, whose blocks may outlive the run or be freed by another thread.
///
/// `work` may read the script's values but must not drop them: they would stay on the count.
pub fn uncounted<T>(work: impl FnOnce() -> T) -> Uncounted<T> {
    Uncounted(Some(counting(false, work)))
}

fn counting<T>(on: bool, work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            COUNTING.set(self.0);
        }
    }
    let _restore = Restore(COUNTING.replace(on));
    work()
}

/// A value that was never on the count, so freeing it must not lower the count either.
pub struct Uncounted<T>(Option<T>);

impl<T> Uncounted<T> {
    /// For a value that is freed where nothing is counted.
    pub fn into_inner(mut self) -> T {
        self.0.take().expect("it is present until dropped")
    }
}

impl<T, E> Uncounted<Result<T, E>> {
    pub fn transpose(self) -> Result<Uncounted<T>, Uncounted<E>> {
        self.into_inner().map(|value| Uncounted(Some(value))).map_err(|error| Uncounted(Some(error)))
    }
}

impl<T> Deref for Uncounted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is present until dropped")
    }
}

impl<T> Drop for Uncounted<T> {
    fn drop(&mut self) {
        counting(false, || self.0 = None);
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    #[test]
    fn only_what_the_script_holds_is_counted() {
        reset();
        counted(|| {
            let mut own = black_box(vec![0_u8; 1000]);
            let hosts = uncounted(|| black_box(vec![0_u8; 5000]));
            assert_eq!(held(), 1000 + BLOCK_OVERHEAD);
            drop(hosts);
            own.reserve_exact(500);
            assert_eq!(held(), 1500 + BLOCK_OVERHEAD);
            drop(own);
            assert_eq!(held(), 0);
        });
    }
}
