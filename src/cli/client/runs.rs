//! `runs`: the history as a table or a stream, one run in full, or a failed run as a test file.

use std::collections::{HashSet, VecDeque};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail};
use jiff::Timestamp;
use reqwest::StatusCode;

use super::connection::{Connection, Query, Refusal};
use super::text::{Table, finished, one_line};
use super::{print_json, print_run};
use crate::cli::args::{Output, Usage};
use crate::run::{RunRecord, RunStatus};
use crate::web::wire::{ChoreStatus, List, RunSummary, Update};

const COLUMNS: [&str; 7] = ["ID", "CHORE", "STATUS", "STARTED", "TOOK", "TRIGGER", "OUTCOME"];
/// The daemon pings every five seconds.
const SILENCE: Duration = Duration::from_secs(20);
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// How far back `--follow` looks for what it missed while it was cut off.
const CATCH_UP: usize = 200;

#[derive(clap::Args)]
#[group(id = "runs")]
pub struct Options {
    /// A chore whose runs to list, or the ID of a run to show
    #[arg(value_name = "CHORE|ID")]
    subject: Option<String>,
    /// List only this chore's runs
    #[arg(long, value_name = "NAME", conflicts_with = "subject")]
    chore: Option<String>,
    /// List only runs with this status
    #[arg(long, value_parser = ["running", "succeeded", "failed", "skipped", "pending"])]
    status: Option<String>,
    /// List only the runs that changed this object or were about it
    #[arg(long, value_name = "RESOURCE/[NAMESPACE/]NAME", conflicts_with_all = ["follow", "record"])]
    object: Option<String>,
    /// The most runs to list
    #[arg(long, default_value_t = 20, value_name = "N")]
    limit: usize,
    /// Go on printing runs as they end, through restarts and failovers
    #[arg(short, long)]
    follow: bool,
    /// Save that run, or the chore's latest failure, as a file for `kubechore test`; - for standard output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["follow", "status"])]
    record: Option<PathBuf>,
}

pub async fn run(daemon: &Connection, options: &Options, output: Output) -> anyhow::Result<ExitCode> {
    let subject = options.subject.as_deref().or(options.chore.as_deref());
    if let Some(file) = &options.record {
        let subject = subject.ok_or_else(|| Usage("--record needs a chore or the ID of a run".into()))?;
        return save(daemon, subject, file).await;
    }
    if let Some(id) = &options.subject
        && let Some(record) = found(daemon.get::<RunRecord>(&["runs", id], &[]).await)?
    {
        if output == Output::Text {
            anstream::eprintln!("{}", one_line(&heading(&record)));
        }
        print_run(&record, output);
        return Ok(ExitCode::SUCCESS);
    }
    let filter =
        [("chore", subject.unwrap_or_default().into()), ("status", options.status.clone().unwrap_or_default())];
    if options.follow {
        return follow(daemon, &filter, options, output).await;
    }
    let object = options.object.clone().map(|object| ("object", object));
    let runs = latest(daemon, &[&filter, object.as_slice()].concat(), options.limit).await?;
    if let (Some(name), []) = (subject, runs.as_slice()) {
        require_chore(daemon, name).await?;
    }
    match output {
        Output::Json => print_json(&List { items: runs }),
        Output::Text if runs.is_empty() => anstream::eprintln!("No runs found."),
        Output::Text => {
            let rows: Vec<_> = [COLUMNS.map(String::from)].into_iter().chain(runs.iter().map(row)).collect();
            return finished(Table::default().print(&rows));
        }
    }
    Ok(ExitCode::SUCCESS)
}

type Filter<'a> = [(&'a str, String); 2];

async fn latest(daemon: &Connection, filter: &Query<'_>, limit: usize) -> anyhow::Result<Vec<RunRecord>> {
    let query = [filter, &[("limit", limit.to_string())]].concat();
    Ok(daemon.get::<List<RunRecord>>(&["runs"], &query).await?.items)
}

pub(super) fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
    error.downcast_ref::<Refusal>().map(|refusal| refusal.status)
}

fn found<T>(answer: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match answer {
        Err(error) if status_of(&error) == Some(StatusCode::NOT_FOUND) => Ok(None),
        answer => answer.map(Some),
    }
}

/// Tells a misspelt name from a chore that hasn't run.
async fn require_chore(daemon: &Connection, name: &str) -> anyhow::Result<()> {
    match daemon.get::<ChoreStatus>(&["chores", name], &[]).await {
        Err(error) if status_of(&error) == Some(StatusCode::NOT_FOUND) => {
            bail!("the history has no run `{name}`, and {error}")
        }
        answer => answer.map(drop),
    }
}

/// What ran, when, and at whose word.
fn heading(record: &RunRecord) -> String {
    let [id, chore, status, started, _, cause, _] = row(record);
    let approval =
        record.approved.as_ref().map(|approved| format!(", approved by {}", approved.by)).unwrap_or_default();
    format!("Run {id} of {chore}, version {}: {status}. Started {started}, on {cause}{approval}.", record.version)
}

fn row(record: &RunRecord) -> [String; 7] {
    let run = RunSummary::from(record);
    let cause = match (&run.object, &run.caller) {
        (Some(object), _) => {
            format!(" {}{}", object.namespace.as_ref().map(|name| format!("{name}/")).unwrap_or_default(), object.name)
        }
        (None, Some(caller)) => format!(" by {caller}"),
        (None, None) => String::new(),
    };
    let changes = match run.change_count {
        _ if record.status == RunStatus::Running => String::new(),
        0 => "no changes".into(),
        1 => "1 change".into(),
        count => format!("{count} changes"),
    };
    let denial = run.denial.map(|message| format!("denied: {message}"));
    let outcome = run.error.map(|error| error.to_string()).or(denial).or(run.reason).unwrap_or(changes);
    [
        record.id.clone(),
        run.chore,
        record.status.as_str().into(),
        Timestamp::strftime(&record.started_at, "%Y-%m-%dT%H:%M:%SZ").to_string(),
        format!("{}ms", record.duration_ms),
        format!("{}{cause}", run.event.as_str()),
        format!("{}{outcome}", if run.dry_run && record.status != RunStatus::Pending { "(dry run) " } else { "" }),
    ]
}

async fn save(daemon: &Connection, subject: &str, file: &Path) -> anyhow::Result<ExitCode> {
    let (id, test) = match daemon.download(&["runs", subject, "recording"], &[]).await {
        Err(error) if status_of(&error) == Some(StatusCode::NOT_FOUND) => {
            if found(daemon.download(&["runs", subject], &[]).await)?.is_some() {
                return Err(error);
            }
            let failures = latest(daemon, &[("chore", subject.into()), ("status", "failed".into())], CATCH_UP).await?;
            let Some(run) = failures.into_iter().find(|run| run.has_recording) else {
                require_chore(daemon, subject).await?;
                bail!("the daemon holds no recording of a failed run of `{subject}`");
            };
            let test = daemon.download(&["runs", &run.id, "recording"], &[]).await?;
            (run.id, test)
        }
        test => (subject.to_owned(), test?),
    };
    if file == Path::new("-") {
        return finished(io::stdout().write_all(&test));
    }
    let name = file.display();
    match std::fs::File::create_new(file).and_then(|mut new| new.write_all(&test)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            bail!("{name} exists and was left as it is; give another name")
        }
        written => written.with_context(|| format!("can't write {name}"))?,
    }
    anstream::eprintln!("Saved run {id}. Replay it with: kubechore test {name}");
    Ok(ExitCode::SUCCESS)
}

async fn follow(
    daemon: &Connection,
    filter: &Filter<'_>,
    options: &Options,
    output: Output,
) -> anyhow::Result<ExitCode> {
    let with_running = options.status.as_deref() == Some("running");
    let mut printer = Printer { output, with_running, table: None, seen: HashSet::new(), order: VecDeque::new() };
    let (mut backlog, mut connected) = (Some(options.limit), true);
    loop {
        let Err(error) = printer.stream(daemon, filter, &mut backlog, &mut connected).await;
        let error = match error.downcast::<io::Error>() {
            Ok(unwritten) => return finished(Err(unwritten)),
            Err(error) => error,
        };
        let refused = status_of(&error).is_some_and(|status| status.is_client_error() && status.as_u16() != 429);
        if refused || backlog.is_some() {
            return Err(error);
        }
        if std::mem::take(&mut connected) {
            anstream::eprintln!("warning: {error:#}; connecting again");
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

/// Prints each run once, however often the stream and the history repeat it.
struct Printer {
    output: Output,
    with_running: bool,
    table: Option<Table>,
    seen: HashSet<String>,
    order: VecDeque<String>,
}

impl Printer {
    /// `backlog` is how many past runs to print, until the first connection has done so.
    async fn stream(
        &mut self,
        daemon: &Connection,
        filter: &Filter<'_>,
        backlog: &mut Option<usize>,
        connected: &mut bool,
    ) -> anyhow::Result<std::convert::Infallible> {
        // The stream opens before the history is read, so that no run falls between the two.
        let mut stream = daemon.open(&["stream"], filter).await?;
        let mut past = latest(daemon, filter, backlog.unwrap_or(0).max(CATCH_UP)).await?;
        let [(_, chore), _] = filter;
        if backlog.is_some() && past.is_empty() && !chore.is_empty() {
            require_chore(daemon, chore).await?;
        }
        let older = past.split_off(backlog.take().unwrap_or(usize::MAX).min(past.len()));
        older.iter().for_each(|run| _ = self.is_news(run));
        self.print(past.iter().rev())?;
        *connected = true;

        let mut pending = Vec::new();
        loop {
            let chunk = tokio::time::timeout(SILENCE, stream.chunk()).await.context("the daemon fell silent")?;
            pending.extend_from_slice(&chunk.ok().flatten().context("the stream ended")?);
            while let Some(end) = memchr::memchr(b'\n', &pending) {
                // A newer daemon may send kinds of update that this client doesn't know.
                match serde_json::from_slice(&pending[..end]) {
                    Ok(Update::Run { run }) => self.print([&*run])?,
                    Ok(Update::Missed { count }) => {
                        anstream::eprintln!("warning: {count} updates came too fast to show")
                    }
                    _ => {}
                }
                pending.drain(..=end);
            }
        }
    }

    fn is_news(&mut self, run: &RunRecord) -> bool {
        let news = (self.with_running || run.status != RunStatus::Running) && self.seen.insert(run.id.clone());
        if news {
            self.order.push_back(run.id.clone());
            if self.order.len() > 50 * CATCH_UP
                && let Some(oldest) = self.order.pop_front()
            {
                self.seen.remove(&oldest);
            }
        }
        news
    }

    fn print<'a>(&mut self, runs: impl IntoIterator<Item = &'a RunRecord>) -> io::Result<()> {
        let runs: Vec<_> = runs.into_iter().filter(|run| self.is_news(run)).collect();
        if self.output == Output::Json {
            return runs.iter().try_for_each(|run| writeln!(io::stdout(), "{}", serde_json::json!(run)));
        }
        let heading = (self.table.is_none() && !runs.is_empty()).then(|| COLUMNS.map(String::from));
        let rows: Vec<_> = heading.into_iter().chain(runs.into_iter().map(row)).collect();
        if rows.is_empty() { Ok(()) } else { self.table.get_or_insert_default().print(&rows) }
    }
}
