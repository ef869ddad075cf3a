//! Whose chores a caller may view.

use std::collections::BTreeSet;

use crate::chore::tenant_of;
use crate::diagnostic::Diagnostic;
use crate::library::Snapshot;

#[derive(Clone, PartialEq)]
pub enum Scope {
    All,
    /// By namespace.
    Tenants(BTreeSet<String>),
}

impl Scope {
    pub fn has(&self, chore: &str) -> bool {
        self.tenants().is_none_or(|tenants| tenant_of(chore).is_some_and(|tenant| tenants.contains(tenant)))
    }

    pub fn tenants(&self) -> Option<&BTreeSet<String>> {
        match self {
            Self::All => None,
            Self::Tenants(tenants) => Some(tenants),
        }
    }

    /// Those of no one chore. A tenant's have its namespace before their file.
    pub fn problems(&self, snapshot: &Snapshot) -> Vec<Diagnostic> {
        let mut problems = if *self == Self::All { snapshot.problems.clone() } else { Vec::new() };
        for (name, tenant) in snapshot.tenants.iter().flatten() {
            let place =
                |problem: &Diagnostic| Diagnostic { file: format!("{name}/{}", problem.file), ..problem.clone() };
            if self.tenants().is_none_or(|tenants| tenants.contains(name)) {
                problems.extend(tenant.problems.iter().map(place));
            }
        }
        problems
    }
}
