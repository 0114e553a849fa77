//! The engine that runs stages with tofu-controller, and fetches packages with Flux's
//! source-controller. Only this module knows their status, their error text and their habits.

mod commands;
mod conditions;
mod hand_written;
mod injection;
pub mod installation;
mod interval;
mod kinds;
mod last_apply;
mod manifest;
mod pod;
mod read;
mod retries;
pub mod runner;
mod runner_pod;
mod source;
mod status;

pub use kinds::{FINALIZER, source_resource, terraform_resource};
pub use manifest::{complete, spec};
pub use pod::add_pod_defaults;
pub use read::read;
pub use runner_pod::{RUNNER_POD_LABEL, RunnerPod, runner_pod_key};
pub use source::{Source, SourceState, source_key, source_manifest, write_source};
