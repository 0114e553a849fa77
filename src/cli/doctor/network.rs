//! Works out whether network policies let one pod connect to another. It sends no traffic.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

/// One end of a connection.
#[derive(Default)]
pub struct Peer {
    /// The pod's Namespace object.
    pub namespace: Value,
    /// The pod, or the template that it is made from.
    pub pod: Value,
    /// Every NetworkPolicy in the pod's namespace.
    pub policies: Vec<Value>,
}

/// The side of a connection that a policy restricts.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Direction {
    Egress,
    Ingress,
}

/// Policies that restrict a connection, none of which is known to allow it.
pub struct Obstacle {
    pub direction: Direction,
    /// Each policy, as `NAMESPACE/NAME`.
    pub policies: Vec<String>,
    /// True if a rule may allow the connection by its addresses, which change with each pod.
    pub depends_on_addresses: bool,
}

/// Returns what keeps `from` from connecting to a TCP port of `to`, if anything does.
pub fn obstacle(from: &Peer, to: &Peer, port: i32) -> Option<Obstacle> {
    let sides = [
        (Direction::Egress, from, "egress", "to", to),
        (Direction::Ingress, to, "ingress", "from", from),
    ];
    let obstacles = sides
        .into_iter()
        .filter_map(|(direction, here, rules, peers, there)| {
            let applies = |policy: &&Value| {
                items(&policy["spec"]["policyTypes"]).any(|it| it == <&str>::from(direction))
                    && selects(&policy["spec"]["podSelector"], &here.pod)
            };
            let policies: Vec<_> = here.policies.iter().filter(applies).collect();
            let rules = policies.iter().flat_map(|it| items(&it["spec"][rules]));
            let rules =
                rules.filter(|rule| allows(&rule["ports"], |it| is_port(it, port, &to.pod)));
            let any =
                |test: &dyn Fn(&Value) -> bool| rules.clone().any(|it| allows(&it[peers], test));
            let is_open = policies.is_empty() || any(&|entry| is_peer(entry, here, there));
            let name = |policy: &&Value| {
                let text = |key| policy["metadata"][key].as_str().unwrap_or_default();
                format!("{}/{}", text("namespace"), text("name"))
            };
            (!is_open).then(|| Obstacle {
                direction,
                policies: policies.iter().map(name).collect(),
                depends_on_addresses: any(&|entry| entry["ipBlock"].is_object()),
            })
        });
    obstacles.min_by_key(|obstacle| obstacle.depends_on_addresses)
}

/// Returns whether a label selector selects an object.
pub fn selects(selector: &Value, object: &Value) -> bool {
    let labels = serde_json::from_value(object["metadata"]["labels"].clone());
    let labels: BTreeMap<String, String> = labels.unwrap_or_default();
    let selector = serde_json::from_value::<LabelSelector>(selector.clone()).unwrap_or_default();
    Selector::try_from(selector).is_ok_and(|selector| selector.matches(&labels))
}

/// Returns whether a rule's list of ports or peers has a match. An empty list matches everything.
fn allows(list: &Value, matches: impl Fn(&Value) -> bool) -> bool {
    items(list).next().is_none() || items(list).any(matches)
}

/// Returns whether an entry in one of `here`'s policies names `there`.
fn is_peer(entry: &Value, here: &Peer, there: &Peer) -> bool {
    let is_in_namespace = match &entry["namespaceSelector"] {
        Value::Null => here.namespace["metadata"]["name"] == there.namespace["metadata"]["name"],
        selector => selects(selector, &there.namespace),
    };
    entry["ipBlock"].is_null() && is_in_namespace && selects(&entry["podSelector"], &there.pod)
}

/// Returns whether an entry covers a TCP port of a pod, by number, range or name.
fn is_port(entry: &Value, port: i32, pod: &Value) -> bool {
    let mut declared = items(&pod["spec"]["containers"]).flat_map(|it| items(&it["ports"]));
    let is_covered = match (&entry["port"], entry["port"].as_i64()) {
        (Value::Null, _) => true,
        (_, Some(first)) => {
            (first..=entry["endPort"].as_i64().unwrap_or(first)).contains(&port.into())
        }
        (name, None) => declared.any(|it| it["name"] == *name && it["containerPort"] == port),
    };
    is_covered && entry["protocol"].as_str().is_none_or(|it| it == "TCP")
}

fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}
