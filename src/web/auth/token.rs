//! The static token: from a file that may be rotated, or made at start.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use parking_lot::Mutex;
use ring::rand::{SecureRandom, SystemRandom};

use crate::encoding::sha256_hex;

const REREAD_AFTER: Duration = Duration::from_secs(1);

pub struct StaticToken {
    file: Option<PathBuf>,
    known: Mutex<Known>,
}

struct Known {
    /// Digests are compared, so the time that takes says nothing about the token.
    /// `None` while the file is missing or empty, which is how a token is revoked.
    digest: Option<String>,
    read_at: Instant,
}

impl StaticToken {
    pub fn from_file(file: &Path) -> anyhow::Result<Self> {
        Ok(Self::new(&read(file)?, Some(file.into())))
    }

    pub fn random() -> anyhow::Result<(Self, String)> {
        let mut bytes = [0; 24];
        SystemRandom::new().fill(&mut bytes).map_err(|_| anyhow!("the system gave no random bytes for a token"))?;
        // The prefix keeps a token from starting with a dash, which a command line would take for a flag.
        let text = format!("kc_{}", BASE64_URL_SAFE_NO_PAD.encode(bytes));
        Ok((Self::new(&text, None), text))
    }

    fn new(token: &str, file: Option<PathBuf>) -> Self {
        Self { file, known: Mutex::new(Known { digest: Some(sha256_hex(token.as_bytes())), read_at: Instant::now() }) }
    }

    pub fn matches(&self, offered: &str) -> bool {
        let mut known = self.known.lock();
        if let Some(file) = self.file.as_ref().filter(|_| known.read_at.elapsed() > REREAD_AFTER) {
            let token = read(file);
            if let (Err(error), Some(_)) = (&token, &known.digest) {
                tracing::warn!("no static token is accepted for now: {error:#}");
            }
            *known = Known { digest: token.ok().map(|token| sha256_hex(token.as_bytes())), read_at: Instant::now() };
        }
        known.digest == Some(sha256_hex(offered.as_bytes()))
    }
}

/// The token in a file, without the BOM and line end that an editor may add.
pub fn read(file: &Path) -> anyhow::Result<String> {
    let name = file.display();
    let text = std::fs::read_to_string(file).with_context(|| format!("can't read the token file {name}"))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    ensure!(!token.is_empty(), "the token file {name} is empty; `openssl rand -hex 24` makes a good token");
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "the token file {name} must hold one token: printable ASCII on one line, with no spaces"
    );
    Ok(token.to_owned())
}
