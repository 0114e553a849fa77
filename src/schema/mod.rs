//! A claim's schema. This module compiles shorthand or OpenAPI to a CRD, checks a new schema
//! against the stored claims, and treats a claim offline as the API server would.
//!
//! Start at [`ClaimSchema`]. Pruning, defaulting and validation are written here, and not taken
//! from a JSON Schema library, because they must agree with the API server. Its dialect differs in
//! nulls, patterns, formats and list types, and it has CEL rules.

mod admission;
mod breaking;
mod claim;
mod closing;
mod columns;
mod compile;
mod crd;
mod defaults;
mod dropped;
mod existing;
mod field;
mod findings;
mod formats;
mod impact;
mod metadata;
mod names;
mod openapi;
mod place;
mod props;
mod renames;
mod revision;
mod rule_check;
mod rules;
mod shape;
mod shorthand;
mod spec;
mod spellings;
mod structure;
mod syntax;
#[cfg(test)]
mod testing;
mod validate;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1 as apiextensions;

pub use admission::admit_object;
pub use claim::ClaimSchema;
pub use compile::with_dropped_fields;
pub use existing::is_managed_by_another_team;
pub use field::Choice;
pub use formats::example_unless_met;
pub use impact::Impact;
pub use renames::Renames;
pub use revision::{lost_spelling_faults, with_earlier_spellings};
pub use syntax::{is_dns_label, is_dns_subdomain, is_label_key, is_label_value};
