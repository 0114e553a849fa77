//! A stage's object as we observe it and write it, whichever engine's it is.

pub mod cause;
mod drift_checks;
pub mod lock;
pub mod saved_plan;
pub mod terraform;
pub mod written;
