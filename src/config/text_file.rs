//! Turns the bytes that an editor saved into plain text.

use std::io::Read;
use std::path::Path;

use super::yaml::{MAX_FILE_BYTES, too_large};
use crate::diagnostic::Diagnostic;

/// Reads no more than the limit. `file` is the name for messages.
pub fn read(path: &Path, file: &str) -> Result<String, Diagnostic> {
    read_up_to(MAX_FILE_BYTES, path, file)
}

pub fn read_up_to(limit: usize, path: &Path, file: &str) -> Result<String, Diagnostic> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|opened| opened.take(limit as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Diagnostic::error(file, format!("can't read the file: {error}")))?;
    decode_up_to(limit, &bytes, file)
}

/// Takes UTF-8, or UTF-16 with a byte order mark, and gives text with no mark and Unix line ends.
pub fn decode(bytes: &[u8], file: &str) -> Result<String, Diagnostic> {
    decode_up_to(MAX_FILE_BYTES, bytes, file)
}

fn decode_up_to(limit: usize, bytes: &[u8], file: &str) -> Result<String, Diagnostic> {
    if bytes.len() > limit {
        return Err(too_large(file, limit));
    }
    let not_text = || Diagnostic::error(file, "the file is not UTF-8 text").with_hint("save it as UTF-8");
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text.lines().position(|line| line.contains(char::REPLACEMENT_CHARACTER)).unwrap_or(0);
        return Err(not_text().at(line as u32 + 1, 1));
    }
    // A parser may stop at a NUL, and take half of a file for the whole.
    if text.contains('\0') {
        return Err(not_text());
    }
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}
