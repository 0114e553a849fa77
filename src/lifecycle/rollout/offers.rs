//! Which revision renders a claim.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::halts::Halts;
use crate::api::{ClaimRecord, Standing};
use crate::blueprint::Blueprint;
use crate::lifecycle::conditions::{Health, Verdict};
use crate::lifecycle::holding::is_paused;
use crate::lifecycle::{Observed, Offer, Outlook};
use crate::render::{Matcher, pinned_revision};

/// The revisions in use or pinned, the newest aside. An error completes "the revision …".
pub type Older = BTreeMap<String, Result<Arc<Blueprint>, String>>;

/// All that one Composition serves.
#[derive(Clone)]
pub struct Offers {
    pub newest: Offer,
    pub older: Older,
    /// The Composition's.
    pub generation: i64,
    /// Nothing if no new claim can fall to it.
    pub matcher: Option<Arc<Matcher>>,
}

/// A Blueprint is compiled once for each content, so it is compared by address.
impl PartialEq for Offers {
    fn eq(&self, other: &Self) -> bool {
        let addresses = |offers: &Self| -> Vec<_> {
            let older = offers.older.values();
            older
                .map(|found| found.as_ref().map(Arc::as_ptr).map_err(String::clone))
                .collect()
        };
        (&self.newest, self.generation) == (&other.newest, other.generation)
            && self.matcher.is_some() == other.matcher.is_some()
            && self.older.keys().eq(other.older.keys())
            && addresses(self) == addresses(other)
    }
}

pub struct Choice {
    pub offer: Offer,
    /// Nothing if the claim takes no part in a rollout.
    pub sighting: Option<Sighting>,
}

/// What a reconcile found out about a claim. A rollout goes by these, and never by a status.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    /// Of the Composition whose pins and claim API it was made under.
    pub generation: i64,
    pub revision: String,
    pub outlook: Outlook,
    /// Its revision is missing, no longer compiles, or runs a revoked package.
    pub stranded: bool,
    /// The revision that it is pinned to, or why that cannot be told.
    pub pin: Result<Option<String>, String>,
}

impl Sighting {
    /// Takes in the outlook that the step gave.
    pub fn conclude(&mut self, outlook: Outlook) {
        if self.outlook == Outlook::Working {
            self.outlook = outlook;
        }
    }
}

impl Offers {
    /// Nothing while the claim's revision or namespace has yet to be loaded. `failed` holds the
    /// records that have failed to move.
    pub fn choose(&self, observed: &Observed, failed: &[Arc<ClaimRecord>]) -> Option<Choice> {
        let record = (observed.record.as_deref().map(|record| &record.spec))
            .filter(|record| record.standing != Standing::Retained);
        let (Some(blueprint), Some(newest)) = (&self.newest.blueprint, &self.newest.revision)
        else {
            return Some(Choice {
                offer: self.newest.clone(),
                sighting: None,
            });
        };
        let meta = &observed.claim.metadata;
        let is_deleting = meta.deletion_timestamp.is_some();
        if observed.namespace.is_none() && !blueprint.rollout.pins.is_empty() && !is_deleting {
            return None;
        }
        let pin = pin_of(blueprint, observed);
        let recorded = record.and_then(|record| record.revision.as_deref());
        let halts = Halts::of(blueprint.rollout.limits, failed.iter().map(|it| &it.spec));
        // A claim that is being deleted applies nothing, so it need not wait its turn for a
        // correction that may mend its destroy.
        let revision = match (recorded, &pin) {
            (Some(recorded), _) if !is_deleting || pin.is_err() => recorded,
            (_, Ok(pin)) => halts.destination(record, pin.as_deref(), newest),
            (_, Err(cause)) => {
                let message = format!(
                    "its revision cannot be chosen, so nothing is made; the platform team must \
                     correct the Composition {}: {cause}",
                    self.newest.composition
                );
                return Some(Choice {
                    offer: self.withhold(Health::Stalled.because("PinFailed", message)),
                    sighting: None,
                });
            }
        };
        let offer = self.offer_of(revision)?;
        let stranded = offer.blueprint.as_ref().is_none_or(|blueprint| {
            (blueprint.stages()).any(|(_, code)| code.package.spec.revoked.is_some())
        });
        let outlook = if is_deleting {
            Outlook::Deleting
        } else if is_paused(meta) {
            Outlook::Paused
        } else if offer.blueprint.is_none() {
            Outlook::Failed
        } else {
            Outlook::Working
        };
        let sighting = Some(Sighting {
            generation: self.generation,
            revision: revision.to_owned(),
            outlook,
            stranded,
            pin,
        });
        Some(Choice { offer, sighting })
    }

    fn offer_of(&self, revision: &str) -> Option<Offer> {
        if self.newest.revision.as_deref() == Some(revision) {
            return Some(self.newest.clone());
        }
        Some(match self.older.get(revision)? {
            Ok(blueprint) => Offer {
                blueprint: Some(Arc::clone(blueprint)),
                revision: Some(revision.to_owned()),
                ..self.newest.clone()
            },
            Err(cause) => self.withhold(Health::Stalled.because(
                "RevisionUnavailable",
                format!(
                    "nothing is changed until a rollout moves it, since its revision {revision} \
                     {cause}; the platform team can follow that with: kubectl describe \
                     composition {}",
                    self.newest.composition
                ),
            )),
        })
    }

    fn withhold(&self, why: Verdict) -> Offer {
        Offer {
            blueprint: None,
            revision: None,
            withheld: Some(why),
            ..self.newest.clone()
        }
    }
}

fn pin_of(blueprint: &Blueprint, observed: &Observed) -> Result<Option<String>, String> {
    match pinned_revision(blueprint, &observed.subject()) {
        Ok(revision) => Ok(revision.map(str::to_owned)),
        Err(fault) => Err(fault.to_string()),
    }
}
