//! What a schema records about a rename, beside its OpenAPI keywords.
//!
//! A CRD rejects keywords of our own, so the note is JSON in `externalDocs.description`. The API
//! server stores that text, and neither uses nor publishes it. CRDs in clusters hold these notes,
//! so their fields must keep their names.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::schema::apiextensions::{ExternalDocumentation, ValidationRule};
use crate::schema::props::Schema;

const PREFIX: &str = "claimform.dev/rename: ";

/// The note on one field or object. Most have an empty one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Note {
    /// The fields of the same object that this one replaces.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub renamed_from: Vec<String>,
    /// CEL that turns a value of one of those fields into a value of this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub convert: Option<String>,
    /// CEL that undoes `convert`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub convert_back: Option<String>,
    /// In the schema for an old revision, this marks the old spelling that the revision reads.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_read: bool,
    /// In a CRD, this is the current name of an old spelling. It outlives the marker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renamed_to: Option<String>,
    /// In a CRD, this is the spelling's default, which the API server must not fill in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Value>,
    /// In a CRD, these are the forms of that default which the API server may have written into
    /// claims before the rename.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub leftovers: Vec<Value>,
    /// In a CRD, these are the object's renamed fields that are required in one spelling or another.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub required: Vec<String>,
    /// In a CRD, these are the rules as they were written, if they had to be translated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Vec<ValidationRule>>,
}

impl Note {
    /// Returns the note on `schema`, which is empty if it has none.
    pub fn of(schema: &Schema) -> Self {
        let note = text(schema).and_then(|text| serde_json::from_str(text).ok());
        note.unwrap_or_default()
    }

    /// Changes the note on `schema`. A note that is not empty replaces the author's `externalDocs`.
    pub fn edit<T>(schema: &mut Schema, change: impl FnOnce(&mut Self) -> T) -> T {
        let mut note = Self::of(schema);
        let result = change(&mut note);
        if note != Self::default() {
            schema.external_docs = Some(ExternalDocumentation {
                description: Some(format!("{PREFIX}{}", serde_json::json!(note))),
                url: None,
            });
        } else if text(schema).is_some() {
            schema.external_docs = None;
        }
        result
    }
}

fn text(schema: &Schema) -> Option<&str> {
    let description = schema.external_docs.as_ref()?.description.as_ref()?;
    description.strip_prefix(PREFIX)
}
