//! Typed Kubernetes claim APIs over vetted OpenTofu modules.
//!
//! claimform is a program; its interface is its command line and its Kubernetes kinds.

mod api;
mod blueprint;
mod cli;
mod controller;
mod expr;
mod fault;
mod footprint;
mod hcl;
mod hcl_type;
mod identity;
mod lifecycle;
mod manifest;
mod package;
mod render;
mod scaffold;
mod schema;
mod tofu;

#[cfg(feature = "internal-bench")]
#[doc(hidden)]
pub use cli::bench::with_renderer;
pub use cli::run;
