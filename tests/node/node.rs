//! Sets up claims for the node, and makes faults happen there.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{Object, SANDBOX, TestEnv, condition, eventually, stdout_of, yaml_documents};

/// The `ModulePackage` of `tests/node/modules`.
static PACKAGE: LazyLock<Object> = LazyLock::new(|| {
    let url = "oci://$CLAIMFORM_REGISTRY/node-modules:1";
    let pushed = shell(&format!("claimform package push tests/node/modules {url}"));
    Object::apply(&yaml_documents(&pushed)[0])
});

impl TestEnv {
    /// Replaces the stages with one that runs a module of `tests/node/modules`, and has its name.
    pub fn with_module(mut self, module: &str, vars: &Value) -> Self {
        self.spec["package"] = PACKAGE.name.as_str().into();
        self.spec["stages"] = json!([{"name": module, "module": module, "vars": vars}]);
        let spec = self.spec.as_object_mut().unwrap();
        spec.retain(|field, _| !["status", "connectionSecret"].contains(&field.as_str()));
        self
    }

    /// Returns the address of the runner pod of a stage, which must have its `Terraform` object.
    pub fn runner(&self, stage: &str) -> Object {
        let name = format!("{}-tf-runner", self.terraform(stage).name);
        Object::at("v1", "Pod", Some(&self.runners), &name)
    }

    /// Lists the pods in the runner namespace.
    pub fn pods(&self) -> Vec<Value> {
        Object::at("v1", "Pod", Some(&self.runners), "").list_kind()
    }

    /// Deletes those pods, and does not wait for their node to confirm it.
    pub fn remove_pods(&self) {
        shell(&format!(
            "kubectl delete pods -n {} --all --force",
            self.runners
        ));
    }
}

impl Object {
    /// Has the node `kill`, `evict` or `lose` a pod.
    pub fn suffer(&self, fault: &str) {
        self.annotate("sandbox.claimform.dev/fault", fault);
    }

    /// Waits for a claim to give this reason, and returns its message.
    #[track_caller]
    pub fn message_of(&self, reason: &str) -> Value {
        let message = condition(&self.until_reason(reason), "Ready")["message"].clone();
        println!("{}: {reason}: {message}", self.name);
        message
    }
}

/// Kills tofu-controller, and waits until a new one is ready.
pub fn restart_tofu_controller() {
    let request = SANDBOX.directory.join("restart-tofu-controller");
    fs::write(&request, "").unwrap();
    eventually("tofu-controller restarted", || {
        if request.exists() {
            Err("the request")
        } else {
            Ok(())
        }
    });
}

/// Runs a line as the cluster admin would type it, and returns its standard output.
#[track_caller]
pub fn shell(line: &str) -> String {
    stdout_of(SANDBOX.command("sh").args(["-ec", line]))
}

/// Runs the command that a message ends with, and agrees to its question.
#[track_caller]
pub fn follow_remedy(message: &Value, flags: &str) {
    let command = message.as_str().unwrap().rsplit_once(" with: ");
    let (_, command) = command.unwrap_or_else(|| panic!("no command in: {message}"));
    shell(&format!("{command} {flags} --yes"));
}
