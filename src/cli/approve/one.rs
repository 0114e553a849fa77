//! Approves the plan that one claim waits on.

use super::approval::{Approver, create, was_used};
use super::choice::{Choice, Wanted, choose};
use super::consent::ask;
use crate::base::fault::Problem;
use crate::cli::claims::{ClaimKind, Cluster};
use crate::cli::failure::Failure;
use crate::cli::print;
use crate::cli::review::{self, Review, plan_text};

/// Shows the plan, asks unless `is_confirmed`, and approves it.
pub async fn approve(
    cluster: &Cluster,
    (kind, name): (&ClaimKind, &str),
    wanted: &Wanted,
    approver: &Approver,
    is_confirmed: bool,
) -> Result<(), Failure> {
    let claim = cluster.claim(kind, name).await?;
    let approval = |id| approver.approval((&claim).into(), id, None);
    let choice = match (choose(&claim, wanted, &cluster.commands), &wanted.plan) {
        (Ok(choice), _) => choice,
        (Err(_), Some(id)) if was_used(cluster, &approval(id)).await => {
            return print::to_stdout(&format!(
                "plan {id} is already approved, and the approval has been used\n"
            ));
        }
        (Err(problem), _) => return Err(problem.into()),
    };
    let shown = draw(cluster, &choice).await;
    if is_confirmed {
        print::to_stdout(&shown)?;
    } else {
        confirm(cluster, kind, &choice, &shown).await?;
    }
    let outcome = create(cluster, &approval(choice.id)).await?;
    let count = choice.stage.plan.as_ref().and_then(|it| it.approvals);
    let others = count.map(|it| {
        format!(
            "it applies once {} different users have approved it\n",
            it.required
        )
    });
    let follow = cluster.commands.watch(&claim);
    print::to_stdout(&format!(
        "{outcome}\n{}follow it with: {follow}\n",
        others.unwrap_or_default()
    ))
}

/// Returns the plan from its report, which only the controller can write. If there is none to read,
/// it returns what the status shows, and says so.
async fn draw(cluster: &Cluster, choice: &Choice<'_>) -> String {
    let why = match review::of_claim(cluster, choice.claim).await {
        Ok(claims) => {
            let review = Review {
                claims,
                ..Review::default()
            };
            let mut plans = review.stages();
            if let Some(planned) =
                plans.find(|it| it.plan().and_then(|it| it.id.as_deref()) == Some(choice.id))
            {
                return choice.with_failure(plan_text(planned));
            }
            "the controller has written no report of this plan".to_owned()
        }
        Err(problem) => problem.to_string(),
    };
    let warning = "warning: this summary has no values, and comes from the claim's status, which others may be able to write";
    format!("{}{warning}: {why}\n", choice.draw())
}

/// Asks the user, and succeeds only if they agree and the plan is still waiting.
async fn confirm(
    cluster: &Cluster,
    kind: &ClaimKind,
    choice: &Choice<'_>,
    shown: &str,
) -> Result<(), Failure> {
    let Choice { claim, id, .. } = choice;
    ask(
        shown,
        "Approve this plan?",
        &cluster.commands.approve(claim, id),
    )
    .await?;
    if !choice.is_still_waiting(&cluster.claim(kind, &claim.name).await?) {
        return Err(Problem::new(
            "the plan changed while the question was open, so nothing was approved",
            format!(
                "see what waits now with: {}",
                cluster.commands.on("claimform status", claim)
            ),
        )
        .into());
    }
    Ok(())
}
