//! CEL, which is used for conditions in a Composition and for the validation rules of a CRD.
//!
//! Compiling an expression parses it, finds what it reads and calls, and inserts calls that charge
//! a work budget, because the `cel` crate has no cost limit. `budget.rs` describes that budget.

mod analysis;
mod budget;
mod conversion;
mod environment;
mod evaluate;
mod expression;
mod functions;
mod meter;
mod outline;
mod re2;
mod rule;
#[cfg(test)]
mod tests;
mod tokens;

pub use expression::Cel;
pub use tokens::Token;
