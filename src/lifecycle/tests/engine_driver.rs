//! Connects the fake engine to the in-memory API server, and to claimform's own types.

use std::collections::BTreeSet;
use std::io::Write as _;
use std::sync::Arc;

use data_encoding::BASE64;
use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::engine::{ApiServer, Apply, Event, FakeEngine, Name, ObjectKind, is_deleting};
use super::world::{World, parse};
use crate::engine::Terraform;
use crate::lifecycle::tests::world::TERRAFORM;
use crate::lifecycle::{Observed, Published};
use crate::objects::{Key, Kind};
use crate::plan::{Details, Plan};

/// Converts the fake engine's kind to claimform's.
fn kind_of(kind: ObjectKind) -> Kind {
    match kind {
        ObjectKind::Terraform => TERRAFORM,
        ObjectKind::Source => Kind::Source,
        ObjectKind::Secret => Kind::Secret,
    }
}

/// Returns the key of an object that the fake engine names.
fn key_of(kind: ObjectKind, name: &Name) -> Key {
    kind_of(kind).key(&name.namespace, &name.name)
}

/// Returns the name by which the fake engine knows this object.
pub fn name_of(key: &Key) -> Name {
    Name {
        namespace: key.namespace.clone(),
        name: key.name.clone(),
    }
}

/// Returns the key of a `Terraform` object's outputs Secret.
pub fn outputs_key(terraform: &Key) -> Key {
    Kind::Secret.key(&terraform.namespace, &format!("{}-outputs", terraform.name))
}

impl ApiServer for World {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn list(&self, kind: ObjectKind) -> Vec<Name> {
        let keys = self.objects.keys().filter(|key| key.kind == kind_of(kind));
        keys.map(name_of).collect()
    }

    fn get(&self, kind: ObjectKind, name: &Name) -> Option<&Value> {
        self.objects.get(&key_of(kind, name))
    }

    fn put(&mut self, kind: ObjectKind, name: &Name, object: Value) {
        self.store(&key_of(kind, name), object);
    }

    fn remove(&mut self, kind: ObjectKind, name: &Name) {
        if self.get(kind, name).is_some() {
            self.delete(&key_of(kind, name));
        }
    }
}

impl World {
    /// Lets the engine take one step for one object.
    pub fn step_engine(&mut self, name: &Name) -> Option<Event> {
        let mut engine = std::mem::take(&mut self.engine);
        let event = engine.step(self, name);
        self.engine = engine;
        event
    }

    /// Lets the engine do all that is due at this time, and returns the applies that it made.
    pub fn run_engine(&mut self) -> Vec<Apply> {
        FakeEngine::fetch_sources(self);
        let mut applies = Vec::new();
        for name in self.engine.queue(self) {
            while let Some(event) = self.step_engine(&name) {
                match event {
                    Event::Applied(apply) => applies.push(*apply),
                    Event::Started => self.runs += 1,
                    Event::InputsMissing(secret) => panic!("{name:?} runs without {secret}"),
                    _ => {}
                }
            }
        }
        applies
    }

    /// Lets the engine do all that is due at this time, and records its applies in the journal.
    pub fn run_terraform(&mut self) {
        for apply in self.run_engine() {
            let stage = &apply.object["metadata"]["labels"]["claimform.dev/stage"];
            let stage = stage.as_str().unwrap();
            self.applies += usize::from(!is_deleting(&apply.object));
            if apply.destroyed.is_some() {
                self.journal.push(format!("destroy {stage}"));
            }
            if apply.created.is_some() {
                self.journal.push(format!("create {stage}"));
            }
        }
    }

    /// Gives a view of a `Terraform` object its stored plan, as the controller does when a step asks
    /// for it. Returns the plan.
    pub fn read_plan<'t>(&self, key: &Key, terraform: &'t Terraform) -> &'t Plan {
        terraform
            .plan
            .get_or_init(|| Box::new(self.stored_plan(key, terraform).0))
    }

    /// Reads the stored plan with its values.
    pub fn stored_plan(&self, key: &Key, terraform: &Terraform) -> (Plan, Details) {
        let Some(saved) = self.engine.plans.get(&name_of(key)) else {
            return terraform.read_plan(&[], &[]);
        };
        let mut plan = saved.json();
        for (field, value) in self.extra_plan_fields.as_object().unwrap() {
            plan[field] = value.clone();
        }
        let header = "claimform plan 1\n{\"savedAs\":[\"plan\"]}\n";
        let header = terraform.wrapper.image.as_ref().map_or("", |_| header);
        let binary = plan_secret(terraform, &format!("{header}{}", saved.serial));
        let json = plan_secret(terraform, &plan.to_string());
        terraform.read_plan(&[binary], &[json])
    }

    /// Adds the values of the plans that these keys ask for.
    pub fn read_details(&self, observed: &mut Observed, keys: &BTreeSet<Key>) {
        for key in keys
            .iter()
            .filter(|it| matches!(it.kind, Kind::PlanDetails(_)))
        {
            let key = TERRAFORM.key(&key.namespace, &key.name);
            if let Some(terraform) = observed.terraforms.get(&key) {
                let (plan, details) = self.stored_plan(&key, terraform);
                observed.plan_details.insert(plan.id, Arc::new(details));
            }
        }
    }

    /// Stores a report or a change to the history.
    pub fn store_publication(&mut self, publication: &Published) {
        match publication {
            Published::Report(report) => {
                drop(self.reports.insert(report.name_any(), report.spec.clone()));
            }
            Published::HistoryOf(_) => {}
            Published::NoState(state) => {
                let states = &mut self.engine.cloud.states;
                states.retain(|name, it| it.resource.is_some() || !state.secret.ends_with(name));
            }
            Published::NoReport { name, .. } => drop(self.reports.remove(name)),
            Published::History(update) => drop(update.apply_to(&mut self.history)),
        }
    }
}

/// Returns a Secret that contains this text in the way that tofu-controller stores a plan.
fn plan_secret(terraform: &Terraform, text: &str) -> Secret {
    let mut zipped = GzEncoder::new(Vec::new(), Compression::none());
    zipped.write_all(text.as_bytes()).unwrap();
    let owner = json!({"apiVersion": "", "kind": "", "name": "", "uid": terraform.meta.uid});
    let data = json!({"tfplan": BASE64.encode(&zipped.finish().unwrap())});
    parse(&json!({"metadata": {"ownerReferences": [owner]}, "data": data}))
}
