//! Random values. They are effects, so that a recording can replay them.

use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;

const MAX_LENGTH: usize = 1024;
/// Any name may hold these. There are 32, so a random byte favours none.
const LETTERS: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Random {
    Text { length: usize },
    Uuid,
}

impl Random {
    pub fn check(self) -> Result<(), Fault> {
        match self {
            Self::Text { length: 1..=MAX_LENGTH } | Self::Uuid => Ok(()),
            Self::Text { .. } => Err(Fault::invalid(format!("random text has a length of 1 to {MAX_LENGTH}"))),
        }
    }

    pub fn draw(self) -> Result<String, Fault> {
        let Self::Text { length } = self else { return Ok(uuid::Uuid::new_v4().to_string()) };
        let mut bytes = vec![0; length];
        SystemRandom::new().fill(&mut bytes).map_err(|_| Fault::unavailable("the system gave no random bytes"))?;
        Ok(bytes.into_iter().map(|byte| char::from(LETTERS[usize::from(byte) % LETTERS.len()])).collect())
    }
}
