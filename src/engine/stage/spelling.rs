//! Finds misspelt fields of `Terraform.spec`.

use serde_json::Value;

use crate::api::JsonMap;
use crate::base::fault::{Fault, FieldPath, Problem};

/// The fields of tofu-controller 0.16, grouped by the dotted keys of their parent. A list adds no
/// key.
#[rustfmt::skip]
const FIELDS: &[(&str, &[&str])] = &[
    ("", &[
        "alwaysCleanupRunnerPod", "backendConfig", "backendConfigsFrom", "branchPlanner",
        "breakTheGlass", "cliConfigSecretRef", "cloud", "enableInventory", "enterprise",
        "fileMappings", "healthChecks", "interval", "maxRetryInterval", "parallelism", "plan",
        "readInputsFromSecrets", "refreshBeforeApply", "retryInterval", "retryStrategy",
        "runnerPodTemplate", "runnerTerminationGracePeriodSeconds", "serviceAccountName", "targets",
        "tfstate", "upgradeOnInit", "varsFrom", "webhooks", "workspace",
    ]),
    (".backendConfig", &[
        "configPath", "customConfiguration", "disable", "inClusterConfig", "labels", "secretSuffix",
    ]),
    (".backendConfigsFrom", &["keys", "kind", "name", "optional"]),
    (".cliConfigSecretRef", &["name", "namespace"]),
    (".cloud", &["hostname", "organization", "token", "workspaces"]),
    (".fileMappings", &["location", "path", "secretRef"]),
    (".healthChecks", &["address", "name", "timeout", "type", "url"]),
    (".plan", &["lock"]),
    (".readInputsFromSecrets", &["as", "name"]),
    (".runnerPodTemplate", &["metadata", "spec"]),
    (".runnerPodTemplate.metadata", &["annotations", "labels"]),
    (".runnerPodTemplate.spec", &[
        "affinity", "env", "envFrom", "hostAliases", "image", "initContainers", "nodeSelector",
        "priorityClassName", "resources", "securityContext", "tolerations", "volumeMounts", "volumes",
    ]),
    (".runnerPodTemplate.spec.env", &["name", "value", "valueFrom"]),
    (".tfstate", &["forceUnlock", "lockIdentifier", "lockTimeout"]),
    (".varsFrom", &["kind", "name", "optional", "varsKeys"]),
    (".webhooks", &[
        "enabled", "errorMessageTemplate", "payloadType", "stage", "testExpression", "url",
    ]),
];

/// Returns a warning for each unknown field whose name is close to that of a known one. Any other
/// unknown field is accepted, because a later tofu-controller may have it.
pub fn misspelt_settings(layer: &JsonMap, path: &FieldPath) -> Vec<Fault> {
    let mut warnings = Vec::new();
    find_misspelt(layer, "", path, &mut warnings);
    warnings
}

fn find_misspelt(fields: &JsonMap, parent: &str, path: &FieldPath, warnings: &mut Vec<Fault>) {
    let Some((_, known)) = FIELDS.iter().find(|(other, _)| *other == parent) else {
        return;
    };
    for (name, value) in fields {
        let (parent, path) = (format!("{parent}.{name}"), path.key(name));
        if !known.contains(&name.as_str()) {
            let cause = format!("tofu-controller 0.16 has no field `{name}` here");
            let problem = Problem::unknown_name(cause, name, *known);
            if problem.suggestion().is_some() {
                warnings.push(problem.at(&path));
            }
            continue;
        }
        match value {
            Value::Object(fields) => find_misspelt(fields, &parent, &path, warnings),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    if let Value::Object(fields) = item {
                        find_misspelt(fields, &parent, &path.index(index), warnings);
                    }
                }
            }
            _ => {}
        }
    }
}
