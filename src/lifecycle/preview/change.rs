//! One claim, as it is and as a preview would leave it.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::core::DynamicObject;

use crate::api::{JsonMap, RecordedStage};
use crate::catalog::SelectedRevision;
use crate::engine::DesiredStage;
use crate::lifecycle::claim::adoptions;
use crate::lifecycle::observed::Observed;
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::compare;
use crate::objects::Key;
use crate::render::{Outcome, Reference, Rendering};

/// What must be added to [`ClaimChange::proposed`] before a question can be answered.
pub enum Need {
    /// These objects that the Composition reads.
    Load(BTreeSet<Reference>),
    /// These objects that a runner needs.
    LookUp(BTreeSet<Key>),
}

/// The two sides of a preview, for one claim.
pub struct ClaimChange {
    /// The claim's live objects, with the claim and the revision that it would have.
    pub proposed: Observed,
    /// The claim and its revision as they are. It is `None` for a new claim.
    pub current: Option<(Arc<DynamicObject>, Option<SelectedRevision>)>,
}

/// Both sides, ready to be decided from.
pub struct Sides<'s> {
    pub snapshot: &'s Snapshot<'s>,
    pub record: &'s RecordDraft,
    /// The present claim and its rendering, unless it is new or has no usable revision.
    pub current: Option<(&'s Snapshot<'s>, &'s Rendering<'s>)>,
}

impl Sides<'_> {
    /// Returns the stage's outputs, if its live object has applied these very inputs and holds back no
    /// plan. Any other stage may change after the merge, even by an earlier edit that was held up.
    pub fn settled_outputs(&self, desired: &DesiredStage) -> Option<JsonMap> {
        let comparison = compare(self.snapshot, self.record, desired);
        let terraform = comparison.current().filter(|it| !it.history().drifted)?;
        self.snapshot.outputs(terraform)
    }
}

/// Returns the outputs that a stage's state has now.
fn last_outputs(snapshot: &Snapshot, desired: &DesiredStage) -> Option<JsonMap> {
    snapshot.last_outputs(snapshot.own_terraform(&desired.key())?)
}

fn render_as_applied<'s>(snapshot: &Snapshot<'s>, record: &RecordDraft) -> Option<Rendering<'s>> {
    let blueprint = snapshot.observed.blueprint()?;
    Some(
        snapshot.render(blueprint, adoptions(snapshot, record), |it| {
            last_outputs(snapshot, it)
        }),
    )
}

impl ClaimChange {
    /// Returns the answer of `decide`, unless that has used something which is not loaded yet.
    pub(super) fn decide<T>(
        &self,
        now: Timestamp,
        decide: impl FnOnce(&Sides) -> T,
    ) -> Result<T, Need> {
        let proposed = &self.proposed;
        let current = self.current.clone().map(|(claim, selected)| Observed {
            claim,
            selected,
            ..proposed.clone()
        });
        let (snapshot, before) = (
            Snapshot::new(proposed, now),
            current.as_ref().map(|it| Snapshot::new(it, now)),
        );
        let answer = {
            let record = RecordDraft::new(&snapshot);
            let rendering = before
                .as_ref()
                .and_then(|it| render_as_applied(it, &record));
            decide(&Sides {
                snapshot: &snapshot,
                record: &record,
                current: before.as_ref().zip(rendering.as_ref()),
            })
        };
        let mut used = snapshot.into_dependencies();
        used.references.extend(
            before
                .into_iter()
                .flat_map(|it| it.into_dependencies().references),
        );
        used.references
            .retain(|it| !proposed.objects.contains_key(it));
        used.prerequisites
            .retain(|it| !proposed.prerequisites.contains_key(it));
        if !used.references.is_empty() {
            Err(Need::Load(used.references))
        } else if !used.prerequisites.is_empty() {
            Err(Need::LookUp(used.prerequisites))
        } else {
            Ok(answer)
        }
    }

    /// Returns whether the change may give any stage other inputs, add or remove one, or release a plan
    /// that is held back. If that cannot be told, it may.
    pub fn affects_it(&self, now: Timestamp) -> Result<bool, Need> {
        self.decide(now, |sides| {
            let after = render_as_applied(sides.snapshot, sides.record);
            let (Some((today, before)), Some(after)) = (sides.current, after) else {
                return true;
            };
            let is_unsettled = after.stages.iter().any(|it| match it.desired() {
                Some(desired) => sides.settled_outputs(desired).is_none(),
                None => matches!(it.outcome, Outcome::Waiting(_)),
            });
            // A removal that waits is held back too.
            let mut recorded = sides.record.spec().stages.iter();
            let is_leaving = |it: &RecordedStage| {
                it.departure.is_none()
                    && after.stage(&it.name).and_then(|it| it.desired()).is_none()
            };
            let is_unsettled = is_unsettled || recorded.any(is_leaving);
            let basis = |observed: &Observed| {
                let (claim, revision) = (
                    &observed.claim,
                    observed.selected.as_ref().map(|it| it.revision.clone()),
                );
                (revision, claim.metadata.generation)
            };
            inputs(before) != inputs(&after)
                || before.faults != after.faults
                || (is_unsettled && basis(today.observed) != basis(sides.snapshot.observed))
        })
    }
}

/// Returns the id and a hash of the inputs of each stage that is not skipped.
fn inputs<'r>(rendering: &'r Rendering) -> BTreeSet<(&'r str, Option<String>)> {
    let stages = rendering
        .stages
        .iter()
        .filter(|it| !matches!(it.outcome, Outcome::Skipped));
    stages
        .map(|it| (it.id.as_str(), it.desired().map(|it| it.fingerprint(true))))
        .collect()
}
