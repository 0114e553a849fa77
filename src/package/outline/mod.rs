//! Parses a module into an outline: its blocks and attributes, and what they refer to.
//!
//! An outline looks the same for HCL's native syntax and for its JSON syntax, so the checks need to
//! handle only one form. No expression is evaluated.

mod block;
mod json;
mod mentions;
mod module;
mod native;

pub use block::{Attribute, Block, Location, Traversal};
pub use module::Outline;
