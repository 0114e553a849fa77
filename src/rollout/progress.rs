//! Reports a rollout in its Composition's status: the counts of claims, and the `RolledOut` condition.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::fleet::{Fleet, Member};
use crate::api::{ClaimCounts, Composition, CompositionStatus};
use crate::catalog::{PROGRESSING, ROLLED_OUT, current_rollout_condition, has_failed_to_move};
use crate::objects::{ClaimPhase, ConditionBuilder, Kind, Write, shortened};

const HALTED: &str = "Halted";
const COMPLETE: &str = "Complete";
/// The most claims that a message names.
const MAX_NAMED: usize = 5;

/// Returns whether the status says that the rollout has halted.
pub fn is_halted(status: &CompositionStatus) -> bool {
    let mut conditions = status.conditions.iter();
    conditions.any(|it| it.type_ == ROLLED_OUT && it.reason == HALTED)
}

/// How soon a change to the status should be written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Urgency {
    /// The condition's reason has changed.
    Now,
    /// Only numbers and names have changed.
    Routine,
}

impl Fleet<'_> {
    /// Returns the write of the Composition's status, unless that is up to date. It also returns
    /// `None` until every claim has a report, so that a restart writes nothing.
    pub fn status_write(
        &self,
        composition: &Composition,
        now: Timestamp,
    ) -> Option<(Write, Urgency)> {
        let shown = current_rollout_condition(composition)?;
        if self.members.iter().any(|member| member.report.is_none()) {
            return None;
        }
        let (reason, message) = self.summary(shown.reason == COMPLETE);
        let earlier = composition.status.as_ref()?;
        let builder = ConditionBuilder {
            earlier: &earlier.conditions,
            generation: composition.metadata.generation?,
            now,
        };
        let mut status = earlier.clone();
        status.claims = Some(self.counts());
        let condition = status
            .conditions
            .iter_mut()
            .find(|it| it.type_ == ROLLED_OUT)?;
        *condition =
            builder.condition(ROLLED_OUT, reason == COMPLETE, reason, &shortened(&message));
        let urgency = if shown.reason == reason {
            Urgency::Routine
        } else {
            Urgency::Now
        };
        let write = || Write::status(Kind::Composition, &composition.metadata, json!(status));
        (status != *earlier).then(|| (write(), urgency))
    }

    /// Counts the claims for the Composition's status.
    pub(super) fn counts(&self) -> ClaimCounts {
        let count = |holds: &dyn Fn(&Member) -> bool| {
            let found = self.members.iter().filter(|member| holds(member)).count();
            i32::try_from(found).unwrap_or(i32::MAX)
        };
        ClaimCounts {
            total: count(&|_| true),
            updated: count(&|member| self.is_updated(member)),
            ready: count(&|member| member.phase().is_some_and(ClaimPhase::is_ready)),
            failed: count(&|member| member.phase().is_some_and(ClaimPhase::is_failed)),
            waiting: Some(count(&|member| {
                member.report.is_some_and(|it| it.is_waiting)
            })),
        }
    }

    fn is_updated(&self, member: &Member) -> bool {
        let target = member.target(self.newest);
        target.is_some() && target == member.revision()
    }

    /// Returns the reason and the message of `RolledOut`. Once a rollout `was_complete`, claims that
    /// are created or edited do not reopen it.
    pub(super) fn summary(&self, was_complete: bool) -> (&'static str, String) {
        let staying = || {
            self.members
                .iter()
                .filter(|it| it.phase() != Some(ClaimPhase::Deleting))
        };
        let is_wanted =
            |revision: &&String| staying().any(|it| it.target(self.newest) == Some(revision));
        if let Some(revision) = self.halts().revisions().find(is_wanted) {
            let failed = self
                .members
                .iter()
                .filter(|it| has_failed_to_move(&it.spec) && it.revision() == Some(revision));
            let message = format!(
                "no more claims move to {revision}, since it failed on {}; revert or \
                 correct the Composition, or raise rollout.maxFailures",
                list(failed.map(name).collect())
            );
            return (HALTED, message);
        }
        let is_unfinished = |member: &&Member| {
            let is_busy = member.is_busy() && !was_complete;
            !self.is_updated(member) || member.spec.r#move.is_some() || is_busy
        };
        let unfinished: Vec<_> = staying().filter(is_unfinished).collect();
        let blocked: Vec<_> = unfinished
            .iter()
            .filter_map(|member| Some(format!("{} ({})", name(member), self.blocked_by(member)?)))
            .collect();
        match unfinished.len() {
            0 => (
                COMPLETE,
                format!("every claim is on {} or on its pin", self.newest),
            ),
            left if left == blocked.len() => ("Blocked", format!("waiting for {}", list(blocked))),
            left => (
                PROGRESSING,
                format!("claims still to finish: {left} of {}", self.members.len()),
            ),
        }
    }

    /// Returns why the claim will not finish unless a person acts.
    fn blocked_by<'m>(&self, member: &'m Member) -> Option<&'m str> {
        match (&member.report?.pin, member.phase()?) {
            (Err(cause), _) => Some(cause),
            (_, ClaimPhase::Paused) => Some("paused"),
            _ if !self.is_updated(member) => None,
            (_, ClaimPhase::AwaitingApproval) => Some("its plan needs approval"),
            _ => has_failed_to_move(&member.spec).then_some("failed on its new revision"),
        }
    }
}

fn name(member: &Member) -> String {
    member.spec.claim.key().path()
}

fn list(mut items: Vec<String>) -> String {
    items.sort();
    let more = items.len().saturating_sub(MAX_NAMED);
    items.truncate(MAX_NAMED);
    match more {
        0 => items.join(", "),
        _ => format!("{} and {more} more", items.join(", ")),
    }
}
