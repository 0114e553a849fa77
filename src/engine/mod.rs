//! How the lifecycle's wishes are said to the engine that runs OpenTofu, and how its answers are
//! read. Nothing here does I/O.
//!
//! The files beside this one hold the types that fit any engine. `tofu_controller` turns a
//! [`DesiredStage`] and a [`Mode`] into objects, an object into a [`RunState`], and a [`Command`]
//! into a write.

mod command;
mod desired;
mod failure;
mod history;
mod mode;
mod owner;
mod prerequisite;
mod run_state;
mod tofu_controller;
pub mod wrapper;

pub use command::Command;
pub use desired::{DesiredStage, File};
pub use failure::Diagnostic;
pub use history::{Applied, ApprovedApply, Failed, Moment, RunHistory};
pub use mode::{Approval, Mode};
pub use owner::{Owner, SecretRole, adopter};
pub use prerequisite::EnvSource;
pub use run_state::{Activity, LastApply, RunState};
pub use tofu_controller::{
    Additions, RUNNER_POD_LABEL, RunnerPod, SETTINGS_HINT, SecretVariables, Source, SourceState,
    StateLocation, StoredState, Terraform, add_replacement, check_file_path, decode_outputs,
    how_to_install, inputs_name, inputs_number, installation, is_public_key, maps_secret_files,
    misspelt_settings, outputs_name, preview, runner, runner_pod_key, secret_variables, settings,
    shared_state_key, source_key, source_manifest, source_resource, source_secrets, stored_secrets,
    terraform_ref, terraform_resource, use_bundled_providers, write_source, write_terraform,
};
