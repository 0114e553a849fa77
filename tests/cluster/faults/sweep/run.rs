//! Runs one lifecycle under a controller of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::injector::{Injector, PhaseWrites};
use super::lifecycle::{Lifecycle, Phase};
use super::schedule::{Injection, Schedule};
use super::state::{Aliases, compare, state};
use crate::faults::controller::Controller;
use crate::faults::proxy::{Proxy, ProxyAction};
use crate::support::eventually;

/// How long the controller must be quiet at the end of a phase. This lets a write that changes no
/// state, such as an Event, fall in the phase that caused it.
const QUIET_TIME: Duration = Duration::from_millis(150);
const LONGEST_PHASE: Duration = Duration::from_mins(10);

pub struct Run {
    controller: Arc<Controller>,
    proxy: Proxy,
    pub lifecycle: Lifecycle,
    aliases: Aliases,
    /// The injections so far, for the message of a failure.
    fired: Vec<Injection>,
}

/// The writes of a phase, the state in which it ended, and the injections that fired in it.
pub struct PhaseResult {
    pub writes: Vec<String>,
    pub state: String,
    pub fired: Vec<Injection>,
}

impl Run {
    pub fn start(phases: &[Phase]) -> Self {
        static LIFECYCLES: AtomicUsize = AtomicUsize::new(1);
        let name = format!("life{:03}", LIFECYCLES.fetch_add(1, Ordering::SeqCst));
        let proxy = Proxy::showing_only(&name);
        Self {
            controller: Arc::new(Controller::stopped(&proxy)),
            proxy,
            lifecycle: Lifecycle::new(&name, phases),
            aliases: Aliases::default(),
            fired: Vec::new(),
        }
    }

    /// Runs one phase with faults from the schedule. It waits for the `expected` state, if one is
    /// given.
    pub fn run_phase(
        &mut self,
        phase: Phase,
        schedule: &Arc<Mutex<Schedule>>,
        expected: Option<&str>,
    ) -> PhaseResult {
        let injector = Injector::new(phase, schedule, &self.controller);
        let in_rule = Arc::clone(&injector);
        self.proxy.rule(move |request| in_rule.action(request));
        self.lifecycle.begin(phase);
        self.controller.start();

        let (state, aliases) = self.until_ended(phase, &injector, expected);
        self.proxy.rule(|_| ProxyAction::Forward);
        self.aliases = aliases;
        let PhaseWrites {
            committed, taken, ..
        } = injector.writes();
        self.fired.extend(taken.iter().cloned());
        PhaseResult {
            writes: committed,
            state,
            fired: taken,
        }
    }

    /// Waits for the phase to end. It reads the state only after some activity, because constant
    /// polling would slow OpenTofu.
    fn until_ended(
        &self,
        phase: Phase,
        injector: &Injector,
        expected: Option<&str>,
    ) -> (String, Aliases) {
        let activity = || {
            let PhaseWrites {
                sent, in_flight, ..
            } = injector.writes();
            (in_flight == 0).then(|| (sent, self.proxy.watches().bytes_delivered()))
        };
        let name = &self.lifecycle.env.name;
        let (start, mut looked_at, mut seen) = (Instant::now(), None, String::new());
        loop {
            let trouble = || {
                let faults = self.fired.iter().cloned().chain(injector.writes().taken);
                faults.fold(seen.clone(), |text, injection| {
                    format!("{text}\nafter {injection}")
                })
            };
            assert!(
                start.elapsed() < LONGEST_PHASE,
                "{name} never rests in {phase:?}: {}",
                trouble()
            );
            looked_at = eventually(&format!("{name} end {phase:?}"), || {
                let now = activity();
                std::thread::sleep(QUIET_TIME);
                let is_news = now.is_some() && now != looked_at && now == activity();
                is_news.then_some(now).ok_or_else(trouble)
            });
            match self.outcome(phase, expected) {
                Ok(outcome) if activity() == looked_at => return outcome,
                Ok(_) => {}
                Err(lack) => seen = lack,
            }
        }
    }

    fn outcome(&self, phase: Phase, expected: Option<&str>) -> Result<(String, Aliases), String> {
        self.lifecycle.has_ended(phase)?;
        let mut aliases = self.aliases.clone();
        let state = state(&self.lifecycle, &self.proxy.log(), &mut aliases);
        expected.map_or(Ok(()), |expected| compare(expected, &state))?;
        Ok((state, aliases))
    }
}
