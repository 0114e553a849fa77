//! Renamed fields. A field with `renamedFrom` has several *spellings*. The API server stores the one
//! that a claim's author wrote, and claimform converts it whenever it reads the claim, so there is
//! no webhook and no claim is rewritten.
//!
//! A schema with such a field has three forms:
//!
//! | Form | It has | It is for |
//! |---|---|---|
//! | full | every spelling, each with its default | [`Renames`], from which the other two are made |
//! | read | one spelling of each field | templates, and the checks of rules and columns |
//! | served | every spelling, none with a default, and rules that accept any of them | the CRD |
//!
//! The served form keeps notes from which the full form can be recovered. So whoever has the CRD can
//! read a claim, even without the Composition.

mod columns;
mod conditions;
mod declare;
mod equality;
mod group;
mod note;
mod served;
#[cfg(test)]
mod tests;
mod transitions;
mod translate;
mod values;
mod view;

pub use columns::column_path;
pub use conditions::{add_conditions, remove_conditions};
pub use declare::{add_old_spellings, check_markers};
pub use group::{groups, has_renames, spelling_paths};
pub use note::Note;
pub use served::{dropped_spelling, full_form, served_form};
pub use values::{Reading, Renames};
pub use view::{as_named_by, as_read_by, lost_spellings};
