//! A run that has not ended, and what may keep it from doing so.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

/// How long a pod may take to start before the claim says so. It may only be waiting for an
/// autoscaler's new node, or for a large image.
pub const PATIENCE_WHILE_STARTING: SignedDuration = SignedDuration::from_mins(3);

/// Why a run cannot start or finish. It is shown once it has lasted for `patience`.
#[derive(Clone, Debug, PartialEq)]
pub struct RunnerProblem {
    pub since: Timestamp,
    pub patience: SignedDuration,
    /// The cause and the remedy.
    pub message: String,
}

/// A run that the engine has begun and not ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RunUnderWay {
    /// When it last reported progress.
    pub(super) since: Timestamp,
    pub(super) has_had_a_pod: bool,
    /// The engine has given it up, and will not start it again unasked.
    pub(super) is_dropped: bool,
}

impl RunUnderWay {
    /// Returns the time after which its pod is overdue, unless it has had one.
    pub(super) fn pod_due_at(self) -> Option<Timestamp> {
        let due = self.since.checked_add(PATIENCE_WHILE_STARTING).ok();
        due.filter(|_| !self.has_had_a_pod)
    }
}
