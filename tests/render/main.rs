//! Tests `claimform render` and `claimform check` as a user runs them.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod engines;
mod example;
mod faults;
mod language;
mod names;
mod objects;
mod report;
mod runner;
mod support;
mod types;
