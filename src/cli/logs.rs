//! `claimform logs`: prints what OpenTofu printed in a claim's last runs.

use std::fmt::Write;

use kube::api::{Api, ListParams};

use super::claims::{self, Claim, Cluster, ClusterArgs, stage_name};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;
use super::terminal::{is_hidden, printable};
use crate::api::{RunLog, RunLogSpec, labels};
use crate::base::fault::Problem;

/// The arguments of `claimform logs`.
#[derive(clap::Args)]
pub struct Args {
    /// The claim
    #[arg(value_name = "KIND/NAME", value_parser = claims::kind_and_name)]
    claim: (String, String),
    /// Show only this stage
    #[arg(long, value_name = "NAME[/KEY]")]
    stage: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let (kind, name) = &args.claim;
        let claim = cluster.claim(cluster.kind(kind)?, name).await?;
        let stages = claim.stages_named(args.stage.as_deref())?;
        let stages: Vec<_> = stages.into_iter().map(stage_name).collect();
        let mut logs = list(&cluster, &claim).await?;
        logs.retain(|log| stages.contains(&printable(&log.stage)));
        if logs.is_empty() {
            let cause = format!("{} has no logs", claim.target);
            let remedy =
                "a run leaves one if it fails or has changes, and its runner has the wrapper";
            return Err(Problem::new(cause, remedy).into());
        }
        logs.sort_by_key(|log| log.finished_at);
        print::to_stdout(&logs.iter().map(section).collect::<Vec<_>>().join("\n"))
    })
}

async fn list(cluster: &Cluster, claim: &Claim) -> Result<Vec<RunLogSpec>, Problem> {
    let api = Api::<RunLog>::namespaced(cluster.client.clone(), &claim.review_namespace);
    let params = ListParams::default().labels(&format!("{}={}", labels::CLAIM_UID, claim.uid));
    let logs = Cluster::list(&api, params).await.map_err(|error| {
        error.explain(
            &format!("read the logs of {}", claim.target),
            &cluster.server,
        )
    })?;
    Ok(logs.into_iter().map(|log| log.spec).collect())
}

/// Returns one log under a heading. Its text is indented, so that it cannot pass for a heading.
fn section(log: &RunLogSpec) -> String {
    let result = if log.succeeded { "succeeded" } else { "failed" };
    let mut text = format!(
        "{}: the {} {result} at {:.0}\n",
        printable(&log.stage),
        log.operation,
        log.finished_at
    );
    if let Some(why) = &log.withheld {
        let _ = writeln!(
            text,
            "Only its counts are shown, because {}.",
            printable(why)
        );
    }
    for line in log.text.trim_matches('\n').lines() {
        let line = format!("  {}", line.replace('\t', "  ").replace(is_hidden, ""));
        let _ = writeln!(text, "{}", line.trim_end());
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_log_cannot_drive_the_terminal_or_pass_for_a_heading() {
        let log = json!({
            "claimRef": {"apiVersion": "", "kind": "", "name": ""},
            "stage": "a", "operation": "apply", "succeeded": false,
            "finishedAt": "2030-01-01T00:00:00.5Z",
            "text": "\n\u{1b}[2Jone\rb: the plan succeeded\n\ntwo\n",
        });
        assert_eq!(
            section(&serde_json::from_value(log).unwrap()),
            "a: the apply failed at 2030-01-01T00:00:00Z\n  [2Joneb: the plan succeeded\n\n  two\n"
        );
    }
}
