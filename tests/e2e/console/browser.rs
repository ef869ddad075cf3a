//! Headless Chromium, driven through chromedriver's WebDriver protocol.

use std::path::PathBuf;
use std::process::Command;

use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Client, Process, eventually, free_port, run, skip};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const TAB: &str = "\u{e004}";
/// Held down until the end of the keys that it is typed with.
pub const CONTROL: &str = "\u{e009}";

pub struct Browser {
    session: Client,
    _driver: Process,
    folder: TempDir,
    _turn: MutexGuard<'static, ()>,
}

impl Browser {
    /// `None` after a loud skip.
    pub fn start() -> Option<Self> {
        // A browser is heavy, so the tests take turns.
        static TURN: Mutex<()> = Mutex::new(());
        if Command::new("chromedriver").arg("--version").output().is_err() {
            skip("chromedriver is not on PATH; Debian has it in chromium-driver");
            return None;
        }
        let (turn, port, folder) = (TURN.lock(), free_port(), TempDir::with_prefix("kubechore-browser-").unwrap());
        let driver = Process::spawn(Command::new("chromedriver").arg(format!("--port={port}")));
        let client = Client::new(&format!("http://127.0.0.1:{port}"));
        eventually("chromedriver", || client.try_send("GET", "/status", &[], "").is_ok());

        let profile = format!("--user-data-dir={}", folder.path().join("profile").display());
        let mut args = vec![
            "--headless",
            "--window-size=1280,900",
            // Over a pipe, the browser ends when the driver does, however that ends.
            "--remote-debugging-pipe",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
            "--no-first-run",
            &profile,
        ];
        // Chromium refuses to start as root with its sandbox.
        if run(Command::new("id").arg("-u")).stdout.trim() == "0" {
            args.push("--no-sandbox");
        }
        let options = json!({"args": args, "prefs": {"download.default_directory": folder.path()}});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let created = client.post("/session", json!({"capabilities": {"alwaysMatch": wanted}})).ok();
        let session =
            Client::new(&format!("{}/session/{}", client.url, created["value"]["sessionId"].as_str().unwrap()));
        Some(Self { session, _driver: driver, folder, _turn: turn })
    }

    #[track_caller]
    pub fn call(&self, path: &str, body: Value) -> Value {
        self.session.post(path, body).ok()["value"].take()
    }

    #[track_caller]
    pub fn visit(&self, url: &str) {
        self.call("/url", json!({"url": url}));
    }

    #[track_caller]
    pub fn window(&self) -> Value {
        self.session.get("/window").ok()["value"].take()
    }

    /// The value of a JavaScript expression in the page.
    #[track_caller]
    pub fn eval(&self, expression: &str) -> Value {
        self.call("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
    }

    /// The text of each element that `selector` finds.
    #[track_caller]
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let found = self.eval(&format!("[...document.querySelectorAll({})].map(e => e.textContent)", json!(selector)));
        serde_json::from_value(found).unwrap()
    }

    /// Waits until an element that `selector` finds has `text` in it.
    #[track_caller]
    pub fn sees(&self, selector: &str, text: &str) {
        eventually(&format!("`{text}` in {selector}"), || {
            self.texts(selector).iter().any(|found| found.contains(text))
        });
    }

    #[track_caller]
    pub fn click(&self, selector: &str, text: &str) {
        self.act(selector, text, "click", json!({}));
    }

    #[track_caller]
    pub fn type_in(&self, selector: &str, keys: &str) {
        self.act(selector, "", "value", json!({"text": keys}));
    }

    /// Tries until the element is there and takes the action, since the page may be redrawn at any moment.
    #[track_caller]
    fn act(&self, selector: &str, text: &str, action: &str, body: Value) {
        let (selector, text) = (json!(selector), json!(text));
        eventually(&format!("{selector} with {text} to take a {action}"), || {
            let found = format!("[...document.querySelectorAll({selector})].find(e => e.textContent.includes({text}))");
            let element = self.eval(&found);
            let id = element.as_object().and_then(|reference| reference.values().next()?.as_str());
            let is_taken =
                id.is_some_and(|id| self.session.post(&format!("/element/{id}/{action}"), &body).status == 200);
            if !is_taken {
                // The driver doesn't scroll to an element that is in the window but under the sticky header.
                self.eval(&format!("{found}?.scrollIntoView({{block: 'center'}})"));
            }
            is_taken
        });
    }

    /// Moves the pointer onto the first such element.
    #[track_caller]
    pub fn point_at(&self, selector: &str) {
        let element = self.eval(&format!("document.querySelector({})", json!(selector)));
        self.use_pointer(json!([{"type": "pointerMove", "origin": element, "x": 0, "y": 0}]));
    }

    /// Clicks whatever is under the pointer.
    #[track_caller]
    pub fn click_here(&self) {
        self.use_pointer(json!([{"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]));
    }

    #[track_caller]
    fn use_pointer(&self, actions: Value) {
        self.call("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}));
    }

    /// Waits until no element that `selector` finds has `text` in it.
    #[track_caller]
    pub fn loses(&self, selector: &str, text: &str) {
        eventually(&format!("`{text}` to leave {selector}"), || {
            !self.texts(selector).iter().any(|found| found.contains(text))
        });
    }

    /// Presses keys, one after another, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.call("/actions", json!({"actions": [keyboard]}));
    }

    pub fn downloaded(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Uncaught exceptions and breaches of the Content-Security-Policy. Refused requests are the page's to show.
    pub fn errors(&self) -> Vec<Value> {
        let entries: Vec<Value> = serde_json::from_value(self.call("/se/log", json!({"type": "browser"}))).unwrap();
        entries.into_iter().filter(|entry| entry["source"] != "network").collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let errors = if std::thread::panicking() {
            let script = json!({"script": "return document.body.innerText", "args": []});
            let page = self.session.try_send("POST", "/execute/sync", &[], script);
            eprintln!("--- the page\n{:?}", page.map(|page| page.body));
            Vec::new()
        } else {
            self.errors()
        };
        let _ = self.session.try_send("DELETE", "", &[], "");
        assert!(errors.is_empty(), "the page had errors: {errors:#?}");
    }
}
