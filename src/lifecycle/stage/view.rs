//! What the decision for one stage may read.

use crate::api::{RecordedStage, labels};
use crate::base::identity::hash;
use crate::blueprint::Gate;
use crate::lifecycle::mask::without_values;
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::secrets::{exposes_secrets, plans_may_expose};
use crate::lifecycle::snapshot::Snapshot;
use crate::plan::Summary;
use crate::render::{RenderedStage, Rendering};

/// One stage of a claim, with all that is known about it.
#[derive(Clone, Copy)]
pub struct StageView<'v> {
    pub snapshot: &'v Snapshot<'v>,
    pub record: &'v RecordDraft,
    /// The stage in the record. For a new stage, it has only a name.
    pub recorded: &'v RecordedStage,
    /// The claim's rendering. A deleted claim whose Composition is broken or gone has none.
    pub rendering: Option<&'v Rendering<'v>>,
    /// The stage is no longer wanted, or its claim has been deleted.
    pub is_leaving: bool,
}

impl<'v> StageView<'v> {
    /// Returns the stage's first name with its key, by which the record knows it.
    pub fn name(&self) -> &'v str {
        &self.recorded.name
    }

    /// Returns the stage in the rendering. While its keys are not known, one entry stands for all.
    pub fn rendered(&self) -> Option<&'v RenderedStage<'v>> {
        let rendering = self.rendering?;
        let unexpanded = || {
            rendering
                .declared(self.name())
                .filter(|it| it.is_unexpanded())
        };
        rendering.stage(self.name()).or_else(unexpanded)
    }

    /// Returns the stage's `autoApprove`. If the stage had its own and has been removed from the
    /// Composition, that rule has gone with it, so a person must judge its plans.
    pub fn gate(&self) -> Option<&'v Gate> {
        let rendering = self.rendering?;
        match rendering.declared(self.name()) {
            Some(declared) => Some(&declared.stage.gate),
            None => (!self.recorded.has_own_gate).then_some(&rendering.blueprint.gate),
        }
    }

    /// Returns the shape by which the plan is grouped and approved.
    pub fn shape<'s>(&self, summary: &'s Summary) -> &'s str {
        if plans_may_expose(self.snapshot.observed) {
            &summary.shape.without_keys
        } else {
            &summary.shape.exact
        }
    }

    /// Returns a hash of the claim's last request for a run. It is a hash so that no text from the
    /// claim's author is copied onto the object.
    pub fn run_request(&self) -> Option<String> {
        let claim = &self.snapshot.observed.claim.metadata;
        labels::annotation(claim, labels::REQUESTED_AT).map(|text| hash(&[text]))
    }

    /// Masks an error or an address that came from one of this stage's runs.
    pub fn redact(&self, text: &str) -> String {
        if exposes_secrets(self.snapshot.observed, self.recorded) {
            self.snapshot.mask().apply(&without_values(text))
        } else {
            self.snapshot.mask().apply(text)
        }
    }
}
