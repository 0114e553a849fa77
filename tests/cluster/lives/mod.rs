//! Takes claims through their lives, in the same way on every engine.
//!
//! This module is included once for each engine, and a test gets the engine that the module is named
//! after. So a test here says only what users can see, and little of the engine's objects.

mod changes;
pub mod deletion;
mod gate;
mod interruptions;
pub mod postgres;
