//! The `RunLog` kind, which shows OpenTofu's output to those who may edit a claim.

use k8s_openapi::jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::approval::ClaimRef;

/// The output of one stage's last plan or apply, with secrets masked.
#[derive(CustomResource, JsonSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "claimform.dev",
    version = "v1alpha1",
    kind = "RunLog",
    namespaced,
    doc = "The output of a stage's last plan or apply. Only the controller writes it.",
    printcolumn(name = "Kind", type_ = "string", json_path = ".spec.claimRef.kind"),
    printcolumn(name = "Claim", type_ = "string", json_path = ".spec.claimRef.name"),
    printcolumn(name = "Stage", type_ = "string", json_path = ".spec.stage"),
    printcolumn(name = "Operation", type_ = "string", json_path = ".spec.operation"),
    printcolumn(name = "Succeeded", type_ = "boolean", json_path = ".spec.succeeded"),
    printcolumn(name = "Age", type_ = "date", json_path = ".spec.finishedAt")
)]
#[serde(rename_all = "camelCase")]
pub struct RunLogSpec {
    /// The claim, which is in the same namespace.
    pub claim_ref: ClaimRef,
    /// The stage's name, followed by `/KEY` if it has `forEach`.
    pub stage: String,
    /// Whether this is the output of a `plan` or of an `apply`.
    pub operation: Operation,
    /// True if the command succeeded.
    pub succeeded: bool,
    /// When the command ended.
    #[schemars(with = "String")]
    pub finished_at: Timestamp,
    /// The end of the command's output.
    pub text: String,
    /// Why `text` has only the counts of changes, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
}

/// One of the two steps of a run.
#[derive(
    JsonSchema,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Operation {
    Plan,
    Apply,
}
