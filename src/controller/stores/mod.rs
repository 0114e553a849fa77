//! The controller's view of the cluster: a cache for each kind, and the watches that fill them.

mod caches;
pub mod changes;
mod cluster;
pub mod drift_checks;
pub mod indexes;
pub mod kinds;
mod readers;
mod stage_objects;
mod watches;

pub use caches::Stores;
pub use cluster::Cluster;
