//! Tests readable plans, previews, approvals and history, as the users who hold each role.

mod ci_job;
mod fleet;
mod plans;
mod rights;
pub mod service;
