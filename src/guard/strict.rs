//! Has the server refuse a write with an unknown field, which it would otherwise drop with a warning.

use super::Layer;
use crate::effect::{Effect, Handler, Reply};
use crate::fault::Fault;

pub struct Strict {
    pub is_on: bool,
}

impl Layer for Strict {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        if let Effect::Write(write) = effect
            && self.is_on
            && write.options.field_validation.is_empty()
        {
            write.options.field_validation = "Strict".into();
        }
        next.handle(effect)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::guard::fixtures::*;

    #[test]
    fn a_write_is_strict_if_its_chore_is_and_its_call_does_not_say_otherwise() {
        for (is_on, given, sent) in [(true, "", "Strict"), (true, "Warn", "Warn"), (false, "", "")] {
            let (mut effect, mut next) = (patch("pods", "a", json!({})), Next::replying(Reply::Done));
            let Effect::Write(write) = &mut effect else { unreachable!() };
            write.options.field_validation = given.into();
            Strict { is_on }.handle(&mut effect, &mut next).unwrap();
            let Effect::Write(write) = next.last() else { panic!("no write") };
            assert_eq!(write.options.field_validation, sent);
        }
    }
}
