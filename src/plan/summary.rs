//! What a plan would do, without its values.

use serde::Serialize;
use serde_json::{Value, json};

use super::attributes::Content;
use super::details::Details;
use super::shape::Shape;
use super::stored::Step;
use crate::api::{PlanCause, PlanCounts, ResourceAction};

/// One saved plan.
#[derive(Debug)]
pub struct Plan {
    /// A hash of the object, its generation (and so its inputs and digest) and the very bytes that
    /// an apply would run. An approval names this.
    pub id: String,
    /// The name and the UID of a Secret that it cannot be applied without.
    pub stored_in: Option<(String, String)>,
    /// Only the wrapper can apply it, and the wrapper first deletes that Secret.
    pub is_deleted_by_wrapper: bool,
    /// What it would do, or why the plan cannot be judged.
    pub summary: Result<Summary, String>,
}

/// What a plan would do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    /// A resource that is imported or moved, and also changed, has an entry for each.
    pub resources: Vec<ResourceChange>,
    /// The addresses of resources that were deleted outside Terraform, and would be made again.
    pub vanished: Vec<String>,
    /// What it would do that `resources` does not show, so that no rule can judge it.
    pub unlisted: Option<&'static str>,
    pub shape: Shape,
    /// The state held something when the plan was made.
    pub had_state: bool,
    pub had_resources: bool,
    pub leaves_resources: bool,
}

/// What a plan would do to one resource.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ResourceChange {
    pub address: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub action: ResourceAction,
    #[serde(skip)]
    pub(super) steps: Vec<Step>,
}

impl Plan {
    /// Returns the addresses of the resources that were deleted outside Terraform, and that the
    /// plan would create again.
    pub fn vanished(&self) -> &[String] {
        self.summary.as_ref().map_or(&[], |it| &it.vanished)
    }
}

impl Summary {
    /// Returns the counts that the status and `autoApprove` see.
    pub fn counts(&self) -> PlanCounts {
        PlanCounts {
            add: self.count(Step::Create),
            change: self.count(Step::Update),
            destroy: self.count(Step::Delete),
            forget: self.count(Step::Forget),
            imports: self.count_of(ResourceAction::Import),
            vanished: self.vanished.len(),
        }
    }

    /// Returns the `plan` that rules read, without `changes`.
    pub fn for_rules(&self, cause: PlanCause) -> Value {
        let mut plan = json!(self.counts());
        plan["cause"] = json!(cause);
        plan["resources"] = json!(self.resources);
        plan
    }

    /// Returns the `plan.changes` that rules read, or `None` if the plan is too large to list them.
    pub fn changes_for_rules(&self, details: &Details) -> Option<Value> {
        let mut changes = Vec::new();
        for (resource, details) in self.resources.iter().zip(&details.resources) {
            if details.omitted > 0 {
                return None;
            }
            for attribute in &details.attributes {
                let mut change = json!(resource);
                change["path"] = attribute.path.as_str().into();
                change["forcesReplacement"] = attribute.forces_replacement.into();
                for (side, content) in [("before", &attribute.before), ("after", &attribute.after)]
                {
                    if let Content::Value(value) = content {
                        change[side] = value.clone();
                    }
                }
                changes.push(change);
            }
        }
        Some(changes.into())
    }

    /// Returns how many of the entries have this action.
    pub fn count_of(&self, action: ResourceAction) -> usize {
        let all = self.resources.iter();
        all.filter(|resource| resource.action == action).count()
    }

    /// Returns how many resources have this step. A replacement has both a create and a delete.
    pub(super) fn count(&self, step: Step) -> usize {
        self.resources
            .iter()
            .filter(|resource| resource.steps.contains(&step))
            .count()
    }
}
