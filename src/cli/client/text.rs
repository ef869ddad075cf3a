//! Tables and times in the manner of kubectl.

use std::io::{self, Write};

use jiff::Timestamp;

const COLUMN_GAP: usize = 3;
const MAX_CELL_CHARS: usize = 120;

/// Columns only ever widen, so rows that are printed later still line up as well as they can.
#[derive(Default)]
pub struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub fn print<const N: usize>(&mut self, rows: &[[String; N]]) -> io::Result<()> {
        self.widths.resize(N, 0);
        let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|text| cell(text))).collect();
        for row in &rows {
            for (width, text) in self.widths.iter_mut().zip(row) {
                *width = text.chars().count().max(*width);
            }
        }
        let mut out = io::stdout().lock();
        rows.iter().try_for_each(|row| {
            let padded = row.iter().zip(&self.widths).map(|(text, width)| format!("{text:0$}", width + COLUMN_GAP));
            writeln!(out, "{}", padded.collect::<String>().trim_end())
        })
    }
}

fn cell(text: &str) -> String {
    match text.char_indices().nth(MAX_CELL_CHARS) {
        Some((end, _)) => format!("{}…", one_line(&text[..end])),
        None => one_line(text),
    }
}

/// Messages come from scripts and objects, and must not be able to move the terminal's cursor.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Such as `5m ago` or `in 2h10m`.
pub fn relative(time: Timestamp, now: Timestamp) -> String {
    let distance = time.duration_since(now);
    let amount = match distance.as_secs().unsigned_abs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h{}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d", seconds / 86_400),
    };
    if distance.is_positive() { format!("in {amount}") } else { format!("{amount} ago") }
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn finished(written: io::Result<()>) -> anyhow::Result<std::process::ExitCode> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(std::process::ExitCode::SUCCESS),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_one_short_line_with_no_escape_sequence() {
        assert_eq!(cell("a\x1b[2J\nb"), "a [2J b");
        assert_eq!(cell(&"é".repeat(200)), format!("{}…", "é".repeat(MAX_CELL_CHARS)));
    }

    #[test]
    fn times_are_told_from_now() {
        let at = |second| Timestamp::from_second(second).unwrap();
        for (second, text) in [(-5, "5s ago"), (600, "in 10m"), (7800, "in 2h10m"), (-400_000, "4d ago")] {
            assert_eq!(relative(at(second), at(0)), text);
        }
    }
}
