//! Steps the fake engine during a history, and checks each apply that it makes.

use serde_json::Value;

use super::simulation::Simulation;
use crate::lifecycle::tests::engine::{ApiServer, Event, FakeEngine, ObjectKind, inputs_secret};
use crate::lifecycle::tests::engine_driver::name_of;
use crate::lifecycle::tests::world::TERRAFORM;
use crate::objects::{Key, Kind};

/// Returns the key of a `Terraform` object's input Secret, if it has one.
pub fn inputs_key(object: &Value) -> Option<Key> {
    Some(Kind::Secret.key("runners", inputs_secret(object)?))
}

impl Simulation {
    /// Fetches each source, and lets the engine take one step for each `Terraform` object.
    pub fn run(&mut self) {
        FakeEngine::fetch_sources(&mut self.world);
        for name in self.world.engine.queue(&self.world) {
            let what = match self.world.step_engine(&name) {
                None => continue,
                Some(Event::InputsMissing(secret)) => {
                    return self.violation(format!("inputs: {} runs without {secret}", name.name));
                }
                Some(Event::Skipped) => "skips a run",
                Some(Event::Started) => {
                    let object = self.world.get(ObjectKind::Terraform, &name).unwrap();
                    let consent = self.oracle.consent_for(object);
                    self.consents_at_start.insert(name.clone(), consent);
                    "starts a run"
                }
                Some(Event::Planned) => "plans",
                Some(Event::PlanFailed) => {
                    self.reach("a failed plan");
                    "fails to plan"
                }
                Some(Event::ApplyStarted) => {
                    self.milestones += 1;
                    "starts an apply"
                }
                Some(Event::Applied(apply)) => {
                    self.milestones += 1;
                    let consent = self.consents_at_start[&name].clone();
                    self.check_apply(&apply.plan, &consent);
                    if apply.error.is_some() {
                        self.reach("a failed apply");
                        "fails to apply"
                    } else {
                        "applies"
                    }
                }
                Some(Event::Ended) => "ends a run",
            };
            self.log(format!("engine: {} {what}", name.name));
        }
    }

    /// Deletes what the object owned, if it has gone.
    pub fn collect_garbage(&mut self, key: &Key) {
        if key.kind == TERRAFORM {
            FakeEngine::collect_garbage(&mut self.world, &name_of(key));
        }
    }
}
