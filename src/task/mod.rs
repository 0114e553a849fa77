//! The program in each of terraform-operator's task pods.
//!
//! The operator starts four pods for a generation, and a new generation does not wait for those of the
//! last. So the first pod does all of the work, while it holds a lock on the object's volume, and the
//! others only repeat its result. Start at `pod`. `run` plans and applies, in a `workspace`.

mod object;
mod pod;
mod process;
mod results;
mod run;
mod spec;
mod workspace;

pub use pod::run;
