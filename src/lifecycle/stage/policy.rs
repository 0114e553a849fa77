//! Decides whether a stage that is leaving is destroyed or retained.

use super::review::why_unreviewed;
use super::view::StageView;
use crate::api::{DeletionPolicy, Departure, Reason, labels};
use crate::base::identity::{are_siblings, split_key};
use crate::engine::StateLocation;
use crate::lifecycle::readers;
use crate::objects::{Health, Readiness};
use crate::render::policy_without_compiling;

/// Returns the most careful policy of the record, the Composition and the claim, or `Retain` if
/// anything makes a destroy unsafe. Fails with a stall if the claim's annotation is not understood.
pub fn deletion_policy(view: StageView) -> Result<DeletionPolicy, Readiness> {
    let (stage, observed) = (view.recorded, view.snapshot.observed);
    if !stage.may_have_applied {
        return Ok(DeletionPolicy::Retain);
    }
    let policies = [
        view.rendering
            .and_then(|it| it.deletion_policy(&stage.name)),
        latest_policy(view),
        // Nobody could call off the destroy of a claim that has gone.
        observed.is_gone.then_some(DeletionPolicy::Approve),
    ];
    let policy = policies
        .into_iter()
        .flatten()
        .fold(stage.deletion_policy, Ord::max);
    let declared = view.rendering.and_then(|it| it.declared(&stage.name));
    if stage.observe_only
        || declared.is_some_and(|declared| declared.stage.observe_only)
        || stage.state_lost
        || observed.live.crd_is_deleted
        || later_stage_was_retained(view)
        || forced_retention(view).is_some()
    {
        return Ok(DeletionPolicy::Retain);
    }
    if let Some(chosen) = chosen_policy(view) {
        return Ok(chosen);
    }
    let wish = labels::annotation(&observed.claim.metadata, labels::DELETION_POLICY);
    match wish.map_or(Ok(policy), str::parse) {
        Ok(wish) => Ok(policy.max(wish)),
        Err(_) if policy == DeletionPolicy::Retain => Ok(policy),
        Err(_) => {
            let message = format!(
                "the annotation {} is not understood, so nothing is destroyed; set it to \
                 `Retain` or `Approve`, or remove it",
                labels::DELETION_POLICY
            );
            Err(Health::Stalled.because(Reason::InvalidDeletionPolicy, message))
        }
    }
}

/// Returns whether the stage is leaving under the policy `Approve`.
pub fn needs_approval_to_leave(view: StageView) -> bool {
    view.is_leaving && matches!(deletion_policy(view), Ok(DeletionPolicy::Approve))
}

/// Returns the policy that the platform team has chosen for a claim that has gone.
fn chosen_policy(view: StageView) -> Option<DeletionPolicy> {
    let observed = view.snapshot.observed;
    observed
        .record
        .as_ref()
        .filter(|_| observed.is_gone)?
        .chosen_policy()
}

/// Returns why the stage is retained whatever its policy, in words for the claim's author.
pub fn forced_retention(view: StageView) -> Option<String> {
    let observed = view.snapshot.observed;
    if let Some(why) = StateLocation(view.recorded.state.clone()).why_not_destroyable() {
        return Some(why.to_owned());
    }
    // The second of these also covers a rollback, which deletes the claim that a move has made.
    let claim = &observed.claim.metadata;
    let mut marks = [labels::MOVED_TO, labels::MOVED_FROM].into_iter();
    let mark = marks.find(|it| labels::annotation(claim, it).is_some());
    let mark = mark.or(labels::is_protected(claim).then_some(labels::PROTECTED));
    if let Some(mark) = mark.filter(|_| observed.is_deleted()) {
        return Some(format!("it was marked with {mark}"));
    }
    if observed.is_asked_for && observed.is_deleted() && !observed.is_gone {
        return Some("another claim in its namespace asks to take it over".to_owned());
    }
    // Deleting the claim is how one backs out of an import or a move whose plan looks wrong.
    if chosen_policy(view).is_none()
        && why_unreviewed(view.snapshot, view.record, Some(view.recorded)).is_some()
    {
        return Some("no plan had been accepted since a move, an import or an adoption".to_owned());
    }
    // A destroy that has started is not cancelled for a reader that came too late.
    readers::reason_to_retain(observed)
        .filter(|_| view.recorded.departure != Some(Departure::Destroying))
}

/// Returns the policy in the Composition as it is now, which the claim may not be served yet.
fn latest_policy(view: StageView) -> Option<DeletionPolicy> {
    let spec = &view.snapshot.live_composition()?.spec;
    let (first_name, _) = split_key(view.name());
    let declared = spec.stages.iter().find(|it| it.first_name() == first_name);
    if declared.is_some_and(|declared| declared.observe_only) {
        return Some(DeletionPolicy::Retain);
    }
    let own = declared.and_then(|declared| declared.deletion_policy.as_ref());
    policy_without_compiling(
        own.unwrap_or(&spec.deletion_policy),
        &spec.claim,
        &view.snapshot.observed.subject(),
    )
}

/// Returns whether a later stage was retained against its own policy. That stage may depend on
/// this one, and nobody chose to destroy what it needs.
fn later_stage_was_retained(view: StageView) -> bool {
    let stages = view.record.spec().stages.iter();
    stages.skip_while(|it| it.name != view.name()).any(|later| {
        !are_siblings(&later.name, view.name())
            && later.departure == Some(Departure::Retained)
            && later.deletion_policy != DeletionPolicy::Retain
    })
}
