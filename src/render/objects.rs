//! The types through which a caller supplies the objects that a claim reads.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kube::core::DynamicObject;
use serde_json::Value;

use crate::api::{JsonMap, labels};
use crate::base::identity::ClaimKey;
use crate::blueprint::Readable;

/// The kind, namespace and name of an object that a claim reads.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reference {
    /// The object's kind.
    pub readable: Readable,
    pub namespace: String,
    pub name: String,
}

/// The result of looking up a [`Reference`]. The renderer, not the caller, decides whether the
/// claim is allowed to read the object.
#[derive(Clone)]
pub enum Found {
    /// The object exists. A Secret's `data` is in base64, as the API server returns it.
    Object(Arc<DynamicObject>),
    /// The object does not exist.
    Absent,
    /// The claim has gone, and its infrastructure is another's or is about to be. Even an optional
    /// read waits in this case.
    Moved,
    /// The kind is not a claim kind, or the object's absence cannot be trusted. Even an optional
    /// read waits in this case.
    Unknown,
}

/// The function that the renderer calls to look up an object.
pub type FindObject<'f> = &'f dyn Fn(&Reference) -> Found;

/// Each object that was looked up. The value is `true` if an optional read found the object and
/// used it.
pub type Lookups = BTreeMap<Reference, bool>;

impl Reference {
    /// Returns the key of the claim that this refers to, or `None` for a ConfigMap or a Secret.
    pub fn claim(&self) -> Option<ClaimKey> {
        let Readable::Claim { group, kind } = self.readable.clone() else {
            return None;
        };
        Some(ClaimKey {
            group,
            kind,
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.readable.kind();
        match self.namespace.as_str() {
            "" => write!(f, "{kind} {}", self.name),
            namespace => write!(f, "{kind} {namespace}/{}", self.name),
        }
    }
}

impl Found {
    /// Returns the object's values if it is a Secret that claims may read, and otherwise none.
    pub fn secrets(&self, readable: &Readable) -> JsonMap {
        match (self, readable) {
            (Self::Object(secret), Readable::Secret) if has_readable_label(secret) => {
                let [mut text, binary] = decode_secret(secret);
                text.extend(binary);
                text
            }
            _ => JsonMap::new(),
        }
    }
}

/// Returns whether a ConfigMap or a Secret has the label that allows claims to read it.
pub fn has_readable_label(object: &DynamicObject) -> bool {
    labels::label(&object.metadata, labels::READABLE) == Some("true")
}

/// Returns whether other claims may use this claim's values. They may if it is Ready, or if it was
/// Ready when it was deleted and is now waiting for them to stop reading it.
pub fn is_ready_for_readers(claim: &DynamicObject) -> bool {
    let status = &claim.data["status"];
    let is_deleted = claim.metadata.deletion_timestamp.is_some();
    let conditions = status["conditions"].as_array().into_iter().flatten();
    conditions
        .filter(|condition| condition["type"] == "Ready")
        .any(|ready| {
            let behind = generations_behind(claim, ready);
            if ready["status"] == "True" {
                // Deletion raises the generation by one.
                behind == 0 || (behind == 1 && is_deleted)
            } else {
                behind == 0 && status["claimform"]["readable"] == true
            }
        })
}

/// Returns by how many generations the condition is older than the claim. Returns 0 if that is not
/// known: a claim in a file has no generation, and another controller may report none.
fn generations_behind(claim: &DynamicObject, condition: &Value) -> i64 {
    let observed = condition["observedGeneration"]
        .as_i64()
        .or(claim.data["status"]["observedGeneration"].as_i64());
    match (claim.metadata.generation, observed) {
        (Some(generation), Some(observed)) => generation.saturating_sub(observed),
        _ => 0,
    }
}

/// Splits a Secret's values as a ConfigMap would. The first map has those that are UTF-8, decoded,
/// and the second has the others, still in base64.
pub fn decode_secret(secret: &DynamicObject) -> [JsonMap; 2] {
    let (mut text, mut binary) = (JsonMap::new(), JsonMap::new());
    for (key, encoded) in secret.data["data"].as_object().into_iter().flatten() {
        let bytes = data_encoding::BASE64.decode(encoded.as_str().unwrap_or_default().as_bytes());
        match bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok()) {
            Some(decoded) => text.insert(key.clone(), decoded.into()),
            None => binary.insert(key.clone(), encoded.clone()),
        };
    }
    [text, binary]
}
