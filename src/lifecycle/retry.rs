//! What went wrong in a claim's last reconciles, and how long to wait before trying again.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::observed::{LastWriteError, Observed};
use super::publication::Published;
use crate::catalog::SelectedRevision;
use crate::objects::{Event, Key, Refusal};

/// The delay before the first retry. It doubles with each failure.
pub const FIRST_RETRY: Duration = Duration::from_millis(500);
const MAX_RETRY: Duration = Duration::from_mins(1);
/// The fifth refusal in a row comes after 15 seconds.
const MAX_BRIEF_REFUSALS: u32 = 4;
/// A live read can be about this old too, by the time that the last write of its step is made.
const REPLY_LIFETIME: Duration = Duration::from_secs(1);

/// All that is remembered of a claim between reconciles. It is safe to lose.
#[derive(Clone, Default)]
pub struct RetryState {
    pub(super) failures: u32,
    pub(super) last_write_error: Option<LastWriteError>,
    /// Once it has lost many races in a row, no change starts another reconcile before this.
    pub(super) yields_until: Option<Instant>,
    /// Until this time, the same inputs would only be refused again.
    refused: Option<(Instant, Inputs)>,
    /// The last Events about another team's object, which may have no status to remember them by.
    pub(super) events: Vec<Event>,
    /// The ids of the last step's publications that have been written.
    pub(super) published: Vec<String>,
    /// The changes to the history that could not be written yet. No later step would repeat them.
    pub(super) unwritten: Vec<Published>,
    /// A turn for a drift check whose writes have failed. The retry makes those same writes.
    pub(super) drift_turn: Option<Timestamp>,
    /// The objects that the last reconcile wrote, and when it began to.
    pub(super) written: Option<(Instant, Vec<Key>)>,
}

/// What a person would change to end a refusal.
#[derive(Clone, PartialEq)]
struct Inputs {
    generation: Option<i64>,
    annotations: BTreeMap<String, String>,
    revision: Option<SelectedRevision>,
}

impl Inputs {
    fn of(observed: &Observed) -> Self {
        Self {
            generation: observed.claim.metadata.generation,
            annotations: observed.claim.annotations().clone(),
            revision: observed.selected.clone(),
        }
    }
}

impl RetryState {
    /// Returns whether there is nothing worth keeping.
    pub fn is_empty(&self) -> bool {
        self.failures == 0
            && self.events.is_empty()
            && self.published.is_empty()
            && self.unwritten.is_empty()
            && self.written.is_none()
    }

    /// Returns the objects that have been written so lately that the reply serves as a live read.
    pub(super) fn take_just_written(&mut self, now: Instant) -> Vec<Key> {
        let written = self.written.take();
        let recent = written.filter(|(at, _)| now.saturating_duration_since(*at) < REPLY_LIFETIME);
        recent.map(|(_, keys)| keys).unwrap_or_default()
    }

    /// Returns whether a write stands refused, but only briefly so far and for a cause that may
    /// pass. One hiccup of the API server or of a webhook must not halt a rollout.
    pub fn has_brief_refusal(&self) -> bool {
        let refusal = self
            .last_write_error
            .as_ref()
            .and_then(|it| it.refusal.as_ref());
        refusal.is_some_and(|it| !it.lasting) && self.failures <= MAX_BRIEF_REFUSALS
    }

    /// Counts a failure, and returns the time to wait after it.
    pub(super) fn fail(&mut self) -> Duration {
        self.failures += 1;
        FIRST_RETRY
            .saturating_mul(2u32.saturating_pow(self.failures))
            .min(MAX_RETRY)
    }

    /// Makes the claim report this refusal and try nothing, until `until` or until it is edited.
    pub(super) fn refuse(&mut self, observed: &Observed, refusal: Refusal, until: Instant) {
        self.last_write_error.get_or_insert_default().refusal = Some(refusal);
        self.refused = Some((until, Inputs::of(observed)));
    }

    /// Returns how long the last refusal still stands, and forgets it if that is over.
    pub(super) fn refusal_left(&mut self, observed: &Observed, now: Instant) -> Option<Duration> {
        let (until, inputs) = self.refused.as_ref()?;
        if *until > now && *inputs == Inputs::of(observed) {
            return Some(*until - now);
        }
        self.refused = None;
        self.last_write_error.as_mut()?.refusal = None;
        None
    }
}
