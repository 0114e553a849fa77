//! Checks and merges a stage's settings, which are the fields of `Terraform.spec` that users set.
//!
//! Settings come in layers. From lowest to highest these are claimform's defaults, the controller's
//! `--terraform-defaults`, the Composition's `terraform` and the stage's `terraform`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::state::StateLocation;
use crate::api::JsonMap;
use crate::base::fault::{Fault, FieldPath, Problem};

/// The fields that claimform sets or must keep unset, each with what to use instead.
const MANAGED: &[(&str, &str)] = &[
    ("sourceRef", "use `package`"),
    ("path", "use `module`"),
    ("vars", "use the stage's `vars`"),
    ("values", "set `values` in the stage's `vars`"),
    ("tfVarsFiles", "use the stage's `varFiles`"),
    ("approvePlan", "use `autoApprove`"),
    ("planOnly", "remove it"),
    ("force", "use `autoApprove`"),
    ("destroy", "use `deletionPolicy`"),
    ("destroyResourcesOnDeletion", "use `deletionPolicy`"),
    ("dependsOn", "use the stage's `dependsOn`"),
    ("writeOutputsToSecret", "use `connectionSecret`"),
    ("storeReadablePlan", "remove it"),
    ("remediation", "remove it"),
    ("disableDriftDetection", "set `interval`"),
    ("suspend", "remove it"),
];

/// The top-level fields that hold a Go duration.
const DURATIONS: &[&str] = &["interval", "retryInterval", "maxRetryInterval"];

/// The environment variables that make every run fail, with what to do instead. A name that ends in
/// `_` stands for every name that starts with it.
const REFUSED_ENV: &[(&[&str], &str)] = &[
    (
        &["TF_VAR_"],
        "set the variable in the stage's `vars`, or with `varsFrom`",
    ),
    (&["TF_WORKSPACE"], "set the field `workspace`"),
    (
        &["TF_CLI_ARGS", "TF_CLI_ARGS_"],
        "use a field such as `parallelism` or `targets`",
    ),
    (
        &[
            "TF_APPEND_USER_AGENT",
            "TF_DISABLE_PLUGIN_TLS",
            "TF_INPUT",
            "TF_IN_AUTOMATION",
            "TF_LOG",
            "TF_LOG_CORE",
            "TF_LOG_PATH",
            "TF_LOG_PROVIDER",
            "TF_REATTACH_PROVIDERS",
            "TF_SKIP_PROVIDER_VERIFY",
        ],
        "remove it",
    ),
];

/// Returns the lowest layer of settings, which applies unless a user overrides it.
pub fn defaults() -> JsonMap {
    JsonMap::from_iter([
        ("interval".to_owned(), "1h".into()),
        ("upgradeOnInit".to_owned(), false.into()),
    ])
}

/// Returns the annotations that keep autoscalers from evicting a pod in which OpenTofu runs.
pub(in crate::engine) fn eviction_annotations() -> Value {
    serde_json::json!({
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
    })
}

/// Fails if claimform manages this field itself, so that no layer may set it.
pub fn refuse_managed(field: &str) -> Result<(), Problem> {
    match MANAGED.iter().find(|(managed, _)| *managed == field) {
        Some((_, remedy)) => Err(Problem::new(
            format!("claimform manages `{field}`"),
            *remedy,
        )),
        None => Ok(()),
    }
}

/// Fails if the merged settings choose a backend with which tofu-controller saves no plan.
pub fn require_saved_plans(merged: &JsonMap) -> Result<(), Problem> {
    if StateLocation::of(merged).saves_plans() {
        return Ok(());
    }
    Err(Problem::new(
        "`cloud` and `backendConfig.disable` save no plan, so none can be judged or observed",
        "use another backend, or set `autoApprove: true` on a stage that is not `observeOnly`",
    ))
}

/// Fails if the merged settings choose a backend with which tofu-controller would destroy nothing
/// and still report success.
pub fn require_working_destroy(merged: &JsonMap) -> Result<(), Problem> {
    if StateLocation::of(merged).saves_plans() {
        return Ok(());
    }
    Err(Problem::new(
        "with `cloud` or `backendConfig.disable`, tofu-controller destroys nothing",
        "use `Retain` for such a stage, or give it a backend in `backendConfig`",
    ))
}

/// Returns whether this field can set the module's variables from objects that claimform does not
/// read when it renders.
pub fn can_set_variables(field: &str) -> bool {
    matches!(field, "varsFrom" | "fileMappings")
}

/// Returns the faults in one layer that the API server would accept, but that would make
/// tofu-controller fail. `path` is where the layer was written.
pub fn faults(layer: &JsonMap, path: &FieldPath) -> Vec<Fault> {
    let mut faults = env_faults(layer, path);
    for (field, value) in layer {
        let path = path.key(field);
        find_nulls(value, &path, &mut faults);
        match (field.as_str(), value) {
            (field, _) if DURATIONS.contains(&field) => faults.extend(duration_fault(value, &path)),
            ("tfstate", _) => {
                faults.extend(duration_fault(
                    &value["lockTimeout"],
                    &path.key("lockTimeout"),
                ));
            }
            ("healthChecks", Value::Array(checks)) => {
                for (index, check) in checks.iter().enumerate() {
                    let path = path.index(index).key("timeout");
                    faults.extend(duration_fault(&check["timeout"], &path));
                }
            }
            ("fileMappings", mappings) if !mappings.is_array() => {
                faults.push(Problem::new("it is not a list", "give a list").at(&path));
            }
            _ => {}
        }
    }
    faults
}

/// Returns a fault for each name in the runner's `env` that the runner refuses, and for each
/// `envFrom` prefix that would make such names. It reads no values, so the layer may still hold
/// templates.
pub fn env_faults(layer: &JsonMap, path: &FieldPath) -> Vec<Fault> {
    let pod = &layer.get("runnerPodTemplate").unwrap_or(&Value::Null)["spec"];
    let path = path.key("runnerPodTemplate").key("spec");
    let mut faults = Vec::new();
    for (list, key) in [("env", "name"), ("envFrom", "prefix")] {
        for (index, item) in pod[list].as_array().into_iter().flatten().enumerate() {
            let given = item[key].as_str().unwrap_or_default();
            if let Some(problem) = refused_env(given, list == "env") {
                faults.push(problem.at(&path.key(list).index(index).key(key)));
            }
        }
    }
    faults
}

/// Returns why the runner refuses this variable's name, or this prefix of names, if it does.
pub fn refused_env(given: &str, is_whole_name: bool) -> Option<Problem> {
    for (names, remedy) in REFUSED_ENV {
        for name in *names {
            let shown = if name.ends_with('_') && given.starts_with(name) {
                format!("{name}*")
            } else if is_whole_name && given == *name {
                given.to_owned()
            } else {
                continue;
            };
            let cause = format!("the runner refuses to run with `{shown}` in its environment");
            return Some(Problem::new(cause, *remedy));
        }
    }
    None
}

/// Adds a fault for each null in `value`, at any depth.
fn find_nulls(value: &Value, path: &FieldPath, faults: &mut Vec<Fault>) {
    match value {
        Value::Null => faults.push(
            Problem::new(
                "null cannot unset a field here",
                "give a value, or leave the field out",
            )
            .at(path),
        ),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_nulls(item, &path.index(index), faults);
            }
        }
        Value::Object(map) => {
            for (key, item) in map {
                find_nulls(item, &path.key(key), faults);
            }
        }
        _ => {}
    }
}

/// Returns a fault if `value` is neither null nor a duration that Go can parse.
///
/// One such duration stops tofu-controller from listing any `Terraform` object. The number of
/// digits is limited because Go also refuses a duration that overflows.
fn duration_fault(value: &Value, path: &FieldPath) -> Option<Fault> {
    static GO_DURATION: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r"^([0-9]{1,5}(\.[0-9]{1,9})?(h|m|s|ms)){1,4}$"));
    let is_duration = |text: &str| GO_DURATION.as_ref().is_ok_and(|regex| regex.is_match(text));
    if value.is_null() || value.as_str().is_some_and(is_duration) {
        return None;
    }
    let problem = Problem::new(
        format!("{value} is not a duration"),
        "use up to five digits each of `h`, `m` and `s`, such as `24h` or `1h30m`",
    );
    Some(problem.at(path))
}

/// Merges the higher layer `over` into `base`. Maps merge by key, lists of named items merge by
/// name, and any other value replaces the one in `base`.
pub fn merge(base: &mut JsonMap, over: JsonMap) {
    for (key, value) in over {
        merge_value(base.entry(key).or_insert(Value::Null), value);
    }
}

/// Merges one value into another, by the rules of [`merge`].
pub(in crate::engine) fn merge_value(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => merge(base, over),
        (Value::Array(base), Value::Array(over)) if all_named(base) && all_named(&over) => {
            let inherited = base.len();
            for item in over {
                // An item is replaced, not merged, because an `env` entry with both `value` and
                // `valueFrom` is invalid.
                match base
                    .iter_mut()
                    .take(inherited)
                    .find(|other| same_name(other, &item))
                {
                    Some(slot) => *slot = item,
                    None => base.push(item),
                }
            }
        }
        (base, over) => *base = over,
    }
}

fn all_named(items: &[Value]) -> bool {
    items.iter().all(|item| item["name"].is_string())
}

/// Returns whether two list items stand for the same thing. The name alone is not enough, because a
/// Secret and a ConfigMap may share a name, and one volume may be mounted twice.
fn same_name(one: &Value, other: &Value) -> bool {
    ["name", "kind", "mountPath"]
        .iter()
        .all(|key| one[key] == other[key])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn map(value: Value) -> JsonMap {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn maps_merge_and_named_items_merge_by_name() {
        let mut base = map(json!({
            "pod": {"image": "a", "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]},
            "targets": ["x"],
        }));
        let over = json!({
            "pod": {"env": [{"name": "B", "valueFrom": {}}, {"name": "C", "value": "3"}]},
            "targets": ["y"],
        });
        merge(&mut base, map(over));
        let env = json!([
            {"name": "A", "value": "1"}, {"name": "B", "valueFrom": {}}, {"name": "C", "value": "3"}
        ]);
        assert_eq!(
            base,
            map(json!({"pod": {"image": "a", "env": env}, "targets": ["y"]}))
        );
    }

    #[test]
    fn nulls_and_durations_that_go_cannot_parse_are_refused() {
        let layer = map(json!({
            "interval": "1d", "retryInterval": "1h30m", "maxRetryInterval": 60,
            "tfstate": {"lockTimeout": "9999999999h"}, "runnerPodTemplate": {"spec": null},
        }));
        let fields: Vec<_> = faults(&layer, &FieldPath::default())
            .iter()
            .map(|fault| fault.path.to_string())
            .collect();
        assert_eq!(
            fields,
            [
                "interval",
                "maxRetryInterval",
                "runnerPodTemplate.spec",
                "tfstate.lockTimeout"
            ]
        );
    }
}
