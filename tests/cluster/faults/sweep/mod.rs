//! Tests a claim's whole lifecycle with each of three faults at every write.
//!
//! Fault-free lifecycles record the writes of each phase and the state in which the phase ends. The
//! other lifecycles get faults a few writes apart, and must reach the same state in each phase
//! before they continue.

mod injector;
mod lifecycle;
mod run;
mod schedule;
mod state;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use self::lifecycle::{BUILT, IMPORTED, Phase};
use self::run::{PhaseResult, Run};
use self::schedule::{FAULTS, Injection, Schedule};
use super::is_full_size;
use crate::support::{SANDBOX, in_this_sandbox};

const SEED: &str = "CLAIMFORM_SEED";
const FULL_RECORDINGS: usize = 3;
/// How many lifecycles with faults run at once. It is more than the number of cores, since a
/// lifecycle often waits for a retry.
const FULL_CONCURRENCY: usize = 5;

struct Sweep {
    phases: &'static [Phase],
    schedule: Arc<Mutex<Schedule>>,
    /// The fault-free state after each phase, or `None` if the recording has failed.
    states: BTreeMap<Phase, OnceLock<Option<String>>>,
    /// The injections at writes that only some of the recorded lifecycles made.
    occasional: Mutex<BTreeSet<Injection>>,
}

#[test]
fn a_lifecycle_ends_the_same_after_a_crash_refusal_or_lost_reply_at_any_write() {
    sweep(BUILT);
}

#[test]
fn an_import_a_move_and_an_approved_deletion_end_the_same_after_any_such_fault() {
    sweep(IMPORTED);
}

mod on_terraform_operator {
    use super::{BUILT, IMPORTED, is_full_size, sweep};

    /// A change takes eight pods on this engine, so its sample has only the first lifecycle.
    #[test]
    fn a_lifecycle_ends_the_same_after_a_crash_refusal_or_lost_reply_at_any_write() {
        sweep(BUILT);
        if is_full_size() {
            sweep(IMPORTED);
        }
    }
}

fn sweep(phases: &'static [Phase]) {
    let _lock = SANDBOX.test_lock.write();
    let sweep = Sweep {
        phases,
        schedule: Arc::default(),
        states: phases.iter().map(|it| (*it, OnceLock::new())).collect(),
        occasional: Mutex::default(),
    };
    let (recordings, concurrency, seed) = if is_full_size() {
        (FULL_RECORDINGS, FULL_CONCURRENCY, None)
    } else {
        (1, 1, Some(std::env::var(SEED).unwrap_or("1".to_owned())))
    };
    if let Some(seed) = &seed {
        println!("{SEED}={seed}");
    }
    thread::scope(|scope| {
        let start = |_| {
            let (sender, results) = mpsc::channel();
            scope.spawn(in_this_sandbox(move || record(phases, &sender)));
            results
        };
        let results: Vec<_> = (1..=recordings).map(start).collect();
        let (sweep, seed) = (&sweep, seed.as_deref());
        let planning = scope.spawn(move || sweep.plan(&results, seed));
        for _ in 0..concurrency {
            sweep.schedule.lock().register(phases);
            scope.spawn(in_this_sandbox(move || {
                sweep.run_with_faults();
                while sweep.schedule.lock().register_if_needed(phases) {
                    sweep.run_with_faults();
                }
            }));
        }
        let planned = planning.join();
        for state in sweep.states.values() {
            state.get_or_init(|| None);
        }
        planned.unwrap();
    });

    let (schedule, occasional) = (sweep.schedule.lock(), sweep.occasional.lock());
    let writes: BTreeSet<_> = schedule
        .fired
        .iter()
        .map(|it| (it.phase, &it.write))
        .collect();
    let (faults, lifecycles) = (schedule.fired.len(), schedule.lifecycles);
    println!(
        "{faults} faults fired at {} writes, in {lifecycles} lifecycles",
        writes.len()
    );
    let (unmet, missed): (Vec<_>, Vec<_>) =
        schedule.open.iter().partition(|it| occasional.contains(it));
    for injection in unmet {
        println!("not tried, as timing did not bring the write again: {injection}");
    }
    assert!(missed.is_empty(), "these never fired: {missed:#?}");
    for &phase in phases {
        assert!(
            schedule.fired.iter().any(|it| it.phase == phase),
            "no fault in {phase:?}"
        );
    }
}

/// Runs a lifecycle without faults, and sends the result of each phase.
fn record(phases: &[Phase], results: &Sender<PhaseResult>) {
    let mut run = Run::start(phases);
    for (index, &phase) in phases.iter().enumerate() {
        let result = run.run_phase(phase, &Arc::default(), None);
        run.lifecycle.assert_journal(&phases[..=index]);
        results.send(result).unwrap();
    }
}

impl Sweep {
    /// Schedules the faults of each phase as soon as it has been recorded, so that the other
    /// lifecycles can follow closely.
    fn plan(&self, recordings: &[Receiver<PhaseResult>], seed: Option<&str>) {
        for &phase in self.phases {
            let next =
                |results: &Receiver<_>| results.recv().expect("a fault-free lifecycle failed");
            let results: Vec<PhaseResult> = recordings.iter().map(next).collect();
            let state = &results[0].state;
            for other in &results {
                state::compare(state, &other.state).unwrap_or_else(|diff| {
                    panic!("fault-free lifecycles differ after {phase:?}: {diff}")
                });
            }

            let writes: BTreeSet<_> = results.iter().flat_map(|it| &it.writes).collect();
            let mut injections: Vec<_> = writes
                .iter()
                .flat_map(|write| {
                    FAULTS.map(|fault| Injection {
                        phase,
                        write: (*write).clone(),
                        fault,
                    })
                })
                .collect();
            let is_occasional = |injection: &&Injection| {
                writes::depends_on_timing(&injection.write)
                    || results
                        .iter()
                        .any(|it| !it.writes.contains(&injection.write))
            };
            self.occasional
                .lock()
                .extend(injections.iter().filter(is_occasional).cloned());
            if let Some(seed) = seed {
                // One recording cannot show which progress reports every lifecycle makes.
                injections.retain(|injection| !writes::reports_progress(&injection.write));
                injections.retain(|injection| !writes::depends_on_timing(&injection.write));
                injections.sort_by_cached_key(|injection| {
                    Sha256::digest(format!("{seed} {injection}")).to_vec()
                });
                injections.truncate(1);
            }
            println!(
                "{phase:?}: {} writes, {} faults to try",
                writes.len(),
                injections.len()
            );
            self.schedule.lock().add(phase, injections);
            self.states[&phase].set(Some(state.clone())).unwrap();
        }
    }

    /// Runs a lifecycle with faults from the schedule.
    fn run_with_faults(&self) {
        let mut run = Run::start(self.phases);
        for &phase in self.phases {
            let expected = self.states[&phase].wait().as_ref();
            let expected = expected.expect("the recording failed");
            let fired = run.run_phase(phase, &self.schedule, Some(expected)).fired;
            for injection in &fired {
                println!("{} came through {injection}", run.lifecycle.env.name);
            }
            self.schedule.lock().end_phase(phase, fired);
        }
    }
}
