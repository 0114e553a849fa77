//! Turns the run of one previewed stage into its report.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;

use super::change::{ClaimChange, Need, Sides};
use super::progress::{ClaimPreview, PlanRequest, PlannedStage};
use crate::api::{ApprovalCount, PlanCause, PlanResult, RecordedStage, StageReport};
use crate::engine::{DesiredStage, Mode, RunHistory, RunState, Terraform};
use crate::lifecycle::mask::{Mask, without_values};
use crate::lifecycle::run_mask::run_mask;
use crate::lifecycle::secrets::plans_may_expose;
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::{
    ReportBuilder, StageView, compare, history_of_new_inputs, is_unjudged, judge,
    missing_prerequisite, plan_summary, previewed_id, runner_problem,
};
use crate::objects::shortened;
use crate::plan::{Details, Plan, Summary};
use crate::render::Verdict;

/// A preview's object whose run is over.
pub struct EndedRun {
    pub terraform: Arc<Terraform>,
    /// Its plan, unless the run failed.
    pub plan: Option<(Plan, Details)>,
}

/// Returns why a stage that is set up for a preview cannot start, if something that it needs is missing.
pub fn why_it_cannot_run(
    change: &ClaimChange,
    stage: &DesiredStage,
    now: Timestamp,
) -> Result<Option<String>, Need> {
    change.decide(now, |sides| {
        missing_prerequisite(sides.snapshot, stage).map(|it| it.message)
    })
}

/// Returns whether there is no point in waiting longer for a preview's object.
pub fn has_ended(change: &ClaimChange, terraform: &Terraform, now: Timestamp) -> bool {
    let is_running = matches!(terraform.run_state, RunState::Planning | RunState::NoSource);
    !is_running || runner_problem(&Snapshot::new(&change.proposed, now), terraform).is_some()
}

impl ClaimPreview {
    /// Adds the result of one request. An error in `run` says why nothing was run.
    pub fn add(
        &mut self,
        change: &ClaimChange,
        request: &PlanRequest,
        run: Result<&EndedRun, &str>,
        now: Timestamp,
    ) -> Result<(), Need> {
        let (planned, room) = change.decide(now, |sides| self.report(sides, request, run))?;
        if let Ok(EndedRun {
            plan: Some((_, details)),
            ..
        }) = run
        {
            let declared = request.package.spec.modules.get(&request.desired.module);
            let is_plain = |name: &str| {
                declared
                    .and_then(|it| it.outputs.get(name))
                    .is_some_and(|it| !it.sensitive)
            };
            let sensitive = details
                .planned_outputs
                .iter()
                .filter(|(name, _)| !is_plain(name));
            self.secrets
                .extend(sensitive.map(|(_, value)| value.clone()));
        }
        self.planned.push(planned);
        self.room = room;
        Ok(())
    }

    /// Returns the stage's report, and the room that is left afterwards.
    fn report(
        &self,
        sides: &Sides,
        request: &PlanRequest,
        run: Result<&EndedRun, &str>,
    ) -> (PlannedStage, usize) {
        let desired = &request.desired;
        let mut planned = PlannedStage {
            id: desired.stage.clone(),
            report: StageReport {
                stage: desired.shown_stage.clone(),
                package: request.package.name_any(),
                ..StageReport::default()
            },
            outputs: None,
        };
        let (rendering, run) = match (self.render(sides), run) {
            (Ok((rendering, _)), Ok(run)) => (rendering, run),
            (_, run) => {
                let why = run.err().unwrap_or("the claim cannot be rendered");
                planned.report.message = Some(shortened(why));
                return (planned, self.room);
            }
        };
        let stored = sides.record.stage(&desired.stage).cloned();
        let recorded = &RecordedStage {
            renamed_to: Some(desired.shown_stage.clone()),
            namespace: desired.namespace.clone(),
            object: desired.name.clone(),
            ..stored.unwrap_or_else(|| RecordedStage::named(&desired.stage))
        };
        let view = StageView {
            snapshot: sides.snapshot,
            record: sides.record,
            recorded,
            rendering: Some(&rendering),
            is_leaving: request.destroys,
        };
        let mask = self.mask(view, desired, &run.terraform);
        let (plan, summary, details) = match readable_plan(view, run, mask.as_ref().ok()) {
            Ok(found) => found,
            Err(why) => {
                planned.report.message = Some(shortened(&why));
                return (planned, self.room);
            }
        };
        let is_passed_on = |output: &String| {
            let name = view.rendered().map_or("", |it| &it.stage.name);
            rendering.blueprint.passes_on(name, output)
        };
        planned.outputs = (!details.unknown_outputs.iter().any(is_passed_on))
            .then(|| details.planned_outputs.clone());
        if matches!(run.terraform.run_state, RunState::Applied { .. }) {
            planned.report.result = PlanResult::NoChanges;
            return (planned, self.room);
        }
        describe(view, (plan, summary, details), &mut planned.report);
        let mut builder =
            ReportBuilder::new(sides.snapshot.observed, mask, Some(details), self.room);
        planned.report = builder.fill(planned.report, plan);
        (planned, builder.room)
    }

    /// Returns a mask of the secrets that the preview's runner had, and those that the state may hold.
    fn mask(
        &self,
        view: StageView,
        desired: &DesiredStage,
        terraform: &Terraform,
    ) -> Result<Mask, &'static str> {
        let live = view.snapshot.own_terraform(&desired.key());
        let live = live.iter().flat_map(|it| &it.named_secrets);
        let secrets: Vec<_> = terraform
            .named_secrets
            .iter()
            .chain(live)
            .cloned()
            .collect();
        let mut mask = run_mask(view.snapshot, &secrets)?;
        let files = desired
            .files
            .values()
            .filter(|it| it.sensitive)
            .map(|it| it.text.as_str().into());
        for secret in desired
            .sensitive_vars
            .values()
            .chain(&self.secrets)
            .cloned()
            .chain(files)
        {
            mask.add_as(&secret, plans_may_expose(view.snapshot.observed));
        }
        Ok(mask)
    }
}

/// Returns the plan of a run, or why it has none that can be shown.
fn readable_plan<'r>(
    view: StageView,
    run: &'r EndedRun,
    mask: Option<&Mask>,
) -> Result<(&'r Plan, &'r Summary, &'r Details), String> {
    let Some((plan, details)) = &run.plan else {
        if let Some(problem) = runner_problem(view.snapshot, &run.terraform) {
            return Err(problem.message);
        }
        let redact = |text: &str| match mask {
            Some(mask) if plans_may_expose(view.snapshot.observed) => {
                mask.apply(&without_values(text))
            }
            Some(mask) => mask.apply(text),
            None => "***".to_owned(),
        };
        return Err(view
            .failure(&run.terraform, &redact)
            .unwrap_or_else(|| "its run ended without a plan".to_owned()));
    };
    let summary = plan
        .summary
        .as_ref()
        .map_err(|why| format!("its plan cannot be read, as {why}"))?;
    if view.recorded.expects_resources() && !summary.had_state {
        return Err("it has had resources, and the preview found its state empty".to_owned());
    }
    Ok((plan, summary, details))
}

/// Fills in the plan's summary, and what the rules would make of it.
fn describe(
    view: StageView,
    (plan, summary, details): (&Plan, &Summary, &Details),
    report: &mut StageReport,
) {
    let desired = view.rendered().and_then(|it| it.desired());
    let history = desired.map_or_else(RunHistory::default, |desired| {
        match compare(view.snapshot, view.record, desired).current() {
            Some(same_inputs) => same_inputs.history(),
            None => {
                history_of_new_inputs(view, desired, view.snapshot.own_terraform(&desired.key()))
            }
        }
    });
    let cause = match summary.had_state {
        _ if view.is_leaving => PlanCause::Remove,
        true if history.applied.is_some() => PlanCause::Drift,
        true => PlanCause::Update,
        false => PlanCause::Create,
    };
    let mut shown = plan_summary(view, plan, cause, &history.triggers);
    let (result, message) = match judge(view, plan, cause, &|| Some(details)) {
        _ if desired.is_some_and(|it| it.mode == Mode::PlanOnly) => (PlanResult::Observed, None),
        _ if is_unjudged(view) => (PlanResult::Automatic, None),
        Verdict::Apply => (PlanResult::Automatic, None),
        Verdict::Wait(warning) => (PlanResult::NeedsApproval, warning),
        Verdict::Deny(why) => (PlanResult::Denied, Some(why)),
    };
    if result == PlanResult::NeedsApproval && message.is_none() && cause != PlanCause::Drift {
        shown.id = previewed_id(view, plan);
        let required = view
            .rendering
            .map(|it| it.blueprint.required_approvals)
            .filter(|it| *it > 1);
        shown.approvals = required.map(|required| ApprovalCount { given: 0, required });
    }
    report.message = message.map(|it| shortened(&view.snapshot.mask().apply(&it)));
    (report.result, report.plan) = (result, Some(shown));
}
