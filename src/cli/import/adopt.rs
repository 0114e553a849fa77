//! `claimform adopt`: gives a stage a copy of a state that another tool has managed.

use std::io::Read;
use std::path::PathBuf;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, DynamicObject, Patch, PatchParams, PostParams};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::request::{Target, TargetArgs};
use super::state::{Copy, Prefixes};
use crate::api::{ADOPTED_STATE_KEY, AdoptedState, ClaimImportSpec, Engine, Unreviewed, labels};
use crate::base::fault::Problem;
use crate::base::identity::hash;
use crate::cli::claims::{Cluster, RequestError, kind_and_name, question};
use crate::cli::failure::Failure;
use crate::cli::runtime::block_on;
use crate::cli::terminal::visible;
use crate::cli::{print, site};
use crate::engine::Terraform;
use crate::engine::wrapper::ADOPTED_LINEAGE_PREFIX;
use crate::manifest::read_text;

/// A Secret holds 1 MiB.
const MAX_COMPRESSED_BYTES: usize = 1000 << 10;
const MAX_STATE_BYTES: u64 = 32 << 20;
const MAX_ADDRESSES_SHOWN: usize = 30;

/// The arguments of `claimform adopt`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// The output of `tofu state pull`, or - for standard input
    #[arg(long, value_name = "FILE", required_unless_present = "terraform")]
    state: Option<PathBuf>,
    /// A hand-written Terraform object, which then only plans; its state is read unless --state is given
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = object_path)]
    terraform: Option<(String, String)>,
    #[command(flatten)]
    prefixes: Prefixes,
    /// The stage's runner namespace [default: the one in the claim's record, or claimform-runners]
    #[arg(long, value_name = "NAME", value_parser = site::namespace)]
    runner_namespace: Option<String>,
    /// Let the next plan destroy what the stage has built already
    #[arg(long)]
    destroy_existing: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
}

fn object_path(text: &str) -> Result<(String, String), &'static str> {
    kind_and_name(text).map_err(|_| "write it as NAMESPACE/NAME")
}

/// Runs the command.
pub fn run(args: Args) -> Result<(), Failure> {
    let given = args
        .state
        .as_deref()
        .map(read_text)
        .transpose()?
        .map(|it| it.text);
    let lineage = format!(
        "{ADOPTED_LINEAGE_PREFIX}{}",
        hash(&[&Timestamp::now().to_string()])
    );
    block_on(async {
        let target = Target::of(args.target).await?;
        let cluster = &target.cluster;
        let recorded = runner_namespace(&target, args.destroy_existing).await?;
        let namespace = args.runner_namespace.or(recorded);
        let namespace = namespace.unwrap_or_else(|| site::DEFAULT_RUNNER_NAMESPACE.to_owned());
        let object = args.terraform.map(|(namespace, name)| HandWritten {
            cluster,
            namespace,
            name,
        });
        let read = async || match (&object, given.clone()) {
            (Some(object), given) => object.state(given).await,
            (None, given) => Ok(given.unwrap_or_default()),
        };
        let text = read().await?;
        let copy = args.prefixes.copy(&text, &lineage)?;
        let mut secret = state_secret(&target, &copy)?;
        let spec = |secret_name| ClaimImportSpec {
            state: Some(AdoptedState {
                secret_name,
                destroy_existing: args.destroy_existing,
            }),
            ..ClaimImportSpec::default()
        };
        // Both writes are tried first, so that a lack of rights leaves nothing half done.
        let secrets = Api::<Secret>::namespaced(cluster.client.clone(), &namespace);
        let explain = |it: RequestError| {
            it.explain(&format!("write a Secret in {namespace}"), &cluster.server)
        };
        let dry_run = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let tried = Cluster::request(secrets.create(&dry_run, &secret))
            .await
            .map_err(explain)?;
        target.create(spec(tried.name_any()), true).await?;

        let subject = describe(&target, &copy, &namespace, object.as_ref());
        question::confirm(&subject, "Adopt it?", args.yes).await?;
        if let Some(object) = &object {
            object.retire().await?;
            if read().await? != text {
                let cause = "the object only plans now, but a run has changed its state meanwhile";
                return Err(Problem::new(cause, "run this command again").into());
            }
        }
        secret = Cluster::request(secrets.create(&PostParams::default(), &secret))
            .await
            .map_err(explain)?;
        let import = target.create(spec(secret.name_any()), false).await?;
        let owned = Patch::Merge(json!({"metadata": {"ownerReferences": [import.owner_ref(&())]}}));
        let (name, params) = (secret.name_any(), PatchParams::default());
        Cluster::request(secrets.patch(&name, &params, &owned))
            .await
            .map_err(explain)?;
        print::to_stdout(&target.next_steps(&import))
    })
}

/// Returns the runner namespace in the claim's record. Fails if the stage has resources of its own,
/// as the controller would.
async fn runner_namespace(
    target: &Target,
    destroy_existing: bool,
) -> Result<Option<String>, Problem> {
    let stages = target
        .cluster
        .record(&target.key)
        .await?
        .map(|it| it.spec.stages);
    let stages = stages.unwrap_or_default();
    let is_named = |name: &str| target.stage.as_ref().is_none_or(|it| it == name);
    let stage = stages.iter().find(|it| is_named(it.shown_name()));
    let stage = stage.filter(|it| it.has_resources || it.first_apply_by.is_some());
    if stage.is_some_and(|it| it.unreviewed != Some(Unreviewed::State)) && !destroy_existing {
        return Err(Problem::new(
            format!("{} has built resources of its own already", target.place()),
            "check the claim's name, or add --destroy-existing for a plan that destroys them",
        ));
    }
    Ok(stage.or(stages.first()).map(|it| it.namespace.clone()))
}

fn state_secret(target: &Target, copy: &Copy) -> Result<Secret, Failure> {
    let mut zipped = Vec::new();
    GzEncoder::new(copy.state.to_string().as_bytes(), Compression::best())
        .read_to_end(&mut zipped)?;
    if zipped.len() > MAX_COMPRESSED_BYTES {
        let cause = "the state is over the limit of 1 MB, once it is compressed";
        return Err(Problem::new(
            cause,
            "adopt one of its modules at a time, with --strip-prefix",
        )
        .into());
    }
    let mut secret = Secret {
        data: Some([(ADOPTED_STATE_KEY.to_owned(), ByteString(zipped))].into()),
        immutable: Some(true),
        ..Secret::default()
    };
    secret.metadata.generate_name = Some(format!("{}adopted-", target.name_prefix()));
    Ok(secret)
}

fn describe(target: &Target, copy: &Copy, namespace: &str, object: Option<&HandWritten>) -> String {
    let mut lines = vec![format!("{} adopts a copy of the state of:", target.place())];
    let shown = copy.addresses.iter().take(MAX_ADDRESSES_SHOWN);
    lines.extend(shown.map(|it| format!("  {}", visible(it))));
    let more = copy.addresses.len().saturating_sub(MAX_ADDRESSES_SHOWN);
    lines.extend((more > 0).then(|| format!("  … and {more} more, not listed")));
    lines.extend(
        (copy.left_out > 0).then(|| format!("Resources that are left out: {}.", copy.left_out)),
    );
    lines.push(format!("The copy goes into a Secret in {namespace}."));
    lines.push(match object {
        Some(it) => format!(
            "The Terraform object {}/{} is set to apply and destroy nothing. Remove it from Git or \
             Helm before they undo that.",
            it.namespace, it.name
        ),
        None => "The old state is not changed. Let nothing apply it, and once the claim is Ready, remove \
                 these resources from it with `tofu state rm`."
            .to_owned(),
    });
    lines.join("\n") + "\n"
}

/// A `Terraform` object that is not one of claimform's.
struct HandWritten<'h> {
    cluster: &'h Cluster,
    namespace: String,
    name: String,
}

impl HandWritten<'_> {
    fn api(&self) -> Api<DynamicObject> {
        Api::namespaced_with(
            self.cluster.client.clone(),
            &self.namespace,
            &Engine::TofuController.resource(),
        )
    }

    fn explain(&self, verb: &str, error: &RequestError) -> Problem {
        let action = format!(
            "{verb} the Terraform object {}/{}",
            self.namespace, self.name
        );
        error.explain(&action, &self.cluster.server)
    }

    /// Returns its state, which is the `given` one if there is one. Fails while that may change.
    async fn state(&self, given: Option<String>) -> Result<String, Problem> {
        let object = Cluster::request(self.api().get(&self.name)).await;
        let object = Terraform::read(object.map_err(|it| self.explain("read", &it))?, None);
        let refuse =
            |cause: &str, remedy| Problem::new(format!("{} {cause}", object.key()), remedy);
        if labels::label(&object.meta, labels::CLAIM_ID).is_some() {
            return Err(refuse(
                "belongs to a claim",
                "use `claimform move` to give that claim another name",
            ));
        }
        if object.applying_since.is_some() || object.is_deleting() {
            return Err(refuse(
                "is applying a plan, or is being deleted",
                "wait until that has ended",
            ));
        }
        if let Some(text) = given {
            return Ok(text);
        }
        let pull = "add --state with the output of `tofu state pull`";
        let (key, field) = object
            .state_secret()
            .ok_or_else(|| refuse("has a backend of its own", pull))?;
        let api = Api::<Secret>::namespaced(self.cluster.client.clone(), &key.namespace);
        let secret = Cluster::request(api.get(&key.name)).await;
        let secret = secret.map_err(|it| self.explain("read the state of", &it))?;
        let zipped = secret
            .data
            .and_then(|mut it| it.remove(field))
            .unwrap_or_default();
        let text =
            std::io::read_to_string(GzDecoder::new(zipped.0.as_slice()).take(MAX_STATE_BYTES));
        text.map_err(|_| refuse("has no state that can be read", pull))
    }

    /// Stops its applies, so that the two states are never both applied.
    async fn retire(&self) -> Result<(), Problem> {
        let patch = Patch::Merge(Terraform::patch_to_retire());
        let patched = Cluster::request(self.api().patch(
            &self.name,
            &PatchParams::default(),
            &patch,
        ))
        .await;
        patched.map(drop).map_err(|it| self.explain("edit", &it))
    }
}
