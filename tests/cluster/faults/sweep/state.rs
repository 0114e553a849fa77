//! Describes a lifecycle's state as text that is equal for two lifecycles with the same outcome.

use std::collections::{HashMap, HashSet};

use regex::Captures;
use serde_json::{Value, json};
use similar::TextDiff;

use super::lifecycle::Lifecycle;
use super::writes::{ARBITRARY, deletes_a_plan, object_of, orders_an_apply};
use crate::faults::proxy::Exchange;
use crate::support::{Object, secret_text};

const OURS: &str = "claimform.dev/v1alpha1";

/// Numbers each id and hash in the order in which they appear in a lifecycle. An id that changes,
/// or that differs between two objects, therefore still shows.
#[derive(Clone, Default)]
pub struct Aliases(HashMap<String, usize>);

impl Aliases {
    fn apply(&mut self, text: &str) -> String {
        let alias = |found: &Captures| {
            if found.name("time").is_some() {
                return "<time>".to_owned();
            }
            let next = self.0.len();
            format!("<{}>", self.0.entry(found[0].to_owned()).or_insert(next))
        };
        ARBITRARY.replace_all(text, alias).into_owned()
    }
}

/// Returns the lifecycle's objects and history as text.
pub fn state(lifecycle: &Lifecycle, log: &[Exchange], aliases: &mut Aliases) -> String {
    let mut objects: Vec<_> = (objects(lifecycle).into_iter())
        .map(|object| format!("{:#}\n", comparable(object)))
        .collect();
    objects.sort_by_cached_key(|text| ARBITRARY.replace_all(text, "").into_owned());
    let history = json!({
        "journal": lifecycle.env.journal(),
        "committed": lasting_writes(log),
        "reports": reported_plans(lifecycle),
    });
    aliases.apply(&format!("{history:#}\n{}", objects.concat()))
}

/// Returns the difference between two states as an error.
pub fn compare(fault_free: &str, state: &str) -> Result<(), String> {
    if fault_free == state {
        return Ok(());
    }
    let diff = TextDiff::from_lines(fault_free, state);
    Err(diff
        .unified_diff()
        .header("fault-free", "this lifecycle")
        .to_string())
}

/// Returns the name of each `PlanReport`, with the id of its plan.
fn reported_plans(lifecycle: &Lifecycle) -> Vec<Value> {
    let reports = Object::at(OURS, "PlanReport", Some(&lifecycle.env.name), "").list_kind();
    let plan = |it: &Value| {
        json!([
            it["metadata"]["name"],
            it["spec"]["stages"][0]["plan"]["id"]
        ])
    };
    reports.iter().map(plan).collect()
}

/// Returns each create and delete, and each write that allowed a plan to apply. Reports are left
/// out, because one goes while its claim shows a refusal, and comes back with the plan.
fn lasting_writes(log: &[Exchange]) -> Vec<String> {
    let writes = log.iter().filter(|it| it.committed()).map(|it| &it.request);
    let mut deleted = HashSet::new();
    let mut lasting_writes: Vec<_> = writes
        .filter(|write| !["events", "planreports"].contains(&write.resource.as_str()))
        .filter(|write| {
            ["create", "delete"].contains(&write.verb)
                || write.body["spec"]["approvePlan"] == "auto"
                || orders_an_apply(&write.body)
        })
        // Deleting an object that is already being deleted does nothing.
        .filter(|write| {
            write.verb != "delete"
                || deleted.insert((&write.path, &write.body["preconditions"]["uid"]))
        })
        .map(object_of)
        .filter(|write| !deletes_a_plan(write))
        .collect();
    lasting_writes.sort();
    lasting_writes
}

fn objects(lifecycle: &Lifecycle) -> Vec<Value> {
    let env = &lifecycle.env;
    let all =
        |api_version, kind, namespace| Object::at(api_version, kind, namespace, "").list_kind();
    let role = |verbs| {
        let name = format!("claimform:{}:{verbs}", env.crd().name);
        Object::at("rbac.authorization.k8s.io/v1", "ClusterRole", None, &name)
    };
    let of_kind = [env.crd(), role("view"), role("edit")];
    let named = [&lifecycle.claim, &lifecycle.composition].into_iter();
    let named = named
        .chain(&of_kind)
        .chain(&lifecycle.old_claim)
        .chain(&lifecycle.import);
    let mut shared = [
        all(OURS, "ModulePackage", None),
        all(OURS, "CompositionRevision", None),
    ]
    .concat();
    shared.retain(|it| {
        it["metadata"]["name"]
            .as_str()
            .unwrap()
            .starts_with(&env.name)
    });
    // The others are OpenTofu's states and plans.
    let mut runner_secrets = all("v1", "Secret", Some(&env.runners));
    runner_secrets.retain(|it| {
        it["metadata"]["name"]
            .as_str()
            .unwrap()
            .starts_with("orders-")
    });
    [
        named.filter_map(Object::find).collect(),
        shared,
        env.records(),
        env.sources(),
        env.terraforms(),
        runner_secrets,
        all("v1", "Secret", Some(&env.name)),
        all(OURS, "PlanApproval", Some(&env.name)),
        all(OURS, "ClaimHistory", Some(&env.name)),
    ]
    .concat()
}

/// Removes the API server's bookkeeping and the status that other controllers write.
fn comparable(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| !["resourceVersion", "managedFields"].contains(&field.as_str()));
    if object["kind"] == "Terraform" || object["kind"] == "OCIRepository" {
        object["status"].take();
    }
    // A record is written before the write that it describes, and is reverted if that is refused.
    // A history gets an entry in one write if the apply is quick, and in two if a fault delays it.
    if object["kind"] == "ClaimRecord" || object["kind"] == "ClaimHistory" {
        object["metadata"]["generation"].take();
    }
    if let Some(data) = object["data"].as_object() {
        let decoded = data.keys().map(|key| (key, secret_text(&object, key)));
        object["data"] = decoded.collect::<Value>();
    }
    object
}
