//! Decides which claims move next. The state of a rollout is in their records, so it outlasts a
//! restart.

use std::borrow::Cow;

use serde_json::json;

use crate::api::{ClaimRecord, ClaimRecordSpec, Move, Standing, labels};
use crate::blueprint::Limits;
use crate::catalog::{ClaimReport, Halts, is_moving_back};
use crate::objects::{ClaimPhase, Kind, Write};

/// The most writes in one round. It limits memory, and the moves made before a revert or a halt is
/// noticed.
const MAX_WRITES: usize = 500;

/// A Composition's claims.
pub struct Fleet<'f> {
    pub(super) newest: &'f str,
    pub(super) limits: Limits,
    pub(super) members: Vec<Member<'f>>,
}

/// One claim of a [`Fleet`].
pub(super) struct Member<'f> {
    stored: &'f ClaimRecord,
    /// The record's spec, with this round's changes.
    pub spec: Cow<'f, ClaimRecordSpec>,
    /// `None` until the claim is reconciled under this generation of the Composition.
    pub report: Option<&'f ClaimReport>,
}

impl<'f> Fleet<'f> {
    /// Makes a fleet from the Composition's records, each with its report for the current generation.
    pub fn new(
        newest: &'f str,
        limits: Limits,
        records: impl Iterator<Item = (&'f ClaimRecord, Option<&'f ClaimReport>)>,
    ) -> Self {
        let present = records.filter(|(record, report)| match record.spec.standing {
            Standing::Claimed => true,
            // Its claim is back, and may need a move before it can take the record over.
            Standing::Orphaned => report.is_some(),
            Standing::Retained | Standing::Deleting => false,
        });
        let mut members: Vec<_> = present
            .map(|(stored, report)| Member {
                stored,
                spec: Cow::Borrowed(&stored.spec),
                report,
            })
            .collect();
        // Claims that are moving go first, so that a correction is tried on those that need it.
        members.sort_by_key(|member| {
            let (spec, claim) = (&member.stored.spec, &member.stored.spec.claim);
            (spec.r#move.is_none(), &claim.namespace, &claim.name)
        });
        Self {
            newest,
            limits,
            members,
        }
    }

    /// Ends the moves that are over, starts those that `maxInFlight` has a slot for, and returns the
    /// writes. Those that free a slot come first, so the limit holds wherever the writes stop.
    pub fn advance(&mut self) -> Vec<Write> {
        self.members.iter_mut().for_each(Member::update_move);
        let halts = self.halts();
        let in_flight = self.members.iter().filter(|it| it.holds_slot()).count();
        let mut free = self
            .limits
            .in_flight
            .of(self.members.len())
            .saturating_sub(in_flight);
        let mut started = 0;
        for member in &mut self.members {
            let Some(target) = member.next_revision(self.newest, &halts) else {
                continue;
            };
            if started == MAX_WRITES {
                break;
            }
            if is_moving_back(&member.spec, target) || member.was_already_stuck() {
                member.start_move(target, true);
            } else if member.holds_slot() {
                member.start_move(target, false);
            } else if free > 0 {
                free -= 1;
                member.start_move(target, false);
            } else {
                continue;
            }
            started += 1;
        }
        let mut changed: Vec<_> = self
            .members
            .iter_mut()
            .filter(|it| it.is_changed())
            .collect();
        changed.sort_by_key(|member| member.holds_slot());
        for later in changed.drain(MAX_WRITES.min(changed.len())..) {
            later.spec = Cow::Borrowed(&later.stored.spec);
        }
        changed.into_iter().map(|member| member.write()).collect()
    }

    /// Returns the revisions whose rollout has halted.
    pub(super) fn halts(&self) -> Halts {
        Halts::of(self.limits, self.members.iter().map(|it| &*it.spec))
    }
}

impl<'f> Member<'f> {
    /// Returns the revision that the claim is on.
    pub fn revision(&self) -> Option<&str> {
        let seen = self.report.map(|report| report.revision.as_str());
        self.spec.revision.as_deref().or(seen)
    }

    /// Returns the claim's phase, or `None` until it is reconciled on the revision in its record.
    pub fn phase(&self) -> Option<ClaimPhase> {
        let report = self.report?;
        (self.revision() == Some(&report.revision)).then_some(report.phase)
    }

    /// Returns the revision that the claim should be on, or `None` if its pin is not known.
    pub fn target(&self, newest: &'f str) -> Option<&'f str> {
        let pin = self.report?.pin.as_ref().ok()?;
        Some(pin.as_deref().unwrap_or(newest))
    }

    /// Returns the claim's target, if the claim is on another revision and may be moved.
    fn next_revision(&self, newest: &'f str, halts: &Halts) -> Option<&'f str> {
        let may_move = !matches!(self.phase()?, ClaimPhase::Paused | ClaimPhase::Deleting);
        let pin = self.report?.pin.as_ref().ok()?.as_deref();
        let destination = halts.destination(Some(&self.spec), pin, newest);
        let target = pin.unwrap_or(newest);
        (may_move && target == destination && self.revision() != Some(target)).then_some(target)
    }

    /// Ends the claim's move if it is ready, or marks the move as failed.
    fn update_move(&mut self) {
        let (Some(phase), Some(under_way)) = (self.phase(), &self.spec.r#move) else {
            return;
        };
        if phase.is_ready() || (phase.is_failed() && under_way.excused) {
            self.spec.to_mut().r#move = None;
        } else if phase.is_failed()
            && let Some(under_way) = &mut self.spec.to_mut().r#move
        {
            under_way.failed = true;
        }
    }

    /// Returns whether the claim may be running. One with no report yet is assumed to be.
    pub fn is_busy(&self) -> bool {
        matches!(self.phase(), None | Some(ClaimPhase::Progressing))
    }

    /// Returns whether the claim counts toward `maxInFlight`.
    fn holds_slot(&self) -> bool {
        self.spec.r#move.as_ref().is_some_and(|it| !it.excused) && self.is_busy()
    }

    /// Returns whether the claim was failing or awaiting approval before a rollout reached it. Such
    /// a claim moves without a slot. Trouble that a rollout or an unusable revision caused does not
    /// count, or the next revision would reach all of those claims at once.
    fn was_already_stuck(&self) -> bool {
        match &self.spec.r#move {
            Some(under_way) => under_way.excused,
            None => self.report.is_some_and(|report| {
                let is_stuck =
                    report.phase.is_failed() || report.phase == ClaimPhase::AwaitingApproval;
                is_stuck && !report.is_revision_unusable
            }),
        }
    }

    fn start_move(&mut self, target: &str, excused: bool) {
        let spec = self.spec.to_mut();
        let left = spec.revision.replace(target.to_owned());
        let from = spec.r#move.take().map(|earlier| earlier.from).or(left);
        spec.r#move = from.map(|from| Move {
            from,
            failed: false,
            excused,
        });
    }

    fn is_changed(&self) -> bool {
        matches!(&self.spec, Cow::Owned(spec) if *spec != self.stored.spec)
    }

    fn write(&self) -> Write {
        let labels = json!({labels::COMPOSITION: self.spec.composition});
        let body = json!({"metadata": {"labels": labels}, "spec": self.spec});
        Write::replace(Kind::ClaimRecord, &self.stored.metadata, body)
    }
}
