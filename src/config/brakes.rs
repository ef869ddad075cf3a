//! The keys `budget`, `maxBudget`, `approval`, `undo` and `journal`.

use std::time::Duration;

use super::keys;
use super::reader::{Field, Section, parse_flag, shorten};
use crate::chore::brakes::{Approval, Budget, Cost, Undo};
use crate::chore::settings::{JournalSettings, Settings};
use crate::kubernetes::quantity::parse_bytes;

const HOUR: Duration = Duration::from_secs(3600);
const SMALLEST_JOURNAL: u64 = 16 << 10;

/// A chore's own budget and the ceiling, as far as there are any.
pub fn budgets(field: Option<Field<'_>>, settings: &Settings) -> Vec<Budget> {
    let ceiling = settings.max_budget;
    let own = field.and_then(|field| {
        let own = budget(field, false)?;
        // A count that the chore leaves out is bounded by the ceiling alone.
        let stated = own.most.combine(own.most, |count, _| if count == u64::MAX { 0 } else { count });
        match ceiling.and_then(|ceiling| ceiling.passed_by(stated).filter(|_| own.per <= ceiling.per)) {
            Some(ceiling) => field.refuse_with_hint(
                format!("`budget` is above {ceiling}"),
                format!("lower it, or raise `{}` in the daemon's config", settings.key("maxBudget")),
            ),
            None => Some(own),
        }
    });
    own.into_iter().chain(ceiling).collect()
}

pub fn budget(field: Field<'_>, is_ceiling: bool) -> Option<Budget> {
    let section = field.section(keys::BUDGET)?;
    Some(Budget { most: counts(section)?, per: span(section, "per").unwrap_or(HOUR), is_ceiling })
}

/// A section with neither count would look like a brake and hold nothing back.
fn counts(section: Section<'_>) -> Option<Cost> {
    let (deletes, writes) = (section.get("deletes"), section.get("writes"));
    if deletes.is_none() && writes.is_none() {
        return section.field.refuse(format!("`{}` needs `deletes`, `writes` or both", section.field.name));
    }
    let count = |field: Option<Field<'_>>| field.and_then(|field| field.count()).unwrap_or(u64::MAX);
    Some(Cost { deletes: count(deletes), writes: count(writes) })
}

fn span(section: Section<'_>, name: &'static str) -> Option<Duration> {
    let field = section.get(name)?;
    match field.duration()? {
        span if span < Duration::from_secs(1) => field.refuse(format!("`{name}` must be 1s or more")),
        span => Some(span),
    }
}

pub fn approval(field: Field<'_>) -> Option<Approval> {
    let always = Approval { over: Cost::default(), expires: 24 * HOUR, other_person: false, despite_failures: false };
    if let Some(text) = field.node.as_text() {
        return match parse_flag(text) {
            Some(false) => None,
            Some(true) => Some(always),
            None if text.eq_ignore_ascii_case("always") => Some(always),
            None => field.refuse_with_hint(
                format!("`approval` can't be `{}`", shorten(text)),
                "write `always`, or a map such as {over: {deletes: 0}}",
            ),
        };
    }
    let section = field.section(keys::APPROVAL)?;
    Some(Approval {
        over: section.get("over").and_then(|over| counts(over.section(keys::THRESHOLD)?)).unwrap_or(always.over),
        expires: span(section, "expires").unwrap_or(always.expires),
        other_person: section.flag("otherPerson").unwrap_or(always.other_person),
        despite_failures: section.flag("despiteFailures").unwrap_or(always.despite_failures),
    })
}

pub fn undo(field: Field<'_>) -> Option<Undo> {
    match field.node.as_text().and_then(parse_flag) {
        Some(true) => Some(Undo::Deletes),
        Some(false) => Some(Undo::Off),
        None if field.word(keys::UNDO)? == "changes" => Some(Undo::Changes),
        None => Some(Undo::Deletes),
    }
}

pub fn journal(field: Option<Field<'_>>, defaults: JournalSettings) -> JournalSettings {
    let Some(section) = field.and_then(|field| field.section(keys::JOURNAL)) else { return defaults };
    let parse_size = |text: &str| {
        let size = parse_bytes(text).filter(|bytes| *bytes >= SMALLEST_JOURNAL);
        size.ok_or_else(|| {
            format!("`maxSize` must be a quantity of 16Ki or more, such as 32Mi, but it is `{}`", shorten(text))
        })
    };
    JournalSettings {
        keep: span(section, "keep").unwrap_or(defaults.keep),
        max_size: section.get("maxSize").and_then(|field| field.parsed(parse_size)).unwrap_or(defaults.max_size),
        secrets: section.flag("secrets").unwrap_or(defaults.secrets),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::Map;

    use super::*;
    use crate::chore::ChoreSpec;
    use crate::config::{chore_file, parse_settings};

    fn read(chore: &str, config: &str) -> Result<ChoreSpec, String> {
        let settings = parse_settings("config.yaml", config, Path::new("")).unwrap();
        chore_file::parse("job", "job.yaml", chore, &Map::new(), &settings).map_err(|problems| problems[0].to_string())
    }

    #[test]
    fn the_ceiling_holds_beside_a_chores_own_budget_and_in_place_of_none() {
        let ceiling = "maxBudget: {deletes: 200}";
        let deletes = |chore| Vec::from_iter(read(chore, ceiling).unwrap().budgets.iter().map(|it| it.most.deletes));
        assert_eq!(deletes(""), [200]);
        assert_eq!(deletes("budget: {writes: 5}"), [u64::MAX, 200]);
        assert_eq!(deletes("budget: {deletes: 200, per: 1s}"), [200, 200]);
        assert_eq!(deletes("budget: {deletes: 900, per: 1d}"), [900, 200]);
        assert!(read("budget: {deletes: 201}", ceiling).unwrap_err().contains("`maxBudget` of 200 deletes per 1h"));
    }

    #[test]
    fn a_brake_that_would_hold_nothing_back_is_refused() {
        for (chore, message) in [
            ("budget: {per: 1h}", "needs `deletes`, `writes` or both"),
            ("budget:", "needs `deletes`, `writes` or both"),
            ("budget: {deletes: 1, per: 0s}", "1s or more"),
            ("approval: {over: {}}", "needs `deletes`, `writes` or both"),
            ("approval: allways", "write `always`"),
            ("undo: delete", "did you mean `deletes`"),
        ] {
            let problem = read(chore, "").unwrap_err();
            assert!(problem.contains(message), "{chore}: {problem}");
        }
    }

    #[test]
    fn undo_and_approval_take_words_and_flags() {
        let undo =
            ["", "undo: off", "undo: false", "undo: deletes", "undo: changes"].map(|it| read(it, "").unwrap().undo);
        assert_eq!(undo, [Undo::Unstated, Undo::Off, Undo::Off, Undo::Deletes, Undo::Changes]);
        let over = |chore| read(chore, "").unwrap().approval.map(|approval| approval.over);
        assert_eq!(["approval: false", "approval: always"].map(over), [None, Some(Cost::default())]);
        assert_eq!(over("approval: {over: {deletes: 2}}"), Some(Cost { deletes: 2, writes: u64::MAX }));
    }
}
