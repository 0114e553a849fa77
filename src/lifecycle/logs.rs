//! Turns the output that a runner's wrapper has left in a Secret into a `RunLog`, which those who
//! may edit the claim can read.

use std::sync::LazyLock;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::ObjectMeta;
use regex::Regex;

use super::run_mask::run_mask;
use super::secrets::any_recorded_stage_exposes;
use super::snapshot::Snapshot;
use crate::api::{Operation, RecordedStage, RunLog, RunLogSpec, labels};
use crate::engine::SecretRole;
use crate::engine::wrapper::{LOG_KEY, Log, log_name};
use crate::objects::Kind;

/// One log to pass on. Losing it harms nothing, so it is no [`super::action::Action`], and a failure
/// to write it holds up nothing.
pub struct LogToPublish {
    /// The wrapper's Secret, which is deleted afterwards.
    pub secret: ObjectMeta,
    /// It is `None` if there is nothing to show.
    pub log: Option<RunLog>,
}

/// Returns the logs that the claim's runners have left.
pub fn logs(snapshot: &Snapshot) -> Vec<LogToPublish> {
    let (observed, mut logs) = (snapshot.observed, Vec::new());
    for stage in observed.record.iter().flat_map(|it| &it.spec.stages) {
        for operation in [Operation::Plan, Operation::Apply] {
            let key = Kind::Secret.key(&stage.namespace, &log_name(&stage.object, operation));
            if let Some(secret) = observed.secrets.get(&key)
                && SecretRole::Log.is_on(&secret.metadata)
                && snapshot.owner.owns(&secret.metadata)
            {
                logs.push(LogToPublish {
                    secret: secret.metadata.clone(),
                    log: run_log(snapshot, stage, operation, secret),
                });
            }
        }
    }
    logs
}

fn run_log(
    snapshot: &Snapshot,
    stage: &RecordedStage,
    operation: Operation,
    secret: &Secret,
) -> Option<RunLog> {
    let observed = snapshot.observed;
    let log: Log = serde_json::from_slice(&secret.data.as_ref()?.get(LOG_KEY)?.0).ok()?;
    let terraform = observed.terraforms.get(&stage.key())?;
    let mask = if any_recorded_stage_exposes(observed) {
        Err(
            "a secret feeds a variable that its module does not mark sensitive, so the output \
             could hold parts of that secret",
        )
    } else {
        run_mask(snapshot, &terraform.named_secrets)
    };
    let (text, withheld) = match mask {
        Ok(mask) => (mask.apply(&without_attributes(&log.text)), None),
        Err(why) => {
            let counts = log.text.split_inclusive('\n').filter(|it| is_count(it));
            (counts.collect(), Some(why.to_owned()))
        }
    };
    let owner = observed.owner_reference();
    let spec = RunLogSpec {
        claim_ref: observed.claim_ref(),
        stage: stage.shown_name().to_owned(),
        operation,
        succeeded: log.succeeded,
        finished_at: log.finished_at,
        text,
        withheld,
    };
    let name = log_name(&observed.identity.stage_object(&stage.name), operation);
    let mut log = RunLog::new(&name, spec);
    log.metadata.namespace = Some(observed.review_namespace().to_owned());
    log.labels_mut()
        .insert(labels::CLAIM_UID.to_owned(), owner.uid.clone());
    log.metadata.owner_references = Some(vec![owner]);
    Some(log)
}

/// Returns the output without the values of resources and outputs, and without source excerpts.
///
/// These can hold secrets that no mask knows: a password that the module has made, one from before
/// a rotation, or the backend's credentials. OpenTofu's marks do not cover an attribute that a
/// provider computes from a sensitive one.
fn without_attributes(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines().take_while(|line| *line != "Outputs:") {
        let is_heading = ["  # ", "  with ", "  on "]
            .iter()
            .any(|it| line.starts_with(it));
        let number = line.split_once(':').map(|(number, _)| number);
        // A line of JSON is the state, which OpenTofu prints if it can save it nowhere.
        let has_values = line.starts_with([' ', '{', '-', '+'])
            || number.is_some_and(|it| it.parse::<u32>().is_ok());
        let is_second_gap = line.is_empty() && kept.ends_with("\n\n");
        if (is_heading || !has_values) && !is_second_gap {
            kept += line.split_once(" [id=").map_or(line, |(before, _)| before);
            kept += "\n";
        }
    }
    kept
}

/// Returns whether a line is OpenTofu's count of changes, which has only its own words and numbers.
fn is_count(line: &str) -> bool {
    static COUNT: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        let action =
            "to (add|change|destroy|forget|import)|added|changed|destroyed|forgotten|imported";
        Regex::new(&format!(
            r"^(Plan|Apply complete! Resources):( [0-9]{{1,4}} ({action})[,.])+\n?$"
        ))
    });
    COUNT.as_ref().is_ok_and(|it| it.is_match(line))
}
