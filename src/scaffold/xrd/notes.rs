//! Tells the user which parts of an XRD the Composition does not have.

use super::definition::Xrd;
use crate::scaffold::draft::SECRETS_NAMESPACE;

/// The fields of an XRD's `spec` that have no equivalent, each with what happens instead.
const UNSUPPORTED_FIELDS: [(&str, &str); 6] = [
    (
        "defaultCompositionRef",
        "the Composition with no `match` is the default",
    ),
    (
        "enforcedCompositionRef",
        "a claim gets the Composition whose `match` it meets",
    ),
    (
        "defaultCompositionUpdatePolicy",
        "`rollout` decides when claims move",
    ),
    (
        "defaultCompositeDeletePolicy",
        "a claim always outlasts what it destroys",
    ),
    ("conversion", "every version has the same schema"),
    ("metadata", "claimform labels the CRD itself"),
];

/// Returns the note that says that something is left out of the Composition, and why.
pub fn not_carried(what: &str, why: &str) -> String {
    format!("{what} is not carried over: {why}")
}

/// Returns a note for each feature of the XRD that a Composition cannot have.
pub fn unsupported_features(xrd: &Xrd) -> Vec<String> {
    let mut notes = Vec::new();
    if xrd.is_cluster_scoped() {
        notes.push(format!(
            "the kind is cluster-scoped, as the XRD's is, so any Secret that the Composition reads \
             or writes is in the namespace `{SECRETS_NAMESPACE}`; choose another"
        ));
    }
    for version in &xrd.spec.versions {
        if version.name != xrd.version.name {
            let what = format!("the version {}", version.name);
            notes.push(not_carried(&what, "only the referenceable one is"));
        }
    }
    if xrd.names().categories.is_some() {
        notes.push(not_carried(
            "`categories`",
            "every kind is in the category `claims`",
        ));
    }
    for (field, instead) in UNSUPPORTED_FIELDS {
        if xrd.spec.others.contains_key(field) {
            notes.push(not_carried(&format!("`{field}`"), instead));
        }
    }
    if !xrd.root_schema()["x-kubernetes-validations"].is_null() {
        notes.push(not_carried(
            "a rule on the whole object",
            "`claim.rules` see only `spec`",
        ));
    }
    if !xrd.schema_of("metadata")["properties"].is_null() {
        notes.push(not_carried(
            "the schema of `metadata`",
            "a claim may have any valid name",
        ));
    }
    let crossplane_fields = if xrd.is_legacy() {
        "`compositionRef` and `compositionSelector` are accepted, but only a `match` reads them; \
         Crossplane's other fields, such as `compositionUpdatePolicy` and \
         `publishConnectionDetailsTo`, are not in the schema"
    } else {
        "under `spec.crossplane`, `compositionRef` and `compositionSelector` are accepted, but \
         only a `match` reads them; the other fields are not in the schema"
    };
    notes.push(crossplane_fields.to_owned());
    notes
}
