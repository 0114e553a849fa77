//! Measures the controller through a backlog of new claims, an idle period, a restart, edits, a
//! rollout and a burst of more claims.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::audit::{Audit, Request};
use crate::cluster::{CLAIM, COMPOSITION, RECORD, SOURCE, TERRAFORM, claim};
use crate::controller::Controller;
use crate::edits::{Editor, p99};
use crate::sandbox::Sandbox;
use crate::until;

const REST: Duration = Duration::from_secs(20);
const FLOOD: usize = 2_000;

pub struct Figures {
    pub size: usize,
    pub time: Duration,
    pub cpu_time: Duration,
    /// The API server's CPU time, from the controller's first write on.
    pub server_cpu_time: Duration,
    pub writes: usize,
    /// The writes of Events, and of the counts in the Composition's status.
    pub other_writes: usize,
    pub reads: usize,
    pub writes_at_rest: usize,
    pub restart_time: Duration,
    pub writes_on_restart: usize,
    /// The peak in MiB over the backlog, the restart, the edits and the rollout.
    pub peak_memory: f64,
    pub peak_memory_in_flood: f64,
    pub edit_p99: Duration,
    pub edits_in_rollout: (Duration, usize),
    pub edits_in_flood: (Duration, usize),
}

/// What the controller wrote for one claim, for the bare client to copy.
pub struct Samples {
    pub claim: Value,
    pub record: Value,
    pub terraform: Value,
}

/// Installs the platform with one claim that is not part of the fleet, and returns that claim's
/// objects.
pub async fn prepare(sandbox: &Sandbox) -> Samples {
    let admin = &sandbox.admin;
    let _controller = Controller::start(sandbox).await;
    let mut audit = Audit::from_now(sandbox);
    admin.install_platform().await;
    admin.create(&claim(999_999)).await;
    let source = until("the source", async || admin.first(SOURCE).await).await;
    admin.mark_ready(source).await;
    let terraform = until("a Terraform object", async || admin.first(TERRAFORM).await).await;
    audit.until_quiet().await;
    Samples {
        claim: admin.first(CLAIM).await.unwrap(),
        record: admin.first(RECORD).await.unwrap(),
        terraform,
    }
}

pub async fn measure(size: usize) -> Figures {
    let sandbox = Sandbox::start(&format!("controller-{size}")).await;
    let admin = &sandbox.admin;
    prepare(&sandbox).await;
    admin.create_claims(0..size).await;

    let mut backlog = Audit::from_now(&sandbox);
    let controller = Controller::start(&sandbox).await;
    let has_begun = async || (backlog.count(Request::is_write_for_a_claim) > 0).then_some(());
    until("the first write", has_begun).await;
    let server_before = admin.cpu_time().await;
    backlog.until_statuses(size).await;
    let server_cpu_time = admin.cpu_time().await.checked_sub(server_before).unwrap();
    backlog.until_quiet().await;
    let cpu_time = controller.process.cpu_time();
    let writes = backlog.count(Request::is_write_for_a_claim);
    let other_writes = backlog.count(Request::is_write) - writes;
    let (time, reads) = (backlog.time_writing(), backlog.count(Request::is_read));

    let mut rest = Audit::from_now(&sandbox);
    tokio::time::sleep(REST).await;
    let writes_at_rest = rest.count(Request::is_write);
    let first_peak = controller.process.peak_memory();
    drop(controller);

    let (mut restart, start) = (Audit::from_now(&sandbox), Instant::now());
    let controller = Controller::start(&sandbox).await;
    let has_seen_all = async || (controller.metric("claimform_claims").await > size).then_some(());
    until("every claim seen again", has_seen_all).await;
    let restart_time = start.elapsed();
    restart.until_quiet().await;
    let writes_on_restart = restart.count(Request::is_write);

    let mut editor = Editor::new(admin, size).await;
    let edit_p99 = p99(async || editor.edit().await).await;
    let edits_in_rollout = editor.worst_during(roll_out(&sandbox, size)).await;
    Audit::from_now(&sandbox).until_quiet().await;
    let peak_memory = controller.process.peak_memory().max(first_peak);
    let edits_in_flood = editor.worst_during(flood(&sandbox, size)).await;
    Figures {
        size,
        time,
        cpu_time,
        server_cpu_time,
        writes,
        other_writes,
        reads,
        writes_at_rest,
        restart_time,
        writes_on_restart,
        peak_memory,
        peak_memory_in_flood: controller.process.peak_memory().max(first_peak),
        edit_p99,
        edits_in_rollout,
        edits_in_flood,
    }
}

/// Changes a variable of every claim.
async fn roll_out(sandbox: &Sandbox, size: usize) {
    let (admin, mut audit) = (&sandbox.admin, Audit::from_now(sandbox));
    let composition = admin.first(COMPOSITION).await.unwrap();
    let mut stages = composition["spec"]["stages"].clone();
    stages[0]["vars"]["engine"] = "17".into();
    admin
        .patch(&composition, json!({"spec": {"stages": stages}}))
        .await;
    audit.until_statuses(size).await;
    until("every claim moved", async || {
        let status = &admin.first(COMPOSITION).await?["status"];
        (status["claims"]["updated"] == size + 1).then_some(())
    })
    .await;
}

async fn flood(sandbox: &Sandbox, size: usize) {
    let mut audit = Audit::from_now(sandbox);
    sandbox.admin.create_claims(size..size + FLOOD).await;
    let is_served = async || (audit.count(Request::is_new_terraform) >= FLOOD).then_some(());
    until("the flood served", is_served).await;
}
