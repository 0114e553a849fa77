//! Repairs a record that no longer matches the objects that exist.

use kube::ResourceExt;

use crate::api::labels;
use crate::base::identity::{are_siblings, keyed};
use crate::lifecycle::action::{Action, Changes};
use crate::lifecycle::record::{Placement, RecordDraft, StageChange};
use crate::lifecycle::snapshot::Snapshot;
use crate::render::Rendering;

/// Puts back the stages of a record that was lost, from their objects. A stage that cannot be
/// rendered has no known policy, so it is retained when it leaves.
pub fn recover_stages(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: Option<&Rendering>,
) -> Changes {
    let owner = &snapshot.owner;
    let stages = rendering.map_or(&[][..], |rendering| &rendering.stages);
    let runner_namespace = rendering.and_then(|rendering| rendering.runner_namespace.as_ref());
    let mut found = Vec::new();
    for (key, terraform) in &snapshot.observed.terraforms {
        let meta = &terraform.meta;
        let Some(shown_name) = labels::label(meta, labels::STAGE) else {
            continue;
        };
        let declared = stages.iter().find(|it| it.stage.name == shown_name);
        let first_name = declared.map_or(shown_name, |it| &it.stage.first_name);
        let name = keyed(first_name, labels::annotation(meta, labels::KEY));
        let is_adopted = owner.handed_to(meta).is_some();
        // Anyone who may write `Terraform` objects elsewhere could put our labels on one.
        if record.stage(&name).is_none()
            && (is_adopted || key.name == owner.identity.stage_object(&name))
            && runner_namespace.is_none_or(|namespace| *namespace == key.namespace)
            && snapshot.own_terraform(key).is_some()
        {
            let position = stages.iter().position(|it| are_siblings(&it.id, &name));
            let rendered = position.and_then(|position| stages.get(position));
            let observe_only = rendered.is_some_and(|it| it.stage.observe_only);
            let placement = Box::new(Placement {
                object: key.clone(),
                engine: terraform.engine,
                state: terraform.state.clone(),
                package: rendered
                    .map(|it| it.code.package.name_any())
                    .unwrap_or_default(),
                renamed_to: None,
                observe_only,
                is_adopted,
                may_apply: !observe_only,
            });
            let policy = rendering.and_then(|rendering| rendering.deletion_policy(&name));
            found.push((
                position,
                (name, StageChange::Recovered { placement, policy }),
            ));
        }
    }
    found.sort_by_key(|(position, _)| *position);
    Changes {
        record: found.into_iter().map(|(_, change)| change).collect(),
        ..Changes::default()
    }
}

/// Takes back `mayHaveApplied` for each stage whose first object the API server did not create, so
/// that the claim can still be moved or deleted.
pub fn retract_first_runs(snapshot: &Snapshot, record: &RecordDraft) -> Changes {
    let (observed, mut changes) = (snapshot.observed, Changes::default());
    for key in observed
        .last_write_error
        .iter()
        .flat_map(|it| &it.first_runs_not_made)
    {
        if let Some(stage) = record.stage_at(key)
            && snapshot.own_terraform(key).is_none()
        {
            changes.record(&stage.name, StageChange::FirstRunNotMade);
            // With no refusal, the rest of the step tries again or saves the record itself.
            changes
                .actions
                .extend(observed.refusal().map(|_| Action::SaveRecord));
        }
    }
    changes
}
