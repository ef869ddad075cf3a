//! Knows a request to run that comes a second time. A browser sends one again by itself when its connection is cut.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::dispatch::Ticket;
use crate::encoding::sha256_hex;
use crate::run::RunRecord;

const REMEMBERED: usize = 1024;

/// A digest of each of the latest keys, with its run as that was accepted.
#[derive(Default)]
pub struct Requests(Mutex<VecDeque<(String, Arc<RunRecord>)>>);

pub enum Arrival {
    First(Ticket),
    Repeat(Arc<RunRecord>),
}

impl Requests {
    /// Calls `start` unless `key` has started a run before.
    pub fn once<E>(&self, key: &str, start: impl FnOnce() -> Result<Ticket, E>) -> Result<Arrival, E> {
        let (mut latest, key) = (self.0.lock(), sha256_hex(key.as_bytes()));
        if let Some((_, run)) = latest.iter().find(|(known, _)| *known == key) {
            return Ok(Arrival::Repeat(run.clone()));
        }
        let ticket = start()?;
        latest.push_front((key, ticket.record.clone()));
        latest.truncate(REMEMBERED);
        Ok(Arrival::First(ticket))
    }
}
