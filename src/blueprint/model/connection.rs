//! A Composition's `connectionSecret`, which is written for each claim.

use serde_json::Value;

use super::tree::{Fields, Tree};
use crate::api::{self, labels};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::expr::as_text;
use crate::schema::{is_dns_label, is_dns_subdomain, is_label_value};

/// The templates of a connection Secret.
pub struct Connection {
    /// Where it is in the Composition.
    pub path: FieldPath,
    /// A map of the Secret's `labels` and `annotations`, and those of its `name`, `namespace` and
    /// `type` that are set.
    pub metadata: Tree,
    /// The Secret's values, by key.
    pub data: Fields,
}

impl Connection {
    /// Returns a fault for a name or a label value that the API server would refuse. `metadata`
    /// holds the parts of [`Self::metadata`] whose values are known.
    pub fn metadata_faults(&self, metadata: &Value) -> Vec<Fault> {
        let text = |value: &Value| (!value.is_null()).then(|| as_text(value));
        let mut faults = Vec::new();
        if let Some(name) = text(&metadata["name"])
            && !is_dns_subdomain(&name)
        {
            let problem = Problem::new(
                format!("{name:?} is not a valid name for a Secret"),
                "use up to 253 lower-case letters, digits, `-` and `.`",
            );
            faults.push(problem.at(&self.path.key("name")));
        }
        if let Some(namespace) = text(&metadata["namespace"])
            && !is_dns_label(&namespace)
        {
            let problem = Problem::new(
                format!("{namespace:?} is not a namespace's name"),
                "use up to 63 lower-case letters, digits and `-`",
            );
            faults.push(problem.at(&self.path.key("namespace")));
        }
        for (key, value) in metadata["labels"].as_object().into_iter().flatten() {
            if let Some(value) = text(value)
                && !is_label_value(&value)
            {
                let problem = Problem::new(
                    format!("{value:?} is not a valid value for a label"),
                    "use up to 63 letters, digits, `-`, `_` and `.`",
                );
                faults.push(problem.at(&self.path.key("labels").key(key)));
            }
        }
        faults
    }
}

/// Returns whether only claimform may set the label or annotation with this key. That is so for
/// every key with our prefix, except the label that lets other claims read the Secret.
pub fn is_reserved_key(key: &str) -> bool {
    key != labels::READABLE
        && key
            .split_once('/')
            .is_some_and(|(prefix, _)| prefix == api::GROUP)
}
