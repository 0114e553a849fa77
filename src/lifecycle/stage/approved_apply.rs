//! Follows the apply of one approved plan to its end. This needs no rendering, so it also works
//! while the claim is stalled or paused.

use std::sync::Arc;

use super::approvals::use_approvals;
use super::view::StageView;
use crate::engine::{Applied, Command, Failed, Moment, RunHistory, RunState, Terraform};
use crate::lifecycle::action::Action;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::shortened;

/// Returns the object's history with the result of its approved apply, once that has ended.
pub fn apply_result(view: StageView, terraform: &Terraform) -> Option<RunHistory> {
    let mut history = terraform.history();
    let approved = history.approved_apply.take();
    // An object that was restored from a backup or edited would make a new plan and apply it
    // unjudged, so its apply is ended at once.
    let Some(approved) = approved.filter(|_| terraform.is_unedited()) else {
        return Some(history);
    };
    let at = Some(Moment::of(view.snapshot.now));
    match terraform.run_state {
        RunState::Applied { has_outputs } => {
            history.applied = Some(Applied {
                has_outputs,
                made_resources: approved.leaves_resources,
                at,
            });
            (history.failed, history.drifted, history.vanished) = (None, false, false);
        }
        RunState::Failed { .. } | RunState::Locked { .. } => {
            let count = history.failed.map_or(0, |it| it.count).saturating_add(1);
            let message = shortened(&view.describe(terraform, "failed").message);
            history.failed = Some(Failed { count, at, message });
        }
        // If the engine stopped just after the apply, it will not report by itself.
        _ if terraform.has_applied_its_plan
            && view.snapshot.stuck_since(terraform.changed_at()).is_some() => {}
        _ => return None,
    }
    Some(history)
}

/// Returns the actions that mark the plan's approvals as used, and end the apply if it has a result.
pub fn follow_apply(
    snapshot: &Snapshot,
    terraform: &Arc<Terraform>,
    result: Option<RunHistory>,
) -> Vec<Action> {
    let approved = terraform
        .history()
        .approved_apply
        .filter(|_| terraform.is_unedited());
    let mut actions = approved.map_or_else(Vec::new, |it| use_approvals(snapshot, &it.plan));
    actions.extend(result.map(|history| Action::engine(terraform, Command::EndApply(history))));
    actions
}
