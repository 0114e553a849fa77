//! Decides which claim is reconciled next. It has no clock, and never waits.
//!
//! The priorities take turns, and so do the namespaces within each. So an edit to one claim does not
//! wait behind thousands of new claims, and every claim gets a turn. kube-runtime's `Controller` has
//! no such order, which is why it is not used.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use crate::base::identity::ClaimKey;

/// Why a claim is queued. With several reasons, the first of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A person has changed or approved something of this one claim.
    Edited,
    /// An object that it has made or reads has changed, or its timer has fired.
    InProgress,
    New,
    /// Something has happened that could concern many claims.
    Resync,
}

const PRIORITIES: [Priority; 4] = [
    Priority::Edited,
    Priority::InProgress,
    Priority::New,
    Priority::Resync,
];

/// When to reconcile a claim again if nothing changes.
#[derive(Clone, Copy)]
pub enum Next {
    At(Instant),
    OnChange,
    /// The claim has gone.
    Never,
}

type Claim = Arc<ClaimKey>;

/// Every known claim, and the order in which those that wait are reconciled.
#[derive(Default)]
pub struct Queue {
    claims: HashMap<Claim, Entry>,
    /// One line for each priority. A claim whose priority has risen is skipped in its old line.
    lines: [Line; PRIORITIES.len()],
    turn: usize,
    timers: BTreeSet<(Instant, Claim)>,
}

#[derive(Default)]
struct Entry {
    wanted: Option<Priority>,
    /// A running claim is not started again, so no claim has two reconciles at once.
    is_running: bool,
    due: Option<Instant>,
}

#[derive(Default)]
struct Line {
    by_namespace: HashMap<String, VecDeque<Claim>>,
    namespaces: VecDeque<String>,
}

impl Queue {
    /// Makes a claim known, and queues it.
    pub fn add(&mut self, claim: ClaimKey, priority: Priority) {
        let claim = Arc::new(claim);
        self.claims.entry(Arc::clone(&claim)).or_default();
        self.requeue(&claim, priority);
    }

    /// Queues a known claim, or raises its priority.
    pub fn requeue(&mut self, claim: &ClaimKey, priority: Priority) {
        let Some(entry) = self.claims.get_mut(claim) else {
            return;
        };
        if entry.wanted.is_some_and(|wanted| wanted <= priority) {
            return;
        }
        entry.wanted = Some(priority);
        if !entry.is_running
            && let Some((claim, _)) = self.claims.get_key_value(claim)
        {
            self.lines[priority as usize].push(Arc::clone(claim));
        }
    }

    /// Makes sure that a reconcile of a known claim starts between now and `due`.
    pub fn requeue_by(&mut self, claim: &ClaimKey, due: Instant) {
        let Some((claim, _)) = self.claims.get_key_value(claim) else {
            return;
        };
        let claim = Arc::clone(claim);
        if let Some(entry) = self.claims.get_mut(&claim)
            && entry.due.is_none_or(|earlier| due < earlier)
        {
            if let Some(earlier) = entry.due.replace(due) {
                self.timers.remove(&(earlier, Arc::clone(&claim)));
            }
            self.timers.insert((due, claim));
        }
    }

    /// Queues each known claim that `filter` accepts.
    pub fn requeue_where(&mut self, filter: impl Fn(&ClaimKey) -> bool, priority: Priority) {
        let claims = self.claims.keys().filter(|claim| filter(claim));
        for claim in claims.cloned().collect::<Vec<_>>() {
            self.requeue(&claim, priority);
        }
    }

    /// Returns when the next timer fires.
    pub fn next_due(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    /// Returns the claim whose turn it is. It counts as running until [`Self::finish`].
    pub fn start(&mut self, now: Instant) -> Option<Claim> {
        while self.next_due().is_some_and(|due| due <= now) {
            let (_, claim) = self.timers.pop_first()?;
            self.requeue(&claim, Priority::InProgress);
        }
        (0..PRIORITIES.len()).find_map(|_| {
            self.turn = (self.turn + 1) % PRIORITIES.len();
            self.start_from(PRIORITIES[self.turn])
        })
    }

    fn start_from(&mut self, priority: Priority) -> Option<Claim> {
        loop {
            let claim = self.lines[priority as usize].pop()?;
            let entry = self.claims.get_mut(&claim);
            if let Some(entry) = entry.filter(|it| it.wanted == Some(priority) && !it.is_running) {
                (entry.wanted, entry.is_running) = (None, true);
                if let Some(due) = entry.due.take() {
                    self.timers.remove(&(due, Arc::clone(&claim)));
                }
                return Some(claim);
            }
        }
    }

    /// Ends a claim's reconcile. If it was requeued meanwhile, it runs again whatever `next` says.
    pub fn finish(&mut self, claim: Claim, next: Next) {
        let Some(entry) = self.claims.get_mut(&claim) else {
            return;
        };
        entry.is_running = false;
        match (entry.wanted, next) {
            (Some(priority), _) => self.lines[priority as usize].push(claim),
            (None, Next::At(due)) => self.requeue_by(&claim, due),
            (None, Next::OnChange) => {}
            (None, Next::Never) => {
                self.claims.remove(&claim);
            }
        }
    }
}

impl Line {
    fn push(&mut self, claim: Claim) {
        let namespace = claim.namespace.clone();
        let waiting = self.by_namespace.entry(namespace).or_default();
        if waiting.is_empty() {
            self.namespaces.push_back(claim.namespace.clone());
        }
        waiting.push_back(claim);
    }

    fn pop(&mut self) -> Option<Claim> {
        let namespace = self.namespaces.pop_front()?;
        let waiting = self.by_namespace.get_mut(&namespace)?;
        let claim = waiting.pop_front();
        if waiting.is_empty() {
            self.by_namespace.remove(&namespace);
        } else {
            self.namespaces.push_back(namespace);
        }
        claim
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn key(path: &str) -> ClaimKey {
        ClaimKey::parse(&format!("Store.example.com/{path}")).unwrap()
    }

    fn with_many_claims(priority: Priority) -> Queue {
        let mut queue = Queue::default();
        (0..100).for_each(|number| queue.add(key(&format!("a/{number}")), priority));
        queue
    }

    fn serve(queue: &mut Queue, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| {
            let claim = queue.start(now)?;
            queue.finish(Arc::clone(&claim), Next::OnChange);
            Some(format!("{}/{}", claim.namespace, claim.name))
        })
        .collect()
    }

    #[test]
    fn an_edit_overtakes_many_other_claims_and_is_served_once() {
        for priority in [Priority::InProgress, Priority::New, Priority::Resync] {
            let mut queue = with_many_claims(priority);
            queue.requeue(&key("a/99"), Priority::Edited);
            queue.requeue_where(|_| true, Priority::Resync);
            let served = serve(&mut queue, Instant::now());
            assert_eq!((&*served[1], served.len()), ("a/99", 100), "{priority:?}");
        }
    }

    #[test]
    fn many_edits_hold_up_no_other_namespace_or_priority() {
        let mut queue = with_many_claims(Priority::Edited);
        queue.add(key("b/edited"), Priority::Edited);
        queue.add(key("a/swept"), Priority::Resync);
        assert_eq!(
            serve(&mut queue, Instant::now())[..3],
            ["a/swept", "a/0", "b/edited"]
        );
    }

    #[test]
    fn a_claim_requeued_as_it_runs_runs_again_afterwards() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.add(key("a/1"), Priority::Resync);
        queue.requeue(&key("a/1"), Priority::InProgress);
        let running = queue.start(now).unwrap();
        queue.add(key("a/1"), Priority::Resync);
        assert_eq!(queue.start(now), None);
        queue.finish(running, Next::Never);
        assert_eq!(serve(&mut queue, now), ["a/1"]);
    }

    #[test]
    fn only_the_last_time_asked_for_counts() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        let [soon, later] = [1, 2].map(|seconds| now + Duration::from_secs(seconds));
        for due in [soon, later] {
            queue.add(key("a/1"), Priority::New);
            let running = queue.start(now).unwrap();
            queue.finish(running, Next::At(due));
        }
        assert_eq!(queue.start(soon), None);
        assert_eq!(serve(&mut queue, later), ["a/1"]);
        assert_eq!(queue.next_due(), None);
    }

    #[test]
    fn a_claim_that_has_gone_is_forgotten() {
        let (mut queue, now) = (Queue::default(), Instant::now());
        queue.add(key("a/1"), Priority::New);
        let running = queue.start(now).unwrap();
        queue.finish(running, Next::Never);
        queue.requeue(&key("a/1"), Priority::Edited);
        assert_eq!((queue.start(now), queue.claims.len()), (None, 0));
    }
}
