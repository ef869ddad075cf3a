//! Takes out of each reply the objects that the chore may not see.

use std::rc::Rc;

use super::Layer;
use super::grants::{Grants, reserved};
use crate::chore::permission::Verb;
use crate::effect::{Before, Effect, Handler, Reply};
use crate::fault::Fault;

/// It comes last, so that no layer keeps or records what it hides.
pub struct Hide {
    grants: Rc<Grants>,
}

impl Hide {
    pub fn new(grants: Rc<Grants>) -> Self {
        Self { grants }
    }
}

impl Layer for Hide {
    fn handle(&mut self, effect: &mut Effect, next: &mut dyn Handler) -> Result<Reply, Fault> {
        let own = &self.grants.own;
        let mut reply = next.handle(effect)?;
        match (&*effect, &mut reply) {
            (Effect::List(list), Reply::Page(page)) => page.items.retain(|object| {
                self.grants.allows(&list.target, Verb::List, &object.name)
                    && !own.contains(&list.target.resource, object)
            }),
            (Effect::Get(get), Reply::Object(Some(object))) if own.contains(&get.target.resource, object) => {
                return Err(reserved(&get.target.access(Verb::Get, &get.name)));
            }
            (Effect::Look(look), Reply::Before(Before::Stored { value, .. }))
                if look.fresh && own.has_metadata(&look.target.resource, value) =>
            {
                return Err(reserved(&look.target.access(look.verb, &look.name)));
            }
            _ => {}
        }
        Ok(reply)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::effect::{Look, Means, Target};
    use crate::guard::fixtures::*;

    fn secret(name: &str) -> Value {
        json!({"metadata": {"name": name, "namespace": HOME}})
    }

    fn token(name: &str) -> Value {
        let annotations = json!({"kubernetes.io/service-account.name": "kubechore"});
        json!({"metadata": {"name": name, "namespace": HOME, "annotations": annotations}})
    }

    #[test]
    fn a_list_holds_only_granted_names_and_none_of_the_daemons_objects() {
        let mut hide = Hide::new(grants("{resource: secrets, verbs: [list], names: ['k*']}"));
        let mut next = Next::replying(page([secret("keep"), secret("other"), secret("kubechore-tls"), token("key")]));
        let Ok(Reply::Page(page)) = hide.handle(&mut list("secrets"), &mut next) else { panic!("no page") };
        assert_eq!(Vec::from_iter(page.items.iter().map(|object| &*object.name)), ["keep"]);
    }

    #[test]
    fn an_object_that_turns_out_to_be_the_daemons_is_refused() {
        let mut hide = Hide::new(grants(""));
        let target = Target { namespace: Some(HOME.into()), ..target("secrets") };
        let look = Look { target, name: "a".into(), verb: Verb::Delete, in_hand: None, fresh: true, means: Means::Get };
        for (found, expected) in [(secret("a"), "ok"), (token("a"), "Denied")] {
            let mut next = Next::replying(Reply::Object(Some(object(found.clone()))));
            assert_eq!(kind(hide.handle(&mut get("secrets", "a"), &mut next)), expected);
            let mut next = Next::replying(Reply::Before(stored(found)));
            assert_eq!(kind(hide.handle(&mut Effect::Look(look.clone()), &mut next)), expected);
        }
    }
}
