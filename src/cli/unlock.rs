//! `claimform unlock`: shows who holds the lock on a stage's state, asks, and has it released.

use k8s_openapi::jiff::Timestamp;

use super::claims::{
    self, Claim, ClaimKind, Cluster, ClusterArgs, lock_lines, question, stage_name,
};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;
use crate::api::{StageStatus, StateLock, labels};
use crate::base::fault::Problem;

/// The arguments of `claimform unlock`.
#[derive(clap::Args)]
pub struct Args {
    /// The claim
    #[arg(value_name = "KIND/NAME", value_parser = claims::kind_and_name)]
    claim: (String, String),
    /// The stage, if several are locked
    #[arg(long, value_name = "NAME[/KEY]")]
    stage: Option<String>,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let (kind, name) = &args.claim;
        let kind = cluster.kind(kind)?;
        let claim = cluster.claim(kind, name).await?;
        let (stage, lock) = choose(&claim, args.stage.as_deref())?;
        let id = &lock.id;
        let subject = format!(
            "{}, stage {}\n  {}\nReleasing the lock of a run that is still going can corrupt \
             the state.\n",
            claim.place(),
            stage_name(stage),
            lock_lines(lock, Timestamp::now()).join("\n  ")
        );
        question::confirm(&subject, "Release this lock?", args.yes).await?;
        request_release(&cluster, kind, &claim, id).await?;
        let follow = cluster.commands.watch(&claim);
        print::to_stdout(&format!(
            "the next run releases the lock {id}\nfollow it with: {follow}\n"
        ))
    })
}

/// Returns the one locked stage that the user means, and its lock. The lock has an id.
fn choose<'c>(
    claim: &'c Claim,
    wanted: Option<&str>,
) -> Result<(&'c StageStatus, &'c StateLock), Problem> {
    let target = &claim.target;
    let locked: Vec<_> = claim
        .stages_named(wanted)?
        .into_iter()
        .filter_map(|stage| Some((stage, stage.lock.as_ref()?)))
        .collect();
    match locked[..] {
        [(stage, lock)] if lock.id.is_empty() => Err(Problem::new(
            format!(
                "the backend of the stage {} does not give its lock's id",
                stage_name(stage)
            ),
            "release the lock in the backend itself",
        )),
        [only] => Ok(only),
        [] => Err(Problem::new(
            match wanted {
                Some(name) => format!("no lock is holding up the stage {name} of {target}"),
                None => format!("no lock is holding up {target}"),
            },
            "a lock shows once a run has met it, so ask for a run if you expect one",
        )),
        _ => {
            let names: Vec<_> = locked.iter().map(|(stage, _)| stage_name(stage)).collect();
            Err(Problem::new(
                format!(
                    "several stages of {target} are locked: {}",
                    names.join(", ")
                ),
                "choose one with --stage",
            ))
        }
    }
}

/// Asks the controller to release the lock, with an annotation on the claim's record, which only
/// the platform team may edit. The annotation names the lock, so that a later lock is not released.
async fn request_release(
    cluster: &Cluster,
    kind: &ClaimKind,
    claim: &Claim,
    id: &str,
) -> Result<(), Problem> {
    let record = cluster
        .record(&kind.key(&claim.namespace, &claim.name))
        .await?;
    let record = record.ok_or_else(|| {
        let cause = format!("{} has no ClaimRecord", claim.target);
        Problem::new(cause, "see that the controller is running, and try again")
    })?;
    cluster
        .annotate_record(&record, (labels::UNLOCK, id), false)
        .await
}
