//! Chooses the one plan of a claim that `approve` means.

use crate::api::{StagePhase, StageStatus};
use crate::base::fault::Problem;
use crate::cli::claims::{Claim, Commands, plan_id, plan_lines, stage_name};

/// The flags that select a plan.
#[derive(clap::Args, Default)]
pub struct Wanted {
    /// The stage, if several are waiting
    #[arg(long, value_name = "NAME[/KEY]")]
    pub stage: Option<String>,
    /// Approve only the plan with this id
    #[arg(long, value_name = "ID")]
    pub plan: Option<String>,
}

/// A plan that waits for approval.
#[derive(Debug)]
pub struct Choice<'c> {
    pub claim: &'c Claim,
    pub stage: &'c StageStatus,
    /// The plan's id.
    pub id: &'c str,
}

/// Returns the one waiting plan that the flags select. If there is none or more than one, the error
/// lists the plans that wait.
pub fn choose<'c>(
    claim: &'c Claim,
    wanted: &Wanted,
    commands: &Commands,
) -> Result<Choice<'c>, Problem> {
    let target = &claim.target;
    if claim.outdated().is_some() {
        return Err(Problem::new(
            format!("{target} has been edited since its status was written"),
            format!("wait for the controller with: {}", commands.watch(claim)),
        ));
    }
    let stages = claim.stages_named(wanted.stage.as_deref())?;
    let waiting = || {
        let stages = claim.stages.iter();
        stages.filter_map(|stage| {
            Some(Choice {
                claim,
                stage,
                id: plan_id(stage)?,
            })
        })
    };
    let mut matching = waiting().filter(|choice| {
        stages.contains(&choice.stage) && wanted.plan.as_ref().is_none_or(|id| id == choice.id)
    });
    let place = match &wanted.stage {
        Some(name) => format!("the stage {name} of {target}"),
        None => target.clone(),
    };
    let cause = match (matching.next(), matching.next(), &wanted.plan) {
        (Some(only), None, _) => return Ok(only),
        (Some(_), Some(_), _) => format!("{target} has more than one plan waiting"),
        (None, _, Some(id)) => format!("plan {id} is not waiting in {place}"),
        (None, _, None) => format!("no plan is waiting in {place}"),
    };
    let suggestion = |choice: Choice| {
        format!(
            "\n  {}: {}",
            stage_name(choice.stage),
            commands.approve(claim, choice.id)
        )
    };
    let remedy = match waiting().map(suggestion).collect::<String>() {
        suggestions if suggestions.is_empty() => {
            format!(
                "see its state with: {}",
                commands.on("claimform status", claim)
            )
        }
        suggestions => format!("review what is waiting with:{suggestions}"),
    };
    Err(Problem::new(cause, remedy))
}

impl Choice<'_> {
    /// Returns the plan as the claim's status shows it.
    pub fn draw(&self) -> String {
        let stage = self.stage;
        let mut heading = vec![self.claim.place(), format!("stage {}", stage_name(stage))];
        if let Some(package) = &stage.package {
            heading.push(format!("package {package}"));
        }
        let mut lines = vec![heading.join(", ")];
        lines.extend(stage.plan.iter().flat_map(plan_lines));
        self.with_failure(lines)
    }

    /// Joins the lines of the plan. If the stage has failed, it says why after the first.
    pub fn with_failure(&self, mut lines: Vec<String>) -> String {
        if let (StagePhase::Failed, Some(why)) = (self.stage.phase, &self.stage.message) {
            lines.insert(lines.len().min(1), format!("it has failed: {why}"));
        }
        lines.join("\n") + "\n"
    }

    /// Returns whether the claim, as it is now, waits for exactly the plan that was shown.
    pub fn is_still_waiting(&self, now: &Claim) -> bool {
        let is_same = |stage: &StageStatus| {
            stage_name(stage) == stage_name(self.stage) && plan_id(stage) == Some(self.id)
        };
        now.uid == self.claim.uid && now.outdated().is_none() && now.stages.iter().any(is_same)
    }
}
