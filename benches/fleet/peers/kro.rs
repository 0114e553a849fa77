//! Starts kro, with a `ResourceGraphDefinition` for the claims.

use std::process::Command;

use serde_json::{Value, json};

use super::{VARIABLES, given, position, prepare};
use crate::CONCURRENCY;
use crate::cluster::CLAIM;
use crate::process::Process;
use crate::sandbox::Sandbox;

/// Starts it. `template` is the `Terraform` object that each claim is to get.
pub async fn start(sandbox: &Sandbox, mut template: Value) -> Vec<Process> {
    prepare(&sandbox.admin, given("KRO_CRDS")).await;
    template["metadata"]["name"] = "${schema.metadata.name}".into();
    for (variable, field) in VARIABLES {
        let at = position(&template, variable);
        template["spec"]["vars"][at]["value"] = format!("${{schema.{field}}}").into();
    }
    let (group, version) = CLAIM.0.split_once('/').unwrap();
    let definition = json!({
        "apiVersion": "kro.run/v1alpha1", "kind": "ResourceGraphDefinition",
        "metadata": {"name": "database"},
        "spec": {
            "schema": {
                "group": group, "apiVersion": version, "kind": CLAIM.1, "scope": "Namespaced",
                "spec": {"sizeGB": "integer | default=20 minimum=10", "extensions": "[]string"},
            },
            "resources": [{"id": "database", "template": template}],
        },
    });
    sandbox.admin.create(&definition).await;
    let mut command = Command::new(given("KRO"));
    command.env_clear().args([
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
        "--zap-log-level=info",
        &format!("--dynamic-controller-concurrent-reconciles={CONCURRENCY}"),
    ]);
    vec![Process::start(sandbox, "kro", &mut command)]
}
