//! The HTTP API and its command-line clients.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::support::{Client, Daemon, Mock, Output, Project, Reply, Response, eventually};

mod agreement;
mod certificates;
mod clients;
mod flood;
mod forwarding;
mod routes;
pub mod sign_in;

const MAY_WRITE_MAPS: &str = "permissions: [{resource: configmaps, verbs: [get, list, create], namespaces: [$NS]}]";
const CREATE_MAP: &str = r#"kube("configmaps", "$NS").create(#{ metadata: #{ name: "made" }, data: #{ a: "1" } }); 7"#;

/// Writes a config that turns ad-hoc scripts on, and returns the flag for it.
fn adhoc(project: &Project) -> &'static str {
    project.write("config.yaml", &format!("adhoc: {{{MAY_WRITE_MAPS}}}"));
    "--config=config.yaml"
}

/// Asserts the API's one form of refusal.
#[track_caller]
fn assert_refused(response: &Response, status: u16, kind: &str, cause: &str) {
    let error = &response.json()["error"];
    assert_eq!((response.status, error["kind"].as_str()), (status, Some(kind)), "{response:?}");
    assert!(error["message"].as_str().unwrap().contains(cause), "`{cause}` is not in {error}");
}

/// Runs a client command against the daemon.
pub fn client(project: &Project, daemon: &Daemon, args: &[&str]) -> Output {
    project.cli(&[args, &["--server", &daemon.api.url, "--token-file", "token"]].concat())
}

/// Holds the runs of a chore in mid-script until it is opened.
struct Gate {
    open: Arc<AtomicBool>,
    mock: Mock,
}

impl Gate {
    /// Adds the chore `held`, with `yaml` at the top of its file.
    fn add_chore(project: &Project, yaml: &str) -> Self {
        let open = Arc::new(AtomicBool::new(false));
        let seen = Arc::clone(&open);
        let mock = Mock::start(move |_| {
            // Scripts can't sleep, so the answer sets the pace at which they ask.
            std::thread::sleep(std::time::Duration::from_millis(100));
            Reply::text(200, seen.load(Ordering::SeqCst).to_string())
        });
        let url = &mock.url;
        project.chore(
            "held",
            &format!("{yaml}\nlimits: {{timeout: 5m}}\npermissions: [{{url: \"{url}/\", methods: [GET]}}]"),
            &format!(r#"while http::get("{url}/").body != "true" {{}}"#),
        );
        Self { open, mock }
    }

    fn await_arrival(&self) {
        eventually("a run to reach the gate", || self.mock.count(|_| true) > 0);
    }

    fn open(&self) {
        self.open.store(true, Ordering::SeqCst);
    }
}

/// A request that the test writes, and whose answer it reads, at its own pace.
pub struct Wire(BufReader<TcpStream>);

impl Wire {
    fn send(api: &Client, text: &str) -> Self {
        let mut stream = TcpStream::connect(api.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        stream.write_all(text.as_bytes()).unwrap();
        Self(BufReader::new(stream))
    }

    /// Sends a signed-in request's head, with `headers` (each ending in CRLF) added.
    pub fn request(api: &Client, method_and_path: &str, headers: &str) -> Self {
        let token = api.token.as_deref().unwrap();
        Self::send(
            api,
            &format!("{method_and_path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}\r\n{headers}\r\n"),
        )
    }

    fn status(&mut self) -> u16 {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.split(' ').nth(1).and_then(|code| code.parse().ok()).unwrap_or_else(|| panic!("no status in {line:?}"))
    }

    /// The next update of a stream that has this type, or `None` at its end.
    pub fn update(&mut self, kind: &str) -> Option<Value> {
        let started = std::time::Instant::now();
        (&mut self.0)
            .lines()
            .map(Result::unwrap)
            .inspect(|_| assert!(started.elapsed().as_secs() < 120, "the stream goes on with no `{kind}`"))
            .take_while(|line| line != "0")
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
            .find(|update| update["type"] == kind)
    }
}
