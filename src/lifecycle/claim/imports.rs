//! Finds the imports that cannot be carried out. Ignoring one would build a second copy of its
//! resources, so it stalls the whole claim.

use kube::ResourceExt;

use crate::api::{ADOPTED_STATE_KEY, ClaimImport, Reason, Unreviewed, is_resource_address};
use crate::base::identity::are_siblings;
use crate::engine::{DesiredStage, Mode};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::{imports_for, is_for_stage};
use crate::objects::{Health, Kind, Readiness};
use crate::render::{Outcome, Rendering};

/// Returns the stall for the first such import.
pub fn refuse_import(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: &Rendering,
) -> Option<Readiness> {
    snapshot.open_imports().into_iter().find_map(|import| {
        let why = why_not(snapshot, record, rendering, import)?;
        let message = format!(
            "nothing is changed, because the ClaimImport {} cannot be carried out: {why}; the \
             platform team must delete it, and make another",
            import.name_any()
        );
        Some(Health::Stalled.because(Reason::ImportRefused, message))
    })
}

fn why_not(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: &Rendering,
    import: &ClaimImport,
) -> Option<String> {
    let is_plain = |address: &str| !address.contains("${") && !address.contains("%{");
    let mut addresses = import.spec.resources.iter().map(|it| &it.address);
    if let Some(position) = addresses.position(|it| !is_resource_address(it) || !is_plain(it)) {
        return Some(format!(
            "`resources[{position}].address` is not that of a managed resource"
        ));
    }
    let stages = rendering.stages.iter();
    let stages: Vec<_> = stages
        .filter(|it| !matches!(it.outcome, Outcome::Skipped))
        .collect();
    let wanted = import.spec.stage.as_deref();
    // Its key may be among those that are not known yet, and until then no key is made.
    let awaits_keys = stages
        .iter()
        .any(|it| it.is_unexpanded() && wanted.is_none_or(|name| are_siblings(&it.name, name)));
    let mut matching = stages
        .iter()
        .filter(|it| is_for_stage(import, [&it.id, &it.name]));
    let cause = match (matching.next(), matching.next()) {
        (Some(stage), None) => return why_not_into(snapshot, record, stage.desired()?, import),
        (None, _) if awaits_keys => return None,
        (None, _) => "the claim has no stage of that name and key",
        (Some(_), Some(_)) => "it names no stage, and the claim has several",
    };
    let names: Vec<_> = stages.iter().take(10).map(|it| it.name.as_str()).collect();
    Some(format!("{cause} ({})", names.join(", ")))
}

fn why_not_into(
    snapshot: &Snapshot,
    record: &RecordDraft,
    stage: &DesiredStage,
    import: &ClaimImport,
) -> Option<String> {
    if stage.mode == Mode::PlanOnly || !stage.state().saves_plans() {
        return Some("the stage only observes, or its backend saves no plan to approve".to_owned());
    }
    let adopted = import.spec.state.as_ref()?;
    let recorded = record.stage(&stage.stage).cloned().unwrap_or_default();
    let is_new = recorded.adopted_state.as_ref() != Some(&adopted.secret_name);
    let is_a_correction = recorded.unreviewed == Some(Unreviewed::State);
    let all = imports_for(snapshot, stage).into_iter();
    let why = if all.filter(|it| it.spec.state.is_some()).count() > 1 {
        "another one also has a state for this stage"
    } else if snapshot.observed.engines.image(stage.engine).is_none() {
        "runners have no wrapper, which copies the state"
    } else if !is_new {
        return None;
    } else if recorded.adopted_state.is_some() && !is_a_correction {
        "the stage has adopted a state before, so more resources must be imported"
    } else if recorded.has_resources && !is_a_correction && !adopted.destroy_existing {
        "the stage has built resources of its own, and only --destroy-existing replaces those"
    } else {
        let secret = Kind::Secret.key(&stage.namespace, &adopted.secret_name);
        let entries = snapshot.prerequisite(&secret);
        if entries.is_some_and(|it| it.contains_key(ADOPTED_STATE_KEY)) {
            return None;
        }
        snapshot.look_again_soon();
        return Some(format!(
            "its state is not in the {secret}, so give `--runner-namespace {}`",
            stage.namespace
        ));
    };
    Some(why.to_owned())
}
