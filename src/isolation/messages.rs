//! What the daemon and a worker say to each other. Each message is its length, and then MessagePack.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::diagnostic::Diagnostic;
use crate::effect::{Effect, Reply};
use crate::fault::{Cause, Fault};
use crate::run::RunError;
use crate::run::event::Event;
use crate::script::{self, Outcome, Outline, Ownership};

/// What one message of a worker may take of the daemon's memory, once it is parsed.
pub const MAX_PARSED_BYTES: usize = 32 << 20;
/// The deepest value that a script can make, within the deepest effect. Anything shallower can be read back as JSON.
const MAX_DEPTH: usize = 120;

/// A worker's first message: why it can't be confined, if so.
pub type Greeting = Result<(), String>;

#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub id: u64,
    pub outline: Outline,
    /// By file name.
    pub scripts: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Order {
    /// The worker answers with `Compiled`.
    Compile(Source),
    /// The worker sends `Step`s, up to an `End`.
    Run(RunOrder),
}

#[derive(Serialize, Deserialize)]
pub struct Compiled {
    pub files: Vec<String>,
    pub problems: Vec<Diagnostic>,
}

#[derive(Serialize, Deserialize)]
pub struct RunOrder {
    pub id: u64,
    /// `None` if this worker has had it before.
    pub source: Option<Arc<Source>>,
    pub event: Event,
    /// The chore's `limits.timeout`, for the error that names it.
    pub timeout: Duration,
    pub time_left: Duration,
    pub dry_run: bool,
    pub ownership: Ownership,
    pub params: Map<String, Value>,
}

/// A `RunError` is stored without its cause, so that travels beside it.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Step {
    /// The daemon sends an `Answer` to this and to the next.
    Effect(Effect, Option<Cause>),
    /// The script is about to hold this many bytes.
    Grow(usize),
    End(Result<Outcome, RunError>, Option<Cause>),
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub reply: Result<Reply, Fault>,
    /// What the guard holds for the run.
    pub held_bytes: usize,
    /// It grows while the daemon holds the run back.
    pub time_left: Duration,
}

pub fn write(socket: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut frame = vec![0; 4];
    rmp_serde::encode::write_named(&mut frame, message).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - 4).map_err(io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_le_bytes());
    socket.write_all(&frame)
}

fn read_frame(socket: &mut impl Read, most_bytes: usize) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > most_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut frame = vec![0; length];
    socket.read_exact(&mut frame)?;
    Ok(frame)
}

pub fn read_from_daemon<T: DeserializeOwned>(socket: &mut impl Read) -> io::Result<T> {
    rmp_serde::from_slice(&read_frame(socket, usize::MAX)?).map_err(io::Error::other)
}

/// Fails with `FileTooLarge` or `InvalidData`. A parser's message could quote a secret, so there is none.
pub fn read_from_worker<T: DeserializeOwned>(socket: &mut impl Read) -> io::Result<T> {
    let frame = read_frame(socket, MAX_PARSED_BYTES / 2)?;
    script::metered(|held| {
        let mut parser = rmp_serde::Deserializer::new(Rationed { rest: &frame, held, is_spent: false });
        parser.set_max_depth(MAX_DEPTH);
        T::deserialize(&mut parser).map_err(|_| match parser.get_ref().is_spent {
            true => io::ErrorKind::FileTooLarge.into(),
            false => io::ErrorKind::InvalidData.into(),
        })
    })
}

/// Three bytes of a frame can stand for a map that takes hundreds, so its length alone is no bound.
struct Rationed<'a> {
    rest: &'a [u8],
    held: fn() -> usize,
    is_spent: bool,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.is_spent |= (self.held)() > MAX_PARSED_BYTES;
        if self.is_spent { Ok(0) } else { self.rest.read(buffer) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn framed(body: &[u8]) -> Vec<u8> {
        [&(body.len() as u32).to_le_bytes(), body].concat()
    }

    fn refusal(bytes: &[u8]) -> io::ErrorKind {
        read_from_worker::<Value>(&mut &*bytes).unwrap_err().kind()
    }

    #[test]
    fn a_message_that_is_long_deep_or_swells_when_parsed_is_refused() {
        assert_eq!(refusal(&u32::MAX.to_le_bytes()), io::ErrorKind::FileTooLarge);
        assert_eq!(refusal(&framed(&[0x91; 100_000])), io::ErrorKind::InvalidData);
        assert_eq!(refusal(&framed(&[0xdb, 0xff, 0xff, 0xff, 0xff])), io::ErrorKind::InvalidData);
        let small_maps = [&[0xdd, 0, 0x10, 0, 0][..], &[0x81, 0xa0, 0xc0].repeat(1 << 20)].concat();
        assert_eq!(refusal(&framed(&small_maps)), io::ErrorKind::FileTooLarge);
    }

    #[test]
    fn the_deepest_value_of_a_script_passes() {
        let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
        let change = crate::effect::StateChange { key: "a".into(), old: Value::Null, new: deep };
        let swap = crate::effect::StateCall::Swap { changes: vec![change], version: None };
        let mut bytes = Vec::new();
        write(&mut bytes, &Step::Effect(Effect::State(swap), None)).unwrap();
        assert!(read_from_worker::<Step>(&mut &*bytes).is_ok());
    }

    proptest! {
        #[test]
        fn a_damaged_step_is_an_error_or_another_step_and_never_a_panic(at in 0..200_usize, byte: u8) {
            let mut bytes = Vec::new();
            write(&mut bytes, &Step::End(Err(Fault::invalid("a").into()), Some(Cause::Paused))).unwrap();
            let at = at % bytes.len();
            bytes[at] = byte;
            if let Ok(step) = read_from_worker::<Step>(&mut &*bytes) {
                prop_assert!(write(&mut Vec::new(), &step).is_ok());
            }
        }
    }
}
