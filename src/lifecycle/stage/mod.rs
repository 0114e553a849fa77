//! Decides for one stage. Each step first names the stage's state (`state.rs`), and then decides
//! what to do in that state (`decide.rs`).

mod approved_apply;
mod blockers;
mod decide;
mod destroy;
mod failures;
mod gate;
mod inputs;
mod leaving;
mod moves;
mod object;
mod observing;
mod plan_text;
mod policy;
mod progress;
mod replacement;
mod runs;
mod state;
mod view;
mod wanted;
mod wrapper;

pub use approved_apply::{apply_result, follow_apply};
pub use blockers::blocked_by;
pub use decide::decide;
pub use leaving::classify_leaving;
pub use moves::{mistaken_identity, unaccepted_move};
pub use progress::StageDecision;
pub use state::StageState;
pub use view::StageView;
pub use wanted::{Comparison, compare, reconcile_wanted};
