//! Another service's list, read whole or not at all. A chore that deletes what a list lacks depends on that.

use std::collections::BTreeMap;

use rhai::{Array, Dynamic, FnPtr, NativeCallContext};

use super::Api;
use super::objects::value_at;
use crate::fault::Fault;
use crate::script::error::{Throws, invalid, throw};
use crate::script::{limits, show};

/// How often a list is read before it counts as one that doesn't add up.
const READINGS: usize = 3;

pub fn declare(api: &mut Api) {
    api.declare(
        "read_pages(name, read) -> array",
        "All the items of a list with numbered pages, in the order of their `id`. The closure gets the page's number, \
         from 1, and returns `#{total, items}`, where each item has an `id`. A list that changes meanwhile is read \
         again. If the items don't add up to `total` in three readings, it throws `Unavailable` with the list's name.",
    )
    .yielding()
    .example(
        r#"let pages = [[#{ id: "a" }, #{ id: "b" }], [#{ id: "c" }]];
read_pages("the teams", |page| #{ total: 3, items: pages[page - 1] }).map(|team| team.id)"#,
        r#"["a", "b", "c"]"#,
    )
    .bind(|context: NativeCallContext, name: &str, read: FnPtr| -> Throws<Array> {
        for _ in 0..READINGS {
            if let Some(items) = read_once(&context, &read)? {
                return Ok(items);
            }
        }
        Err(throw(&Fault::unavailable(format!("the pages of {name} don't add up to its total"))))
    });
}

/// `None` if the total changed, or the pages held more items or fewer.
fn read_once(context: &NativeCallContext, read: &FnPtr) -> Throws<Option<Array>> {
    let (mut found, mut first_total) = (BTreeMap::new(), None);
    for number in 1_i64.. {
        let (total, items) = parse_page(&read.call_raw(context, None, [number.into()])?)?;
        let found_before = found.len();
        for item in items {
            limits::tick()?;
            found.insert(id_of(&item)?, item);
        }
        if total != *first_total.get_or_insert(total) || found.len() > total {
            break;
        }
        if found.len() == total {
            return Ok(Some(found.into_values().collect()));
        }
        if found.len() == found_before {
            break;
        }
    }
    Ok(None)
}

fn parse_page(page: &Dynamic) -> Throws<(usize, Array)> {
    let total = value_at(page, &["total"]).as_int().ok().and_then(|total| usize::try_from(total).ok());
    total.zip(value_at(page, &["items"]).into_array().ok()).ok_or_else(|| {
        invalid("the closure of `read_pages` must return a map with the count `total` and the array `items`")
    })
}

fn id_of(item: &Dynamic) -> Throws<String> {
    let id = value_at(item, &["id"]);
    if !id.is_string() && !id.is_int() {
        return Err(invalid("each item of `read_pages` needs an `id`, as text or a whole number"));
    }
    show::text(&id)
}
