//! What a `Terraform` object's status really says.
//!
//! Its Ready condition alone misleads: it is True while a plan waits and before outputs are
//! written, and Unknown during every periodic run. Conditions are also saved ahead of the rest of
//! the status, and stamped with the newest generation even by a run that began before it.

use kube::core::DynamicObject;
use serde_json::Value;

use super::conditions::{Conditions, time};
use crate::api::StateLock;
use crate::engine::failure::RunError;
use crate::engine::mode::Approval;
use crate::engine::object::lock::read_lock;
use crate::engine::object::written::is_unedited;
use crate::engine::run_state::RunState;

impl Approval {
    /// Reads which plans a `Terraform.spec` lets apply.
    pub(super) fn of(spec: &Value) -> Self {
        match (spec["approvePlan"] == "auto", spec["remediation"].is_null()) {
            (false, _) => Self::Withheld,
            (true, true) => Self::Automatic,
            (true, false) => Self::SavedPlan,
        }
    }
}

impl RunState {
    /// Reads the state of an object's runs. `settled` is the last answer for the same generation of
    /// the same object. It stands while a periodic run is under way.
    pub(super) fn of(object: &DynamicObject, settled: Option<&Self>) -> Self {
        let status = Status::of(object);
        if status.spec["suspend"] == true && is_unedited(&object.metadata) {
            return status.after_its_apply();
        }
        let now = status.run_state();
        let in_flight = matches!(now, Self::Planning | Self::Applying);
        match settled {
            _ if !in_flight => now,
            // The plan has been repaired, and an apply may take long.
            Some(
                Self::Failed {
                    in_apply: false, ..
                }
                | Self::Locked { .. },
            ) if now == Self::Applying => now,
            Some(kept @ (Self::Applied { .. } | Self::Failed { .. } | Self::Locked { .. })) => {
                kept.clone()
            }
            _ => status.before_this_run().unwrap_or(now),
        }
    }
}

struct Status<'o> {
    spec: &'o Value,
    fields: &'o Value,
    conditions: Conditions<'o>,
}

impl<'o> Status<'o> {
    fn of(object: &'o DynamicObject) -> Self {
        Self {
            spec: &object.data["spec"],
            fields: &object.data["status"],
            conditions: Conditions::of(object),
        }
    }

    fn run_state(&self) -> RunState {
        let conditions = &self.conditions;
        let (reason, message) = (conditions.reason("Ready"), conditions.message("Ready"));
        let seen = self.at_this_generation("observedGeneration");
        let not_ready = conditions.is("Ready", "False");
        if not_ready && reason == "ArtifactFailed" && !self.has_failed() {
            RunState::NoSource
        } else if seen && not_ready && conditions.is("StateLocked", "True") {
            let id = self.fields["lock"]["pending"].as_str().unwrap_or_default();
            RunState::Locked {
                lock: Box::new(StateLock {
                    id: id.to_owned(),
                    ..read_lock(message)
                }),
            }
        } else if seen && not_ready && reason != "ReplanRequested" {
            RunState::Failed {
                error: RunError::read(message).into(),
                in_apply: reason == "TFExecApplyFailed",
            }
        } else if seen
            && self.has_health_checks()
            && !self.has_pending_plan()
            && conditions.status("HealthCheck") == "False"
        {
            RunState::Failed {
                error: RunError::read(conditions.message("HealthCheck")).into(),
                in_apply: true,
            }
        } else if !self.is_planned() {
            if seen && conditions.is("Ready", "True") {
                RunState::NeedsReplan
            } else {
                RunState::Planning
            }
        } else if self.has_pending_plan() && Approval::of(self.spec) == Approval::Withheld {
            let has_outputs = match reason {
                "TerraformOutputsWritten" => Some(true),
                "Progressing" if conditions.is("Output", "True") && self.last_plan_ended() => {
                    Some(true)
                }
                _ => self.ended_without_outputs().then_some(false),
            };
            RunState::PlanReady { has_outputs }
        } else if self.has_pending_plan() || self.awaits_health_check() {
            RunState::Applying
        } else if conditions.is("Ready", "True") && seen {
            self.finished(reason).unwrap_or(RunState::Planning)
        } else if reason == "TerraformAppliedSucceed" {
            RunState::Applying
        } else {
            RunState::Planning
        }
    }

    /// Returns the state of an object that `Command::EndApply` has suspended. Its status is still that
    /// of the apply. If that has taken a turn for the worse, only a new run can follow it up.
    fn after_its_apply(&self) -> RunState {
        let conditions = &self.conditions;
        let is_sound = conditions.status("Ready") == "True"
            && !(self.has_health_checks() && conditions.status("HealthCheck") == "False");
        let applied = self.finished(conditions.reason("Ready"));
        applied
            .filter(|_| is_sound)
            .unwrap_or(RunState::NeedsReplan)
    }

    /// Returns `Applied` if Ready's reason says that the outputs are done. Outputs that are all null
    /// leave the last Secret in place, so only the reason tells whether that is current.
    fn finished(&self, reason: &str) -> Option<RunState> {
        let has_outputs = match reason {
            "TerraformOutputsWritten" => true,
            "TerraformAppliedSucceed" => false,
            "TerraformPlannedNoChanges" if self.ended_without_outputs() => false,
            _ => return None,
        };
        Some(RunState::Applied { has_outputs })
    }

    /// Works out the result that the present run has overwritten, for when we did not see it.
    fn before_this_run(&self) -> Option<RunState> {
        if self.only_outputs_again_are_left() {
            return Some(RunState::Applied { has_outputs: true });
        }
        if self.conditions.reason("Ready") != "Progressing"
            || !self.at_this_generation("observedGeneration")
        {
            return None;
        }
        if self.has_failed() {
            let in_apply = self.conditions.is("Apply", "False");
            let message = if in_apply {
                self.conditions.message("Apply")
            } else {
                "the last run failed, and is being tried again"
            };
            return Some(RunState::Failed {
                error: RunError::read(message).into(),
                in_apply,
            });
        }
        let has_outputs = self.conditions.is("Output", "True")
            && self.conditions.reason("Output") == "TerraformOutputsWritten";
        let applied = self.at_this_generation("lastPlannedGeneration")
            && !self.has_pending_plan()
            && (!self.conditions.is("Apply", "False") || self.succeeded_after_its_apply())
            && ((has_outputs && self.last_plan_ended()) || self.ended_without_outputs());
        applied.then_some(RunState::Applied { has_outputs })
    }

    /// Returns whether the run has found nothing to change, and has only to write the outputs that
    /// an earlier one wrote for this generation, after the last apply.
    fn only_outputs_again_are_left(&self) -> bool {
        let conditions = &self.conditions;
        conditions.reason("Ready") == "TerraformPlannedNoChanges"
            && self.at_this_generation("lastPlannedGeneration")
            && !self.has_pending_plan()
            && !self.has_failed()
            && conditions.is("Output", "True")
            && conditions.reason("Output") == "TerraformOutputsWritten"
            && time(&self.fields["lastSuccessfulReconcileAt"]) >= conditions.changed_at("Apply")
    }

    /// Returns whether this generation has been planned. `Command::ApplyPlan` makes a generation
    /// whose plan is that of the one before.
    fn is_planned(&self) -> bool {
        self.at_this_generation("lastPlannedGeneration")
            || (Approval::of(self.spec) == Approval::SavedPlan
                && self.fields["lastPlannedGeneration"] == self.conditions.generation - 1)
    }

    fn at_this_generation(&self, field: &str) -> bool {
        self.fields[field] == self.conditions.generation
    }

    fn has_failed(&self) -> bool {
        self.fields["reconciliationFailures"].as_i64() > Some(0)
    }

    fn has_pending_plan(&self) -> bool {
        self.fields["plan"]["pending"]
            .as_str()
            .is_some_and(|id| !id.is_empty())
    }

    fn never_had_outputs(&self) -> bool {
        self.fields["availableOutputs"]
            .as_array()
            .is_none_or(Vec::is_empty)
    }

    /// Returns whether the run has ended and there are no outputs to wait for.
    ///
    /// Times are in whole seconds, so where outputs once existed, an end in the plan's own second
    /// could be the end of the run before.
    fn ended_without_outputs(&self) -> bool {
        let clearly_ended =
            time(&self.fields["lastSuccessfulReconcileAt"]) > time(&self.fields["lastPlanAt"]);
        self.spec["writeOutputsToSecret"].is_null()
            || self.spec["destroy"] == true
            || (self.never_had_outputs() && self.last_plan_ended())
            || (clearly_ended && !self.conditions.is("Output", "True"))
    }

    fn last_plan_ended(&self) -> bool {
        let ended = time(&self.fields["lastSuccessfulReconcileAt"]);
        ended.is_some() && ended >= time(&self.fields["lastPlanAt"])
    }

    /// Returns whether a run has succeeded since the last apply. A failed apply keeps
    /// its condition if the next plan finds nothing left to do.
    fn succeeded_after_its_apply(&self) -> bool {
        let applied = self.conditions.changed_at("Apply");
        applied.is_some() && time(&self.fields["lastSuccessfulReconcileAt"]) > applied
    }

    fn has_health_checks(&self) -> bool {
        self.spec["healthChecks"]
            .as_array()
            .is_some_and(|checks| !checks.is_empty())
    }

    /// Returns whether health checks are still to come. They run once,
    /// after the first apply has already reported Ready.
    fn awaits_health_check(&self) -> bool {
        self.has_health_checks()
            && self.conditions.status("Apply") == "True"
            && self.conditions.status("HealthCheck").is_empty()
    }
}

#[cfg(test)]
mod tests;
