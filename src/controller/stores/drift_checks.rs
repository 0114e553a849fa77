//! Decides which claims start a drift check, so that checks leave the engine room for edits.
//!
//! It stores nothing. When a check is due, and which are under way, is read from the `Terraform`
//! objects, so a restart changes neither.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::base::identity::ClaimKey;

type Claim = Arc<ClaimKey>;

/// How long a claim's check is put off if the runners of its Composition do not start.
const PUT_OFF: SignedDuration = SignedDuration::from_mins(5);

/// The runs that the engine is making, or has queued.
#[derive(Default)]
pub struct Load {
    pub checks: usize,
    pub other_runs: usize,
    /// By Composition, the checks that make no progress, as when their pods are refused. They are not
    /// among `checks`, so that one broken Composition cannot end the checks of the others.
    pub stuck_checks: HashMap<String, usize>,
}

impl Load {
    /// Returns how many more checks may start. Other runs use up the budget first, but leave checks a
    /// quarter of it, so that stages which keep failing cannot end all checks.
    fn room(&self, budget: usize) -> usize {
        let share = budget.saturating_sub(self.other_runs);
        share.max(budget.div_ceil(4)).saturating_sub(self.checks)
    }

    /// Returns whether a Composition has a whole budget of stuck checks. The engine keeps trying those,
    /// so more of them would pile up, and all run ahead of any edit once their pods can start.
    fn is_stuck(&self, composition: &str, budget: usize) -> bool {
        self.stuck_checks.get(composition) >= Some(&budget)
    }
}

/// The claims that wait for a drift check.
#[derive(Default)]
pub struct DriftChecks {
    state: Mutex<State>,
    /// A turn may have become due, or free.
    pub changed: Notify,
}

#[derive(Default)]
struct State {
    due: HashMap<Claim, Timestamp>,
    /// The same, with the longest overdue first.
    order: BTreeSet<(Timestamp, Claim)>,
    /// The claims whose next reconcile starts a check, each with the time at which that was due.
    turns: HashMap<Claim, Timestamp>,
}

impl State {
    fn add_due(&mut self, claim: &Claim, due: Timestamp) {
        self.due.insert(Arc::clone(claim), due);
        self.order.insert((due, Arc::clone(claim)));
    }

    fn remove_due(&mut self, claim: &Claim) {
        if let Some(due) = self.due.remove(claim) {
            self.order.remove(&(due, Arc::clone(claim)));
        }
    }
}

impl DriftChecks {
    /// Returns the time at which the claim's check was due, if it is the claim's turn.
    pub fn turn_of(&self, claim: &ClaimKey) -> Option<Timestamp> {
        self.state.lock().turns.get(claim).copied()
    }

    /// Notes the end of a reconcile, which has used up its turn if it `had_turn`, and has found when
    /// the claim's next check is `due`.
    pub fn reconciled(&self, claim: &Claim, had_turn: bool, due: Option<Timestamp>) {
        let mut state = self.state.lock();
        if had_turn {
            state.turns.remove(claim);
        } else if state.turns.contains_key(claim) || state.due.get(claim) == due.as_ref() {
            return;
        }
        state.remove_due(claim);
        if let Some(due) = due {
            state.add_due(claim, due);
        }
        self.changed.notify_one();
    }

    /// Forgets a claim that has gone.
    pub fn forget(&self, claim: &Claim) {
        self.reconciled(claim, true, None);
    }

    /// Returns when the longest overdue check was due, or else when the next one will be.
    pub fn first_due(&self) -> Option<Timestamp> {
        self.state.lock().order.first().map(|(due, _)| *due)
    }

    /// Gives turns to as many claims as are due and the `budget` has room for, and returns them. They
    /// must then be reconciled. `load` is called while no turn can end, so that each check is counted
    /// as a turn, as a run, or as both.
    pub fn give_turns(
        &self,
        now: Timestamp,
        budget: usize,
        load: impl FnOnce() -> Load,
        composition_of: impl Fn(&ClaimKey) -> Option<String>,
    ) -> Vec<Claim> {
        let (mut state, mut given) = (self.state.lock(), Vec::new());
        let load = load();
        while state.turns.len() < load.room(budget)
            && let Some((due, claim)) = state.order.first().filter(|it| it.0 <= now).cloned()
        {
            state.remove_due(&claim);
            if composition_of(&claim).is_some_and(|it| load.is_stuck(&it, budget)) {
                state.add_due(&claim, now.checked_add(PUT_OFF).unwrap_or(Timestamp::MAX));
            } else {
                state.turns.insert(Arc::clone(&claim), due);
                given.push(claim);
            }
        }
        given
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    const WORKERS: usize = 24;
    const BUDGET: usize = 16;
    const RUN: SignedDuration = SignedDuration::from_mins(1);
    const INTERVAL: SignedDuration = SignedDuration::from_hours(1);

    /// A fleet on an engine with one queue. `None` stands for a run that is no drift check.
    struct Fleet {
        checks: DriftChecks,
        now: Timestamp,
        checked_at: HashMap<Claim, Timestamp>,
        queued: VecDeque<(Option<Claim>, Timestamp)>,
        running: VecDeque<(Option<Claim>, Timestamp)>,
        longest_wait: SignedDuration,
        longest_gap: SignedDuration,
    }

    impl Fleet {
        /// Returns claims that were all checked at the same moment, and are all due now.
        fn of(size: usize) -> Self {
            let key = |number| ClaimKey::parse(&format!("A.b/c/{number}")).unwrap();
            let start = Timestamp::UNIX_EPOCH;
            let mut fleet = Self {
                checks: DriftChecks::default(),
                now: start + INTERVAL,
                checked_at: (0..size).map(|it| (Arc::new(key(it)), start)).collect(),
                queued: VecDeque::new(),
                running: VecDeque::new(),
                longest_wait: SignedDuration::ZERO,
                longest_gap: SignedDuration::ZERO,
            };
            fleet.restart();
            fleet
        }

        fn runs(&self) -> impl Iterator<Item = &Option<Claim>> {
            self.queued.iter().chain(&self.running).map(|run| &run.0)
        }

        fn restart(&mut self) {
            self.checks = DriftChecks::default();
            for (claim, at) in &self.checked_at {
                let is_running = self.runs().flatten().any(|it| it == claim);
                let due = (!is_running).then(|| *at + INTERVAL);
                self.checks.reconciled(claim, false, due);
            }
        }

        /// Lets a second pass, in which this many claims are edited.
        fn tick(&mut self, edits: usize) {
            let now = self.now + SignedDuration::from_secs(1);
            self.now = now;
            while let Some((claim, _)) = self.running.pop_front_if(|run| run.1 + RUN <= now) {
                let Some(claim) = claim else { continue };
                self.checks.reconciled(&claim, false, Some(now + INTERVAL));
                let last = self.checked_at.insert(claim, now).unwrap();
                self.longest_gap = self.longest_gap.max(now.duration_since(last));
            }
            let checks = self.runs().flatten().count();
            let load = || Load {
                checks,
                other_runs: self.runs().count() - checks,
                ..Load::default()
            };
            for claim in self.checks.give_turns(now, BUDGET, load, |_| None) {
                assert!(self.checks.turn_of(&claim).is_some());
                self.checks.reconciled(&claim, true, None);
                self.queued.push_back((Some(claim), now));
            }
            self.queued.extend((0..edits).map(|_| (None, now)));
            while self.running.len() < WORKERS
                && let Some((claim, asked_at)) = self.queued.pop_front()
            {
                self.longest_wait = self.longest_wait.max(now.duration_since(asked_at));
                self.running.push_back((claim, now));
            }
        }
    }

    #[test]
    fn ten_thousand_claims_are_checked_in_twelve_hours_and_no_edit_waits_a_minute() {
        let mut fleet = Fleet::of(10_000);
        for second in 0..24 * 3600 {
            // There is an edit each minute, twelve at once each hour, and a restart every five hours.
            fleet.tick(usize::from(second % 60 == 7) + 12 * usize::from(second % 3600 == 30));
            if second % (5 * 3600) == 100 {
                fleet.restart();
            }
            assert!(fleet.runs().flatten().count() <= BUDGET);
        }
        assert!(fleet.longest_wait < RUN, "{:#}", fleet.longest_wait);
        // The first gap of each claim includes the interval that had passed before the start.
        let limit = SignedDuration::from_hours(12);
        assert!(
            fleet.longest_gap < limit + INTERVAL,
            "{:#}",
            fleet.longest_gap
        );
        let oldest = fleet.checked_at.values().min().unwrap();
        assert!(fleet.now.duration_since(*oldest) < limit);
    }

    #[test]
    fn other_runs_go_first_but_leave_checks_a_quarter_of_the_budget() {
        let room = |checks, other_runs| {
            Load {
                checks,
                other_runs,
                ..Load::default()
            }
            .room(BUDGET)
        };
        assert_eq!(
            [room(0, 0), room(10, 2), room(0, 500), room(4, 500)],
            [16, 4, 4, 0]
        );
    }

    #[test]
    fn checks_whose_pods_are_refused_neither_pile_up_nor_hold_up_other_compositions() {
        let fleet = Fleet::of(1_000);
        let is_broken = |claim: &ClaimKey| claim.name.ends_with(['1', '3', '5', '7', '9']);
        let composition_of = |claim: &ClaimKey| Some(is_broken(claim).to_string());
        let (mut now, mut stuck, mut healthy) = (fleet.now, 0, 0);
        let round = |now, stuck| {
            let load = || Load {
                stuck_checks: [(true.to_string(), stuck)].into(),
                ..Load::default()
            };
            let given = fleet.checks.give_turns(now, BUDGET, load, composition_of);
            for claim in &given {
                fleet.checks.reconciled(claim, true, None);
            }
            given
        };
        for _ in 0..80 {
            let given = round(now, stuck);
            let broken = given.iter().filter(|it| is_broken(it)).count();
            (stuck, healthy) = (stuck + broken, healthy + given.len() - broken);
            now += SignedDuration::from_mins(3);
        }
        assert!(stuck < 2 * BUDGET, "{stuck}");
        assert_eq!(healthy, 500);
        assert_eq!(round(now + PUT_OFF, 0).len(), BUDGET);
    }

    #[test]
    fn a_turn_is_kept_for_a_reconcile_that_has_seen_it_and_ends_with_its_claim() {
        let fleet = Fleet::of(2);
        let (checks, now) = (&fleet.checks, fleet.now);
        let given = checks.give_turns(now, 1, Load::default, |_| None);
        checks.reconciled(&given[0], false, Some(now));
        assert_eq!(checks.turn_of(&given[0]), Some(now));
        assert!(
            checks
                .give_turns(now, 1, Load::default, |_| None)
                .is_empty()
        );
        checks.forget(&given[0]);
        let next = checks.give_turns(now, 1, Load::default, |_| None);
        assert!(next.len() == 1 && next != given);
    }
}
