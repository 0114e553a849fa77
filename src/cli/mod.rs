//! The command line. Each command has a file or folder of its own, with its flags and its `run`.

mod approve;
#[cfg(feature = "internal-bench")]
pub mod bench;
mod check;
mod claims;
mod command_line;
mod completions;
mod controller;
mod crds;
mod diagnostic;
mod diff;
mod doctor;
mod failure;
mod history;
mod import;
mod init;
mod input;
mod logs;
mod move_claim;
mod outputs;
mod package;
mod parallel;
mod plan;
mod print;
mod records;
mod render;
mod replace;
mod review;
mod runtime;
mod schema;
mod site;
mod status;
mod terminal;
mod test;
mod unlock;
mod wrapper;

pub use command_line::run;
