//! Chooses a claim's Composition and revision.

use std::sync::Arc;

use kube::ResourceExt;
use kube::core::ObjectMeta;

use super::compiled::{CompiledRevisions, KindCompositions, SelectedRevision};
use super::halts::Halts;
use crate::api::{ClaimRecordSpec, Composition, Engine, Reason, Standing, labels};
use crate::objects::{ClaimPhase, Health, Kind, Readiness};
use crate::render::{Matcher, Mismatch, Subject, matching_composition, pinned_revision};

/// What [`select`] needs to know about a claim.
pub struct SelectionInput<'i> {
    /// The claim and its namespace.
    pub subject: &'i Subject<'i>,
    pub record: Option<&'i ClaimRecordSpec>,
    /// The records of all claims that have failed to move, which may have halted a rollout.
    pub failed_moves: &'i [&'i ClaimRecordSpec],
    /// The metadata of the claim's `Terraform` objects. It matters only if the record is lost.
    pub stage_objects: &'i [&'i ObjectMeta],
    /// The kind's Compositions as the cluster has them. No Composition is chosen for a new claim
    /// until each has been compiled. A caller that compiles them itself leaves this empty.
    pub stored: &'i [Arc<Composition>],
}

/// The answer of [`select`].
#[derive(Default)]
pub struct Selected {
    pub selection: Selection,
    /// The revision to render the claim from now, or `None` if it has no Composition.
    pub revision: Option<SelectedRevision>,
    /// Where a rollout will take the claim, or why its pins cannot be evaluated. It is `None` if
    /// the claim has no Composition, or that has faults.
    pub destination: Option<Result<Destination, String>>,
    /// `None` if the claim takes no part in a rollout.
    pub report: Option<ClaimReport>,
}

/// How a claim got its Composition, or why it has none.
#[derive(Clone, Default)]
pub enum Selection {
    /// Its record names the Composition, or there was nothing to choose between.
    #[default]
    Settled,
    /// A `match` was evaluated, so the choice needs the namespace's current labels.
    Matched,
    Refused(Readiness),
    /// It is an object of another team's kind, and no Composition matches it.
    NotAClaim,
}

/// The revision that a claim ends up on once any rollout has finished or halted.
#[derive(Debug, PartialEq)]
pub struct Destination {
    pub revision: String,
    /// A pin chooses `revision`.
    pub is_pinned: bool,
    /// The revision that it would get, if the rollout of that one had not halted.
    pub halted: Option<String>,
}

/// What a reconcile has found out about a claim. A rollout uses this, and never the claim's status,
/// which a claimant might edit.
#[derive(Clone, Debug, PartialEq)]
pub struct ClaimReport {
    /// The generation of the Composition whose pins and schema were used.
    pub generation: i64,
    pub revision: String,
    /// A deleted claim is `Deleting` here, even while it is paused or failing.
    pub phase: ClaimPhase,
    /// Its revision is missing, no longer compiles, or runs a revoked package.
    pub is_revision_unusable: bool,
    /// One of its plans waits for approval.
    pub is_waiting: bool,
    /// The revision that it is pinned to, or why its pins cannot be evaluated.
    pub pin: Result<Option<String>, String>,
}

impl ClaimReport {
    /// Sets the phase to the one that the reconcile ended in, unless [`select`] has found the claim
    /// deleted, paused or without a usable revision.
    pub fn conclude(&mut self, phase: ClaimPhase) {
        if self.phase == ClaimPhase::Progressing {
            self.phase = phase;
        }
    }
}

/// What must be loaded before the choice can be made. It is worth waiting for, because a claim
/// keeps its Composition for life.
#[derive(Debug, PartialEq)]
pub enum NotLoaded {
    Namespace,
    Composition,
    Revision,
}

/// Chooses the claim's Composition, and then its revision. The controller and `claimform diff` both
/// call this, so that they agree.
pub fn select(kind: &KindCompositions, input: &SelectionInput) -> Result<Selected, NotLoaded> {
    // A claim that finds retained state chooses like a new one.
    let record = input.record.filter(|it| it.standing != Standing::Retained);
    let (composition, selection) = match record {
        Some(record) => (named(kind, &record.composition), Selection::Settled),
        None => match_composition(kind, input)?,
    };
    if composition.is_some_and(|it| is_ahead_of_schema(kind, it, input)) {
        return Err(NotLoaded::Composition);
    }
    let mut selected = match composition {
        Some(composition) => select_revision(composition, record, input)?,
        None => Selected::default(),
    };
    selected.selection = selection;
    Ok(selected)
}

impl SelectionInput<'_> {
    fn is_deleted(&self) -> bool {
        self.subject.claim.metadata.deletion_timestamp.is_some()
    }
}

fn named<'k>(kind: &'k KindCompositions, name: &str) -> Option<&'k CompiledRevisions> {
    let mut compositions = kind.compositions.iter();
    Some(compositions.find(|it| it.newest.composition == name)?)
}

/// Returns whether the claim already uses a field's new name, which the CRD accepts a moment before
/// the edited Composition is served.
fn is_ahead_of_schema(
    kind: &KindCompositions,
    composition: &CompiledRevisions,
    input: &SelectionInput,
) -> bool {
    let Some(blueprint) = &composition.newest.blueprint else {
        return false;
    };
    input.stored.iter().any(|stored| {
        named(kind, &stored.name_any()).map(|it| it.generation) != stored.metadata.generation
            && (blueprint.schema).misses_a_spelling(input.subject.claim, &stored.spec.claim)
    })
}

/// Chooses the Composition of a claim that has no record.
fn match_composition<'k>(
    kind: &'k KindCompositions,
    input: &SelectionInput,
) -> Result<(Option<&'k CompiledRevisions>, Selection), NotLoaded> {
    let matchers = kind
        .compositions
        .iter()
        .filter_map(|it| it.matcher.as_deref());
    let has_rules = matchers.clone().any(Matcher::has_rule);
    let is_compiled = |stored: &Arc<Composition>| {
        let generation = named(kind, &stored.name_any()).map(|it| it.generation);
        stored.metadata.deletion_timestamp.is_some()
            || (generation.is_some() && generation == stored.metadata.generation)
    };
    if !input.is_deleted() && has_rules && input.subject.namespace.is_none() {
        return Err(NotLoaded::Namespace);
    }
    if !input.is_deleted() && !input.stored.iter().all(is_compiled) {
        return Err(NotLoaded::Composition);
    }
    Ok(match matching_composition(matchers, input.subject) {
        Ok(name) if let Some(why) = refuse_change(input, name) => (None, Selection::Refused(why)),
        Ok(name) if has_rules => (named(kind, name), Selection::Matched),
        Ok(name) => (named(kind, name), Selection::Settled),
        Err(Mismatch::NoneMatches) if kind.is_foreign => (None, Selection::NotAClaim),
        Err(Mismatch::NoneMatches) if !has_rules => (None, Selection::Settled),
        Err(mismatch) => {
            let reason = match mismatch {
                Mismatch::NoneMatches => Reason::NoCompositionMatches,
                Mismatch::Tie(_) | Mismatch::Failed { .. } => Reason::MatchFailed,
            };
            let why = Health::Stalled.because(reason, mismatch.problem().to_string());
            (None, Selection::Refused(why))
        }
    })
}

/// Refuses the chosen Composition if the claim has objects that another one made, as when its record
/// is lost. The objects cannot choose the Composition, since anyone who may write them could forge one.
fn refuse_change(input: &SelectionInput, chosen: &str) -> Option<Readiness> {
    let id = input.subject.identity.id();
    let mut objects = input.stage_objects.iter();
    let (meta, earlier) = objects.find_map(|meta| {
        let earlier = labels::label(meta, labels::COMPOSITION)?;
        let is_its_own = labels::label(meta, labels::CLAIM_ID) == Some(id);
        (is_its_own && earlier != chosen).then_some((meta, earlier))
    })?;
    let message = format!(
        "it has no ClaimRecord, and {} was made for it by the Composition {earlier}, not \
         {chosen}; the platform team must restore the record, or make only {earlier} match",
        Kind::Terraform(Engine::default()).key_of(meta)
    );
    Some(Health::Stalled.because(Reason::MatchFailed, message))
}

fn select_revision(
    compiled: &CompiledRevisions,
    record: Option<&ClaimRecordSpec>,
    input: &SelectionInput,
) -> Result<Selected, NotLoaded> {
    let mut selected = Selected::default();
    let (Some(blueprint), Some(newest)) = (&compiled.newest.blueprint, &compiled.newest.revision)
    else {
        selected.revision = Some(compiled.newest.clone());
        return Ok(selected);
    };
    let has_pins = !blueprint.rollout.pins.is_empty();
    if has_pins && input.subject.namespace.is_none() && !input.is_deleted() {
        return Err(NotLoaded::Namespace);
    }
    let pin = pinned_revision(blueprint, input.subject).map_err(|fault| fault.to_string());
    let halts = Halts::of(blueprint.rollout.limits, input.failed_moves.iter().copied());
    let destination = pin.clone().map(|pin| {
        let (revision, target) = (
            halts.destination(record, pin, newest),
            pin.unwrap_or(newest),
        );
        Destination {
            revision: revision.to_owned(),
            is_pinned: pin == Some(revision),
            halted: (revision != target).then(|| target.to_owned()),
        }
    });
    // A deleted claim applies nothing, so it need not wait its turn for a revision that may repair
    // its destroy.
    let name = match (record.and_then(|it| it.revision.as_ref()), &destination) {
        (Some(recorded), _) if !input.is_deleted() || pin.is_err() => recorded,
        (_, Ok(destination)) => &destination.revision,
        (_, Err(cause)) => {
            let message = format!(
                "its revision cannot be chosen, so nothing is made; the platform team must \
                 correct the Composition {}: {cause}",
                compiled.newest.composition
            );
            selected.revision = Some(withhold(compiled, Reason::PinFailed, message));
            selected.destination = Some(destination);
            return Ok(selected);
        }
    };
    let revision = find_revision(compiled, name)?;
    let phase = if input.is_deleted() {
        ClaimPhase::Deleting
    } else if labels::is_paused(&input.subject.claim.metadata) {
        ClaimPhase::Paused
    } else if revision.blueprint.is_none() {
        ClaimPhase::Stalled
    } else {
        ClaimPhase::Progressing
    };
    selected.report = Some(ClaimReport {
        generation: compiled.generation,
        revision: name.clone(),
        phase,
        is_revision_unusable: revision.blueprint.as_ref().is_none_or(|blueprint| {
            blueprint
                .stages()
                .any(|(_, code)| code.package.spec.revoked.is_some())
        }),
        is_waiting: false,
        pin: pin.map(|pin| pin.map(str::to_owned)),
    });
    selected.revision = Some(revision);
    selected.destination = Some(destination);
    Ok(selected)
}

fn find_revision(compiled: &CompiledRevisions, name: &str) -> Result<SelectedRevision, NotLoaded> {
    if compiled.newest.revision.as_deref() == Some(name) {
        return Ok(compiled.newest.clone());
    }
    Ok(match compiled.older.get(name).ok_or(NotLoaded::Revision)? {
        Ok(blueprint) => SelectedRevision {
            blueprint: Some(Arc::clone(blueprint)),
            revision: Some(name.to_owned()),
            ..compiled.newest.clone()
        },
        Err(cause) => {
            let message = format!(
                "nothing is changed until a rollout moves it, since its revision {name} {cause}; \
                 the platform team can follow that with: kubectl describe composition {}",
                compiled.newest.composition
            );
            withhold(compiled, Reason::RevisionUnavailable, message)
        }
    })
}

fn withhold(compiled: &CompiledRevisions, reason: Reason, message: String) -> SelectedRevision {
    SelectedRevision {
        blueprint: None,
        revision: None,
        withheld: Some(Health::Stalled.because(reason, message)),
        ..compiled.newest.clone()
    }
}
