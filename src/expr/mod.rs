//! The three expression languages: Jinja ([`Template`]), CEL ([`Cel`]) and JSONPath ([`JsonPath`]).
//!
//! Each is compiled once, knows which paths it may [`Read`], and is evaluated within limits on work
//! and memory.

mod analysis;
mod cel;
mod claim_budget;
mod jinja;
mod jsonpath;
mod parsing;
mod read;
mod shape;

pub use self::cel::{Cel, Token};
pub use analysis::{Analysis, Mention};
pub use claim_budget::ClaimBudget;
pub use jinja::{MAX_VALUE_BYTES, Names, Template, as_text};
pub use jsonpath::JsonPath;
pub use read::{Read, Step};
pub use shape::{Shape, Shapes};
