//! Takes stages down, the last one first.

use super::decision::{ClaimDecision, StageProgress, waiting_for_deletion};
use super::status::stage_progress;
use crate::api::{Departure, Reason, RecordedStage, StagePhase};
use crate::base::identity::{are_siblings, split_key};
use crate::lifecycle::snapshot::Snapshot;
use crate::lifecycle::stage::{StageDecision, StageState, StageView, classify_leaving, decide};
use crate::objects::Event;
use crate::render::Rendering;

/// Adds the decisions for the stages that are leaving, and returns those that have not gone yet.
/// One stage is worked on at a time, with all its keys together.
pub fn take_down(
    snapshot: &Snapshot,
    mut claim: ClaimDecision,
    rendering: Option<&Rendering>,
    is_leaving: impl Fn(&str) -> bool,
) -> (ClaimDecision, Vec<StageProgress>) {
    let mut leaving = claim.record.spec().stages.clone();
    leaving.retain(|it| it.departure != Some(Departure::Retained) && is_leaving(&it.name));
    let mut remaining = Vec::new();
    let (mut in_progress, mut awaited): (Option<&RecordedStage>, _) = (None, None);
    for recorded in leaving.iter().rev() {
        // Only the keys of one stage go together. Once another stage has had to wait, all before it
        // wait too, even a key of the stage that is going.
        awaited = awaited.or(in_progress.filter(|it| !are_siblings(&it.name, &recorded.name)));
        let decision = if let Some(later) = awaited {
            let (name, _) = split_key(later.shown_name());
            StageDecision::waiting(waiting_for_deletion(format!("to go after {name}")))
        } else {
            let view = StageView {
                snapshot,
                record: &claim.record,
                recorded,
                rendering,
                is_leaving: true,
            };
            let state = classify_leaving(view);
            let is_gone = matches!(state, StageState::Gone);
            let has_left = is_gone || matches!(state, StageState::Retained);
            let decision = decide(view, state);
            let decision = claim.add_stage(recorded.shown_name(), decision);
            if is_gone && recorded.apply_interrupted {
                claim.events.push(resources_may_remain(recorded));
            }
            if has_left {
                continue;
            }
            as_deleting(decision)
        };
        in_progress.get_or_insert(recorded);
        let mut progress = stage_progress(
            snapshot,
            recorded.shown_name(),
            Some(recorded.key()),
            decision,
        );
        progress.status.package = Some(recorded.package.clone());
        // A stage that is leaving is no longer checked for drift.
        progress.status.last_checked_at = None;
        remaining.push(progress);
    }
    remaining.reverse();
    (claim, remaining)
}

/// Shows a stage that is leaving as `Deleting`, unless its destroy plan waits for a person.
fn as_deleting(mut decision: StageDecision) -> StageDecision {
    if decision.phase != StagePhase::AwaitingApproval {
        decision.phase = StagePhase::Deleting;
    }
    if decision.readiness.reason == Reason::Progressing {
        decision.readiness.reason = Reason::Deleting;
    }
    decision
}

fn resources_may_remain(stage: &RecordedStage) -> Event {
    let note = format!(
        "an apply of the stage {} may have ended without saving its state, so look for resources \
         that it made and that were not destroyed",
        stage.shown_name()
    );
    Event::new(true, "ResourcesMayRemain", &note)
}
