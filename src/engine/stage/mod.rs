//! What a stage runs, and the Secrets that hold its inputs, plans, outputs and state. All of this is
//! the same on every engine, which is what lets a stage move from one to another.

pub mod files;
mod imports;
pub mod inputs;
pub mod outputs;
pub mod plan_names;
pub mod prerequisites;
pub mod providers;
pub mod secret_sources;
pub mod settings;
pub mod spec;
pub mod spelling;
pub mod state;
pub mod stored_state;
pub mod wrapper;
