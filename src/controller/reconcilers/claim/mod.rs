//! Reconciles one claim, by running the lifecycle's loop against the cluster.

mod client;
mod observe;
mod prerequisites;
mod publications;
mod reads;
mod reconciler;
mod records;
mod reservations;

pub use observe::{from_caches, read_plan, with_packages};
pub use prerequisites::Prerequisites;
pub use reads::find_cached;
pub use reconciler::ClaimReconciler;
