//! What an object's tasks have done. Each report repeats all that still matters of the earlier ones,
//! so the controller may miss some.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};

use crate::api::{StateLock, labels};
use crate::engine::failure::RunError;
use crate::engine::history::Moment;
use crate::engine::object::lock::read_lock;

/// The key of a report Secret, whose value is a [`Report`] as JSON.
pub const REPORT_KEY: &str = "report";
/// An object's annotations may take 256 KiB, and hold an error twice.
const MAX_ERROR_BYTES: usize = 20_000;
const TOO_LONG: &str = "the error is too long to show here, and `claimform logs` has its end";

/// Returns the name of the Secret in which the named object's tasks report.
pub fn report_name(object: &str) -> String {
    format!("{object}-report")
}

/// The last word of an object's tasks.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The UID of the object. The report of an earlier one, or of one in a backup, does not count.
    uid: Option<String>,
    /// It rises with each report, and is 0 before the first.
    pub number: u64,
    /// The generation whose run it is about.
    pub generation: i64,
    pub outcome: Outcome,
    pub(super) at: Option<Moment>,
    pub(super) planned_at: Option<Moment>,
    /// When a run last ended without an error.
    pub(super) checked_at: Option<Moment>,
    pub(super) last_apply: Option<Apply>,
    pub(super) has_ever_succeeded: bool,
}

/// How a run has ended, unless it is `Applying`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Outcome {
    /// It has done nothing, because that was its order.
    #[default]
    Skipped,
    /// It has saved a plan, which may be empty.
    Planned {
        has_changes: bool,
        has_outputs: bool,
    },
    /// It applies a plan, or will as soon as this report is on the object.
    Applying,
    Applied {
        has_outputs: bool,
    },
    Destroyed,
    Failed(Failure),
}

/// How a run has failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub(super) error: RunError,
    pub(super) in_apply: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) lock: Option<StateLock>,
}

/// An apply that has begun.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Apply {
    /// The number of the report that announced it.
    pub number: u64,
    pub since: Moment,
    /// It has ended, or has been found dead, without saving its state for certain.
    pub is_interrupted: bool,
}

impl Failure {
    /// Reads the error output of a run. No text is cut short, since half of a secret cannot be masked.
    pub fn read(text: &str, in_apply: bool) -> Self {
        let mut error = RunError::read(text);
        let mut bytes = 0;
        error.diagnostics.retain(|it| {
            bytes += serde_json::json!(it).to_string().len();
            bytes <= MAX_ERROR_BYTES
        });
        if error.diagnostics.is_empty() {
            error.diagnostics = RunError::read(TOO_LONG).diagnostics;
        }
        let is_locked = text.contains("Error: Error acquiring the state lock");
        Self {
            error,
            in_apply,
            lock: Some(read_lock(text)).filter(|it| is_locked && !it.id.is_empty()),
        }
    }
}

impl Report {
    /// Returns the report that the controller has copied onto the object. It is empty if there is none.
    pub fn on(object: &ObjectMeta) -> Self {
        let text = labels::annotation(object, labels::REPORT).unwrap_or_default();
        Self::parse(object, text.as_bytes()).unwrap_or_else(|| Self {
            uid: object.uid.clone(),
            ..Self::default()
        })
    }

    /// Returns the report in the Secret, if it is the object's and is newer than the one on that.
    pub fn newer_in(secret: &Secret, object: &ObjectMeta) -> Option<Self> {
        let report = Self::parse(object, &secret.data.as_ref()?.get(REPORT_KEY)?.0)?;
        (report.number > Self::on(object).number).then_some(report)
    }

    fn parse(object: &ObjectMeta, text: &[u8]) -> Option<Self> {
        let report: Self = serde_json::from_slice(text).ok()?;
        (report.uid == object.uid).then_some(report)
    }

    /// Returns the report that follows this one, with this outcome of this generation's run.
    #[must_use]
    pub fn then(&self, generation: i64, outcome: Outcome, now: Timestamp) -> Self {
        let (mut next, now) = (self.clone(), Moment::of(now));
        next.number = self.number.saturating_add(1);
        match outcome {
            Outcome::Planned { .. } => (next.planned_at, next.checked_at) = (Some(now), Some(now)),
            Outcome::Applied { .. } => {
                (next.has_ever_succeeded, next.checked_at) = (true, Some(now));
            }
            Outcome::Applying => {
                next.last_apply = Some(Apply {
                    number: next.number,
                    since: now,
                    is_interrupted: false,
                });
            }
            Outcome::Skipped | Outcome::Destroyed | Outcome::Failed(_) => {}
        }
        (next.generation, next.outcome, next.at) = (generation, outcome, Some(now));
        next
    }

    /// Notes that the last apply may have made resources that its state lacks.
    pub fn interrupt(&mut self) {
        if let Some(apply) = &mut self.last_apply {
            apply.is_interrupted = true;
        }
    }

    /// Forgets an apply that was announced and never began. `before` is the report ahead of that.
    pub fn withdraw_apply(&mut self, before: &Self) {
        self.last_apply.clone_from(&before.last_apply);
    }
}
