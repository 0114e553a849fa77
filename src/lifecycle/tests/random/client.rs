//! Runs the real reconcile loop in a simulation, with caches that may lag and writes that may fail.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::Instant;

use futures::FutureExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::history::WriteFault;
use super::simulation::Simulation;
use super::watches::{Watches, show, version};
use crate::lifecycle::tests::engine_driver::name_of;
use crate::lifecycle::tests::world::TERRAFORM;
use crate::lifecycle::tests::world::claim_key;
use crate::lifecycle::{
    Client, Entries, LogToPublish, Notification, Observed, Published, Reconciled, RetryState,
    reconcile,
};
use crate::objects::{Event, Key, Kind, Refusal, Verb, Write, WriteError};
use crate::render::Reference;

/// What the controller loses in a crash, besides its caches.
#[derive(Default)]
pub struct Memory {
    retry: RetryState,
    pub requeue_at: Option<Timestamp>,
}

/// The reconcile loop's client for a [`Simulation`]. It injects faults and checks every write.
struct SimulationClient<'t> {
    simulation: &'t mut Simulation,
    /// The snapshot that the last decision was based on.
    seen: Option<Observed>,
    has_crashed: bool,
}

impl Simulation {
    /// Restarts the controller, which lists every object again.
    pub fn restart(&mut self) {
        let mut objects = self.world.objects.values();
        if objects.any(|object| object["spec"]["remediation"].is_object()) {
            self.reach("a crash during an approved apply");
        }
        self.watches = Watches::list(&self.blank, &mut self.world);
        self.memory = Memory {
            requeue_at: Some(self.world.now),
            ..Memory::default()
        };
    }

    /// Reconciles the claim if a watch has delivered a change or the requeue time has come.
    pub fn take_turn(&mut self) {
        let has_news = self.watches.deliver(&mut self.world) | self.serve();
        self.record_cancelled_deletions();
        let now = self.world.now;
        if !self.watches.has_claim {
            self.memory = Memory::default();
        } else if has_news || self.memory.requeue_at.is_some_and(|time| time <= now) {
            let mut retry = std::mem::take(&mut self.memory.retry);
            let mut client = SimulationClient {
                simulation: self,
                seen: None,
                has_crashed: false,
            };
            let reconciled = reconcile(&mut client, &mut retry).now_or_never().unwrap();
            if client.has_crashed {
                return self.restart();
            }
            let requeue_at = reconciled.requeue_after().map(|delay| now + delay);
            let check_due_at = match reconciled {
                Reconciled::Done { check_due_at, .. } => check_due_at,
                _ => None,
            };
            let requeue_at = requeue_at.into_iter().chain(check_due_at).min();
            self.memory = Memory { retry, requeue_at };
        }
    }
}

impl Client for SimulationClient<'_> {
    type Error = &'static str;

    fn now(&self) -> Timestamp {
        self.simulation.world.now
    }

    fn instant(&self) -> Instant {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        *START + self.now().as_duration().unsigned_abs()
    }

    fn observe(&mut self) -> Result<Option<Observed>, Self::Error> {
        if self.simulation.watches.is_behind() {
            self.simulation.reach("a step from a stale view");
        }
        let mut observed = self.simulation.watches.view.clone();
        observed.objects.clone_from(&self.simulation.world.readable);
        observed.drift_turn = Some(self.now());
        Ok(Some(observed))
    }

    fn select(&mut self, mut observed: Observed) -> Option<Observed> {
        observed
            .selected
            .clone_from(&self.simulation.world.selected);
        self.seen = Some(observed.clone());
        Some(observed)
    }

    async fn load(
        &mut self,
        _: Observed,
        _: BTreeSet<Reference>,
    ) -> Result<Option<Observed>, Self::Error> {
        unreachable!("all that the claim can read is in the view")
    }

    async fn read_live(
        &mut self,
        mut view: Observed,
        keys: BTreeSet<Key>,
    ) -> Result<Option<Observed>, Self::Error> {
        let simulation = &mut *self.simulation;
        if keys.contains(&claim_key()) && !simulation.world.objects.contains_key(&claim_key()) {
            return Ok(None);
        }
        for key in &keys {
            let object = simulation.world.objects.get(key);
            simulation.watches.learn(key, object);
            if let Some(learnt) = object.and(simulation.watches.view.terraforms.get(key)) {
                view.terraforms.insert(key.clone(), learnt.clone());
            } else {
                show(&mut view, key, object.unwrap_or(&Value::Null));
            }
            let planned = TERRAFORM.key(&key.namespace, &key.name);
            if let (Kind::Plan(_), Some(terraform)) = (key.kind, view.terraforms.get(&planned)) {
                let saved = simulation.world.engine.plans.get(&name_of(&planned));
                let id = simulation.world.read_plan(&planned, terraform).id.clone();
                simulation
                    .oracle
                    .plan_ids
                    .entry(id)
                    .or_insert(saved.map_or(0, |plan| plan.serial));
            }
        }
        simulation.world.read_details(&mut view, &keys);
        if keys.iter().any(|key| key.kind == Kind::Composition) {
            view.live.composition.clone_from(&simulation.world.latest);
        }
        view.live.keys.extend(keys);
        Ok(Some(view))
    }

    async fn write(&mut self, write: &Write) -> Result<Option<String>, WriteError<Self::Error>> {
        let simulation = &mut *self.simulation;
        simulation.writes += 1;
        let fault = simulation.write_faults.remove(&simulation.writes);
        simulation.log(format!("write: {:?} {} {fault:?}", write.verb, write.key));
        simulation.check_request(write);
        let lost = || Err(WriteError::Unknown("the connection was lost"));
        match fault {
            Some(WriteFault::Overtaken(steps)) => (0..steps).for_each(|_| simulation.run()),
            Some(WriteFault::LostRequest) => return lost(),
            Some(WriteFault::Refusal { lasting }) => {
                simulation.reach("a refused write");
                let message = format!("a webhook denied {}", write.key);
                return Err(WriteError::Refused(Refusal { message, lasting }));
            }
            _ => {}
        }
        let before = simulation.world.objects.get(&write.key).cloned();
        let is_gone_already = write.verb == Verb::Delete && before.is_none();
        if !is_gone_already && let Err(conflict) = simulation.world.try_apply(write) {
            simulation.log(format!("  but it {conflict}"));
            simulation.reach("a lost race");
            return Err(WriteError::Stale);
        }
        simulation.check_write(
            self.seen.as_ref().unwrap(),
            &write.key,
            &before.unwrap_or_default(),
        );
        simulation.collect_garbage(&write.key);
        match fault {
            Some(WriteFault::Crash) => self.has_crashed = true,
            Some(WriteFault::LostReply) => simulation.reach("a lost reply"),
            _ => {
                let stored = simulation.world.objects.get(&write.key);
                simulation.watches.learn(&write.key, stored);
                return Ok(stored.map(|object| version(&object["metadata"]).to_string()));
            }
        }
        lost()
    }

    async fn look_up(&mut self, key: &Key) -> Result<Option<Arc<Entries>>, Self::Error> {
        Ok(self.simulation.world.look_up(key))
    }

    async fn publish_log(&mut self, _: LogToPublish) {
        unreachable!("the fake engine has no wrapper, and so leaves no logs");
    }

    async fn write_publication(&mut self, publication: &Published) -> Result<(), Self::Error> {
        self.simulation.world.store_publication(publication);
        let world = &self.simulation.world;
        let text = json!([world.reports, world.history]).to_string();
        self.simulation.check_text("a report or the history", &text);
        Ok(())
    }

    fn notify(&mut self, _: &Observed, notification: Notification) {
        self.simulation
            .check_text("a notification", &notification.text);
    }

    async fn publish(&mut self, _: &Observed, event: Event) {
        self.simulation.check_text("an Event", &event.note);
    }
}
