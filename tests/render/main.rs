//! `claimform render`, run as a user runs it.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod example;
mod faults;
mod support;
