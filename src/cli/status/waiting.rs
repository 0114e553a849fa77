//! Draws the plans that wait for approval as a table.

use k8s_openapi::jiff::Timestamp;

use crate::cli::claims::{Claim, plan_counts, stage_name};
use crate::cli::terminal::Columns;

/// Returns the table, with the plan that has waited longest first.
pub fn draw(claims: &[Claim], with_namespace: bool, now: Timestamp) -> String {
    let stages = claims
        .iter()
        .flat_map(|claim| claim.stages.iter().map(move |stage| (claim, stage)));
    let plans = stages.filter_map(|(claim, stage)| {
        Some((
            claim,
            stage,
            stage.plan.as_ref().filter(|it| it.id.is_some())?,
        ))
    });
    let mut plans: Vec<_> = plans.collect();
    plans.sort_by_key(|(.., plan)| plan.since);
    let header = [
        "NAMESPACE",
        "CLAIM",
        "STAGE",
        "AGE",
        "APPROVALS",
        "SHAPE",
        "PLAN",
    ]
    .map(str::to_owned);
    let rows = plans.into_iter().map(|(claim, stage, plan)| {
        [
            claim.namespace.clone(),
            claim.target.clone(),
            stage_name(stage),
            plan.since.map_or("-".to_owned(), |since| {
                age(now.duration_since(since).as_secs())
            }),
            plan.approvals.map_or("0/1".to_owned(), |it| {
                format!("{}/{}", it.given, it.required)
            }),
            plan.shape.clone().unwrap_or("-".to_owned()),
            plan_counts(plan),
        ]
    });
    let rows = [header].into_iter().chain(rows);
    let rows: Vec<Vec<_>> = rows
        .map(|row| row.into_iter().skip(usize::from(!with_namespace)).collect())
        .collect();
    Columns::align(&rows).join("\n") + "\n"
}

/// Returns an age as kubectl shows it.
fn age(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cli::claims::testing::{claim, status, waiting_stage};

    #[test]
    fn the_plan_that_has_waited_longest_comes_first() {
        let waiting = |name: &str, since: &str| {
            let mut stage = waiting_stage("database", "p1");
            (stage["plan"]["since"], stage["plan"]["shape"]) = (since.into(), "s1".into());
            claim(
                name,
                status(
                    "AwaitingApproval",
                    "",
                    json!([stage, {"name": "dns", "phase": "Ready"}]),
                ),
            )
        };
        let claims = [
            waiting("carts", "2030-01-01T11:55:00Z"),
            waiting("orders", "2030-01-01T09:00:00Z"),
        ];
        assert_eq!(
            draw(&claims, false, "2030-01-01T12:00:00Z".parse().unwrap()),
            "\
CLAIM            STAGE     AGE  APPROVALS  SHAPE  PLAN
postgres/orders  database  3h   0/1        s1     1 to add, 0 to change, 1 to destroy
postgres/carts   database  5m   0/1        s1     1 to add, 0 to change, 1 to destroy
"
        );
    }
}
