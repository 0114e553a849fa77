//! How far the runs of a stage's object have come, in terms that fit any engine.

use k8s_openapi::jiff::Timestamp;

use super::failure::RunError;
use crate::api::StateLock;

/// The state of the runs with the object's present spec.
#[derive(Clone, Debug, PartialEq)]
pub enum RunState {
    Planning,
    /// A plan waits for approval. Once its run has ended, `has_outputs` says whether the outputs of
    /// the unchanged state are in their Secret.
    PlanReady {
        has_outputs: Option<bool>,
    },
    Applying,
    /// The spec is applied or needed no change, and any outputs are in their Secret.
    Applied {
        has_outputs: bool,
    },
    /// A run has ended without planning this spec, and no other is due until the interval is over.
    NeedsReplan,
    Failed {
        error: Box<RunError>,
        in_apply: bool,
    },
    Locked {
        lock: Box<StateLock>,
    },
    /// The source is gone or empty. Unlike a failure, this ends without another run.
    NoSource,
}

impl RunState {
    /// Returns whether a plan waits for approval.
    pub fn is_plan_ready(&self) -> bool {
        matches!(self, Self::PlanReady { .. })
    }

    /// Returns whether the state has outputs, once a run has ended and has written them.
    pub fn has_outputs(&self) -> Option<bool> {
        match *self {
            Self::Applied { has_outputs } => Some(has_outputs),
            Self::PlanReady { has_outputs } => has_outputs,
            _ => None,
        }
    }

    /// Returns the lock that has stopped the last run, if one has.
    pub fn lock(&self) -> Option<&StateLock> {
        match self {
            Self::Locked { lock } => Some(lock),
            _ => None,
        }
    }
}

/// Whether an object's last apply is running, or may have ended without saving its state.
#[derive(Clone, Debug, PartialEq)]
pub enum LastApply {
    /// There has been none, or it saved its state, whether it succeeded or failed.
    Ended,
    /// The runner has loaded the saved plan, and is applying it.
    Running,
    /// It was killed, or could not save its state. The id tells one such apply from the next.
    Interrupted { id: String },
}

impl LastApply {
    /// Returns the apply's id if it was interrupted.
    pub fn interruption(&self) -> Option<&str> {
        match self {
            Self::Interrupted { id } => Some(id),
            Self::Ended | Self::Running => None,
        }
    }
}

/// Whether an object takes up one of the engine's workers, or waits for one. A run counts only `until` it
/// seems stuck, so that runs which will never end cannot stop all drift checks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Idle,
    /// It does so for a drift check.
    Checking {
        until: Timestamp,
    },
    /// It does so for any other run.
    Running {
        until: Timestamp,
    },
}
