//! What an object's tasks may do. It is an annotation, which tasks can read and not write, and whose
//! change starts no pod.

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::report::Failure;
use crate::api::labels;
use crate::engine::history::Moment;
use crate::engine::object::written;

/// The content of the annotation `claimform.dev/order`. An empty one allows only a plan.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Order {
    /// When the last run was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) at: Option<Moment>,
    /// When a run was first asked for, if none has started since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) waits_since: Option<Moment>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) suspended: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) destroys_on_deletion: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) apply: Option<ApprovedPlan>,
    /// The id of a state lock to release first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlock: Option<String>,
    /// How many runs have failed in a row, and how the last one did, if this run tries again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) retries: Option<(u32, Failure)>,
}

/// The one saved plan that may be applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovedPlan {
    pub id: String,
    /// The generation that made it, which is part of its id.
    pub generation: i64,
}

/// What a task is to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Nothing,
    Plan {
        destroys: bool,
    },
    Apply(ApprovedPlan),
    /// Make a destroy plan, and apply it.
    Destroy,
}

impl Order {
    /// Reads an object's order. One that someone has broken counts as empty.
    pub fn of(object: &ObjectMeta) -> Self {
        let text = labels::annotation(object, labels::ORDER).unwrap_or_default();
        serde_json::from_str(text).unwrap_or_default()
    }

    /// Adds the annotation to a manifest or a patch.
    pub(super) fn add_to(&self, body: &mut Value) {
        body["metadata"]["annotations"][labels::ORDER] = json!(self).to_string().into();
    }
}

impl Work {
    /// Returns what the object's present generation calls for. This alone lets a task change anything.
    pub fn of(object: &ObjectMeta) -> Self {
        let order = Order::of(object);
        match (
            object.deletion_timestamp.is_some(),
            order.destroys_on_deletion,
        ) {
            _ if order.suspended => Self::Nothing,
            (true, true) => Self::Destroy,
            (true, false) | (false, true) => Self::Nothing,
            (false, false) => match order.apply {
                Some(plan) if written::is_unedited(object) => Self::Apply(plan),
                _ => Self::Plan {
                    destroys: written::is_removal(object),
                },
            },
        }
    }
}
