//! Decisions that span a Composition's claims: its revisions, which one renders each claim, and
//! when a claim moves to another.

mod fleet;
mod halts;
mod offers;
mod progress;
pub mod revisions;
#[cfg(test)]
mod tests;

pub use self::fleet::Fleet;
pub use self::halts::{Halts, has_failed_to_move};
pub use self::offers::{Choice, Offers, Older, Sighting};
pub use self::progress::{Urgency, is_halted, opening_condition};
