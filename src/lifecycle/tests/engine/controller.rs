//! tofu-controller and source-controller. A run advances one phase at a time, so that a test can do
//! other things in the middle of it.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::api_server::{ApiServer, Name, ObjectKind};
use super::cloud::{Cloud, Resource, SavedPlan};
use super::run::{Phase, Run};
use super::spec::{decoded, inputs_secret, is_deleting, plain_vars};

const FINALIZER: &str = "finalizers.tf.contrib.fluxcd.io";
const DEFAULT_RETRY_INTERVAL: &str = "15s";

/// All that the engine knows apart from the objects in the API server.
#[derive(Clone, Default)]
pub struct FakeEngine {
    pub cloud: Cloud,
    /// The stored plan of each `Terraform` object.
    pub plans: BTreeMap<Name, SavedPlan>,
    runs: BTreeMap<Name, Run>,
    /// When each object's last run failed.
    failed_at: BTreeMap<Name, Timestamp>,
}

/// What the engine did in one step.
pub enum Event {
    /// It updated the object without running OpenTofu.
    Skipped,
    /// It could not start, because the Secret of this name does not exist.
    InputsMissing(String),
    Started,
    Planned,
    PlanFailed,
    ApplyStarted,
    Applied(Box<Apply>),
    Ended,
}

/// An apply that has ended.
pub struct Apply {
    /// The `Terraform` object as the run found it.
    pub object: Value,
    pub plan: SavedPlan,
    pub destroyed: Option<Resource>,
    pub created: Option<Resource>,
    pub error: Option<String>,
}

impl FakeEngine {
    /// Gives each new or edited source its artifact, as source-controller does.
    pub fn fetch_sources(api: &mut impl ApiServer) {
        for name in api.list(ObjectKind::Source) {
            api.update(ObjectKind::Source, &name, |source| {
                let generation = source["metadata"]["generation"].clone();
                if source["status"]["observedGeneration"] != generation {
                    let ready = json!({"type": "Ready", "status": "True", "reason": "Succeeded", "observedGeneration": generation});
                    source["status"] = json!({
                        "artifact": {"revision": "sha256:00"},
                        "conditions": [ready],
                        "observedGeneration": generation,
                    });
                }
            });
        }
    }

    /// Returns the objects that have a run under way, which may have been deleted, and then the rest.
    pub fn queue(&self, api: &impl ApiServer) -> Vec<Name> {
        let mut idle = api.list(ObjectKind::Terraform);
        idle.retain(|name| !self.runs.contains_key(name));
        self.runs.keys().cloned().chain(idle).collect()
    }

    /// Advances the object's run by one phase, or starts one. Returns `None` if there is nothing to do.
    pub fn step(&mut self, api: &mut impl ApiServer, name: &Name) -> Option<Event> {
        let (mut run, event) = match self.runs.remove(name) {
            Some(mut run) => {
                let event = self.advance(api, &mut run)?;
                (run, event)
            }
            None => self.start(api, name)?,
        };
        if still_exists(api, &run) {
            run.publish(api);
            if run.next != Phase::Done {
                self.runs.insert(name.clone(), run);
            }
        }
        Some(event)
    }

    /// Deletes the outputs Secret of a `Terraform` object that has gone, as its owner reference would.
    pub fn collect_garbage(api: &mut impl ApiServer, name: &Name) {
        if api.get(ObjectKind::Terraform, name).is_none() {
            let outputs = name.sibling(&format!("{}-outputs", name.name));
            api.remove(ObjectKind::Secret, &outputs);
        }
    }

    /// Makes the checks that come before a run, in the real controller's order.
    fn start(&self, api: &mut impl ApiServer, name: &Name) -> Option<(Run, Event)> {
        let object = api.get(ObjectKind::Terraform, name)?;
        let mut run = Run {
            name: name.clone(),
            object: object.clone(),
            vars: plain_vars(object),
            next: Phase::Plan,
        };
        if object["metadata"]["finalizers"][0].is_null() {
            set_finalizers(api, name, &[FINALIZER]);
            return skip(run);
        }
        if run.spec()["suspend"] == true {
            return skip_if_changed(api, run);
        }
        if !has_artifact(api, &run) {
            if run.condition("Ready")["reason"] != "ArtifactFailed" {
                run.set_condition("Ready", "False", "ArtifactFailed", "No source");
                run.set_condition("Stalled", "True", "ArtifactFailed", "No source");
            }
            return skip_if_changed(api, run);
        }
        if !self.is_due(&run, api.now()) {
            return None;
        }

        run.remove_condition("Stalled");
        if run.condition("Ready")["status"] != "Unknown" {
            run.set_condition("Ready", "Unknown", "Progressing", "In progress");
        }
        if run.is_new_generation() {
            run.clear_status("reconciliationFailures");
        }
        if is_deleting(&run.object) {
            if run.spec()["destroyResourcesOnDeletion"] != true {
                remove_finalizer(api, name);
                return skip(run);
            }
        } else if run.has_pending_plan() && run.may_apply() {
            // `auto` tries the pending plan as it was saved, whatever the spec says by now.
            run.next = Phase::BeginApply;
        } else if run.has_pending_plan() {
            if run.status()["lastPlannedGeneration"] == run.generation() {
                return skip(run);
            }
            run.clear_status("plan");
        } else if is_out_of_retries(&run) {
            run.set_condition("Stalled", "True", "RetryLimitReached", "No retries left");
            return skip(run);
        }

        if let Some(inputs) = inputs_secret(&run.object) {
            let Some(secret) = api.get(ObjectKind::Secret, &name.sibling(inputs)) else {
                let event = Event::InputsMissing(inputs.to_owned());
                run.next = Phase::Done;
                return Some((run, event));
            };
            let mut sensitive: Value = decoded(&secret["data"]["inputs.json"]).parse().unwrap();
            let vars = run.vars.as_object_mut().unwrap();
            vars.append(sensitive.as_object_mut().unwrap());
        }
        run.set_condition("Ready", "Unknown", "Progressing", "Initializing");
        Some((run, Event::Started))
    }

    /// Returns whether an edit, a request or a timer calls for a run.
    fn is_due(&self, run: &Run, now: Timestamp) -> bool {
        let has_passed = |since: Option<Timestamp>, interval: &str| {
            let interval: SignedDuration = interval.parse().unwrap();
            since.is_none_or(|since| now.duration_since(since) >= interval)
        };
        if run.is_new_generation()
            || run.is_requested()
            || run.condition("Ready")["reason"] == "ArtifactFailed"
        {
            true
        } else if run.failures() > 0 {
            let interval = run.spec()["retryInterval"].as_str();
            let failed_at = self.failed_at.get(&run.name).copied();
            run.condition("Stalled").is_null()
                && has_passed(failed_at, interval.unwrap_or(DEFAULT_RETRY_INTERVAL))
        } else if run.has_pending_plan() {
            run.may_apply()
        } else {
            let succeeded_at = run.status()["lastSuccessfulReconcileAt"].as_str();
            let succeeded_at = succeeded_at.map(|time| time.parse().unwrap());
            has_passed(succeeded_at, run.spec()["interval"].as_str().unwrap())
        }
    }

    fn advance(&mut self, api: &mut impl ApiServer, run: &mut Run) -> Option<Event> {
        // A run stops at the first status that it cannot save, but an apply runs to its end.
        if !still_exists(api, run) && run.next != Phase::EndApply {
            return None;
        }
        Some(match run.next {
            Phase::Plan => self.plan(run, api.now()),
            Phase::BeginApply => {
                run.set_condition("Ready", "Unknown", "Progressing", "Applying");
                run.set_condition("Apply", "Unknown", "Progressing", "Applying");
                run.next = Phase::EndApply;
                Event::ApplyStarted
            }
            Phase::EndApply => self.apply(run, api.now()),
            Phase::Finish | Phase::Done => {
                self.finish(api, run);
                Event::Ended
            }
        })
    }

    fn plan(&mut self, run: &mut Run, now: Timestamp) -> Event {
        let destroy = is_deleting(&run.object) || run.spec()["destroy"] == true;
        let plan = match self.cloud.plan(&run.name.name, &run.vars, destroy) {
            Ok(mut plan) => {
                // This is what the wrapper does with a request to replace the one resource.
                let env = run.spec()["runnerPodTemplate"]["spec"]["env"].to_string();
                plan.replaces = env.contains("t.this");
                plan
            }
            Err(error) => {
                self.fail(run, "TFExecPlanFailed", &error, now);
                return Event::PlanFailed;
            }
        };
        run.set_status("lastPlannedGeneration", run.generation());
        run.set_status("lastPlanAt", now.to_string());
        run.next = Phase::Finish;
        if plan.has_changes() {
            run.set_status("plan", json!({"pending": "plan-sha256:00"}));
            run.set_condition("Plan", "True", "TerraformPlannedWithChanges", "Planned");
            run.record_result("Unknown", "TerraformPlannedWithChanges", "Planned");
            if run.may_apply() {
                run.next = Phase::BeginApply;
            }
        } else {
            run.clear_status("plan");
            run.set_condition("Plan", "False", "TerraformPlannedNoChanges", "Planned");
            run.record_result("True", "TerraformPlannedNoChanges", "Planned");
        }
        if !plan.has_nothing_to_destroy() {
            self.plans.insert(run.name.clone(), plan);
        }
        Event::Planned
    }

    fn apply(&mut self, run: &mut Run, now: Timestamp) -> Event {
        let plan = self.plans[&run.name].clone();
        let before = self.cloud.resource_in(&run.name.name).cloned();
        let outcome = self.cloud.apply(&run.name.name, &plan, &run.vars);
        let after = self.cloud.resource_in(&run.name.name).cloned();
        run.clear_status("plan");
        if let Err(error) = &outcome {
            let error = format!("exit status 1\n\n{error}");
            run.set_condition("Apply", "False", "TerraformAppliedFail", &error);
            self.fail(run, "TFExecApplyFailed", &error, now);
        } else {
            run.set_condition("Apply", "True", "TerraformAppliedSucceed", "Applied");
            run.set_status("lastAppliedRevision", "sha256:00");
            run.record_result("Unknown", "TerraformAppliedSucceed", "Applied");
            run.next = Phase::Finish;
        }
        let is_same = before.as_ref().map(|it| it.id) == after.as_ref().map(|it| it.id);
        Event::Applied(Box::new(Apply {
            object: run.object.clone(),
            plan,
            destroyed: before.filter(|_| !is_same),
            created: after.filter(|_| !is_same),
            error: outcome.err(),
        }))
    }

    fn fail(&mut self, run: &mut Run, reason: &str, message: &str, now: Timestamp) {
        run.record_result("False", reason, message);
        run.set_status("reconciliationFailures", run.failures() + 1);
        run.end();
        self.failed_at.insert(run.name.clone(), now);
    }

    /// Ends a run that has not failed. It writes the state's outputs even if a plan is pending.
    fn finish(&self, api: &mut impl ApiServer, run: &mut Run) {
        if is_deleting(&run.object) {
            remove_finalizer(api, &run.name);
            run.end();
            return;
        }
        let state = self.cloud.states.get(&run.name.name);
        if let Some(resource) = state.and_then(|state| state.outputs.as_ref()) {
            write_outputs(api, run, resource);
        } else if run.condition("Ready")["reason"] == "TerraformAppliedSucceed" {
            run.record_result("True", "TerraformAppliedSucceed", "Applied");
        }
        run.clear_status("reconciliationFailures");
        run.set_status("lastSuccessfulReconcileAt", api.now().to_string());
        run.end();
    }
}

/// Ends a run before it has started OpenTofu.
#[expect(clippy::unnecessary_wraps, reason = "it is the result of `start`")]
fn skip(mut run: Run) -> Option<(Run, Event)> {
    run.end();
    Some((run, Event::Skipped))
}

/// Ends a run before it has started OpenTofu. Returns `None` if that leaves the status as it is.
fn skip_if_changed(api: &impl ApiServer, mut run: Run) -> Option<(Run, Event)> {
    run.end();
    let live = api.get(ObjectKind::Terraform, &run.name)?;
    (live["status"] != *run.status()).then_some((run, Event::Skipped))
}

fn still_exists(api: &impl ApiServer, run: &Run) -> bool {
    let live = api.get(ObjectKind::Terraform, &run.name);
    live.is_some_and(|live| live["metadata"]["uid"] == run.object["metadata"]["uid"])
}

fn has_artifact(api: &impl ApiServer, run: &Run) -> bool {
    let name = run.spec()["sourceRef"]["name"].as_str().unwrap();
    let source = api.get(ObjectKind::Source, &run.name.sibling(name));
    source.is_some_and(|source| source["status"]["artifact"].is_object())
}

fn is_out_of_retries(run: &Run) -> bool {
    let limit = run.spec()["remediation"]["retries"].as_i64();
    limit.is_some_and(|limit| run.failures() >= limit)
}

fn set_finalizers(api: &mut impl ApiServer, name: &Name, finalizers: &[&str]) {
    api.update(ObjectKind::Terraform, name, |object| {
        object["metadata"]["finalizers"] = json!(finalizers);
    });
}

fn remove_finalizer(api: &mut impl ApiServer, name: &Name) {
    set_finalizers(api, name, &[]);
    FakeEngine::collect_garbage(api, name);
}

/// Writes the outputs `token` and either `id`, if the module has the variable `part`, or `size`. A
/// size that is not a number comes out as 0, so that a secret given as the size does not come back.
fn write_outputs(api: &mut impl ApiServer, run: &mut Run, resource: &Resource) {
    let encoded = |text: &str| BASE64.encode(text.as_bytes());
    let mut data = json!({"token": encoded(&resource.token())});
    if resource.vars["part"].is_string() {
        data["id"] = encoded(&resource.id.to_string()).into();
        run.set_status("availableOutputs", json!(["id", "token"]));
    } else {
        let size = resource.vars["size"].as_i64().unwrap_or(0);
        data["size"] = encoded(&size.to_string()).into();
        data["size__type"] = encoded("\"number\"").into();
        run.set_status("availableOutputs", json!(["size", "token"]));
    }
    let wanted = &run.spec()["writeOutputsToSecret"];
    let name = run.name.sibling(wanted["name"].as_str().unwrap());
    let stored = api.get(ObjectKind::Secret, &name);
    if stored.is_none_or(|stored| stored["data"] != data) && run.spec()["destroy"] != true {
        let metadata =
            json!({"namespace": name.namespace, "name": name.name, "labels": wanted["labels"]});
        let secret = json!({"metadata": metadata, "data": data});
        api.put(ObjectKind::Secret, &name, secret);
    }
    run.set_condition("Output", "True", "TerraformOutputsWritten", "Written");
    run.record_result("True", "TerraformOutputsWritten", "Written");
}
