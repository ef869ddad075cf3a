//! `deny` outside an admission review, where it refuses nothing and fails the run.

use rhai::Position;

use super::Checker;

impl Checker<'_> {
    pub(super) fn denial(&mut self, position: Position) {
        let is_misplaced = match self.branch_event {
            Some(event) => !event.is_admission(),
            None => self.is_never_in_a_review(),
        };
        if self.reachable && is_misplaced {
            let message = "`deny` is for admission reviews, and here it fails the run".into();
            self.warn(
                position,
                message,
                "use `throw` to fail, which also keeps a finalizer's object, or `return` to stop",
            );
        }
    }

    /// A script that an admission chore may share gets the benefit of the doubt.
    fn is_never_in_a_review(&self) -> bool {
        let spec = self.program.spec;
        let names_a_review = ["validate", "mutate"].iter().any(|event| self.program.mentioned.contains(*event));
        let is_own_script = self.unit.name == format!("{}.rhai", spec.name.local());
        is_own_script && spec.triggers > 0 && !spec.has_admission && !names_a_review
    }
}
