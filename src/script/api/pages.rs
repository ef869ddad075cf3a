//! Another service's list, read whole or not at all. A chore that deletes what a list lacks depends on that.

use std::collections::BTreeMap;

use rhai::{Array, Dynamic, FnPtr, ImmutableString, Map, NativeCallContext};

use super::objects::value_at;
use super::{Api, Options};
use crate::fault::Fault;
use crate::script::error::{Throws, invalid, throw};
use crate::script::limits;

/// How often a list is read before it counts as one that doesn't add up.
const READINGS: usize = 3;

pub fn declare(api: &mut Api) {
    api.declare(
        "read_pages(name, read, options?) -> array",
        "All the items of another service's list with numbered pages, in the order of their `id`. The closure gets the \
         page's number, from 1, and returns `#{total, items}`: the count of the whole list, and the page's items, each \
         with an `id`. A list of several pages is read until two readings in a row have the same IDs and add up to \
         `total`. After three readings it throws `Unavailable` with the list's name. With the option `confirm: false`, \
         one reading that adds up is enough, which can miss an item if one goes and another comes meanwhile.",
    )
    .yielding()
    .example(
        r#"let pages = [[#{ id: "a" }, #{ id: "b" }], [#{ id: "c" }]];
read_pages("the teams", |page| #{ total: 3, items: pages[page - 1] }).map(|team| team.id)"#,
        r#"["a", "b", "c"]"#,
    )
    .bind(|context: NativeCallContext, name: &str, read: FnPtr| read_pages(context, name, read, Map::new()))
    .bind(read_pages);
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Id {
    Number(i64),
    Text(ImmutableString),
}

/// All the pages, with as many items as their total.
struct Reading {
    items: BTreeMap<Id, Dynamic>,
    pages: i64,
}

fn read_pages(context: NativeCallContext, name: &str, read: FnPtr, options: Map) -> Throws<Array> {
    let confirm = Options::new(options, &["confirm"])?.typed("confirm", "a bool")?.unwrap_or(true);
    let mut earlier_ids: Option<Vec<Id>> = None;
    for _ in 0..READINGS {
        let Some(Reading { items, pages }) = read_once(&context, &read)? else { continue };
        // An item that goes shifts another onto a page that has been read, and one that comes makes up the total.
        if !confirm || pages == 1 || earlier_ids.is_some_and(|ids| ids.iter().eq(items.keys())) {
            return Ok(items.into_values().collect());
        }
        earlier_ids = Some(items.into_keys().collect());
    }
    Err(throw(&Fault::unavailable(format!("the pages of {name} don't add up to its total, or keep changing"))))
}

/// `None` if the total changed, or the pages held more items or fewer.
fn read_once(context: &NativeCallContext, read: &FnPtr) -> Throws<Option<Reading>> {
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
            return Ok(Some(Reading { items: found, pages: number }));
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

fn id_of(item: &Dynamic) -> Throws<Id> {
    let id = value_at(item, &["id"]);
    let id = id.as_int().map(Id::Number).or_else(|_| id.into_immutable_string().map(Id::Text));
    id.map_err(|_| invalid("each item of `read_pages` needs an `id`, as text or a whole number"))
}
