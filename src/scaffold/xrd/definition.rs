//! The parts of an XRD that the conversion reads.

use serde::Deserialize;
use serde_json::Value;

use crate::api::{Column, JsonMap};
use crate::base::fault::{Fault, FieldPath, Problem, Segment};

/// The field of a Crossplane claim that names its connection Secret.
pub const CONNECTION_FIELD: &str = "writeConnectionSecretToRef";
/// The fields of a claim's `spec` that configure Crossplane, and do not describe infrastructure.
pub const CROSSPLANE_FIELDS: [&str; 4] = [
    CONNECTION_FIELD,
    "compositionRef",
    "compositionSelector",
    "crossplane",
];

/// A Crossplane `CompositeResourceDefinition`. After deserializing one, call
/// [`Self::at_referenceable_version`] before anything else.
#[derive(Deserialize)]
pub struct Xrd {
    pub(super) spec: Spec,
    /// The version that is being converted.
    #[serde(skip)]
    pub(super) version: Version,
    /// Its index in `spec.versions`.
    #[serde(skip)]
    version_index: usize,
    #[serde(rename = "apiVersion")]
    api_version: String,
}

/// An XRD's `spec`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub group: String,
    /// The names of the composite resource.
    names: Names,
    /// The names of the claim, if the XRD offers one.
    pub claim_names: Option<Names>,
    scope: Option<String>,
    connection_secret_keys: Option<Vec<String>>,
    pub versions: Vec<Version>,
    /// Every other field.
    #[serde(flatten)]
    pub others: JsonMap,
}

/// The names of a kind, as in a CRD.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Names {
    pub kind: String,
    pub plural: String,
    #[serde(rename = "shortNames")]
    pub short: Option<Vec<String>>,
    pub categories: Option<Vec<String>>,
}

/// One entry of an XRD's `versions`.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub name: String,
    referenceable: Option<bool>,
    pub deprecated: Option<bool>,
    pub deprecation_warning: Option<String>,
    #[serde(default)]
    schema: Value,
    pub additional_printer_columns: Option<Vec<Column>>,
}

impl Xrd {
    /// The API group of XRDs.
    pub const GROUP: &str = "apiextensions.crossplane.io";
    /// The kind of XRDs.
    pub const KIND: &str = "CompositeResourceDefinition";

    /// Selects the version to convert, which is the one that Crossplane composes and stores. Fails
    /// unless exactly one version is `referenceable`.
    pub fn at_referenceable_version(mut self) -> Result<Self, Vec<Fault>> {
        let versions = self.spec.versions.iter().enumerate();
        let chosen: Vec<_> = versions
            .filter(|(_, version)| version.referenceable == Some(true))
            .collect();
        let [(index, version)] = chosen[..] else {
            let problem = Problem::new(
                format!("{} versions are referenceable", chosen.len()),
                "set `referenceable: true` on exactly one",
            );
            return Err(vec![problem.at(&FieldPath::dotted("spec.versions"))]);
        };
        self.version = version.clone();
        self.version_index = index;
        Ok(self)
    }

    /// Converts a fault in the drafted Composition to one at the field of the XRD that caused it.
    pub fn locate_fault(&self, fault: Fault) -> Fault {
        let version = FieldPath::dotted("spec.versions").index(self.version_index);
        let names = FieldPath::dotted(match self.spec.claim_names {
            Some(_) => "spec.claimNames",
            None => "spec.names",
        });
        // The fault's path is `spec.claim.FIELD`, followed by the path within that field.
        let [_, _, Segment::Key(field), rest @ ..] = fault.path.segments() else {
            return fault.problem.at(&version);
        };
        let start = match field.as_str() {
            "apiVersion" => FieldPath::dotted("spec.group"),
            "kind" | "plural" | "shortNames" => names.key(field),
            "openAPIV3Schema" => version
                .key("schema")
                .key(field)
                .key("properties")
                .key("spec"),
            _ => version,
        };
        let path = rest.iter().fold(start, |path, segment| match segment {
            Segment::Key(key) => path.key(key),
            Segment::Index(index) => path.index(*index),
        });
        fault.problem.at(&path)
    }

    /// Returns the schema of the whole object.
    pub(super) fn root_schema(&self) -> &Value {
        &self.version.schema["openAPIV3Schema"]
    }

    /// Returns the schema of a top-level field, such as `spec`, or null if there is none.
    pub(super) fn schema_of(&self, field: &str) -> &Value {
        &self.root_schema()["properties"][field]
    }

    /// Returns the names that app teams use: the claim's, or else the composite resource's.
    pub(super) fn names(&self) -> &Names {
        self.spec.claim_names.as_ref().unwrap_or(&self.spec.names)
    }

    /// Returns the XRD's `scope`, or the default for its API version.
    pub(super) fn scope(&self) -> &str {
        match &self.spec.scope {
            Some(scope) => scope,
            None if self.api_version.ends_with("/v1") => "LegacyCluster",
            None => "Namespaced",
        }
    }

    /// Returns whether the kind that app teams use is in no namespace.
    pub(super) fn is_cluster_scoped(&self) -> bool {
        self.spec.claim_names.is_none() && self.scope() != "Namespaced"
    }

    /// Returns whether the XRD follows Crossplane 1. Crossplane 2 moved its own fields under
    /// `spec.crossplane`, and dropped connection Secrets.
    pub(super) fn is_legacy(&self) -> bool {
        self.scope() == "LegacyCluster" || self.spec.claim_names.is_some()
    }

    /// Returns the XRD's `connectionSecretKeys`.
    pub(super) fn connection_keys(&self) -> &[String] {
        self.spec
            .connection_secret_keys
            .as_deref()
            .unwrap_or_default()
    }
}
