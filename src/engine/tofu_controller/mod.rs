//! The engine that runs stages with tofu-controller, and fetches packages with Flux's
//! source-controller. Only this module knows their fields, their error text and their habits.

mod cause;
mod commands;
mod conditions;
mod drift_checks;
mod files;
mod hand_written;
mod imports;
mod injection;
pub mod installation;
mod interval;
mod kinds;
mod last_apply;
mod lock;
mod manifest;
mod offline;
mod outputs;
mod plan_names;
mod pod;
mod prerequisites;
pub mod preview;
mod providers;
mod retries;
pub mod runner;
mod runner_pod;
mod saved_plan;
mod secret_sources;
pub mod settings;
mod source;
mod spelling;
mod state;
mod status;
mod stored_state;
mod terraform;
mod written;

pub use commands::write_terraform;
pub use files::check_file_path;
pub use injection::add_replacement;
pub use kinds::{how_to_install, source_resource, terraform_ref, terraform_resource};
pub use manifest::{inputs_name, inputs_number, outputs_name, stored_secrets};
pub use offline::SETTINGS_HINT;
pub use outputs::decode_outputs;
pub use providers::use_bundled_providers;
pub use runner_pod::{RUNNER_POD_LABEL, RunnerPod, runner_pod_key};
pub use secret_sources::{
    SecretVariables, is_public_key, maps_secret_files, secret_variables, source_secrets,
};
pub use source::{Source, SourceState, source_key, source_manifest, write_source};
pub use spelling::misspelt_settings;
pub use state::{StateLocation, shared_state_key};
pub use stored_state::StoredState;
pub use terraform::Terraform;
pub use written::Additions;
