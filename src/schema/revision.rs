//! Gives templates that were written before a rename the field by the name that they know.

use serde_json::{Value, json};

use super::apiextensions::CustomResourceDefinition;
use super::claim::ClaimSchema;
use super::compile::for_rendering;
use super::crd;
use super::impact::reads::{ClaimReads, in_spec};
use super::props;
use super::renames::{self, Note, Renames};
use crate::api::{ClaimApi, CompositionRevisionSpec, CompositionSpec};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::expr::Read;

/// Returns the claim API `today`, changed to read renamed fields as `earlier` spells them. The result
/// is only for rendering an old revision. Returns `None` if the two spell all fields alike, or
/// unless both have a valid schema.
pub fn with_earlier_spellings(today: &ClaimApi, earlier: &ClaimApi) -> Option<ClaimApi> {
    Renames::of(today).or_else(|| Renames::of(earlier))?;
    let compile = |api| ClaimSchema::compile(api).ok();
    let (current, earlier) = (compile(today)?.spec, compile(earlier)?.spec);
    let schema = renames::as_read_by(current.full(), earlier.full());
    (schema != *current.full()).then(|| for_rendering(today, schema))
}

/// Returns a fault for each field that `revision` reads by a name whose marker has been removed.
/// Claims hold its value under the new name, so the revision would see a default or nothing.
///
/// `today` is the API that it is to be compiled against, and `own` the one that it was made with.
pub fn lost_spelling_faults(
    today: &ClaimApi,
    own: &ClaimApi,
    revision: &CompositionRevisionSpec,
    crd: &CustomResourceDefinition,
) -> Vec<Fault> {
    let has_old_name = |it: &_| Note::of(it).renamed_to.is_some();
    let served = crd::stored_spec_schema(crd).filter(|it| props::any_within(it, &has_old_name));
    let Some(served) = served else {
        return Vec::new();
    };
    let (Ok(today), Ok(own)) = (ClaimSchema::compile(today), ClaimSchema::compile(own)) else {
        return Vec::new();
    };
    let reads = ClaimReads::anywhere_in(&revision.content);
    let lost = renames::lost_spellings(&today.spec.schema, &own.spec.schema, served);
    let read = lost
        .iter()
        .map(|path| in_spec(path))
        .filter(|it| reads.overlaps(it));
    let fault = |steps| {
        let root = "claim".to_owned();
        let problem = Problem::new(
            format!(
                "it reads `{}`, which has been renamed",
                Read { root, steps }
            ),
            "put that name back in `renamedFrom`, or use a newer revision",
        );
        problem.at(&FieldPath::dotted("spec.claim"))
    };
    read.map(fault).collect()
}

impl ClaimSchema {
    /// Returns the schema of an existing CRD, changed to read each renamed field as `composition`
    /// spells it. That Composition then keeps working when the kind's owner renames a field.
    #[must_use]
    pub fn with_spellings_of(mut self, composition: &CompositionSpec) -> Self {
        if let Some(renames) = &self.spec.renames
            && let Value::Object(content) = json!(composition)
        {
            let reads = ClaimReads::anywhere_in(&content);
            let full = renames::as_named_by(&renames.full, &|path| reads.names_in_spec(path));
            if let Some(renames) = Renames::new(full) {
                self.spec.schema = renames.read_form();
                self.spec.renames = Some(renames);
            }
        }
        self
    }
}
