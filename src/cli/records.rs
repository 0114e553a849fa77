//! `claimform records`: lists the records whose claims have gone, and destroys, retains or forgets one.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams, Preconditions};
use serde_json::json;

use super::claims::{self, Claim, ClaimKind, Cluster, ClusterArgs, plan_id, question};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;
use super::status::Format;
use super::terminal::{Columns, printable};
use crate::api::{ClaimRecord, Standing, labels};
use crate::base::fault::Problem;
use crate::base::identity::ClaimKey;

const POLL: Duration = Duration::from_millis(500);
/// How long the controller has to take up a request.
const PATIENCE: Duration = Duration::from_secs(30);

/// The subcommands of `claimform records`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List the claims that have gone and left infrastructure, in all namespaces unless -n is given
    List {
        /// How to print
        #[arg(short, long, value_name = "FORMAT", default_value = "text")]
        output: Format,
        #[command(flatten)]
        cluster: ClusterArgs,
    },
    /// Plan the destroy of what a deleted claim has retained; `claimform approve` then approves it
    Destroy(Args),
    /// Call off the destroy of a deleted claim, and keep its infrastructure
    Retain(Args),
    /// Delete a retained record, and leave its infrastructure and its states as they are
    Forget {
        #[command(flatten)]
        args: Args,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

/// The arguments that name one record.
#[derive(clap::Args)]
pub struct Args {
    /// The claim that has gone
    #[arg(value_name = "KIND/NAME", value_parser = claims::kind_and_name)]
    claim: (String, String),
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// Runs the command.
pub fn run(command: Command) -> Result<(), Failure> {
    block_on(async {
        match command {
            Command::List { output, cluster } => list(cluster, output).await,
            Command::Destroy(args) => Found::of(args).await?.destroy().await,
            Command::Retain(args) => Found::of(args).await?.retain().await,
            Command::Forget { args, yes } => Found::of(args).await?.forget(yes).await,
        }
    })
}

/// Lists the records without claims, in the order of their claims.
async fn without_claims(cluster: &Cluster) -> Result<Vec<ClaimRecord>, Problem> {
    let api = Api::<ClaimRecord>::all(cluster.client.clone());
    let listed = Cluster::list(&api, ListParams::default().fields("spec.standing!=Claimed")).await;
    let mut records = listed.map_err(|it| it.explain("list ClaimRecords", &cluster.server))?;
    records.sort_by_cached_key(|it| (it.spec.claim.namespace.clone(), it.claim_key()));
    Ok(records)
}

/// Returns `KIND.GROUP/NAME`, as a user would type it.
fn target(claim: &ClaimKey) -> String {
    printable(&format!(
        "{}.{}/{}",
        claim.kind.to_lowercase(),
        claim.group,
        claim.name
    ))
}

async fn list(args: ClusterArgs, output: Format) -> Result<(), Failure> {
    let is_namespaced = args.names_a_namespace();
    let cluster = Cluster::connect(args).await?;
    let mut records = without_claims(&cluster).await?;
    records.retain(|it| !is_namespaced || it.spec.claim.namespace == cluster.namespace);
    let stages = |record: &ClaimRecord| -> Vec<_> {
        record
            .spec
            .stages
            .iter()
            .map(|it| printable(it.shown_name()))
            .collect()
    };
    if output == Format::Json {
        let entry = |it: &ClaimRecord| json!({"name": it.name_any(), "claim": it.spec.claim, "standing": it.spec.standing, "stages": stages(it)});
        return print::json(&json!({"records": records.iter().map(entry).collect::<Vec<_>>()}));
    }
    if records.is_empty() {
        print::to_stderr("note", "no claim has gone and left infrastructure");
        return Ok(());
    }
    let mut rows = vec![
        ["NAMESPACE", "CLAIM", "RECORD", "STANDING", "STAGES", "NOTE"]
            .map(str::to_owned)
            .to_vec(),
    ];
    rows.extend(records.iter().map(|record| {
        let claim = record.claim_key();
        vec![
            printable(&claim.namespace),
            target(&claim),
            record.name_any(),
            format!("{:?}", record.spec.standing),
            stages(record).join(","),
            printable(&note(record).unwrap_or_default()),
        ]
    }));
    print::to_stdout(&(Columns::align(&rows).join("\n") + "\n"))
}

/// Says what the record waits for, or why it was retained against its policy.
fn note(record: &ClaimRecord) -> Option<String> {
    let spec = &record.spec;
    if spec.standing == Standing::Deleting {
        let reason = &record.status.as_ref()?.claim["conditions"][0]["reason"];
        return reason.as_str().map(str::to_owned);
    }
    let moving = spec.moving_to.as_deref().and_then(ClaimKey::parse);
    let moving = moving.map(|it| format!("it waits to be moved to {}", it.path()));
    moving.or_else(|| {
        spec.stages
            .iter()
            .find_map(|it| it.retained_because.clone())
    })
}

/// The record that the user has named.
struct Found {
    cluster: Cluster,
    record: ClaimRecord,
    /// The claim's name for messages.
    place: String,
}

impl Found {
    /// Finds the record by its claim's kind, which the cluster may no longer serve.
    async fn of(args: Args) -> Result<Self, Problem> {
        let (cluster, (typed, name)) = (Cluster::connect(args.cluster).await?, args.claim);
        let served = cluster
            .kind(&typed)
            .ok()
            .map(|it| it.key(&cluster.namespace, &name));
        let place = format!("{typed}/{name}");
        let is_named = |claim: ClaimKey| match &served {
            Some(key) => claim == *key,
            None => {
                target(&claim) == place.to_lowercase()
                    && ["", &cluster.namespace].contains(&claim.namespace.as_str())
            }
        };
        let mut records = without_claims(&cluster).await?.into_iter();
        let record = records.find(|it| is_named(it.claim_key())).ok_or_else(|| {
            let list = cluster.commands.within("claimform records list", "");
            Problem::new(
                format!("{place} still exists, or has left no record"),
                format!("check -n, and see the records with: {list}"),
            )
        })?;
        let place = claims::place(&place, &record.spec.claim.namespace);
        if record.spec.standing == Standing::Orphaned {
            return Err(Problem::new(
                format!(
                    "{place} vanished without its finalizer, so its Terraform objects still run"
                ),
                "apply the claim again, and then delete it",
            ));
        }
        Ok(Self {
            cluster,
            record,
            place,
        })
    }

    fn kind(&self) -> Result<&ClaimKind, Problem> {
        let claim = &self.record.spec.claim;
        self.cluster
            .kind(&format!("{}.{}", claim.kind, claim.group))
    }

    /// Gives the record a policy, and returns it once the controller has acted on that.
    async fn choose(
        &self,
        policy: &str,
        is_done: impl Fn(&ClaimRecord) -> bool,
    ) -> Result<Option<ClaimRecord>, Problem> {
        let (cluster, started) = (&self.cluster, Instant::now());
        cluster
            .annotate_record(&self.record, (labels::DELETION_POLICY, policy), true)
            .await?;
        while started.elapsed() < PATIENCE {
            match cluster.record(&self.record.claim_key()).await? {
                Some(record) if record.chosen_policy().is_some() && !is_done(&record) => {
                    tokio::time::sleep(POLL).await;
                }
                acted_on => return Ok(acted_on),
            }
        }
        Err(Problem::new(
            format!(
                "the request for {} is saved, but the controller has not carried it out yet",
                self.place
            ),
            "see that the controller runs and serves the kind, and follow it with `claimform records list`",
        ))
    }

    async fn destroy(self) -> Result<(), Failure> {
        let (kind, mut record) = (self.kind()?, self.record.clone());
        if record.spec.last_claim.is_none() {
            let cause = format!(
                "the record of {} has no copy of the claim to plan from",
                self.place
            );
            return Err(
                Problem::new(cause, "apply the claim again, delete it, and try again").into(),
            );
        }
        if record.spec.standing == Standing::Retained {
            let has_begun = |it: &ClaimRecord| it.spec.standing == Standing::Deleting;
            record = self.choose("Approve", has_begun).await?.filter(has_begun).ok_or_else(|| {
                Problem::new(
                    format!("{} stays retained, because none of its stages can be destroyed", self.place),
                    "see that its Composition still has those stages, and that no retained claim reads it",
                )
            })?;
        }
        let (claim, commands) = (Claim::gone(kind, &record), &self.cluster.commands);
        let is_waiting = claim.stages.iter().any(|it| plan_id(it).is_some());
        print::to_stdout(&format!(
            "the destroy of {} {}, one stage at a time\nfollow it with: {}\napprove each plan with: {}\n\
             call it off with: {}\n",
            self.place,
            if is_waiting {
                "waits for approval"
            } else {
                "is being planned"
            },
            commands.on("claimform status", &claim),
            commands.on("claimform approve", &claim),
            commands.on("claimform records retain", &claim),
        ))
    }

    async fn retain(self) -> Result<(), Failure> {
        let mut record = Some(self.record.clone());
        if self.record.is_being_deleted() {
            record = self
                .choose("Retain", |it| it.spec.standing != Standing::Deleting)
                .await?;
        }
        let stages = record.iter().flat_map(|it| &it.spec.stages);
        let stages: Vec<_> = stages.map(|it| printable(it.shown_name())).collect();
        if stages.is_empty() {
            let cause = format!("{} had been destroyed already", self.place);
            return Err(Problem::new(cause, "see `claimform history`").into());
        }
        print::to_stdout(&format!(
            "{} is retained, with the stages: {}\n",
            self.place,
            stages.join(", ")
        ))
    }

    async fn forget(self, is_confirmed: bool) -> Result<(), Failure> {
        let Self {
            cluster,
            record,
            place,
        } = &self;
        // Without its kind, the controller can neither go on with a destroy nor call it off.
        if record.is_being_deleted() && self.kind().is_ok() {
            let cause = format!("the destroy of {place} is under way");
            return Err(
                Problem::new(cause, "call it off first, with `claimform records retain`").into(),
            );
        }
        let states = record.spec.stages.iter().map(|it| {
            printable(&format!(
                "{}: the state {} in {}",
                it.shown_name(),
                it.object,
                it.namespace
            ))
        });
        let subject = format!(
            "{place} has retained:\n  {}\nIts infrastructure and its states stay, and nothing will list \
             them any more. A new claim with its first name would find those states, so remove them if \
             another tool takes over.\n",
            states.collect::<Vec<_>>().join("\n  ")
        );
        question::confirm(&subject, "Forget it?", is_confirmed).await?;
        // A claim may have taken the record back meanwhile.
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: record.uid(),
            resource_version: record.resource_version(),
        });
        let (api, name) = (
            Api::<ClaimRecord>::all(cluster.client.clone()),
            record.name_any(),
        );
        let deleted = Cluster::request(api.delete(&name, &params)).await;
        deleted
            .map_err(|it| it.explain(&format!("delete the ClaimRecord {name}"), &cluster.server))?;
        print::to_stdout(&format!("forgot {place}\n"))
    }
}
