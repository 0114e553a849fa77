//! The controller, run against a real API server and real OpenTofu in the sandbox.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod admission;
mod changes;
mod deletion;
mod ownership;
mod restarts;
mod rollouts;
mod serving;
mod support;
