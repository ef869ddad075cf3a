//! Holds outbound HTTP to the chore's URL grants, through redirects too.

use url::Url;

use crate::chore::permission::{UrlGrant, url_is_under};
use crate::effect::{Effect, Handler, HttpCall, HttpReply, Reply, wrong_reply};
use crate::encoding::without_query;
use crate::fault::Fault;
use crate::guard::grants::Grants;

const MAX_REDIRECTS: usize = 5;

pub struct Egress<'a> {
    pub grants: &'a Grants,
    /// The daemon's `egress`, if it has one.
    pub ceiling: Option<&'a [Url]>,
}

impl Egress<'_> {
    /// Only reads follow redirects: a redirected write would be a second write that the script didn't ask for.
    pub fn call(&self, call: &mut HttpCall, next: &mut dyn Handler) -> Result<Reply, Fault> {
        call.parsed_method()?;
        if has_login(&call.url) {
            return Err(Fault::invalid("a URL must not hold a user or password: use a `credential`"));
        }
        call.parsed_headers()?;
        let grant = self.grant(&call.method, &call.url)?;
        call.credential.clone_from(&grant.credential);
        for _ in 0..=MAX_REDIRECTS {
            let Reply::Http(reply) = next.handle(&mut Effect::Http(call.clone()))? else { return Err(wrong_reply()) };
            match redirect(&reply) {
                Some(location) if call.is_read() => call.url = self.follow(call, location, grant)?,
                _ => return Ok(Reply::Http(reply)),
            }
        }
        Err(Fault::unavailable(format!("{} redirects more than {MAX_REDIRECTS} times", without_query(&call.url))))
    }

    fn grant(&self, method: &str, url: &Url) -> Result<&UrlGrant, Fault> {
        let shown = without_query(url);
        if self.ceiling.is_some_and(|ceiling| !ceiling.iter().any(|base| url_is_under(url, base))) {
            return Err(Fault::denied(format!("{shown} is outside `egress` in the daemon's config")));
        }
        self.grants.reach.permissions.url_grant(method, url).ok_or_else(|| {
            let chore = &self.grants.chore;
            Fault::denied(format!(
                "`{chore}` may not {method} {shown}; add to its permissions: {{url: \"{shown}\", methods: [{method}]}}"
            ))
        })
    }

    /// Where a redirect leads. It must stay within the grant, whose credential goes along.
    fn follow(&self, call: &HttpCall, location: &str, grant: &UrlGrant) -> Result<Url, Fault> {
        let from = without_query(&call.url);
        let Ok(to) = call.url.join(location) else {
            return Err(Fault::unavailable(format!("{from} redirects to something that is not a URL")));
        };
        if has_login(&to) || self.grant(&call.method, &to).ok() != Some(grant) {
            let (to, granted) = (without_query(&to), &grant.url);
            return Err(Fault::denied(format!(
                "{from} redirects to {to}, outside the grant for {granted}: request it directly"
            )));
        }
        Ok(to)
    }
}

fn redirect(reply: &HttpReply) -> Option<&str> {
    if !matches!(reply.status, 301..=303 | 307 | 308) {
        return None;
    }
    reply.headers.iter().find(|(name, _)| name == "location").map(|(_, location)| location.as_str())
}

fn has_login(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}
