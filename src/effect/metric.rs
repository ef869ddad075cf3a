//! A sample of one of a script's own Prometheus series.

use serde::{Deserialize, Serialize};

use crate::fault::Fault;

const MAX_LABELS: usize = 10;
const MAX_TEXT_BYTES: usize = 253;
/// The starts of the daemon's own metrics.
const RESERVED: [&str; 6] =
    ["kubechore_run", "kubechore_chore", "kubechore_last", "kubechore_leader", "kubechore_queue", "kubechore_trigger"];

pub type Labels = Vec<(String, String)>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MetricKind {
    Gauge,
    Counter,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Metric {
    pub kind: MetricKind,
    pub name: String,
    pub value: f64,
    pub labels: Labels,
}

impl Metric {
    pub fn check(&self) -> Result<(), Fault> {
        let Self { kind, name, value, labels } = self;
        let refuse =
            |why: &str| Err(Fault::invalid(format!("metric `{}`: {why}", &name[..name.floor_char_boundary(80)])));
        if !is_identifier(name) || labels.iter().any(|(label, _)| !is_identifier(label) || label.starts_with("__")) {
            return refuse("the names of metrics and labels take letters, digits and _, and start with a letter");
        }
        if RESERVED.iter().any(|start| name.starts_with(start)) || labels.iter().any(|(label, _)| label == "chore") {
            return refuse("the daemon itself uses this name, or the label `chore`: pick another");
        }
        if labels.len() > MAX_LABELS || labels.iter().any(|(_, value)| value.len() > MAX_TEXT_BYTES) {
            return refuse("it may have 10 labels, with values of 253 bytes at most");
        }
        if !value.is_finite() || *kind == MetricKind::Counter && *value < 0.0 {
            return refuse("the value must be finite, and a counter only goes up");
        }
        Ok(())
    }
}

fn is_identifier(text: &str) -> bool {
    text.len() <= MAX_TEXT_BYTES
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
