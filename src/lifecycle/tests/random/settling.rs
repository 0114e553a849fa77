//! Checks that once the faults stop, a claim reaches the right end state and causes no more writes.

use std::collections::BTreeSet;

use k8s_openapi::jiff::SignedDuration;
use serde_json::Value;

use super::engine_steps::inputs_key;
use super::history::{ClaimEdit, CompositionEdit};
use super::oracle::{CONNECTION_SECRET, part_of};
use super::simulation::{MAX_ROUNDS, PAUSED, Simulation};
use crate::api::labels::STATE_MOVED;
use crate::lifecycle::tests::engine::{Resource, is_deleting};
use crate::lifecycle::tests::engine_driver::outputs_key;
use crate::lifecycle::tests::world::{claim_key, identity};
use crate::objects::{Key, Kind};

/// How long the claim may make no progress. The controller's longest wait is one hour.
const MAX_IDLE_MINUTES: usize = 70;

/// Returns the key of the claim's record.
fn record_key() -> Key {
    Kind::ClaimRecord.key("", identity().id())
}

impl Simulation {
    /// Stops the faults, and plays rounds until the end state is right. People only remove what
    /// blocks the claim, and approve the plans that it shows.
    pub fn settle(&mut self) {
        self.write_faults.clear();
        self.watches.lag = None;
        (
            self.world.engine.cloud.failing_plans,
            self.world.engine.cloud.failing_applies,
        ) = (0, 0);
        if self.claim()["metadata"]["annotations"][PAUSED].is_string() {
            self.edit_claim(&ClaimEdit::Pause(false));
        }
        if self.latest.broken {
            self.edit_composition(&CompositionEdit::Break(false));
        }
        let mut idle_minutes = 0;
        for _ in 0..MAX_ROUNDS {
            let has_written = self.round(usize::MAX, 5, true);
            if self.violation.is_some() {
                return;
            } else if has_written {
                continue;
            }
            let Some(problem) = self.end_state_problem() else {
                if !self.claim().is_null() {
                    self.oracle.record_settled(&self.latest);
                }
                return;
            };
            if self.is_stranded() {
                self.edit_claim(&ClaimEdit::Retain(true));
            }
            if self.was_retained_too_late() {
                self.world.edit(&record_key(), |record| {
                    record["metadata"]["annotations"][STATE_MOVED] = "true".into();
                });
            }
            idle_minutes += 1;
            if idle_minutes > MAX_IDLE_MINUTES {
                return self.violation(format!("settling: it stops where {problem}"));
            }
            self.world.now += SignedDuration::from_mins(1);
        }
        self.violation("settling: it never stops".to_owned());
    }

    /// Returns whether the claim is stalled on a part that it cannot destroy. A part that is
    /// dropped, then wanted or retained, and then dropped again may have lost its object in
    /// between, with nothing left to render it from. Retaining the claim must end that stall.
    fn is_stranded(&self) -> bool {
        let wanted = self.served.parts(&self.spec);
        self.claim()["status"]["conditions"][0]["reason"] == "CannotDestroy"
            && (self.oracle.deleted.iter())
                .any(|(part, was_missed)| *was_missed && !wanted.contains(part))
    }

    /// Returns whether the claim is stalled on a part that was retained too late to stop its
    /// destroy. People believe that the part was kept, so it must not be created again silently.
    fn was_retained_too_late(&self) -> bool {
        let wanted = self.served.parts(&self.spec);
        self.claim()["status"]["conditions"][0]["reason"] == "StateMissing"
            && (self.oracle.retained_late.iter()).any(|part| {
                wanted.contains(part) && self.world.engine.cloud.resource(part).is_none()
            })
    }

    /// Checks that every stage is checked for drift once its interval has passed, and that this costs
    /// at most two writes each, even if the controller restarts before each step. After that, restarts
    /// must cause no write at all.
    pub fn check_idle(&mut self) {
        let before = self.writes;
        self.world.now += SignedDuration::from_mins(61);
        let start = self.world.now;
        let play = |simulation: &mut Self, rounds| {
            for _ in 0..rounds {
                simulation.restart();
                simulation.round(usize::MAX, 1, false);
            }
            simulation.writes
        };
        let after = play(self, 6);
        let stages = self.claim()["status"]["claimform"]["stages"].clone();
        let mut stages = stages.as_array().cloned().unwrap_or_default();
        stages.retain(|stage| stage["phase"] == "Ready");
        let is_checked = |stage: &Value| {
            let checked_at = stage["lastCheckedAt"].as_str();
            checked_at.and_then(|it| it.parse().ok()) >= Some(start)
        };
        if !stages.iter().all(is_checked) {
            self.violation("settling: a drift check is missed".to_owned());
        } else if after - before > 2 * stages.len() || play(self, 2) != after {
            self.violation("settling: it writes at rest".to_owned());
        }
    }

    /// Returns the first difference between the current state and the right end state, if any.
    fn end_state_problem(&mut self) -> Option<String> {
        let claim = self.claim();
        let ready = &claim["status"]["conditions"][0];
        let is_ready = ready["reason"] == "Ready"
            && ready["observedGeneration"] == claim["metadata"]["generation"];
        let wanted = match claim {
            Value::Null => Vec::new(),
            _ if is_deleting(claim) || !is_ready => return Some(format!("the claim says {ready}")),
            _ if let Some(problem) = self.readiness_problem() => return Some(problem),
            _ => self.served.parts(&self.spec),
        };
        if let Some(part) = wanted.iter().find(|part| self.objects_of(part) != 1) {
            return Some(format!("{part} has no object"));
        }
        let record = record_key();
        let mut needed = BTreeSet::new();
        if !claim.is_null() {
            needed.extend([claim_key(), record.clone()]);
            let connection = Kind::Secret.key("shop", CONNECTION_SECRET);
            needed.extend(self.served.connected().and(Some(connection)));
        }
        if self.oracle.retention_was_asked {
            needed.insert(record.clone());
        }
        for (key, object) in &self.world.objects {
            if part_of(object).is_some_and(|part| wanted.contains(&part)) {
                if object["spec"]["remediation"].is_object() {
                    return Some(format!("{key} is left with an approved apply"));
                }
                needed.extend([key.clone(), outputs_key(key)]);
                needed.extend(inputs_key(object));
            }
        }
        // Sources go with their package, and approvals with their claim.
        let may_stay = |key: &Key| {
            key.kind == Kind::Source || (key.kind == Kind::PlanApproval && !claim.is_null())
        };
        let mut keys = self.world.objects.keys();
        if let Some(key) = keys.find(|key| !needed.contains(key) && !may_stay(key)) {
            return Some(format!("{key} is left over"));
        }

        let record = self.world.objects.get(&record).unwrap_or(&Value::Null);
        let recorded = record["spec"]["stages"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        let mut is_any_kept = false;
        for (object, state) in &self.world.engine.cloud.states {
            let Some(part) = state.resource.as_ref().map(Resource::part) else {
                continue;
            };
            if !recorded.iter().any(|stage| stage["object"] == **object) {
                return Some(format!("{part} exists, and no record says so"));
            }
            is_any_kept |= !wanted.contains(&part);
            if is_any_kept && !self.oracle.retention_was_asked {
                return Some(format!("{part} is left behind, which nobody asked for"));
            }
        }
        if is_any_kept {
            self.reach("a retained resource");
        }
        None
    }
}
