//! Reconciles one claim, by running the lifecycle's loop against the cluster.

mod client;
mod observe;
mod prerequisites;
mod reads;
mod reconciler;
mod reservations;

pub use reconciler::ClaimReconciler;
