//! Keeps the faults that are still to be injected. Each lifecycle takes one when it comes to that
//! fault's write.

use std::collections::BTreeMap;
use std::fmt;

use super::lifecycle::Phase;

/// How many writes must succeed between two faults in a phase. They show that the controller
/// recovered from the first fault by itself, and not because of the second.
pub const CLEAN_WRITES: usize = 4;
/// How many lifecycles may finish a phase without a fault before its remaining injections are given
/// up.
const MAX_MISSES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The write commits, and the controller is killed before it gets the reply.
    Stop,
    /// It is answered with 403, and never reaches the API server.
    Refuse,
    /// It commits, and the connection closes with no reply.
    LoseReply,
}

pub const FAULTS: [Fault; 3] = [Fault::Stop, Fault::Refuse, Fault::LoseReply];

/// One fault at one write of one phase.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Injection {
    pub phase: Phase,
    pub write: String,
    pub fault: Fault,
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?} at {}", self.phase, self.fault, self.write)
    }
}

/// The injections that are still open, and those that have fired.
#[derive(Default)]
pub struct Schedule {
    pub open: Vec<Injection>,
    pub fired: Vec<Injection>,
    pub lifecycles: usize,
    /// For each phase, how many running lifecycles have not finished it yet.
    coming: BTreeMap<Phase, usize>,
    /// For each phase, about how many injections one lifecycle can take.
    shares: BTreeMap<Phase, usize>,
    misses: BTreeMap<Phase, usize>,
}

impl Schedule {
    pub fn add(&mut self, phase: Phase, injections: Vec<Injection>) {
        let share = injections.len().div_ceil(FAULTS.len() * (CLEAN_WRITES + 1));
        self.shares.insert(phase, share);
        self.open.extend(injections);
    }

    /// Registers a new lifecycle.
    pub fn register(&mut self, phases: &[Phase]) {
        for phase in phases {
            *self.coming.entry(*phase).or_default() += 1;
        }
        self.lifecycles += 1;
    }

    /// Registers a new lifecycle only if the running ones cannot take all the open injections, and
    /// returns whether it has.
    pub fn register_if_needed(&mut self, phases: &[Phase]) -> bool {
        let count = |counts: &BTreeMap<_, usize>, phase| counts.get(phase).copied().unwrap_or(0);
        let is_wanted = phases.iter().any(|phase| {
            let open = self.open.iter().filter(|it| it.phase == *phase).count();
            open > count(&self.coming, phase) * count(&self.shares, phase)
                && count(&self.misses, phase) < MAX_MISSES
        });
        is_wanted.then(|| self.register(phases)).is_some()
    }

    /// Removes and returns an open injection for this write, if there is one.
    pub fn take(&mut self, phase: Phase, write: &str) -> Option<Injection> {
        let is_it = |injection: &Injection| injection.phase == phase && injection.write == write;
        let position = self.open.iter().position(is_it)?;
        Some(self.open.remove(position))
    }

    /// Records that a lifecycle has finished a phase, in which these injections fired.
    pub fn end_phase(&mut self, phase: Phase, fired: Vec<Injection>) {
        *self.coming.entry(phase).or_default() -= 1;
        *self.misses.entry(phase).or_default() += usize::from(fired.is_empty());
        self.fired.extend(fired);
    }
}
