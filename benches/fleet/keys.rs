//! Counts the requests for a claim whose stage has many `forEach` keys.

use serde_json::{Value, json};

use crate::audit::{Audit, Request};
use crate::cluster::claim;
use crate::controller::Controller;
use crate::engine::Engine;
use crate::life::{DATABASE, install, until_ready};
use crate::sandbox::Sandbox;
use crate::until;

/// Prints the figures.
pub async fn measure() {
    let sandbox = Sandbox::start("keys").await;
    let (admin, controller) = (&sandbox.admin, Controller::start(&sandbox).await);
    install(admin, |spec| {
        let stage = &mut spec["stages"][0];
        stage["forEach"] = json!({"items": "{{ range(claim.spec.sizeGB) }}"});
        stage["vars"]["size_gb"] = "{{ item }}".into();
        (spec["status"], spec["connectionSecret"]) = (Value::Null, Value::Null);
    })
    .await;
    let engine = Engine::start(admin, DATABASE, true);
    // Each is the number of a claim, how many keys it is to have, and how many of those are new.
    for (number, keys, new) in [(0, 25, 25), (1, 75, 75), (2, 250, 250), (2, 251, 1)] {
        let (mut audit, applies) = (Audit::from_now(&sandbox), engine.applies());
        let mut claim = claim(number);
        claim["spec"]["sizeGB"] = keys.into();
        admin.apply(&claim).await;
        let has_applied = async || (engine.applies() == applies + new).then_some(());
        until("every key applied", has_applied).await;
        until_ready(&controller, DATABASE, number + 1).await;
        audit.until_quiet().await;
        println!(
            "For {new} new keys out of {keys}: {} reads and {} writes",
            audit.count(Request::is_lifecycle_read),
            audit.count(Request::is_lifecycle_write),
        );
    }
}
