//! One step: from what has been observed to writes in a safe order.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::action::Action;
use super::claim::{self, ClaimDecision};
use super::live_read::keys_to_read;
use super::logs::{LogToPublish, logs};
use super::observed::Observed;
use super::publication::{Notification, Publication};
use super::snapshot::Snapshot;
use crate::catalog::Selection;
use crate::objects::{ClaimPhase, Event, Key, Kind, Verb, Write};
use crate::render::Reference;

/// What a step asks for.
pub enum Decision {
    /// Look up these objects that the Composition reads, and step again.
    Load(BTreeSet<Reference>),
    /// Look up these objects that the runners need, and step again.
    LookUp(BTreeSet<Key>),
    /// Read these objects from the API server, and step again.
    ReadLive(BTreeSet<Key>),
    /// Make these writes.
    Act(Box<Outcome>),
}

/// The outcome of a step that has all that it needs.
pub struct Outcome {
    /// These are made in order, and the first failure ends them.
    pub writes: Vec<Write>,
    /// The `Terraform` objects among them that are the first for their states.
    pub first_runs: Vec<Key>,
    pub events: Vec<Event>,
    pub logs: Vec<LogToPublish>,
    pub publications: Vec<Publication>,
    pub notification: Option<Notification>,
    /// The ids of the things that are done once these writes are made.
    pub done: Vec<String>,
    pub requeue_after: Option<Duration>,
    /// When the claim's next drift check is due.
    pub check_due_at: Option<Timestamp>,
    /// A change to any of these objects calls for another step.
    pub references: BTreeSet<Reference>,
    /// It is `None` if the object is not a claim, or is about to go.
    pub tally: Option<Tally>,
    /// The name and the state of each stage that was decided for.
    pub stage_states: Vec<(String, &'static str)>,
}

/// How a claim is doing once the writes are made, for the metrics and for rollouts.
#[derive(Clone, Debug, PartialEq)]
pub struct Tally {
    /// It is empty if the claim has no Composition.
    pub composition: String,
    pub phase: ClaimPhase,
    pub waiting_plans: u32,
}

/// Decides what to do next for one claim.
///
/// This is the only place that orders writes or asks for a live read. It asks for one before any
/// write, if an action or a change to the record needs one, or if the decision used something
/// that may lag.
pub fn step(observed: &Observed, now: Timestamp) -> Decision {
    let snapshot = Snapshot::new(observed, now);
    let decision = claim::decide(&snapshot);
    let tally = tally(&snapshot, &decision);
    let ClaimDecision {
        record,
        mut actions,
        events,
        publications,
        notification,
        stage_states,
        ..
    } = claim::write_status(&snapshot, decision);

    actions.sort_by_key(|action| action.safety().order);
    let mut needs_live_read = record.needs_live_read();
    let (mut writes, mut first_runs, mut shared) = (Vec::new(), Vec::new(), BTreeSet::new());
    for action in actions {
        let safety = action.safety();
        needs_live_read |= safety.needs_live_read;
        if let Action::WriteStage(stage) = &action
            && stage.is_first_run
        {
            first_runs.push(stage.object.key.clone());
        }
        // Several parts of a decision may ask for the same one of these.
        let is_shared = matches!(action, Action::SaveRecord | Action::WriteSource(_));
        for mut write in action.into_writes(&snapshot, &record) {
            write.is_protective = safety.is_protective;
            if !is_shared || shared.insert(write.key.clone()) {
                writes.push(write);
            }
        }
    }
    if observed.refusal().is_some() {
        // The claim's author can get a patch refused for good, and that must hold up nothing else.
        writes.sort_by_key(|it| it.key.kind == Kind::Claim && it.verb == Verb::MergePatch);
    }

    let logs = logs(&snapshot);
    let mut used = snapshot.into_dependencies();
    if !used
        .references
        .iter()
        .all(|it| observed.objects.contains_key(it))
    {
        return Decision::Load(used.references);
    }
    used.prerequisites
        .retain(|it| !observed.prerequisites.contains_key(it));
    if !used.prerequisites.is_empty() {
        return Decision::LookUp(used.prerequisites);
    }
    if !used.missing.is_empty() {
        return Decision::ReadLive(used.missing);
    }
    if !writes.is_empty() && (needs_live_read || used.may_lag) {
        let written = writes.iter().map(|write| &write.key);
        let changed = written.chain(record.changed_stages()).cloned().collect();
        let mut keys = keys_to_read(observed, &used, &changed);
        // If the record has changed, its write fails and nothing else is done, so it need not be read.
        if let Some(first) = writes
            .first()
            .filter(|_| used.is_settled && publications.is_empty())
            && (first.key.kind, first.verb) == (Kind::ClaimRecord, Verb::Replace)
        {
            keys.remove(&first.key);
        }
        if !keys.is_empty() {
            return Decision::ReadLive(keys);
        }
    }
    Decision::Act(Box::new(Outcome {
        writes,
        first_runs,
        events,
        logs,
        publications,
        notification,
        done: used.done,
        requeue_after: used.expires_in,
        check_due_at: used.check_due_at,
        references: used.references,
        tally,
        stage_states,
    }))
}

fn tally(snapshot: &Snapshot, decision: &ClaimDecision) -> Option<Tally> {
    let observed = snapshot.observed;
    let phase = match &decision.progress {
        Some(progress) => ClaimPhase::of(&progress.overall(), observed.is_deleted()),
        None if observed.is_deleted() || matches!(observed.selection, Selection::NotAClaim) => {
            return None;
        }
        // Its status is left as it is because it has stayed ready.
        None => ClaimPhase::Ready,
    };
    let stages = decision
        .progress
        .iter()
        .flat_map(|it| it.stages.iter().flatten());
    let plans = stages.filter_map(|stage| stage.status.plan.as_ref());
    Some(Tally {
        composition: snapshot.owner.composition.clone(),
        phase,
        waiting_plans: plans.map(|plan| u32::from(plan.id.is_some())).sum(),
    })
}
