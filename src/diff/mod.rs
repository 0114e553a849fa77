//! Compares what a cluster runs today with what it would run after some Compositions, packages and
//! claims were applied. Nothing here does I/O.
//!
//! A [`Proposal`] holds the objects to apply, and turns the current [`Platform`] into the proposed
//! one. [`compare()`] then renders each of the [`StoredClaims`] on both platforms. A
//! [`PreviewedChange`] is the same proposal, as the controller reads it from a preview.

mod change;
mod compare;
mod fields;
mod objects;
mod platform;
mod previewed;
mod proposal;
mod spellings;
mod stages;
mod stored;
#[cfg(test)]
mod tests;
mod text;

pub use change::Diff;
pub use compare::compare;
pub use platform::{Kind, Platform};
pub use previewed::PreviewedChange;
pub use proposal::{Proposal, applied_over};
pub use stored::StoredClaims;
pub use text::text_lines;
