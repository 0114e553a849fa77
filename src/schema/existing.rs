//! The schema of a Composition that declares none, and so uses a CRD that already exists. That CRD
//! is made by another Composition or by another team.

use serde_json::Value;

use super::apiextensions::CustomResourceDefinition;
use super::claim::{ClaimSchema, CrdOwner};
use super::crd;
use super::defaults::{self, Filler};
use super::findings::{Findings, sorted_and_deduplicated};
use super::names::Names;
use super::place::Place;
use super::props::{self, Schema};
use super::renames::{self, Renames};
use super::spec::Spec;
use super::syntax::is_label_key;
use super::validate::Validator;
use crate::api::{ClaimApi, JsonMap, labels};
use crate::base::fault::{Fault, FieldPath, Problem};

/// Returns whether `crd` is managed by another team, which is so if it lacks our Composition label.
pub fn is_managed_by_another_team(crd: &CustomResourceDefinition) -> bool {
    labels::label(&crd.metadata, labels::COMPOSITION).is_none()
}

/// Returns the path of a field of the Composition's `spec.claim`.
fn at(field: &str) -> FieldPath {
    FieldPath::dotted("spec.claim").key(field)
}

impl ClaimSchema {
    /// Returns the schema of the existing `crd`, for a Composition whose `spec.claim` is `api`.
    /// Fails if there is no such CRD, if it does not serve that version, or if `api` sets fields
    /// that would need a change to the CRD.
    pub fn of_existing(
        api: &ClaimApi,
        crd: Option<&CustomResourceDefinition>,
    ) -> Result<Self, Vec<Fault>> {
        let crd = crd.ok_or_else(|| vec![no_crd(api)])?;
        let mut findings = Findings::default();
        refuse_crd_fields(api, crd, &mut findings);
        let api_version = |name: &str| format!("{}/{name}", crd.spec.group);
        let served = || crd.spec.versions.iter().filter(|version| version.served);
        let Some(version) = served().find(|version| api_version(&version.name) == api.api_version)
        else {
            let cause = format!("{} is not served as `{}`", api.kind, api.api_version);
            let known = served().map(|version| api_version(&version.name));
            let problem = Problem::unknown_name(cause, &api.api_version, known);
            findings.faults.push(problem.at(&at("apiVersion")));
            return Err(sorted_and_deduplicated(findings.faults));
        };
        let mut root = version
            .schema
            .as_ref()
            .and_then(|schema| schema.open_api_v3_schema.clone())
            .unwrap_or_else(props::free_form_object);
        let subresources = version.subresources.as_ref();
        let owner = if is_managed_by_another_team(crd) {
            CrdOwner::AnotherTeam {
                has_status_subresource: subresources
                    .is_some_and(|subresources| subresources.status.is_some()),
            }
        } else {
            crd::make_status_free_form(&mut root);
            renames::remove_conditions(&mut root);
            CrdOwner::Claimform
        };
        let served = top_level_field(&root, "spec").unwrap_or_else(|| props::typed("object"));
        let renames = Renames::in_crd(crd);
        let schema = Self {
            names: Names {
                group: crd.spec.group.clone(),
                version: version.name.clone(),
                kind: api.kind.clone(),
                plural: crd.spec.names.plural.clone(),
                short_names: Vec::new(),
                scope: api.scope.unwrap_or_default(),
            },
            spec: Spec {
                schema: renames.as_ref().map_or(served, Renames::read_form),
                served: None,
                renames,
                validator: Validator::new(&root),
                place: Place::Shorthand(FieldPath::dotted("spec.claim")),
                rule_places: Vec::new(),
            },
            root,
            columns: Vec::new(),
            deprecation: None,
            warnings: Vec::new(),
            owner,
        };
        findings.faults.extend(schema.condition_fault(api));
        if findings.faults.is_empty() {
            Ok(schema)
        } else {
            Err(sorted_and_deduplicated(findings.faults))
        }
    }

    /// Checks `spec.claim.conditionType`, if it is set. It must be a valid condition type, and the
    /// CRD must be another team's and allow `status.conditions`.
    pub(super) fn condition_fault(&self, api: &ClaimApi) -> Option<Fault> {
        let name = api.condition_type.as_ref()?;
        let problem = if !matches!(self.owner, CrdOwner::AnotherTeam { .. }) {
            Problem::new(
                "claimform writes all the conditions of a kind whose CRD it keeps",
                "remove it",
            )
        } else if !is_label_key(name) {
            Problem::new(
                format!("`{name}` is not a condition's type"),
                "write it like `InfrastructureReady`",
            )
        } else {
            let conditions = JsonMap::from_iter([("conditions".to_owned(), Value::Null)]);
            let dropped = self.status_faults(&conditions, &FieldPath::default());
            Problem::new(dropped.into_iter().next()?.problem.cause, "remove it")
        };
        Some(problem.at(&at("conditionType")))
    }

    /// Returns a fault for each of the status `fields` that the CRD does not allow, and that the
    /// API server would therefore drop. `path` is where the Composition sets those fields.
    pub fn status_faults(&self, fields: &JsonMap, path: &FieldPath) -> Vec<Fault> {
        let mut faults = Vec::new();
        match top_level_field(&self.root, "status").filter(|_| self.has_status_subresource()) {
            Some(schema) => find_unknown(&schema, fields, path, &mut faults),
            None if fields.is_empty() => {}
            None => faults.push(
                Problem::new(
                    "the CRD has no status subresource, or describes no status",
                    "remove it, or ask the CRD's owner for both",
                )
                .at(path),
            ),
        }
        faults
    }

    /// Returns `status` pruned and defaulted, as the API server would store it. The caller can
    /// compare the result with the stored status to decide whether to write.
    pub fn stored_status(&self, mut status: Value) -> Value {
        if let Some(schema) = top_level_field(&self.root, "status") {
            defaults::prune(&schema, &mut status, &FieldPath::default(), &mut Vec::new());
            Filler::unlimited().fill(&schema, &mut status);
        }
        status
    }
}

/// Returns the schema of a top-level field, such as `status`. Returns `None` if the API server
/// would drop that field.
fn top_level_field(root: &Schema, name: &str) -> Option<Schema> {
    props::property(root, name)
        .cloned()
        .or_else(|| props::keeps_unknown_fields(root).then(props::free_form_object))
}

/// Adds a fault for each of `fields`, at any depth, that `schema` does not allow.
fn find_unknown(schema: &Schema, fields: &JsonMap, path: &FieldPath, faults: &mut Vec<Fault>) {
    for (name, value) in fields {
        match (props::entry(schema, name), value) {
            (Some(inner), Value::Object(fields)) => {
                find_unknown(inner, fields, &path.key(name), faults);
            }
            (None, _) if !props::keeps_unknown_fields(schema) => {
                let cause = format!("the CRD's status has no field `{name}`");
                let problem = Problem::unknown_name(cause, name, props::property_names(schema));
                faults.push(problem.at(&path.key(name)));
            }
            _ => {}
        }
    }
}

fn no_crd(api: &ClaimApi) -> Fault {
    Problem::new(
        format!(
            "the claim has no schema, and there is no CRD for {} in the group `{}`",
            api.kind,
            api.group()
        ),
        "give `schema` or `openAPIV3Schema` (`schema: {}` is a claim with no fields), or supply \
         the CRD or the Composition that makes it",
    )
    .at(&FieldPath::dotted("spec.claim"))
}

/// Reports each field of `api` that would need a change to the existing CRD, and a CRD whose
/// objects cannot be claims.
fn refuse_crd_fields(api: &ClaimApi, crd: &CustomResourceDefinition, findings: &mut Findings) {
    let plural = &crd.spec.names.plural;
    for (field, is_set) in [
        (
            "plural",
            api.plural.as_ref().is_some_and(|given| given != plural),
        ),
        ("shortNames", !api.short_names.is_empty()),
        ("types", !api.types.is_empty()),
        ("rules", !api.rules.is_empty()),
        ("columns", !api.columns.is_empty()),
        ("description", api.description.is_some()),
        ("deprecated", api.deprecated.is_some()),
    ] {
        if is_set {
            findings.refuse(
                &at(field),
                "it goes into the CRD, which a Composition with no schema leaves as it is",
                "remove it, or set it where the CRD is made",
            );
        }
    }
    if api.is_cluster_scoped() != (crd.spec.scope == "Cluster") {
        let scope = &crd.spec.scope;
        let cause = format!("the kind {} has the scope {scope}", api.kind);
        findings.refuse(&at("scope"), cause, format!("set it to `{scope}`"));
    }
    if api.group() == crate::api::GROUP {
        let cause = "claimform's own kinds cannot be claims";
        findings.refuse(&at("kind"), cause, "choose another kind");
    }
}
