//! The state command: a chore's store, read and written with the caller's kubeconfig.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::args::{self, Global, Output, Usage, print};
use super::plan::printable;
use crate::chore::{ChoreName, Limits};
use crate::cluster::Paging;
use crate::cluster::lease::Fence;
use crate::cluster::state::{StateStore, Store};
use crate::effect::StateChange;
use crate::encoding::shard_of;

const EXPORT_VERSION: u32 = 1;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the stores, or the keys of one
    List {
        /// A chore's name, or its `stateName`
        store: Option<ChoreName>,
        /// Only the keys that start with this
        #[arg(long, default_value = "", hide_default_value = true, requires = "store", value_name = "TEXT")]
        prefix: String,
    },
    /// Print a key's value as JSON
    Get(Key),
    /// Store a value
    Set {
        #[command(flatten)]
        key: Key,
        /// JSON, so text needs its quotes
        #[arg(value_name = "JSON", allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a key
    Remove(Key),
    /// Print a whole store as JSON
    Export {
        /// A chore's name, or its `stateName`
        store: ChoreName,
    },
    /// Store each key of an export. Other keys stay as they are
    Import {
        /// A chore's name, or its `stateName`
        store: ChoreName,
        /// What `export` printed, or - for standard input
        #[arg(default_value = "-")]
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Key {
    /// A chore's name, or its `stateName`
    store: ChoreName,
    key: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Export {
    version: u32,
    entries: BTreeMap<String, Value>,
}

pub fn run(command: Command, global: &Global) -> anyhow::Result<ExitCode> {
    args::runtime()?.block_on(async {
        let (clusters, namespace) = global.connect(&Default::default()).await?;
        let stores = StateStore::new(clusters.local().clone(), &namespace);
        let of = |store: &ChoreName| stores.script(store.as_str());
        let list = |names: Vec<String>| match global.output {
            Output::Json => print(&format!("{:#}\n", json!({"items": names}))),
            Output::Text if names.is_empty() => anstream::eprintln!("Nothing found in the namespace `{namespace}`."),
            Output::Text => names.iter().for_each(|name| print(&format!("{}\n", printable(name)))),
        };
        match command {
            Command::List { store: None, .. } => list(stores.script_names().await?.into_iter().collect()),
            Command::List { store: Some(store), prefix } => {
                list(entries(&of(&store), &prefix).await?.0.into_keys().collect())
            }
            Command::Get(Key { store, key }) => {
                let reading = of(&store).read(&key).await?;
                let value = reading.damage.map_or(Ok(reading.value), Err)?;
                let value = value.with_context(|| {
                    format!("the store `{store}` in the namespace `{namespace}` has no key `{key}`")
                })?;
                print(&format!("{value:#}\n"));
            }
            Command::Set { key: Key { store, key }, value } => {
                let value = serde_json::from_str(&value).map_err(|error| {
                    Usage(format!("the value is not JSON: {error}; text needs its quotes, as in '\"on\"'"))
                })?;
                if !stores.script_names().await?.contains(store.as_str()) {
                    anstream::eprintln!(
                        "warning: the namespace `{namespace}` had no store `{store}`, so this makes one"
                    );
                }
                write(&of(&store), [(key, value)].into()).await?;
            }
            Command::Remove(Key { store, key }) => write(&of(&store), [(key, Value::Null)].into()).await?,
            Command::Export { store } => {
                if !stores.script_names().await?.contains(store.as_str()) {
                    bail!(
                        "there is no store `{store}` in the namespace `{namespace}`: `kubechore state list` names them"
                    );
                }
                let (entries, is_whole) = entries(&of(&store), "").await?;
                print(&format!("{:#}\n", json!(Export { version: EXPORT_VERSION, entries })));
                anyhow::ensure!(is_whole, "the export lacks the damaged entries");
            }
            Command::Import { store, file } => {
                let entries = read_export(&file)?;
                let count = entries.len();
                write(&of(&store), entries).await?;
                anstream::eprintln!("{count} keys are in the store `{store}` in the namespace `{namespace}`");
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Also returns whether none was damaged.
async fn entries(store: &Store, prefix: &str) -> anyhow::Result<(BTreeMap<String, Value>, bool)> {
    let (mut entries, mut is_whole, mut continues) = (BTreeMap::new(), true, None);
    loop {
        let page = store.page(prefix, Paging::for_run(Limits::default().memory, false), continues).await?;
        for entry in page.entries {
            match entry {
                Ok((key, value)) => _ = entries.insert(key, value),
                Err(damage) => {
                    anstream::eprintln!("warning: {damage}");
                    is_whole = false;
                }
            }
        }
        continues = page.next;
        if continues.is_none() {
            return Ok((entries, is_whole));
        }
    }
}

fn read_export(file: &Path) -> anyhow::Result<BTreeMap<String, Value>> {
    let text = super::args::read_input(file)?;
    let export: Export = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Usage(format!("this is not what `state export` prints, {{\"version\": 1, \"entries\": {{…}}}}: {error}"))
    })?;
    if export.version != EXPORT_VERSION {
        bail!("the export has version {}, and this release reads {EXPORT_VERSION}: upgrade kubechore", export.version);
    }
    Ok(export.entries)
}

/// Checks all of them before it writes any. `Null` removes its key.
async fn write(store: &Store, entries: BTreeMap<String, Value>) -> anyhow::Result<()> {
    let mut shards = BTreeMap::<u8, Vec<StateChange>>::new();
    for (key, new) in entries {
        let change = StateChange { key, old: Value::Null, new };
        change.check().context("nothing was stored")?;
        shards.entry(shard_of(&change.key)).or_default().push(change);
    }
    for changes in shards.values() {
        let entries: Vec<_> =
            changes.iter().map(|change| (&*change.key, Some(&change.new).filter(|new| !new.is_null()))).collect();
        loop {
            let version = store.read(&changes[0].key).await?.shard_version;
            if store.swap_all(&entries, version.as_deref(), &Fence::open()).await? {
                break;
            }
        }
    }
    Ok(())
}
