//! The order that lets a certificate change with no failed call: register its CA beside the old one,
//! serve it once every API server must know that, and drop the old CA once no replica can still need it.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::certificates::{Authorities, Credential};

/// For a change of the configuration to reach every API server.
const SETTLE: Duration = Duration::from_secs(3);
/// For a mounted Secret to reach every replica, which takes the kubelet a minute or two.
const RETIRE: Duration = Duration::from_secs(600);
const MAX_RETIRING: usize = 8;

#[derive(Default)]
pub struct Trust {
    /// Newest first.
    offered: Vec<Credential>,
    serving: Option<Credential>,
    /// Since when the newest credential's CA has been seen registered.
    newest_trusted_since: Option<Instant>,
    /// Registered CAs that this replica has no use for, and since when.
    retiring: HashMap<String, Instant>,
}

impl Trust {
    pub fn offer(&mut self, offered: Vec<Credential>) {
        if offered.first() != self.offered.first() {
            self.newest_trusted_since = None;
        }
        self.offered = offered;
    }

    pub fn is_serving(&self) -> bool {
        self.serving.is_some()
    }

    pub fn is_changing(&self) -> bool {
        self.serving.as_ref() != self.offered.first()
    }

    /// The credential to serve from now on, if that changes. `registered` is `None` while no webhook is.
    pub fn advance(&mut self, registered: Option<&Authorities>, now: Instant) -> Option<&Credential> {
        let is_trusted = |credential: &Credential| registered.is_none_or(|cas| credential.authorities.is_subset(cas));
        let newest = self.offered.first().filter(|_| self.is_changing())?;
        self.newest_trusted_since = is_trusted(newest).then(|| self.newest_trusted_since.unwrap_or(now));
        let has_settled = self.newest_trusted_since.is_some_and(|since| now - since >= SETTLE);
        let next = match &self.serving {
            None => self.offered.iter().find(|offered| is_trusted(offered)).unwrap_or(newest),
            Some(serving) if has_settled || !is_trusted(serving) || serving.authorities == newest.authorities => newest,
            Some(_) => return None,
        };
        Some(self.serving.insert(next.clone()))
    }

    /// The CAs to register in place of `registered`.
    pub fn bundle(&mut self, registered: Option<&Authorities>, now: Instant) -> Authorities {
        let mut bundle: Authorities =
            self.offered.iter().chain(&self.serving).flat_map(|credential| credential.authorities.clone()).collect();
        let unused = registered.into_iter().flat_map(|cas| cas.difference(&bundle));
        self.retiring = unused.map(|ca| (ca.clone(), self.retiring.get(ca).copied().unwrap_or(now))).collect();
        let mut recent: Vec<_> = self.retiring.iter().filter(|(_, since)| now - **since < RETIRE).collect();
        recent.sort_by_key(|(ca, since)| (Reverse(**since), *ca));
        bundle.extend(recent.into_iter().take(MAX_RETIRING).map(|(ca, _)| ca.clone()));
        bundle
    }
}

#[cfg(test)]
mod tests {
    use super::super::certificates::authorities;
    use super::*;
    use crate::listener::tls::parse_pair;

    fn credential() -> Credential {
        let made = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap();
        let pair = parse_pair(made.cert.pem().as_bytes(), made.signing_key.serialize_pem().as_bytes()).unwrap();
        Credential { pair, authorities: authorities(made.cert.pem().as_bytes()) }
    }

    #[test]
    fn a_new_certificate_is_served_only_once_its_ca_has_settled() {
        let (old, new, start) = (credential(), credential(), Instant::now());
        let mut trust = Trust::default();
        trust.offer(vec![old.clone()]);
        assert!(trust.advance(None, start) == Some(&old));

        trust.offer(vec![new.clone()]);
        assert!(trust.advance(Some(&old.authorities), start).is_none());
        let later = start + RETIRE;
        assert!(trust.advance(Some(&old.authorities), later).is_none());
        let both = trust.bundle(Some(&old.authorities), later);
        assert_eq!(both, &old.authorities | &new.authorities);
        assert!(trust.advance(Some(&both), later).is_none());
        assert!(trust.advance(Some(&both), later + SETTLE) == Some(&new));
    }

    #[test]
    fn a_replica_that_starts_during_a_renewal_serves_what_is_registered() {
        let (old, new) = (credential(), credential());
        let mut trust = Trust::default();
        trust.offer(vec![new, old.clone()]);
        assert!(trust.advance(Some(&old.authorities), Instant::now()) == Some(&old));
    }

    #[test]
    fn a_ca_that_another_replica_may_need_stays_for_a_while_and_then_goes() {
        let (theirs, ours, start) = (credential(), credential(), Instant::now());
        let mut trust = Trust::default();
        trust.offer(vec![ours.clone()]);
        let both = trust.bundle(Some(&theirs.authorities), start);
        assert_eq!(trust.bundle(Some(&both), start + RETIRE / 2), &theirs.authorities | &ours.authorities);
        assert_eq!(trust.bundle(Some(&both), start + RETIRE), ours.authorities);
    }
}
