//! The claim's record, as one step edits it.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::last_claim::LastClaim;
use super::snapshot::Snapshot;
use crate::api::{
    Adoption, ClaimRecord, ClaimRecordSpec, ClaimRecordStatus, DeletionPolicy, Departure, Engine,
    RecordedClaim, RecordedStage, Standing, Unreviewed, labels,
};
use crate::base::identity::are_siblings;
use crate::engine::StateLocation;
use crate::objects::{Key, Kind, Write};

/// How many used requests to replace a resource a stage remembers.
const MAX_REPLACEMENTS: usize = 50;

/// Something that has happened to a stage, and that its record must remember. A stage's flags
/// change only through these.
#[derive(Clone)]
pub enum StageChange {
    /// The stage is wanted, and has this object and state. A new stage is added to the record.
    Placed(Box<Placement>),
    /// The stage was missing from the record, and has been found from its object.
    Recovered {
        placement: Box<Placement>,
        policy: Option<DeletionPolicy>,
    },
    /// The Composition says this of the stage now. Each `None` leaves a field as it is.
    Rendered {
        policy: Option<DeletionPolicy>,
        has_own_gate: Option<bool>,
        exposes_secrets: Option<bool>,
    },
    /// Its first object was not created, so its state is still untouched.
    FirstRunNotMade,
    /// A plan has read its state.
    StateSeen {
        had_state: bool,
        had_resources: bool,
    },
    /// A plan has found its state empty, though it has had resources.
    StateLost,
    /// A plan has found its state empty, as expected or as the platform team has accepted.
    EmptyStateAccepted,
    /// A saved plan is about to be applied. `leaves_resources` is false if it empties the state.
    /// `first_by` is the UID of its object, if that has never applied anything.
    ApplyStarted {
        leaves_resources: bool,
        first_by: Option<String>,
    },
    /// Its first apply has failed or been called off, so only a plan can tell what its state holds.
    FirstApplyNotMade,
    /// The runner has loaded that plan, so any interruption from now on is a new one.
    ApplyRunning,
    /// An apply may have ended without saving its state.
    ApplyInterrupted,
    /// A plan has been applied, or came out empty. `reviewed` is false for a destroy plan, which
    /// shows nothing of the resources that an interrupted apply left out of the state.
    ApplyFinished {
        made_resources: bool,
        reviewed: bool,
        interruption: Option<String>,
    },
    /// It has applied with no plan read. If it `has_state`, its resources are taken for granted.
    AutoApplied { has_state: bool },
    /// The request with this id to replace a resource has been acted on.
    Replaced(String),
    /// Its inputs have an import, which adopts the state in this Secret if it names one.
    Importing(Option<String>),
    /// It was retained, and the platform team now asks for its destroy.
    Reopened,
    /// It is wanted again, perhaps too late to cancel its destroy.
    WantedAgain,
    /// It has no object, and the one that destroys it will be of this engine.
    EngineReplaced(Engine),
    /// Its object has been repaired with this package.
    PackageReplaced(String),
    /// It cannot be destroyed until the claims that read this one have gone.
    WaitsForReaders,
    /// Its object is set to destroy, so from now on its absence means that it was destroyed.
    DestroyStarted,
    /// Its object is to go without destroying anything.
    DestroyCancelled,
    /// Its object has gone and left its state. `because` says why, if that is against its policy.
    Retained { because: Option<String> },
    /// It has been destroyed, or never made anything.
    Gone,
}

/// Where a stage's object and state are.
#[derive(Clone)]
pub struct Placement {
    pub object: Key,
    pub engine: Engine,
    pub state: StateLocation,
    pub package: String,
    pub renamed_to: Option<String>,
    pub observe_only: bool,
    pub is_adopted: bool,
    /// The object may apply without another change to the record.
    pub may_apply: bool,
}

impl StageChange {
    /// Returns whether the change would do harm if a cache were behind.
    #[deny(clippy::wildcard_enum_match_arm)]
    fn needs_live_read(&self, stage: &RecordedStage) -> bool {
        match self {
            // A move rests on the old object having gone, or never having applied.
            Self::Placed(to) => {
                !stage.object.is_empty() && (stage.key() != to.object || stage.state != to.state.0)
            }
            // The state may replace only one that no apply has touched.
            Self::Importing(secret) => secret.is_some() && *secret != stage.adopted_state,
            // A cache may still hold the object of a stage that has just been destroyed.
            Self::Recovered { .. }
            | Self::FirstRunNotMade
            | Self::ApplyStarted { .. }
            | Self::FirstApplyNotMade
            | Self::Reopened
            | Self::WantedAgain
            | Self::EngineReplaced(_)
            | Self::PackageReplaced(_)
            | Self::WaitsForReaders
            | Self::DestroyStarted
            | Self::DestroyCancelled
            | Self::Retained { .. }
            | Self::Gone => true,
            Self::Rendered { .. }
            | Self::StateSeen { .. }
            | Self::StateLost
            | Self::EmptyStateAccepted
            | Self::ApplyRunning
            | Self::ApplyInterrupted
            | Self::ApplyFinished { .. }
            | Self::AutoApplied { .. }
            | Self::Replaced(_) => false,
        }
    }

    /// Returns the stage as it is after this change.
    pub fn applied_to(self, mut stage: RecordedStage) -> RecordedStage {
        match self {
            Self::Placed(to) => {
                stage.has_resources = stage.expects_resources();
                (stage.namespace, stage.object) = (to.object.namespace, to.object.name);
                stage.engine = to.engine;
                (stage.state, stage.package) = (to.state.0, to.package);
                (stage.renamed_to, stage.observe_only) = (to.renamed_to, to.observe_only);
                (stage.departure, stage.retained_because, stage.may_move) = (None, None, false);
                stage.may_have_applied |= to.may_apply || (to.is_adopted && !to.observe_only);
                if to.is_adopted {
                    stage.adoption.get_or_insert(Adoption::Unreviewed);
                }
            }
            Self::Recovered { placement, policy } => {
                stage = Self::Placed(placement).applied_to(stage);
                stage.deletion_policy = policy.unwrap_or_default();
            }
            Self::Rendered {
                policy,
                has_own_gate,
                exposes_secrets,
            } => {
                stage.deletion_policy = policy.unwrap_or(stage.deletion_policy);
                stage.has_own_gate = has_own_gate.unwrap_or(stage.has_own_gate);
                stage.exposes_secrets = exposes_secrets.unwrap_or(stage.exposes_secrets);
            }
            Self::FirstRunNotMade => stage.may_have_applied = false,
            Self::StateSeen {
                had_state,
                had_resources,
            } => {
                stage.state_lost = false;
                stage.may_have_applied |= had_state;
                stage.has_resources |= had_resources;
            }
            Self::StateLost => stage.state_lost = true,
            Self::EmptyStateAccepted => (stage.has_resources, stage.state_lost) = (false, false),
            Self::ApplyStarted {
                leaves_resources,
                first_by,
            } => {
                stage.may_have_applied = true;
                stage.has_resources &= leaves_resources;
                stage.first_apply_by =
                    first_by.filter(|_| leaves_resources && !stage.has_resources);
                if stage.unreviewed == Some(Unreviewed::State) {
                    stage.unreviewed = Some(Unreviewed::Import);
                }
            }
            Self::FirstApplyNotMade => stage.first_apply_by = None,
            Self::ApplyRunning => stage.reviewed_interruption = None,
            Self::ApplyInterrupted => stage.apply_interrupted = true,
            Self::ApplyFinished {
                made_resources,
                reviewed,
                interruption,
            } => {
                stage.has_resources |= made_resources;
                stage.adoption = stage.adoption.and(Some(Adoption::Reviewed));
                stage.unreviewed = None;
                if reviewed && stage.apply_interrupted {
                    stage.apply_interrupted = false;
                    stage.reviewed_interruption = interruption.or(stage.reviewed_interruption);
                }
            }
            Self::AutoApplied { has_state } => {
                stage.has_resources |= has_state;
                stage.state_lost = false;
            }
            Self::Replaced(id) if stage.replaced.contains(&id) => {}
            Self::Replaced(id) => {
                stage.replaced.insert(0, id);
                stage.replaced.truncate(MAX_REPLACEMENTS);
            }
            Self::Importing(secret @ Some(_)) if secret != stage.adopted_state => {
                (stage.unreviewed, stage.adopted_state) = (Some(Unreviewed::State), secret);
                stage.may_have_applied = true;
            }
            Self::Importing(_) => stage.unreviewed = stage.unreviewed.or(Some(Unreviewed::Import)),
            Self::Reopened => (stage.departure, stage.retained_because) = (None, None),
            Self::WantedAgain => stage.has_resources = stage.expects_resources(),
            Self::EngineReplaced(engine) => stage.engine = engine,
            Self::PackageReplaced(package) => stage.package = package,
            // Its object is about to go, which must not count as the success of a first apply.
            Self::DestroyStarted => {
                (stage.departure, stage.first_apply_by) = (Some(Departure::Destroying), None);
            }
            Self::DestroyCancelled => stage.departure = None,
            Self::Retained { because } => {
                (stage.departure, stage.retained_because) = (Some(Departure::Retained), because);
            }
            // These change the record as a whole, in `RecordDraft::apply`.
            Self::WaitsForReaders | Self::Gone => {}
        }
        stage
    }
}

/// The claim's record with the changes of this step. It is written only if an `Action` asks for that.
#[derive(Clone)]
pub struct RecordDraft {
    spec: ClaimRecordSpec,
    metadata: ObjectMeta,
    /// The stored record, as [`with_first_applies`] reads it.
    stored: Option<Arc<ClaimRecord>>,
    needs_live_read: bool,
    changed_stages: Vec<Key>,
}

impl RecordDraft {
    /// Starts from the stored record, or from an empty one, as a claim in use should have it.
    pub fn new(snapshot: &Snapshot) -> Self {
        let (observed, owner) = (snapshot.observed, &snapshot.owner);
        let new_record = || {
            let spec = ClaimRecordSpec {
                cluster_name: owner.identity.cluster().to_owned(),
                claim: RecordedClaim::from(owner.identity.claim().clone()),
                named_after: owner.identity.named_after().map(ToString::to_string),
                ..ClaimRecordSpec::default()
            };
            ClaimRecord::new(owner.identity.id(), spec)
        };
        let stored = (observed.record.clone()).map(|it| with_first_applies(snapshot, it));
        let ClaimRecord {
            mut metadata,
            mut spec,
            ..
        } = stored
            .as_deref()
            .map_or_else(new_record, ClaimRecord::clone);
        spec.composition.clone_from(&owner.composition);
        if observed.is_gone {
            spec.standing = Standing::Deleting;
        } else {
            (spec.standing, spec.last_claim) = (Standing::Claimed, None);
            remove_chosen_policy(&mut metadata);
            let path = labels::annotation(&observed.claim.metadata, labels::MOVED_TO);
            let successor = path.and_then(|it| owner.identity.claim().at_path(it));
            // An open import would not follow the claim.
            let successor = successor.filter(|_| snapshot.open_imports().is_empty());
            spec.moving_to = successor.map(|it| it.to_string());
        }
        let selected = observed.blueprint().and(observed.selected.as_ref());
        let revision = selected.and_then(|selected| selected.revision.clone());
        if revision.is_some() && revision != spec.revision {
            (spec.revision, spec.r#move) = (revision, None);
        }
        let all_labels = metadata.labels.get_or_insert_default();
        all_labels.insert(labels::COMPOSITION.to_owned(), owner.composition.clone());
        Self {
            spec,
            metadata,
            stored,
            needs_live_read: false,
            changed_stages: Vec::new(),
        }
    }

    /// Returns the record's spec with the changes so far.
    pub fn spec(&self) -> &ClaimRecordSpec {
        &self.spec
    }

    /// Notes what the rendering of a claim that exists has read, and which status fields it hides.
    pub fn set_rendered(
        &mut self,
        optional_reads: Vec<String>,
        claims_read: Vec<String>,
        secret_status_fields: Vec<String>,
    ) {
        self.spec.optional_reads = optional_reads;
        self.spec.claims_read = claims_read;
        self.spec.secret_status_fields = secret_status_fields;
        self.spec.deleted_in_use = false;
    }

    /// Returns the stage with this first name and key.
    pub fn stage(&self, name: &str) -> Option<&RecordedStage> {
        self.spec.stages.iter().find(|stage| stage.name == name)
    }

    /// Returns the stage whose `Terraform` object has this key.
    pub fn stage_at(&self, object: &Key) -> Option<&RecordedStage> {
        let mut stages = self.spec.stages.iter();
        stages.find(|stage| stage.object == object.name && stage.key() == *object)
    }

    /// Makes a change to the named stage.
    pub fn apply(&mut self, name: &str, change: &StageChange) {
        let stages = &mut self.spec.stages;
        let is_placed = matches!(
            change,
            StageChange::Placed(_) | StageChange::Recovered { .. }
        );
        if is_placed && !stages.iter().any(|stage| stage.name == name) {
            // A new key joins the other keys of its stage. It is retained until it has a policy.
            let sibling = stages.iter().rposition(|it| are_siblings(&it.name, name));
            let position = sibling.map_or(stages.len(), |last| last + 1);
            stages.insert(position, RecordedStage::named(name));
        }
        let Some(stage) = stages.iter_mut().find(|stage| stage.name == name) else {
            return;
        };
        let before = change.needs_live_read(stage).then(|| stage.clone());
        let had_resources = stage.has_resources;
        *stage = change.clone().applied_to(std::mem::take(stage));
        if let Some(before) = before {
            self.needs_live_read = true;
            if before != *stage || matches!(change, StageChange::Gone) {
                self.changed_stages.extend([before.key(), stage.key()]);
            }
        }
        match change {
            StageChange::Gone => stages.retain(|stage| stage.name != name),
            StageChange::WaitsForReaders => self.spec.deleted_in_use = true,
            StageChange::EmptyStateAccepted if had_resources => self.use_move_acceptance(),
            _ => {}
        }
    }

    /// Returns whether any change so far would do harm if a cache were behind.
    pub fn needs_live_read(&self) -> bool {
        self.needs_live_read
    }

    /// Returns the objects of the stages that such a change has altered.
    pub fn changed_stages(&self) -> &[Key] {
        &self.changed_stages
    }

    /// Returns whether the platform team has set the `state-moved` annotation.
    pub fn is_move_accepted(&self) -> bool {
        labels::annotation(&self.metadata, labels::STATE_MOVED).is_some()
    }

    /// Lets every stage move once. Later stages are not rendered until the first one is ready, and
    /// by then the annotation has gone.
    pub fn accept_moves(&mut self) {
        self.use_move_acceptance();
        for stage in &mut self.spec.stages {
            stage.may_move = true;
        }
    }

    /// Removes the `state-moved` annotation, so that it clears only one stall.
    fn use_move_acceptance(&mut self) {
        if let Some(annotations) = &mut self.metadata.annotations {
            annotations.remove(labels::STATE_MOVED);
        }
    }

    /// Returns the end of a message that says how to set that annotation.
    pub fn how_to_accept_a_move(&self) -> String {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        format!(
            "have the platform team accept it with: kubectl annotate claimrecord {name} {}=true",
            labels::STATE_MOVED
        )
    }

    /// Puts the named stages in this order. Each comes with whether it is applied.
    ///
    /// A stage that is not named or not applied stays after all that preceded it, so that it is
    /// still destroyed before whatever it may depend on.
    pub fn reorder(&mut self, order: &[(&str, bool)]) {
        let mut latest = None;
        let mut ranked = Vec::new();
        for stage in self.spec.stages.drain(..) {
            let is_sibling = |(name, _): &(&str, bool)| are_siblings(name, &stage.name);
            let position = order.iter().position(is_sibling);
            latest = latest.max(position);
            let applied = position.filter(|_| {
                order.iter().any(|(name, _)| *name == stage.name)
                    && order.iter().all(|it| it.1 || !is_sibling(it))
            });
            ranked.push(((applied.or(latest), applied.is_none()), stage));
        }
        ranked.sort_by_key(|(rank, _)| *rank);
        self.spec.stages = ranked.into_iter().map(|(_, stage)| stage).collect();
    }

    /// Returns the write that stores the draft, or `None` if nothing has changed.
    pub fn save(&self) -> Option<Write> {
        let spec = &self.spec;
        let Some(stored) = &self.stored else {
            let body = json!({"metadata": self.metadata, "spec": spec});
            return Some(Write::create(
                Kind::ClaimRecord.key_of(&self.metadata),
                body,
            ));
        };
        let is_changed =
            stored.spec != *spec || stored.metadata.annotations != self.metadata.annotations;
        is_changed.then(|| Write::replace(Kind::ClaimRecord, &self.metadata, json!({"spec": spec})))
    }

    /// Returns the write for a claim that is about to go, or whose last stage has. The record stays
    /// only if it points at a state.
    pub fn close(&self, snapshot: &Snapshot) -> Option<Write> {
        if self.spec.stages.is_empty() {
            let stored = self.stored.as_ref()?;
            return Some(Write::delete(Kind::ClaimRecord, &stored.metadata));
        }
        let mut closed = self.clone();
        remove_chosen_policy(&mut closed.metadata);
        let spec = &mut closed.spec;
        let is_retained = |it: &RecordedStage| it.departure == Some(Departure::Retained);
        spec.standing = if spec.stages.iter().all(is_retained) {
            Standing::Retained
        } else {
            Standing::Deleting
        };
        (spec.deleted_in_use, spec.r#move) = (false, None);
        spec.last_claim = LastClaim::text_of(snapshot.observed);
        closed.save()
    }

    /// Returns the write that removes one of the record's annotations.
    pub fn remove_annotation(&self, name: &str) -> Write {
        let patch = json!({"metadata": {"annotations": {name: null}}});
        Write::patch(Kind::ClaimRecord, &self.metadata, patch)
    }

    /// Returns the write that keeps a claim's status in its record.
    pub fn write_status(&self, claim: Value) -> Write {
        let status = json!(ClaimRecordStatus { claim });
        Write::status(Kind::ClaimRecord, &self.metadata, status)
    }
}

/// Returns the record with `has_resources` set for each stage whose first apply has succeeded, or
/// whose object is no longer there to say otherwise. Since every step can work that out, the end of
/// a first apply takes no write of the record.
fn with_first_applies(snapshot: &Snapshot, mut record: Arc<ClaimRecord>) -> Arc<ClaimRecord> {
    if record
        .spec
        .stages
        .iter()
        .all(|it| it.first_apply_by.is_none())
    {
        return record;
    }
    for stage in &mut Arc::make_mut(&mut record).spec.stages {
        if stage.first_apply_by.is_some()
            && (snapshot.terraform(&stage.key()))
                .is_none_or(|it| it.meta.uid != stage.first_apply_by || it.has_ever_succeeded)
        {
            (stage.has_resources, stage.first_apply_by) = (true, None);
        }
    }
    record
}

/// Removes the platform team's choice for a claim that had gone, so that it holds only once.
fn remove_chosen_policy(record: &mut ObjectMeta) {
    if let Some(annotations) = &mut record.annotations {
        annotations.remove(labels::DELETION_POLICY);
    }
}
