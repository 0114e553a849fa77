//! Renders and applies claimform's own Helm chart, which the sandbox has installed.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use super::pool::uses_the_operator;
use super::{Object, SANDBOX, stdout_of, yaml_documents};

pub const NAMESPACE: &str = "claimform-system";

/// Returns the command `helm template`, `install` or `upgrade` for the chart, with its one required
/// value set. For a test of terraform-operator, it also has the values of the sandbox's engines.
pub fn helm(verb: &str) -> Command {
    let mut helm = SANDBOX.command("helm");
    helm.args([verb, "claimform", "deploy/chart", "--namespace", NAMESPACE])
        .arg("--set=clusterName=sandbox");
    if uses_the_operator() {
        let values = SANDBOX.directory.join("engine-values.json");
        helm.arg("--values").arg(values);
    }
    helm
}

/// Renders one template of the chart with this `--set`, and applies the result outside the Helm
/// release.
pub fn apply(template: &str, setting: &str) {
    let only = format!("--show-only=templates/{template}");
    let rendered = stdout_of(helm("template").args([&only, "--set", setting]));
    for object in yaml_documents(&rendered) {
        Object::apply(&object);
    }
}

/// Grants the controller an API group through the chart value `claimGroups` or `boundGroups`. This
/// replaces its earlier rights to that group.
pub fn grant(value: &str, group: &str) {
    apply("group-roles.yaml", &format!("{value}={{{group}}}"));
}

/// Writes a kubeconfig that logs in with a token of this service account, as a pod would.
pub fn log_in(namespace: &str, account: &str, kubeconfig: &Path) {
    let create = format!("kubectl create token {account} -n {namespace} --duration=24h");
    let admin = fs::read(SANDBOX.directory.join("kubeconfig")).unwrap();
    let mut config: Value = serde_json::from_slice(&admin).unwrap();
    config["users"][0]["user"]["token"] = stdout_of(&mut SANDBOX.line(&create)).trim().into();
    config["contexts"][0]["context"]["namespace"] = namespace.into();
    fs::write(kubeconfig, config.to_string()).unwrap();
}
