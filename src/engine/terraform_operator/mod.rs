//! The engine that runs stages with `GalleyBytes`' terraform-operator.
//!
//! The operator only starts pods, one after another, whenever an object gets a new generation. Each
//! pod runs claimform's own task, which learns from the object what to run (`job`) and what it may do
//! (`order`). It answers in a Secret (`report`), which the controller copies onto the object. So the
//! object alone says how a stage stands, and a write that is based on an old report fails.

mod commands;
pub mod job;
mod kinds;
mod limits;
mod manifest;
pub mod order;
mod read;
pub mod report;
mod task_image;
#[cfg(test)]
mod tests;

pub use kinds::{FINALIZER, terraform_resource};
pub use limits::{package_problem, settings_faults, size_problem, volume_problem};
pub use manifest::{add_variable, complete, spec, task_pod};
pub use read::{pod_problem, read};
pub use task_image::TaskImage;
