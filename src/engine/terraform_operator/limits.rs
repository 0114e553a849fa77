//! What terraform-operator cannot do. It is refused, since leaving it out would do something else
//! than the platform team has asked for.

use std::collections::BTreeSet;

use serde_json::Value;

use super::job::Job;
use crate::api::{JsonMap, ModulePackageSpec, RegistryProvider};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::engine::desired::DesiredStage;

/// The settings that tasks follow, grouped by the dotted keys of their parent. They follow every field
/// of a parent that is not listed.
#[rustfmt::skip]
const SUPPORTED: &[(&str, &[&str])] = &[
    ("", &[
        "backendConfig", "backendConfigsFrom", "cliConfigSecretRef", "fileMappings", "interval",
        "parallelism", "retryInterval", "runnerPodTemplate", "serviceAccountName", "targets",
        "tfstate", "upgradeOnInit", "varsFrom", "workspace",
    ]),
    (".backendConfig", &[
        "configPath", "customConfiguration", "inClusterConfig", "labels", "secretSuffix",
    ]),
    (".cliConfigSecretRef", &["name"]),
    (".runnerPodTemplate", &["metadata", "spec"]),
    (".runnerPodTemplate.metadata", &["annotations", "labels"]),
    (".runnerPodTemplate.spec", &["env", "envFrom", "volumeMounts", "volumes"]),
    (".tfstate", &["lockTimeout"]),
];
/// The operator starts no pod that has a volume with one of these names.
const RESERVED_VOLUMES: &[&str] = &[
    "config-map-source",
    "gitaskpass",
    "main-module-addons",
    "ssh",
    "tfohome",
];
/// The operator copies a job into a ConfigMap, which holds 1 MiB and its own scripts too.
const MAX_JOB_BYTES: usize = 900 << 10;
const OTHER_ENGINE: &str = "or set `engine: tofu-controller`";

/// Returns a fault for each field in a layer of settings that tasks would not follow. It reads only
/// names, so the layer may still hold templates.
pub fn settings_faults(layer: &JsonMap, path: &FieldPath) -> Vec<Fault> {
    let mut faults = Vec::new();
    find_unsupported(layer, "", path, &mut faults);
    let pod = &layer.get("runnerPodTemplate").unwrap_or(&Value::Null)["spec"];
    for (index, volume) in pod["volumes"].as_array().into_iter().flatten().enumerate() {
        if let Some(name) = volume["name"]
            .as_str()
            .filter(|it| RESERVED_VOLUMES.contains(it))
        {
            let cause =
                format!("terraform-operator has a volume of its own that is named `{name}`");
            let path = path
                .key("runnerPodTemplate")
                .key("spec")
                .key("volumes")
                .index(index);
            faults.push(Problem::new(cause, "choose another name").at(&path));
        }
    }
    faults
}

fn find_unsupported(fields: &JsonMap, parent: &str, path: &FieldPath, faults: &mut Vec<Fault>) {
    let Some((_, supported)) = SUPPORTED.iter().find(|(other, _)| *other == parent) else {
        return;
    };
    for (name, value) in fields {
        if !supported.contains(&name.as_str()) {
            let cause = format!("the engine terraform-operator does not support `{name}`");
            faults.push(
                Problem::new(cause, format!("remove it, {OTHER_ENGINE}")).at(&path.key(name)),
            );
        } else if let Value::Object(fields) = value {
            find_unsupported(fields, &format!("{parent}.{name}"), &path.key(name), faults);
        }
    }
}

/// Returns why tasks cannot pull this package as it asks to be pulled.
pub fn package_problem(name: &str, package: &ModulePackageSpec) -> Option<Problem> {
    let logs_in = "log in with `secretRef`";
    let has_a_cloud_login = !matches!(package.provider, None | Some(RegistryProvider::Generic));
    let needs = [
        (
            package.verify.is_some(),
            "verify",
            "verify its signature before you apply it, and leave that field out",
        ),
        (has_a_cloud_login, "provider", logs_in),
        (
            package.service_account_name.is_some(),
            "serviceAccountName",
            logs_in,
        ),
        (
            package.cert_secret_ref.is_some(),
            "certSecretRef",
            "put the registry's CA into the task image",
        ),
        (
            package.proxy_secret_ref.is_some(),
            "proxySecretRef",
            "set HTTPS_PROXY in the runner's `env`",
        ),
    ];
    let (_, field, remedy) = needs.into_iter().find(|(is_needed, ..)| *is_needed)?;
    Some(Problem::new(
        format!(
            "the ModulePackage `{name}` has `{field}`, which the engine terraform-operator does not support"
        ),
        format!("{remedy}, {OTHER_ENGINE}"),
    ))
}

/// Returns a problem if the stage's job is too large for the operator.
pub fn size_problem(stage: &DesiredStage) -> Option<Problem> {
    (Job::new(stage, None, stage.mode).as_module().len() > MAX_JOB_BYTES).then(|| {
        Problem::new(
            "its plain variables and settings take more than terraform-operator's limit of 900 KiB",
            "pass it less, or pass large values in `files`",
        )
    })
}

/// Returns a problem if the merged settings have a volume that is not mounted, or a mount with no
/// volume, since the operator then starts no pod. There is none while a template decides that.
pub fn volume_problem(merged: &JsonMap) -> Option<Problem> {
    let pod = &merged.get("runnerPodTemplate")?["spec"];
    let names = |list: &str| -> Option<BTreeSet<&str>> {
        let items = if pod[list].is_null() {
            &[][..]
        } else {
            pod[list].as_array()?
        };
        items
            .iter()
            .map(|it| it["name"].as_str().filter(|it| !it.contains('{')))
            .collect()
    };
    let (volumes, mounts) = (names("volumes")?, names("volumeMounts")?);
    let name = volumes.symmetric_difference(&mounts).next()?;
    Some(Problem::new(
        format!(
            "`{name}` is in only one of the runner's `volumes` and `volumeMounts`, which terraform-operator refuses"
        ),
        "put it in both, or in neither",
    ))
}
