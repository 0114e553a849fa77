//! Helpers for tests of plans and approvals.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::test_env::module_file;
use super::{Object, TestEnv, stdout_of};

impl TestEnv {
    /// Returns a Ready claim whose stage `database` has been checked since its apply, and so is not
    /// suspended.
    pub fn checked_claim(&self) -> Object {
        let claim = self.ready_claim(json!({}));
        claim.run_now();
        self.terraform("database").until("it checked", |found| {
            let ready = super::condition(found, "Ready");
            found["spec"]["suspend"].is_null()
                && is_planned(found)
                && ready["reason"] == "TerraformOutputsWritten"
        });
        claim
    }

    /// Sets `autoApprove: true`, so that tofu-controller applies every plan by itself.
    pub fn with_auto_approve(mut self) -> Self {
        self.spec["autoApprove"] = true.into();
        self
    }

    /// Replaces the stages with one named `probe`, which manages the file at [`TestEnv::probe_file`].
    pub fn with_probe(mut self) -> Self {
        let _ = std::fs::remove_file(self.probe_file());
        self.spec["claim"]["schema"] =
            json!({"content": "string", "restless": "boolean", "doomed": "boolean"});
        self.spec["stages"] = json!([{"name": "probe", "module": "probe", "vars": {
            "path": self.probe_file(),
            "content": "{{ claim.spec.content }}",
            "restless": "{{ claim.spec.restless }}",
            "doomed": "{{ claim.spec.doomed }}",
        }}]);
        self.spec["status"] = json!({"content": "$.stages.probe.outputs.content"});
        self.spec
            .as_object_mut()
            .unwrap()
            .remove("connectionSecret");
        self
    }

    /// Returns the path of the file that the `probe` stage manages.
    pub fn probe_file(&self) -> PathBuf {
        module_file(&format!("{}.probe", self.name))
    }

    /// Returns the manifest of a `PlanApproval` for a plan of the claim `orders`.
    pub fn approval(&self, name: &str, plan: &Value) -> Value {
        json!({
            "apiVersion": "claimform.dev/v1alpha1", "kind": "PlanApproval",
            "metadata": {"name": name, "namespace": self.name},
            "spec": {
                "claimRef": {"apiVersion": self.spec["claim"]["apiVersion"], "kind": "Store", "name": "orders"},
                "plan": plan["id"],
            },
        })
    }

    /// Approves a plan of the claim `orders`, and returns the `PlanApproval`.
    pub fn approve(&self, plan: &Value) -> Object {
        Object::apply(&self.approval(plan["id"].as_str().unwrap(), plan))
    }

    /// Approves a claim's plan with `claimform approve`, as a person would.
    #[track_caller]
    pub fn approve_by_command(&self, claim: &str, plan: &Value) {
        let mut command = self.command("approve", claim);
        stdout_of(command.args(["--yes", "--plan", plan["id"].as_str().unwrap()]));
    }
}

impl Object {
    /// Waits for a claim to show a plan of its current generation that can be approved, and returns
    /// the plan.
    #[track_caller]
    pub fn until_plan(&self) -> Value {
        let plan_of = |claim: &Value| {
            let mut stages = claim["status"]["claimform"]["stages"].as_array()?.iter();
            let plan = &stages.find(|stage| stage["plan"]["id"].is_string())?["plan"];
            (claim["status"]["observedGeneration"] == claim["metadata"]["generation"])
                .then(|| plan.clone())
        };
        plan_of(&self.until("a plan to approve", |claim| plan_of(claim).is_some())).unwrap()
    }

    /// Sets an annotation, or removes it if `value` is null.
    pub fn annotate(&self, key: &str, value: impl Into<Value>) {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// Asks for a run now, as `flux reconcile` does.
    pub fn run_now(&self) {
        self.annotate(
            "reconcile.fluxcd.io/requestedAt",
            self.get()["metadata"]["resourceVersion"].clone(),
        );
    }

    /// Waits for a `Terraform` object to have no plan left to make.
    #[track_caller]
    pub fn until_planned(&self) -> Value {
        self.until("its generation planned", is_planned)
    }
}

/// Returns the last report of the tasks of one of terraform-operator's objects, or null.
pub fn report_of(terraform: &Value) -> Value {
    let text = terraform["metadata"]["annotations"]["claimform.dev/report"].as_str();
    serde_json::from_str(text.unwrap_or("null")).unwrap()
}

/// Returns whether a `Terraform` object has planned its generation, or has been suspended after an apply.
pub fn is_planned(terraform: &Value) -> bool {
    let (status, generation) = (&terraform["status"], &terraform["metadata"]["generation"]);
    let report = report_of(terraform);
    status["lastPlannedGeneration"] == *generation
        || (report["generation"] == *generation && report["outcome"] != "applying")
        || (terraform["spec"]["suspend"] == true && status["observedGeneration"] == *generation)
}

/// Returns a gated `Terraform` object's spec without the number in `approvePlan: hold-N`, which
/// rises whenever the controller asks for a new plan, and without the `suspend` that follows an apply.
/// Any other value of `approvePlan` is kept.
pub fn spec_without_hold(terraform: &Value) -> Value {
    let mut spec = terraform["spec"].clone();
    if spec["approvePlan"]
        .as_str()
        .is_some_and(|it| it.starts_with("hold-"))
    {
        spec["approvePlan"] = "hold".into();
        spec["suspend"].take();
    }
    spec
}
