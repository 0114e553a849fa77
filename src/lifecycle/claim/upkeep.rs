//! Makes the writes that an engine needs from us to get on with its runs, in whatever state a stage is.

use k8s_openapi::jiff::SignedDuration;

use super::decision::ClaimDecision;
use super::safeguards::is_written;
use crate::api::RecordedStage;
use crate::lifecycle::action::Action;
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::StageView;

/// Returns those writes. An object that the decision writes anyway gets its own from the next step.
pub fn keep_up(snapshot: &Snapshot, decision: &ClaimDecision) -> Vec<Action> {
    let (observed, unrecorded) = (snapshot.observed, RecordedStage::default());
    let mut actions = Vec::new();
    for (key, terraform) in &observed.terraforms {
        let Some(report) = terraform.report_key() else {
            continue;
        };
        if observed.refusal().is_some()
            || !snapshot.owner.owns(&terraform.meta)
            || is_written(decision, terraform)
        {
            continue;
        }
        let view = StageView {
            snapshot,
            record: &decision.record,
            recorded: decision.record.stage_at(key).unwrap_or(&unrecorded),
            rendering: None,
            is_leaving: false,
        };
        // A report that the cache lacks only comes later, so no live read need include it.
        let report = observed.secrets.get(&report).map(AsRef::as_ref);
        let is_due = |time| snapshot.has_elapsed(time, SignedDuration::ZERO);
        // A destroy may have been called off in a step that does not come to cancel it.
        let is_destroying = (view.recorded.shown_name(), "Destroying");
        let mut states = decision.stage_states.iter();
        let may_run = !terraform.destroys_on_deletion
            || states.any(|(name, state)| (name.as_str(), *state) == is_destroying);
        let write = terraform.upkeep(
            report,
            may_run,
            &|text| view.redact(text),
            is_due,
            snapshot.now,
        );
        actions.extend(write.map(Action::Upkeep));
    }
    actions
}
