//! What the lifecycle can ask of a stage's object, other than to take new inputs.

use super::history::{ApprovedApply, RunHistory};

/// One request to the engine. Each is a single conditional write, and one that has a
/// [`RunHistory`] saves it in that same write.
#[derive(Clone)]
pub enum Command {
    /// Starts a run now, which drops any pending plan.
    Run(RunHistory),
    /// Only saves the history.
    SaveHistory(RunHistory),
    /// Applies exactly the saved plan, once, even if claimform never returns.
    ApplyPlan(RunHistory, ApprovedApply),
    /// Goes back to applying nothing after [`Self::ApplyPlan`]. It plans again, unless the apply has
    /// succeeded: the object then runs nothing until it is next told to.
    EndApply(RunHistory),
    /// Stops an object that applies every plan from doing so.
    StopAutoApply,
    /// Stops all runs, until the object is next written whole.
    Suspend,
    /// Starts a run that first releases the state lock with this id, and no other.
    Unlock(String),
    /// Removes the note that the object is the first for its state.
    ClearFirstRun,
    /// Makes its plans destroy plans, which wait like any other.
    PlanDestroy(RunHistory),
    /// Stops all runs, and makes the object destroy its resources once it is deleted and resumed.
    ArmDestroy,
    /// Deletes an object that has just been armed, whatever has been written to it since.
    Destroy,
    /// Lets a deleted object that is suspended carry out its destroy.
    ResumeDestroy,
    /// Undoes [`Self::ArmDestroy`].
    CancelDestroy,
    /// Deletes an object that is not armed, unless it has changed.
    Delete,
    /// Lets a deleted object go without a run.
    Release,
}
