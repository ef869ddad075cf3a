//! Tenants and their workers, in the chart's restricted Pod.

use super::node;
use crate::authoring::tutorial::follow;

#[test]
fn the_page_on_tenants_leads_from_nothing_to_a_first_one() {
    let Some(node) = node() else { return };
    follow(&node, include_str!("../../../docs/tenants.md").split_once("\n## What").unwrap().0);
}
