//! Makes the plans that a `Preview` or a `ClusterPreview` asks for.
//!
//! Unlike a claim's reconcile, a preview is one long task. It needs no record of its own progress,
//! because everything that it makes is either a finished report or disposable. After a restart, the
//! disposable objects are deleted, and the claims that have no report are planned again.

mod claim;
mod job;
mod planner;
mod schedule;
mod supervisor;
mod sweep;

pub use supervisor::run;
