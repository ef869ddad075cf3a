//! The log on stderr.

use std::fmt;
use std::io::IsTerminal;

use tracing::Level;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{DefaultFields, FormatFields, Writer};
use tracing_subscriber::prelude::*;

use crate::log_queue;

#[derive(Debug, Clone, clap::Args)]
#[group(id = "logging")]
pub struct Options {
    /// The form of log lines
    #[arg(long, env = "KUBECHORE_LOG_FORMAT", default_value = "text", value_name = "FORMAT")]
    log_format: Format,
    /// error, warn, info or debug
    #[arg(long, env = "KUBECHORE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: Level,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Options {
    pub fn start(&self) -> std::io::Result<log_queue::Running> {
        let layer = tracing_subscriber::fmt::layer()
            .with_writer(|| log_queue::Writer)
            .with_target(false)
            .log_internal_errors(false);
        let registry = tracing_subscriber::registry().with(own_targets(self.log_level));
        let _ = match self.log_format {
            Format::Text => registry.with(layer.with_ansi(has_colour()).fmt_fields(OneLine)).try_init(),
            Format::Json => registry
                .with(layer.json().flatten_event(true).with_span_list(false).with_current_span(false))
                .try_init(),
        };
        log_queue::start()
    }
}

/// Escapes control characters, so that an object's text can neither forge a line nor act on a terminal.
struct OneLine;

impl<'a> FormatFields<'a> for OneLine {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'a>, fields: R) -> fmt::Result {
        let mut text = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut text), fields)?;
        if !text.contains(char::is_control) {
            return writer.write_str(&text);
        }
        text.chars().try_for_each(|c| {
            if c.is_control() { write!(writer, "{}", c.escape_default()) } else { writer.write_char(c) }
        })
    }
}

/// For a single run: each line's level and text, as it happens.
pub fn start_brief() {
    let fields = tracing_subscriber::fmt::format::debug_fn(|writer, field, value| match field.name() {
        "message" => write!(writer, "{}", super::plan::printable(&format!("{value:?}"))),
        "fields" => write!(writer, " {}", super::plan::printable(&format!("{value:?}"))),
        _ => Ok(()),
    });
    let layer = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .without_time()
        .log_internal_errors(false);
    let _ = tracing_subscriber::registry()
        .with(own_targets(Level::INFO))
        .with(layer.with_ansi(has_colour()).fmt_fields(fields))
        .try_init();
}

/// The libraries stay silent at every level, because some of them log whole responses, Secrets included.
fn own_targets(level: Level) -> Targets {
    Targets::new().with_target("kubechore", level).with_target("script", level)
}

fn has_colour() -> bool {
    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_or_field_starts_a_line_of_its_own() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = tracing_subscriber::fmt().with_ansi(false).fmt_fields(OneLine).with_writer(file.reopen().unwrap());
        tracing::subscriber::with_default(log.finish(), || tracing::warn!(error = %"é\x1b[31m\r\nfake", "a\nb"));
        let text = std::fs::read_to_string(file).unwrap();
        assert!(text.ends_with("a\\nb error=é\\u{1b}[31m\\r\\nfake\n") && text.lines().count() == 1, "{text}");
    }
}
