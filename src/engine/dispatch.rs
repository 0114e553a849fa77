//! Passes each manifest, read and write of a stage's object to the engine that the object belongs to.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::command::Command;
use super::desired::DesiredStage;
use super::history::RunHistory;
use super::mode::Mode;
use super::object::terraform::Terraform;
use super::object::written;
use super::run_under_way::RunnerProblem;
use super::stage::plan_names::saved_plan_names;
use super::stage::settings::merge_value;
use super::stage::wrapper::{Additions, variable};
use super::terraform_operator::report::{Report, report_name};
use super::tofu_controller::RunnerPod;
use super::wrapper::REPLACE_VARIABLE;
use super::{terraform_operator, tofu_controller};
use crate::api::{Engine, JsonMap, Replacement, json_object, labels};
use crate::base::identity::hash;
use crate::objects::{Key, Kind, Write};

impl DesiredStage {
    /// Returns the stage's `Terraform` object. `inputs` names the Secret that holds its sensitive
    /// variables and files, if it has any.
    pub fn terraform(&self, inputs: Option<&str>, mode: Mode) -> Value {
        let mut metadata =
            self.owner
                .meta(&self.namespace, &self.name, Some(&self.shown_stage), None);
        // tofu-controller adds its finalizer itself, but may not have seen an object that is to destroy.
        if mode == Mode::Destroy || self.engine == Engine::TerraformOperator {
            metadata.finalizers = Some(vec![self.engine.finalizer().to_owned()]);
        }
        let resource = self.engine.resource();
        json_object([
            ("apiVersion", resource.api_version.into()),
            ("kind", resource.kind.into()),
            ("metadata", json!(metadata)),
            ("spec", self.spec(inputs, mode).into()),
        ])
    }

    fn spec(&self, inputs: Option<&str>, mode: Mode) -> JsonMap {
        match self.engine {
            Engine::TofuController => tofu_controller::spec(self, inputs, mode),
            Engine::TerraformOperator => terraform_operator::spec(self, inputs, mode),
        }
    }

    /// Returns text that is equal for two stages with the same code, settings and inputs. Sensitive
    /// variables and files count only `with_secrets`.
    pub fn fingerprint(&self, with_secrets: bool) -> String {
        let files = self.files.iter().map(|(path, file)| {
            (
                path,
                (with_secrets || !file.sensitive).then_some(&file.text),
            )
        });
        let inputs = json!([
            [&self.namespace, &self.name],
            self.spec(None, Mode::Gated),
            self.mode == Mode::PlanOnly,
            files.collect::<Vec<_>>(),
            with_secrets.then_some(&self.sensitive_vars),
        ]);
        hash(&[&inputs.to_string()])
    }

    /// Makes the plans of the stage's manifest replace a resource.
    pub fn add_replacement(&self, manifest: &mut Value, replacement: &Replacement) {
        let variable = variable(REPLACE_VARIABLE, replacement);
        match self.engine {
            Engine::TofuController => {
                let pod = &mut manifest["spec"]["runnerPodTemplate"]["spec"];
                merge_value(pod, json!({"env": [variable]}));
            }
            Engine::TerraformOperator => terraform_operator::add_variable(manifest, &variable),
        }
    }

    /// Returns the write that creates the stage's object, or replaces the `current` one.
    pub fn write(
        &self,
        current: Option<&Terraform>,
        manifest: Value,
        additions: &Additions,
        now: Timestamp,
    ) -> Write {
        let current = current.map(|it| &*it.meta);
        let complete = |it: &mut Value| complete(self.engine, it, current, additions, now);
        written::write(self.key(), current, manifest, complete, now)
    }
}

/// Adds what is no input to an object that is about to be written.
fn complete(
    engine: Engine,
    object: &mut Value,
    current: Option<&ObjectMeta>,
    additions: &Additions,
    now: Timestamp,
) {
    match engine {
        Engine::TofuController => tofu_controller::complete(object, additions),
        Engine::TerraformOperator => terraform_operator::complete(object, current, additions, now),
    }
}

impl Terraform {
    /// Reads a `Terraform` object. `earlier` is the last view of the object of this name.
    pub fn read(mut object: DynamicObject, earlier: Option<&Self>) -> Self {
        let types = object.types.as_ref();
        let engine = types.and_then(|it| Engine::of_api_version(&it.api_version));
        let engine = engine.unwrap_or_default();
        // This annotation would hold a second copy of the whole spec.
        if let Some(annotations) = &mut object.metadata.annotations {
            annotations.remove(labels::LAST_APPLIED);
        }
        if let Err(error) = RunHistory::parse(&object.metadata) {
            let (object, annotation) = (
                Kind::Terraform(engine).key_of(&object.metadata),
                labels::RUNS,
            );
            let (line, column) = (error.line(), error.column());
            tracing::warn!(%object, line, column, "{annotation} does not parse, so it counts as empty");
        }
        match engine {
            Engine::TofuController => tofu_controller::read(&object, earlier),
            Engine::TerraformOperator => terraform_operator::read(&object, earlier),
        }
    }

    /// Reads an object as if the `report` in this Secret had been copied onto it.
    pub fn read_with_report(mut object: DynamicObject, report: &Secret) -> Self {
        if let Some(report) = Report::newer_in(report, &object.metadata) {
            let annotations = object.metadata.annotations.get_or_insert_default();
            annotations.insert(labels::REPORT.to_owned(), json!(report).to_string());
        }
        Self::read(object, None)
    }

    /// Returns the write that gives the object this command.
    pub fn write(&self, command: Command, now: Timestamp) -> Write {
        match self.engine {
            Engine::TofuController => self.tell_tofu_controller(command, now),
            Engine::TerraformOperator => self.tell_operator(command, now),
        }
    }

    /// Returns the write that gives the object this manifest and another wrapper. It starts a plan.
    pub fn rewrite(&self, manifest: Value, additions: &Additions, now: Timestamp) -> Write {
        let complete = |it: &mut Value| complete(self.engine, it, Some(&self.meta), additions, now);
        written::rewrite(
            Kind::Terraform(self.engine),
            &self.meta,
            manifest,
            complete,
            now,
        )
    }

    /// Returns the key of the Secret in which its runs report, if its engine writes no useful status.
    pub fn report_key(&self) -> Option<Key> {
        let object = (self.engine == Engine::TerraformOperator).then(|| self.key())?;
        Some(Kind::Secret.key(&object.namespace, &report_name(&object.name)))
    }

    /// Returns the write that its engine needs from us to get on, if there is one: a new `report` is
    /// copied onto the object, or a run is tried again. `is_due` says whether a time has come. Unless it
    /// `may_run`, the write lets no run or apply begin.
    pub fn upkeep(
        &self,
        report: Option<&Secret>,
        may_run: bool,
        redact: &dyn Fn(&str) -> String,
        is_due: impl FnOnce(Timestamp) -> bool,
        now: Timestamp,
    ) -> Option<Write> {
        match self.engine {
            Engine::TofuController => None,
            Engine::TerraformOperator => report
                .and_then(|it| self.copy_report(it, may_run, redact))
                .or_else(|| {
                    is_due(self.operator_retry_at().filter(|_| may_run)?)
                        .then(|| self.retry_on_operator(now))
                }),
        }
    }

    /// Returns the keys of the Secrets, one of which must go for the engine not to repeat an apply.
    pub fn repeatable_plan_keys(&self) -> Vec<Key> {
        match self.engine {
            Engine::TofuController => {
                let (state, object) = (self.state.0.unpack(), self.key());
                let names = saved_plan_names(state.get("workspace"), &object.name);
                names
                    .map(|name| Kind::Secret.key(&object.namespace, &name))
                    .into()
            }
            Engine::TerraformOperator => Vec::new(),
        }
    }

    /// Returns the key of its runner pod, if that is watched.
    pub fn pod_key(&self) -> Option<Key> {
        (self.engine == Engine::TofuController)
            .then(|| tofu_controller::runner_pod_key(&self.key()))
    }

    /// Returns what keeps its run from going on. `pod` is the one at [`Self::pod_key`], if it exists.
    pub fn runner_problem(&self, pod: Option<&RunnerPod>) -> Option<RunnerProblem> {
        match self.engine {
            Engine::TofuController => self.run_under_way?.problem(&self.pod_key()?, pod),
            Engine::TerraformOperator => terraform_operator::pod_problem(self),
        }
    }

    /// Returns whether it would need a run, or `Command::Release`, before it could go.
    pub fn has_engine_finalizer(&self) -> bool {
        labels::has_finalizer(&self.meta, self.engine.finalizer())
    }

    /// Returns its other finalizers, such as that of a hand-written object that once depended on it.
    pub fn other_finalizers(&self) -> Vec<String> {
        labels::finalizers_with(&self.meta, self.engine.finalizer(), false)
    }

    /// Says what to check if it reports nothing for a long time.
    pub fn what_to_check(&self) -> String {
        format!("{} and the runner pod of {}", self.engine, self.key())
    }
}
