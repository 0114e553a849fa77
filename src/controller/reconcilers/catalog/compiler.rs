//! Compiles a Composition and its revisions. It reuses what has not changed, so that an unchanged
//! Composition requeues no claim.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;

use crate::api::Composition;
use crate::base::fault::Fault;
use crate::blueprint::{Blueprint, Packages};
use crate::catalog::{OlderRevisions, package_names, revisions};
use crate::controller::runtime::error::Error;
use crate::controller::stores::Cluster;

/// A Blueprint, or every fault that prevents one.
pub type Compiled = Result<Arc<Blueprint>, Vec<Fault>>;

/// The UID and generation of the Composition, and of each package and CRD that a Blueprint uses.
type Inputs = Vec<(Option<String>, Option<i64>)>;

/// What has been compiled for one Composition, by revision. `None` is the Composition itself.
#[derive(Default)]
pub struct Compiler(HashMap<Option<String>, (Inputs, Compiled)>);

impl Compiler {
    /// Compiles the Composition and its `older` revisions. `crd` is the CRD that it binds to, if it
    /// has no schema. It fails only if the compiler panics.
    pub async fn compile(
        &mut self,
        cluster: &Arc<Cluster>,
        composition: &Arc<Composition>,
        crd: Option<&Arc<Crd>>,
        older: &BTreeSet<String>,
    ) -> Result<(Compiled, OlderRevisions), Error> {
        self.0
            .retain(|name, _| name.as_ref().is_none_or(|it| older.contains(it)));
        let newest = self.one(cluster, composition, crd, None).await?;
        // The Composition's own CRD tells an older revision which of its fields were renamed.
        let own_crd = newest.as_ref().ok().filter(|_| crd.is_none());
        let own_crd = own_crd.and_then(|it| cluster.stores.crds.get("", &it.schema.crd_name()));
        let crd = crd.or(own_crd.as_ref());
        let mut compiled = OlderRevisions::new();
        for name in older {
            let stored = cluster.stores.revisions.get("", name);
            let stored = stored.filter(|it| it.spec.composition == composition.name_any());
            let result = match stored.as_deref().map(revisions::restore) {
                None => Err("does not exist".to_owned()),
                Some(Err(cause)) => Err(cause),
                Some(Ok(restored)) => {
                    let revision = Some((name.clone(), restored));
                    let result = self.one(cluster, composition, crd, revision).await?;
                    result.map_err(|faults| {
                        let first = faults.first().map(Fault::to_string).unwrap_or_default();
                        format!("no longer compiles ({first})")
                    })
                }
            };
            compiled.insert(name.clone(), result);
        }
        Ok((newest, compiled))
    }

    /// Compiles the named and restored `revision`, or with none the Composition itself.
    async fn one(
        &mut self,
        cluster: &Arc<Cluster>,
        composition: &Arc<Composition>,
        crd: Option<&Arc<Crd>>,
        revision: Option<(String, Composition)>,
    ) -> Result<Compiled, Error> {
        let (key, restored) = revision.unzip();
        let packages: Packages = package_names(restored.as_ref().unwrap_or(composition))
            .filter_map(|name| Some((name.to_owned(), cluster.stores.packages.get("", name)?)))
            .collect();
        let metas = packages.values().map(|package| &package.metadata);
        let metas = metas.chain(crd.map(|crd| &crd.metadata));
        let metas = metas.chain([&composition.metadata]);
        let inputs: Inputs = metas.map(|it| (it.uid.clone(), it.generation)).collect();
        if let Some((_, compiled)) = self.0.get(&key).filter(|(earlier, _)| *earlier == inputs) {
            return Ok(compiled.clone());
        }
        let (cluster, current, crd) = (Arc::clone(cluster), Arc::clone(composition), crd.cloned());
        let task = tokio::task::spawn_blocking(move || {
            let (crd, site) = (crd.as_deref(), &cluster.site);
            match restored {
                Some(restored) => revisions::compile(&restored, &current, crd, &packages, site),
                None => Blueprint::compile(&current, crd, &packages, site),
            }
        });
        let panicked = |error| Error::CompilerPanicked(composition.name_any(), error);
        let compiled = task.await.map_err(panicked)?.map(Arc::new);
        self.0.insert(key, (inputs, compiled.clone()));
        Ok(compiled)
    }
}
