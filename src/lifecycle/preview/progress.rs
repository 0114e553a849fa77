//! Finds the stages of a claim to plan next. A stage is rendered with the planned outputs of those
//! before it, as it will be after the merge.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use super::change::{ClaimChange, Need, Sides};
use crate::api::{
    DeletionPolicy, JsonMap, ModulePackage, PlanReportSpec, PlanResult, RecordedStage, StageReport,
    Standing,
};
use crate::base::fault::Segment;
use crate::engine::DesiredStage;
use crate::lifecycle::claim::{
    adoptions, blueprint, builds_nothing, claim_blocked_by, missing_read, secret_key,
};
use crate::lifecycle::mask::Mask;
use crate::lifecycle::stage::{MAX_REPORT_BYTES, StageView, deletion_policy, unaccepted_move};
use crate::objects::shortened;
use crate::render::{Outcome, RenderedStage, Rendering};

/// The plans that have been made for one claim so far.
pub struct ClaimPreview {
    pub(super) planned: Vec<PlannedStage>,
    /// The sensitive outputs of those plans, which the claim's Secrets do not hold yet.
    pub(super) secrets: Vec<Value>,
    /// The bytes that are left in the claim's report.
    pub(super) room: usize,
}

/// One stage whose plan has been made, or has failed.
pub(super) struct PlannedStage {
    pub id: String,
    pub report: StageReport,
    /// The outputs for later stages. It is `None` if any that they use is not known.
    pub outputs: Option<JsonMap>,
}

/// What to do next for a claim.
pub enum Next {
    /// Plan these stages, in any order.
    Plan(Vec<PlanRequest>),
    Done(Box<PlanReportSpec>),
}

/// One stage to plan.
pub struct PlanRequest {
    /// The stage as it would run live.
    pub desired: DesiredStage,
    pub package: Arc<ModulePackage>,
    /// The stage would be removed, so this is a plan to destroy it.
    pub destroys: bool,
    /// The stage is known to have a state.
    pub has_state: bool,
}

impl Default for ClaimPreview {
    fn default() -> Self {
        Self {
            planned: Vec::new(),
            secrets: Vec::new(),
            room: MAX_REPORT_BYTES,
        }
    }
}

impl ClaimPreview {
    /// Returns the stages that can be planned now, or the claim's report if there are no more.
    pub fn next(&self, change: &ClaimChange, now: Timestamp) -> Result<Next, Need> {
        change.decide(now, |sides| {
            let observed = sides.snapshot.observed;
            let mut report = PlanReportSpec {
                claim_ref: observed.claim_ref(),
                revision: observed
                    .selected
                    .as_ref()
                    .and_then(|it| it.revision.clone()),
                stages: self.planned.iter().map(|it| it.report.clone()).collect(),
                ..PlanReportSpec::default()
            };
            let mut mask = Mask::default();
            self.secrets.iter().for_each(|secret| mask.add(secret));
            match self.render(sides) {
                Err(why) => report.not_planned = Some(shortened(&mask.apply(&why))),
                Ok((rendering, due)) => {
                    let due = due.iter().filter_map(|id| rendering.stage(id));
                    let mut requests: Vec<_> =
                        due.filter_map(|it| request(sides, it, false)).collect();
                    if requests.is_empty() {
                        report.stages.extend(unplanned(sides, &rendering, &mask));
                        self.add_removals(sides, &rendering, &mut requests, &mut report.stages);
                    }
                    if !requests.is_empty() {
                        return Next::Plan(requests);
                    }
                }
            }
            Next::Done(Box::new(report))
        })
    }

    fn find(&self, id: &str) -> Option<&PlannedStage> {
        self.planned.iter().find(|it| it.id == id)
    }

    /// Renders the proposed claim, and returns the ids of the stages that need a plan. Fails with the
    /// message that would stall the claim.
    pub(super) fn render<'s>(
        &self,
        sides: &Sides<'s>,
    ) -> Result<(Rendering<'s>, Vec<String>), String> {
        let Sides {
            snapshot, record, ..
        } = *sides;
        if builds_nothing(snapshot) {
            let why =
                "it has moved away, or is yet to be moved here; preview it where its state is";
            return Err(why.to_owned());
        }
        let is_claimed = snapshot.observed.standing() == Some(Standing::Claimed);
        let blueprint = blueprint(snapshot, is_claimed).map_err(|stall| stall.message)?;
        let (mut due, mut moved) = (Vec::new(), BTreeMap::new());
        let mut rendering = snapshot.render(blueprint, adoptions(snapshot, record), |desired| {
            if let Some(field) = unaccepted_move(snapshot, record, desired) {
                moved.insert(desired.stage.clone(), field);
                return None;
            }
            if let Some(planned) = self.find(&desired.stage) {
                return planned.outputs.clone();
            }
            let outputs = sides.settled_outputs(desired);
            due.extend(outputs.is_none().then(|| desired.stage.clone()));
            outputs
        });
        // These may use outputs that no stage does, and that are not known until the apply.
        if !self.planned.is_empty() {
            rendering
                .faults
                .retain(|fault| match fault.path.segments() {
                    [_, Segment::Key(field), ..] => {
                        field != "status" && field != "connectionSecret"
                    }
                    _ => true,
                });
        }
        let stall = secret_key(snapshot, &rendering)
            .or_else(|| claim_blocked_by(snapshot, record, &rendering, &moved));
        stall.map_or(Ok((rendering, due)), |stall| Err(stall.message))
    }

    /// Adds a request or a report for each stage that the claim would lose.
    fn add_removals(
        &self,
        sides: &Sides,
        rendering: &Rendering,
        requests: &mut Vec<PlanRequest>,
        reports: &mut Vec<StageReport>,
    ) {
        let may_stay = |name: &str| {
            let awaits_keys = |it: &RenderedStage| {
                it.is_unexpanded() && matches!(it.outcome, Outcome::Waiting(_))
            };
            rendering
                .stage(name)
                .is_some_and(|it| !matches!(it.outcome, Outcome::Skipped))
                || rendering.declared(name).is_some_and(awaits_keys)
        };
        for recorded in &sides.record.spec().stages {
            if recorded.departure.is_some()
                || may_stay(&recorded.name)
                || self.find(&recorded.name).is_some()
            {
                continue;
            }
            let view = StageView {
                snapshot: sides.snapshot,
                record: sides.record,
                recorded,
                rendering: Some(rendering),
                is_leaving: true,
            };
            let today = sides.current.and_then(|(_, it)| it.stage(&recorded.name));
            let (result, message) = match deletion_policy(view) {
                Ok(DeletionPolicy::Retain) => (PlanResult::Retained, None),
                Err(stall) => (PlanResult::NotPlanned, Some(stall.message)),
                Ok(_) if let Some(request) = today.and_then(|it| request(sides, it, true)) => {
                    requests.push(request);
                    continue;
                }
                Ok(_) => {
                    let why = "it would be destroyed, and its present inputs cannot be rendered";
                    (PlanResult::NotPlanned, Some(why.to_owned()))
                }
            };
            reports.push(StageReport {
                stage: recorded.shown_name().to_owned(),
                package: recorded.package.clone(),
                result,
                message,
                ..StageReport::default()
            });
        }
    }
}

fn request(sides: &Sides, rendered: &RenderedStage, destroys: bool) -> Option<PlanRequest> {
    let desired = rendered.desired()?.clone();
    let is_used = |it: &RecordedStage| {
        it.may_have_applied || (it.observe_only && desired.state().difference(&it.state).is_none())
    };
    Some(PlanRequest {
        has_state: desired.adopted || sides.record.stage(&rendered.id).is_some_and(is_used),
        package: Arc::clone(&rendered.code.package),
        desired,
        destroys,
    })
}

/// Returns a report for each stage whose inputs are not known.
fn unplanned(sides: &Sides, rendering: &Rendering, mask: &Mask) -> Vec<StageReport> {
    let reports = rendering.stages.iter().filter_map(|stage| {
        let Outcome::Waiting(awaited) = &stage.outcome else {
            return None;
        };
        let awaits_a_read = awaited.iter().any(|it| it.starts_with("reads."));
        let awaited: Vec<_> = awaited.iter().map(String::as_str).collect();
        let message = match missing_read(sides.snapshot, rendering).filter(|_| awaits_a_read) {
            Some(wait) => shortened(&mask.apply(&wait.message)),
            None => format!(
                "it needs outputs of {} that are not known until that is applied",
                awaited.join(" and ")
            ),
        };
        Some(StageReport {
            stage: stage.name.clone(),
            package: stage.code.package.name_any(),
            message: Some(message),
            ..StageReport::default()
        })
    });
    reports.collect()
}
