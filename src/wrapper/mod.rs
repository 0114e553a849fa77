//! The program that stands in front of OpenTofu in a runner. An init container copies claimform's
//! binary there, under the name that the runner looks for first.
//!
//! The gate never depends on it: the controller judges each plan as the engine has stored it.

mod adopted_state;
mod commands;
mod error;
mod install;
mod plan_files;
mod secrets;
mod tofu;
mod unsaved_state;
mod var_files;

pub use commands::run;
pub use error::Error;
pub use install::install;
pub use secrets::Secrets;
