//! Compiles a Composition's `spec.claim` that declares a schema of its own.

use serde_json::json;

use super::claim::{ClaimSchema, CrdOwner};
use super::findings::{Findings, sorted_and_deduplicated};
use super::names::Names;
use super::props::Schema;
use super::spec::Spec;
use super::{columns, crd, dropped, renames, rules};
use crate::api::{ClaimApi, JsonMap};
use crate::base::fault::Fault;

impl ClaimSchema {
    /// Checks and compiles `api`. If it is invalid, returns all its faults, with paths that start
    /// at the root of the Composition.
    pub fn compile(api: &ClaimApi) -> Result<Self, Vec<Fault>> {
        let mut findings = Findings::default();
        let names = Names::check(api, &mut findings);
        let spec = Spec::compile(api, &mut findings);
        let mut columns = columns::compile(&api.columns, &spec.schema, &mut findings);
        for column in &mut columns {
            column.json_path = renames::column_path(&column.json_path, spec.full());
        }
        let deprecation = crd::deprecation(api, &mut findings);
        let schema = Self {
            root: crd::root_schema(api, &spec),
            names,
            spec,
            columns,
            deprecation,
            warnings: sorted_and_deduplicated(findings.warnings),
            owner: CrdOwner::Claimform,
        };
        findings.faults.extend(schema.condition_fault(api));
        if findings.faults.is_empty() {
            Ok(schema)
        } else {
            Err(sorted_and_deduplicated(findings.faults))
        }
    }
}

/// Returns the claim API `today`, with the fields that only `earlier` has added back. The result is
/// only for rendering an old revision, so it has no rules. Returns `None` unless both have a valid
/// schema.
pub fn with_dropped_fields(today: &ClaimApi, earlier: &ClaimApi) -> Option<ClaimApi> {
    let compile = |api| ClaimSchema::compile(api).ok();
    let mut schema = compile(today)?.spec.full().clone();
    dropped::restore(&mut schema, compile(earlier)?.spec.full());
    Some(for_rendering(today, schema))
}

/// Returns the claim API `today` with another `schema`, and without what only a CRD needs.
pub(super) fn for_rendering(today: &ClaimApi, mut schema: Schema) -> ClaimApi {
    rules::remove(&mut schema, |_| true);
    ClaimApi {
        schema: None,
        types: JsonMap::new(),
        rules: Vec::new(),
        columns: Vec::new(),
        open_api_v3_schema: serde_json::from_value(json!(schema)).ok(),
        ..today.clone()
    }
}
