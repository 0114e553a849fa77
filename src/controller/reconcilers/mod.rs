//! The loops that read the stores, ask a pure module what to do, and make its writes.

pub mod catalog;
pub mod claim;
pub mod drift_checks;
pub mod expiry;
pub mod previews;
pub mod records;
pub mod rollouts;
