//! The controller's I/O: watches, caches and writes. The pure modules `catalog`, `lifecycle` and
//! `rollout` decide what to write.

mod reconcilers;
mod run;
mod runtime;
mod stores;

pub use run::{Budgets, Settings, run};
pub use runtime::election::LeaseSettings;
pub use runtime::notifier::Format as NotificationFormat;
