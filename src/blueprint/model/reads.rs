//! A Composition's `reads`: the ConfigMaps, Secrets and other claims that its templates can use.

use serde_json::Value;

use super::tree::Tree;
use crate::api;
use crate::base::fault::{FieldPath, Problem};
use crate::schema::is_dns_subdomain;

/// One entry of `reads`.
pub struct ObjectRead {
    /// Its key in `reads`, by which templates refer to it.
    pub name: String,
    /// Where it is in the Composition.
    pub path: FieldPath,
    /// The kind of the object.
    pub readable: Readable,
    /// The template that gives the object's name.
    pub object_name: Tree,
    /// The object's namespace, or `None` for the claim's own. It is empty for a cluster-scoped
    /// claim. It is never a template, so that a claim cannot choose it.
    pub namespace: Option<String>,
    /// Whether rendering goes on if the object does not exist.
    pub optional: bool,
}

/// A kind of object that a Composition may read.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Readable {
    ConfigMap,
    Secret,
    Claim { group: String, kind: String },
}

impl Readable {
    /// Returns the readable kind with this `apiVersion` and `kind`, or `None` if it cannot be one.
    /// Whether a Composition serves a claim's kind is checked only when the object is looked up.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        match (api_version.split_once('/'), kind) {
            (None, "ConfigMap") if api_version == "v1" => Some(Self::ConfigMap),
            (None, "Secret") if api_version == "v1" => Some(Self::Secret),
            (Some((group, _)), _) if group.contains('.') && group != api::GROUP => {
                Some(Self::Claim {
                    group: group.to_owned(),
                    kind: kind.to_owned(),
                })
            }
            _ => None,
        }
    }

    /// Returns the Kubernetes `kind`.
    pub fn kind(&self) -> &str {
        match self {
            Self::ConfigMap => "ConfigMap",
            Self::Secret => "Secret",
            Self::Claim { kind, .. } => kind,
        }
    }

    /// Returns the top-level fields of the object that templates can read.
    pub fn fields(&self) -> [&'static str; 5] {
        let [first, second] = self.content_fields();
        ["apiVersion", "kind", "metadata", first, second]
    }

    /// Returns the two top-level fields that hold the object's content.
    pub fn content_fields(&self) -> [&'static str; 2] {
        match self {
            Self::Claim { .. } => ["spec", "status"],
            Self::ConfigMap | Self::Secret => ["data", "binaryData"],
        }
    }
}

/// Converts the rendered `name` of a read to an object's name.
///
/// The name goes into a URL, where a `/` or `..` could reach another namespace. The message does
/// not quote it, in case the claim's author put the secret itself in the field.
pub fn parse_object_name(rendered: &Value) -> Result<&str, Problem> {
    match rendered.as_str() {
        Some(name) if is_dns_subdomain(name) => Ok(name),
        _ => Err(Problem::new(
            "it does not give the name of an object",
            "use up to 253 lower-case letters, digits, `-` and `.`",
        )),
    }
}
