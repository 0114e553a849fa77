//! Says what keeps a stage's run from succeeding, in words for the claim's author.

use k8s_openapi::jiff::Timestamp;

use super::view::StageView;
use crate::api::{Operation, Reason};
use crate::engine::wrapper::{Refusal, unsaved_state_name};
use crate::engine::{DesiredStage, Diagnostic, RunState, Terraform};
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Health, Readiness};

impl StageView<'_> {
    /// Says what an object that has not finished is `doing`, or why it is not getting there.
    pub fn describe(&self, terraform: &Terraform, doing: &str) -> Readiness {
        if let Some(problem) = runner_problem(self.snapshot, terraform) {
            return problem;
        }
        if terraform.refusal() == Some(Refusal::UnsavedState) {
            return unsaved_state(terraform);
        }
        if let Some(message) = self.failure(terraform, &|text| self.redact(text)) {
            return Health::Failing.because(Reason::StageFailed, message);
        }
        if matches!(terraform.run_state, RunState::Locked { .. }) {
            let message = format!(
                "its state is locked; if no run is under way, the platform team can release the \
                 lock with: {}",
                self.snapshot.cli_command("unlock")
            );
            return Health::Failing.because(Reason::StateLocked, message);
        }
        match self.snapshot.stuck_since(terraform.changed_at()) {
            Some(since) => no_progress(terraform, doing, since),
            None => Health::Working.because(Reason::Progressing, doing),
        }
    }

    /// Says which step of the last run failed, where and why, if one did. `redact` hides secrets.
    pub fn failure(
        &self,
        terraform: &Terraform,
        redact: &dyn Fn(&str) -> String,
    ) -> Option<String> {
        let (operation, errors) = terraform.failure()?;
        let errors: Vec<_> = errors.iter().map(|it| self.error(it, redact)).collect();
        let was_cut_short =
            operation == Operation::Apply && terraform.last_apply.interruption().is_some();
        let verb = if was_cut_short {
            "was interrupted"
        } else {
            "failed"
        };
        Some(format!("the {operation} {verb}: {}", errors.join("; ")))
    }

    /// Returns an error as `RESOURCE at FILE:LINE, fed by FIELD: TEXT`, as far as those are known.
    fn error(&self, error: &Diagnostic, redact: &dyn Fn(&str) -> String) -> String {
        let place = error.place.as_ref();
        let place = place.map(|(file, line)| format!("{file}:{line}"));
        let at: Vec<_> = error.resource.iter().cloned().chain(place).collect();
        // Masking comes last. A secret could otherwise hide the indentation or the quotes by which
        // excerpts and values are recognised.
        let mut parts = vec![redact(&at.join(" at "))];
        let mut fields = Vec::new();
        if let Some((rendering, rendered)) = self.rendering.zip(self.rendered()) {
            for variable in &error.variables {
                fields.extend(rendering.blueprint.fields_feeding(rendered.stage, variable));
            }
        }
        fields.sort();
        fields.dedup();
        if !fields.is_empty() {
            parts.push(format!("fed by {}", fields.join(" and ")));
        }
        parts.retain(|it| !it.is_empty());
        let text = redact(&error.text);
        if parts.is_empty() {
            text
        } else {
            format!("{}: {text}", parts.join(", "))
        }
    }
}

fn no_progress(terraform: &Terraform, doing: &str, since: Timestamp) -> Readiness {
    let message = format!(
        "{doing}, with no news since {since}; unless the run is just long, the platform team \
         should check {}",
        terraform.what_to_check()
    );
    Health::Failing.because(Reason::NoProgress, message)
}

fn unsaved_state(terraform: &Terraform) -> Readiness {
    let object = terraform.key();
    let message = format!(
        "an apply could not save its state, so nothing is planned until that is saved. It is kept \
         in the Secret {}/{}, and each run tries to save it. The platform team must repair the \
         backend, or move the stage to one that takes a state over 1 MiB",
        object.namespace,
        unsaved_state_name(&object.name, 0)
    );
    Health::Stalled.because(Reason::StateNotSaved, message)
}

/// Returns why the object's run cannot start or finish, if its pod has shown that for long enough.
pub fn runner_problem(snapshot: &Snapshot, terraform: &Terraform) -> Option<Readiness> {
    let key = terraform.pod_key();
    let pod = key.as_ref().and_then(|it| snapshot.observed.pods.get(it));
    let problem = terraform.runner_problem(pod.map(AsRef::as_ref))?;
    if !snapshot.has_elapsed(problem.since, problem.patience) {
        return None;
    }
    // The pod and the object come through different watches.
    snapshot.confirm(key.into_iter().chain([terraform.key()]));
    Some(Health::Failing.because(Reason::RunnerFailed, problem.message))
}

/// Returns the reason to wait if an object that the stage's runner needs does not exist. A runner
/// that cannot start may hold one of the engine's workers, which all claims share.
pub fn missing_prerequisite(snapshot: &Snapshot, desired: &DesiredStage) -> Option<Readiness> {
    let mut missing = Vec::new();
    for needed in desired.prerequisites() {
        let cause = match (snapshot.prerequisite(&needed.object), &needed.key) {
            (None, _) => "does not exist".to_owned(),
            (Some(entries), Some(key)) if !entries.contains_key(key) => format!("has no key {key}"),
            _ => continue,
        };
        let (object, field) = (needed.object, needed.field);
        let text = format!("{object}, which `{field}` names, {cause}");
        if !missing.contains(&text) {
            missing.push(text);
        }
    }
    if missing.is_empty() {
        return None;
    }
    snapshot.look_again_soon();
    let message = format!(
        "{}; the stage runs once the platform team has provided that",
        missing.join(", and ")
    );
    Some(Health::Failing.because(Reason::PrerequisiteMissing, message))
}
