//! The writes that a decision asks for. Each carries a precondition, so that one made from a stale
//! view fails rather than undoes something newer.

use std::borrow::Cow;
use std::collections::HashMap;
use std::time::Duration;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::key::{Key, Kind};
use crate::api::{json_object, labels};

/// The HTTP request that a write makes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    Replace,
    MergePatch,
    ReplaceStatus,
    Delete,
}

/// The API server's refusal of a write.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub message: String,
    /// A person must change something before the write can succeed.
    pub lasting: bool,
}

/// Returns whether the API server's message says that the namespace is being deleted.
pub fn is_namespace_terminating(message: &str) -> bool {
    message.contains("is being terminated")
}

/// Why a write failed, sorted by what the caller should do about it.
#[derive(Debug, thiserror::Error)]
pub enum WriteError<E> {
    #[error("an object changed before it was written")]
    Stale,
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// Another writer keeps undoing the write. It was not sent, and may be tried again after `wait`.
    #[error("{message}")]
    Delayed { wait: Duration, message: String },
    /// Unlike with the other errors, the write may have been made.
    #[error("{0}")]
    Unknown(E),
}

/// One request that changes an object. It has no `Debug`, since its body may be a Secret.
#[derive(Clone)]
pub struct Write {
    pub key: Key,
    pub verb: Verb,
    /// Its `metadata.resourceVersion` and `metadata.uid` are the preconditions.
    pub body: Value,
    /// The part of the body that we ask for, if the body also repeats what others have written.
    /// It is how the controller notices that it makes the same write again and again.
    pub own_part: Option<Value>,
    /// It is retried within a second even if another writer keeps undoing it.
    pub is_protective: bool,
}

impl Write {
    /// Creates an object, and fails if one of that name exists.
    pub fn create(key: Key, body: Value) -> Self {
        Self {
            key,
            verb: Verb::Create,
            body,
            own_part: None,
            is_protective: false,
        }
    }

    /// Replaces everything but the metadata that others have added. Server-side apply would leave
    /// in place any field that someone added by hand, such as `destroy: true`.
    pub fn replace(kind: Kind, current: &ObjectMeta, mut body: Value) -> Self {
        let own_part = Some(body.clone());
        let wanted: ObjectMeta =
            serde_json::from_value(body["metadata"].take()).unwrap_or_default();
        let mut meta = current.clone();
        meta.labels
            .get_or_insert_default()
            .extend(wanted.labels.unwrap_or_default());
        meta.annotations
            .get_or_insert_default()
            .extend(wanted.annotations.unwrap_or_default());
        for finalizer in wanted.finalizers.iter().flatten() {
            meta.finalizers = Some(labels::finalizers_with(&meta, finalizer, true));
        }
        meta.owner_references = wanted.owner_references.or(meta.owner_references);
        body["metadata"] = json!(meta);
        Self {
            key: kind.key_of(current),
            verb: Verb::Replace,
            body,
            own_part,
            is_protective: false,
        }
    }

    /// Merge-patches the object, and fails if it has changed since `current` was read.
    pub fn patch(kind: Kind, current: &ObjectMeta, mut body: Value) -> Self {
        body["metadata"]["resourceVersion"] = json!(current.resource_version);
        Self {
            key: kind.key_of(current),
            verb: Verb::MergePatch,
            body,
            own_part: None,
            is_protective: false,
        }
    }

    /// Adds or removes our finalizer. Returns `None` if it is as wanted already.
    pub fn finalizer(kind: Kind, current: &ObjectMeta, wanted: bool) -> Option<Self> {
        let finalizers = labels::finalizers_with(current, labels::FINALIZER, wanted);
        (labels::has_finalizer(current, labels::FINALIZER) != wanted).then(|| {
            Self::patch(
                kind,
                current,
                json!({"metadata": {"finalizers": finalizers}}),
            )
        })
    }

    /// Replaces the object's status, and fails if the object has changed since `current` was read.
    pub fn status(kind: Kind, current: &ObjectMeta, status: Value) -> Self {
        let metadata = json!({
            "name": current.name,
            "namespace": current.namespace,
            "uid": current.uid,
            "resourceVersion": current.resource_version,
        });
        Self {
            key: kind.key_of(current),
            verb: Verb::ReplaceStatus,
            body: json_object([("metadata", metadata), ("status", status)]),
            own_part: None,
            is_protective: false,
        }
    }

    /// Deletes the object, and fails if it has changed since `current` was read.
    pub fn delete(kind: Kind, current: &ObjectMeta) -> Self {
        let metadata = json!({"uid": current.uid, "resourceVersion": current.resource_version});
        Self {
            key: kind.key_of(current),
            verb: Verb::Delete,
            body: json!({"metadata": metadata}),
            own_part: Some(Value::Null),
            is_protective: false,
        }
    }

    /// Keeps only the UID as a precondition, for an object whose status is being written.
    pub fn at_any_version(mut self) -> Self {
        if let Some(metadata) = self.body["metadata"].as_object_mut() {
            metadata.remove("resourceVersion");
        }
        self
    }

    /// Returns whether the write has a `resourceVersion` as a precondition.
    fn requires_version(&self) -> bool {
        match self.verb {
            Verb::Create => false,
            Verb::Delete | Verb::MergePatch => {
                self.body["metadata"].get("resourceVersion").is_some()
            }
            Verb::Replace | Verb::ReplaceStatus => true,
        }
    }
}

/// The versions that the writes of one decision have made. A second write to an object builds on
/// the first, and not on the view that both came from.
#[derive(Default)]
pub struct Versions(HashMap<Key, String>);

impl Versions {
    /// Returns the write with the newest version of its object as its precondition.
    pub fn rebase<'w>(&self, write: &'w Write) -> Cow<'w, Write> {
        let mut write = Cow::Borrowed(write);
        if let Some(version) = self.0.get(&write.key).filter(|_| write.requires_version()) {
            write.to_mut().body["metadata"]["resourceVersion"] = version.as_str().into();
        }
        write
    }

    /// Notes the version that a write has made, unless its object has gone.
    pub fn note(&mut self, write: &Write, version: Option<String>) {
        self.0
            .extend(version.map(|version| (write.key.clone(), version)));
    }
}

/// Returns whether `meta` has every label and annotation of the manifest.
pub fn has_labels_and_annotations(meta: &ObjectMeta, manifest: &Value) -> bool {
    let has_all = |field: &str, get: for<'m> fn(&'m ObjectMeta, &str) -> Option<&'m str>| {
        let mut wanted = manifest["metadata"][field]
            .as_object()
            .into_iter()
            .flatten();
        wanted.all(|(key, value)| get(meta, key) == value.as_str())
    };
    has_all("labels", labels::label) && has_all("annotations", labels::annotation)
}
