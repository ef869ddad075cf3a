//! The daemon's flags.

use std::time::Duration;

use crate::guard::OwnObjects;
use crate::kubernetes::quantity::{format_bytes, parse_bytes};
use crate::kubernetes::selector::Selector;
use crate::{admission, duration, web};

#[derive(clap::Parser)]
#[group(id = "daemon")]
pub struct Options {
    /// Make every run a dry run, and store no state, slots or history
    #[arg(long, env = "KUBECHORE_DRY_RUN")]
    pub dry_run: bool,
    /// Also load chores from the ConfigMaps with these labels, in the daemon's namespace
    #[arg(long, env = "KUBECHORE_CONFIG_MAPS", value_name = "SELECTOR", value_parser = selector)]
    pub config_maps: Option<Selector>,
    /// Elect a leader among replicas; only it runs cron, startup and watch chores
    #[arg(long, env = "KUBECHORE_LEADER_ELECT")]
    pub leader_elect: bool,
    /// This replica's name in the Lease [default: the host's name and a random suffix]
    #[arg(long, env = "KUBECHORE_IDENTITY", value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    identity: Option<String>,
    /// How many watch runs may go at once, and again how many cron and HTTP runs; slow chores can't keep others out
    #[arg(long, env = "KUBECHORE_WORKERS", default_value_t = 25, value_name = "N", value_parser = clap::value_parser!(u16).range(2..=512))]
    pub workers: u16,
    /// The memory that all runs together may hold, such as 256Mi; at least 8Mi [default: no bound]
    #[arg(long, env = "KUBECHORE_RUN_MEMORY", value_name = "BYTES", value_parser = |text: &str| at_least(8 << 20, text))]
    pub run_memory: Option<u64>,
    /// How much the state writes of all chores may add to etcd in a second, at least 1Ki; one chore may use two thirds
    #[arg(long, env = "KUBECHORE_STATE_RATE", default_value = "3Mi", value_name = "BYTES", value_parser = |text: &str| at_least(1 << 10, text))]
    pub state_rate: u64,
    /// How long running scripts may go on after SIGTERM
    #[arg(long, env = "KUBECHORE_GRACE_PERIOD", default_value = "25s", value_name = "DURATION", value_parser = up_to_a_day)]
    pub grace_period: Duration,
    /// How long one watch request lasts; a connection that is silent for 5s longer counts as dead
    #[arg(long, env = "KUBECHORE_WATCH_TIMEOUT", default_value = "60s", value_name = "DURATION", value_parser = up_to_a_day)]
    pub watch_timeout: Duration,
    /// Hide this Secret of the daemon's namespace from scripts (repeatable)
    #[arg(long, env = "KUBECHORE_PROTECT_SECRET", value_name = "NAME", value_delimiter = ',')]
    pub protect_secret: Vec<String>,
    /// Hide this ConfigMap of the daemon's namespace from scripts (repeatable)
    #[arg(long, env = "KUBECHORE_PROTECT_CONFIG_MAP", value_name = "NAME", value_delimiter = ',')]
    pub protect_config_map: Vec<String>,
    #[command(flatten)]
    pub web: web::Options,
    #[command(flatten)]
    pub admission: admission::Options,
}

impl Options {
    pub(super) fn own_objects(&self, namespace: &str) -> OwnObjects {
        let mut own = OwnObjects::new(namespace);
        own.sources.clone_from(&self.config_maps);
        own.config_maps.clone_from(&self.protect_config_map);
        own.secrets.clone_from(&self.protect_secret);
        own
    }

    /// The suffix keeps two processes on one host from taking each other's Lease for their own.
    pub(super) fn identity(&self) -> String {
        self.identity.clone().unwrap_or_else(|| {
            let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "kubechore".into());
            format!("{host}_{:08x}", fastrand::u32(..))
        })
    }
}

fn selector(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Err("an empty selector would take every ConfigMap for a source of chores: name a label".into());
    }
    text.parse()
}

fn at_least(least: u64, text: &str) -> Result<u64, String> {
    let bytes = parse_bytes(text).filter(|bytes| *bytes >= least);
    bytes.ok_or_else(|| {
        format!("give a number of bytes with a unit such as Ki or Mi, of {} or more", format_bytes(least))
    })
}

fn up_to_a_day(text: &str) -> Result<Duration, String> {
    Some(duration::parse(text)?).filter(|parsed| parsed.as_secs() <= 86_400).ok_or_else(|| "give 24h at most".into())
}
