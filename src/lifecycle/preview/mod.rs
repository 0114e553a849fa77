//! Decides what to plan for one claim in a preview, and reports the plans.
//!
//! A preview renders, judges and masks with the same code as a live step. It only reads the claim's
//! objects: nothing here returns a write.

mod change;
mod progress;
mod report;

pub use change::{ClaimChange, Need};
pub use progress::{ClaimPreview, Next, PlanRequest};
pub use report::{EndedRun, has_ended, why_it_cannot_run};
