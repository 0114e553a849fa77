//! Reads the JSON form of a plan. Changes are taken one at a time, so that memory does not grow
//! with the values of those that stay as they are.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::attributes::{compare_output, compare_resource, is_marked};
use super::details::{Details, ResourceDetails, Secrets};
use super::shape::{ResourceShape, ShapeBuilder};
use super::state::StoredState;
use super::stored::{Step, StoredActions, StoredChange, StoredResource, StoredValues, one_by_one};
use super::summary::{ResourceChange, Summary};
use crate::api::ResourceAction;

/// Resources that are files in the runner. Each run starts without them.
const RUNNER_FILES: &[&str] = &["local_file", "local_sensitive_file", "archive_file"];
/// The memory for the attributes of all resources with one action. Each action has its own, so that
/// thousands of new resources cannot crowd out the one that is replaced.
const MAX_BYTES_PER_ACTION: usize = 2 << 20;

#[derive(Deserialize)]
struct StoredPlan {
    /// Required, so that other JSON is not taken for an empty plan.
    #[serde(rename = "format_version")]
    _format_version: IgnoredAny,
    #[serde(default, deserialize_with = "one_by_one")]
    resource_changes: Changes,
    /// The data sources that were read during the plan show here alone.
    #[serde(default)]
    prior_state: StoredState,
    /// Resources that were removed behind OpenTofu's back show here alone.
    #[serde(default)]
    resource_drift: Vec<StoredResource<StoredActions>>,
    #[serde(default)]
    output_changes: BTreeMap<String, StoredValues>,
    /// Calls of a provider's actions, which can do anything.
    #[serde(default)]
    action_invocations: Vec<IgnoredAny>,
    complete: Option<bool>,
}

/// Reads what `tofu show -json` prints for a plan.
pub fn read(json: impl Read) -> serde_json::Result<(Summary, Details)> {
    let plan: StoredPlan = serde_json::from_reader(json)?;
    let Changes {
        mut entries,
        mut shape,
        mut secrets,
        had_resources,
        leaves_resources,
        ..
    } = plan.resource_changes;
    secrets.extend([plan.prior_state.values.root_module]);
    entries.sort_by(|(one, _), (other, _)| {
        (one.action, &one.address).cmp(&(other.action, &other.address))
    });
    let (resources, details): (Vec<_>, _) = entries.into_iter().unzip();
    let had_resources = had_resources || !plan.resource_drift.is_empty();
    let had_outputs = plan.output_changes.values().any(|it| !it.before.is_null());
    let vanished = vanished(plan.resource_drift, &resources);
    for address in &vanished {
        shape.add_fact("vanished", address);
    }
    let unlisted = if plan.action_invocations.is_empty() {
        (plan.complete == Some(false)).then_some("it is incomplete")
    } else {
        Some("it invokes a provider's actions")
    };
    if let Some(unlisted) = unlisted {
        shape.add_fact(unlisted, "");
    }
    let summary = Summary {
        resources,
        vanished,
        unlisted,
        shape: shape.finish(),
        had_state: had_resources || had_outputs,
        had_resources,
        leaves_resources,
    };
    let details = Details {
        resources: details,
        secrets,
        ..Details::default()
    };
    Ok((summary, with_outputs(details, plan.output_changes)))
}

fn with_outputs(mut details: Details, outputs: BTreeMap<String, StoredValues>) -> Details {
    let mut room = MAX_BYTES_PER_ACTION;
    for (name, values) in outputs {
        details.secrets.collect(&values);
        compare_output(&name, &values, &mut |it| details.outputs.add(it, &mut room));
        if is_marked(&values.after_unknown) {
            details.unknown_outputs.push(name);
        } else if !values.after.is_null() {
            details.planned_outputs.insert(name, values.after);
        }
    }
    details
}

/// Returns the drifted resources that are gone, and whose type the plan creates. The address is
/// not compared, since the same plan may make one again under a new key.
fn vanished(
    drifted: Vec<StoredResource<StoredActions>>,
    planned: &[ResourceChange],
) -> Vec<String> {
    let created = planned
        .iter()
        .filter(|it| it.action == ResourceAction::Create);
    let created: BTreeSet<_> = created.map(|it| it.type_.as_str()).collect();
    let vanished = drifted.into_iter().filter(|resource| {
        resource.mode == "managed"
            && resource.change.actions == [Step::Delete]
            && created.contains(resource.type_.as_str())
            && !RUNNER_FILES.contains(&resource.type_.as_str())
    });
    vanished.map(|resource| resource.address).collect()
}

/// What is kept of `resource_changes`.
#[derive(Default)]
struct Changes {
    entries: Vec<(ResourceChange, ResourceDetails)>,
    shape: ShapeBuilder,
    secrets: Secrets,
    /// The bytes that are left for the attributes of each action.
    room: BTreeMap<ResourceAction, usize>,
    had_resources: bool,
    leaves_resources: bool,
}

impl Changes {
    /// Adds one entry for the resource's change, one if it is imported, and one if it is moved.
    fn add(&mut self, stored: StoredResource<StoredChange>) {
        let StoredChange {
            actions,
            importing,
            values,
        } = stored.change;
        self.secrets.collect(&values);
        if stored.mode != "managed" {
            return;
        }
        self.had_resources |= !values.before.is_null() && importing.is_none();
        self.leaves_resources |= !matches!(actions[..], [Step::Delete | Step::Forget]);
        let has = |step| actions.contains(&step);
        let change = match (has(Step::Create), has(Step::Delete), has(Step::Forget)) {
            (true, true, _) | (true, _, true) => Some(ResourceAction::Replace),
            (_, true, _) => Some(ResourceAction::Delete),
            (_, _, true) => Some(ResourceAction::Forget),
            (true, ..) => Some(ResourceAction::Create),
            _ => has(Step::Update).then_some(ResourceAction::Update),
        };
        let import = importing.map(|_| ResourceAction::Import);
        let moved = stored.previous_address.map(|_| ResourceAction::Move);
        for action in [change, import, moved].into_iter().flatten() {
            let (mut details, mut shape) = (ResourceDetails::default(), ResourceShape::default());
            let mut steps = Vec::new();
            if Some(action) == change {
                steps.clone_from(&actions);
                details.reason.clone_from(&stored.action_reason);
                let room = self.room.entry(action).or_insert(MAX_BYTES_PER_ACTION);
                compare_resource(&values, &mut |attribute| {
                    shape.add(&attribute);
                    details.add(attribute, room);
                });
            }
            let reason = details.reason.as_deref();
            self.shape
                .add_resource(&stored.address, (action, &steps), reason, &shape);
            let entry = ResourceChange {
                address: stored.address.clone(),
                type_: stored.type_.clone(),
                action,
                steps,
            };
            self.entries.push((entry, details));
        }
    }
}

impl Extend<StoredResource<StoredChange>> for Changes {
    fn extend<I: IntoIterator<Item = StoredResource<StoredChange>>>(&mut self, resources: I) {
        resources.into_iter().for_each(|it| self.add(it));
    }
}
