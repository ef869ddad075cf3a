//! Keeps an edit of a chore with `rehearse: true` out of the snapshot until it has passed.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::snapshot::with_brakes;
use super::{Chore, Entry, Snapshot, Sources, Verdict, Verdicts};
use crate::chore::ChoreName;
use crate::diagnostic::Diagnostic;
use crate::encoding::sha256_hex;

pub struct Edit {
    /// It changes with the chore's files and with its tests.
    pub files_id: String,
    /// That, and the version that it is compared with.
    pub id: String,
    pub chore: Arc<Chore>,
    /// `None` if the chore was gone for a while, and came back with an edit that was held.
    pub running: Option<Arc<Chore>>,
    pub sources: Arc<Sources>,
}

pub trait Rehearser: Send + Sync {
    /// Reports each verdict on the edit, until one lets it pass.
    fn follow(&self, edit: Arc<Edit>, report: Box<dyn Fn(Verdict) + Send + Sync>) -> BoxFuture<'static, ()>;
}

struct Rehearsing {
    edit: Arc<Edit>,
    held: Option<Diagnostic>,
    _stop: DropGuard,
}

pub struct Edits {
    rehearser: Arc<dyn Rehearser>,
    stored: Verdicts,
    open: BTreeMap<ChoreName, Rehearsing>,
    sender: mpsc::UnboundedSender<(Arc<Edit>, Verdict)>,
    verdicts: mpsc::UnboundedReceiver<(Arc<Edit>, Verdict)>,
}

impl Edits {
    pub fn new(rehearser: Arc<dyn Rehearser>, stored: Verdicts) -> Self {
        let (sender, verdicts) = mpsc::unbounded_channel();
        Self { rehearser, stored, open: BTreeMap::new(), sender, verdicts }
    }

    /// Puts the running version back for each edit in `built` that has to be rehearsed, and starts that.
    pub async fn hold_back(&mut self, built: &mut Snapshot, previous: &Snapshot, sources: &Arc<Sources>) {
        let mut before = std::mem::take(&mut self.open);
        for (name, entry) in built.entries.iter_mut().filter(|(_, entry)| entry.errors.is_empty()) {
            let Some(chore) = entry.chore.clone() else { continue };
            let running = previous.entries.get(name).and_then(|entry| entry.chore.clone());
            if !running.as_ref().map_or(chore.spec.rehearse == Some(true), |running| needs_rehearsal(&chore, running)) {
                continue;
            }
            let files_id = digest(json!([chore.version, Vec::from_iter(sources.tests_of(name.local()))]));
            let (id, held) = match &running {
                Some(running) => (digest(json!([files_id, running.behaviour])), None),
                None => match self.hold_on_first_version(&chore, &files_id).await {
                    Some((id, why)) => (id, Some(why)),
                    None => continue,
                },
            };
            let rehearsing = match before.remove(name) {
                Some(same) if same.edit.id == id => same,
                _ => {
                    let running = running.map(|running| with_brakes(&running, &chore.spec).unwrap_or(running));
                    Rehearsing { held, ..self.start(Edit { files_id, id, chore, running, sources: sources.clone() }) }
                }
            };
            *entry = rehearsing.entry();
            self.open.insert(name.clone(), rehearsing);
        }
    }

    /// A checkout or a reinstall takes a chore away for a moment, and must not turn a held edit into a first version.
    async fn hold_on_first_version(&self, chore: &Chore, files_id: &str) -> Option<(String, Diagnostic)> {
        match self.stored.earlier_hold(&chore.spec.name, files_id).await {
            Ok(hold) => hold,
            Err(fault) if fault.code == Some(403) => None,
            Err(fault) => {
                let message = format!("it may be an edit that was held, so it is rehearsed: {fault}");
                Some((files_id.into(), Diagnostic::error(&chore.spec.script, message)))
            }
        }
    }

    fn start(&self, edit: Edit) -> Rehearsing {
        tracing::info!(
            chore = edit.chore.spec.name.as_str(),
            version = edit.chore.version,
            "an edit waits for its rehearsal"
        );
        let (edit, stop) = (Arc::new(edit), CancellationToken::new());
        let (sender, about) = (self.sender.clone(), edit.clone());
        let report = Box::new(move |verdict| _ = sender.send((about.clone(), verdict)));
        tokio::spawn(stop.clone().run_until_cancelled_owned(self.rehearser.follow(edit.clone(), report)));
        Rehearsing { edit, held: None, _stop: stop.drop_guard() }
    }

    /// Waits for a verdict, and gives the entry that its chore then has. Safe to cancel.
    pub async fn next(&mut self) -> (ChoreName, Entry) {
        loop {
            let (edit, verdict) = self.verdicts.recv().await.expect("it holds a sender itself");
            let name = edit.chore.spec.name.clone();
            let Some(open) = self.open.get_mut(&name).filter(|open| Arc::ptr_eq(&open.edit, &edit)) else { continue };
            match verdict {
                Verdict::Passed => {
                    self.open.remove(&name);
                    return (name, Entry::loaded(edit.chore.clone()));
                }
                Verdict::Held(why) => {
                    open.held = Some(why);
                    return (name, open.entry());
                }
            }
        }
    }
}

impl Rehearsing {
    fn entry(&self) -> Entry {
        let (edit, files) = (Some(self.edit.clone()), self.edit.chore.files.clone());
        let running = self.edit.running.clone().map(Entry::loaded).unwrap_or_default();
        Entry { errors: Vec::from_iter(self.held.clone()), edit, files, ..running }
    }
}

fn digest(parts: Value) -> String {
    sha256_hex(parts.to_string().as_bytes())
}

/// An edit that loses the key along with something else is still rehearsed. `rehearse: false` means what it says.
fn needs_rehearsal(chore: &Chore, running: &Chore) -> bool {
    let (new, old) = (&chore.spec, &running.spec);
    let releases_a_brake = old.suspend && !new.suspend || old.dry_run && !new.dry_run;
    let acts_otherwise =
        chore.behaviour != running.behaviour || new.triggers != old.triggers || new.state_name != old.state_name;
    new.rehearse.or(old.rehearse) == Some(true) && (acts_otherwise || releases_a_brake)
}
