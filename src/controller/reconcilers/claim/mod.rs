//! Reconciles one claim, by running the lifecycle's loop against the cluster.

mod client;
mod live;
mod observe;
mod prerequisites;
mod publications;
mod reads;
mod reconciler;
mod records;
mod reservations;

pub use live::read_plan;
pub use observe::{from_caches, with_packages};
pub use prerequisites::Prerequisites;
pub use reads::find_cached;
pub use reconciler::ClaimReconciler;
