//! Finds the approvals that cover a plan, and counts the people who gave them.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use k8s_openapi::jiff::SignedDuration;

use super::view::StageView;
use crate::api::{ApprovalCount, PREVIEWED_PLAN_PREFIX, PlanApproval};
use crate::base::identity::hash;
use crate::lifecycle::action::Action;
use crate::lifecycle::snapshot::Snapshot;
use crate::plan::Plan;

/// The approvals of one plan.
#[derive(Default)]
pub struct Approvals<'v> {
    pub found: Vec<&'v PlanApproval>,
    required: usize,
}

impl<'v> Approvals<'v> {
    /// Finds the unexpired approvals of the plan. No two plans share an id, which is what keeps one
    /// from being used twice. Those given `in_advance` count too if that is true.
    pub fn of(view: StageView<'v>, plan: &Plan, in_advance: bool) -> Self {
        let snapshot = view.snapshot;
        let previewed = LazyCell::new(|| previewed_id(view, plan).filter(|_| in_advance));
        let found = snapshot.approvals(|approval| {
            let id = &approval.spec.plan;
            let covers = match approval.bound_plan() {
                Some(bound) => bound == plan.id,
                None if id.starts_with(PREVIEWED_PLAN_PREFIX) => previewed.as_ref() == Some(id),
                None => *id == plan.id,
            };
            covers
                && approval
                    .expiry()
                    .is_none_or(|it| !snapshot.has_elapsed(it, SignedDuration::ZERO))
        });
        let blueprint = view.rendering.map(|it| it.blueprint);
        Self {
            found,
            required: blueprint.map_or(1, |it| it.required_approvals),
        }
    }

    /// Returns how many different users have approved, if more than one must.
    pub fn count(&self) -> Option<ApprovalCount> {
        let names: BTreeSet<_> = self
            .found
            .iter()
            .filter_map(|it| it.spec.approver.as_ref())
            .collect();
        (self.required > 1).then_some(ApprovalCount {
            given: names.len(),
            required: self.required,
        })
    }

    /// Returns whether the plan may be applied.
    pub fn are_enough(&self) -> bool {
        self.count()
            .map_or(!self.found.is_empty(), |it| it.given >= it.required)
    }

    /// Returns the actions that use them up, for the step that applies the plan with this id.
    pub fn use_up(&self, plan: &str) -> Vec<Action> {
        let mut actions = Vec::new();
        for approval in &self.found {
            let meta = &approval.metadata;
            if approval.spec.plan != plan && approval.bound_plan().is_none() {
                actions.push(Action::BindApproval(meta.clone(), plan.to_owned()));
            }
            actions.push(Action::UseApproval(meta.clone(), plan.to_owned()));
        }
        actions
    }
}

/// Returns the actions that mark the approvals of a plan that is being applied as used.
pub fn use_approvals(snapshot: &Snapshot, plan: &str) -> Vec<Action> {
    let approvals = snapshot.approvals(|it| it.bound_plan().unwrap_or(&it.spec.plan) == plan);
    let approvals = approvals.into_iter();
    approvals
        .map(|it| Action::UseApproval(it.metadata.clone(), plan.to_owned()))
        .collect()
}

/// Returns the id under which a preview shows this plan. It is a hash of the stage, its inputs and the
/// plan's shape, so the live plan after the merge has the same one.
///
/// The claim's author sees the id, and must not be able to test guesses of a secret against it. So
/// secrets count only together with the UID of the stage's object. A plan for an empty state may have
/// no object yet, and destroys nothing, so there they are left out.
pub fn previewed_id(view: StageView, plan: &Plan) -> Option<String> {
    let summary = plan.summary.as_ref().ok()?;
    let uid = if summary.had_state {
        view.snapshot
            .own_terraform(&view.recorded.key())?
            .meta
            .uid
            .as_deref()?
    } else {
        ""
    };
    let inputs = if view.is_leaving {
        // A destroy has no inputs of its own, so it is tied to the change that leads to it.
        let observed = view.snapshot.observed;
        let mut spec = observed.claim.data["spec"].clone();
        spec.sort_all_objects();
        format!("destroy {:?} {spec}", observed.selected.as_ref()?.revision)
    } else {
        view.rendered()?.desired()?.fingerprint(summary.had_state)
    };
    let claim = view.snapshot.owner.identity.id();
    let id = hash(&[claim, view.name(), uid, &inputs, view.shape(summary)]);
    Some(format!("{PREVIEWED_PLAN_PREFIX}{id}"))
}
