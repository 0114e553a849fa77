//! The ways in which a schema change can alter a claim's inputs, and their messages.

use std::collections::BTreeSet;

use crate::api::labels::ALLOW_BREAKING_CHANGES;
use crate::base::fault::{FieldPath, Problem};
use crate::expr::{Read, Step};

/// The most claims that one fault names.
const MAX_NAMED: usize = 5;

/// How a schema change alters the inputs of a claim.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// Templates no longer see a value that the claim holds.
    Dropped,
    /// A field that the claim leaves out gets a default.
    Defaulted,
    /// A new field appears in an object that is read whole.
    Added,
    /// The claim's revision would fill in the default that a dropped field once had.
    FormerDefault,
    /// The claim's `apiVersion` changes, and a template reads it.
    NewVersion,
    /// The claim sets a renamed field in a spelling that the new schema lacks.
    SpellingGone,
    /// A template reads a renamed field by a name under which it would find something else.
    Respelled,
    /// A renamed field gets another value, from its default or a conversion.
    Revalued,
    /// A renamed field could no longer be read.
    Unreadable,
}

/// One way in which the new schema changes one field of a claim.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    /// Where the field is, or was, written in the Composition.
    pub at: FieldPath,
    /// The path of the field in a claim.
    pub path: Vec<Step>,
    pub effect: Effect,
}

impl Effect {
    /// Describes this effect on the field at `steps` of the given `claims`.
    pub fn problem(self, steps: Vec<Step>, claims: &BTreeSet<String>) -> Problem {
        let root = "claim".to_owned();
        let field = Read { root, steps };
        let (change, remedy) = match self {
            Self::Dropped => (
                "is dropped",
                "keep the field until no claim sets it and no template reads it",
            ),
            Self::Defaulted => (
                "gets a default",
                "give the value in a template, with `| default(…)`, so that it is rolled out",
            ),
            Self::Added => (
                "appears in an object that a template reads whole",
                "first roll out templates that name the object's fields, or give it no default",
            ),
            Self::FormerDefault => (
                "is dropped, so an earlier revision would fill in the default that it was made with",
                "first roll out templates that do not read it",
            ),
            Self::NewVersion => (
                "changes and a template reads it",
                "first roll out templates that do not read it",
            ),
            Self::SpellingGone => (
                "is a spelling that would no longer be accepted",
                "keep both names, joined by `renamedFrom`, until no claim sets this one",
            ),
            Self::Respelled => (
                "is part of a rename, and a template reads it by this name or reads its object whole",
                "keep `renamedFrom` and `convertBack` until no template in use reads the old name, \
                 and first roll out templates that name the object's fields",
            ),
            Self::Revalued => (
                "is part of a rename and gets another value",
                "keep its default and its conversions while claims rely on them",
            ),
            Self::Unreadable => (
                "would be set in two spellings, or could not be converted",
                "correct the claims, `convert` or `convertBack`",
            ),
        };
        let named: Vec<&str> = claims.iter().take(MAX_NAMED).map(String::as_str).collect();
        let named = named.join(", ");
        let claims = match claims.len() {
            1 => format!("the claim {named}"),
            ..=MAX_NAMED => format!("the claims {named}"),
            count => format!("the claims {named} and {} more", count - MAX_NAMED),
        };
        Problem::new(
            format!("`{field}` {change}, which changes the inputs of {claims}"),
            format!("{remedy}, or annotate the Composition `{ALLOW_BREAKING_CHANGES}: \"true\"`"),
        )
    }
}
