//! What an object's tasks run. The operator has no field for a package or for variables, so this
//! travels as a comment in place of the module.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::desired::DesiredStage;
use crate::engine::mode::Mode;

/// Its number changes whenever an older task would misread a job or an order. A site builds the task
/// image itself, so that may be of another release than the controller.
const FIRST_LINE: &str = "# claimform job 1\n";

/// One stage's package, inputs and settings. It holds no secret.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub package: Package,
    /// The fields that are the same on every engine.
    pub spec: Value,
}

/// Where a task gets its package.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Package {
    /// The package's name with a part of its digest.
    pub source: String,
    /// It is `oci://HOST/REPOSITORY@DIGEST`.
    pub reference: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
    /// The Secret that has a Docker config for the registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl Job {
    /// Returns the job of a stage.
    pub(super) fn new(stage: &DesiredStage, inputs: Option<&str>, mode: Mode) -> Self {
        let package = &stage.package.spec;
        Self {
            package: Package {
                source: stage.source.clone(),
                reference: format!("{}@{}", package.url, package.digest),
                insecure: package.insecure,
                secret: package.secret_ref.as_ref().map(|it| it.name.clone()),
            },
            spec: stage.run_spec(inputs, mode).into(),
        }
    }

    /// Reads the job in an object's spec, unless it has none in this release's format.
    pub fn of(spec: &Value) -> Option<Self> {
        let text = spec["terraformModule"]["inline"].as_str()?;
        let lines = text.strip_prefix(FIRST_LINE)?.lines();
        let json: Option<String> = lines.map(|line| line.strip_prefix('#')).collect();
        serde_json::from_str(&json?).ok()
    }

    /// Returns the job as a module that has only comments. JSON escapes every line end in a string.
    pub(super) fn as_module(&self) -> String {
        let json = format!("{:#}", json!(self));
        format!("{FIRST_LINE}# {}\n", json.replace('\n', "\n# "))
    }
}
