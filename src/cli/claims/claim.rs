//! A claim as the commands see it.

use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};

use super::kinds::ClaimKind;
use super::records;
use super::stage::{make_printable, non_empty, stage_name};
use crate::api::{ClaimRecord, ClaimStatus, Reason, StageStatus};
use crate::base::fault::Problem;
use crate::cli::terminal::escaped;
use crate::schema::is_dns_label;

/// A claim's identity, and the parts of its status that the commands show. Someone other than the
/// controller may have written the status, so all its text has been made safe to print.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub api_version: String,
    pub kind: String,
    /// It is empty if the claim is cluster-scoped.
    pub namespace: String,
    pub name: String,
    /// The namespace of its approvals, plans and logs.
    pub review_namespace: String,
    /// The name of its record, if the claim itself has gone. `uid` is then the record's.
    pub gone_record: Option<String>,
    /// `KIND/NAME`, as the user would type it.
    pub target: String,
    pub uid: String,
    pub generation: i64,
    /// The generation that the status describes, or `None` if the controller has not written one.
    pub observed_generation: Option<i64>,
    /// Whether the Ready condition is true for the claim's current generation.
    pub ready: bool,
    pub stalled: bool,
    /// The reason of the Ready condition.
    pub reason: Option<String>,
    /// The message of the Ready condition.
    pub message: Option<String>,
    pub composition: Option<String>,
    pub revision: Option<String>,
    pub stages: Vec<StageStatus>,
    /// Why the status could not be parsed. The other fields are then those of an empty status.
    pub unreadable: Option<Problem>,
}

impl Claim {
    /// Reads an item of a list or watch, which is the claim's record if the kind is another team's.
    pub fn listed(kind: &ClaimKind, item: &DynamicObject) -> Self {
        if kind.is_foreign {
            Self::read(kind, &records::as_claim(item))
        } else {
            Self::read(kind, item)
        }
    }

    /// Reads a claim that has gone from its record.
    pub fn gone(kind: &ClaimKind, record: &ClaimRecord) -> Self {
        let object = DynamicObject::new("", &kind.resource).data(json!(record));
        Self {
            uid: record.uid().unwrap_or_default(),
            gone_record: Some(record.name_any()),
            ..Self::read(kind, &records::as_claim(&object))
        }
    }

    /// Reads a claim. It never fails, so that one unreadable status cannot hide the rest of a list.
    pub fn read(kind: &ClaimKind, object: &DynamicObject) -> Self {
        let namespace = object.namespace().unwrap_or_default();
        let target = format!("{}/{}", kind.spelling, object.name_any());
        let (status, unreadable) = match parse_status(&object.data["status"]) {
            Ok(status) => (status, None),
            Err(why) => {
                let problem = Problem::new(
                    format!(
                        "cannot read the status of {}: {why}",
                        place(&target, &namespace)
                    ),
                    "use the same version of claimform as the controller, and if you do, ask the \
                     platform team what else writes that status",
                );
                (ClaimStatus::default(), Some(problem))
            }
        };
        let generation = object.metadata.generation.unwrap_or_default();
        // The CRD's default is -1.
        let observed_generation = Some(status.observed_generation).filter(|n| *n > 0);
        let is_true = |type_| {
            status
                .condition(type_)
                .is_some_and(|it| it.status == "True")
        };
        let ready = status.condition("Ready");
        let details = &status.claimform;
        Self {
            api_version: kind.resource.api_version.clone(),
            kind: kind.resource.kind.clone(),
            review_namespace: (details.review_namespace.clone())
                .filter(|it| is_dns_label(it))
                .unwrap_or_else(|| namespace.clone()),
            gone_record: None,
            namespace,
            name: object.name_any(),
            target,
            uid: object.uid().unwrap_or_default(),
            generation,
            observed_generation,
            ready: is_true("Ready") && observed_generation == Some(generation),
            stalled: is_true("Stalled"),
            reason: ready.and_then(|it| non_empty(&it.reason)),
            message: ready.and_then(|it| non_empty(&it.message)),
            composition: details.composition.as_deref().and_then(non_empty),
            revision: details.revision.as_deref().and_then(non_empty),
            stages: details
                .stages
                .iter()
                .flatten()
                .map(make_printable)
                .collect(),
            unreadable,
        }
    }

    /// Returns `KIND/NAME in NAMESPACE`.
    pub fn place(&self) -> String {
        place(&self.target, &self.namespace)
    }

    /// Returns the reason of the Ready condition, unless it is one that this release does not know.
    pub fn known_reason(&self) -> Option<Reason> {
        serde_json::from_value(self.reason.clone()?.into()).ok()
    }

    /// Returns the stages that `--stage` selects: all of them, one, or every key of one. Fails if
    /// there is no such stage, or if the status is unreadable.
    pub fn stages_named(&self, name: Option<&str>) -> Result<Vec<&StageStatus>, Problem> {
        if let Some(problem) = &self.unreadable {
            return Err(problem.clone());
        }
        let mut stages: Vec<_> = self.stages.iter().collect();
        if let Some(name) = name {
            stages.retain(|stage| name == stage.name || name == stage_name(stage));
            if stages.is_empty() && !self.stages.is_empty() {
                let cause = format!("{} has no stage `{name}`", self.target);
                let known = self.stages.iter().map(stage_name);
                return Err(Problem::unknown_name(cause, name, known));
            }
        }
        Ok(stages)
    }

    /// Returns the generation that the status describes, if the claim has been edited since.
    pub fn outdated(&self) -> Option<i64> {
        self.observed_generation
            .filter(|observed| *observed != self.generation)
    }
}

/// Returns `TARGET in NAMESPACE`, or only the target if the namespace is empty.
pub fn place(target: &str, namespace: &str) -> String {
    match namespace {
        "" => target.to_owned(),
        namespace => format!("{target} in {namespace}"),
    }
}

/// Parses a status, which may be absent. An error names the field, and is safe to print.
fn parse_status(status: &Value) -> Result<ClaimStatus, String> {
    if status.is_null() {
        return Ok(ClaimStatus::default());
    }
    serde_path_to_error::deserialize(status).map_err(|error| escaped(&error.to_string()))
}
