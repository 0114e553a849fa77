//! Replaces a claim kind's CRD without changing the inputs of stored claims.
//!
//! The claims are listed live, because the cache is empty after a restart and may lag at any time.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition as Crd, CustomResourceDefinitionVersion,
};
use kube::ResourceExt;
use kube::core::ApiResource;
use serde_json::json;

use crate::api::Composition;
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::catalog::is_established;
use crate::catalog::{allows_breaking_changes, revisions};
use crate::controller::runtime::error::{Error, WriteError};
use crate::controller::stores::Cluster;
use crate::controller::stores::kinds::{GroupKind, served_resource};
use crate::objects::{Key, Kind, Verb, Write};
use crate::schema::{ClaimSchema, Impact};

const WRITES_AT_ONCE: usize = 16;
/// A claim that blocks a change can be edited with no event here, so the claims are listed again.
const REVIEW_LIFETIME: Duration = Duration::from_secs(15);
/// How long the API servers are given to start using a CRD that has been written. They do not report
/// when they have.
const TIME_TO_LOAD_CRD: Duration = Duration::from_secs(2);

/// A Composition's schema that its kind's CRD does not have yet.
pub struct SchemaChange<'c> {
    cluster: &'c Cluster,
    composition: &'c Composition,
    schema: &'c ClaimSchema,
    crd: Arc<Crd>,
    resource: ApiResource,
    began: Instant,
}

/// What is remembered of a Composition's schema change from one reconcile to the next.
#[derive(Default)]
pub struct SchemaCheck {
    review: Review,
    /// The generation of the Composition that `review` is for.
    generation: Option<i64>,
    /// The CRD as it was before a change, until the claims have been listed again after it.
    replaced: Option<Arc<Crd>>,
}

/// What a schema would do to the claims, as they were when last listed.
#[derive(Default)]
struct Review {
    faults: Vec<Fault>,
    listed_at: Option<Instant>,
    /// The claims that hold a default which changes.
    defaulted: Vec<Key>,
    /// The claims that have been written since, and so have their defaults stored.
    stored: BTreeSet<Key>,
}

impl SchemaCheck {
    /// Returns the change that the CRD needs, if any, and reviews it unless that was done lately.
    /// `owned` is the Composition's schema and its CRD, if it compiles and owns one.
    pub async fn begin<'c>(
        &mut self,
        cluster: &'c Cluster,
        composition: &'c Composition,
        owned: Option<(&'c ClaimSchema, Arc<Crd>)>,
    ) -> Result<Option<SchemaChange<'c>>, WriteError> {
        let mut change = None;
        if let Some((schema, crd)) = owned {
            let change_from = |crd| SchemaChange::new(cluster, composition, schema, crd);
            let mut current = Some(Arc::clone(&crd));
            // An earlier reconcile has replaced the CRD, and failed before its second list.
            if let Some(replaced) = self.replaced.clone() {
                let is_due = replaced.uid() == crd.uid() && !allows_breaking_changes(composition);
                if is_due && let Some(made) = change_from(replaced) {
                    made.verify(&mut Review::default()).await?;
                }
                current = cluster.stores.crds.get("", &crd.name_any());
                (self.replaced, self.review.listed_at) = (None, None);
            }
            change = current.and_then(change_from);
        }
        if change.is_none() || self.generation != composition.metadata.generation {
            (self.review, self.generation) = (Review::default(), composition.metadata.generation);
        }
        if let Some(change) = &change
            && self.review.expires_at().is_none_or(|it| it <= change.began)
        {
            change.review(&mut self.review).await?;
        }
        Ok(change)
    }

    /// Returns how the change would harm stored claims.
    pub fn faults(&self) -> &[Fault] {
        &self.review.faults
    }

    /// Returns when to review the change again, if it has faults.
    pub fn retry_at(&self) -> Option<Instant> {
        self.review
            .expires_at()
            .filter(|_| !self.faults().is_empty())
    }

    /// Makes the `write` that replaces the CRD. If the change turns out to harm a claim after all,
    /// the CRD is left as it was, and [`Self::faults`] says why.
    pub async fn apply(
        &mut self,
        change: &SchemaChange<'_>,
        write: Write,
    ) -> Result<(), WriteError> {
        let (review, may_break) = (
            &mut self.review,
            allows_breaking_changes(change.composition),
        );
        // The review of an earlier reconcile is too old to act on.
        if review.listed_at < Some(change.began) {
            change.review(review).await?;
        }
        if may_break || review.faults.is_empty() {
            review.store_defaults(|key| change.patch(key)).await?;
        }
        if may_break {
            return change.replace_crd(write).await;
        }
        if review.faults.is_empty() {
            let written = change.replace_crd(write).await;
            // A write that got no answer may have been made.
            if matches!(written, Ok(()) | Err(WriteError::Unknown(_))) {
                self.replaced = Some(Arc::clone(&change.crd));
            }
            written?;
            change.verify(review).await?;
            self.replaced = None;
        }
        Ok(())
    }
}

impl<'c> SchemaChange<'c> {
    /// Returns `None` if the CRD is up to date, or can have no claims.
    fn new(
        cluster: &'c Cluster,
        composition: &'c Composition,
        schema: &'c ClaimSchema,
        crd: Arc<Crd>,
    ) -> Option<Self> {
        if !is_established(&crd) || !schema.changes_more_than_status(&crd) {
            return None;
        }
        Some(Self {
            resource: served_resource(&crd, None)?,
            began: Instant::now(),
            cluster,
            composition,
            schema,
            crd,
        })
    }

    /// Makes the `write` that replaces the CRD. The kind is not served from now on, until the catalog
    /// starts a new watch for it.
    ///
    /// A watch keeps the schema that it began with. So the present one would deliver a claim without
    /// the value of a field that is new or newly spelt.
    async fn replace_crd(&self, write: Write) -> Result<(), WriteError> {
        let kind = GroupKind::of_crd(&self.crd);
        let kinds = &self.cluster.stores.kinds;
        let served = kinds.lock().remove(&kind);
        let written = self.cluster.write_all(&[write]).await;
        match served {
            Some(served) if matches!(written, Err(WriteError::Refused(_))) => {
                kinds.lock().insert(kind, Arc::clone(&served));
                self.cluster.stores.requeue_kind(&served);
            }
            _ => tokio::time::sleep(TIME_TO_LOAD_CRD).await,
        }
        written
    }

    /// Lists the claims, and brings `review` up to date.
    async fn review(&self, review: &mut Review) -> Result<(), Error> {
        let Cluster { api, stores, .. } = self.cluster;
        let newest = revisions::newest(self.composition).name_any();
        let mut impact = Impact::new(
            self.schema,
            &self.crd,
            &newest,
            stores.records.all().iter().map(|record| &record.spec),
            stores.revisions.all().iter().map(AsRef::as_ref),
        );
        let mut defaulted = Vec::new();
        let listed = api.list(&self.resource, |claim| {
            if impact.add(claim) {
                defaulted.push(Kind::Claim.key_of(&claim.metadata));
            }
        });
        listed.await?;
        (review.faults, review.defaulted) = (impact.faults(), defaulted);
        review.listed_at = Some(Instant::now());
        Ok(())
    }

    /// Lists the claims again once the CRD is replaced, since one may have been created or edited
    /// during the first list. Puts the earlier schema back if `review` then has faults.
    async fn verify(&self, review: &mut Review) -> Result<(), WriteError> {
        self.review(review).await?;
        let written = self.cluster.stores.crds.get("", &self.crd.name_any());
        match written.filter(|_| !review.faults.is_empty()) {
            Some(written) => self.cluster.write_all(&[undo(&self.crd, &written)]).await,
            None => Ok(()),
        }
    }

    /// Sends an empty patch, which stores a claim's defaults and otherwise changes nothing.
    async fn patch(&self, key: Key) -> Result<(), WriteError> {
        let write = Write {
            key,
            verb: Verb::MergePatch,
            body: json!({}),
            own_part: None,
            is_protective: false,
        };
        self.cluster.api.write(&write, &self.resource).await?;
        Ok(())
    }
}

impl Review {
    fn expires_at(&self) -> Option<Instant> {
        Some(self.listed_at? + REVIEW_LIFETIME)
    }

    /// Makes the API server store the defaults that it has so far only filled in on reading, with
    /// one successful `patch` for each claim. Adds a fault for the first that may not be written.
    async fn store_defaults<F>(&mut self, patch: impl Fn(Key) -> F) -> Result<(), WriteError>
    where
        F: Future<Output = Result<(), WriteError>>,
    {
        let mut due = self.defaulted.clone();
        due.retain(|key| !self.stored.contains(key));
        let writes = stream::iter(due).map(|key| patch(key.clone()).map(|outcome| (key, outcome)));
        let mut outcomes = writes.buffer_unordered(WRITES_AT_ONCE);
        let mut fault = None;
        while let Some((key, outcome)) = outcomes.next().await {
            match outcome {
                // A stale claim has been written or deleted since.
                Ok(()) | Err(WriteError::Stale) => {
                    self.stored.insert(key);
                }
                Err(WriteError::Refused(refusal)) => {
                    let problem = Problem::new(
                        format!("a default cannot change safely, since {}", refusal.message),
                        "let claimform patch that claim, which then keeps the earlier default",
                    );
                    fault.get_or_insert(problem.at(&FieldPath::dotted("spec.claim")));
                }
                Err(cause) => return Err(cause),
            }
        }
        self.faults.extend(fault);
        Ok(())
    }
}

/// Returns the write that turns the `written` CRD back into the `earlier`. A new version stays, with
/// the earlier schema, because the API server keeps every version that was once the stored one.
fn undo(earlier: &Crd, written: &Crd) -> Write {
    let mut spec = earlier.spec.clone();
    let stored = earlier.spec.versions.iter().find(|it| it.storage);
    for version in &written.spec.versions {
        if spec.versions.iter().all(|it| it.name != version.name) {
            spec.versions
                .extend(stored.map(|stored| CustomResourceDefinitionVersion {
                    name: version.name.clone(),
                    storage: false,
                    ..stored.clone()
                }));
        }
    }
    Write::replace(Kind::Crd, &written.metadata, json!({"spec": spec}))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::future::ready;

    use super::*;
    use crate::objects::Refusal;

    #[test]
    fn only_the_claims_whose_patch_was_refused_are_patched_again() {
        let key = |name| Kind::Claim.key("", name);
        let mut review = Review {
            defaulted: ["a", "b", "c"].map(key).into(),
            ..Review::default()
        };
        let patched = RefCell::new(String::new());
        for (refused, faults) in [("b", 1), ("b", 1), ("", 0), ("", 0)] {
            let patch = |key: Key| {
                patched.borrow_mut().push_str(&key.name);
                let refusal = WriteError::Refused(Refusal {
                    message: "denied".to_owned(),
                    lasting: true,
                });
                ready(if key.name == refused {
                    Err(refusal)
                } else {
                    Ok(())
                })
            };
            review.faults.clear();
            let outcome = review.store_defaults(patch).now_or_never();
            outcome.unwrap().unwrap();
            assert_eq!(review.faults.len(), faults);
        }
        assert_eq!(patched.into_inner(), "abcbb");
    }

    #[test]
    fn an_undo_keeps_a_new_version_and_gives_it_the_earlier_schema() {
        let version = |name, storage, description| {
            let schema = json!({"openAPIV3Schema": {"description": description}});
            json!({"name": name, "served": true, "storage": storage, "schema": schema})
        };
        let crd = |versions| {
            let mut crd = Crd::default();
            crd.spec.versions = serde_json::from_value(versions).unwrap();
            crd
        };
        let earlier = crd(json!([version("v1", true, "old")]));
        let written = crd(json!([
            version("v1", false, "new"),
            version("v2", true, "new")
        ]));
        assert_eq!(
            undo(&earlier, &written).body["spec"]["versions"],
            json!([version("v1", true, "old"), version("v2", false, "old")])
        );
    }
}
