//! Tells whether an object's spec is still what we wrote.
//!
//! Comparing specs cannot tell a default or a webhook's addition from a hand edit. So each write
//! notes a hash of the spec, and the generation that it will make, in the annotation
//! `claimform.dev/written`. Any later edit moves the object past that generation.

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use crate::api::labels;
use crate::base::identity::hash;
use crate::objects::{Key, Kind, Write, has_labels_and_annotations};

/// Takes the place of the hash on an object whose plans are destroy plans.
const REMOVAL: &str = "removal";

struct Note<'m> {
    hash: &'m str,
    generation: i64,
    at: Timestamp,
}

fn note_of(meta: &ObjectMeta) -> Option<Note<'_>> {
    let mut parts = labels::annotation(meta, labels::WRITTEN)?.split('/');
    Some(Note {
        hash: parts.next()?,
        generation: parts.next()?.parse().ok()?,
        at: parts.next()?.parse().ok()?,
    })
}

fn spec_hash(manifest: &Value) -> String {
    hash(&[&manifest["spec"].to_string()])
}

fn with_note(mut body: Value, hash: &str, generation: i64, at: Timestamp) -> Value {
    body["metadata"]["annotations"][labels::WRITTEN] =
        format!("{hash}/{generation}/{at:.0}").into();
    body
}

/// Returns when we last wrote the spec.
pub fn written_at(meta: &ObjectMeta) -> Option<Timestamp> {
    Some(note_of(meta)?.at)
}

/// Returns whether the spec has not changed since we wrote it.
pub fn is_unedited(meta: &ObjectMeta) -> bool {
    note_of(meta).is_some_and(|note| Some(note.generation) == meta.generation)
}

/// Returns whether this is the spec that we last wrote, whatever has happened since.
pub fn was_written(meta: &ObjectMeta, manifest: &Value) -> bool {
    note_of(meta).is_some_and(|note| note.hash == spec_hash(manifest))
}

/// Returns whether the object has this manifest's spec, labels and annotations.
pub fn is_current(meta: &ObjectMeta, manifest: &Value) -> bool {
    is_unedited(meta) && was_written(meta, manifest) && has_labels_and_annotations(meta, manifest)
}

/// Returns whether the object is as [`begin_removal`] left it.
pub fn is_removal(meta: &ObjectMeta) -> bool {
    is_unedited(meta) && note_of(meta).is_some_and(|note| note.hash == REMOVAL)
}

/// Returns whether both objects are as we wrote them, from the same inputs.
pub fn have_same_inputs(one: &ObjectMeta, other: &ObjectMeta) -> bool {
    let hash = |meta| {
        note_of(meta)
            .filter(|_| is_unedited(meta))
            .map(|it| it.hash)
    };
    hash(one).is_some() && hash(one) == hash(other)
}

/// Returns the object as it is sent. What `complete` adds stays out of the hash, so that a release
/// which adds something else makes no object outdated.
fn sent(
    mut manifest: Value,
    complete: impl FnOnce(&mut Value),
    generation: i64,
    now: Timestamp,
) -> Value {
    let hash = spec_hash(&manifest);
    complete(&mut manifest);
    with_note(manifest, &hash, generation, now)
}

/// Returns the write that creates the object, or gives the `current` one this manifest. `complete`
/// adds what is no input.
pub fn write(
    key: Key,
    current: Option<&ObjectMeta>,
    manifest: Value,
    complete: impl FnOnce(&mut Value),
    now: Timestamp,
) -> Write {
    let Some(meta) = current else {
        return Write::create(key, sent(manifest, complete, 1, now));
    };
    let same_spec = note_of(meta).filter(|note| note.hash == spec_hash(&manifest));
    if same_spec.is_some() && is_unedited(meta) {
        let ours = &manifest["metadata"];
        let patch = json!({"labels": ours["labels"], "annotations": ours["annotations"]});
        return Write::patch(key.kind, meta, json!({"metadata": patch}));
    }
    // A write that leaves the spec as it is makes no new generation. We cannot always foresee that,
    // for example after a restore. The note then names a generation that the object has not
    // reached, and the next write corrects the note.
    let generation = meta.generation.unwrap_or_default();
    let is_ahead = same_spec.is_some_and(|note| note.generation > generation);
    let generation = if is_ahead { generation } else { generation + 1 };
    Write::replace(key.kind, meta, sent(manifest, complete, generation, now))
}

/// Returns the write that gives an object this manifest, for the sake of what `complete` adds.
pub fn rewrite(
    kind: Kind,
    meta: &ObjectMeta,
    manifest: Value,
    complete: impl FnOnce(&mut Value),
    now: Timestamp,
) -> Write {
    let generation = meta.generation.unwrap_or_default() + 1;
    Write::replace(kind, meta, sent(manifest, complete, generation, now))
}

/// Patches an object without that counting as an edit. A patch that has a `spec` must change it.
pub fn patch(kind: Kind, meta: &ObjectMeta, mut patch: Value, now: Timestamp) -> Write {
    if let Some(note) = note_of(meta).filter(|_| is_unedited(meta) && patch["spec"].is_object()) {
        patch = with_note(patch, note.hash, note.generation + 1, now);
    }
    Write::patch(kind, meta, patch)
}

/// Patches it so that it counts as edited. The note gets generation 0, because a restored copy
/// starts again at generation 1 and could come to match any other.
pub fn edit(kind: Kind, meta: &ObjectMeta, mut patch: Value) -> Write {
    if let Some(note) = note_of(meta) {
        patch = with_note(patch, note.hash, 0, note.at);
    }
    Write::patch(kind, meta, patch)
}

/// Patches it so that it matches no rendering. A stage that comes back is then written whole.
pub fn begin_removal(kind: Kind, meta: &ObjectMeta, patch: Value, now: Timestamp) -> Write {
    let generation = meta.generation.unwrap_or_default() + 1;
    Write::patch(kind, meta, with_note(patch, REMOVAL, generation, now))
}
