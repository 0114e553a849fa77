//! `claimform replace`: asks for one resource of a claim to be replaced, once.

use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use super::claims::{self, Claim, Cluster, ClusterArgs, stage_name};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;
use crate::api::{Replacement, StagePhase, is_resource_address, labels};
use crate::base::fault::Problem;

/// The arguments of `claimform replace`.
#[derive(clap::Args)]
pub struct Args {
    /// The claim
    #[arg(value_name = "KIND/NAME", value_parser = claims::kind_and_name)]
    claim: (String, String),
    /// The resource, as a plan or a log names it
    #[arg(value_parser = address)]
    address: String,
    /// The stage, if the claim has several
    #[arg(long, value_name = "NAME[/KEY]")]
    stage: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

fn address(text: &str) -> Result<String, &'static str> {
    if is_resource_address(text) {
        Ok(text.to_owned())
    } else {
        Err(
            "name one managed resource, such as random_password.this or \
             'module.users[\"ada\"].aws_iam_access_key.this[0]', with the quotes",
        )
    }
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let (kind, name) = &args.claim;
        let kind = cluster.kind(kind)?;
        let claim = cluster.claim(kind, name).await?;
        let request = Replacement {
            stage: choose(&claim, args.stage.as_deref())?,
            address: args.address,
            id: Timestamp::now().to_string(),
        };
        // The UID keeps the request from reaching a claim that has just taken this one's name.
        let annotations = json!({labels::REPLACE: json!(request).to_string()});
        let patch =
            Patch::Merge(json!({"metadata": {"uid": claim.uid, "annotations": annotations}}));
        let api = cluster.api(kind, Some(&claim.namespace));
        Cluster::request(api.patch(name, &PatchParams::default(), &patch))
            .await
            .map_err(|error| error.explain(&format!("edit {}", claim.target), &cluster.server))?;
        print::to_stdout(&format!(
            "the next plan of the stage {} replaces {}, and waits for an approval unless \
             autoApprove allows it\nfollow it with: {}\n",
            request.stage,
            request.address,
            cluster.commands.watch(&claim)
        ))
    })
}

/// Returns the name of the one stage that the user means.
fn choose(claim: &Claim, wanted: Option<&str>) -> Result<String, Problem> {
    let mut stages = claim.stages_named(wanted)?;
    stages.retain(|it| it.resource_ref.is_some() && it.phase != StagePhase::Deleting);
    let mut names: Vec<_> = stages.into_iter().map(stage_name).collect();
    if names.len() > 1 {
        let cause = format!("{} has several stages: {}", claim.target, names.join(", "));
        return Err(Problem::new(cause, "choose one with --stage"));
    }
    names.pop().ok_or_else(|| {
        let cause = format!("{} has no such stage with resources", claim.target);
        Problem::new(cause, "wait until the stage has been applied")
    })
}
