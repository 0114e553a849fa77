//! tofu-controller, a step at a time. As with the real one, a pass works from the spec that it
//! found at its start, and its conditions reach the API server ahead of the rest of its status.

use data_encoding::BASE64;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::cloud::SavedPlan;
use super::oracle::Consent;
use super::trial::Trial;
use crate::lifecycle::tests::runner::{FINALIZER, outputs_key};
use crate::lifecycle::{Key, Kind};

const RETRY_INTERVAL: SignedDuration = SignedDuration::from_secs(15);

pub struct Pass {
    /// Its status is the pass's own, and is published after each step.
    object: Value,
    vars: Value,
    consent: Consent,
    next: Step,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Plan,
    BeginApply,
    EndApply,
    Conclude,
    Done,
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn plain_vars(object: &Value) -> Value {
    let vars = object["spec"]["vars"].as_array().into_iter().flatten();
    vars.map(|var| (var["name"].as_str().unwrap(), var["value"].clone()))
        .collect()
}

pub fn inputs_key(object: &Value) -> Option<Key> {
    let name = object["spec"]["fileMappings"][0]["secretRef"]["name"].as_str()?;
    Some(Kind::Secret.key("runners", name))
}

pub fn decoded(data: &Value) -> String {
    let bytes = BASE64.decode(data.as_str().unwrap_or_default().as_bytes());
    String::from_utf8(bytes.unwrap()).unwrap()
}

fn time(value: &Value) -> Timestamp {
    (value.as_str()).map_or(Timestamp::UNIX_EPOCH, |text| text.parse().unwrap())
}

impl Pass {
    fn status(&mut self) -> &mut Value {
        &mut self.object["status"]
    }

    fn is_pending(&self) -> bool {
        self.object["status"]["plan"]["pending"].is_string()
    }

    fn applies(&self) -> bool {
        self.object["spec"]["approvePlan"] == "auto" || is_deleting(&self.object)
    }

    fn mark(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let conditions = self.status()["conditions"].take();
        let mut conditions = conditions.as_array().cloned().unwrap_or_default();
        conditions.retain(|condition| condition["type"] != kind);
        conditions
            .push(json!({"type": kind, "status": status, "reason": reason, "message": message}));
        self.status()["conditions"] = conditions.into();
    }

    fn result(&mut self, ready: &str, reason: &str, message: &str) {
        self.mark("Ready", ready, reason, message);
        self.status()["observedGeneration"] = self.object["metadata"]["generation"].clone();
    }

    fn fail(&mut self, reason: &str, message: &str) -> Step {
        self.result("False", reason, message);
        let failures = &mut self.status()["reconciliationFailures"];
        *failures = (failures.as_i64().unwrap_or(0) + 1).into();
        Step::Done
    }
}

impl Trial {
    /// Flux fetches each source, and each `Terraform` object takes one step.
    pub fn run(&mut self) {
        let mut keys: Vec<_> = self.world.objects.keys().cloned().collect();
        keys.retain(|key| !self.passes.contains_key(key));
        for (key, pass) in std::mem::take(&mut self.passes) {
            self.advance(&key, pass);
        }
        for key in keys {
            match key.kind {
                Kind::Source => self.world.fetch(&key),
                Kind::Terraform => self.begin(&key),
                _ => {}
            }
        }
    }

    fn is_due(&self, object: &Value) -> bool {
        let (spec, status) = (&object["spec"], &object["status"]);
        let since = |field: &str| self.world.now.duration_since(time(&status[field]));
        let request = &object["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
        if spec["suspend"] == true {
            false
        } else if status["observedGeneration"] != object["metadata"]["generation"] {
            true
        } else if status["plan"]["pending"].is_string() && !is_deleting(object) {
            false
        } else if status["reconciliationFailures"].is_number() {
            (spec["remediation"].is_null() || is_deleting(object))
                && since("lastAttemptAt") >= RETRY_INTERVAL
        } else {
            let interval = spec["interval"].as_str().unwrap().parse().unwrap();
            (request.is_string() && *request != status["lastHandledReconcileAt"])
                || since("lastSuccessfulReconcileAt") >= interval
        }
    }

    fn begin(&mut self, key: &Key) {
        let object = &self.world.objects[key];
        if object["metadata"]["finalizers"][0].is_null() {
            let hold = |object: &mut Value| object["metadata"]["finalizers"] = json!([FINALIZER]);
            return self.world.edit(key, hold);
        }
        if !self.is_due(object) {
            return;
        }
        let mut pass = Pass {
            object: object.clone(),
            vars: plain_vars(object),
            consent: self.oracle.consent_for(object),
            next: Step::Plan,
        };
        if is_deleting(object) && object["spec"]["destroyResourcesOnDeletion"] != true {
            return self.let_go(key);
        }
        if let Some(inputs) = inputs_key(object) {
            let Some(secret) = self.world.objects.get(&inputs) else {
                return self.breach(format!("inputs: {key} runs without {inputs}"));
            };
            let mut sensitive: Value = decoded(&secret["data"]["inputs.json"]).parse().unwrap();
            (pass.vars.as_object_mut().unwrap()).append(sensitive.as_object_mut().unwrap());
        }
        if object["status"]["observedGeneration"] != object["metadata"]["generation"] {
            pass.status()["reconciliationFailures"].take();
        }
        // `auto` applies a pending plan as it was saved, whatever the spec says by now.
        if pass.is_pending() && pass.applies() && !is_deleting(object) {
            pass.next = Step::BeginApply;
        } else if !is_deleting(object) {
            pass.status()["plan"].take();
        }
        pass.mark("Ready", "Unknown", "Progressing", "Initializing");
        self.publish(key, pass);
    }

    fn advance(&mut self, key: &Key, mut pass: Pass) {
        let uid = |object: &Value| object["metadata"]["uid"].clone();
        let is_gone = self.world.objects.get(key).map(uid) != Some(uid(&pass.object));
        // A pass stops at the first status that it cannot save, but an apply runs to its end.
        if is_gone && pass.next != Step::EndApply {
            return;
        }
        let step = pass.next;
        self.moments += usize::from(matches!(step, Step::BeginApply | Step::EndApply));
        pass.next = match step {
            Step::Plan => self.plan(key, &mut pass),
            Step::BeginApply => {
                pass.mark("Ready", "Unknown", "Progressing", "Applying");
                pass.mark("Apply", "Unknown", "Progressing", "Applying");
                Step::EndApply
            }
            Step::EndApply => self.apply(key, &mut pass),
            Step::Conclude if is_deleting(&pass.object) => return self.let_go(key),
            Step::Conclude | Step::Done => self.conclude(key, &mut pass),
        };
        let generation = &pass.object["metadata"]["generation"];
        let (part, next) = (&pass.vars["part"], pass.next);
        self.note(format!(
            "runner: {part} at {generation}: {step:?}, then {next:?}"
        ));
        if !is_gone {
            self.publish(key, pass);
        }
    }

    fn plan(&mut self, key: &Key, pass: &mut Pass) -> Step {
        let destroy = is_deleting(&pass.object) || pass.object["spec"]["destroy"] == true;
        let plan = match self.cloud.plan(&key.name, &pass.vars, destroy) {
            Ok(plan) => plan,
            Err(error) => {
                self.reach("a failed plan");
                return pass.fail("TFExecPlanFailed", &error);
            }
        };
        let (ready, reason, pending) = match plan.has_changes() {
            true => (
                "Unknown",
                "TerraformPlannedWithChanges",
                Some("plan-sha256:00"),
            ),
            false => ("True", "TerraformPlannedNoChanges", None),
        };
        self.plans.insert(key.clone(), plan);
        pass.status()["plan"]["pending"] = json!(pending);
        pass.status()["lastPlannedGeneration"] = pass.object["metadata"]["generation"].clone();
        pass.status()["lastPlanAt"] = self.world.now.to_string().into();
        pass.result(ready, reason, "Planned");
        match pass.is_pending() && pass.applies() {
            true => Step::BeginApply,
            false => Step::Conclude,
        }
    }

    fn apply(&mut self, key: &Key, pass: &mut Pass) -> Step {
        let plan: SavedPlan = self.plans[key].clone();
        let outcome = self.cloud.apply(&key.name, &plan, &pass.vars);
        self.judge_apply(&plan, &pass.consent);
        pass.status()["plan"].take();
        if let Err(error) = outcome {
            self.reach("a failed apply");
            let error = format!("exit status 1\n\n{error}");
            pass.mark("Apply", "False", "TerraformAppliedFail", &error);
            return pass.fail("TFExecApplyFailed", &error);
        }
        pass.mark("Apply", "True", "TerraformAppliedSucceed", "Applied");
        pass.result("Unknown", "TerraformAppliedSucceed", "Applied");
        Step::Conclude
    }

    /// The outputs are those of the state as it stands, even with a plan pending.
    fn conclude(&mut self, key: &Key, pass: &mut Pass) -> Step {
        let state = self.cloud.states.get(&key.name);
        if let Some(resource) = state.and_then(|state| state.outputs.as_ref()) {
            let wanted = &pass.object["spec"]["writeOutputsToSecret"];
            let encoded = |text: String| BASE64.encode(text.as_bytes());
            let data =
                json!({"id": encoded(resource.id.to_string()), "token": encoded(resource.token())});
            let stored = self.world.objects.get(&outputs_key(key));
            if stored.is_none_or(|stored| stored["data"] != data)
                && pass.object["spec"]["destroy"] != true
            {
                let metadata = json!({"namespace": key.namespace, "name": wanted["name"], "labels": wanted["labels"]});
                (self.world).store(
                    &outputs_key(key),
                    json!({"metadata": metadata, "data": data}),
                );
            }
            pass.status()["availableOutputs"] = json!(["id", "token"]);
            pass.mark("Output", "True", "TerraformOutputsWritten", "Written");
            pass.result("True", "TerraformOutputsWritten", "Written");
        } else if pass.applies() {
            pass.result("True", "TerraformAppliedSucceed", "Applied");
        }
        pass.status()["reconciliationFailures"].take();
        pass.status()["lastSuccessfulReconcileAt"] = self.world.now.to_string().into();
        Step::Done
    }

    /// Each new condition gets the live object's generation, which may not be that of the pass.
    fn publish(&mut self, key: &Key, mut pass: Pass) {
        let (live, now) = (&self.world.objects[key], self.world.now.to_string());
        if pass.next == Step::Done {
            let request =
                &pass.object["metadata"]["annotations"]["reconcile.fluxcd.io/requestedAt"];
            pass.status()["lastHandledReconcileAt"] = request.clone();
            pass.status()["lastAttemptAt"] = now.as_str().into();
        }
        for condition in pass.status()["conditions"].as_array_mut().unwrap() {
            if condition["observedGeneration"].is_null() {
                condition["observedGeneration"] = live["metadata"]["generation"].clone();
                condition["lastTransitionTime"] = now.as_str().into();
            }
        }
        let status = &pass.object["status"];
        self.world.edit(key, |object| {
            object["status"]["conditions"] = status["conditions"].clone()
        });
        if self.world.objects[key]["status"] != *status {
            (self.world).edit(key, |object| object["status"] = status.clone());
        }
        if pass.next != Step::Done {
            self.passes.insert(key.clone(), pass);
        }
    }

    fn let_go(&mut self, key: &Key) {
        (self.world).edit(key, |object| object["metadata"]["finalizers"] = json!([]));
        self.collect_garbage(key);
    }

    /// A `Terraform` object owns its outputs' Secret.
    pub fn collect_garbage(&mut self, key: &Key) {
        let exists = |key| self.world.objects.contains_key(key);
        let outputs = outputs_key(key);
        if key.kind == Kind::Terraform && !exists(key) && exists(&outputs) {
            self.world.delete(&outputs);
        }
    }
}
