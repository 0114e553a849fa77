//! The claim and the stage that an import is for, and the creation of its `ClaimImport`.

use kube::ResourceExt;
use kube::api::{Api, PostParams};

use crate::api::{ClaimImport, ClaimImportSpec};
use crate::base::fault::Problem;
use crate::base::identity::ClaimKey;
use crate::cli::claims::{self, Claim, Cluster, ClusterArgs, stage_name};

/// The arguments that both commands have.
#[derive(clap::Args)]
pub struct TargetArgs {
    /// The claim, which need not exist yet
    #[arg(value_name = "KIND/NAME", value_parser = claims::kind_and_name)]
    claim: (String, String),
    /// The stage, if the claim has several
    #[arg(long, value_name = "NAME[/KEY]")]
    stage: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
}

/// One stage of a claim that may or may not exist.
pub struct Target {
    pub cluster: Cluster,
    pub key: ClaimKey,
    /// `KIND/NAME`, as the user would type it.
    name: String,
    pub stage: Option<String>,
    pub claim: Option<Claim>,
}

impl Target {
    /// Connects to the cluster. If the claim exists, the stage is checked against its status.
    pub async fn of(args: TargetArgs) -> Result<Self, Problem> {
        let cluster = Cluster::connect(args.cluster).await?;
        let kind = cluster.kind(&args.claim.0)?;
        let key = kind.key(&cluster.namespace, &args.claim.1);
        let claim = cluster
            .object(kind, &key)
            .await?
            .map(|it| Claim::read(kind, &it));
        let (name, mut stage) = (format!("{}/{}", kind.spelling, key.name), args.stage);
        if let Some(claim) = &claim {
            let stages = claim.stages_named(stage.as_deref())?;
            let mut names: Vec<_> = stages.into_iter().map(stage_name).collect();
            if names.len() > 1 {
                let cause = format!("{name} has several stages: {}", names.join(", "));
                return Err(Problem::new(cause, "choose one with --stage"));
            }
            stage = names.pop().or(stage);
        }
        Ok(Self {
            cluster,
            key,
            name,
            stage,
            claim,
        })
    }

    /// Returns `KIND/NAME in NAMESPACE`.
    pub fn place(&self) -> String {
        claims::place(&self.name, &self.key.namespace)
    }

    /// Returns the start of a name for an object of this import. The API server adds the rest.
    pub fn name_prefix(&self) -> String {
        format!(
            "{}-",
            format!("{:.40}", self.key.name).trim_end_matches(['-', '.'])
        )
    }

    /// Creates the import, with the resources or the state of `spec`.
    pub async fn create(
        &self,
        spec: ClaimImportSpec,
        dry_run: bool,
    ) -> Result<ClaimImport, Problem> {
        let spec = ClaimImportSpec {
            claim: self.key.clone().into(),
            stage: self.stage.clone(),
            ..spec
        };
        let mut import = ClaimImport::new("", spec);
        (import.metadata.name, import.metadata.generate_name) = (None, Some(self.name_prefix()));
        let api = Api::<ClaimImport>::all(self.cluster.client.clone());
        let params = PostParams {
            dry_run,
            field_manager: None,
        };
        let created = Cluster::request(api.create(&params, &import)).await;
        created.map_err(|it| it.explain("create a ClaimImport", &self.cluster.server))
    }

    /// Says what has been created, and what to do next.
    pub fn next_steps(&self, import: &ClaimImport) -> String {
        let (commands, name) = (&self.cluster.commands, import.name_any());
        let on = |command| {
            format!(
                "{} {}",
                commands.within(command, &self.key.namespace),
                self.name
            )
        };
        format!(
            "created claimimport/{name}\n{}a plan that changes anything waits for approval; review it \
             with: {}\nto back out, delete the claim before any plan is accepted, and then: {} \
             claimimport/{name}\n",
            if self.claim.is_none() {
                "now apply the claim\n"
            } else {
                ""
            },
            on("claimform plan"),
            commands.within("kubectl delete", ""),
        )
    }
}
