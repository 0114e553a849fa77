//! Typed Kubernetes claim APIs over vetted OpenTofu modules.
//!
//! claimform is a program; its interface is its command line and its Kubernetes kinds.

mod api;
mod cli;
mod expr;
mod fault;
mod identity;

pub use cli::run;
