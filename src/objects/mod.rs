//! What every reconciler shares: the keys of Kubernetes objects, writes to them, their conditions
//! and their Events. Nothing here does I/O.

mod conditions;
mod event;
mod key;
mod readiness;
mod write;

pub use conditions::{ConditionBuilder, cut, shortened};
pub use event::Event;
pub use key::{Key, Kind};
pub use readiness::{ClaimPhase, Health, Readiness};
pub use write::{
    Refusal, Verb, Versions, Write, WriteError, has_labels_and_annotations,
    is_namespace_terminating,
};
