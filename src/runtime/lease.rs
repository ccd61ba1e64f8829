//! The Lease that elects a controller, and tells the webhook that a gate would be removed.

use std::time::{Duration, Instant, SystemTime};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client, ResourceExt};

use super::api::{CallError, call};
use crate::k8s::names;

/// In jobpack's own namespace.
pub const NAME: &str = "jobpack-controller";

/// For how long a renewal holds. The Lease records it, and every other time of an election follows from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term(pub Duration);

impl Default for Term {
    fn default() -> Self {
        Self(Duration::from_secs(15))
    }
}

impl Term {
    fn of(lease: &Lease) -> Self {
        let seconds = lease.spec.as_ref().and_then(|it| it.lease_duration_seconds?.try_into().ok());
        seconds.filter(|it| *it > 0).map_or_else(Self::default, |it| Self(Duration::from_secs(it)))
    }

    /// Between renewals, and between looks at the Lease.
    pub fn period(self) -> Duration {
        self.0 * 2 / 15
    }

    /// In which a replica that stands by takes a free Lease, and the webhook sees either outcome.
    pub fn takeover(self) -> Duration {
        self.0 / 3
    }

    /// A leader that cannot renew stops after this, well before another may take over.
    pub fn lead(self) -> Duration {
        self.0 * 2 / 3
    }
}

fn renewal(lease: &Lease) -> Option<&MicroTime> {
    lease.spec.as_ref()?.renew_time.as_ref()
}

/// The Lease, aged by this process's own clock, since those of two nodes can differ.
#[derive(Clone, Debug)]
pub struct ObservedLease {
    pub lease: Lease,
    seen: Instant,
    expires: Instant,
}

impl ObservedLease {
    /// Takes it for just renewed, unless that is the renewal which was seen earlier.
    ///
    /// The time for which the Lease could not be read does not count. Its holder was most likely cut off
    /// too, as by a restart of the API server, and needs a moment to renew it.
    pub fn new(lease: Lease, earlier: Option<&Self>, now: Instant) -> Self {
        let term = Term::of(&lease);
        let expires = match earlier.filter(|earlier| !earlier.is_renewed_by(&lease)) {
            Some(Self { seen, expires, .. }) => {
                *expires + now.duration_since(*seen).saturating_sub(2 * term.period())
            }
            None => now + term.0,
        };
        Self { lease, seen: now, expires }
    }

    /// With no earlier observation, trusts the clocks rather than take an old Lease for a live one.
    /// If they are wrong, the next renewal corrects that.
    pub fn first(lease: Lease, now: Instant, wall: SystemTime) -> Self {
        let (Term(term), renewed) = (Term::of(&lease), renewal(&lease));
        let age = renewed.map_or(term, |it| wall.duration_since(it.0.into()).unwrap_or_default());
        Self { lease, seen: now, expires: now + term.saturating_sub(age) }
    }

    pub fn term(&self) -> Term {
        Term::of(&self.lease)
    }

    pub fn is_renewed_by(&self, later: &Lease) -> bool {
        renewal(&self.lease) != renewal(later)
    }

    /// `None` once it has expired or was given up.
    pub fn holder(&self, now: Instant) -> Option<&str> {
        let holder = self.lease.spec.as_ref()?.holder_identity.as_deref();
        holder.filter(|holder| !holder.is_empty() && now < self.expires)
    }

    /// Whether a controller leads and can release pods.
    pub fn is_live(&self, now: Instant) -> bool {
        self.holder(now).is_some() && !self.lease.annotations().contains_key(names::PAUSED)
    }
}

/// The Lease, if a controller holds it.
pub async fn held(client: &Client, namespace: &str) -> Result<Option<Lease>, CallError> {
    let lease = call(Api::<Lease>::namespaced(client.clone(), namespace).get_opt(NAME)).await?;
    let now = Instant::now();
    let observed = lease.map(|lease| ObservedLease::first(lease, now, SystemTime::now()));
    Ok(observed.filter(|observed| observed.holder(now).is_some()).map(|observed| observed.lease))
}

pub async fn has_leader(client: &Client, namespace: &str) -> Result<bool, CallError> {
    Ok(held(client, namespace).await?.is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TERM: Duration = Duration::from_secs(15);
    const PERIOD: Duration = Duration::from_secs(2);

    fn lease(holder: &str, second: u32) -> Lease {
        let time = format!("1970-01-01T00:00:{second:02}.000000Z");
        serde_json::from_value(json!({"spec": {"holderIdentity": holder, "renewTime": time}}))
            .unwrap()
    }

    #[test]
    fn a_lease_lasts_a_term_from_when_a_renewal_was_first_seen() {
        let start = Instant::now();
        let first = ObservedLease::new(lease("a", 1), None, start);
        let same = ObservedLease::new(lease("a", 1), Some(&first), start + PERIOD);
        assert_eq!([same.holder(start + PERIOD), same.holder(start + TERM)], [Some("a"), None]);
        let renewed = ObservedLease::new(lease("a", 2), Some(&same), start + PERIOD);
        assert!(renewed.is_live(start + TERM));
    }

    #[test]
    fn the_time_for_which_a_lease_could_not_be_read_does_not_count_against_its_holder() {
        let start = Instant::now();
        let is_live_after_looks_at = |seconds: &[u64]| {
            let mut observed = ObservedLease::new(lease("a", 1), None, start);
            for second in seconds {
                let now = start + Duration::from_secs(*second);
                observed = ObservedLease::new(lease("a", 1), Some(&observed), now);
            }
            observed.is_live(observed.seen)
        };
        assert!(is_live_after_looks_at(&[2, 600, 602, 604, 606, 608]));
        assert!(!is_live_after_looks_at(&[2, 600, 602, 604, 606, 608, 610]));
        assert!(!is_live_after_looks_at(&[3, 6, 9, 12, 15, 600]));
    }

    #[test]
    fn one_that_is_old_given_up_or_paused_is_not_live() {
        let now = Instant::now();
        let is_live = |lease| {
            ObservedLease::first(lease, now, SystemTime::UNIX_EPOCH + Duration::from_secs(30))
                .is_live(now)
        };
        let mut paused = lease("a", 29);
        paused.annotations_mut().insert(names::PAUSED.into(), "why".into());
        assert!(is_live(lease("a", 29)) && is_live(lease("a", 59)));
        assert!(!is_live(lease("a", 15)) && !is_live(lease("", 29)) && !is_live(paused));
    }
}
