//! Typed Kubernetes claim APIs over vetted OpenTofu modules.
//!
//! claimform is a program; its interface is its command line and its Kubernetes kinds.

mod api;
mod base;
mod blueprint;
mod catalog;
mod cli;
mod controller;
mod diff;
mod engine;
mod expr;
mod hcl;
mod lifecycle;
mod manifest;
mod objects;
mod package;
mod plan;
mod render;
mod rollout;
mod scaffold;
mod schema;
mod task;
mod wrapper;

#[cfg(feature = "internal-bench")]
#[doc(hidden)]
pub use cli::bench::with_renderer;
pub use cli::run;
