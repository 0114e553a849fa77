//! The decision for one claim.

use crate::api::{JsonMap, Reason, StageStatus};
use crate::lifecycle::action::{Action, Changes};
use crate::lifecycle::publication::{Notification, Publication};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::stage::StageDecision;
use crate::objects::{Event, Health, Readiness, shortened};

/// What to show of one claim, and what to change for it.
pub struct ClaimDecision {
    pub record: RecordDraft,
    pub actions: Vec<Action>,
    pub events: Vec<Event>,
    pub publications: Vec<Publication>,
    pub notification: Option<Notification>,
    /// The name and the state of each stage that was decided for.
    pub stage_states: Vec<(String, &'static str)>,
    /// What its status should say. `None` leaves the status as it is.
    pub progress: Option<ClaimProgress>,
}

impl ClaimDecision {
    /// Returns a decision that changes nothing.
    pub fn new(record: RecordDraft) -> Self {
        Self {
            record,
            actions: Vec::new(),
            events: Vec::new(),
            publications: Vec::new(),
            notification: None,
            stage_states: Vec::new(),
            progress: None,
        }
    }

    /// Adds changes to the record and the actions.
    pub fn add(&mut self, changes: Changes) {
        for (stage, change) in changes.record {
            self.record.apply(&stage, &change);
        }
        self.actions.extend(changes.actions);
        self.events.extend(changes.events);
        self.publications.extend(changes.publications);
    }

    /// Takes over the changes for the named stage, and returns what is left to show of it.
    pub fn add_stage(&mut self, name: &str, mut stage: StageDecision) -> StageDecision {
        self.stage_states.push((name.to_owned(), stage.state));
        self.add(std::mem::take(&mut stage.changes));
        stage
    }

    /// Shows this readiness and these stages. With no stages, those last shown stay.
    pub fn showing(mut self, readiness: Readiness, stages: Option<Vec<StageProgress>>) -> Self {
        self.progress = Some(ClaimProgress {
            readiness,
            stages,
            fields: None,
            connection_secret: None,
        });
        self
    }
}

/// What a claim's status should say.
pub struct ClaimProgress {
    /// What concerns the claim as a whole. A stage that is worse off is shown in its place.
    pub readiness: Readiness,
    /// `None` keeps the stages as they were last shown.
    pub stages: Option<Vec<StageProgress>>,
    /// The fields that the Composition maps. `None` keeps them as they were last shown.
    pub fields: Option<JsonMap>,
    /// The name of the connection Secret, once that is up to date.
    pub connection_secret: Option<String>,
}

impl ClaimProgress {
    /// Returns what the Ready condition says: the worst of the claim's and its stages' readiness.
    pub fn overall(&self) -> Readiness {
        let mut worst = self.readiness.clone();
        for stage in self.stages.iter().flatten() {
            let own = &stage.readiness;
            if own.health > worst.health {
                worst = own
                    .health
                    .because(own.reason, format!("{}: {}", stage.name, own.message));
            }
        }
        worst.message = shortened(&worst.message);
        worst
    }
}

/// What a claim's status should say of one stage.
pub struct StageProgress {
    /// The stage's name, with its key if it has one.
    pub name: String,
    pub readiness: Readiness,
    pub status: StageStatus,
}

/// Returns the readiness of a stage or claim that waits for other stages to be deleted.
pub fn waiting_for_deletion(message: impl Into<String>) -> Readiness {
    Health::Waiting.because(Reason::Deleting, message)
}
