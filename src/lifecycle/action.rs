//! Every write that a step can ask for, and the rules that make each one safe.
//!
//! To add a write, add a variant to [`Action`] or to [`Command`]. It will not compile until
//! [`Action::safety`] gives its rules and [`Action::into_writes`] gives its request.

use std::sync::Arc;

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::publication::Publication;
use super::record::{RecordDraft, StageChange};
use super::snapshot::Snapshot;
use crate::api::labels;
use crate::engine::{Command, Terraform};
use crate::objects::{Event, Key, Kind, Write};

/// Something that a decision wants changed in the cluster.
///
/// A variant that needs no live read holds only the data for its own request, so it cannot be used
/// to make another.
#[derive(Clone)]
pub enum Action {
    /// Adds our finalizer to the claim. `note_uid` does [`Self::NoteUid`] in the same write.
    AddFinalizer { note_uid: bool },
    /// Puts the claim's UID in an annotation. A restored copy gets a new UID, and is recognised by
    /// the difference.
    NoteUid,
    /// Lets the deleted claim go.
    RemoveFinalizer,
    /// Saves the record, with every change of this step, if it differs from the stored one.
    SaveRecord,
    /// Saves only that an apply was interrupted or not made, ahead of every change that could be refused.
    SaveInterruption(Box<RecordDraft>),
    /// Makes another claim's record this one's.
    TakeRecord(Write),
    /// Deletes the record, or leaves it without its claim if it still points at a state.
    CloseRecord,
    /// Removes the annotation with which `claimform unlock` asked for a lock to be released.
    ClearUnlockRequest,
    /// Creates or corrects the source of a package.
    WriteSource(Write),
    /// Creates or replaces a stage's `Terraform` object.
    WriteStage(Box<StageWrite>),
    /// Does the same for a deleted claim or a stage that is leaving. The object applies nothing.
    RepairStage(Box<StageWrite>),
    /// Tells the engine what to do with a stage's object, without changing its inputs.
    Engine(Arc<Terraform>, Command),
    /// Takes in what a run has reported, or tries a failed run again, for an engine that does neither.
    Upkeep(Write),
    /// Deletes a saved plan, so that it cannot be applied a second time.
    DeleteSavedPlan(ObjectMeta),
    /// Deletes an input Secret whose object has gone.
    DeleteInputs(ObjectMeta),
    /// Deletes an input Secret that a newer one has replaced.
    DeleteOldInputs(ObjectMeta),
    /// Puts our labels on an outputs Secret, so that we can watch it.
    LabelOutputs {
        secret: ObjectMeta,
        ours: Box<ObjectMeta>,
    },
    /// Creates, replaces or deletes a connection Secret.
    WriteConnectionSecret(Write),
    /// Ties an approval that was given in advance to the one plan, by its id, that it will cover.
    BindApproval(ObjectMeta, String),
    /// Marks an approval as used by the plan with this id.
    UseApproval(ObjectMeta, String),
    /// Makes the claim an approval's owner, so that the approval goes when the claim does.
    OwnApproval(ObjectMeta),
    /// Deletes an approval of a claim that is about to go.
    DeleteApproval(ObjectMeta),
    /// Marks an import as carried out.
    UseImport(ObjectMeta),
    /// Writes the claim's status. On another team's object, `own_part` is what we have changed.
    WriteStatus {
        status: Value,
        own_part: Option<Value>,
    },
    /// Keeps the status of another team's object, or of a claim that has gone, in its record.
    WriteRecordStatus(Value),
}

/// The writes that give a stage's `Terraform` object its inputs.
#[derive(Clone)]
pub struct StageWrite {
    /// Creates the input Secret, if none holds these inputs yet.
    pub inputs: Option<Write>,
    pub object: Write,
    /// The object is the first for its state, and will apply by itself.
    pub is_first_run: bool,
    /// It makes an object or an input Secret in place of one that the caches may have missed.
    pub may_duplicate: bool,
}

/// Where a write goes among those of one step. A crash between any two is safe in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// It prevents harm that is about to happen, or a run waits for it, so no other write may fail ahead of it.
    First,
    /// The finalizer comes before everything that it protects.
    AddFinalizer,
    /// The record will say that this has been done.
    BeforeRecord,
    Record,
    /// The record must account for this before it is done.
    AfterRecord,
    CloseRecord,
    RemoveFinalizer,
    /// The status comes after everything that it reports.
    Status,
}

/// The rules for one action.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Safety {
    pub order: Order,
    /// It would do harm if a cache were behind, so the step must first read live all that it used.
    pub needs_live_read: bool,
    /// It keeps a claim from vanishing, or an object from running. It is retried within a second
    /// even if another writer keeps undoing it.
    pub is_protective: bool,
}

impl Action {
    /// Returns the action's rules. Clippy refuses a `_` arm, so each new action must state its own.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn safety(&self) -> Safety {
        use Order::{AfterRecord, BeforeRecord};
        // Each arm is (order, needs a live read, is protective).
        let (order, needs_live_read, is_protective) = match self {
            // The plan's UID is that of the one that has been loaded, so no other can be deleted.
            // Upkeep allows nothing that the object's version has not allowed, and an apply waits for it.
            Self::DeleteSavedPlan(_) | Self::SaveInterruption(_) | Self::Upkeep(_) => {
                (Order::First, false, false)
            }
            Self::AddFinalizer { .. } => (Order::AddFinalizer, false, true),
            Self::NoteUid => (Order::AddFinalizer, false, false),
            // The record must neither forget a stage that still has Secrets, nor name a package
            // that the object does not run. And a crash after an apply has started must not leave its
            // approval free for another plan.
            Self::DeleteInputs(_) | Self::RepairStage(_) | Self::BindApproval(..) => {
                (BeforeRecord, true, false)
            }
            // Each `StageChange` says for itself whether it needs a live read.
            Self::SaveRecord => (Order::Record, false, false),
            Self::TakeRecord(_) => (Order::Record, true, false),
            Self::WriteStage(stage) => (AfterRecord, stage.may_duplicate, false),
            Self::LabelOutputs { .. } | Self::UseApproval(..) | Self::OwnApproval(_) => {
                (AfterRecord, false, false)
            }
            Self::WriteSource(_)
            | Self::WriteConnectionSecret(_)
            | Self::DeleteOldInputs(_)
            | Self::DeleteApproval(_)
            | Self::UseImport(_)
            | Self::ClearUnlockRequest => (AfterRecord, true, false),
            Self::Engine(_, command) => match command {
                // Once the record says `Destroying`, an absent object counts as destroyed. So the
                // object is armed before that, and deleted after it.
                Command::ArmDestroy => (BeforeRecord, true, false),
                Command::CancelDestroy | Command::Suspend => (AfterRecord, true, true),
                Command::SaveHistory(_) | Command::EndApply(_) | Command::ClearFirstRun => {
                    (AfterRecord, false, false)
                }
                Command::Run(_)
                | Command::ApplyPlan(..)
                | Command::StopAutoApply
                | Command::Unlock(_)
                | Command::PlanDestroy(_)
                | Command::Destroy
                | Command::ResumeDestroy
                | Command::Delete
                | Command::Release => (AfterRecord, true, false),
            },
            Self::CloseRecord => (Order::CloseRecord, true, false),
            Self::RemoveFinalizer => (Order::RemoveFinalizer, true, false),
            Self::WriteStatus { .. } | Self::WriteRecordStatus(_) => (Order::Status, false, false),
        };
        Safety {
            order,
            needs_live_read,
            is_protective,
        }
    }

    /// Returns the requests that carry the action out. There are none if it is done already.
    pub fn into_writes(self, snapshot: &Snapshot, record: &RecordDraft) -> Vec<Write> {
        let claim = &snapshot.observed.claim.metadata;
        let write = match self {
            Self::AddFinalizer { note_uid } => {
                let mut write = Write::finalizer(Kind::Claim, claim, true);
                if let Some(write) = write.as_mut().filter(|_| note_uid) {
                    write.body["metadata"]["annotations"] = uid_annotation(snapshot);
                }
                write
            }
            Self::NoteUid => {
                let patch = json!({"metadata": {"annotations": uid_annotation(snapshot)}});
                Some(Write::patch(Kind::Claim, claim, patch))
            }
            Self::RemoveFinalizer => Write::finalizer(Kind::Claim, claim, false),
            Self::SaveRecord => record.save(),
            Self::CloseRecord => record.close(snapshot),
            Self::ClearUnlockRequest => Some(record.remove_annotation(labels::UNLOCK)),
            Self::WriteStage(stage) | Self::RepairStage(stage) => {
                return stage.inputs.into_iter().chain([stage.object]).collect();
            }
            Self::Engine(terraform, command) => {
                // A live read must include the object, however the decision came by it.
                snapshot.terraform(&terraform.key());
                Some(terraform.write(command, snapshot.now))
            }
            Self::DeleteSavedPlan(secret)
            | Self::DeleteInputs(secret)
            | Self::DeleteOldInputs(secret) => Some(Write::delete(Kind::Secret, &secret)),
            Self::BindApproval(approval, plan) => {
                let status = json!({"used": false, "plan": plan});
                Some(Write::status(Kind::PlanApproval, &approval, status))
            }
            Self::UseApproval(approval, plan) => {
                let status = json!({"used": true, "plan": plan});
                Some(Write::status(Kind::PlanApproval, &approval, status))
            }
            Self::OwnApproval(approval) => {
                let owners = [snapshot.observed.owner_reference()];
                let patch = json!({"metadata": {"ownerReferences": owners}});
                Some(Write::patch(Kind::PlanApproval, &approval, patch))
            }
            Self::DeleteApproval(approval) => {
                Some(Write::delete(Kind::PlanApproval, &approval).at_any_version())
            }
            Self::UseImport(import) => {
                let status = json!({"used": true});
                Some(Write::status(Kind::ClaimImport, &import, status))
            }
            Self::SaveInterruption(record) => record.save(),
            Self::LabelOutputs { secret, ours } => Some(Write::patch(
                Kind::Secret,
                &secret,
                json!({"metadata": ours}),
            )),
            Self::WriteStatus { status, own_part } => {
                let mut write = Write::status(Kind::Claim, claim, status);
                // The API server stores none of these. But across two versions of a kind, it takes
                // what is left out away from the server-side applier that has set it.
                let spec = snapshot.observed.claim.data.get("spec");
                if let Some(spec) = spec.filter(|_| snapshot.observed.unreadable.is_none()) {
                    write.body["spec"] = spec.clone();
                }
                write.body["metadata"]["labels"] = json!(claim.labels);
                write.body["metadata"]["annotations"] = json!(claim.annotations);
                Some(Write { own_part, ..write })
            }
            Self::WriteRecordStatus(status) => Some(record.write_status(status)),
            Self::WriteSource(write)
            | Self::Upkeep(write)
            | Self::WriteConnectionSecret(write)
            | Self::TakeRecord(write) => Some(write),
        };
        // A claim that has gone is only a copy, and another of its name may have come.
        let has_a_target = |it: &Write| it.key.kind != Kind::Claim || !snapshot.observed.is_gone;
        write.into_iter().filter(has_a_target).collect()
    }

    /// Returns the action that gives this command for this object.
    pub fn engine(terraform: &Arc<Terraform>, command: Command) -> Self {
        Self::Engine(Arc::clone(terraform), command)
    }

    /// Returns whether the action writes the `Terraform` object with this key.
    pub fn writes_terraform(&self, key: &Key) -> bool {
        match self {
            Self::WriteStage(stage) | Self::RepairStage(stage) => stage.object.key == *key,
            Self::Engine(terraform, _) => terraform.key() == *key,
            _ => false,
        }
    }
}

fn uid_annotation(snapshot: &Snapshot) -> Value {
    json!({labels::HELD_AS: snapshot.observed.uid_note()})
}

/// What one part of a step wants changed, in the record and in the cluster.
#[derive(Default)]
pub struct Changes {
    /// Each change, with the name of the stage that it is for.
    pub record: Vec<(String, StageChange)>,
    pub actions: Vec<Action>,
    pub events: Vec<Event>,
    pub publications: Vec<Publication>,
}

impl Changes {
    /// Adds a change to the record of the named stage.
    pub fn record(&mut self, stage: &str, change: StageChange) {
        self.record.push((stage.to_owned(), change));
    }

    /// Adds other changes after these.
    pub fn append(&mut self, later: Self) {
        self.record.extend(later.record);
        self.actions.extend(later.actions);
        self.events.extend(later.events);
        self.publications.extend(later.publications);
    }
}
