//! The parts that any controller needs.

pub mod backoff;
pub mod cache;
pub mod client;
pub mod compressed;
pub mod election;
pub mod error;
pub mod health;
pub mod metrics;
pub mod notifier;
mod plain_requests;
pub mod queue;
pub mod timer;
pub mod wire;
pub mod work_queue;
