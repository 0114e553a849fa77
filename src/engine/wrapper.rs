//! What the controller and the wrapper in a runner agree on: the wrapper's settings, the errors
//! with which it refuses a run, and the Secrets that it writes.

use std::io::Read;

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::prerequisite::EnvSource;
use crate::api::Operation;

/// The environment variable that holds the wrapper's [`Settings`], as JSON. Without it, the wrapper
/// only runs OpenTofu.
pub const SETTINGS_VARIABLE: &str = "CLAIMFORM_WRAPPER";
/// The environment variable that holds a [`crate::api::Replacement`] or null, as JSON. It is apart from the
/// settings because it changes the plan, and so is one of the stage's inputs.
pub const REPLACE_VARIABLE: &str = "CLAIMFORM_REPLACE";
/// The name under which the binary acts as the wrapper. The runner prefers it to `tofu`.
pub const PROGRAM: &str = "terraform";
/// The key of a log Secret, whose value is a [`Log`] as JSON.
pub const LOG_KEY: &str = "log";

/// The file beside the module that holds a compressed state to adopt.
pub const ADOPTED_STATE_FILE: &str = ".claimform.state.gz";
/// The start of the lineage of every state that `claimform adopt` has copied.
pub const ADOPTED_LINEAGE_PREFIX: &str = "claimform-adopted-";

/// What the wrapper needs to know about its stage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    /// The namespace and the name of the stage's object, and the labels and annotations that the
    /// controller finds a log Secret by.
    pub metadata: ObjectMeta,
    /// The path from the module to the root of its package.
    pub package_root: String,
    /// The variable files, as paths from the module. A later one overrides an earlier one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub var_files: Vec<String>,
    /// The objects that the runner's environment comes from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub env_sources: Vec<EnvSource>,
    /// The Secrets, one of which the engine saves a plan in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub saves_plan_as: Vec<String>,
    /// The state is someone else's, and must not be written.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub observes_only: bool,
    /// From this time on, a plan that would build in a state that was never used is refused. It is
    /// set only if the engine applies plans by itself, since the controller checks any other plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_state_from: Option<Timestamp>,
}

/// The first line of a plan that the wrapper has made. Its [`PlanHeader`] is the second, and the plan
/// itself follows. OpenTofu alone cannot read such a plan, so only the wrapper can apply it.
pub const PLAN_FIRST_LINE: &[u8] = b"claimform plan 1\n";

/// What the controller reads of the line that the wrapper puts in front of a plan.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PlanHeader {
    /// The Secrets, one of which holds the plan. The wrapper deletes that before it applies the plan.
    pub saved_as: Vec<String>,
}

impl PlanHeader {
    /// Reads a plan's header, if the wrapper has made the plan.
    pub fn of(mut plan: impl Read) -> Option<Self> {
        let mut first_line = [0; PLAN_FIRST_LINE.len()];
        plan.read_exact(&mut first_line).ok()?;
        let mut rest = serde_json::Deserializer::from_reader(plan);
        (first_line == PLAN_FIRST_LINE).then(|| Self::deserialize(&mut rest).ok())?
    }
}

/// The output of one command, as the wrapper hands it to the controller. It may hold secrets.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Log {
    pub succeeded: bool,
    pub finished_at: Timestamp,
    pub text: String,
}

/// A reason for which the wrapper stops a run, and that the controller acts on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    /// The plan would build in a new state, and would be applied with nobody judging it.
    NewState,
    /// An apply could not save its state, and the copy that was kept cannot be saved either.
    UnsavedState,
}

impl Refusal {
    /// Returns the summary of the error that the wrapper prints.
    pub fn summary(self) -> &'static str {
        match self {
            Self::NewState => "The state is new, so claimform must judge this plan",
            Self::UnsavedState => "The state of the last apply is not saved",
        }
    }

    /// Finds a refusal in the error of a run.
    pub fn find_in(error: &str) -> Option<Self> {
        let all = [Self::NewState, Self::UnsavedState];
        all.into_iter()
            .find(|it| error.contains(&format!("\nError: {}\n", it.summary())))
    }
}

/// Returns the name of the log of an object's last plan or apply.
pub fn log_name(object: &str, operation: Operation) -> String {
    format!("{object}-{operation}-log")
}

/// Returns the name of the Secret that holds one part of an object's unsaved state.
pub fn unsaved_state_name(object: &str, part: usize) -> String {
    format!("{object}-unsaved-state-{part}")
}
