//! Hand-written `Terraform` objects that the platform team has handed to a claim.

use crate::api::{Reason, labels};
use crate::base::identity::are_siblings;
use crate::engine::StateLocation;
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Health, Key, Kind, Readiness};
use crate::render::{Adopted, Outcome, RenderedStage, Rendering};

/// Returns the hand-written objects that are, or are to be, this claim's. The record's come first.
pub fn adoptions(snapshot: &Snapshot, record: &RecordDraft) -> Vec<Adopted> {
    let stages = &record.spec().stages;
    let recorded = stages.iter().filter(|stage| stage.adoption.is_some());
    let recorded = recorded.map(|stage| Adopted {
        stage: stage.name.clone(),
        namespace: None,
        object: stage.object.clone(),
        state: StateLocation(stage.state.clone()),
    });
    let offered = snapshot
        .observed
        .terraforms
        .iter()
        .filter_map(|(key, terraform)| {
            let stage = snapshot.owner.handed_to(&terraform.meta)?;
            let has_its_own_state = stages.iter().any(|it| {
                it.may_have_applied && (it.name == stage || it.renamed_to.as_deref() == Some(stage))
            });
            (!has_its_own_state).then(|| Adopted {
                stage: stage.to_owned(),
                namespace: Some(key.namespace.clone()),
                object: key.name.clone(),
                state: terraform.state.clone(),
            })
        });
    recorded.chain(offered).collect()
}

/// Returns the stall for an object that is handed to the claim and cannot be adopted. Ignoring it
/// would build a second copy of its resources.
pub fn refuse_adoption(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: &Rendering,
) -> Option<Readiness> {
    let (owner, adoptions) = (&snapshot.owner, adoptions(snapshot, record));
    snapshot
        .observed
        .terraforms
        .iter()
        .find_map(|(key, terraform)| {
            let stage = owner
                .handed_to(&terraform.meta)
                .filter(|_| !owner.owns(&terraform.meta))?;
            let why = why_not_adopted(snapshot, rendering, &adoptions, key, stage)?;
            let message = format!(
                "{key} cannot be adopted, as {why}; correct or remove its annotation {}",
                labels::ADOPT
            );
            Some(Health::Stalled.because(Reason::AdoptionRefused, message))
        })
}

fn why_not_adopted(
    snapshot: &Snapshot,
    rendering: &Rendering,
    adoptions: &[Adopted],
    object: &Key,
    name: &str,
) -> Option<String> {
    let runners = rendering.runner_namespace.as_ref()?;
    // Its key may be among those that are not known yet, and until then no key is made.
    let awaits_keys = rendering.stages.iter().any(|stage| {
        stage.is_unexpanded()
            && matches!(stage.outcome, Outcome::Waiting(_))
            && (are_siblings(&stage.name, name) || are_siblings(&stage.id, name))
    });
    let stage = rendering
        .stages
        .iter()
        .find(|it| it.name == name || it.id == name);
    if awaits_keys {
        None
    } else if object.namespace != *runners {
        // One in a third namespace is ignored, or anyone who has a namespace could stall any claim.
        let is_near = object.namespace == snapshot.owner.identity.claim().namespace;
        is_near.then(|| format!("it is not in the runner namespace, {runners}"))
    } else if stage.is_some_and(|it| {
        !it.stage.engine.can_adopt() || object.kind != Kind::Terraform(it.stage.engine)
    }) {
        Some(
            "that needs both it and the Composition to be of an engine that can adopt objects"
                .to_owned(),
        )
    } else if stage.is_none_or(RenderedStage::is_unexpanded) {
        Some("the claim has no stage of that name and key".to_owned())
    } else {
        let names = [&stage?.id, &stage?.name];
        let first = adoptions.iter().find(|it| it.is_for(&names, runners));
        let has_another = first.is_none_or(|first| first.object != object.name);
        has_another.then(|| "the stage has another object".to_owned())
    }
}
