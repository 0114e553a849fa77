//! Replaces a claim kind's CRD without changing the inputs of the claims that are stored.
//!
//! The claims are listed past the cache, which is empty after a restart and may lag at any time.

use std::time::Instant;

use futures::{StreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::cluster::{Batch, Cause, Cluster, DEADLINE, Error};
use super::kinds::{is_servable, served_resource};
use super::watches::PAGE_SIZE;
use super::wire::Wire;
use crate::fault::{Fault, FieldPath, Problem};
use crate::lifecycle::{Key, Kind, Verb, Write};
use crate::schema::{ClaimSchema, Impact};

const WRITES_AT_ONCE: usize = 16;

/// A Composition's schema that its kind's CRD does not have yet.
pub struct SchemaChange<'c> {
    cluster: &'c Cluster,
    schema: &'c ClaimSchema,
    crd: &'c Crd,
    /// The name of the Composition's newest revision.
    newest: String,
    resource: ApiResource,
}

/// What one generation of a Composition would do to the claims, as they were when last listed.
#[derive(Default)]
pub struct Review {
    pub faults: Vec<Fault>,
    pub listed_at: Option<Instant>,
    /// The claims that hold a default which changes.
    defaulted: Vec<Key>,
    /// Claims that are made or edited later store their defaults anyway, so once is enough.
    has_stored_defaults: bool,
}

impl<'c> SchemaChange<'c> {
    /// Nothing if the CRD is up to date, or can have no claims.
    pub fn pending(
        cluster: &'c Cluster,
        schema: &'c ClaimSchema,
        crd: &'c Crd,
        newest: String,
    ) -> Option<Self> {
        let is_changed = || schema.crd(Some(crd)).spec.versions != crd.spec.versions;
        let resource = served_resource(crd, None).filter(|_| is_servable(crd) && is_changed())?;
        Some(Self {
            cluster,
            schema,
            crd,
            newest,
            resource,
        })
    }

    /// Lists the claims, and brings `review` up to date.
    pub async fn review(&self, review: &mut Review) -> Result<(), Error> {
        let stores = &self.cluster.stores;
        let mut impact = Impact::new(
            self.schema,
            self.crd,
            &self.newest,
            stores.records.all().iter().map(|record| &record.spec),
            stores.revisions.all().iter().map(AsRef::as_ref),
        );
        let mut defaulted = Vec::new();
        let api = Api::<Wire>::all_with(self.cluster.client.clone(), &self.resource);
        let mut params = ListParams::default().limit(PAGE_SIZE);
        loop {
            let page = tokio::time::timeout(DEADLINE, api.list(&params)).await??;
            for claim in page.items.into_iter().map(DynamicObject::from) {
                if impact.add(&claim) {
                    defaulted.push(Kind::Claim.key_of(&claim.metadata));
                }
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                (review.faults, review.defaulted) = (impact.faults(), defaulted);
                review.listed_at = Some(Instant::now());
                return Ok(());
            }
        }
    }

    /// Makes the `write` that replaces the CRD, after a `review` that was just made. If the change
    /// turns out to harm a claim after all, the CRD is left as it was and `review` has the faults.
    pub async fn apply(
        &self,
        write: Write,
        review: &mut Review,
        may_break: bool,
    ) -> Result<(), Cause> {
        if !review.has_stored_defaults {
            let refusal = self.store_defaults(&review.defaulted).await?;
            review.has_stored_defaults = refusal.is_none();
            review.faults.extend(refusal);
        }
        if may_break {
            return self.cluster.write_all(&[write]).await;
        }
        if review.faults.is_empty() {
            self.cluster.write_all(&[write]).await?;
            // A claim may have been made or edited while the list was being read.
            self.review(review).await?;
            let written = self.cluster.stores.crds.get("", &self.crd.name_any());
            if let Some(written) = written.filter(|_| !review.faults.is_empty()) {
                let earlier = json!({"spec": self.crd.spec});
                let undo = Write::replace(Kind::Crd, &written.metadata, earlier);
                self.cluster.write_all(&[undo]).await?;
            }
        }
        Ok(())
    }

    /// Makes the API server store the defaults that it has so far only filled in on reading. An
    /// empty patch does that, and changes nothing in a claim that has them stored already. Gives a
    /// fault for the first claim that may not be written.
    async fn store_defaults(&self, claims: &[Key]) -> Result<Option<Fault>, Cause> {
        let store = async |key| {
            let write = Write {
                key,
                verb: Verb::MergePatch,
                body: json!({}),
                own_part: None,
            };
            let mut batch = Batch::default();
            self.cluster.write(&write, &self.resource, &mut batch).await
        };
        let writes = stream::iter(claims.to_vec()).map(store);
        let mut outcomes = writes.buffer_unordered(WRITES_AT_ONCE);
        let mut fault = None;
        while let Some(outcome) = outcomes.next().await {
            match outcome {
                // A stale claim has been written or deleted since.
                Ok(()) | Err(Cause::Stale) => {}
                Err(Cause::Refused(refusal)) => {
                    let problem = Problem::new(
                        format!("a default cannot change safely, since {}", refusal.message),
                        "let claimform patch that claim, which then keeps the earlier default",
                    );
                    fault.get_or_insert(problem.at(&FieldPath::dotted("spec.claim")));
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(fault)
    }
}
