//! Compiles a Composition and its packages into a [`Blueprint`], which is rendered for each claim.
//!
//! Each part imports only those before it:
//!
//! 1. `model` has the types of a compiled Composition.
//! 2. `parse` builds them, and checks each field on its own.
//! 3. `check` has the checks that need more than one field, and orders the stages.
//! 4. `compile` runs all of these, and returns a `Blueprint` or every fault.

mod check;
mod compile;
mod model;
mod parse;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use check::{MAX_READS, TypeMismatches};
pub use model::{
    Blueprint, Connection, DEFAULTS_ROOT, Fields, ForEach, Gate, Limits, Node, ObjectRead,
    Packages, Parsed, PolicyTemplate, ProviderArgument, Readable, Site, Stage, StageCode, Step,
    Tree, is_reserved_key, missing_package, not_a_collection, parse_namespace, parse_object_name,
    parse_policy,
};
