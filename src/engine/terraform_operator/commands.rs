//! Turns each [`Command`] into the write that makes an object's tasks carry it out, and does for the
//! object what terraform-operator does not: it takes in reports, and tries failed runs again.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::kinds::FINALIZER;
use super::manifest::start_run;
use super::order::{ApprovedPlan, Order};
use super::report::{Failure, Outcome, Report};
use crate::api::labels;
use crate::engine::command::Command;
use crate::engine::history::Moment;
use crate::engine::object::terraform::Terraform;
use crate::engine::object::written;
use crate::engine::run_state::RunState;
use crate::objects::{Kind, Write};

/// A run whose pod has not started after this long is asked for again. The operator's clean-up of one
/// generation can delete what the pod of the next one needs, and nothing else repairs that.
const REPEAT_RUN_AFTER: SignedDuration = SignedDuration::from_mins(10);

impl Terraform {
    /// Returns the write that gives the object this command.
    pub(in crate::engine) fn tell_operator(&self, command: Command, now: Timestamp) -> Write {
        let (kind, meta) = (Kind::Terraform(self.engine), &*self.meta);
        let current = Order::of(meta);
        // No order outlives the next command, except to release a lock that no run has tried yet.
        let plain = Order {
            at: current.at,
            unlock: current.unlock.clone().filter(|_| self.is_unlocking),
            ..Order::default()
        };
        let run = |order| self.run_with(order, now);
        let only = |order: Order| {
            let mut patch = json!({});
            order.add_to(&mut patch);
            patch
        };
        let armed = |mut patch: Value| {
            patch["metadata"]["finalizers"] = json!(labels::finalizers_with(meta, FINALIZER, true));
            patch
        };
        let steer = |patch| written::patch(kind, meta, patch, now);
        let edit = |patch| written::edit(kind, meta, patch);
        let patch = |patch| Write::patch(kind, meta, patch);
        match command {
            Command::Run(history) => steer(history.onto(run(plain))),
            Command::SaveHistory(history) => steer(history.onto(json!({}))),
            Command::ApplyPlan(mut history, approved) => {
                let apply = Some(ApprovedPlan {
                    id: approved.plan.clone(),
                    generation: meta.generation.unwrap_or_default(),
                });
                history.approved_apply = Some(approved);
                steer(history.onto(run(Order { apply, ..plain })))
            }
            Command::EndApply(history) => {
                let has_succeeded = self.is_unedited()
                    && history.applied.is_some()
                    && matches!(self.run_state, RunState::Applied { .. });
                let order = Order {
                    apply: None,
                    retries: None,
                    ..current
                };
                steer(history.onto(if has_succeeded {
                    only(order)
                } else {
                    run(order)
                }))
            }
            Command::StopAutoApply => edit(run(plain)),
            Command::Suspend => edit(only(Order {
                suspended: true,
                apply: None,
                ..current
            })),
            Command::Unlock(id) => edit(run(Order {
                unlock: Some(id),
                destroys_on_deletion: current.destroys_on_deletion,
                ..plain
            })),
            Command::ClearFirstRun => {
                patch(json!({"metadata": {"annotations": {labels::FIRST_RUN_OF: null}}}))
            }
            Command::PlanDestroy(history) => {
                written::begin_removal(kind, meta, history.onto(run(plain)), now)
            }
            Command::ArmDestroy => edit(armed(only(Order {
                destroys_on_deletion: true,
                suspended: true,
                ..plain
            }))),
            Command::ResumeDestroy => {
                let order = Order {
                    destroys_on_deletion: true,
                    ..plain
                };
                // A deletion that is made in this same step starts the run by itself.
                let mut patch = if self.is_deleting() {
                    run(order)
                } else {
                    only(order)
                };
                patch["metadata"]["uid"] = json!(meta.uid);
                edit(patch).at_any_version()
            }
            Command::Destroy => Write::delete(kind, meta).at_any_version(),
            Command::CancelDestroy => edit(only(Order {
                destroys_on_deletion: false,
                ..current
            })),
            Command::Delete => Write::delete(kind, meta),
            Command::Release => patch(self.released()),
        }
    }

    fn run_with(&self, order: Order, now: Timestamp) -> Value {
        let mut patch = json!({});
        start_run(&mut patch, Some(&self.meta), order, now);
        patch
    }

    fn released(&self) -> Value {
        json!({"metadata": {"finalizers": labels::finalizers_with(&self.meta, FINALIZER, false)}})
    }

    /// Returns the write that copies a new report onto the object, with its errors masked. It lets a
    /// deleted object go if the report says that its resources are destroyed.
    pub(in crate::engine) fn copy_report(
        &self,
        secret: &Secret,
        may_apply: bool,
        redact: &dyn Fn(&str) -> String,
    ) -> Option<Write> {
        let mut report = Report::newer_in(secret, &self.meta)
            .filter(|it| may_apply || it.outcome != Outcome::Applying)?;
        if let Outcome::Failed(failure) = &mut report.outcome {
            for error in &mut failure.error.diagnostics {
                let file = error.place.as_mut().map(|it| &mut it.0);
                for text in [&mut error.text]
                    .into_iter()
                    .chain(&mut error.resource)
                    .chain(file)
                {
                    *text = redact(text);
                }
            }
        }
        let is_gone = report.outcome == Outcome::Destroyed && self.is_deleting();
        let mut patch = if is_gone { self.released() } else { json!({}) };
        patch["metadata"]["annotations"][labels::REPORT] = json!(report).to_string().into();
        Some(Write::patch(
            Kind::Terraform(self.engine),
            &self.meta,
            patch,
        ))
    }

    /// Returns when a run that has failed, was skipped or cannot start is to be asked for again.
    pub(in crate::engine) fn operator_retry_at(&self) -> Option<Timestamp> {
        match self.run_under_way {
            _ if self.suspended => None,
            Some(run) if run.has_had_a_pod => None,
            Some(_) => self.changed_at()?.checked_add(REPEAT_RUN_AFTER).ok(),
            None if self.is_deleting() && self.run_state == RunState::NeedsReplan => {
                self.changed_at()?.checked_add(self.retry_interval).ok()
            }
            None => self.retry?.next_at,
        }
    }

    /// Returns the write that asks for the same run again. The last failure shows until that has ended.
    pub(in crate::engine) fn retry_on_operator(&self, now: Timestamp) -> Write {
        let mut order = Order::of(&self.meta);
        order.waits_since = self.run_under_way.map(|it| Moment::of(it.since));
        if self.run_under_way.is_none() {
            let failure = match self.run_state.clone() {
                RunState::Failed { error, in_apply } => Some(Failure {
                    error: *error,
                    in_apply,
                    lock: None,
                }),
                RunState::Locked { lock } => Some(Failure {
                    lock: Some(*lock),
                    ..Failure::default()
                }),
                _ => None,
            };
            order.retries = self.retry.map(|it| it.attempt).zip(failure);
            order.unlock = None;
        }
        written::patch(
            Kind::Terraform(self.engine),
            &self.meta,
            self.run_with(order, now),
            now,
        )
    }
}
