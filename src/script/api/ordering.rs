//! Sorting and comparison. Rhai's own `sort` and `dedup` swallow the errors of their closures.

use std::cmp::Ordering;

use jiff::SignedDuration;
use rhai::{Array, Dynamic, FnPtr, NativeCallContext, Variant};

use super::time::Time;
use super::{Api, Declaration};
use crate::kubernetes::quantity::Quantity;
use crate::script::error::{Throws, invalid};
use crate::script::{limits, show};

pub fn declare(api: &mut Api) {
    api.declare(
        "array.sort(comparer?)",
        "Sorts in place, and keeps equal items in order. Numbers, strings, times, durations, quantities and arrays \
         of those have an order of their own. A comparer returns a negative number, zero or a positive number.",
    )
    .example(
        r#"let sizes = [quantity("1Gi"), quantity("1G"), quantity("900Mi")];
sizes.sort();
sizes"#,
        r#"["900Mi", "1G", "1Gi"]"#,
    )
    .in_place()
    .bind(|items: &mut Array| sort(items, compare))
    .bind(sort_with)
    .bind(|context: NativeCallContext, items: &mut Array, name: &str| sort_with(context, items, FnPtr::new(name)?));

    api.declare(
        "array.sort_by_key(key)",
        "Sorts in place by what the closure returns for each item. For large items it is much quicker than a comparer.",
    )
    .example(
        r#"let pods = [#{ name: "b", restarts: 7 }, #{ name: "a", restarts: 7 }, #{ name: "c", restarts: 0 }];
pods.sort_by_key(|pod| [-pod.restarts, pod.name]);
pods.map(|pod| pod.name)"#,
        r#"["a", "b", "c"]"#,
    )
    .in_place()
    .bind(|context: NativeCallContext, items: &mut Array, key: FnPtr| -> Throws<()> {
        let keys: Array =
            items.iter().map(|item| key.call_raw(&context, None, [item.clone()])).collect::<Throws<_>>()?;
        rearrange(items, &sorted_indexes(&keys, compare)?);
        Ok(())
    });

    api.replace("sort_by").in_place().bind(sort_with);
    api.replace("sort_desc").in_place().bind(|items: &mut Array| sort(items, |a, b| compare(b, a)));
    api.replace("order").bind(|mut items: Array| sort(&mut items, compare).map(|()| items));
    api.replace("order_desc").bind(|mut items: Array| sort(&mut items, |a, b| compare(b, a)).map(|()| items));
    for name in ["order", "order_by"] {
        api.replace(name).bind(|context: NativeCallContext, mut items: Array, comparer: FnPtr| {
            sort_with(context, &mut items, comparer).map(|()| items)
        });
    }
    api.replace("dedup").in_place().bind(dedup_with).bind(
        |context: NativeCallContext, items: &mut Array, name: &str| dedup_with(context, items, FnPtr::new(name)?),
    );
}

/// Binds the comparisons, `min`, `max` and the text form of one of the host's value types.
pub(super) fn bind_ordered<T: Variant + Clone + Ord>(
    declaration: Declaration<'_>,
    parse: fn(&str) -> Result<T, String>,
    text: fn(&T) -> String,
) -> Declaration<'_> {
    let mut declaration = declaration;
    type Holds = fn(Ordering) -> bool;
    let orders: [(&str, Holds); 4] =
        [("<", Ordering::is_lt), ("<=", Ordering::is_le), (">", Ordering::is_gt), (">=", Ordering::is_ge)];
    for (name, holds) in orders {
        // Rhai would answer false, and so let a missing timestamp pass for "not too young".
        declaration = declaration
            .named(name)
            .bind(move |a: T, b: Dynamic| compare(&Dynamic::from(a), &b).map(holds))
            .bind(move |a: Dynamic, b: T| compare(&a, &Dynamic::from(b)).map(holds));
    }
    for (name, equal) in [("==", true), ("!=", false)] {
        // Objects hold these values as text, so this lets a wanted object equal a stored one.
        declaration = declaration
            .named(name)
            .bind(move |a: &mut T, b: T| (*a == b) == equal)
            .bind(move |a: &mut T, b: &str| parse(b).is_ok_and(|b| *a == b) == equal)
            .bind(move |a: &str, b: T| parse(a).is_ok_and(|a| a == b) == equal);
    }
    for name in ["to_string", "to_debug"] {
        declaration = declaration.named(name).bind(move |value: &mut T| text(value));
    }
    declaration.named("min").bind(|a: T, b: T| a.min(b)).named("max").bind(|a: T, b: T| a.max(b))
}

fn compare(a: &Dynamic, b: &Dynamic) -> Throws<Ordering> {
    fn as_type<T: Variant + Clone + Ord>(a: &Dynamic, b: &Dynamic) -> Option<Ordering> {
        Some(Ord::cmp(&*a.read_lock::<T>()?, &*b.read_lock::<T>()?))
    }
    limits::tick()?;
    if let (Ok(a), Ok(b)) = (a.as_array_ref(), b.as_array_ref()) {
        for (a, b) in a.iter().zip(b.iter()) {
            let order = compare(a, b)?;
            if order.is_ne() {
                return Ok(order);
            }
        }
        return Ok(a.len().cmp(&b.len()));
    }
    let number = |value: &Dynamic| value.as_float().or_else(|_| value.as_int().map(|int| int as f64)).ok();
    as_type::<rhai::ImmutableString>(a, b)
        .or_else(|| as_type::<i64>(a, b))
        .or_else(|| Some(number(a)?.total_cmp(&number(b)?)))
        .or_else(|| as_type::<Time>(a, b))
        .or_else(|| as_type::<SignedDuration>(a, b))
        .or_else(|| as_type::<Quantity>(a, b))
        .or_else(|| as_type::<char>(a, b))
        .or_else(|| as_type::<bool>(a, b))
        .or_else(|| as_type::<()>(a, b))
        .ok_or_else(|| {
            invalid(format!(
                "there is no order between {} and {}: convert text with time(…), duration(…) or quantity(…), and \
                 give a missing field a default with `??`",
                show::type_name(a),
                show::type_name(b)
            ))
        })
}

fn sort(items: &mut Array, compare: impl Fn(&Dynamic, &Dynamic) -> Throws<Ordering>) -> Throws<()> {
    let order = sorted_indexes(items, compare)?;
    rearrange(items, &order);
    Ok(())
}

fn sort_with(context: NativeCallContext, items: &mut Array, comparer: FnPtr) -> Throws<()> {
    sort(items, |a, b| {
        let answer = comparer.call_raw(&context, None, [a.clone(), b.clone()])?;
        let from_bool = |_| answer.as_bool().map(|in_order| if in_order { -1 } else { 1 });
        let sign = answer.as_int().or_else(from_bool);
        sign.map(|sign| sign.cmp(&0)).map_err(|found| invalid(format!("a comparer must return an int, not {found}")))
    })
}

/// A merge sort, because the standard one can't stop at an error and may panic on an inconsistent comparer.
fn sorted_indexes(keys: &Array, compare: impl Fn(&Dynamic, &Dynamic) -> Throws<Ordering>) -> Throws<Vec<usize>> {
    let mut order: Vec<usize> = (0..keys.len()).collect();
    let mut width = 1;
    while width < order.len() {
        let mut merged = Vec::with_capacity(order.len());
        for pair in order.chunks(2 * width) {
            let (mut left, mut right) = pair.split_at(width.min(pair.len()));
            while let ([a, ..], [b, ..]) = (left, right) {
                let side = if compare(&keys[*a], &keys[*b])?.is_le() { &mut left } else { &mut right };
                merged.extend(side.split_off_first());
            }
            merged.extend(left.iter().chain(right));
        }
        order = merged;
        width *= 2;
    }
    Ok(order)
}

fn rearrange(items: &mut Array, order: &[usize]) {
    *items = order.iter().map(|index| items[*index].take()).collect();
}

fn dedup_with(context: NativeCallContext, items: &mut Array, same: FnPtr) -> Throws<()> {
    let mut kept: Vec<usize> = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let last = kept.last().map(|last| same.call_raw(&context, None, [items[*last].clone(), item.clone()]));
        if last.transpose()?.is_none_or(|answer| answer.as_bool() != Ok(true)) {
            kept.push(index);
        }
    }
    rearrange(items, &kept);
    Ok(())
}
