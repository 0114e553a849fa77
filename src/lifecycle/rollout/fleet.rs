//! Which claims move next. All that must outlast a restart is in their records.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::offers::Sighting;
use crate::api::{ClaimRecord, ClaimRecordSpec, Move, Standing};
use crate::blueprint::Limits;
use crate::lifecycle::{Kind, Outlook, Write};

/// Bounds the writes held in memory, and those made before a revert or a halt is noticed.
const MOST_WRITES: usize = 500;

/// A Composition's claims.
pub struct Fleet<'f> {
    pub(super) newest: &'f str,
    pub(super) limits: Limits,
    pub(super) members: Vec<Member<'f>>,
}

pub(super) struct Member<'f> {
    stored: &'f ClaimRecord,
    /// The record as it is to be.
    pub spec: Cow<'f, ClaimRecordSpec>,
    /// Nothing until the claim is reconciled under this generation of the Composition.
    pub sighting: Option<&'f Sighting>,
}

/// Whether the record counts toward halting the rollout of its revision.
pub fn has_failed_to_move(record: &ClaimRecordSpec) -> bool {
    record.standing == Standing::Claimed && record.r#move.as_ref().is_some_and(|it| it.failed)
}

/// If the rollout of `revision` has halted, where most of the claims that failed on it came from.
pub(super) fn last_good<'r>(
    revision: &str,
    limits: Limits,
    records: &'r [Arc<ClaimRecord>],
) -> Option<&'r str> {
    let failed = (records.iter().map(|record| &record.spec))
        .filter(|record| has_failed_to_move(record))
        .filter(|record| record.revision.as_deref() == Some(revision));
    let origins = tally(failed.filter_map(|record| Some(record.r#move.as_ref()?.from.as_str())));
    let is_halted = origins.values().sum::<usize>() >= limits.failures;
    let (commonest, _) = origins.into_iter().max_by_key(|(_, count)| *count)?;
    is_halted.then_some(commonest)
}

fn tally<'n>(names: impl Iterator<Item = &'n str>) -> BTreeMap<&'n str, usize> {
    let mut counts = BTreeMap::new();
    for name in names {
        *counts.entry(name).or_default() += 1;
    }
    counts
}

impl<'f> Fleet<'f> {
    /// Takes each record of the Composition, and its sighting under the current generation.
    pub fn new(
        newest: &'f str,
        limits: Limits,
        records: impl Iterator<Item = (&'f ClaimRecord, Option<&'f Sighting>)>,
    ) -> Self {
        let present = records.filter(|(record, sighting)| match record.spec.standing {
            Standing::Claimed => true,
            // Its claim is back, and may need a move before it can take the record over.
            Standing::Orphaned => sighting.is_some(),
            Standing::Retained => false,
        });
        let mut members: Vec<_> = present
            .map(|(stored, sighting)| Member {
                stored,
                spec: Cow::Borrowed(&stored.spec),
                sighting,
            })
            .collect();
        // Claims in mid-move go first, so that a correction is tried on those that need it.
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

    /// Ends the moves that are over, and starts those that there is room for. A slot is freed
    /// before it is taken, so the writes may stop anywhere.
    pub fn advance(&mut self) -> Vec<Write> {
        self.members.iter_mut().for_each(Member::judge_move);
        let halted = self.halted();
        let in_flight = self.members.iter().filter(|it| it.holds_slot()).count();
        let mut free = (self.limits.in_flight.of(self.members.len())).saturating_sub(in_flight);
        let mut started = 0;
        for member in &mut self.members {
            let Some(target) = member.destination(self.newest) else {
                continue;
            };
            if started == MOST_WRITES {
                break;
            } else if member.is_returning_to(target) {
                member.start_move(target, true);
            } else if halted.contains(target) {
                continue;
            } else if member.was_unwell() {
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
        let mut changed: Vec<_> = (self.members.iter_mut())
            .filter(
                |member| matches!(&member.spec, Cow::Owned(spec) if *spec != member.stored.spec),
            )
            .collect();
        changed.sort_by_key(|member| member.holds_slot());
        for later in changed.drain(MOST_WRITES.min(changed.len())..) {
            later.spec = Cow::Borrowed(&later.stored.spec);
        }
        changed.into_iter().map(|member| member.write()).collect()
    }

    /// The revisions that no more claims may move to.
    pub(super) fn halted(&self) -> BTreeSet<String> {
        let failed = (self.members.iter()).filter(|member| has_failed_to_move(&member.spec));
        (tally(failed.filter_map(Member::revision)).into_iter())
            .filter(|(_, failures)| *failures >= self.limits.failures)
            .map(|(revision, _)| revision.to_owned())
            .collect()
    }
}

impl<'f> Member<'f> {
    pub fn revision(&self) -> Option<&str> {
        let seen = self.sighting.map(|sighting| sighting.revision.as_str());
        self.spec.revision.as_deref().or(seen)
    }

    /// Nothing until it has been seen on the revision that its record names.
    pub fn outlook(&self) -> Option<Outlook> {
        let sighting = self.sighting?;
        (self.revision() == Some(&sighting.revision)).then_some(sighting.outlook)
    }

    /// Nothing if that cannot be told.
    pub fn target(&self, newest: &'f str) -> Option<&'f str> {
        let pin = self.sighting?.pin.as_ref().ok()?;
        Some(pin.as_deref().unwrap_or(newest))
    }

    /// Its target, if it is elsewhere and may be moved.
    fn destination(&self, newest: &'f str) -> Option<&'f str> {
        let may_move = !matches!(self.outlook()?, Outlook::Paused | Outlook::Deleting);
        (self.target(newest)).filter(|target| may_move && self.revision() != Some(target))
    }

    fn judge_move(&mut self) {
        let has_ended = matches!(self.outlook(), Some(Outlook::Ready | Outlook::Failed));
        if self.spec.r#move.is_none() || !has_ended {
            return;
        }
        match (self.outlook(), &mut self.spec.to_mut().r#move) {
            (Some(Outlook::Ready), _)
            | (Some(Outlook::Failed), Some(Move { excused: true, .. })) => {
                self.spec.to_mut().r#move = None;
            }
            (Some(Outlook::Failed), Some(under_way)) => under_way.failed = true,
            _ => {}
        }
    }

    /// A mover that has not been heard from may be at work.
    fn holds_slot(&self) -> bool {
        self.spec.r#move.as_ref().is_some_and(|it| !it.excused)
            && matches!(self.outlook(), None | Some(Outlook::Working))
    }

    fn is_returning_to(&self, target: &str) -> bool {
        (self.spec.r#move.as_ref()).is_some_and(|under_way| under_way.from == target)
    }

    /// Whether it was failing or awaiting approval before any rollout came to it. Trouble that a
    /// rollout caused excuses nothing, or the next revision would reach such claims all at once.
    /// Nor does a revision that cannot run, which fails all of its claims alike.
    fn was_unwell(&self) -> bool {
        match &self.spec.r#move {
            Some(under_way) => under_way.excused,
            None => self.sighting.is_some_and(|sighting| {
                matches!(
                    sighting.outlook,
                    Outlook::Failed | Outlook::AwaitingApproval
                ) && !sighting.stranded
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

    fn write(&self) -> Write {
        let body = json!({"spec": self.spec});
        Write::replace(Kind::ClaimRecord, &self.stored.metadata, body)
    }
}
