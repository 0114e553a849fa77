//! The objects that the controller has gathered for one claim.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::Timestamp;
use kube::core::{ApiResource, DynamicObject};
use kube::{Resource, ResourceExt};

use crate::api::{ClaimImport, ClaimRecord, ClaimRef, Composition, GROUP, PlanApproval, Standing};
use crate::base::identity::{ClaimKey, Identity};
use crate::blueprint::{Blueprint, Packages};
use crate::catalog::{SelectedRevision, Selection};
use crate::engine::{Engines, RunnerPod, Source, Terraform};
use crate::objects::{Key, Kind, Refusal};
use crate::plan::Details;
use crate::render::{Found, Reference, Subject};

/// All that is known about one claim. It comes from the caches, unless `live` says otherwise.
#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent facts")]
pub struct Observed {
    pub identity: Identity,
    pub claim: Arc<DynamicObject>,
    /// The claim's CRD belongs to another team.
    pub is_foreign: bool,
    /// The claim has gone, so `claim` and `namespace` are the copies in its record.
    pub is_gone: bool,
    /// The namespace that the controller runs in.
    pub controller_namespace: Arc<str>,
    /// Why the claim could not be read whole, if it is nested too deeply.
    pub unreadable: Option<String>,
    pub selection: Selection,
    pub selected: Option<SelectedRevision>,
    pub namespace: Option<Arc<Namespace>>,
    pub record: Option<Arc<ClaimRecord>>,
    /// If it has no record: that of the claim which it asks to take over.
    pub predecessor: Option<Arc<ClaimRecord>>,
    /// If it has no record: the one that a claim of its name had before a move.
    pub successor: Option<Arc<ClaimRecord>>,
    /// Another claim in its namespace asks to take it over, whether or not it has consented.
    pub is_asked_for: bool,
    /// The imports that name the claim.
    pub imports: BTreeMap<Key, Arc<ClaimImport>>,
    pub terraforms: BTreeMap<Key, Arc<Terraform>>,
    pub sources: BTreeMap<Key, Arc<Source>>,
    pub secrets: BTreeMap<Key, Arc<Secret>>,
    /// The runner pods of the `terraforms`.
    pub pods: BTreeMap<Key, Arc<RunnerPod>>,
    /// The objects that the runners need, as far as a step has asked for them. One that does not
    /// exist is `None`. These were read within the last few seconds, and are not watched.
    pub prerequisites: BTreeMap<Key, Option<Arc<Entries>>>,
    pub engines: Arc<Engines>,
    /// New states get a label that keeps other stages' runs from downloading them.
    pub unlists_states: bool,
    /// The approvals that name [`Self::approval_target`].
    pub approvals: BTreeMap<Key, Arc<PlanApproval>>,
    /// The values of the plans that this reconcile has read, by the plans' ids.
    pub plan_details: BTreeMap<String, Arc<Details>>,
    /// The ids of the publications, and of whatever else is done once, that are done already.
    pub published: Vec<String>,
    /// The packages that the record names.
    pub packages: Packages,
    /// The objects that the Composition's `reads` name, as far as a step has asked for them.
    pub objects: BTreeMap<Reference, Found>,
    /// The records of the claims that read this one. It is empty until the claim is deleted.
    pub readers: Readers,
    /// The kinds that we need and the cluster does not serve.
    pub absent_kinds: Vec<ApiResource>,
    pub live: LiveRead,
    /// If it is the claim's turn for a drift check, the stages that were due by this time may start one.
    pub drift_turn: Option<Timestamp>,
    pub last_write_error: Option<LastWriteError>,
}

/// The keys of an object's data. Those of a Secret come with their values, so that they can be masked.
pub type Entries = BTreeMap<String, String>;

/// Says which objects were read from the API server and not from the caches.
#[derive(Clone, Default)]
pub struct LiveRead {
    /// The claim's own key also stands for its CRD, and for the objects that its Composition reads.
    pub keys: BTreeSet<Key>,
    /// The claim is being deleted because its CRD is, which is nobody's consent to destroy.
    pub crd_is_deleted: bool,
    /// The claim's Composition, if it is among the keys.
    pub composition: Option<Arc<Composition>>,
}

/// How the last attempt to write went wrong.
#[derive(Clone, Default)]
pub struct LastWriteError {
    /// While this is set, the claim reports it and changes no stage.
    pub refusal: Option<Refusal>,
    /// The `Terraform` objects for unused states that were certainly not created.
    pub first_runs_not_made: Vec<Key>,
}

/// Records, by their claims.
pub type Readers = BTreeMap<ClaimKey, Arc<ClaimRecord>>;

/// Collects the records that decide whether a claim may be destroyed. These are the records of its
/// readers, and of the readers of any that itself waits to be destroyed. `reading` finds the
/// records that list a claim. Readers may still know a claim by one of its `former` names.
pub fn find_readers(
    claim: &ClaimKey,
    former: Vec<ClaimKey>,
    reading: impl Fn(&ClaimKey) -> Vec<Arc<ClaimRecord>>,
) -> Readers {
    let (mut found, mut unvisited) = (Readers::new(), former);
    unvisited.push(claim.clone());
    while let Some(read) = unvisited.pop() {
        for record in reading(&read) {
            let (reader, is_waiting) = (record.claim_key(), record.spec.deleted_in_use);
            if reader != *claim && found.insert(reader.clone(), record).is_none() && is_waiting {
                unvisited.push(reader);
            }
        }
    }
    found
}

impl Observed {
    /// Returns whether someone has deleted the claim.
    pub fn is_deleted(&self) -> bool {
        self.claim.metadata.deletion_timestamp.is_some()
    }

    /// Returns the key of the claim.
    pub fn claim_key(&self) -> Key {
        let claim = self.identity.claim();
        Kind::Claim.key(&claim.namespace, &claim.name)
    }

    /// Returns the standing of the stored record, if there is one.
    pub(super) fn standing(&self) -> Option<Standing> {
        Some(self.record.as_ref()?.spec.standing)
    }

    /// Returns the name of the claim's Composition. A claim keeps its Composition for life, and
    /// only retained state can pass to another.
    pub(super) fn composition(&self) -> Option<&str> {
        let selected = self.selected.as_ref().map(|it| it.composition.as_str());
        let recorded = self.record.as_ref().map(|it| it.spec.composition.as_str());
        match self.standing() {
            Some(Standing::Retained) | None if !self.is_gone => selected.or(recorded),
            _ => recorded,
        }
    }

    /// Returns the Blueprint that the claim is rendered from, if it has a valid one.
    pub(super) fn blueprint(&self) -> Option<&Blueprint> {
        let blueprint = self.selected.as_ref()?.blueprint.as_deref()?;
        (self.composition() == Some(&blueprint.composition)).then_some(blueprint)
    }

    /// Returns the API server's refusal of the last write, while that still stands.
    pub(super) fn refusal(&self) -> Option<&Refusal> {
        self.last_write_error.as_ref()?.refusal.as_ref()
    }

    /// Returns the value of the annotation by which a restored copy of the claim is recognised.
    pub(super) fn uid_note(&self) -> String {
        let uid = self.claim.uid().unwrap_or_default();
        let note = format!("{}/{uid}", self.identity.key_hash());
        match self.identity.named_after() {
            Some(_) => format!("{note}/{}", self.identity.id()),
            None => note,
        }
    }

    /// Returns whether the claim's status is kept in its record.
    pub(super) fn has_status_in_record(&self) -> bool {
        self.is_foreign || self.is_gone
    }

    /// Returns the namespace of the claim's approvals, reports and logs. That is the controller's
    /// for a claim that is cluster-scoped or has gone, since the latter's may go too.
    pub(super) fn review_namespace(&self) -> &str {
        match self.identity.claim().namespace.as_str() {
            own if !own.is_empty() && !self.is_gone => own,
            _ => &self.controller_namespace,
        }
    }

    /// Returns the key by which approvals name the claim.
    pub fn approval_target(&self) -> ClaimKey {
        let (claim, owner) = (self.identity.claim(), self.owner_reference());
        ClaimKey {
            group: if self.is_gone { GROUP } else { &claim.group }.to_owned(),
            kind: owner.kind,
            namespace: self.review_namespace().to_owned(),
            name: owner.name,
        }
    }

    /// Returns the reference that makes the claim an object's owner. Once the claim has gone, its
    /// record takes its place.
    pub(super) fn owner_reference(&self) -> OwnerReference {
        let record = self.record.as_ref().filter(|_| self.is_gone);
        if let Some(reference) = record.and_then(|it| it.controller_owner_ref(&())) {
            return OwnerReference {
                block_owner_deletion: None,
                ..reference
            };
        }
        let types = self.claim.types.clone().unwrap_or_default();
        OwnerReference {
            api_version: types.api_version,
            kind: types.kind,
            name: self.claim.name_any(),
            uid: self.claim.uid().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    /// Returns the reference by which logs and reports name the claim.
    pub(super) fn claim_ref(&self) -> ClaimRef {
        let owner = self.owner_reference();
        ClaimRef {
            api_version: owner.api_version,
            kind: owner.kind,
            name: owner.name,
        }
    }

    /// Returns what the claim's templates may know of it.
    pub fn subject(&self) -> Subject<'_> {
        Subject {
            identity: &self.identity,
            claim: &self.claim,
            namespace: self.namespace.as_ref().map(|it| &it.metadata),
            adoptions: Vec::new(),
        }
    }

    /// Returns an object that the Composition reads, as its templates may see it.
    pub(super) fn find(&self, reference: &Reference) -> Found {
        let record = self.record.as_ref().map(|record| &record.spec);
        let was_optional =
            || record.is_some_and(|it| it.optional_reads.contains(&reference.to_string()));
        let is_new_reader = || {
            let read = reference.claim().map(|claim| claim.to_string());
            read.is_some_and(|read| record.is_none_or(|it| !it.claims_read.contains(&read)))
        };
        match self.objects.get(reference) {
            // An optional object is often deleted together with its claim. A destroy that used the
            // defaults in its place could look in the wrong account and find nothing.
            Some(Found::Absent) if self.is_deleted() && was_optional() => Found::Unknown,
            Some(Found::Moved) if is_new_reader() => Found::Absent,
            // A deleted claim gives its values only to the readers that it already had.
            Some(Found::Object(it))
                if it.metadata.deletion_timestamp.is_some() && is_new_reader() =>
            {
                let mut without_status = DynamicObject::clone(it);
                without_status.data["status"].take();
                Found::Object(Arc::new(without_status))
            }
            found => found.cloned().unwrap_or(Found::Unknown),
        }
    }
}
