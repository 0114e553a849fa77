//! Decides which Compositions are served, and which Composition and revision each claim gets.
//! Nothing here does I/O.

mod candidate;
mod compiled;
mod crds;
mod faults;
mod halts;
mod packages;
pub mod revisions;
mod roles;
mod select;
mod serve;
mod status;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;

pub use candidate::Candidate;
pub use compiled::{CompiledRevisions, KindCompositions, OlderRevisions, SelectedRevision};
pub use crds::{is_established, missing_crds};
pub use faults::allows_breaking_changes;
pub use halts::{Halts, has_failed_to_move, is_moving_back};
pub use packages::{package_names, packages_in_use, reconcile_package};
pub use select::{
    ClaimReport, Destination, NotLoaded, Selected, Selection, SelectionInput, select,
};
pub use serve::{Serving, serve};
pub use status::{PROGRESSING, ROLLED_OUT, current_rollout_condition};
