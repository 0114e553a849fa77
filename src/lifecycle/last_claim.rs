//! The copy of a claim that its record keeps when the claim goes. The same steps that take down a
//! deleted claim can then take down one that has gone, along with its namespace.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::json;

use super::observed::Observed;
use crate::api::{ClaimRecord, labels};

/// The copy must leave room for the rest of the record, with its quotes escaped.
const MAX_BYTES: usize = 256 << 10;

/// These ask for something of a claim that exists, and nobody could remove them from a copy.
const REQUESTS: [&str; 7] = [
    labels::HELD_AS,
    labels::LAST_APPLIED,
    labels::MOVED_FROM,
    labels::MOVED_TO,
    labels::PAUSED,
    labels::PROTECTED,
    labels::REPLACE,
];

/// What templates could read of a claim and its namespace.
pub struct LastClaim {
    pub claim: DynamicObject,
    pub namespace: Namespace,
}

impl LastClaim {
    /// Returns the text that the record keeps, unless the claim is too large for that.
    pub(super) fn text_of(observed: &Observed) -> Option<String> {
        let kept = |meta: &ObjectMeta| {
            let [labels, annotations] = [&meta.labels, &meta.annotations].map(|all| {
                let mut all = all.clone()?;
                all.retain(|key, _| !REQUESTS.contains(&key.as_str()));
                Some(all)
            });
            ObjectMeta {
                name: meta.name.clone(),
                labels,
                annotations,
                ..ObjectMeta::default()
            }
        };
        let (claim, namespace) = (&observed.claim, observed.namespace.as_ref());
        let metadata = ObjectMeta {
            uid: claim.metadata.uid.clone(),
            generation: claim.metadata.generation,
            ..kept(&claim.metadata)
        };
        let copy = json!({
            "claim": DynamicObject {
                types: claim.types.clone(),
                metadata,
                data: json!({"spec": claim.data["spec"]}),
            },
            "namespace": {"metadata": namespace.map(|it| kept(&it.metadata)).unwrap_or_default()},
        });
        Some(copy.to_string()).filter(|text| text.len() <= MAX_BYTES)
    }

    /// Returns the claim as one that has just been deleted, if the record is being taken down.
    pub fn of(record: &ClaimRecord) -> Option<Self> {
        if !record.is_being_deleted() {
            return None;
        }
        let (mut claim, namespace) = record.spec.last_claim_and_namespace()?;
        let meta = &mut claim.metadata;
        meta.finalizers = Some(vec![labels::FINALIZER.to_owned()]);
        meta.deletion_timestamp = Some(Time(Timestamp::UNIX_EPOCH));
        Some(Self { claim, namespace })
    }
}
