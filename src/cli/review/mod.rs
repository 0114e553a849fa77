//! What `plan` and `approve` share: reading `PlanReport`s, grouping their plans by shape, and
//! printing them.

mod fetch;
mod groups;
mod json;
mod markdown;
mod plan_text;
#[cfg(test)]
mod tests;
mod text;

pub use fetch::{Filter, of_claim};
pub use groups::Review;
pub use plan_text::plan_text;
