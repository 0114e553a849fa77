//! Measures the controller's memory while it reads very large plans, and while it previews a change to
//! a whole fleet.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};

use crate::audit::Audit;
use crate::cluster::{COMPOSITION, Cluster, Kind, RUNNERS, SOURCE, TERRAFORM};
use crate::controller::Controller;
use crate::fleet::prepare;
use crate::plans::{Plan, mark_planned};
use crate::sandbox::Sandbox;
use crate::{CONCURRENCY, until};

const LARGE_PLAN: usize = 5_000;
const PREVIEWED_CLAIMS: usize = 1_000;
const PREVIEWED_PLAN: usize = 20;
const REPORT: Kind = ("claimform.dev/v1alpha1", "PlanReport");
const PREVIEW: Kind = ("claimform.dev/v1alpha1", "ClusterPreview");

/// Prints the figures.
pub async fn measure() {
    let plan = Plan::replacing(LARGE_PLAN);
    for at_once in [1, CONCURRENCY] {
        println!(
            "Peak memory for {at_once} plans of {LARGE_PLAN} resources and {} MB each: {:.1} MiB",
            plan.json_bytes / 1_000_000,
            read_plans(&plan, at_once).await
        );
    }
    let (memory, time) = preview().await;
    println!(
        "Peak memory for a preview of {PREVIEWED_CLAIMS} claims: {memory:.1} MiB, in {} s",
        time.as_secs()
    );
}

/// Starts the controller with this many claims, and waits until each has its `Terraform` object.
async fn serve(sandbox: &Sandbox, claims: usize) -> Controller {
    prepare(sandbox).await;
    sandbox.admin.create_claims(1..claims).await;
    let mut audit = Audit::from_now(sandbox);
    let controller = Controller::start(sandbox).await;
    audit.until_statuses(claims - 1).await;
    audit.until_quiet().await;
    controller
}

/// Returns the peak memory once this many claims, whose plans all end at once, have their reports.
async fn read_plans(plan: &Plan, claims: usize) -> f64 {
    let sandbox = Sandbox::start(&format!("plans-{claims}")).await;
    let (admin, controller) = (&sandbox.admin, serve(&sandbox, claims).await);
    let terraforms = admin.list(TERRAFORM, Some(RUNNERS)).await;
    for terraform in &terraforms {
        plan.save(admin, terraform).await;
    }
    join_all(terraforms.into_iter().map(|it| mark_planned(admin, it))).await;
    let reports = until("every report", async || {
        Some(admin.list(REPORT, None).await).filter(|it| it.len() == claims)
    })
    .await;
    assert_reported(&reports, LARGE_PLAN);
    controller.process.peak_memory()
}

/// Previews a change to one variable of every claim. Returns the peak memory and the time.
async fn preview() -> (f64, Duration) {
    let sandbox = Sandbox::start("preview").await;
    let (admin, controller) = (&sandbox.admin, serve(&sandbox, PREVIEWED_CLAIMS).await);
    let states = admin.list(TERRAFORM, Some(RUNNERS)).await;
    admin.create_all(states.iter().map(state)).await;

    let mut composition = admin.first(COMPOSITION).await.unwrap();
    composition["metadata"] = json!({"name": composition["metadata"]["name"]});
    composition.as_object_mut().unwrap().remove("status");
    composition["spec"]["stages"][0]["vars"]["engine"] = "17".into();
    let request = json!({
        "apiVersion": PREVIEW.0, "kind": PREVIEW.1,
        "metadata": {"name": "upgrade"}, "spec": {"compositions": [composition]},
    });
    let (plan, mut answered) = (Plan::replacing(PREVIEWED_PLAN), HashSet::new());
    let start = Instant::now();
    admin.create(&request).await;
    until("the preview's end", async || {
        answer_new_objects(admin, &plan, &mut answered).await;
        let phase = admin.first(PREVIEW).await?["status"]["phase"].take();
        (phase.is_string() && phase != "Planning").then_some(())
    })
    .await;
    let (time, reports) = (start.elapsed(), admin.list(REPORT, None).await);
    assert_eq!(reports.len(), PREVIEWED_CLAIMS);
    assert_reported(&reports, PREVIEWED_PLAN);
    (controller.process.peak_memory(), time)
}

/// Returns a state of 50 kB for the object, which a preview must copy.
fn state(terraform: &Value) -> Value {
    let suffix = terraform["spec"]["backendConfig"]["secretSuffix"].as_str();
    let name = suffix.or(terraform["metadata"]["name"].as_str()).unwrap();
    json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": RUNNERS, "name": format!("tfstate-default-{name}")},
        "stringData": {"tfstate": "x".repeat(50_000)},
    })
}

/// Does the work of source-controller and tofu-controller in the namespace for previews.
async fn answer_new_objects(admin: &Cluster, plan: &Plan, answered: &mut HashSet<String>) {
    let namespace = format!("{RUNNERS}-previews");
    for kind in [SOURCE, TERRAFORM] {
        for object in admin.list(kind, Some(&namespace)).await {
            if !answered.insert(object["metadata"]["uid"].to_string()) {
                continue;
            }
            if kind == SOURCE {
                admin.mark_ready(object).await;
            } else {
                plan.save(admin, &object).await;
                mark_planned(admin, object).await;
            }
        }
    }
}

/// Checks that every plan was read, since a figure for plans that were not would mean nothing.
fn assert_reported(reports: &[Value], destroyed: usize) {
    for report in reports {
        let stage = &report["spec"]["stages"][0];
        assert_eq!(
            stage["plan"]["destroy"],
            destroyed,
            "{:.999}",
            report.to_string()
        );
        assert!(stage["resources"][0]["attributes"][0]["after"].is_string());
    }
}
