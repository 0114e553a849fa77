//! Decides for one stage. Each step first names the stage's state (`state.rs`), and then decides
//! what to do in that state (`decide.rs`).

mod approvals;
mod approved_apply;
mod blockers;
mod decide;
mod destroy;
mod failures;
mod gate;
mod history;
mod imports;
mod inputs;
mod leaving;
mod moves;
mod object;
mod observing;
mod origin;
mod plan_text;
mod policy;
mod progress;
mod replacement;
mod report;
mod review;
mod runs;
mod state;
mod view;
mod wanted;
mod wrapper;

pub use approvals::previewed_id;
pub use approved_apply::{apply_result, follow_apply};
pub use blockers::blocked_by;
pub use decide::decide;
pub use failures::{missing_prerequisite, runner_problem};
pub use gate::{is_unjudged, judge};
pub use history::note_results;
pub use imports::{imports_for, is_for_stage};
pub use leaving::classify_leaving;
pub use moves::{mistaken_identity, unaccepted_move};
pub use origin::history_of_new_inputs;
pub use plan_text::plan_summary;
pub use policy::deletion_policy;
pub use progress::StageDecision;
pub use report::{MAX_REPORT_BYTES, ReportBuilder, report_name, reported_stages};
pub use state::StageState;
pub use view::StageView;
pub use wanted::{Comparison, compare, reconcile_wanted};
