//! Finds the reasons to change nothing at all in any stage of a claim.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::adoption::refuse_adoption;
use super::imports::refuse_import;
use crate::api::{Departure, Reason};
use crate::base::fault::Fault;
use crate::blueprint::Blueprint;
use crate::catalog::Selection;
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::restore::missing_optional_read;
use crate::lifecycle::secrets::{any_stage_exposes, unmarked_secrets};
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::mistaken_identity;
use crate::objects::{Health, Readiness};
use crate::render::Rendering;

/// Returns the Blueprint that renders the claim, or the stall for having none.
pub fn blueprint<'s>(
    snapshot: &Snapshot<'s>,
    is_claimed: bool,
) -> Result<&'s Blueprint, Readiness> {
    let (observed, name) = (snapshot.observed, &snapshot.owner.composition);
    if let Selection::Refused(why) = &observed.selection {
        return Err(why.clone());
    }
    let Some(selected) = observed
        .selected
        .as_ref()
        .filter(|it| it.composition == *name)
    else {
        let message = if name.is_empty() {
            "no Composition serves this kind; ask the platform team for one".to_owned()
        } else {
            format!(
                "its Composition, {name}, no longer serves this kind; the platform team must \
                 restore it"
            )
        };
        return Err(Health::Stalled.because(Reason::CompositionMissing, message));
    };
    if selected.is_deleting && !is_claimed {
        let message = format!(
            "the Composition {name} is being deleted, and takes no new claims; ask the platform \
             team what replaces it"
        );
        return Err(Health::Stalled.because(Reason::CompositionDeleting, message));
    }
    let invalid = || {
        let message = format!(
            "the Composition {name} has faults, so nothing is changed; the platform team can list \
             them with: kubectl describe composition {name}"
        );
        Health::Stalled.because(Reason::CompositionInvalid, message)
    };
    observed
        .blueprint()
        .ok_or_else(|| selected.withheld.clone().unwrap_or_else(invalid))
}

/// Returns the stall for a stage whose engine has been turned off. Its object cannot be seen, which
/// would look like a finished destroy, or like room for a second object on its state.
pub fn missing_engine(snapshot: &Snapshot, record: &RecordDraft) -> Option<Readiness> {
    let mut stages = record.spec().stages.iter();
    let stage = stages.find(|it| {
        it.departure != Some(Departure::Retained) && !snapshot.observed.engines.has(it.engine)
    })?;
    let message = format!(
        "the stage {} runs on {}, which is not among the controller's --engines, so nothing is changed; \
         the platform team must turn it on again until the claim has moved to another",
        stage.shown_name(),
        stage.engine
    );
    Some(Health::Stalled.because(Reason::EngineMissing, message))
}

/// Returns the stall for a `forEach` key that holds part of a secret. Keys are shown everywhere.
pub fn secret_key(snapshot: &Snapshot, rendering: &Rendering) -> Option<Readiness> {
    let mask = LazyCell::new(|| unmarked_secrets(snapshot.observed, rendering));
    let found = rendering.stages.iter().find(|it| {
        it.stage.has_exposed_keys
            && it
                .key()
                .is_some_and(|key| !mask.find_all(&key.into()).is_empty())
    })?;
    let message = format!(
        "a key of the stage {} holds part of a secret, and keys are shown on the claim, so nothing \
         is changed; the platform team must give its `forEach` other keys",
        found.stage.name
    );
    Some(Health::Stalled.because(Reason::RenderFailed, message))
}

/// Returns why no stage of a rendered claim may change. `moved` has each stage whose state would
/// move without the platform team's consent, with the field that has changed.
pub fn claim_blocked_by(
    snapshot: &Snapshot,
    record: &RecordDraft,
    rendering: &Rendering,
    moved: &BTreeMap<String, &'static str>,
) -> Option<Readiness> {
    if snapshot.is_restored()
        && let Some(wait) =
            missing_read(snapshot, rendering).or_else(|| missing_optional_read(record, rendering))
    {
        return Some(wait);
    }
    if !rendering.faults.is_empty() {
        let faults: Vec<_> = rendering.faults.iter().map(Fault::to_string).collect();
        let message = format!(
            "the Composition {} cannot render this claim, so nothing is changed: {}",
            snapshot.owner.composition,
            snapshot.mask().apply(&faults.join("\n"))
        );
        return Some(Health::Stalled.because(Reason::RenderFailed, message));
    }
    let state_moved = rendering.stages.iter().find_map(|stage| {
        let why = match moved.get(&stage.id) {
            Some(&"engine") => format!(
                "its `engine` has changed, which needs consent although its state stays where it is; \
                 restore the earlier value, or {}",
                record.how_to_accept_a_move()
            ),
            Some(field) => format!(
                "its `{field}` has changed, which would strand its state and build everything \
                 again; restore the earlier value, or move the state and {}",
                record.how_to_accept_a_move()
            ),
            None => mistaken_identity(&record.spec().stages, rendering, stage)?,
        };
        Some(Health::Stalled.because(Reason::StateMoved, format!("{}: {why}", stage.name)))
    });
    state_moved
        .or_else(|| refuse_adoption(snapshot, record, rendering))
        .or_else(|| refuse_import(snapshot, record, rendering))
        .or_else(|| snapshot.refusal())
}

/// Returns the wait for the first object that the claim reads and that is missing or not ready.
pub fn missing_read(snapshot: &Snapshot, rendering: &Rendering) -> Option<Readiness> {
    let missing = rendering.missing.first()?;
    let mut message = missing.fault.problem.to_string();
    // The object's name may have come from a secret.
    if any_stage_exposes(snapshot.observed) {
        message = snapshot.mask().apply(&message);
    }
    Some(if missing.is_pending_claim {
        Health::Working.because(Reason::WaitingForClaim, message)
    } else {
        Health::Failing.because(Reason::ReadMissing, message)
    })
}
