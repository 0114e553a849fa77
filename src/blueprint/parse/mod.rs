//! Parses each field of a Composition, and checks what can be checked about that field alone.

mod code;
mod composition;
mod connection;
mod declarations;
mod names;
mod parser;
mod providers;
mod reads;
mod rollout;
mod stage;
mod status;

pub use code::{CodeByStage, find_code};
pub use composition::{ParsedComposition, parse_composition};
pub use declarations::{Declarations, METADATA_FIELDS, PLAN_FIELDS};
pub use parser::{DeferredChecks, Parser};
