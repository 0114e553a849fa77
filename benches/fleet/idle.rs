//! Measures the controller's memory with no claims, before and after the cluster fills with
//! unrelated objects.

use serde_json::{Value, json};

use crate::audit::{Audit, Request};
use crate::cluster::{COMPOSITION, RUNNERS};
use crate::controller::Controller;
use crate::sandbox::Sandbox;
use crate::until;

const SECRETS: usize = 5_000;
const CRDS: usize = 200;

/// The controller's peak memory, in MiB.
pub struct Figures {
    pub alone: f64,
    /// The higher peak of a controller that ran while they were created, and one that started
    /// afterwards.
    pub among_others: f64,
    /// The peak with a Composition that is bound to an unrelated CRD. Only then does the controller
    /// list those CRDs.
    pub bound: f64,
}

pub async fn measure() -> Figures {
    let sandbox = Sandbox::start("idle").await;
    let settled_peak = async |controller: &Controller| {
        Audit::from_now(&sandbox).until_quiet().await;
        controller.process.peak_memory()
    };
    let controller = Controller::start(&sandbox).await;
    sandbox.admin.install_platform().await;
    let alone = settled_peak(&controller).await;

    sandbox
        .admin
        .create_all((0..SECRETS).map(secret).chain((0..CRDS).map(crd)))
        .await;
    let running = settled_peak(&controller).await;
    drop(controller);
    let controller = Controller::start(&sandbox).await;
    let restarted = settled_peak(&controller).await;

    let mut bound = sandbox.admin.first(COMPOSITION).await.unwrap();
    bound["metadata"] = json!({"name": "bound"});
    bound["spec"]["claim"] = json!({"apiVersion": "others.example.com/v1", "kind": "Other0"});
    let mut audit = Audit::from_now(&sandbox);
    sandbox.admin.create(&bound).await;
    // The Composition gets its status only after the CRDs have been listed.
    until("its status", async || {
        (audit.count(Request::is_write) > 0).then_some(())
    })
    .await;
    Figures {
        alone,
        among_others: running.max(restarted),
        bound: settled_peak(&controller).await,
    }
}

/// Returns an unrelated Secret in a namespace where the controller has its own. Together they hold
/// 20 MB.
fn secret(number: usize) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": format!("other-{number}"), "namespace": RUNNERS},
        "stringData": {"text": "x".repeat(4096)},
    })
}

/// Returns an unrelated CRD. Together they hold 20 MB.
fn crd(number: usize) -> Value {
    let field = json!({"type": "string", "description": "x".repeat(1000)});
    let fields: serde_json::Map<_, _> = (0..100)
        .map(|it| (format!("field{it}"), field.clone()))
        .collect();
    let plural = format!("other{number}s");
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.others.example.com")},
        "spec": {
            "group": "others.example.com",
            "scope": "Namespaced",
            "names": {"kind": format!("Other{number}"), "plural": plural},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": fields}},
            }],
        },
    })
}
