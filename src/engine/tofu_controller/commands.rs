//! Turns each [`Command`] into the write that makes tofu-controller carry it out.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::kinds::FINALIZER;
use super::manifest::hold;
use crate::api::labels;
use crate::engine::command::Command;
use crate::engine::history::{ApprovedApply, RunHistory};
use crate::engine::mode::Approval;
use crate::engine::object::terraform::Terraform;
use crate::engine::object::written;
use crate::engine::run_state::RunState;
use crate::objects::{Kind, Write};

impl Terraform {
    /// Returns the write that gives the object this command.
    pub(in crate::engine) fn tell_tofu_controller(
        &self,
        command: Command,
        now: Timestamp,
    ) -> Write {
        let (kind, meta) = (Kind::Terraform(self.engine), &self.meta);
        // After `steer` the object still counts as up to date. After `edit` it does not, so its
        // whole spec is written again when the stage is next wanted.
        let steer =
            |history: RunHistory, patch| written::patch(kind, meta, history.onto(patch), now);
        let edit = |patch| written::edit(kind, meta, patch);
        let patch = |patch| Write::patch(kind, meta, patch);
        match command {
            Command::Run(history) if self.approval == Approval::Automatic => {
                steer(history, self.request_run())
            }
            Command::Run(history) => steer(history, with_suspend(self.replan(), false)),
            Command::SaveHistory(history) => steer(history, json!({})),
            Command::ApplyPlan(mut history, approved) => {
                history.approved_apply = Some(ApprovedApply {
                    interval: self.spec_interval.clone(),
                    ..approved
                });
                // With a plan pending, `auto` applies it without planning again. After a success
                // the interval of ten years prevents another run, and after a failure the retry
                // limit does.
                let spec = json!({"approvePlan": "auto", "remediation": {"retries": 1}, "interval": "87600h"});
                steer(history, json!({"spec": spec}))
            }
            Command::EndApply(history) => {
                // Any new spec starts a runner pod, unless it is suspended.
                let has_succeeded = self.is_unedited()
                    && history.applied.is_some()
                    && matches!(self.run_state, RunState::Applied { .. });
                let is_suspended = has_succeeded || self.suspended;
                steer(history, with_suspend(self.end_apply(), is_suspended))
            }
            Command::StopAutoApply => edit(self.replan()),
            Command::Suspend => {
                // An approved apply is ended too, so that resuming by hand applies nothing unjudged.
                let patch = match self.approval {
                    Approval::SavedPlan => self.end_apply(),
                    Approval::Automatic | Approval::Withheld => json!({}),
                };
                edit(with_suspend(patch, true))
            }
            Command::Unlock(id) => {
                let mut patch = self.request_run();
                patch["spec"]["tfstate"] = json!({"forceUnlock": "yes", "lockIdentifier": id});
                edit(patch)
            }
            Command::ClearFirstRun => {
                patch(json!({"metadata": {"annotations": {labels::FIRST_RUN_OF: null}}}))
            }
            Command::PlanDestroy(history) => {
                written::begin_removal(kind, meta, history.onto(self.plan_destroy()), now)
            }
            // Until it is deleted, a run would only make a plan that nobody needs.
            Command::ArmDestroy => edit(with_suspend(self.arm_destroy(), true)),
            Command::ResumeDestroy => {
                // The engine writes the status for each generation, even a suspended one.
                let armed =
                    json!({"metadata": {"uid": meta.uid}, "spec": self.arm_destroy()["spec"]});
                edit(with_suspend(armed, false)).at_any_version()
            }
            Command::Destroy => Write::delete(kind, meta).at_any_version(),
            Command::CancelDestroy => patch(json!({"spec": {"destroyResourcesOnDeletion": false}})),
            Command::Delete => Write::delete(kind, meta),
            Command::Release => patch(
                json!({"metadata": {"finalizers": labels::finalizers_with(meta, FINALIZER, false)}}),
            ),
        }
    }

    fn request_run(&self) -> Value {
        json!({"metadata": {"annotations": {labels::REQUESTED_AT: self.meta.resource_version}}})
    }

    fn replan(&self) -> Value {
        json!({"spec": {"approvePlan": hold(self.meta.generation.unwrap_or_default() + 1)}})
    }

    fn end_apply(&self) -> Value {
        // A restored object gets its interval back too, though the rest of its history is void.
        let approved = self.approved_apply();
        let mut patch = self.replan();
        patch["spec"]["remediation"] = Value::Null;
        patch["spec"]["interval"] = approved
            .map_or(self.spec_interval.clone(), |it| it.interval)
            .into();
        patch
    }

    fn plan_destroy(&self) -> Value {
        let mut patch = self.end_apply();
        let spec = &mut patch["spec"];
        spec["destroy"] = true.into();
        spec["destroyResourcesOnDeletion"] = false.into();
        spec["storeReadablePlan"] = self.state.saves_plans().then_some("json").into();
        for field in ["force", "suspend", "targets", "planOnly"] {
            spec[field] = Value::Null;
        }
        patch
    }

    /// The finalizer is set here because tofu-controller may not have seen the object yet.
    fn arm_destroy(&self) -> Value {
        json!({
            "metadata": {"finalizers": labels::finalizers_with(&self.meta, FINALIZER, true)},
            "spec": {
                "destroyResourcesOnDeletion": true,
                "approvePlan": null,
                "force": null,
                "remediation": null,
                "targets": null,
            },
        })
    }
}

fn with_suspend(mut patch: Value, is_suspended: bool) -> Value {
    patch["spec"]["suspend"] = is_suspended.then_some(true).into();
    patch
}
