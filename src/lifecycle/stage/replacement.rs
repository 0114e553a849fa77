//! Follows a claim's request to replace one resource.
//!
//! While the request is open, it is one of the stage's inputs, and the stage is gated. The write
//! that applies its plan also notes it in the object's history, and the record takes it from there.
//! So one request never replaces a resource twice.

use std::sync::Arc;

use super::imports::imports_for;
use super::inputs::manifest;
use super::state::Manifest;
use super::view::StageView;
use crate::api::{Replacement, is_resource_address, labels};
use crate::base::identity::hash;
use crate::engine::{Approval, DesiredStage, Mode, Terraform};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;

/// Returns the claim's request for this stage, unless it has been acted on. Its `id` is a hash of
/// the whole request, so that the claim's free text is not copied.
pub fn open_replacement(
    snapshot: &Snapshot,
    record: &RecordDraft,
    desired: &DesiredStage,
    current: Option<&Arc<Terraform>>,
) -> Option<Replacement> {
    let text = labels::annotation(&snapshot.observed.claim.metadata, labels::REPLACE)?;
    let mut request: Replacement = serde_json::from_str(text).ok()?;
    let is_for_it = request.stage == desired.shown_stage;
    request.id = hash(&[&request.address, &request.id]);
    let id = Some(&request.id);
    let recorded = record.stage(&desired.stage);
    let is_recorded = recorded.is_some_and(|it| it.replaced.contains(&request.id));
    // Changing the inputs during the apply would call it off.
    let has_applied = current.is_some_and(|it| {
        it.history().replaced.as_ref() == id && it.approval != Approval::SavedPlan
    });
    let can_be_gated = desired.mode != Mode::PlanOnly && desired.state().saves_plans();
    let is_open = is_for_it && !is_recorded && !has_applied;
    (is_open && can_be_gated && is_resource_address(&request.address)).then_some(request)
}

/// Returns the object of a stage that the claim should have, with any open request or import.
pub fn wanted_manifest<'v>(
    snapshot: &Snapshot,
    record: &RecordDraft,
    desired: &DesiredStage,
    current: Option<&'v Arc<Terraform>>,
    mode: Mode,
) -> Manifest<'v> {
    let imports: Vec<_> = imports_for(snapshot, desired)
        .iter()
        .map(|it| &it.spec)
        .collect();
    let importing = (!imports.is_empty()).then(|| desired.with_imports(&imports));
    let mut manifest = manifest(
        snapshot,
        importing.as_ref().unwrap_or(desired),
        current,
        mode,
    );
    if let Some(request) = open_replacement(snapshot, record, desired, current) {
        desired.add_replacement(&mut manifest.object, &request);
    }
    manifest
}

/// Returns the request that the plans of an up-to-date object carry out.
pub fn planned_replacement(view: StageView, terraform: &Arc<Terraform>) -> Option<Replacement> {
    let desired = view.rendered()?.desired().filter(|_| !view.is_leaving)?;
    open_replacement(view.snapshot, view.record, desired, Some(terraform))
}
