//! The decision for one stage, and the progress that it shows while runs come and go.

use k8s_openapi::jiff::SignedDuration;

use super::state::Run;
use super::view::StageView;
use crate::api::{PlanSummary, Reason, Retry, StagePhase};
use crate::engine::wrapper::Refusal;
use crate::engine::{Approval, RunState, Terraform};
use crate::lifecycle::action::{Action, Changes};
use crate::lifecycle::publication::Publication;
use crate::lifecycle::record::StageChange;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Health, Readiness};

/// An apply that nobody has waited for, and that ends sooner than this, shows only by its result.
/// That saves a write of the claim's status, and one of its history.
const BRIEF_APPLY: SignedDuration = SignedDuration::from_secs(5);
/// One that has not begun by this long after its approval is shown too.
const BRIEF_WAIT: SignedDuration = SignedDuration::from_mins(1);

/// Returns whether the object's apply has been running, or waiting to, for long enough to be shown.
pub fn has_applied_for_a_while(snapshot: &Snapshot, terraform: &Terraform) -> bool {
    match terraform.applying_since {
        Some(since) => snapshot.has_elapsed(since, BRIEF_APPLY),
        None => {
            (terraform.changed_at()).is_some_and(|since| snapshot.has_elapsed(since, BRIEF_WAIT))
        }
    }
}

/// What to show of one stage, and what to change for it.
pub struct StageDecision {
    /// The name of the state that it was decided in, which `decide` fills in.
    pub state: &'static str,
    pub phase: StagePhase,
    pub readiness: Readiness,
    pub plan: Option<PlanSummary>,
    pub retry: Option<Retry>,
    pub changes: Changes,
}

impl StageDecision {
    /// Returns a decision that changes nothing.
    pub fn new(phase: StagePhase, readiness: Readiness) -> Self {
        Self {
            state: "",
            phase,
            readiness,
            plan: None,
            retry: None,
            changes: Changes::default(),
        }
    }

    /// Shows the stage as ready.
    pub fn ready() -> Self {
        Self::new(StagePhase::Ready, Health::Ready.because(Reason::Ready, ""))
    }

    /// Shows the stage as ready, with a difference that is not being repaired.
    pub fn drifted(message: &str) -> Self {
        Self::new(
            StagePhase::Drifted,
            Health::Drifted.because(Reason::Drifted, message),
        )
    }

    /// Shows the stage as waiting, or as failed if what it waits for is a failure.
    pub fn waiting(readiness: Readiness) -> Self {
        if readiness.health >= Health::Failing {
            Self::new(StagePhase::Failed, readiness)
        } else {
            Self::new(StagePhase::Waiting, readiness)
        }
    }

    /// Shows the stage as waiting for work that is under way.
    pub fn working(message: &str) -> Self {
        Self::waiting(Health::Working.because(Reason::Progressing, message))
    }

    /// Shows that the object is planning or applying, or why it is not getting on with that.
    pub fn running(view: StageView, terraform: &Terraform, phase: StagePhase) -> Self {
        let doing = match phase {
            StagePhase::Applying => "applying",
            _ => "planning",
        };
        let mut decision = Self::new(phase, view.describe(terraform, doing));
        let shown = view.snapshot.shown_stage(view.recorded.shown_name());
        if phase == StagePhase::Applying
            && decision.readiness.health == Health::Working
            && shown.is_some_and(|it| it.phase == StagePhase::Planning)
            && !has_applied_for_a_while(view.snapshot, terraform)
        {
            decision = Self::new(StagePhase::Planning, view.describe(terraform, "planning"));
        }
        Self {
            retry: terraform.retry,
            ..decision
        }
    }

    /// Adds these actions.
    pub fn with(mut self, actions: impl IntoIterator<Item = Action>) -> Self {
        self.changes.actions.extend(actions);
        self
    }

    /// Adds these publications.
    pub fn publishing(mut self, publications: impl IntoIterator<Item = Publication>) -> Self {
        self.changes.publications.extend(publications);
        self
    }

    /// Adds a change to the stage's record.
    pub fn recording(mut self, view: StageView, change: StageChange) -> Self {
        self.changes.record(view.name(), change);
        self
    }

    /// Puts these changes ahead of the decision's own.
    pub fn after(mut self, mut earlier: Changes) -> Self {
        earlier.append(self.changes);
        self.changes = earlier;
        self
    }
}

/// Shows the result of the stage's last run, which stands until another has ended. If there is no
/// result yet, it shows `phase`.
pub fn last_result(view: StageView, run: &Run, phase: StagePhase) -> StageDecision {
    let (terraform, history) = (run.terraform, &run.history);
    if terraform.approval == Approval::Automatic {
        let phase = match terraform.run_state {
            RunState::Applied { .. } => return StageDecision::ready(),
            RunState::Applying => StagePhase::Applying,
            RunState::Failed { .. } | RunState::Locked { .. } => StagePhase::Failed,
            _ => StagePhase::Planning,
        };
        return StageDecision::running(view, terraform, phase);
    }
    let has_found_its_state = run.pending.is_some_and(|plan| plan.summary.is_ok());
    if view.recorded.state_lost && !has_found_its_state {
        state_missing(view)
    } else if terraform.refusal() == Some(Refusal::UnsavedState) {
        StageDecision::running(view, terraform, StagePhase::Failed)
    } else if let Some(failed) = &history.failed {
        let retry = Retry {
            attempt: failed.count,
            next_at: failed.next_try(terraform.retry_interval, terraform.interval()),
        };
        StageDecision {
            retry: Some(retry),
            ..StageDecision::waiting(Health::Failing.because(Reason::StageFailed, &failed.message))
        }
    } else if history.applied.is_none() || history.vanished {
        StageDecision::running(view, terraform, phase)
    } else if history.drifted {
        StageDecision::drifted("it differed from its last plan, and is being looked at again")
    } else {
        StageDecision::ready()
    }
}

/// Shows the stall of a stage whose state has been lost.
pub fn state_missing(view: StageView) -> StageDecision {
    let message = format!(
        "it has had resources, yet its state is now empty, so they would be built again or left \
         behind; restore the state and ask for a run, or {}",
        view.record.how_to_accept_a_move()
    );
    StageDecision::waiting(Health::Stalled.because(Reason::StateMissing, message))
}
