//! Names the state of a stage that is no longer wanted, or whose claim has been deleted.
//!
//! This works from the record alone. A rendering, where there is one, serves to judge the destroy
//! plan and to repair the object.

use std::sync::Arc;

use kube::ResourceExt;

use super::blockers::{blocked_by, wait_for_source};
use super::destroy::repair;
use super::gate::{classify_gated, is_unjudged};
use super::policy::{deletion_policy, needs_approval_to_leave};
use super::state::{Repair, StageState};
use super::view::StageView;
use crate::api::{DeletionPolicy, Departure};
use crate::engine::{StateLocation, Terraform};
use crate::lifecycle::readers::in_use;
use crate::lifecycle::restore::{cannot_destroy, unseen_state};
use crate::objects::Health;
use crate::render::Outcome;

/// Returns the state of a stage whose turn it is to leave. This is the only way to the states in
/// which something is destroyed, so each check that guards a destroy is here.
pub fn classify_leaving(view: StageView<'_>) -> StageState<'_> {
    let (snapshot, stage) = (view.snapshot, view.recorded);
    let is_retained = match deletion_policy(view) {
        Ok(policy) => policy == DeletionPolicy::Retain,
        Err(stall) => return StageState::Blocked(stall),
    };
    let has_started = stage.departure == Some(Departure::Destroying)
        && StateLocation(stage.state.clone())
            .why_not_destroyable()
            .is_none();
    let name_is_taken = snapshot.terraform(&stage.key()).is_some();
    let terraform = snapshot.own_terraform(&stage.key());
    let namesake = snapshot.namesake(&stage.key());
    match terraform {
        _ if let Some(other) =
            namesake.filter(|_| !terraform.is_some_and(|it| it.is_deleting())) =>
        {
            StageState::Retaining(other)
        }
        None if has_started || !stage.may_have_applied => StageState::Gone,
        None if is_retained || name_is_taken => StageState::Retained,
        Some(terraform) if is_retained => StageState::Retaining(terraform),
        _ if !has_started && let Some(wait) = in_use(snapshot.observed) => StageState::InUse(wait),
        _ if let Some(stall) = unseen_state(snapshot, stage) => StageState::Blocked(stall),
        _ if let Some(blocker) = blocked_by(snapshot, stage) => {
            // A stage whose package may not run can be destroyed with the one that replaced it.
            let can_arm = terraform.is_none_or(|it| it.destroys_on_deletion || !it.is_deleting());
            let can_run = can_arm && snapshot.pause().is_none();
            match repair(view).filter(|it| can_run && it.package.name_any() != stage.package) {
                Some(repair) => classify_repair(view, terraform, repair),
                None => StageState::Blocked(blocker),
            }
        }
        None => classify_missing_object(view),
        Some(it) if it.is_deleting() && it.destroys_on_deletion => StageState::Destroying(it),
        // A run that is under way has read that it need not destroy, so it is too late to arm it.
        Some(it) if it.is_deleting() => StageState::Retaining(it),
        Some(it) => classify_removal(view, it).unwrap_or_else(|| classify_destroy(view, it)),
    }
}

fn classify_repair<'v>(
    view: StageView,
    terraform: Option<&'v Arc<Terraform>>,
    repair: Repair<'v>,
) -> StageState<'v> {
    match wait_for_source(view.snapshot, repair.package, &repair.desired.key()) {
        Some(wait) => StageState::WaitingForSource(wait),
        None => StageState::NeedsRepair(terraform, repair),
    }
}

/// Returns the state of a stage whose object someone else has removed, and whose resources remain.
fn classify_missing_object(view: StageView<'_>) -> StageState<'_> {
    if let Some(repair) = repair(view) {
        return classify_repair(view, None, repair);
    }
    let key = view.recorded.key();
    let cause = format!("{key} is gone, and must be rendered again to destroy its resources");
    if view
        .rendered()
        .is_some_and(|it| matches!(it.outcome, Outcome::Waiting(_)))
    {
        let message = format!("{cause}; wait for the stages that it reads to give outputs");
        StageState::WaitingForOutputs(cannot_destroy(Health::Failing, &message))
    } else {
        let message = format!("{cause}; restore the stage in the Composition");
        StageState::Blocked(cannot_destroy(Health::Stalled, &message))
    }
}

/// Takes a stage through the gate if its policy is `Approve`, or if it leaves a claim, since nobody
/// has then consented to its destroy as they do by deleting the claim. Returns `None` once its
/// destroy plan has been applied, or if it needs none.
fn classify_removal<'v>(
    view: StageView<'v>,
    terraform: &'v Arc<Terraform>,
) -> Option<StageState<'v>> {
    let (snapshot, stage) = (view.snapshot, view.recorded);
    if is_unjudged(view) || (snapshot.observed.is_deleted() && !needs_approval_to_leave(view)) {
        return None;
    }
    if let Some(package) = snapshot.observed.packages.get(&stage.package)
        && let Some(wait) = wait_for_source(snapshot, package, &stage.key())
    {
        return Some(StageState::WaitingForSource(wait));
    }
    if !terraform.plans_destroy() {
        return Some(StageState::NeedsDestroyPlan(terraform));
    }
    let is_applied = terraform.history().applied.is_some();
    (!is_applied).then(|| classify_gated(view, terraform))
}

/// Checks that the object would destroy the stage's own state, whatever was edited by hand.
fn classify_destroy<'v>(view: StageView<'v>, terraform: &'v Arc<Terraform>) -> StageState<'v> {
    let is_edited = !terraform.destroys_on_deletion && !terraform.is_unedited();
    let repair = repair(view).filter(|_| is_edited);
    let wait = repair.and_then(|it| wait_for_source(view.snapshot, it.package, &it.desired.key()));
    match (wait, terraform.state.difference(&view.recorded.state)) {
        (None, _) if repair.is_some() => StageState::ReadyToDestroy(terraform, repair),
        (_, None) => StageState::ReadyToDestroy(terraform, None),
        (Some(wait), Some(_)) => StageState::WaitingForSource(wait),
        (None, Some(field)) => {
            let key = terraform.key();
            let message =
                format!("the `{field}` of {key} was edited, so another state would go; undo that");
            StageState::Blocked(cannot_destroy(Health::Stalled, &message))
        }
    }
}
