//! Renders a claim: works out what should exist for it, from its `Blueprint`, the objects that it
//! reads, and the outputs that are known so far.
//!
//! The entry point is [`render()`], which returns a [`Rendering`]. Nothing here does I/O, so the
//! CLI and the controller get the same result from the same input.

mod builtins;
mod connection;
mod evaluate;
mod for_each;
mod judge;
mod objects;
mod outputs;
mod preview;
mod provider_values;
mod providers;
mod reads;
mod renderer;
mod rendering;
mod selection;
mod shared_state;
mod stage;
mod status;
mod subject;
#[cfg(test)]
mod tests;
mod unresolved;

pub use judge::{PlanToJudge, Verdict};
pub use objects::{Found, Reference, is_ready_for_readers};
pub use outputs::Outputs;
pub use preview::{Known, Preview};
pub use providers::PROVIDER_SECRETS;
pub use renderer::render;
pub use rendering::{Outcome, RenderedStage, Rendering};
pub use selection::{
    Matcher, Mismatch, matching_composition, pinned_revision, policy_without_compiling,
};
pub use shared_state::shared_state;
pub use subject::{Adopted, Subject};
