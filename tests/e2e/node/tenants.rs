//! Tenants and their workers, in the chart's restricted Pod.

use super::node;
use crate::manual::{Reader, page};

#[test]
fn the_page_on_tenants_leads_from_nothing_to_a_first_one() {
    let Some(node) = node() else { return };
    Reader::new(&node).follow(page("tenants").split_once("\n## What").unwrap().0);
}
