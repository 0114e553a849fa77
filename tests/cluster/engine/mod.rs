//! Tests that the sandbox's engine, which is the stand-in or the real tofu-controller, behaves as
//! `tests/fixtures/engine/behaviours.yaml` says. claimform itself takes no part.

mod table;

use std::fs;
use std::path::PathBuf;
use std::thread;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use self::table::{Behaviour, REQUESTED_AT, SOURCE, Seen, Step};
use crate::support::{Object, SANDBOX, TestEnv, condition, eventually, in_this_sandbox};

#[test]
fn the_engine_behaves_as_the_table_says() {
    let env = TestEnv::new("engine");
    let package = &SANDBOX.package["spec"];
    let source = Object::apply(&json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1",
        "kind": "OCIRepository",
        "metadata": {"namespace": env.runners, "name": SOURCE},
        "spec": {
            "url": package["url"],
            "ref": {"digest": package["digest"]},
            "insecure": true,
            "interval": "1h",
            "layerSelector": {"operation": "copy"},
        },
    }));
    source.until_reason("Succeeded");
    source.until("its artifact", |it| it["status"]["artifact"].is_object());

    thread::scope(|scope| {
        for (number, behaviour) in table::behaviours().into_iter().enumerate() {
            let script = Script::new(&env.runners, &format!("behaviour-{number}"));
            let thread = thread::Builder::new().name(behaviour.name.clone());
            thread
                .spawn_scoped(scope, in_this_sandbox(move || script.play(&behaviour)))
                .unwrap();
        }
    });
}

/// The objects and files that one behaviour uses.
struct Script {
    namespace: String,
    terraform: Object,
    outputs: Object,
    plan: Object,
    journal: String,
}

impl Script {
    fn new(namespace: &str, name: &str) -> Self {
        let secret = |name: String| Object::at("v1", "Secret", Some(namespace), &name);
        let api_version = "infra.contrib.fluxcd.io/v1alpha2";
        let journal = SANDBOX.directory.join(format!("{name}.journal"));
        let script = Self {
            namespace: namespace.to_owned(),
            terraform: Object::at(api_version, "Terraform", Some(namespace), name),
            outputs: secret(format!("{name}-outputs")),
            plan: secret(format!("tfplan-default-{name}")),
            journal: journal.to_str().unwrap().to_owned(),
        };
        script.set_switch("fail-plans", false);
        script.set_switch("fail-apply", false);
        script
    }

    fn play(&self, behaviour: &Behaviour) {
        for (index, step) in behaviour.steps.iter().enumerate() {
            let token = format!("step {}", index + 1);
            let before = self.terraform.find().unwrap_or_default();
            let old_plan = self.plan_version();
            fs::write(&self.journal, "").unwrap();
            wait_for_the_second_after(&before["status"]["lastSuccessfulReconcileAt"]);

            let written = self.act(step, &token);
            let compare = || {
                step.expect.compare(Seen {
                    object: self.terraform.find(),
                    outputs_secret: self.outputs.find(),
                    new_plan: self.plan_version().is_some_and(|it| Some(it) != old_plan),
                    changes: self.changes(),
                })
            };
            if step.after_retry || step.expect.gone {
                eventually(&token, compare);
            } else {
                self.terraform.until(&format!("{token} end"), |object| {
                    has_ended(step, &token, &before, &written, object)
                });
                compare().unwrap_or_else(|difference| panic!("{token}: {difference}"));
            }
        }
    }

    /// Does what the step says, and returns the object as the last patch left it.
    fn act(&self, step: &Step, token: &str) -> Value {
        if let Some(fail) = step.fail_plans {
            self.set_switch("fail-plans", fail);
        }
        if step.fail_next_apply {
            self.set_switch("fail-apply", true);
        }
        if let Some(patch) = &step.create {
            let name = &self.terraform.name;
            let mut object = table::new_object(&self.namespace, name, &self.journal, patch);
            let kubeconfig = SANDBOX.directory.join("kubeconfig");
            let backend =
                json!({"backendConfig": {"secretSuffix": name, "configPath": kubeconfig}});
            table::merge(&mut object["spec"], &backend);
            Object::apply(&object);
        }
        if step.delete {
            self.terraform.delete();
        }
        if step.wake {
            // A request that the status has already acknowledged wakes the engine, and asks for nothing.
            self.terraform
                .patch_status(&json!({"lastHandledReconcileAt": token}));
            return self
                .terraform
                .patch(json!({"metadata": {"annotations": {REQUESTED_AT: token}}}));
        }
        let patch = step.object_patch(&self.journal, token);
        patch.map_or(Value::Null, |patch| self.terraform.patch(patch))
    }

    /// Creates or removes one of the files that make the module fail.
    fn set_switch(&self, name: &str, is_on: bool) {
        let file = PathBuf::from(format!("{}.{name}", self.journal));
        if is_on {
            fs::write(file, "").unwrap();
        } else if file.exists() {
            fs::remove_file(file).unwrap();
        }
    }

    fn plan_version(&self) -> Option<Value> {
        Some(self.plan.find()?["metadata"]["resourceVersion"].take())
    }

    fn changes(&self) -> Vec<String> {
        let journal = fs::read_to_string(&self.journal).unwrap();
        journal.lines().map(str::to_owned).collect()
    }
}

/// Waits until the clock has left the second of this time. The status holds whole seconds, so two
/// runs that ended in the same one could not be told apart.
fn wait_for_the_second_after(time: &Value) {
    if let Some(time) = time.as_str() {
        let second = time.parse::<Timestamp>().unwrap().as_second();
        eventually("the next second", || {
            let now = Timestamp::now();
            if now.as_second() > second {
                Ok(())
            } else {
                Err(now)
            }
        });
    }
}

/// Returns whether `object` shows the last write that the engine makes in answer to a step. `before`
/// is the object before the step, and `written` is the object as the step left it.
fn has_ended(step: &Step, token: &str, before: &Value, written: &Value, object: &Value) -> bool {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    if step.wake {
        // The engine sets Reconciling first, and removes it when it has no more to do.
        metadata["resourceVersion"] != written["metadata"]["resourceVersion"]
            && condition(object, "Reconciling").is_null()
    } else if step.request_run {
        status["lastHandledReconcileAt"] == token
    } else {
        let has_succeeded =
            status["lastSuccessfulReconcileAt"] != before["status"]["lastSuccessfulReconcileAt"];
        let has_failed = status["reconciliationFailures"].as_i64() > Some(0);
        status["observedGeneration"] == metadata["generation"] && (has_succeeded || has_failed)
    }
}
