//! The faults that are still to be tried, which the lives share out as they come to the writes.

use std::collections::BTreeMap;
use std::fmt;

use super::life::{PHASES, Phase};

/// The writes that must commit unharmed between two faults in a phase. They show that the controller
/// has got over the first by itself, and was not woken by the second.
pub const CLEAN_WRITES: usize = 4;
/// How many lives may pass a phase with nothing to try before its open trials are given up.
const PATIENCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The write commits, and the controller is killed before it hears so.
    Stop,
    /// It is answered with 403, and never reaches the API server.
    Refuse,
    /// It commits, and the connection closes with no reply.
    LoseReply,
}

pub const FAULTS: [Fault; 3] = [Fault::Stop, Fault::Refuse, Fault::LoseReply];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trial {
    pub phase: Phase,
    pub write: String,
    pub fault: Fault,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {:?} at {}", self.phase, self.fault, self.write)
    }
}

#[derive(Default)]
pub struct Agenda {
    pub open: Vec<Trial>,
    pub fired: Vec<Trial>,
    pub lives: usize,
    /// By phase, the running lives that may yet take a trial in it.
    coming: BTreeMap<Phase, usize>,
    /// By phase, about how many trials one life can take.
    shares: BTreeMap<Phase, usize>,
    misses: BTreeMap<Phase, usize>,
}

impl Agenda {
    pub fn add(&mut self, phase: Phase, trials: Vec<Trial>) {
        let share = trials.len().div_ceil(FAULTS.len() * (CLEAN_WRITES + 1));
        self.shares.insert(phase, share);
        self.open.extend(trials);
    }

    /// Gives the number of a new life.
    pub fn enlist(&mut self) -> usize {
        for phase in PHASES {
            *self.coming.entry(phase).or_default() += 1;
        }
        self.lives += 1;
        self.lives
    }

    /// Only if the lives under way cannot try all that is open.
    pub fn enlist_if_wanted(&mut self) -> Option<usize> {
        let count = |counts: &BTreeMap<_, usize>, phase| counts.get(phase).copied().unwrap_or(0);
        let is_wanted = PHASES.iter().any(|phase| {
            let open = self.open.iter().filter(|it| it.phase == *phase).count();
            open > count(&self.coming, phase) * count(&self.shares, phase)
                && count(&self.misses, phase) < PATIENCE
        });
        is_wanted.then(|| self.enlist())
    }

    pub fn take(&mut self, phase: Phase, write: &str) -> Option<Trial> {
        let is_it = |trial: &Trial| trial.phase == phase && trial.write == write;
        let position = self.open.iter().position(is_it)?;
        Some(self.open.remove(position))
    }

    pub fn end_phase(&mut self, phase: Phase, fired: Vec<Trial>) {
        *self.coming.entry(phase).or_default() -= 1;
        *self.misses.entry(phase).or_default() += usize::from(fired.is_empty());
        self.fired.extend(fired);
    }
}
