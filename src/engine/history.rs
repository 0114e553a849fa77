//! What has come of an object's plans, for its present inputs.
//!
//! This is stored in an annotation on the object itself, so that it changes in the same write as
//! the spec.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::{HistoryEntry, Trigger, labels};
use crate::plan::Plan;

/// The content of the annotation `claimform.dev/runs`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RunHistory {
    /// The UID of the object that this history belongs to. A restored copy has another UID, and
    /// keeps only what describes its inputs: the fields down to `triggers`.
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
    /// A hash of the claim's last request for a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested: Option<String>,
    /// The id of the request to replace a resource whose plan was applied, or came out empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaced: Option<String>,
    /// What these inputs were rendered from, as text that only the lifecycle reads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// What has changed between the last inputs that were applied and these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub triggers: Vec<Trigger>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failed: Option<Failed>,
    #[serde(rename = "window", skip_serializing_if = "Option::is_none")]
    pub approved_apply: Option<ApprovedApply>,
    /// The last plan showed a difference that is not being repaired.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drifted: bool,
    /// The last plan found resources gone, and waits to make them again. The outputs are out of date.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub vanished: bool,
    /// The last drift check that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub check: Option<CheckRequest>,
}

/// A request for a drift check.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct CheckRequest {
    pub at: Moment,
    /// When the object had last been checked by then. The request is open for as long as that stays
    /// so, which can be told without comparing our clock with the engine's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<Moment>,
}

/// These inputs have been applied, or needed no change.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub has_outputs: bool,
    /// The apply left resources in the state. The step that ends an apply may be unable to save the
    /// record, so a later one copies this there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub made_resources: bool,
    /// When the apply ended. A plan made within one interval of this is ignored. A drift check or a
    /// request for a run clears it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Moment>,
}

/// The last applies of these inputs have failed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Failed {
    pub count: u32,
    /// When the last one ended, from which the next try is delayed. It is cleared to end that wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Moment>,
    /// Its error, already cut and masked.
    pub message: String,
}

impl Failed {
    /// Returns when the next apply may start, unless that is at once. The delay starts at `first`,
    /// and doubles with each failure, up to the object's `interval`.
    pub fn next_try(&self, first: SignedDuration, interval: SignedDuration) -> Option<Timestamp> {
        let doubled = first.saturating_mul(1 << self.count.saturating_sub(1).min(20));
        let delay = doubled.min(interval.max(first));
        self.at?.time().checked_add(delay).ok()
    }
}

/// One saved plan may be applied.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApprovedApply {
    /// The plan's id.
    pub plan: String,
    /// The interval that the object gets back when the apply has ended.
    pub(super) interval: String,
    /// The state will still hold resources after the apply.
    pub leaves_resources: bool,
    /// The name and the UID of a Secret that the plan cannot be applied without.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stored_in: Option<(String, String)>,
    /// The wrapper deletes that Secret before it applies the plan.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_deleted_by_wrapper: bool,
    /// The apply's entry for the claim's history, unless that was written before the apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<Box<HistoryEntry>>,
}

impl ApprovedApply {
    /// Returns the approval of this plan.
    pub fn new(plan: &Plan, entry: Option<HistoryEntry>) -> Self {
        Self {
            plan: plan.id.clone(),
            interval: String::new(),
            leaves_resources: plan.summary.as_ref().is_ok_and(|it| it.leaves_resources),
            stored_in: plan.stored_in.clone(),
            is_deleted_by_wrapper: plan.is_deleted_by_wrapper,
            entry: entry.map(Box::new),
        }
    }
}

/// A time, stored as seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment(i64);

impl Moment {
    /// Drops the fraction of a second.
    pub fn of(time: Timestamp) -> Self {
        Self(time.as_second())
    }

    /// Returns it as a timestamp.
    pub fn time(self) -> Timestamp {
        Timestamp::from_second(self.0).unwrap_or_default()
    }
}

impl RunHistory {
    /// Returns the history of inputs that are about to be planned for the first time. That plan
    /// answers any request for a run.
    pub fn new(object: Option<&ObjectMeta>, requested: Option<String>) -> Self {
        Self {
            uid: object.and_then(|meta| meta.uid.clone()),
            requested,
            ..Self::default()
        }
    }

    /// Parses the annotation, even if it was written for the object that this one was restored from.
    pub(super) fn parse(object: &ObjectMeta) -> serde_json::Result<Self> {
        labels::annotation(object, labels::RUNS).map_or(Ok(Self::default()), serde_json::from_str)
    }

    /// Returns the object's own history. One that someone has broken counts as empty, which is
    /// safe: nothing counts as applied or approved until a new plan has been judged.
    pub(super) fn of(object: &ObjectMeta) -> Self {
        let stored = Self::parse(object).unwrap_or_default();
        if stored.uid == object.uid {
            stored
        } else {
            Self {
                replaced: stored.replaced,
                origin: stored.origin,
                triggers: stored.triggers,
                ..Self::new(Some(object), stored.requested)
            }
        }
    }

    /// Notes the claim's request for a run, and returns whether it is a new one.
    pub fn accept_request(&mut self, request: Option<String>) -> bool {
        let is_new = request.is_some() && request != self.requested;
        if is_new {
            self.requested = request;
        }
        is_new
    }

    /// Returns when a drift check was asked for, unless the object has been checked since.
    pub(super) fn open_check(&self, checked_at: Option<Timestamp>) -> Option<Timestamp> {
        let request = self.check?;
        (request.after == checked_at.map(Moment::of)).then(|| request.at.time())
    }

    /// Ends the delays after the last apply, so that the next plan is judged at once.
    pub fn end_waits(&mut self) {
        if let Some(applied) = &mut self.applied {
            applied.at = None;
        }
        if let Some(failed) = &mut self.failed {
            failed.at = None;
        }
    }

    /// Adds the annotation to a manifest or a patch.
    pub fn onto(&self, mut body: Value) -> Value {
        body["metadata"]["annotations"][labels::RUNS] = json!(self).to_string().into();
        body
    }
}
