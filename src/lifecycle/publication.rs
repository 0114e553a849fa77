//! What a step tells people besides the claim's status: readable plans, history and notifications.
//! The deletion of an empty state is made in the same way.
//!
//! None of these is an [`super::action::Action`], because a failure to write one must hold up
//! neither an apply nor a safeguard.

use crate::api::{
    ClaimHistorySpec, ClaimRecordSpec, HistoryAction, HistoryEntry, PlanCause, PlanReport, Reason,
};
use crate::base::identity::ClaimKey;
use crate::engine::StoredState;

/// A history keeps this many entries that a person approved, and this many others. They are counted
/// apart, so that a claim's author cannot push approvals out with edits that need none.
const MAX_ENTRIES_OF_A_CLASS: usize = 40;

/// Something to write once. Steps repeat it for as long as it holds, and the loop skips an id that
/// it has written already.
pub struct Publication {
    pub id: String,
    /// It is `None` if the step has seen that the id was written, and so has not built it again.
    pub content: Option<Published>,
}

/// The write of a [`Publication`].
#[derive(Clone)]
pub enum Published {
    /// Creates or replaces a report.
    Report(Box<PlanReport>),
    /// Deletes a report whose plan no longer waits.
    NoReport {
        namespace: String,
        name: String,
    },
    /// Deletes the state of a stage that has gone, and its lock, if they hold nothing.
    NoState(StoredState),
    /// Copies the history of this claim, which has been taken over, to the front of the claim's own.
    HistoryOf(ClaimKey),
    History(Box<HistoryUpdate>),
}

/// A change to a claim's history. Making it twice changes nothing more.
#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "it is always in a box")]
pub enum HistoryUpdate {
    /// Adds an entry, or gives its result to the one with the same id.
    Add(HistoryEntry),
    /// Gives the entry with this id its result.
    Finish { id: String, succeeded: bool },
}

impl From<HistoryUpdate> for Publication {
    fn from(update: HistoryUpdate) -> Self {
        Self {
            id: update.id(),
            content: Some(Published::History(Box::new(update))),
        }
    }
}

impl HistoryUpdate {
    /// Returns the id of its publication.
    pub fn id(&self) -> String {
        match self {
            Self::Add(entry) => format!("add {} {:?}", entry.id, entry.succeeded),
            Self::Finish { id, .. } => format!("finish {id}"),
        }
    }

    /// Returns whether the claim with this record probably has no history yet.
    pub fn is_likely_first(&self, record: &ClaimRecordSpec) -> bool {
        let Self::Add(entry) = self else {
            return false;
        };
        let mut applied = record.stages.iter().filter(|it| it.may_have_applied);
        entry
            .plan
            .as_ref()
            .is_some_and(|it| it.cause == PlanCause::Create)
            && applied.all(|it| it.shown_name() == entry.stage)
    }

    /// Makes the change, and returns whether the history differs from before.
    pub fn apply_to(&self, history: &mut ClaimHistorySpec) -> bool {
        let entries = &mut history.entries;
        match self {
            Self::Finish { id, succeeded } => finish(entries, id, *succeeded),
            Self::Add(entry) if entries.iter().any(|it| it.id == entry.id) => {
                (entry.succeeded).is_some_and(|succeeded| finish(entries, &entry.id, succeeded))
            }
            Self::Add(entry) => {
                entries.push(entry.clone());
                let is_alike = |other: &HistoryEntry| class(other) == class(entry);
                if entries.iter().filter(|it| is_alike(it)).count() > MAX_ENTRIES_OF_A_CLASS
                    && let Some(oldest) = entries.iter().position(is_alike)
                {
                    entries.remove(oldest);
                    history.dropped += 1;
                }
                true
            }
        }
    }
}

fn finish(entries: &mut [HistoryEntry], id: &str, succeeded: bool) -> bool {
    let open = entries
        .iter_mut()
        .find(|it| it.id == id && it.succeeded.is_none());
    open.map(|entry| entry.succeeded = Some(succeeded))
        .is_some()
}

/// Returns whether the entry is for an apply that nobody approved, and that loses no resource.
pub fn is_routine(entry: &HistoryEntry) -> bool {
    class(entry) == (false, false)
}

/// Adds the entries of a predecessor's history, and returns whether the history differs from before.
pub fn inherit_history(history: &mut ClaimHistorySpec, earlier: ClaimHistorySpec) -> bool {
    let mut entries = [earlier.entries, history.entries.clone()].concat();
    entries.sort_by_key(|it| it.at);
    let mut merged = ClaimHistorySpec {
        claim: history.claim.clone(),
        entries: Vec::new(),
        dropped: 0,
    };
    for entry in entries {
        HistoryUpdate::Add(entry).apply_to(&mut merged);
    }
    merged.dropped = history.dropped.max(earlier.dropped + merged.dropped);
    std::mem::replace(history, merged) != *history
}

/// Sorts entries into those that were approved, those that lost a resource without approval, and
/// routine ones.
fn class(entry: &HistoryEntry) -> (bool, bool) {
    let counts = entry.plan.as_ref().and_then(|plan| plan.counts);
    let loses =
        entry.action != HistoryAction::Apply || counts.is_some_and(|it| it.destroy + it.forget > 0);
    let is_approved = !entry.approvals.is_empty();
    (is_approved, loses && !is_approved)
}

/// News of a claim for people who are not watching it.
///
/// It leaves the cluster and is shown as markup, so its text has only our own words, numbers, and
/// names that Kubernetes restricts to letters, digits, `-` and `.`.
#[derive(Clone, Debug, PartialEq)]
pub struct Notification {
    pub reason: Reason,
    pub is_failure: bool,
    pub text: String,
    /// The command that shows more.
    pub command: String,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn add(id: &str, action: &str, approvals: usize) -> HistoryUpdate {
        let entry = json!({
            "id": id, "stage": "db", "action": action, "at": "2030-01-01T00:00:00Z",
            "generation": 1, "package": "p", "approvals": vec![json!({}); approvals],
        });
        HistoryUpdate::Add(serde_json::from_value(entry).unwrap())
    }

    #[test]
    fn routine_applies_push_out_neither_approvals_nor_destroys() {
        let mut history = ClaimHistorySpec::default();
        assert!(add("approved", "Apply", 1).apply_to(&mut history));
        assert!(add("destroyed", "Destroy", 0).apply_to(&mut history));
        for number in 0..100 {
            add(&number.to_string(), "Apply", 0).apply_to(&mut history);
        }
        let ids: Vec<_> = history.entries.iter().map(|it| it.id.as_str()).collect();
        assert_eq!(ids[..3], ["approved", "destroyed", "60"]);
        assert_eq!((ids.len(), history.dropped), (42, 60));
    }

    #[test]
    fn an_update_that_is_made_twice_changes_nothing_more() {
        let mut history = ClaimHistorySpec::default();
        let finish = |succeeded| HistoryUpdate::Finish {
            id: "a".to_owned(),
            succeeded,
        };
        let updates = [
            finish(true),
            add("a", "Apply", 0),
            finish(false),
            add("a", "Apply", 0),
            finish(true),
        ];
        let changed = updates.map(|update| update.apply_to(&mut history));
        assert_eq!(changed, [false, true, true, false, false]);
        assert_eq!(history.entries[0].succeeded, Some(false));
    }
}
