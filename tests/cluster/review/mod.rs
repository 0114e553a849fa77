//! Tests readable plans, previews, approvals and history, as the users who hold each role.

mod fleet;
mod plans;
mod rights;
pub mod service;
