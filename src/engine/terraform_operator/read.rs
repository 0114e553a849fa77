//! Reads one of terraform-operator's objects.

use k8s_openapi::jiff::Timestamp;
use kube::core::DynamicObject;

use super::job::Job;
use super::order::Order;
use super::report::{Failure, Outcome, Report};
use crate::api::{Engine, Retry};
use crate::base::identity::hash;
use crate::engine::history::{Failed, Moment, RunHistory};
use crate::engine::mode::Approval;
use crate::engine::object::terraform::Terraform;
use crate::engine::run_state::{LastApply, RunState};
use crate::engine::run_under_way::{PATIENCE_WHILE_STARTING, RunUnderWay, RunnerProblem};
use crate::engine::stage::wrapper::InstalledWrapper;

const DIED: &str = "its task's pod ended without a report. It may have been killed, or its image may \
                    be wrong, and the pod's log tells the platform team which";
const CALLED_OFF: &str = "its task was stopped before it began";

/// What the operator says of the first pod of the present generation, which does all of the work.
enum Pod {
    NotStarted,
    Started,
    /// It has failed, which a task that has made its report never does. The time is that of its start,
    /// because the operator keeps moving that of its end.
    Died(Option<Timestamp>),
}

impl Pod {
    fn of(object: &DynamicObject) -> Self {
        let stage = &object.data["status"]["stage"];
        let is_first = stage["podType"]
            .as_str()
            .is_some_and(|it| it.starts_with("setup"));
        match stage["state"].as_str() {
            _ if stage["generation"].as_i64() != object.metadata.generation => Self::NotStarted,
            Some("failed") if is_first => {
                Self::Died(stage["startTime"].as_str().and_then(|it| it.parse().ok()))
            }
            Some("Running" | "complete") => Self::Started,
            _ if is_first => Self::NotStarted,
            _ => Self::Started,
        }
    }
}

/// Returns whether the operator is still going through the pods of the present generation.
fn has_pods_to_come(object: &DynamicObject) -> bool {
    let stage = &object.data["status"]["stage"];
    stage["generation"].as_i64() == object.metadata.generation
        && stage["podType"].as_str().is_some_and(|it| !it.is_empty())
        && stage["state"] != "failed"
}

/// Reads the object. `earlier` is the last view of the object of this name.
pub fn read(object: &DynamicObject, earlier: Option<&Terraform>) -> Terraform {
    let (meta, spec) = (&object.metadata, &object.data["spec"]);
    let (job, order) = (Job::of(spec).unwrap_or_default(), Order::of(meta));
    let (mut report, pod) = (Report::on(meta), Pod::of(object));
    let generation = meta.generation.unwrap_or_default();
    let has_ended = |it: &Report| it.generation == generation && it.outcome != Outcome::Applying;
    // The apply of an earlier generation may still be running, and only a later task can tell.
    let mut is_applying = report.outcome == Outcome::Applying;
    if let Pod::Died(at) = pod
        && !has_ended(&report)
    {
        let is_its_apply = is_applying && report.generation == generation;
        if is_its_apply {
            report.interrupt();
            is_applying = false;
        }
        let failure = Failure::read(DIED, is_its_apply || order.apply.is_some());
        report = report.then(generation, Outcome::Failed(failure), at.unwrap_or_default());
    }
    let has_ended = has_ended(&report);
    let run_state = run_state(&report, &order, generation);
    let has_failed = matches!(run_state, RunState::Failed { .. } | RunState::Locked { .. });

    let deleted_at = meta.deletion_timestamp.as_ref().map(|it| it.0);
    let suspended = order.suspended || (deleted_at.is_some() && !order.destroys_on_deletion);
    let asked_at = order.at.map(Moment::time).max(deleted_at);
    let checked_at = report.checked_at.map(Moment::time);
    let apply = report.last_apply.as_ref();
    let unrun = Terraform::with_spec(Engine::TerraformOperator, meta.clone(), &job.spec);
    let failed = Failed {
        count: order
            .retries
            .as_ref()
            .map_or(0, |it| it.0)
            .saturating_add(has_ended.into()),
        at: report.at.filter(|_| has_ended),
        message: String::new(),
    };
    Terraform {
        source: job.package.source,
        wrapper: InstalledWrapper {
            image: spec["images"]["setup"]["image"].as_str().map(Box::from),
            needs_state_from: None,
        },
        approval: order
            .apply
            .as_ref()
            .map_or(Approval::Withheld, |_| Approval::SavedPlan),
        destroys_on_deletion: order.destroys_on_deletion,
        suspended,
        run_under_way: (!has_ended && !suspended).then(|| RunUnderWay {
            since: order
                .waits_since
                .map(Moment::time)
                .or(asked_at)
                .unwrap_or_default(),
            has_had_a_pod: !matches!(pod, Pod::NotStarted) || report.generation == generation,
            is_dropped: false,
        }),
        retry: (has_failed && order.apply.is_none()).then(|| Retry {
            attempt: failed.count,
            next_at: failed.next_try(unrun.retry_interval, unrun.interval()),
        }),
        run_state,
        has_ever_applied: apply.is_some(),
        has_ever_succeeded: report.has_ever_succeeded,
        applying_since: apply.filter(|_| is_applying).map(|it| it.since.time()),
        last_apply: match apply {
            _ if is_applying => LastApply::Running,
            Some(apply) if apply.is_interrupted => LastApply::Interrupted {
                id: hash(&[&format!("{:?} {}", meta.uid, apply.number)]),
            },
            _ => LastApply::Ended,
        },
        planned_at: report.planned_at.map(Moment::time),
        never_planned: report.planned_at.is_none(),
        checked_at,
        is_unlocking: order.unlock.is_some() && !has_ended && !suspended,
        open_check: RunHistory::of(meta).open_check(checked_at),
        is_observed: has_ended,
        is_finishing: has_ended && has_pods_to_come(object),
        is_retried: has_failed,
        reported_at: report.at.map(Moment::time).max(asked_at),
        ..unrun
    }
    .sharing_with(
        earlier.filter(|it| (&it.meta.uid, it.meta.generation) == (&meta.uid, meta.generation)),
    )
}

fn run_state(report: &Report, order: &Order, generation: i64) -> RunState {
    let failed = |failure: &Failure| match &failure.lock {
        Some(lock) => RunState::Locked {
            lock: Box::new(lock.clone()),
        },
        None => RunState::Failed {
            error: Box::new(failure.error.clone()),
            in_apply: failure.in_apply,
        },
    };
    let outcome = Some(&report.outcome).filter(|_| report.generation == generation);
    match (outcome, &order.retries, order.apply.is_some()) {
        (Some(Outcome::Failed(failure)), ..) | (None, Some((_, failure)), _) => failed(failure),
        (Some(Outcome::Applying | Outcome::Destroyed), ..) | (None, None, true) => {
            RunState::Applying
        }
        (None, None, false) => RunState::Planning,
        (Some(&Outcome::Applied { has_outputs }), ..) => RunState::Applied { has_outputs },
        (Some(_), _, true) => failed(&Failure::read(CALLED_OFF, true)),
        (Some(Outcome::Skipped), ..) => RunState::NeedsReplan,
        (
            Some(&Outcome::Planned {
                has_changes: false,
                has_outputs,
            }),
            ..,
        ) => RunState::Applied { has_outputs },
        (Some(&Outcome::Planned { has_outputs, .. }), ..) => RunState::PlanReady {
            has_outputs: Some(has_outputs),
        },
    }
}

/// Returns the problem of a run whose pod has not started.
pub fn pod_problem(terraform: &Terraform) -> Option<RunnerProblem> {
    // A pod may have to wait for the volume until an earlier apply has ended.
    let run = terraform
        .run_under_way
        .filter(|it| !it.has_had_a_pod && terraform.applying_since.is_none())?;
    let object = terraform.key();
    Some(RunnerProblem {
        since: run.since,
        patience: PATIENCE_WHILE_STARTING,
        message: format!(
            "its task's pod has not started. The task image, a missing volume or Secret, Pod Security \
             or a stopped terraform-operator can be why, and the run goes on once the platform team \
             has removed the cause. They can find it with: kubectl get events -n {} | grep {:.54}",
            object.namespace, object.name
        ),
    })
}
