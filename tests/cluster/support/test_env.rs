//! Gives each test its own package, claim kind and namespaces, so that tests can share one cluster.

use std::any::Any;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{Object, SANDBOX, chart, eventually, uses_the_operator};

/// One test's objects. Its claims are of the kind `Store` in the group `NAME.example.com`.
pub struct TestEnv {
    /// The name of its package, of its Composition and of its claims' namespace.
    pub name: String,
    /// The namespace of its `Terraform` objects.
    pub runners: String,
    /// The Composition's spec, which a test edits before it calls [`TestEnv::serve`]. It starts with
    /// the stages `network` and `database`, the second of which reads the first, under the default
    /// gate.
    pub spec: Value,
    journal: PathBuf,
    _lock: Box<dyn Any>,
}

impl TestEnv {
    /// Sets up for a test that can run beside others.
    pub fn new(name: &str) -> Self {
        Self::create(name, Box::new(SANDBOX.test_lock.read()))
    }

    /// Sets up for a test that stops the controller. No other test uses its sandbox until this is
    /// dropped.
    pub fn exclusive(name: &str) -> Self {
        Self::create(name, Box::new(SANDBOX.test_lock.write()))
    }

    /// Sets up without taking the sandbox's test lock, for a test that already holds it.
    pub fn without_lock(name: &str) -> Self {
        Self::create(name, Box::new(()))
    }

    fn create(name: &str, lock: Box<dyn Any>) -> Self {
        SANDBOX.start_controller();
        chart::grant("claimGroups", &format!("{name}.example.com"));
        let runners = format!("{name}-runners");
        let journal = module_file(&format!("{name}.journal"));
        fs::write(&journal, "").unwrap();
        fs::set_permissions(&journal, Permissions::from_mode(0o666)).unwrap();
        let mut spec = json!({
            "claim": {
                "apiVersion": format!("{name}.example.com/v1"),
                "kind": "Store",
                "schema": {
                    "size": "integer | default=20",
                    "subnets": "[]string",
                    "engine": "string",
                    "note": "string",
                },
            },
            "package": name,
            "runnerNamespace": runners,
            "deletionPolicy": "Destroy",
            "stages": [
                {"name": "network", "module": "network", "vars": {
                    "journal": journal,
                    "subnets": "{{ claim.spec.subnets }}",
                }},
                {"name": "database", "module": "database", "vars": {
                    "journal": journal,
                    "size": "{{ claim.spec.size }}",
                    "engine": "{{ claim.spec.engine }}",
                    "note": "{{ claim.spec.note }}",
                    "subnet_ids": "{{ stages.network.outputs.subnet_ids }}",
                    "mtu": "{{ stages.network.outputs.mtu }}",
                    "token": "{{ stages.network.outputs.token }}",
                }},
            ],
            "status": {"id": "$.stages.database.outputs.id", "seen": "$.stages.database.outputs.seen"},
            "connectionSecret": {"data": {
                "password": "{{ stages.database.outputs.password }}",
                "url": "db://{{ stages.database.outputs.password | urlencode }}@{{ claim.metadata.name }}",
            }},
        });
        if uses_the_operator() {
            spec["engine"] = "terraform-operator".into();
        }
        let env = Self {
            name: name.to_owned(),
            runners,
            spec,
            journal,
            _lock: lock,
        };
        for namespace in [name, &env.runners] {
            add_namespace(namespace);
        }
        if crate::ON_NODE {
            // Runner pods need the chart's service account and roles.
            chart::apply("runners.yaml", &format!("runner.namespace={}", env.runners));
        } else {
            add_runner_account(&env.runners);
        }
        add_package(name, json!({}));
        env
    }

    /// Gives the controller the chart's rights in the runner namespace, which let it delete empty states.
    pub fn with_runner_roles(self) -> Self {
        let setting = format!(
            "runner.namespace={},runner.previews.enabled=false",
            self.runners
        );
        chart::apply("runners.yaml", &setting);
        self
    }

    /// Gives the runner namespace the chart's namespace for previews.
    pub fn with_previews(self) -> Self {
        chart::apply(
            "runners.yaml",
            &format!("runner.namespace={}", self.runners),
        );
        self
    }

    /// Leaves only the stage `database`, for tests that need no second stage and run faster without
    /// it.
    pub fn with_one_stage(mut self) -> Self {
        self.spec["stages"].as_array_mut().unwrap().remove(0);
        let vars = self.spec["stages"][0]["vars"].as_object_mut().unwrap();
        vars.retain(|name, _| !["subnet_ids", "mtu", "token"].contains(&name.as_str()));
        self
    }

    /// Returns the manifest of a Composition with this name and the current `spec`.
    pub fn composition_named(&self, name: &str) -> Value {
        json!({"apiVersion": "claimform.dev/v1alpha1", "kind": "Composition", "metadata": {"name": name}, "spec": self.spec})
    }

    /// Applies the Composition, and does not wait for it to be served.
    pub fn apply_composition(&self) -> Object {
        Object::apply(&self.composition_named(&self.name))
    }

    /// Applies the Composition. Waits until it is served, and until each claim that is not paused
    /// reports its newest revision.
    #[track_caller]
    pub fn serve(&self) -> Object {
        let composition = self.apply_composition();
        let newest = composition.until_reason("Served")["status"]["revision"].clone();
        let is_behind = |claim: &Value| {
            let revision = &claim["status"]["claimform"]["revision"];
            revision.is_string()
                && *revision != newest
                && claim["metadata"]["annotations"]["claimform.dev/paused"] != "true"
        };
        eventually("its claims on the newest revision", || {
            let behind = self.claims().into_iter().find(is_behind);
            behind.map_or(Ok(()), |claim| Err(claim["status"].clone()))
        });
        composition
    }

    fn claims(&self) -> Vec<Value> {
        let api_version = self.spec["claim"]["apiVersion"].as_str().unwrap();
        let is_cluster_scoped = self.spec["claim"]["scope"] == "Cluster";
        let namespace = (!is_cluster_scoped).then_some(self.name.as_str());
        Object::at(api_version, "Store", namespace, "").list_kind()
    }

    /// Returns the manifest of a claim with this spec.
    pub fn claim_manifest(&self, name: &str, spec: Value) -> Value {
        let mut claim = json!({
            "apiVersion": self.spec["claim"]["apiVersion"],
            "kind": "Store",
            "metadata": {"name": name},
        });
        if self.spec["claim"]["scope"] != "Cluster" {
            claim["metadata"]["namespace"] = self.name.as_str().into();
        }
        claim["spec"] = spec;
        claim
    }

    /// Creates or updates a claim with this spec.
    #[track_caller]
    pub fn claim(&self, name: &str, spec: Value) -> Object {
        Object::apply(&self.claim_manifest(name, spec))
    }

    /// Returns `claimform VERB` for a claim in the test's namespace. `verb` may have several words.
    pub fn command(&self, verb: &str, claim: &str) -> Command {
        let mut command = SANDBOX.claimform();
        let claim = format!("store.{}.example.com/{claim}", self.name);
        command
            .args(verb.split(' '))
            .args(["-n", &self.name, &claim]);
        command
    }

    /// Serves the Composition, applies a claim named `orders`, and waits until it is Ready.
    #[track_caller]
    pub fn ready_claim(&self, spec: Value) -> Object {
        self.serve();
        let claim = self.claim("orders", spec);
        claim.until_ready();
        claim
    }

    /// Returns a line for each resource that the modules have created or destroyed, in order.
    pub fn journal(&self) -> Vec<String> {
        fs::read_to_string(&self.journal)
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// Returns the address of the test's first `ModulePackage`.
    pub fn package(&self) -> Object {
        Object::at("claimform.dev/v1alpha1", "ModulePackage", None, &self.name)
    }

    /// Returns the address of the claims' CRD.
    pub fn crd(&self) -> Object {
        let name = format!("stores.{}.example.com", self.name);
        Object::at(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            None,
            &name,
        )
    }

    /// Returns the address of the connection Secret of the claim `orders`.
    pub fn connection_secret(&self) -> Object {
        Object::at("v1", "Secret", Some(&self.name), "orders-store")
    }

    /// Returns the address of a Secret in the runner namespace.
    pub fn runner_secret(&self, name: &str) -> Object {
        Object::at("v1", "Secret", Some(&self.runners), name)
    }

    /// Returns the address of a `Terraform` object of the Composition's engine, in the runner namespace.
    pub fn terraform_named(&self, name: &str) -> Object {
        let api_version = if self.spec["engine"] == "terraform-operator" {
            "tf.galleybytes.com/v1beta1"
        } else {
            "infra.contrib.fluxcd.io/v1alpha2"
        };
        Object::at(api_version, "Terraform", Some(&self.runners), name)
    }

    /// Lists the `Terraform` objects in the runner namespace.
    pub fn terraforms(&self) -> Vec<Value> {
        self.terraform_named("").list_kind()
    }

    /// Returns the address of a stage's `Terraform` object, which must exist.
    #[track_caller]
    pub fn terraform(&self, stage: &str) -> Object {
        let mut all = self.terraforms().into_iter();
        let found = all.find(|found| found["metadata"]["labels"]["claimform.dev/stage"] == stage);
        Object::of(&found.unwrap())
    }

    /// Returns the UID and generation of each `Terraform` object. They change if a spec is edited
    /// or an object is replaced.
    pub fn terraform_versions(&self) -> Vec<Value> {
        let version =
            |found: Value| json!([found["metadata"]["uid"], found["metadata"]["generation"]]);
        self.terraforms().into_iter().map(version).collect()
    }

    /// Lists the `OCIRepository` objects in the runner namespace.
    pub fn sources(&self) -> Vec<Value> {
        Object::at(
            "source.toolkit.fluxcd.io/v1",
            "OCIRepository",
            Some(&self.runners),
            "",
        )
        .list_kind()
    }

    /// Lists the Secrets that hold stages' sensitive inputs.
    pub fn input_secrets(&self) -> Vec<Value> {
        let mut secrets = self.runner_secret("").list_kind();
        secrets.retain(|secret| secret["metadata"]["labels"]["claimform.dev/role"] == "inputs");
        secrets
    }

    /// Lists the `ClaimRecord` of each of the test's claims.
    pub fn records(&self) -> Vec<Value> {
        let mut records = Object::at("claimform.dev/v1alpha1", "ClaimRecord", None, "").list_kind();
        let group = format!("{}.example.com", self.name);
        records.retain(|record| {
            let claim = &record["spec"]["claim"];
            claim["namespace"] == self.name || claim["group"] == group
        });
        records
    }

    /// Lists the Events in the claims' namespace.
    pub fn events(&self) -> Vec<Value> {
        Object::at("events.k8s.io/v1", "Event", Some(&self.name), "").list_kind()
    }

    /// Returns the controller's requests about the test's objects, each as `VERB
    /// RESOURCE[/SUBRESOURCE]`.
    pub fn requests(&self) -> Vec<String> {
        let records = self.records();
        let is_about_this_test = |target: &Value| {
            let text = |field: &str| target[field].as_str().unwrap_or_default();
            [&self.name, &self.runners]
                .iter()
                .any(|name| *name == text("namespace"))
                || [&self.name, &self.crd().name]
                    .iter()
                    .any(|name| *name == text("name"))
                || records
                    .iter()
                    .any(|record| record["metadata"]["name"] == target["name"])
        };
        let entries = SANDBOX
            .audit()
            .into_iter()
            .filter(|entry| is_about_this_test(&entry["objectRef"]));
        entries
            .map(|entry| {
                let target = &entry["objectRef"];
                let parts: Vec<_> = ["resource", "subresource"]
                    .iter()
                    .filter_map(|part| target[part].as_str())
                    .collect();
                format!("{} {}", entry["verb"].as_str().unwrap(), parts.join("/"))
            })
            .collect()
    }
}

/// Deletes the claims without destroying anything. If they kept running, they would slow the tests
/// that follow.
impl Drop for TestEnv {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for claim in self.claims() {
            let claim = Object::of(&claim);
            let retain =
                json!({"metadata": {"annotations": {"claimform.dev/deletion-policy": "Retain"}}});
            if claim.try_patch(retain).is_ok() {
                claim.delete();
            }
        }
    }
}

/// Returns the path of a file that both the test and a module can reach, even if that runs in a pod.
pub(super) fn module_file(name: &str) -> PathBuf {
    SANDBOX.directory.join("state/module-files").join(name)
}

/// Creates a namespace, unless it exists.
pub fn add_namespace(name: &str) -> Object {
    Object::apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
}

/// Creates the service account that runners use by default, as the chart does in its namespaces.
fn add_runner_account(namespace: &str) {
    let metadata = json!({"namespace": namespace, "name": "tf-runner"});
    Object::apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
}

/// Applies a copy of the fixture package under this name, with these fields set in its spec.
pub fn add_package(name: &str, fields: Value) -> Object {
    let Value::Object(fields) = fields else {
        panic!("{fields} is not a JSON object");
    };
    let mut package = SANDBOX.package.clone();
    package["metadata"]["name"] = name.into();
    package["spec"].as_object_mut().unwrap().extend(fields);
    Object::apply(&package)
}

/// Returns the object's condition of this type, or null if it has none.
pub fn condition<'o>(object: &'o Value, kind: &str) -> &'o Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// Returns each stage of a claim as `NAME PHASE`.
pub fn phases(claim: &Value) -> Vec<String> {
    let stages = claim["status"]["claimform"]["stages"]
        .as_array()
        .into_iter()
        .flatten();
    stages
        .map(|stage| {
            format!(
                "{} {}",
                stage["name"].as_str().unwrap(),
                stage["phase"].as_str().unwrap()
            )
        })
        .collect()
}

/// Returns the decoded value of one key of a Secret.
pub fn secret_text(secret: &Value, key: &str) -> String {
    let encoded = secret["data"][key].as_str().unwrap();
    String::from_utf8(data_encoding::BASE64.decode(encoded.as_bytes()).unwrap()).unwrap()
}

/// Returns the spec of a record whose applies have all ended well. A stage's `firstApplyBy` stands for
/// `hasResources` until the record is next written, so two records can say the same in either way.
pub fn settled_spec(record: &Value) -> Value {
    let mut spec = record["spec"].clone();
    for stage in spec["stages"].as_array_mut().into_iter().flatten() {
        let stage = stage.as_object_mut().unwrap();
        if stage.remove("firstApplyBy").is_some() {
            stage.insert("hasResources".to_owned(), true.into());
        }
    }
    spec
}
