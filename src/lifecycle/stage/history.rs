//! Makes the entries of a claim's history.

use k8s_openapi::jiff::SignedDuration;

use super::origin::shown_triggers;
use super::plan_text::plan_summary;
use super::progress::has_applied_for_a_while;
use super::state::JudgedPlan;
use super::view::StageView;
use crate::api::{
    GivenApproval, HistoryAction, HistoryEntry, PREVIEWED_PLAN_PREFIX, PlanCause, PlanSummary,
    StagePhase,
};
use crate::base::identity::hash;
use crate::engine::{Approval, RunHistory, RunState, Terraform};
use crate::lifecycle::publication::{HistoryUpdate, Publication};

const MAX_RESOURCES_LISTED: usize = 10;
const MAX_APPROVALS_LISTED: usize = 5;
/// An apply that the engine made by itself is looked for in the history if it is this recent. A
/// restart therefore does not read the history of every claim.
const RECENT: SignedDuration = SignedDuration::from_mins(10);

fn entry(view: StageView, id: String, action: HistoryAction) -> HistoryEntry {
    let observed = view.snapshot.observed;
    HistoryEntry {
        id,
        stage: view.recorded.shown_name().to_owned(),
        action,
        at: view.snapshot.now,
        succeeded: None,
        claim_deleted: observed.is_deleted(),
        generation: observed.claim.metadata.generation.unwrap_or_default(),
        revision: view.record.spec().revision.clone(),
        package: view.recorded.package.clone(),
        plan: None,
        moved_from: None,
        approvals: Vec::new(),
    }
}

/// Returns the entry for a plan that is about to be applied.
pub fn apply_started(view: StageView, history: &RunHistory, judged: &JudgedPlan) -> HistoryEntry {
    let mut plan = plan_summary(view, judged.plan, judged.cause, &history.triggers);
    if let Some(resources) = plan
        .resources
        .as_mut()
        .filter(|it| it.len() > MAX_RESOURCES_LISTED)
    {
        *plan.omitted.get_or_insert(0) += resources.drain(MAX_RESOURCES_LISTED..).count();
    }
    let mut approvals = judged.approvals.found.clone();
    // One user may have approved many times, and must not push the others out of the list.
    approvals.sort_by_key(|it| (it.spec.approver.is_none(), &it.spec.approver));
    approvals.dedup_by_key(|it| &it.spec.approver);
    let approvals = approvals
        .iter()
        .take(MAX_APPROVALS_LISTED)
        .map(|it| GivenApproval {
            approver: it.spec.approver.clone(),
            comment: it.spec.comment.clone(),
            at: it.metadata.creation_timestamp.as_ref().map(|time| time.0),
            in_advance: it.spec.plan.starts_with(PREVIEWED_PLAN_PREFIX),
        });
    HistoryEntry {
        plan: Some(plan),
        approvals: approvals.collect(),
        ..entry(view, judged.plan.id.clone(), HistoryAction::Apply)
    }
}

/// Returns the id of the entry for a stage's destroy or retention. A stage that leaves again later
/// does so at another generation of the claim, or on another revision.
fn departure_id(view: StageView, action: HistoryAction) -> String {
    let (claim, revision) = (
        &view.snapshot.observed.claim.metadata,
        &view.record.spec().revision,
    );
    let when = (!view.snapshot.observed.is_deleted()).then_some((claim.generation, revision));
    hash(&[&format!("{action:?} {:?} {when:?}", claim.uid), view.name()])
}

/// Returns the entry for a destroy that is about to start, unless a destroy plan has its own.
pub fn destroy_started(view: StageView, terraform: &Terraform) -> Option<Publication> {
    let is_done = terraform.plans_destroy() && terraform.history().applied.is_some();
    let id = departure_id(view, HistoryAction::Destroy);
    (!is_done).then(|| HistoryUpdate::Add(entry(view, id, HistoryAction::Destroy)).into())
}

/// Returns the result of that destroy, once the stage has gone.
pub fn destroy_finished(view: StageView) -> Option<Publication> {
    let id = departure_id(view, HistoryAction::Destroy);
    let finish = HistoryUpdate::Finish {
        id,
        succeeded: true,
    };
    view.recorded.may_have_applied.then(|| finish.into())
}

/// Returns the entry for a stage that has gone and left its resources.
pub fn retained(view: StageView) -> Publication {
    HistoryUpdate::Add(HistoryEntry {
        succeeded: Some(true),
        ..entry(
            view,
            departure_id(view, HistoryAction::Retain),
            HistoryAction::Retain,
        )
    })
    .into()
}

/// Returns what the history learns from the object's last apply. This needs no rendering, so it also
/// works in the step in which an edit replaces the object's inputs.
///
/// An entry that waits on the object is written once its apply has a result or has gone on for a
/// while, and before any write that `is_written` announces could take it off the object.
pub fn note_results(
    view: StageView,
    terraform: &Terraform,
    is_written: bool,
) -> Option<Publication> {
    if terraform.approval == Approval::Automatic {
        return Some(HistoryUpdate::Add(automatic_apply(view, terraform)?).into());
    }
    let approved = terraform.approved_apply()?;
    let is_open = terraform.history().approved_apply.is_some() && terraform.is_unedited();
    let succeeded = match terraform.run_state {
        RunState::Applied { .. } if is_open => Some(true),
        RunState::Failed { .. } | RunState::Locked { .. } if is_open => Some(false),
        _ => None,
    };
    let published = &view.snapshot.observed.published;
    let is_added = |it: &HistoryEntry| {
        succeeded.is_some() && published.contains(&HistoryUpdate::Add(it.clone()).id())
    };
    let update = match approved.entry.filter(|it| !is_added(it)) {
        Some(entry) => {
            let can_wait =
                is_open && succeeded.is_none() && !is_written && !terraform.is_deleting();
            if can_wait && !has_applied_for_a_while(view.snapshot, terraform) {
                return None;
            }
            HistoryUpdate::Add(HistoryEntry {
                succeeded,
                ..*entry
            })
        }
        None => HistoryUpdate::Finish {
            id: approved.plan,
            succeeded: succeeded?,
        },
    };
    Some(update.into())
}

/// Returns the entry for an apply whose plan claimform has not read.
fn automatic_apply(view: StageView, terraform: &Terraform) -> Option<HistoryEntry> {
    let (at, succeeded) = terraform.apply_ended?;
    let shown = view
        .snapshot
        .shown_stage(view.recorded.shown_name())
        .map(|it| it.phase);
    let result = if succeeded {
        StagePhase::Ready
    } else {
        StagePhase::Failed
    };
    if shown == Some(result) && view.snapshot.now.duration_since(at) > RECENT {
        return None;
    }
    let cause = match shown {
        Some(StagePhase::Ready) => PlanCause::Drift,
        _ if view.recorded.has_resources => PlanCause::Update,
        _ => PlanCause::Create,
    };
    let triggers = shown_triggers(view, cause, &terraform.history().triggers);
    // The engine retries a failed apply every few seconds, and those count as one.
    let which = succeeded.then_some(at).ok_or(terraform.meta.generation);
    let id = hash(&[&format!("{:?} {which:?}", terraform.meta.uid)]);
    Some(HistoryEntry {
        at,
        succeeded: Some(succeeded),
        plan: Some(PlanSummary {
            triggers,
            ..PlanSummary::new(cause)
        }),
        ..entry(view, id, HistoryAction::Apply)
    })
}
