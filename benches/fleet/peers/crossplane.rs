//! Starts Crossplane and function-patch-and-transform as plain processes, with a Composition for the claims.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{VARIABLES, given, position, prepare};
use crate::cluster::{CLAIM, Cluster};
use crate::process::Process;
use crate::sandbox::Sandbox;

const FUNCTION_ADDRESS: &str = "127.0.0.1:9443";

/// Starts both. `template` is the `Terraform` object that each claim is to get.
pub async fn start(sandbox: &Sandbox, mut template: Value) -> Vec<Process> {
    // Crossplane names the object, and puts it into its claim's namespace.
    template["metadata"] = json!({});
    let (admin, directory) = (&sandbox.admin, sandbox.directory.join("crossplane"));
    prepare(admin, given("CROSSPLANE_CRDS")).await;
    write_certificate(&directory);
    register_function(admin).await;
    admin.create(&definition()).await;
    admin.create(&composition(&template)).await;

    let mut function = Command::new(given("CROSSPLANE_FUNCTION"));
    function
        .env_clear()
        .arg(format!("--address={FUNCTION_ADDRESS}"))
        .env("TLS_SERVER_CERTS_DIR", &directory);
    let mut core = Command::new(given("CROSSPLANE"));
    core.env_clear()
        .args(["core", "start", "--metrics-port=8090"])
        .envs([
            ("ENABLE_WEBHOOKS", "false"),
            ("PACKAGE_RUNTIME", "External"),
        ])
        .envs([
            ("TLS_CLIENT_CERTS_DIR", &directory),
            ("XPKG_CACHE_DIR", &directory),
        ]);
    vec![
        Process::start(sandbox, "function", &mut function),
        Process::start(sandbox, "crossplane", &mut core),
    ]
}

/// Writes one certificate for both sides and their CA, since Crossplane calls functions only over mutual TLS.
fn write_certificate(directory: &Path) {
    fs::create_dir_all(directory).unwrap();
    let arguments = "req -x509 -newkey rsa:2048 -nodes -keyout tls.key -out tls.crt -subj /CN=function \
                     -addext subjectAltName=IP:127.0.0.1";
    let mut openssl = Command::new("openssl");
    let output = openssl
        .args(arguments.split(' '))
        .current_dir(directory)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    fs::copy(directory.join("tls.crt"), directory.join("ca.crt")).unwrap();
}

/// Tells Crossplane where the function listens. Both objects are paused, so that nothing is pulled.
async fn register_function(admin: &Cluster) {
    let object = |kind: &str, spec: Value| {
        json!({
            "apiVersion": "pkg.crossplane.io/v1", "kind": kind, "spec": spec,
            "metadata": {
                "name": "function",
                "labels": {"pkg.crossplane.io/package": "function"},
                "annotations": {"crossplane.io/paused": "true"},
            },
        })
    };
    let image = "registry.example.com/function:v1";
    admin
        .create(&object("Function", json!({"package": image})))
        .await;
    let revision = object(
        "FunctionRevision",
        json!({"image": image, "desiredState": "Active", "revision": 1}),
    );
    admin.create(&revision).await;
    let status = json!({"endpoint": FUNCTION_ADDRESS, "capabilities": ["composition"]});
    admin.patch_status(&revision, &status).await;
}

fn definition() -> Value {
    let (group, version) = CLAIM.0.split_once('/').unwrap();
    let spec = json!({"type": "object", "properties": {
        "sizeGB": {"type": "integer", "default": 20, "minimum": 10},
        "extensions": {"type": "array", "items": {"type": "string"}},
    }});
    json!({
        "apiVersion": "apiextensions.crossplane.io/v2", "kind": "CompositeResourceDefinition",
        "metadata": {"name": format!("databases.{group}")},
        "spec": {
            "scope": "Namespaced", "group": group, "names": {"kind": CLAIM.1, "plural": "databases"},
            "versions": [{
                "name": version, "served": true, "referenceable": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}},
            }],
        },
    })
}

fn composition(template: &Value) -> Value {
    let patches = VARIABLES.map(|(variable, field)| {
        let to = format!("spec.vars[{}].value", position(template, variable));
        json!({"type": "FromCompositeFieldPath", "fromFieldPath": field, "toFieldPath": to})
    });
    let input = json!({
        "apiVersion": "pt.fn.crossplane.io/v1beta1", "kind": "Resources",
        "resources": [{"name": "database", "base": template, "patches": patches, "readinessChecks": [{"type": "None"}]}],
    });
    json!({
        "apiVersion": "apiextensions.crossplane.io/v1", "kind": "Composition",
        "metadata": {"name": "database"},
        "spec": {
            "compositeTypeRef": {"apiVersion": CLAIM.0, "kind": CLAIM.1}, "mode": "Pipeline",
            "pipeline": [{"step": "render", "functionRef": {"name": "function"}, "input": input}],
        },
    })
}
