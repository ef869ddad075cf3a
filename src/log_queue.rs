//! Passes log lines to stderr through a bounded queue, so that a reader who stops reading stops nothing else.

use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// Lines that arrive while this much waits are dropped.
const MOST_BYTES: usize = 4 << 20;
/// After a write. In a burst, waking this thread for each line would cost more than making the line.
const GATHER_FOR: Duration = Duration::from_millis(5);
const LONGEST_FLUSH: Duration = Duration::from_secs(1);

struct Queue {
    bytes: Vec<u8>,
    is_writing: bool,
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { bytes: Vec::new(), is_writing: false });
static FILLED: Condvar = Condvar::new();
static EMPTIED: Condvar = Condvar::new();
static DROPPED: AtomicU64 = AtomicU64::new(0);

/// Takes each write as one line, which is queued or dropped as a whole.
pub struct Writer;

impl Write for Writer {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut queue = QUEUE.lock();
        if queue.bytes.len() < MOST_BYTES {
            queue.bytes.extend_from_slice(line);
            FILLED.notify_one();
        } else {
            DROPPED.fetch_add(1, Ordering::Relaxed);
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// When dropped, it gives the lines that wait a moment to get out.
pub struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        EMPTIED.wait_while_for(&mut QUEUE.lock(), |queue| queue.is_writing || !queue.bytes.is_empty(), LONGEST_FLUSH);
    }
}

pub fn start() -> io::Result<Running> {
    std::thread::Builder::new().name("log".into()).spawn(drain).map(|_| Running)
}

pub fn dropped_lines() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

fn drain() {
    let mut queue = QUEUE.lock();
    loop {
        FILLED.wait_while(&mut queue, |queue| queue.bytes.is_empty());
        let lines = std::mem::take(&mut queue.bytes);
        queue.is_writing = true;
        if MutexGuard::unlocked(&mut queue, || io::stderr().write_all(&lines)).is_err() {
            DROPPED.fetch_add(memchr::memchr_iter(b'\n', &lines).count() as u64, Ordering::Relaxed);
        }
        queue.is_writing = false;
        EMPTIED.notify_all();
        MutexGuard::unlocked(&mut queue, || std::thread::sleep(GATHER_FOR));
    }
}
