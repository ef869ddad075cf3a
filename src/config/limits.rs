//! The `limits` and `maxLimits` sections.

use super::keys;
use super::reader::Field;
use crate::chore::Limits;
use crate::chore::settings::Settings;
use crate::duration;
use crate::kubernetes::quantity::{format_bytes, parse_bytes};

const MEBIBYTE: u64 = 1 << 20;

/// Reads limits that must stay under the ceiling. One that is left out is the default, or the ceiling if that is lower.
pub fn read_under(field: Option<Field<'_>>, settings: &Settings) -> Limits {
    let (usual, ceiling) = (Limits::default(), &settings.max_limits);
    let defaults = Limits {
        timeout: usual.timeout.min(ceiling.timeout),
        memory: usual.memory.min(ceiling.memory),
        writes: usual.writes.min(ceiling.writes),
        deletes: usual.deletes.min(ceiling.deletes),
        state_bytes: usual.state_bytes.min(ceiling.state_bytes),
    };
    let limits = read(field, defaults);
    let checks = [
        ("timeout", limits.timeout > ceiling.timeout, duration::format(ceiling.timeout)),
        ("memory", limits.memory > ceiling.memory, format!("{}Mi", ceiling.memory / MEBIBYTE)),
        ("writes", limits.writes > ceiling.writes, ceiling.writes.to_string()),
        ("deletes", limits.deletes > ceiling.deletes, ceiling.deletes.to_string()),
        ("stateBytes", limits.state_bytes > ceiling.state_bytes, format_bytes(ceiling.state_bytes)),
    ];
    for (name, _, most) in checks.into_iter().filter(|(_, too_high, _)| *too_high) {
        let section = field.and_then(|field| field.section(keys::LIMITS));
        section.and_then(|section| section.get(name)).and_then(|field| {
            field.refuse_with_hint::<()>(
                format!("`{name}` is above the daemon's ceiling of {most}"),
                format!("lower it, or raise `{}.{name}` in the daemon's config", settings.key("maxLimits")),
            )
        });
    }
    limits
}

pub fn read(field: Option<Field<'_>>, defaults: Limits) -> Limits {
    let Some(section) = field.and_then(|field| field.section(keys::LIMITS)) else { return defaults };
    let timeout = section.get("timeout").and_then(|field| match field.duration()? {
        timeout if timeout.is_zero() => field.refuse("`timeout` must be more than 0s"),
        timeout => Some(timeout),
    });
    let count = |name| section.get(name).and_then(|field| field.count());
    Limits {
        timeout: timeout.unwrap_or(defaults.timeout),
        memory: section.get("memory").and_then(|field| field.parsed(parse_memory)).unwrap_or(defaults.memory),
        writes: count("writes").unwrap_or(defaults.writes),
        deletes: count("deletes").unwrap_or(defaults.deletes),
        state_bytes: section
            .get("stateBytes")
            .and_then(|field| field.parsed(parse_state_bytes))
            .unwrap_or(defaults.state_bytes),
    }
}

fn parse_state_bytes(text: &str) -> Result<u64, String> {
    parse_bytes(text).ok_or_else(|| {
        format!("`stateBytes` must be a quantity such as 32Mi, but it is `{}`", super::reader::shorten(text))
    })
}

fn parse_memory(text: &str) -> Result<u64, String> {
    parse_bytes(text).filter(|bytes| (MEBIBYTE..=65_536 * MEBIBYTE).contains(bytes)).ok_or_else(|| {
        format!(
            "`memory` must be a quantity from 1Mi to 64Gi, such as 64Mi, but it is `{}`",
            super::reader::shorten(text)
        )
    })
}
