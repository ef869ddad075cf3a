//! One worker, as the daemon holds it. No call here waits for the worker without a look at its limits.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufReader, ErrorKind as IoKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::messages::{self, Greeting, MAX_PARSED_BYTES};
use crate::fault::{ErrorKind, Fault};
use crate::kubernetes::quantity::format_bytes;
use crate::script;

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Is called while the daemon waits for a worker, and now and then while that keeps it busy. An error ends the wait.
pub type Watch<'a> = dyn FnMut(&Process) -> Result<(), Fault> + 'a;

/// It is killed when this is dropped.
pub struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
    statistics: File,
    watched_at: Instant,
    memory: u64,
    /// The IDs of the sources that it has been sent.
    pub programs: HashSet<u64>,
}

impl Process {
    /// `memory` is the `limits.memory` of all its runs.
    pub fn start(memory: u64, watch: &mut Watch<'_>) -> Result<Self, Fault> {
        let cannot =
            |why: &dyn std::fmt::Display| Fault::unavailable(format!("no worker process can be started: {why}"));
        if !cfg!(target_os = "linux") {
            return Err(cannot(&"it needs seccomp, which only Linux has"));
        }
        let mut process = Self::spawn(memory).map_err(|error| cannot(&error))?;
        process.receive::<Greeting>(watch)?.map_err(|why| cannot(&why))?;
        Ok(process)
    }

    fn spawn(memory: u64) -> io::Result<Self> {
        let (socket, workers_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(LOOK_EVERY))?;
        socket.set_write_timeout(Some(LOOK_EVERY))?;
        // This path leads to the running binary even after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("kubechore").arg("worker").arg(memory.to_string()).env_clear().current_dir("/");
        // In a group of its own it gets no Ctrl-C, so its run has the grace period.
        command.process_group(0).stdin(Stdio::piped()).stdout(OwnedFd::from(workers_end)).stderr(Stdio::null());
        let mut child = command.spawn()?;
        let statistics = File::open(format!("/proc/{}/statm", child.id())).inspect_err(|_| end(&mut child))?;
        let (socket, programs) = (BufReader::new(socket), HashSet::new());
        Ok(Self { child, socket, statistics, watched_at: Instant::now(), memory, programs })
    }

    pub fn send(&mut self, message: &impl Serialize, watch: &mut Watch<'_>) -> Result<(), Fault> {
        self.exchange(watch, |socket| messages::write(socket, message))
    }

    pub fn receive<T: DeserializeOwned>(&mut self, watch: &mut Watch<'_>) -> Result<T, Fault> {
        self.exchange(watch, |socket| messages::read_from_worker(socket))
    }

    fn exchange<T>(
        &mut self,
        watch: &mut Watch<'_>,
        call: impl FnOnce(&mut Watched<'_, '_>) -> io::Result<T>,
    ) -> Result<T, Fault> {
        call(&mut Watched { process: self, watch }).map_err(|error| match error.downcast::<Fault>() {
            Ok(fault) => fault,
            Err(error) => self.explain(error.kind()),
        })
    }

    fn explain(&mut self, error: IoKind) -> Fault {
        match error {
            IoKind::FileTooLarge => Fault::new(
                ErrorKind::MemoryLimit,
                format!(
                    "one call or result would take over {} of the daemon's memory: hand on less at a time",
                    format_bytes(MAX_PARSED_BYTES as u64)
                ),
            ),
            IoKind::InvalidData => Fault::new(ErrorKind::Script, "the worker process sent what the daemon can't read"),
            _ => {
                let _ = self.child.kill();
                // A refused allocation aborts it, and so does the end of its stack.
                let status = self.child.wait().ok();
                match status.and_then(|status| status.signal()).and_then(Signal::from_named_raw) {
                    Some(Signal::ABORT | Signal::SEGV) => script::out_of(self.memory),
                    _ => {
                        let how = status.map(|status| format!(", with {status}")).unwrap_or_default();
                        Fault::unavailable(format!("the worker process ended unexpectedly{how}"))
                    }
                }
            }
        }
    }

    /// Less the pages of the binary, which it shares with the daemon.
    pub fn resident_bytes(&self) -> usize {
        let mut line = [0; 128];
        let length = self.statistics.read_at(&mut line, 0).unwrap_or(0);
        let line = String::from_utf8_lossy(&line[..length]);
        let pages = |field: usize| line.split(' ').nth(field).and_then(|count| count.parse().ok()).unwrap_or(0_usize);
        pages(1).saturating_sub(pages(2)) * rustix::param::page_size()
    }

    /// It can't grow meanwhile.
    pub fn frozen<T>(&self, wait: impl FnOnce() -> T) -> T {
        let pid = Pid::from_child(&self.child);
        let _ = kill_process(pid, Signal::STOP);
        let outcome = wait();
        let _ = kill_process(pid, Signal::CONT);
        outcome
    }

    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&mut self.child);
    }
}

fn end(child: &mut Child) {
    let _ = child.kill();
    let _ = child.wait();
}

/// The socket, with its timeouts turned into calls of the watch.
struct Watched<'a, 'w> {
    process: &'a mut Process,
    watch: &'a mut Watch<'w>,
}

impl Watched<'_, '_> {
    fn patiently<T>(&mut self, mut call: impl FnMut(&mut BufReader<UnixStream>) -> io::Result<T>) -> io::Result<T> {
        loop {
            if self.process.watched_at.elapsed() >= LOOK_EVERY {
                (self.watch)(self.process).map_err(io::Error::other)?;
                self.process.watched_at = Instant::now();
            }
            match call(&mut self.process.socket) {
                Err(error) if error.kind() == IoKind::WouldBlock => {}
                outcome => return outcome,
            }
        }
    }
}

impl Read for Watched<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.read(buffer))
    }
}

impl Write for Watched<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(|socket| socket.get_mut().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
