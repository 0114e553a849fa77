//! How the lifecycle's wishes are said to the engine that runs OpenTofu, and how its answers are
//! read. Nothing here does I/O.
//!
//! Each engine's folder turns a [`DesiredStage`] and a [`Mode`] into an object, an object into a
//! [`Terraform`], and a [`Command`] into a write. `dispatch` and `abilities` choose between them. All
//! else is the same for every engine.

mod abilities;
mod command;
mod desired;
mod dispatch;
mod failure;
mod history;
mod mode;
mod object;
mod offline;
mod owner;
mod prerequisite;
pub mod preview;
mod run_state;
mod run_under_way;
mod stage;
mod terraform_operator;
mod tofu_controller;
pub mod wrapper;

pub use abilities::{Engines, how_to_install, is_engine_kind, terraform_ref};
pub use command::Command;
pub use desired::{DesiredStage, File};
pub use failure::Diagnostic;
pub use history::{Applied, ApprovedApply, Failed, Moment, RunHistory};
pub use mode::{Approval, Mode};
pub use object::cause::is_ordinary_failure;
pub use object::saved_plan::plan_id;
pub use object::terraform::Terraform;
pub use offline::SETTINGS_HINT;
pub use owner::{Owner, SecretRole, adopter};
pub use prerequisite::EnvSource;
pub use run_state::{Activity, LastApply, RunState};
pub use stage::files::check_file_path;
pub use stage::inputs::{inputs_name, inputs_number, outputs_name, stored_secrets};
pub use stage::outputs::{decode_outputs, encode_outputs};
pub use stage::providers::use_bundled_providers;
pub use stage::secret_sources::{
    SecretVariables, is_public_key, maps_secret_files, secret_variables, source_secrets,
};
pub use stage::spelling::misspelt_settings;
pub use stage::state::{StateLocation, shared_state_key};
pub use stage::stored_state::StoredState;
pub use stage::wrapper::Additions;
pub use stage::{plan_names, settings};
pub use terraform_operator::{job, order, report, task_pod};
pub use tofu_controller::{
    RUNNER_POD_LABEL, RunnerPod, Source, SourceState, installation, runner, source_key,
    source_manifest, source_resource, write_source,
};
