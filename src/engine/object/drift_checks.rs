//! Says when a `Terraform` object is next to be checked for drift, and whether it takes up one of the
//! engine's workers now.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::terraform::Terraform;
use crate::api::labels;
use crate::base::identity::hash;
use crate::engine::history::{CheckRequest, Moment, RunHistory};
use crate::engine::run_state::{Activity, LastApply, RunState};
use crate::engine::run_under_way::RunUnderWay;

/// The engine forgets a request whose runner it could not start, so that is made again after this long.
const REPEAT_REQUEST_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// A run that has shown no progress for this long no longer counts as one.
const MAX_RUN: SignedDuration = SignedDuration::from_hours(1);

impl Terraform {
    /// Returns when its next drift check is due, unless the engine is running it or is going to.
    ///
    /// Each object is early by its own share of a tenth of the interval. Objects that were created
    /// together so move apart, and each is asked before any timer of the engine's would fire.
    pub fn check_due_at(&self) -> Option<Timestamp> {
        if self.is_queued_or_running() || self.is_retried {
            return None;
        }
        let interval = self.interval();
        if self.open_check.is_some() {
            let delay = interval.min(REPEAT_REQUEST_AFTER);
            return self
                .open_check
                .max(self.planned_at)?
                .checked_add(delay)
                .ok();
        }
        let name = hash(&[self.meta.name.as_deref().unwrap_or_default()]);
        let share = (name.bytes()).fold(0, |sum, byte| (sum * 31 + i32::from(byte)) % 10_000);
        let early = interval / 100_000 * (share + 1);
        let since = self.checked_at.max(self.planned_at)?;
        since.checked_add(interval - early).ok()
    }

    /// Returns its history with a request for a drift check, to be given with `Command::Run`.
    pub fn with_check(&self, mut history: RunHistory, now: Timestamp) -> RunHistory {
        history.end_waits();
        history.check = Some(CheckRequest {
            at: Moment::of(now),
            after: self.checked_at.map(Moment::of),
        });
        history
    }

    fn is_queued_or_running(&self) -> bool {
        !self.suspended
            && (self.run_requested
                || !self.is_observed
                || self.last_apply == LastApply::Running
                || self.run_under_way.is_some_and(|it| !it.is_dropped))
    }

    /// Returns what it has the engine doing, or waiting to do.
    pub fn activity(&self) -> Activity {
        if !self.is_queued_or_running() || self.run_state == RunState::NoSource {
            return Activity::Idle;
        }
        let since = self.open_check.max(self.changed_at()).unwrap_or_default();
        let until = self.run_under_way.and_then(RunUnderWay::pod_due_at);
        let until = until.unwrap_or(since.saturating_add(MAX_RUN).unwrap_or(since));
        if self.open_check.is_some() && !self.is_retried && !self.is_deleting() {
            Activity::Checking { until }
        } else {
            Activity::Running { until }
        }
    }

    /// Returns whether the engine still starts its periodic runs, because its interval has not been
    /// moved out of its spec.
    pub fn has_engine_timer(&self) -> bool {
        labels::annotation(&self.meta, labels::INTERVAL).is_none()
    }
}
