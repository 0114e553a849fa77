//! Connects to the cluster as the user. It needs only the permissions that any claimant has.

use std::fmt::Debug;
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use kube::api::{Api, ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::claim::Claim;
use super::commands::Commands;
use super::kinds::ClaimKind;
use super::records;
use super::request_error::RequestError;
use crate::api::{ClaimRecord, Composition, Standing};
use crate::base::fault::Problem;
use crate::base::identity::ClaimKey;
use crate::cli::site::namespace;
use crate::cli::terminal::printable;

const DEADLINE: Duration = Duration::from_secs(15);
const PAGE_SIZE: u32 = 500;

/// The flags that choose a cluster and a namespace, as kubectl's do.
#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    namespace: Option<String>,
    #[command(flatten)]
    cluster: ContextArgs,
}

/// The flags that choose a cluster, for a command that looks at all of it.
#[derive(clap::Args)]
pub struct ContextArgs {
    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file [default: those in KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
}

impl ClusterArgs {
    /// Returns whether `-n` was given.
    pub fn names_a_namespace(&self) -> bool {
        self.namespace.is_some()
    }
}

impl From<ContextArgs> for ClusterArgs {
    fn from(cluster: ContextArgs) -> Self {
        Self {
            namespace: None,
            cluster,
        }
    }
}

impl ContextArgs {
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
        let files = match &self.kubeconfig {
            Some(file) => vec![file.into()],
            None => default_files(),
        };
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

/// Returns the kubeconfig files to use without `--kubeconfig`. Like kubectl, it skips a file in
/// `KUBECONFIG` that does not exist, on which kube would fail.
fn default_files() -> Vec<PathBuf> {
    let mut files = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir()
            .iter()
            .map(|home| home.join(".kube/config"))
            .collect::<Vec<_>>(),
    };
    files.retain(|file| file.exists());
    files
}

/// A connection to the cluster, and the kinds that it serves.
pub struct Cluster {
    pub client: Client,
    /// The API server's URL, for messages.
    pub server: String,
    /// The namespace from `-n`, or else the context's.
    pub namespace: String,
    /// The kinds whose CRDs claimform has made.
    pub kinds: Vec<ClaimKind>,
    foreign_kinds: Vec<ClaimKind>,
    pub commands: Commands,
}

impl Cluster {
    /// Loads the kubeconfig, and discovers the cluster's kinds.
    pub async fn connect(args: ClusterArgs) -> Result<Self, Problem> {
        let (namespace, args) = (args.namespace, args.cluster);
        let config = args.config().await?;
        let server = config
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .to_owned();
        let explain = |error: RequestError| error.explain("list the cluster's kinds", &server);
        let client = Client::try_from(config).map_err(|error| explain(error.into()))?;
        // The API server answers this from memory, so a broken aggregated API cannot hold it up.
        let discovery = Self::request(client.list_api_groups_aggregated())
            .await
            .map_err(explain)?;
        Ok(Self {
            kinds: ClaimKind::all_in(&discovery),
            foreign_kinds: ClaimKind::foreign_in(&discovery),
            commands: Commands::new(args.kubeconfig.as_deref(), args.context.as_deref()),
            namespace: namespace.unwrap_or_else(|| client.default_namespace().to_owned()),
            client,
            server,
        })
    }

    /// Awaits a request, and gives up at the deadline.
    pub async fn request<T>(
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, RequestError> {
        match tokio::time::timeout(DEADLINE, request).await {
            Ok(answer) => Ok(answer?),
            Err(_) => Err(RequestError::timeout(DEADLINE)),
        }
    }

    /// Returns the kind with the typed name. claimform's own claim kinds win over other teams'
    /// kinds.
    pub fn kind(&self, typed: &str) -> Result<&ClaimKind, Problem> {
        let is_among = |kinds: &[ClaimKind]| kinds.iter().any(|kind| kind.has_name(typed));
        if !is_among(&self.kinds) && is_among(&self.foreign_kinds) {
            ClaimKind::named(&self.foreign_kinds, typed)
        } else {
            ClaimKind::named(&self.kinds, typed)
        }
    }

    /// Returns the kind with the typed name, among those whose CRDs are not claimform's.
    pub fn other_kind(&self, typed: &str) -> Result<&ClaimKind, Problem> {
        ClaimKind::named(&self.foreign_kinds, typed).map_err(|_| {
            Problem::new(
                format!("`{typed}` names no kind in the cluster, or several"),
                "write it as KIND.GROUP, as `kubectl get -o name` does",
            )
        })
    }

    /// Returns every kind of claim. Other teams' kinds are included only if the user may list
    /// Compositions.
    pub async fn served_kinds(&self) -> Vec<&ClaimKind> {
        let api = Api::<Composition>::all(self.client.clone());
        let compositions = Self::request(api.list(&ListParams::default())).await;
        let is_bound = |kind: &&ClaimKind| {
            let mut claims = compositions.iter().flatten().map(|it| &it.spec.claim);
            claims.any(|it| it.group() == kind.resource.group && it.kind == kind.resource.kind)
        };
        let bound = self.foreign_kinds.iter().filter(is_bound);
        self.kinds.iter().chain(bound).collect()
    }

    /// Returns the API and the field selector with which to list or watch the status of claims.
    pub fn listing(
        &self,
        kind: &ClaimKind,
        namespace: Option<&str>,
        name: Option<&str>,
    ) -> (Api<DynamicObject>, Option<String>) {
        if kind.is_foreign {
            let api = Api::all_with(self.client.clone(), &ApiResource::erase::<ClaimRecord>(&()));
            return (api, Some(records::selector(kind, namespace, name)));
        }
        let selector = name.map(|name| format!("metadata.name={name}"));
        (self.api(kind, namespace), selector)
    }

    /// Returns the user's name, as the API server knows it.
    pub async fn user_name(&self) -> Result<String, Problem> {
        let api = Api::<SelfSubjectReview>::all(self.client.clone());
        let review =
            Self::request(api.create(&PostParams::default(), &SelfSubjectReview::default())).await;
        let review =
            review.map_err(|error| error.explain("find out your user name", &self.server))?;
        let name = review.status.and_then(|it| it.user_info?.username);
        name.ok_or_else(|| {
            Problem::new("the cluster knows you by no name", "log in as a named user")
        })
    }

    /// Returns the API of a kind in one namespace, or in all of them if `namespace` is `None`.
    pub fn api(&self, kind: &ClaimKind, namespace: Option<&str>) -> Api<DynamicObject> {
        match namespace.filter(|_| !kind.is_cluster_scoped) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &kind.resource),
            None => Api::all_with(self.client.clone(), &kind.resource),
        }
    }

    /// Gets one claim from the user's namespace. One that has gone is read from its record while its
    /// destroy is under way, if the user may read records.
    pub async fn claim(&self, kind: &ClaimKind, name: &str) -> Result<Claim, Problem> {
        let key = kind.key(&self.namespace, name);
        let target = format!("{}/{name}", kind.spelling);
        let problem = match self.object(kind, &key).await {
            Ok(Some(mut object)) => {
                if kind.is_foreign {
                    object.data = self.recorded(kind, name, &target).await?.data;
                }
                return Ok(Claim::read(kind, &object));
            }
            Ok(None) => self.not_found(kind, &key),
            // The user's roles go with the claim's namespace.
            Err(problem) => problem,
        };
        let record = self.record(&key).await.ok().flatten();
        match record.filter(|it| it.spec.standing == Standing::Deleting) {
            Some(record) => Ok(Claim::gone(kind, &record)),
            None => Err(problem),
        }
    }

    /// Returns the error for a claim that does not exist.
    pub fn not_found(&self, kind: &ClaimKind, key: &ClaimKey) -> Problem {
        let (target, namespace) = (format!("{}/{}", kind.spelling, key.name), &key.namespace);
        let list = self.commands.within("claimform status", namespace);
        if kind.is_cluster_scoped {
            return Problem::new(
                format!("there is no {target}"),
                format!("list the claims with: {list}"),
            );
        }
        Problem::new(
            format!("there is no {target} in the namespace {namespace}"),
            format!("give another with -n, or list its claims with: {list}"),
        )
    }

    /// Gets the whole object of a claim, if it exists.
    pub async fn object(
        &self,
        kind: &ClaimKind,
        key: &ClaimKey,
    ) -> Result<Option<DynamicObject>, Problem> {
        let found = Self::request(self.api(kind, Some(&key.namespace)).get_opt(&key.name)).await;
        found.map_err(|it| {
            it.explain(
                &format!("read {}/{}", kind.spelling, key.name),
                &self.server,
            )
        })
    }

    /// Gets the record of a claim, which need not exist any more.
    pub async fn record(&self, key: &ClaimKey) -> Result<Option<ClaimRecord>, Problem> {
        let api = Api::<ClaimRecord>::all(self.client.clone());
        let params = ListParams::default().fields(&ClaimRecord::selector_for(key));
        let found = Self::request(api.list(&params)).await;
        let action = format!("read the ClaimRecord of {} {}", key.kind, key.path());
        Ok(found
            .map_err(|it| it.explain(&action, &self.server))?
            .items
            .pop())
    }

    /// Sets an annotation on a record. With `is_as_read`, it fails if the record has changed.
    pub async fn annotate_record(
        &self,
        record: &ClaimRecord,
        (name, value): (&str, &str),
        is_as_read: bool,
    ) -> Result<(), Problem> {
        let version = record.resource_version().filter(|_| is_as_read);
        let mut metadata = json!({"uid": record.uid(), "annotations": {name: value}});
        if let Some(version) = version {
            metadata["resourceVersion"] = version.into();
        }
        let (api, name) = (
            Api::<ClaimRecord>::all(self.client.clone()),
            record.name_any(),
        );
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let patched = Self::request(api.patch(&name, &PatchParams::default(), &patch)).await;
        let explain =
            |it: RequestError| it.explain(&format!("edit the ClaimRecord {name}"), &self.server);
        patched.map(drop).map_err(explain)
    }

    /// Gets the status of another team's object from its record.
    async fn recorded(
        &self,
        kind: &ClaimKind,
        name: &str,
        target: &str,
    ) -> Result<DynamicObject, Problem> {
        let (api, field_selector) = self.listing(kind, Some(&self.namespace), Some(name));
        let params = ListParams {
            field_selector,
            ..ListParams::default()
        };
        let found = Self::request(api.list(&params)).await.map_err(|error| {
            let action = format!("read the ClaimRecord of {target}, whose CRD is another team's");
            error.explain(&action, &self.server)
        })?;
        found.items.first().map(records::as_claim).ok_or_else(|| {
            let events = self.commands.within("kubectl events", &self.namespace);
            Problem::new(
                format!("no Composition has taken up {target}"),
                format!("if one should have, see why not with: {events} --for {target}"),
            )
        })
    }

    /// Lists the claims of a kind in one namespace, or in all of them.
    pub async fn claims(
        &self,
        kind: &ClaimKind,
        namespace: Option<&str>,
    ) -> Result<Vec<Claim>, RequestError> {
        let (api, selector) = self.listing(kind, namespace, None);
        let params = ListParams {
            field_selector: selector,
            ..ListParams::default()
        };
        let items = Self::list(&api, params).await?;
        Ok(items.iter().map(|item| Claim::listed(kind, item)).collect())
    }

    /// Lists objects one page at a time. Each page has its own deadline.
    pub async fn list<K>(api: &Api<K>, params: ListParams) -> Result<Vec<K>, RequestError>
    where
        K: Clone + Debug + DeserializeOwned,
    {
        let mut params = params.limit(PAGE_SIZE);
        let mut items = Vec::new();
        loop {
            let page = Self::request(api.list(&params)).await?;
            items.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }
}
