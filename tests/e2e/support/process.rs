//! Child processes that never outlive the tests.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde_json::Value;

use super::eventually;

/// A shell that cleans up once its pipe from this process closes, which even SIGKILL brings about.
pub(super) struct Janitor(Child);

impl Janitor {
    /// `cleanup` is a shell command that finds `argument` in `$1`.
    pub(super) fn new(cleanup: &str, argument: impl AsRef<OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _ || {{ {cleanup}; }}"), "janitor"]).arg(argument);
        // Its own process group keeps it clear of Ctrl-C.
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Self(shell.spawn().expect("sh should start"))
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        let _ = self.0.stdin.take().map(|mut pipe| pipe.write_all(b"dismissed\n"));
        let _ = self.0.wait();
    }
}

/// A running program with its output captured. It is killed on drop.
pub struct Process {
    pub id: u32,
    running: Mutex<(Child, Option<Janitor>)>,
    readers: Mutex<Vec<JoinHandle<()>>>,
    output: Arc<Mutex<String>>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with_stderr(command, Stdio::piped())
    }

    pub fn spawn_with_stderr(command: &mut Command, stderr: Stdio) -> Self {
        let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(stderr).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
        let janitor = Janitor::new("kill -KILL \"$1\"", child.id().to_string());
        let output = Arc::default();
        let mut readers = vec![capture(child.stdout.take().unwrap(), &output)];
        readers.extend(child.stderr.take().map(|stderr| capture(stderr, &output)));
        Self { id: child.id(), running: Mutex::new((child, Some(janitor))), readers: Mutex::new(readers), output }
    }

    /// Standard output and standard error so far, in whole lines.
    pub fn logs(&self) -> String {
        self.output.lock().clone()
    }

    /// Waits for a line that contains `text`.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> String {
        eventually(&format!("a log line with `{text}`"), || {
            let ended = self.exit_status();
            let line = self.output.lock().lines().find(|line| line.contains(text)).map(str::to_owned);
            assert!(line.is_some() || ended.is_none(), "ended with {ended:?} before `{text}`:\n{}", self.logs());
            line
        })
    }

    /// Sends `TERM`, `KILL`, `STOP`, `CONT` or the like.
    pub fn signal(&self, name: &str) {
        assert_eq!(self.exit_status(), None, "the process has ended already");
        run(Command::new("sh").args(["-c", "kill -s \"$1\" \"$2\"", "kill", name, &self.id.to_string()])).success();
    }

    /// `None` while it runs. Afterwards the logs are complete.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        let (child, janitor) = &mut *self.running.lock();
        let status = child.try_wait().unwrap()?;
        // The process ID is free for reuse now.
        *janitor = None;
        self.readers.lock().drain(..).for_each(|reader| reader.join().unwrap());
        Some(status)
    }

    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        eventually("the process to end", || self.exit_status())
    }

    pub fn kill(&self) {
        let (child, janitor) = &mut *self.running.lock();
        let _ = child.kill();
        *janitor = None;
        let _ = child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let logs = self.logs();
            let lines: Vec<_> = logs.lines().collect();
            eprintln!("--- last output of process {}\n{}", self.id, lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}

fn capture(pipe: impl Read + Send + 'static, output: &Arc<Mutex<String>>) -> JoinHandle<()> {
    let output = Arc::clone(output);
    std::thread::spawn(move || {
        for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
            output.lock().extend([&*String::from_utf8_lossy(&line), "\n"]);
        }
    })
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "wrong exit status\n{}", self.text());
        self
    }

    /// Asserts that either stream contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.text().contains(text), "`{text}` is not in the output:\n{}", self.text());
        self
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("no JSON ({error}):\n{}", self.text()))
    }
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A loopback port for a program that can't take port 0. It lies below the range from which the system gives
/// ports to outgoing connections, so none of those takes it meanwhile.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    std::iter::repeat_with(|| fastrand::u16(12_000..32_000))
        .find(|&port| GIVEN.lock().insert(port) && TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
