//! What the commands for claims share: finding claims with the user's own permissions, and
//! describing their status.

mod claim;
mod cluster;
mod commands;
mod kinds;
mod lock;
mod plan;
pub mod question;
pub mod records;
mod request_error;
mod stage;
#[cfg(test)]
pub mod testing;

pub use claim::{Claim, place};
pub use cluster::{Cluster, ClusterArgs, ContextArgs};
pub use commands::Commands;
pub use kinds::{ClaimKind, Target, kind_and_name};
pub use lock::lock_lines;
pub use plan::{action_label, plan_cause, plan_counts, plan_heading, plan_lines};
pub use request_error::RequestError;
pub use stage::{phase_name, plan_id, stage_name, terraform_object};
