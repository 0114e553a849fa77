//! The connection Secret, which is the only Secret that we create outside the runner namespaces.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use serde_json::json;

use crate::api::{Reason, labels};
use crate::blueprint::is_reserved_key;
use crate::engine::SecretRole;
use crate::lifecycle::action::Action;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Kind, Readiness, Write, has_labels_and_annotations};

/// Returns the actions that make `wanted` the claim's only connection Secret, or that delete all of
/// them if there is none. Fails with a stall if another Secret has its name.
pub fn write_connection_secret(
    snapshot: &Snapshot,
    wanted: Option<Secret>,
) -> Result<Vec<Action>, Readiness> {
    let wanted_key = wanted.as_ref().map(|it| Kind::Secret.key_of(&it.metadata));
    let mut writes = wanted.map_or(Ok(Vec::new()), |wanted| update(snapshot, wanted))?;
    let others = snapshot.observed.secrets.iter();
    for (key, _) in
        others.filter(|(key, it)| Some(*key) != wanted_key.as_ref() && is_its_own(snapshot, it))
    {
        let secret = snapshot.secret(key).map(|it| &it.metadata);
        let secret = secret.filter(|it| it.deletion_timestamp.is_none());
        writes.extend(secret.map(|meta| Write::delete(Kind::Secret, meta)));
    }
    Ok(writes
        .into_iter()
        .map(Action::WriteConnectionSecret)
        .collect())
}

/// Returns whether we wrote the Secret as this claim's connection Secret. Anyone can put our labels
/// on a copy, and a claim that has been moved shares its id with the one before it.
fn is_its_own(snapshot: &Snapshot, secret: &Secret) -> bool {
    let (meta, claim) = (&secret.metadata, snapshot.owner.identity.claim());
    let is_in_place = if claim.namespace.is_empty() {
        let mut owners = secret.owner_references().iter();
        owners.any(|it| Some(&it.uid) == snapshot.observed.claim.metadata.uid.as_ref())
    } else {
        meta.namespace.as_ref() == Some(&claim.namespace)
    };
    is_in_place
        && SecretRole::Connection.is_on(meta)
        && snapshot.owner.owns(meta)
        && labels::annotation(meta, labels::CLAIM).is_none_or(|it| it == claim.to_string())
        && written_note(meta).rsplit(';').next() == meta.name.as_deref()
}

fn update(snapshot: &Snapshot, mut wanted: Secret) -> Result<Vec<Write>, Readiness> {
    let (key, owner) = (
        Kind::Secret.key_of(&wanted.metadata),
        snapshot.observed.owner_reference(),
    );
    let note = note_of(&wanted.metadata);
    wanted
        .annotations_mut()
        .insert(labels::WRITTEN.to_owned(), note);
    wanted.metadata.owner_references = Some(vec![owner.clone()]);
    let manifest = json!(wanted);
    // Creating it fails if the name is taken, so that is looked into only once it has happened.
    let shown = snapshot.status().condition("Ready");
    let may_be_taken = snapshot.observed.secrets.contains_key(&key)
        || shown.is_some_and(|it| it.reason == Reason::Conflict.to_string());
    let Some(current) = may_be_taken.then(|| snapshot.secret(&key)).flatten() else {
        return Ok(vec![Write::create(key, manifest)]);
    };
    let meta = &current.metadata;
    let has_another_role =
        labels::label(meta, labels::ROLE).is_some() && !SecretRole::Connection.is_on(meta);
    if !snapshot.owner.owns(meta) || has_another_role {
        return Err(snapshot.conflict(&key));
    }
    let is_current = current
        .data
        .iter()
        .flatten()
        .eq(wanted.data.iter().flatten())
        && current.type_ == wanted.type_
        && has_labels_and_annotations(meta, &manifest)
        && current
            .owner_references()
            .iter()
            .any(|it| it.uid == owner.uid);
    Ok(if is_current {
        Vec::new()
    } else if current.type_ != wanted.type_ || current.immutable == Some(true) {
        vec![
            Write::delete(Kind::Secret, meta),
            Write::create(key, manifest),
        ]
    } else {
        vec![Write::replace(
            Kind::Secret,
            &without_noted_keys(meta),
            manifest,
        )]
    })
}

fn written_note(meta: &ObjectMeta) -> &str {
    labels::annotation(meta, labels::WRITTEN).unwrap_or_default()
}

/// Returns `LABELS;ANNOTATIONS;NAME`. Other tools label and annotate Secrets too, so we note which
/// keys came from the Composition and are ours to remove later.
fn note_of(meta: &ObjectMeta) -> String {
    let keys = |map: &Option<BTreeMap<String, String>>| {
        let keys = map.iter().flatten().map(|(key, _)| key.as_str());
        keys.filter(|key| !is_reserved_key(key))
            .collect::<Vec<_>>()
            .join(",")
    };
    let name = meta.name.as_deref().unwrap_or_default();
    format!("{};{};{name}", keys(&meta.labels), keys(&meta.annotations))
}

fn without_noted_keys(current: &ObjectMeta) -> ObjectMeta {
    let mut meta = current.clone();
    let maps = [&mut meta.labels, &mut meta.annotations];
    for (map, noted) in maps.into_iter().zip(written_note(current).split(';')) {
        map.get_or_insert_default()
            .retain(|key, _| !noted.split(',').any(|it| it == key));
    }
    meta
}
