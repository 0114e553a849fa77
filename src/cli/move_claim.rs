//! `claimform move`: gives a claim another name or namespace, and keeps its infrastructure.
//!
//! It only does what the annotations for a move let anyone do by hand. So it can be interrupted at
//! any point, and the same command then goes on.

use std::time::{Duration, Instant};

use k8s_openapi::jiff::SignedDuration;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams, PostParams, Preconditions};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::claims::{
    self, Claim, ClaimKind, Cluster, ClusterArgs, RequestError, plan_id, question,
};
use super::failure::Failure;
use super::print;
use super::runtime::block_on;
use super::terminal::escaped;
use crate::api::{Reason, labels};
use crate::base::fault::Problem;
use crate::base::identity::ClaimKey;
use crate::lifecycle::moved_from;

const POLL: Duration = Duration::from_millis(500);

/// These belong to the old claim alone.
const NOT_COPIED: [&str; 5] = [
    labels::HELD_AS,
    labels::ID_SUFFIX,
    labels::MOVED_FROM,
    labels::MOVED_TO,
    labels::REPLACE,
];

/// The arguments of `claimform move`.
#[derive(clap::Args)]
pub struct Args {
    /// The claim
    #[arg(value_name = "KIND/NAME", value_parser = claims::kind_and_name)]
    claim: (String, String),
    /// Its new place, where no claim of this kind may be yet
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    to: String,
    /// How long to wait for the new claim to be Ready
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    timeout: SignedDuration,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// One move, and the cluster that it is made in.
struct Move<'m> {
    cluster: &'m Cluster,
    kind: &'m ClaimKind,
    from: ClaimKey,
    to: ClaimKey,
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    block_on(async {
        let cluster = Cluster::connect(args.cluster).await?;
        let kind = cluster.kind(&args.claim.0)?;
        let from = kind.key(&cluster.namespace, &args.claim.1);
        let to = from
            .at_path(&args.to)
            .filter(|it| *it != from)
            .ok_or_else(|| {
                let form = if kind.is_cluster_scoped {
                    "NAME"
                } else {
                    "NAMESPACE/NAME or NAME"
                };
                let cause = format!(
                    "`{}` is not another place for this claim",
                    escaped(&args.to)
                );
                Problem::new(cause, format!("write --to as {form}"))
            })?;
        let job = Move {
            cluster: &cluster,
            kind,
            from,
            to,
        };
        job.start(args.yes).await?;
        job.wait(args.timeout.try_into().unwrap_or_default())
            .await?;
        job.finish().await?;
        print::to_stdout(&format!(
            "moved {} to {}\n",
            job.name(&job.from),
            job.to.path()
        ))
    })
}

impl Move<'_> {
    fn name(&self, key: &ClaimKey) -> String {
        claims::place(
            &format!("{}/{}", self.kind.spelling, key.name),
            &key.namespace,
        )
    }

    fn explain(&self, verb: &str, key: &ClaimKey, error: &RequestError) -> Problem {
        error.explain(&format!("{verb} {}", self.name(key)), &self.cluster.server)
    }

    /// Marks the old claim and creates the new one, unless that has been done.
    async fn start(&self, is_confirmed: bool) -> Result<(), Failure> {
        let Self {
            cluster,
            kind,
            from,
            to,
        } = self;
        let (old, existing) = (
            cluster.object(kind, from).await?,
            cluster.object(kind, to).await?,
        );
        if let Some(existing) = &existing {
            let is_marked = old.as_ref().is_none_or(|it| self.is_marked(&it.metadata));
            let asks = moved_from(to, &existing.metadata).as_ref() == Some(from);
            if !asks || (!is_marked && labels::has_finalizer(&existing.metadata, labels::FINALIZER))
            {
                let cause = format!("{} exists already", self.name(to));
                return Err(
                    Problem::new(cause, "choose another name, or delete that claim").into(),
                );
            } else if is_marked {
                return Ok(());
            }
        }
        let old = old.ok_or_else(|| cluster.not_found(kind, from))?;
        if let Some((cause, remedy)) = why_not(kind, &old.metadata) {
            return Err(Problem::new(format!("{} {cause}", self.name(from)), remedy).into());
        }
        let (api, new) = (
            cluster.api(kind, Some(&to.namespace)),
            successor(&old, from, to),
        );
        let dry_run = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let create = async |params: &PostParams| match existing {
            Some(_) => Ok(()),
            None => (Cluster::request(api.create(params, &new)).await)
                .map(drop)
                .map_err(|it| self.explain("create", to, &it)),
        };
        create(&dry_run).await?;

        let mut subject = format!(
            "{} becomes {}, with the same id, state and history.\nThe old claim and its connection \
             Secret are deleted once the new one is Ready. Any plan that changes something waits \
             for approval.\n",
            self.name(from),
            self.name(to)
        );
        if labels::is_deployed_by_a_tool(&old.metadata) {
            subject += "A deployment tool has applied this claim, so change its manifest too. The \
                        old one would come back, and stall with the reason Moved.\n";
        }
        question::confirm(&subject, "Move it?", is_confirmed).await?;
        self.annotate(from, labels::MOVED_TO, to.path().into())
            .await?;
        Ok(create(&PostParams::default()).await?)
    }

    /// Returns whether the old claim consents to this move.
    fn is_marked(&self, old: &ObjectMeta) -> bool {
        let mark = labels::annotation(old, labels::MOVED_TO);
        mark.and_then(|it| self.from.at_path(it)).as_ref() == Some(&self.to)
    }

    /// Waits until the new claim is Ready, and fails if it needs a person first.
    async fn wait(&self, timeout: Duration) -> Result<(), Problem> {
        let (cluster, started) = (self.cluster, Instant::now());
        loop {
            let object = cluster.object(self.kind, &self.to).await?;
            let object = object.ok_or_else(|| cluster.not_found(self.kind, &self.to))?;
            let claim = Claim::read(self.kind, &object);
            let waiting = claim.stages.iter().find_map(plan_id);
            let message = claim.message.as_deref().unwrap_or("it has no status yet");
            let (cause, remedy) = if claim.ready && waiting.is_none() {
                return Ok(());
            } else if claim.known_reason() == Some(Reason::MoveRefused)
                // One that has our finalizer has infrastructure of its own.
                && !labels::has_finalizer(&object.metadata, labels::FINALIZER)
            {
                self.delete(&self.to, &object.metadata).await?;
                self.annotate(&self.from, labels::MOVED_TO, Value::Null)
                    .await?;
                let cause = format!("nothing was moved, because {} was refused", claim.place());
                return Err(Problem::new(cause, message));
            } else if waiting.is_some() {
                let review = cluster.commands.on("claimform plan", &claim);
                (
                    "its plan changes something".to_owned(),
                    format!("review it with `{review}`, and once it is approved"),
                )
            } else if claim.stalled || started.elapsed() >= timeout {
                (message.to_owned(), "once that is mended".to_owned())
            } else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            return Err(Problem::new(
                format!(
                    "{} is not Ready, so the old claim has not been deleted: {cause}",
                    claim.place()
                ),
                format!("{remedy}, run this command again"),
            ));
        }
    }

    /// Deletes the old claim, and removes the new one's annotation.
    async fn finish(&self) -> Result<(), Problem> {
        if let Some(old) = self.cluster.object(self.kind, &self.from).await? {
            // With this mark, a deletion destroys nothing even if the record were still its own.
            if self.is_marked(&old.metadata) {
                let unprotected = json!({labels::PROTECTED: null});
                let metadata = json!({"uid": old.metadata.uid, "labels": unprotected, "annotations": unprotected});
                self.patch(&self.from, metadata).await?;
                self.delete(&self.from, &old.metadata).await?;
            }
        }
        self.annotate(&self.to, labels::MOVED_FROM, Value::Null)
            .await
    }

    async fn annotate(&self, key: &ClaimKey, name: &str, value: Value) -> Result<(), Problem> {
        self.patch(key, json!({"annotations": {name: value}})).await
    }

    async fn patch(&self, key: &ClaimKey, metadata: Value) -> Result<(), Problem> {
        let api = self.cluster.api(self.kind, Some(&key.namespace));
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let patched = Cluster::request(api.patch(&key.name, &PatchParams::default(), &patch)).await;
        patched
            .map(drop)
            .map_err(|it| self.explain("edit", key, &it))
    }

    async fn delete(&self, key: &ClaimKey, meta: &ObjectMeta) -> Result<(), Problem> {
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: meta.uid.clone(),
            resource_version: None,
        });
        let api = self.cluster.api(self.kind, Some(&key.namespace));
        let deleted = Cluster::request(api.delete(&key.name, &params)).await;
        deleted
            .map(drop)
            .map_err(|it| self.explain("delete", key, &it))
    }
}

/// Returns the cause and the remedy, if the command cannot move this claim.
fn why_not(kind: &ClaimKind, claim: &ObjectMeta) -> Option<(&'static str, &'static str)> {
    if kind.is_foreign {
        let remedy = "move it as that team does, with the annotations claimform.dev/moved-to and \
                      claimform.dev/moved-from";
        Some((
            "is of another team's kind, whose controller acts on a deletion too",
            remedy,
        ))
    } else if claim.deletion_timestamp.is_some() {
        Some((
            "is being deleted",
            "apply it again once it has gone, and then move it",
        ))
    } else if labels::is_paused(claim) {
        Some((
            "is paused",
            "remove its annotation claimform.dev/paused first",
        ))
    } else {
        None
    }
}

/// Returns the new claim, which has the old one's spec and whatever people have put in its metadata.
fn successor(old: &DynamicObject, from: &ClaimKey, to: &ClaimKey) -> DynamicObject {
    let [labels, annotations] = [&old.metadata.labels, &old.metadata.annotations].map(|all| {
        let mut all = all.clone().unwrap_or_default();
        all.retain(|key, _| {
            !labels::is_added_by_a_tool(key) && !NOT_COPIED.contains(&key.as_str())
        });
        all
    });
    let request = (labels::MOVED_FROM.to_owned(), from.path());
    DynamicObject {
        types: old.types.clone(),
        metadata: ObjectMeta {
            name: Some(to.name.clone()),
            namespace: Some(to.namespace.clone()).filter(|it| !it.is_empty()),
            labels: Some(labels),
            annotations: Some(annotations.into_iter().chain([request]).collect()),
            ..ObjectMeta::default()
        },
        data: json!({"spec": old.data["spec"]}),
    }
}
