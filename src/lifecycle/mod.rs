//! Decides what happens to one claim.
//!
//! [`step::step`] takes what has been observed and returns a decision. It does no I/O and reads no
//! clock. [`reconcile()`] repeats steps and carries out their decisions through a [`Client`].

mod action;
mod claim;
mod last_claim;
mod live_read;
mod logs;
mod mask;
mod observed;
pub mod preview;
mod publication;
mod readers;
mod reconcile;
mod record;
mod restore;
mod retry;
mod run_mask;
mod secrets;
mod snapshot;
mod stage;
mod step;
#[cfg(test)]
mod tests;

pub use claim::moved_from;
pub use last_claim::LastClaim;
pub use logs::LogToPublish;
pub use observed::{Entries, LiveRead, Observed, Readers, find_readers};
pub use publication::{Notification, Published, inherit_history};
pub use reconcile::{Client, Reconciled, reconcile};
pub use retry::RetryState;
pub use stage::mistaken_identity;
pub use step::Tally;
