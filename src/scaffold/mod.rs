//! Generates the files that `claimform init` writes: a Composition, a sample claim and a test.
//!
//! A Terraform module (`module`), a Crossplane XRD (`xrd`) or both are first turned into a `Draft`.
//! `project` then checks the draft and writes it as YAML text. Nothing here does I/O.

mod draft;
mod example;
mod field;
mod module;
mod names;
mod openapi;
mod project;
mod providers;
mod sample;
mod shorthand;
mod xrd;
mod yaml;

pub use draft::Naming;
pub use module::Interface;
pub use project::{PACKAGE_FILE, Project, from_module, from_xrd};
pub use xrd::Xrd;
