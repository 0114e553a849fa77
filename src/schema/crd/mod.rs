//! Builds the CRD of a claim kind. It includes every field that the API server would default, so
//! that it can be compared with the stored CRD.

mod status;

use serde_json::json;

use super::apiextensions::{
    CustomResourceConversion, CustomResourceDefinition, CustomResourceDefinitionNames,
    CustomResourceDefinitionSpec, CustomResourceDefinitionVersion, CustomResourceSubresourceStatus,
    CustomResourceSubresources, CustomResourceValidation,
};
use super::claim::ClaimSchema;
use super::dropped;
use super::findings::Findings;
use super::props::{self, Schema};
use super::renames;
use super::spec::Spec;
use crate::api::ClaimApi;
use crate::base::fault::FieldPath;

/// The category of every claim kind, so that `kubectl get claims` lists them all.
const CATEGORY: &str = "claims";
/// The longest deprecation warning that the API server accepts.
const MAX_DEPRECATION_BYTES: usize = 256;

impl ClaimSchema {
    /// Returns the CRD for this schema. It keeps the versions of the `existing` CRD, and the fields
    /// that only that CRD has.
    ///
    /// If `existing` is up to date, the result has an equal `spec`. So the caller can compare the
    /// two to decide whether to write.
    pub fn crd(&self, existing: Option<&CustomResourceDefinition>) -> CustomResourceDefinition {
        let names = &self.names;
        let mut root = self.root.clone();
        let fields = root.properties.get_or_insert_default();
        fields.insert("status".to_owned(), status::described().clone());
        if let Some(spec) = fields.get_mut("spec") {
            dropped::escape_marks(spec);
            let stored = existing.and_then(stored_spec_schema);
            if let Some(renames) = &self.spec.renames {
                renames::add_conditions(spec, renames, stored);
            }
            if let Some(stored) = stored {
                dropped::keep(spec, stored);
            }
        }
        let earlier = existing.iter().flat_map(|crd| &crd.spec.versions);
        let mut versions: Vec<&String> = earlier.map(|version| &version.name).collect();
        if !versions.contains(&&names.version) {
            versions.push(&names.version);
        }
        let mut crd = CustomResourceDefinition::default();
        crd.metadata.name = Some(self.crd_name());
        crd.spec = CustomResourceDefinitionSpec {
            group: names.group.clone(),
            scope: names.scope.to_string(),
            names: CustomResourceDefinitionNames {
                kind: names.kind.clone(),
                list_kind: Some(format!("{}List", names.kind)),
                plural: names.plural.clone(),
                singular: Some(names.kind.to_lowercase()),
                short_names: Some(names.short_names.clone()).filter(|names| !names.is_empty()),
                categories: Some(vec![CATEGORY.to_owned()]),
            },
            conversion: Some(CustomResourceConversion {
                strategy: "None".to_owned(),
                webhook: None,
            }),
            versions: versions
                .iter()
                .map(|name| self.served_version(name, &root))
                .collect(),
            preserve_unknown_fields: None,
        };
        crd
    }

    /// Returns whether replacing `existing` would change one of its versions in more than the
    /// schema of the status. That schema only describes, so no stored claim depends on it.
    pub fn changes_more_than_status(&self, existing: &CustomResourceDefinition) -> bool {
        let without_status = |mut versions: Vec<CustomResourceDefinitionVersion>| {
            for version in &mut versions {
                if let Some(schema) = &mut version.schema
                    && let Some(root) = &mut schema.open_api_v3_schema
                {
                    make_status_free_form(root);
                }
            }
            versions
        };
        without_status(self.crd(Some(existing)).spec.versions)
            != without_status(existing.spec.versions.clone())
    }

    /// Returns the version `name` of the CRD. All versions have the same schema, `root`.
    fn served_version(&self, name: &str, root: &Schema) -> CustomResourceDefinitionVersion {
        let is_current = name == self.names.version;
        let superseded = || (!is_current).then(|| self.superseded_warning(name));
        let warning = self.deprecation.clone().or_else(superseded);
        CustomResourceDefinitionVersion {
            name: name.to_owned(),
            served: true,
            storage: is_current,
            schema: Some(CustomResourceValidation {
                open_api_v3_schema: Some(root.clone()),
            }),
            subresources: Some(CustomResourceSubresources {
                status: Some(CustomResourceSubresourceStatus(json!({}))),
                scale: None,
            }),
            additional_printer_columns: Some(self.columns.clone()),
            deprecated: warning.is_some().then_some(true),
            // With no text, the API server words a warning itself.
            deprecation_warning: warning.filter(|text| text.len() <= MAX_DEPRECATION_BYTES),
            selectable_fields: None,
        }
    }

    /// Returns the warning for those who still use the earlier version `name`.
    fn superseded_warning(&self, name: &str) -> String {
        let (group, kind, current) = (&self.names.group, &self.names.kind, &self.names.version);
        format!("{group}/{name} {kind} is deprecated; use {group}/{current}")
    }
}

/// Drops the description of the status from the schema of a CRD that claimform made.
pub fn make_status_free_form(root: &mut Schema) {
    if let Some(fields) = &mut root.properties
        && let Some(schema) = fields.get_mut("status")
    {
        *schema = status::free_form();
    }
}

/// Returns the schema of a whole claim. Its status is free-form: only the CRD describes the fields.
pub fn root_schema(api: &ClaimApi, spec: &Spec) -> Schema {
    let fields = [
        ("apiVersion", props::typed("string")),
        ("kind", props::typed("string")),
        ("metadata", props::typed("object")),
        ("spec", spec.served().clone()),
        ("status", status::free_form()),
    ];
    Schema {
        description: api.description.clone().filter(|text| !text.is_empty()),
        properties: Some(fields.map(|(name, field)| (name.to_owned(), field)).into()),
        required: spec
            .served()
            .default
            .is_none()
            .then(|| vec!["spec".to_owned()]),
        ..props::typed("object")
    }
}

/// Returns the schema of `spec` in the storage version of `crd`.
pub fn stored_spec_schema(crd: &CustomResourceDefinition) -> Option<&Schema> {
    let storage = crd.spec.versions.iter().find(|version| version.storage)?;
    props::property(
        storage.schema.as_ref()?.open_api_v3_schema.as_ref()?,
        "spec",
    )
}

/// Checks and returns the deprecation warning of `api`, if it has one. The text is joined into one
/// line, because the API server sends it in an HTTP header.
pub fn deprecation(api: &ClaimApi, findings: &mut Findings) -> Option<String> {
    let words: Vec<&str> = api.deprecated.as_ref()?.split_whitespace().collect();
    let warning = words.join(" ");
    if warning.is_empty()
        || warning.len() > MAX_DEPRECATION_BYTES
        || warning.contains(char::is_control)
    {
        findings.refuse(
            &FieldPath::dotted("spec.claim.deprecated"),
            format!(
                "a deprecation warning has 1 to {MAX_DEPRECATION_BYTES} bytes of printable text"
            ),
            "say briefly what to use instead",
        );
    }
    Some(warning)
}

#[cfg(test)]
mod tests;
