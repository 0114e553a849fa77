//! One claim with an API server and an engine in memory. Tests use it to cause failures at exact
//! moments, which a real cluster does not allow.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use data_encoding::BASE64;
use k8s_openapi::jiff::Timestamp;
use kube::core::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::engine::FakeEngine;
use crate::api::{
    ClaimHistorySpec, ClaimRecord, Composition, Engine, JsonMap, ModulePackage, PlanReportSpec,
    RunLog,
};
use crate::base::identity::{ClaimKey, Identity};
use crate::blueprint::{Blueprint, Packages, Readable, Site};
use crate::catalog::{SelectedRevision, Selection};
use crate::engine::{Engines, RunnerPod, Source, Terraform};
use crate::lifecycle::observed::LastWriteError;
use crate::lifecycle::{
    Entries, LastClaim, LiveRead, Notification, Observed, find_readers, moved_from,
};
use crate::objects::{Key, Kind, Write};
use crate::render::{Found, Reference};

/// The kind of the objects that the engine in memory runs.
pub const TERRAFORM: Kind = Kind::Terraform(Engine::TofuController);

const PACKAGE: &str = "
metadata: {name: data}
spec:
  url: oci://registry.example.com/data
  digest: sha256:00
  modules:
    network: {variables: {size: {}}, outputs: {size: {}, token: {sensitive: true}}}
    database: {variables: {size: {}, token: {sensitive: true}}, outputs: {size: {}}}
    part:
      variables: {part: {}, needs: {}, size: {}, note: {}, below: {}, token: {}, password: {}}
      outputs: {id: {}, token: {sensitive: true}}
";

const COMPOSITION: &str = r#"
metadata: {name: store}
spec:
  claim: {apiVersion: example.com/v1, kind: Store, schema: {size: integer | default=1}}
  package: data
  deletionPolicy: Destroy
  stages:
    - {name: network, module: network, vars: {size: "{{ claim.spec.size }}"}}
    - name: database
      module: database
      vars: {size: "{{ stages.network.outputs.size }}", token: "{{ stages.network.outputs.token }}"}
  connectionSecret: {data: {size: "{{ stages.database.outputs.size }}"}}
"#;

/// One claim, its Composition, and in-memory models of the API server and the engine.
#[derive(Clone)]
pub struct World {
    /// The objects that the API server stores.
    pub objects: BTreeMap<Key, Value>,
    pub now: Timestamp,
    pub last_write_error: Option<LastWriteError>,
    /// The Composition as an uncached read finds it.
    pub latest: Option<Arc<Composition>>,
    /// What the runner has done to real infrastructure.
    pub journal: Vec<String>,
    /// If set, this many writes succeed, and the controller crashes just after the next one.
    pub crash_after: Option<usize>,
    pub engine: FakeEngine,
    /// How many applies there have been, other than those that destroy a deleted object.
    pub applies: usize,
    /// How many runs the engine has started, each of which would take a runner pod.
    pub runs: usize,
    /// How many objects have been read live.
    pub reads: usize,
    /// How many writes the controller has made, those of the history included.
    pub writes: usize,
    /// If this is set, it keeps the last view of each `Terraform` object, as a cache does. Otherwise
    /// each reconcile is like the first after a restart.
    pub views: Option<RefCell<BTreeMap<Key, Terraform>>>,
    /// The reason of each Event so far.
    pub events: Vec<String>,
    /// The states that each stage has been through.
    pub stage_states: BTreeMap<String, Vec<&'static str>>,
    /// The objects that the Composition's `reads` can find.
    pub readable: BTreeMap<Reference, Found>,
    /// Fields that are added to every plan, or that replace the plan's own.
    pub extra_plan_fields: Value,
    /// The records of other claims.
    pub other_records: Vec<ClaimRecord>,
    pub namespace_is_deleted: bool,
    /// The budget has room for every drift check that is due.
    pub has_drift_turn: bool,
    /// What a look-up of a runner's Secret or ConfigMap finds, by its name. Service accounts exist.
    pub prerequisites: BTreeMap<String, Entries>,
    pub wrapper_image: Option<Arc<str>>,
    /// The engines that are turned on. Only the objects of tofu-controller are ever run.
    pub engines: &'static [Engine],
    /// Each `RunLog` that has been written.
    pub logs: Vec<RunLog>,
    /// The `PlanReport`s that exist, by name.
    pub reports: BTreeMap<String, PlanReportSpec>,
    pub history: ClaimHistorySpec,
    pub notifications: Vec<Notification>,
    packages: Packages,
    /// The revision that the claim is rendered from.
    pub selected: Option<SelectedRevision>,
    /// The changes that a watch would deliver: each object as it was stored, or null if deleted.
    pub changes: Vec<(u64, Key, Value)>,
    /// The last `resourceVersion` that was given out.
    pub version: u64,
}

/// Converts JSON to a typed value, and panics if it does not fit.
pub fn parse<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

/// Returns the key of the claim under test.
pub fn claim_key() -> Key {
    Kind::Claim.key("shop", "orders")
}

/// Returns the identity of the claim under test, from which its objects' names are derived.
pub fn identity() -> Identity {
    Identity::new(
        "local",
        ClaimKey::parse("Store.example.com/shop/orders").unwrap(),
    )
}

/// Returns the key of a stage's `Terraform` object.
pub fn terraform_key(stage: &str) -> Key {
    TERRAFORM.key("runners", &identity().stage_object(stage))
}

impl World {
    /// Returns a new claim of a Composition with two stages.
    pub fn new() -> Self {
        let package: ModulePackage = serde_saphyr::from_str(PACKAGE).unwrap();
        let mut world = Self {
            objects: BTreeMap::new(),
            now: "2030-01-01T00:00:00Z".parse().unwrap(),
            last_write_error: None,
            latest: None,
            journal: Vec::new(),
            crash_after: None,
            engine: FakeEngine::default(),
            applies: 0,
            runs: 0,
            reads: 0,
            writes: 0,
            views: None,
            events: Vec::new(),
            stage_states: BTreeMap::new(),
            readable: BTreeMap::new(),
            extra_plan_fields: json!({}),
            other_records: Vec::new(),
            namespace_is_deleted: false,
            has_drift_turn: true,
            prerequisites: BTreeMap::new(),
            wrapper_image: Some("claimform:1".into()),
            engines: Engine::ALL,
            logs: Vec::new(),
            reports: BTreeMap::new(),
            history: ClaimHistorySpec::default(),
            notifications: Vec::new(),
            packages: Packages::from([("data".to_owned(), Arc::new(package))]),
            selected: None,
            changes: Vec::new(),
            version: 0,
        };
        world.compose(|_| {});
        let metadata = json!({"namespace": "shop", "name": "orders"});
        let claim = json!({"apiVersion": "example.com/v1", "kind": "Store", "metadata": metadata, "spec": {}});
        world.apply(&Write::create(claim_key(), claim));
        world
    }

    /// Returns a new claim, with these changes to the default Composition's spec.
    pub fn composed(change: impl FnOnce(&mut Value)) -> Self {
        let mut world = Self::new();
        world.compose(change);
        world
    }

    /// Returns a claim of the default Composition that has become Ready.
    pub fn ready() -> Self {
        Self::ready_with(|_| {})
    }

    /// Returns a claim that has become Ready, with these changes to the default Composition's spec.
    pub fn ready_with(change: impl FnOnce(&mut Value)) -> Self {
        let mut world = Self::composed(change);
        world.settle();
        assert_eq!(world.ready_condition()["status"], "True");
        world
    }

    /// Replaces the claim's Composition with the default one, after making these changes to its
    /// spec.
    pub fn compose(&mut self, change: impl FnOnce(&mut Value)) {
        let mut composition: Value = serde_saphyr::from_str(COMPOSITION).unwrap();
        change(&mut composition["spec"]);
        let site = Site {
            engines: Engine::ALL.into(),
            cluster_name: "local".into(),
            runner_namespace: "runners".into(),
            terraform_defaults: JsonMap::new(),
        };
        let blueprint = Blueprint::compile(
            &parse::<Composition>(&composition),
            None,
            &self.packages,
            &site,
        );
        self.selected = Some(SelectedRevision {
            composition: "store".into(),
            blueprint: Some(Arc::new(
                blueprint.unwrap_or_else(|faults| panic!("{faults:?}")),
            )),
            is_deleting: false,
            revision: None,
            withheld: None,
            condition_type: None,
        });
    }

    /// Stores the password in the readable Secret `login`, in the claim's namespace.
    pub fn set_password(&mut self, password: &str) {
        let secret = json!({
            "metadata": {"labels": {"claimform.dev/readable": "true"}},
            "data": {"password": BASE64.encode(password.as_bytes())},
        });
        let login = Reference {
            readable: Readable::Secret,
            namespace: "shop".to_owned(),
            name: "login".to_owned(),
        };
        self.readable
            .insert(login, Found::Object(Arc::new(parse(&secret))));
    }

    /// Returns the claim's `Ready` condition.
    pub fn ready_condition(&self) -> &Value {
        &self.objects[&claim_key()]["status"]["conditions"][0]
    }

    /// Returns what the controller would observe if its caches were up to date.
    pub fn observed(&self) -> Observed {
        self.observed_of(&claim_key()).unwrap()
    }

    /// Does the same for any claim. Returns `None` if it has gone and left nothing to take down.
    pub fn observed_of(&self, key: &Key) -> Option<Observed> {
        let of_kind = |kind| self.objects.iter().filter(move |(key, _)| key.kind == kind);
        let deleted_at = self
            .namespace_is_deleted
            .then(|| format!("{:.0}", self.now));
        let reading = |claim: &ClaimKey| {
            let records = self.other_records.iter();
            let reading = records.filter(|it| it.spec.claims_read.contains(&claim.to_string()));
            reading.cloned().map(Arc::new).collect()
        };
        let path = format!("{}/{}", key.namespace, key.name);
        let own = identity().claim().at_path(&path).unwrap();
        // All claims here are one claim under its several names, so there is at most one record.
        let stored = of_kind(Kind::ClaimRecord).next();
        let stored: Option<Arc<ClaimRecord>> = stored.map(|(_, it)| Arc::new(parse(it)));
        let record = stored.clone().filter(|it| it.claim_key() == own);
        let claim: DynamicObject = match self.objects.get(key) {
            Some(claim) => parse(claim),
            None => LastClaim::of(record.as_ref()?)?.claim,
        };
        let others = stored.filter(|_| record.is_none());
        let successor =
            (others.clone()).filter(|it| it.spec.former_claims.contains(&own.to_string()));
        let asked_for = moved_from(&own, &claim.metadata);
        let identity = match record.as_ref().or(successor.as_ref()) {
            Some(record) => record.identity().moved_to(own),
            None => Identity::new("local", own),
        };
        Some(Observed {
            claim: Arc::new(claim),
            is_foreign: false,
            is_gone: !self.objects.contains_key(key),
            controller_namespace: "claimform-system".into(),
            predecessor: others.filter(|it| Some(it.claim_key()) == asked_for),
            successor,
            is_asked_for: false,
            imports: of_kind(Kind::ClaimImport)
                .map(|(key, object)| (key.clone(), Arc::new(parse(object))))
                .collect(),
            selection: Selection::Settled,
            selected: self.selected.clone(),
            namespace: Some(Arc::new(parse(
                &json!({"metadata": {"deletionTimestamp": deleted_at}}),
            ))),
            record,
            terraforms: (self
                .engines
                .iter()
                .flat_map(|it| of_kind(Kind::Terraform(*it))))
            .map(|(key, object)| {
                let mut views = self.views.as_ref().map(RefCell::borrow_mut);
                let earlier = views.as_ref().and_then(|it| it.get(key));
                let terraform = Terraform::read(parse(object), earlier);
                views
                    .as_mut()
                    .map(|it| it.insert(key.clone(), terraform.clone()));
                self.read_plan(key, &terraform);
                (key.clone(), Arc::new(terraform))
            })
            .collect(),
            sources: of_kind(Kind::Source)
                .map(|(key, object)| (key.clone(), Arc::new(Source::read(parse(object)))))
                .collect(),
            secrets: of_kind(Kind::Secret)
                .map(|(key, object)| (key.clone(), Arc::new(parse(object))))
                .collect(),
            approvals: of_kind(Kind::PlanApproval)
                .map(|(key, object)| (key.clone(), Arc::new(parse(object))))
                .collect(),
            pods: of_kind(Kind::Pod)
                .map(|(key, object)| (key.clone(), Arc::new(RunnerPod::read(parse(object)))))
                .collect(),
            prerequisites: BTreeMap::new(),
            plan_details: BTreeMap::new(),
            published: Vec::new(),
            engines: Arc::new(
                Engines::new(self.engines, self.wrapper_image.as_deref(), Some("task:1")).unwrap(),
            ),
            unlists_states: true,
            packages: self.packages.clone(),
            objects: self.readable.clone(),
            readers: find_readers(identity.claim(), Vec::new(), reading),
            identity,
            absent_kinds: Vec::new(),
            live: LiveRead::default(),
            drift_turn: self.has_drift_turn.then_some(self.now),
            unreadable: None,
            last_write_error: self.last_write_error.clone(),
        })
    }

    /// Returns the entries of an object that a runner needs, if it exists.
    pub fn look_up(&self, key: &Key) -> Option<Arc<Entries>> {
        let exists = key.kind == Kind::ServiceAccount || self.objects.contains_key(key);
        let entries = self.prerequisites.get(&key.name).cloned();
        entries.or(exists.then(Entries::new)).map(Arc::new)
    }

    /// Lets the controller and the engine take turns until neither has anything to do.
    pub fn settle(&mut self) {
        for _ in 0..40 {
            self.reconcile();
            let before = self.version;
            self.run_terraform();
            if self.version == before {
                return;
            }
        }
        panic!("it never settles");
    }

    /// Stores every object again as a restore from a backup would, with a new UID and no status.
    pub fn restore(&mut self) {
        for (key, mut object) in std::mem::take(&mut self.objects) {
            object["status"].take();
            self.store(&key, object);
        }
    }
}
