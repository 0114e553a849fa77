//! The user's connection to the cluster. It asks only for what any claimant may read.

use std::path::PathBuf;
use std::time::Duration;

use kube::api::{Api, DynamicObject, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::{Claim, ClaimKind, Commands, Refusal, printable};
use crate::cli::site::namespace;
use crate::fault::Problem;

const DEADLINE: Duration = Duration::from_secs(15);
const PAGE_SIZE: u32 = 500;

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
}

impl ClusterArgs {
    async fn config(&self) -> Result<Config, Problem> {
        let unusable = |error: KubeconfigError| {
            Problem::new(
                format!(
                    "cannot use the kubeconfig: {}",
                    printable(&error.to_string())
                ),
                "check --kubeconfig, --context and KUBECONFIG against `kubectl config get-contexts`",
            )
        };
        let files = (self.kubeconfig.as_ref()).map_or_else(default_files, |file| vec![file.into()]);
        if files.is_empty() && self.context.is_none() {
            return Config::incluster().map_err(|_| {
                Problem::new(
                    "found no kubeconfig",
                    "set KUBECONFIG, or give --kubeconfig",
                )
            });
        }
        let merged = files.iter().try_fold(Kubeconfig::default(), |all, file| {
            all.merge(Kubeconfig::read_from(file)?)
        });
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        let config = Config::from_custom_kubeconfig(merged.map_err(unusable)?, &options);
        config.await.map_err(unusable)
    }
}

/// kubectl passes over a file in `KUBECONFIG` that does not exist, where kube would fail.
fn default_files() -> Vec<PathBuf> {
    let mut files = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    files.retain(|file| file.exists());
    files
}

pub struct Cluster {
    pub client: Client,
    pub server: String,
    pub namespace: String,
    pub kinds: Vec<ClaimKind>,
    pub commands: Commands,
}

impl Cluster {
    pub async fn connect(args: ClusterArgs) -> Result<Self, Problem> {
        let config = args.config().await?;
        let server = config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        let explain = |refusal: Refusal| refusal.explain("list the cluster's kinds", &server);
        let client = Client::try_from(config).map_err(|error| explain(error.into()))?;
        // The API server answers this from memory, so a broken aggregated API cannot hold it up.
        let discovery = Self::ask(client.list_api_groups_aggregated()).await;
        Ok(Self {
            kinds: ClaimKind::all_in(&discovery.map_err(explain)?),
            commands: Commands::new(args.kubeconfig.as_deref(), args.context.as_deref()),
            namespace: (args.namespace).unwrap_or_else(|| client.default_namespace().to_owned()),
            client,
            server,
        })
    }

    /// Puts a deadline on a request.
    pub async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
        match tokio::time::timeout(DEADLINE, request).await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(Refusal::silence(DEADLINE)),
        }
    }

    /// No namespace means all of them.
    pub fn api(&self, kind: &ClaimKind, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
            None => Api::all_with(self.client.clone(), &kind.resource),
        }
    }

    pub async fn claim(&self, kind: &ClaimKind, name: &str) -> Result<Claim, Problem> {
        let namespace = &self.namespace;
        let target = format!("{}/{name}", kind.spelling);
        match Self::ask(self.api(kind, Some(namespace)).get(name)).await {
            Ok(object) => Ok(Claim::read(kind, &object)),
            Err(refusal) if refusal.code() == Some(404) => Err(Problem::new(
                format!("there is no {target} in the namespace {namespace}"),
                format!(
                    "give another with -n, or list its claims with: {}",
                    self.commands.within("claimform status", namespace)
                ),
            )),
            Err(refusal) => Err(refusal.explain(&format!("read {target}"), &self.server)),
        }
    }

    pub async fn claims(
        &self,
        kind: &ClaimKind,
        namespace: Option<&str>,
    ) -> Result<Vec<Claim>, Refusal> {
        let api = self.api(kind, namespace);
        let mut params = ListParams::default().limit(PAGE_SIZE);
        let mut claims = Vec::new();
        loop {
            let page = Self::ask(api.list(&params)).await?;
            claims.extend(page.items.iter().map(|object| Claim::read(kind, object)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(claims);
            }
        }
    }
}
