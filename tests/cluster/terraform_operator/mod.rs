//! Tests what only terraform-operator's stages can meet. `lives` has what all engines share.

mod moves;
mod tasks;
