//! OpenTofu's plans. A [`Summary`] says what a plan would do and holds no value, so it may be
//! cached. [`Details`] holds the values, and is kept only for one reconcile.

mod attributes;
mod details;
mod read;
mod shape;
mod state;
mod stored;
mod summary;
#[cfg(test)]
mod tests;

pub use attributes::Content;
pub use attributes::UNKNOWN_VALUE;
pub use details::{Details, ResourceDetails};
pub use read::read;
pub use summary::{Plan, Summary};
