//! Packages Terraform modules as OCI artifacts, for `claimform package push` and `inspect`.
//!
//! Start at `operations`. Both commands load files into a `FileTree` in memory, from a directory or
//! from an artifact. They then parse the modules in it (`outline`, `calls`, `interface`), refuse
//! what is unsafe (`builder`, `vet`, `omissions`), and describe the rest as a `ModulePackage`.

mod archive;
mod artifact;
mod builder;
mod calls;
mod choices;
mod credentials;
mod directory;
mod examples;
mod extract;
mod findings;
mod git_pattern;
mod ignore_files;
mod interface;
mod limits;
mod listing;
mod module_files;
mod omissions;
mod operations;
mod outline;
mod paths;
mod progress;
mod providers;
mod reference;
mod registry;
mod selection;
mod size;
mod state_files;
mod syntax;
mod tree;
mod vendor;
mod vet;
mod walk;

pub use choices::Choices;
pub use extract::extract;
pub use findings::Findings;
pub use operations::{Bundle, inspect, push};
pub use reference::{Reference, object_name};
