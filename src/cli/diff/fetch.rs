//! Reads what a comparison needs from the cluster. Every request is a `get` or a `list`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::api::{Api, ApiResource, DynamicObject, ListParams};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use crate::api::labels;
use crate::base::fault::Problem;
use crate::base::identity::ClaimKey;
use crate::blueprint::{Readable, Site};
use crate::cli::claims::{ClaimKind, Cluster, RequestError};
use crate::diff::{Kind, Platform, Proposal, StoredClaims};
use crate::engine::{SecretRole, decode_outputs};
use crate::render::{Found, Reference};

const GETS_AT_ONCE: usize = 16;

/// Reads from the cluster, and remembers what the user was not allowed to read.
pub struct Reader<'c> {
    cluster: &'c Cluster,
    /// A warning for each thing that the user may not read, and that the comparison does without.
    pub warnings: BTreeSet<Problem>,
}

impl<'c> Reader<'c> {
    /// Returns a reader with no warnings.
    pub fn new(cluster: &'c Cluster) -> Self {
        Self {
            cluster,
            warnings: BTreeSet::new(),
        }
    }

    /// Lists all objects of one of claimform's kinds. `plural` names the kind in messages.
    pub async fn all<K>(&self, plural: &str) -> Result<Vec<K>, Problem>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let api = Api::all(self.cluster.client.clone());
        let listed = Cluster::list(&api, ListParams::default()).await;
        listed.map_err(|error| match error.code() {
            Some(404) => Problem::new(
                format!("the cluster at {} has no {plural}", self.cluster.server),
                "check --context, or install claimform there",
            ),
            _ => self.explain(&error, &format!("list {plural}")),
        })
    }

    /// Lists the Compositions, packages and revisions.
    pub async fn platform(&self, site: Site) -> Result<Platform, Problem> {
        let (compositions, packages, revisions) = futures::try_join!(
            self.all("Compositions"),
            self.all("ModulePackages"),
            self.all("CompositionRevisions"),
        )?;
        Ok(Platform::new(site, compositions, packages, revisions))
    }

    /// Gets the CRD of each kind that the cluster serves.
    pub async fn crds(
        &self,
        kinds: impl Iterator<Item = &Kind>,
    ) -> Result<BTreeMap<Kind, Crd>, Problem> {
        let api = Api::<Crd>::all(self.cluster.client.clone());
        let mut crds = BTreeMap::new();
        for kind in kinds {
            let Some(served) = self.served(&kind.0, &kind.1) else {
                continue;
            };
            let name = format!("{}.{}", served.resource.plural, kind.0);
            let crd = Cluster::request(api.get(&name)).await;
            let action = format!("read the CRD {name}");
            crds.insert(kind.clone(), crd.map_err(|it| self.explain(&it, &action))?);
        }
        Ok(crds)
    }

    /// Adds the claims that may change to `stored`, with their namespaces and outputs. Those are
    /// the claims that the proposal names, and all claims of the `affected` kinds in the namespace
    /// `scope`, or in every namespace if that is `None`.
    pub async fn claims(
        &mut self,
        proposal: &Proposal,
        affected: &BTreeSet<Kind>,
        scope: Option<&str>,
        stored: &mut StoredClaims,
    ) -> Result<(), Problem> {
        let whole_kinds = affected.iter().map(|(group, kind)| (group, kind, scope));
        let given = proposal.claims.keys();
        let given = given.map(|key| (&key.group, &key.kind, Some(key.namespace.as_str())));
        for (group, kind, namespace) in whole_kinds.chain(given).collect::<BTreeSet<_>>() {
            let Some(served) = self.served(group, kind) else {
                continue;
            };
            let is_affected = affected.contains(&(group.clone(), kind.clone()));
            // The list of all namespaces has this namespace's claims too.
            if is_affected && scope.is_none() && namespace.is_some() {
                continue;
            }
            let api = self.cluster.api(served, namespace);
            let listed = Cluster::list(&api, ListParams::default()).await;
            let action = format!("list the claims of kind {kind}");
            for claim in listed.map_err(|error| self.explain(&error, &action))? {
                let key = ClaimKey {
                    group: group.clone(),
                    kind: kind.clone(),
                    namespace: claim.namespace().unwrap_or_default(),
                    name: claim.name_any(),
                };
                if (is_affected && namespace == scope) || proposal.claims.contains_key(&key) {
                    stored.claims.insert(key, claim);
                }
            }
        }
        let api = Api::<Namespace>::all(self.cluster.client.clone());
        let listed = Cluster::list(&api, ListParams::default()).await;
        let without = "their labels and annotations count as absent";
        let namespaces = self.if_allowed(listed, "list Namespaces", without)?;
        let namespaces = namespaces.into_iter().flatten();
        stored.namespaces = namespaces.map(|it| (it.name_any(), it.metadata)).collect();
        self.outputs(stored).await
    }

    async fn outputs(&mut self, stored: &mut StoredClaims) -> Result<(), Problem> {
        let records = stored.claims.keys().filter_map(|it| stored.records.get(it));
        let stages = records.flat_map(|record| &record.spec.stages);
        let selector = format!("{}={}", labels::ROLE, SecretRole::Outputs.label());
        for namespace in stages.map(|it| &it.namespace).collect::<BTreeSet<_>>() {
            let api = Api::<Secret>::namespaced(self.cluster.client.clone(), namespace);
            let listed = Cluster::list(&api, ListParams::default().labels(&selector)).await;
            let without = "what reads outputs is compared by its templates";
            let secrets = self.if_allowed(listed, "list the runners' Secrets", without)?;
            for secret in secrets.into_iter().flatten() {
                let key = (namespace.clone(), secret.name_any());
                stored.outputs.insert(key, decode_outputs(&secret));
            }
        }
        Ok(())
    }

    /// Gets the objects that claims read.
    pub async fn objects(
        &mut self,
        wanted: BTreeSet<Reference>,
    ) -> Result<Vec<(Reference, Found)>, Problem> {
        let gets = stream::iter(&wanted).map(|reference| self.object(reference));
        let answers: Vec<_> = gets.buffered(GETS_AT_ONCE).collect().await;
        let mut objects = Vec::new();
        for (reference, answer) in wanted.into_iter().zip(answers) {
            let action = format!("get each {} that is read", reference.readable.kind());
            let without = "what reads one is compared by its templates";
            let found = self.if_allowed(answer, &action, without)?;
            objects.push((reference, found.unwrap_or(Found::Unknown)));
        }
        Ok(objects)
    }

    async fn object(&self, reference: &Reference) -> Result<Found, RequestError> {
        let resource = match &reference.readable {
            Readable::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            Readable::Secret => ApiResource::erase::<Secret>(&()),
            Readable::Claim { group, kind } => match self.served(group, kind) {
                Some(served) => served.resource.clone(),
                None => return Ok(Found::Unknown),
            },
        };
        let client = self.cluster.client.clone();
        let api: Api<DynamicObject> = match reference.namespace.as_str() {
            "" => Api::all_with(client, &resource),
            namespace => Api::namespaced_with(client, namespace, &resource),
        };
        let object = Cluster::request(api.get_opt(&reference.name)).await?;
        Ok(object.map_or(Found::Absent, |object| Found::Object(Arc::new(object))))
    }

    fn served(&self, group: &str, kind: &str) -> Option<&'c ClaimKind> {
        self.cluster.kind(&format!("{kind}.{group}")).ok()
    }

    /// Returns the answer, or warns and returns `None` if it was forbidden. `without` says what the
    /// comparison does in that case.
    fn if_allowed<T>(
        &mut self,
        answer: Result<T, RequestError>,
        action: &str,
        without: &str,
    ) -> Result<Option<T>, Problem> {
        match answer {
            Err(error) if error.code() == Some(403) => {
                let cause = format!("you may not {action}, so {without}");
                self.warnings
                    .insert(Problem::new(cause, "with that right, more can be told"));
                Ok(None)
            }
            other => other.map(Some).map_err(|it| self.explain(&it, action)),
        }
    }

    fn explain(&self, error: &RequestError, action: &str) -> Problem {
        error.explain(action, &self.cluster.server)
    }
}
