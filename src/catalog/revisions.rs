//! Makes, restores and prunes `CompositionRevision` objects.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::api::{
    ClaimApi, ClaimRecord, Composition, CompositionRevision, CompositionRevisionSpec, JsonMap,
    Standing, labels,
};
use crate::base::fault::Fault;
use crate::base::identity::hash;
use crate::blueprint::{Blueprint, Packages, Site};
use crate::objects::{Kind, Write};
use crate::schema::{lost_spelling_faults, with_dropped_fields, with_earlier_spellings};

const HASH_LENGTH: usize = 10;
/// This many of the latest revisions are kept even if nothing needs them.
const HISTORY: usize = 10;

/// Returns the revision of the Composition's current spec.
pub fn newest(composition: &Composition) -> CompositionRevision {
    let object = |value| match value {
        Value::Object(fields) => fields,
        _ => JsonMap::new(),
    };
    let mut content = object(json!(composition.spec));
    content.retain(|field, _| !["claim", "match", "rollout"].contains(&field.as_str()));
    let spec = CompositionRevisionSpec {
        composition: composition.name_any(),
        content,
        claim: object(json!(composition.spec.claim)),
    };
    let mut revision = CompositionRevision::new(&name_of(&spec), spec);
    revision
        .labels_mut()
        .insert(labels::COMPOSITION.to_owned(), composition.name_any());
    revision
}

/// Returns a revision's name, which ends in a hash of its content. Pins in Git hold these names, so
/// a new field of a Composition must stay out of the content while it is unset.
fn name_of(spec: &CompositionRevisionSpec) -> String {
    let mut content = Value::Object(spec.content.clone());
    content.sort_all_objects();
    let hash = hash(&[&content.to_string()]);
    format!("{}-{hash:.HASH_LENGTH$}", spec.composition)
}

/// Returns the Composition that a revision was taken from. An error completes "the revision …".
pub fn restore(revision: &CompositionRevision) -> Result<Composition, String> {
    if name_of(&revision.spec) != revision.name_any() {
        return Err("does not hold the content that it is named after".to_owned());
    }
    let mut spec = revision.spec.content.clone();
    spec.insert("claim".to_owned(), revision.spec.claim.clone().into());
    let spec =
        serde_json::from_value(spec.into()).map_err(|error| format!("cannot be read: {error}"))?;
    Ok(Composition::new(&revision.spec.composition, spec))
}

/// Compiles a restored revision against the Composition's current claim API. If that fails, it adds
/// the fields that have been dropped since, and at last uses the revision's own claim API. The
/// revision reads a field that has been renamed since by the name that it knows.
///
/// `existing` is the CRD of the claim's kind, if the cluster has one.
pub fn compile(
    restored: &Composition,
    today: &Composition,
    existing: Option<&Crd>,
    packages: &Packages,
    site: &Site,
) -> Result<Blueprint, Vec<Fault>> {
    let under = |claim: &ClaimApi| {
        let mut updated = restored.clone();
        updated.spec.claim.clone_from(claim);
        Blueprint::compile(&updated, existing, packages, site)
    };
    let (today, own) = (&today.spec.claim, &restored.spec.claim);
    let respelled = with_earlier_spellings(today, own);
    let api = respelled.as_ref().unwrap_or(today);
    let lost = existing.map(|crd| lost_spelling_faults(api, own, &newest(restored).spec, crd));
    if let Some(faults) = lost.filter(|faults| !faults.is_empty()) {
        return Err(faults);
    }
    let compiled =
        under(api).or_else(|faults| under(&with_dropped_fields(api, own).ok_or(faults)?));
    match compiled {
        // Its own API would give a default to a claim that uses a spelling which it does not know.
        Err(_) if respelled.is_none() => under(own),
        compiled => compiled,
    }
}

/// Returns the revisions that the record is on or may move back to. A retained record uses none,
/// since its next claim chooses afresh.
pub fn used_by(record: &ClaimRecord) -> impl Iterator<Item = &String> {
    let spec = &record.spec;
    let origin = spec.r#move.iter().map(|under_way| &under_way.from);
    spec.revision
        .iter()
        .chain(origin)
        .filter(|_| spec.standing != Standing::Retained)
}

/// Returns the Composition's revisions that are in use or pinned.
pub fn needed(composition: &Composition, records: &[Arc<ClaimRecord>]) -> BTreeSet<String> {
    let name = composition.name_any();
    let used = records
        .iter()
        .filter(|record| record.spec.composition == name)
        .flat_map(|record| used_by(record));
    let pinned = composition.spec.pins().iter().map(|pin| &pin.revision);
    let needed: BTreeSet<_> = used.chain(pinned).collect();
    needed.into_iter().cloned().collect()
}

/// Returns the writes that delete the revisions that are neither needed nor recent.
pub fn prune(stored: &[Arc<CompositionRevision>], is_needed: impl Fn(&str) -> bool) -> Vec<Write> {
    let mut stored = stored.to_vec();
    // A creation time has whole seconds, so the resource version breaks ties.
    stored.sort_by_key(|revision| {
        let version = revision.resource_version();
        let version = version.and_then(|text| text.parse::<u64>().ok());
        (revision.creation_timestamp(), version)
    });
    stored
        .iter()
        .rev()
        .skip(HISTORY)
        .filter(|revision| !is_needed(&revision.name_any()))
        .map(|revision| Write::delete(Kind::CompositionRevision, &revision.metadata))
        .collect()
}
