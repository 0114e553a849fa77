//! Joins the API client to the stores, so that the reply to each write reaches its cache.

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::{ApiResource, DynamicObject};

use super::caches::Stores;
use super::changes;
use super::indexes::held_by;
use crate::api::ClaimRecord;
use crate::base::identity::{ClaimKey, Identity};
use crate::blueprint::Site;
use crate::controller::runtime::client::ApiClient;
use crate::controller::runtime::error::{Error, WriteError};
use crate::controller::runtime::notifier::Notifier;
use crate::engine::Engines;
use crate::objects::{Kind, Versions, Write};

/// What every watch and reconciler works with.
pub struct Cluster {
    pub site: Site,
    pub engines: Arc<Engines>,
    /// New states get a label that keeps other stages' runs from downloading them.
    pub unlists_states: bool,
    /// The namespace that the controller runs in.
    pub namespace: Arc<str>,
    pub api: ApiClient,
    pub notifier: Notifier,
    pub stores: Stores,
}

impl Cluster {
    /// Returns a claim's record, as the cache has it. Most are named after their claim.
    pub fn record_of(&self, claim: &ClaimKey) -> Option<Arc<ClaimRecord>> {
        let (records, identity) = (
            &self.stores.records,
            Identity::new(&self.site.cluster_name, claim.clone()),
        );
        let named = records.get("", identity.id());
        named
            .filter(|it| it.claim_key() == *claim)
            .or_else(|| records.indexed(&held_by(claim)).pop())
    }

    /// Makes one write to a kind other than claims, and puts the reply into its cache. Returns the
    /// object's new version, unless it has gone.
    pub async fn write(&self, write: &Write) -> Result<Option<String>, WriteError> {
        let Some(resource) = self.resource(write.key.kind) else {
            return Err(Error::Request(format!("{} cannot be written here", write.key)).into());
        };
        let Some(object) = self.api.write(write, resource).await? else {
            return Ok(None);
        };
        let version = object.resource_version();
        self.learn(write.key.kind, object)?;
        Ok(version)
    }

    /// Makes such writes in order, and stops at the first failure.
    pub async fn write_all(&self, writes: &[Write]) -> Result<(), WriteError> {
        let mut versions = Versions::default();
        for write in writes {
            let version = self.write(&versions.rebase(write)).await?;
            versions.note(write, version);
        }
        Ok(())
    }

    /// Returns the API resource of a kind. A claim's varies, and some kinds are only read.
    fn resource(&self, kind: Kind) -> Option<&ApiResource> {
        Some(match kind {
            Kind::Claim
            | Kind::Namespace
            | Kind::Plan(_)
            | Kind::PlanDetails(_)
            | Kind::Pod
            | Kind::ConfigMap
            | Kind::ServiceAccount => {
                return None;
            }
            Kind::PlanApproval => &self.stores.approvals.resource,
            Kind::ClaimImport => &self.stores.imports.resource,
            Kind::ClaimRecord => &self.stores.records.resource,
            Kind::Terraform(engine) => &self.stores.terraforms[engine].resource,
            Kind::Source => &self.stores.sources.resource,
            Kind::Secret => &self.stores.secrets.resource,
            Kind::Composition => &self.stores.compositions.resource,
            Kind::CompositionRevision => &self.stores.revisions.resource,
            Kind::ModulePackage => &self.stores.packages.resource,
            Kind::Crd => &self.stores.crds.resource,
            Kind::ClusterRole => &self.stores.roles.resource,
        })
    }

    fn learn(&self, kind: Kind, object: DynamicObject) -> Result<(), Error> {
        match kind {
            Kind::Claim
            | Kind::Namespace
            | Kind::Plan(_)
            | Kind::PlanDetails(_)
            | Kind::Pod
            | Kind::ConfigMap
            | Kind::ServiceAccount => Ok(()),
            Kind::PlanApproval => self.stores.approvals.learn(object).map(drop),
            Kind::ClaimImport => self.stores.imports.learn(object).map(drop),
            Kind::ClaimRecord => changes::record_written(&self.stores, object),
            Kind::Terraform(engine) => self.stores.terraforms[engine].learn(object).map(drop),
            Kind::Source => self.stores.sources.learn(object).map(drop),
            Kind::Secret => self.stores.secrets.learn(object).map(drop),
            Kind::Composition => self.stores.compositions.learn(object).map(drop),
            Kind::CompositionRevision => self.stores.revisions.learn(object).map(drop),
            Kind::ModulePackage => self.stores.packages.learn(object).map(drop),
            Kind::Crd => self.stores.crds.learn(object).map(drop),
            Kind::ClusterRole => self.stores.roles.learn(object).map(drop),
        }
    }
}
