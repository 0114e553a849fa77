//! Measures the whole life of a batch of gated claims, among a fleet of Ready ones, against the engine's
//! double. The fleet is of another kind, so that a rollout moves only the batch.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::audit::{Audit, Request};
use crate::cluster::{CLAIM, COMPOSITION, Cluster, Kind, RECORD, SECRET, SOURCE, TERRAFORM, claim};
use crate::controller::Controller;
use crate::engine::{Engine, REPLACING_SIZE};
use crate::replay::{Recorder, Write, replay};
use crate::report::{float, spread};
use crate::sandbox::Sandbox;
use crate::{CONCURRENCY, repeats, until};

/// The Composition of the batch.
pub const DATABASE: &str = "database";
const FLEET: &str = "fleet";
const FLEET_CLAIM: Kind = (CLAIM.0, "Server");
const BATCH: usize = 200;
const SAMPLE: usize = 999_999;
const PHASES: [Phase; 5] = [
    Phase::Create,
    Phase::Edit,
    Phase::Approve,
    Phase::RollOut,
    Phase::Delete,
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    Create,
    /// A change in place, which the default rule approves.
    Edit,
    /// A replacement, and its approval.
    Approve,
    RollOut,
    Delete,
}

/// What one phase took, for each claim.
struct Figures {
    rate: f64,
    against_bare_client: f64,
    runs: f64,
    writes: f64,
    reads: f64,
    events: f64,
    apart: f64,
}

/// What one life took.
struct Life {
    phases: Vec<Figures>,
    restart: Duration,
    restart_cpu: Duration,
    bare_list: Duration,
    /// The peak of a controller that has started among Ready claims, in MiB.
    memory_at_rest: f64,
    peak_memory: f64,
}

/// Grows one fleet to each of these sizes, and prints the figures for each.
pub async fn measure(sizes: &[usize]) {
    let sandbox = Sandbox::start("life").await;
    let (admin, controller) = (&sandbox.admin, Controller::start(&sandbox).await);
    install(admin, |_| {}).await;
    let mut fleet = admin.first(COMPOSITION).await.unwrap();
    fleet["metadata"] = json!({"name": FLEET});
    fleet["spec"]["claim"]["kind"] = FLEET_CLAIM.1.into();
    admin.create(&fleet).await;
    drop(controller);

    let (mut grown, mut next_claim, mut recordings) = (0, 0, None);
    for &size in sizes {
        grow(&sandbox, grown..size).await;
        grown = size;
        if recordings.is_none() {
            recordings = Some(record(&sandbox).await);
        }
        let mut lives = Vec::new();
        for _ in 0..repeats() {
            lives.push(live(&sandbox, size, next_claim, recordings.as_ref().unwrap()).await);
            next_claim += 2 * BATCH;
        }
        print(size, &lives);
    }
}

/// Adds these claims to the fleet, all at once, and prints what it takes until they are Ready.
async fn grow(sandbox: &Sandbox, numbers: Range<usize>) {
    let (admin, controller) = (&sandbox.admin, Controller::start(sandbox).await);
    let _engine = Engine::start(admin, FLEET, false);
    let is_served = async || controller.metric("claimform_composition_ready").await == 2;
    until("the fleet served", async || is_served().await.then_some(())).await;
    let (mut audit, start) = (Audit::from_now(sandbox), Instant::now());
    let claims = numbers.clone().map(|number| {
        let mut claim = claim(number);
        claim["kind"] = FLEET_CLAIM.1.into();
        claim
    });
    admin.create_all(claims).await;
    until_ready(&controller, FLEET, numbers.end).await;
    let count = float(numbers.len());
    println!(
        "\n{count} new claims at once: {:.1} a second, {:.1} writes and {:.1} reads each, and a peak of {:.1} MiB",
        count / start.elapsed().as_secs_f64(),
        float(audit.count(Request::is_lifecycle_write)) / count,
        float(audit.count(Request::is_lifecycle_read)) / count,
        controller.process.peak_memory(),
    );
}

/// Takes one claim through its life, and returns the writes of each phase.
async fn record(sandbox: &Sandbox) -> Vec<Vec<Write>> {
    let (admin, controller) = (&sandbox.admin, Controller::start(sandbox).await);
    let engine = Engine::start(admin, DATABASE, false);
    let (mut recorder, mut recordings) = (Recorder::start(admin).await, Vec::new());
    for phase in PHASES {
        play(phase, admin, &controller, &engine, SAMPLE..SAMPLE + 1).await;
        Audit::from_now(sandbox).until_quiet().await;
        recordings.push(recorder.take());
    }
    recordings
}

fn print(size: usize, lives: &[Life]) {
    println!(
        "\n| {BATCH} claims among {size} | Create | Edit | Approve | Roll out | Delete |\n|---|---|---|---|---|---|"
    );
    let row = |name: &str, decimals, figure: fn(&Figures) -> f64| {
        let cell =
            |phase: usize| spread(lives.iter().map(|it| figure(&it.phases[phase])), decimals);
        let cells: Vec<_> = (0..PHASES.len()).map(cell).collect();
        println!("| {name} | {} |", cells.join(" | "));
    };
    row("Claims per second", 1, |it| it.rate);
    row("Relative to the bare client", 2, |it| {
        it.against_bare_client
    });
    row("Runs", 1, |it| it.runs);
    row("Writes", 1, |it| it.writes);
    row("Reads that bypass the cache", 1, |it| it.reads);
    row("Events", 1, |it| it.events);
    row("Requests for reports and prerequisites", 1, |it| it.apart);
    let print = |name: &str, figure: fn(&Life) -> f64| {
        println!("{name}: {}", spread(lives.iter().map(figure), 1));
    };
    print("Seconds for a restart", |it| it.restart.as_secs_f64());
    print("Seconds of the controller's CPU in that", |it| {
        it.restart_cpu.as_secs_f64()
    });
    print("Relative to a bare list", |it| {
        it.restart.div_duration_f64(it.bare_list)
    });
    print("Peak MiB after a restart among Ready claims", |it| {
        it.memory_at_rest
    });
    print("Peak MiB over the whole life", |it| it.peak_memory);
}

/// Installs the platform with a policy that destroys, and has its package fetched.
pub async fn install(admin: &Cluster, change: impl FnOnce(&mut Value)) {
    admin.install_platform().await;
    let composition = admin.first(COMPOSITION).await.unwrap();
    let mut spec = json!({"deletionPolicy": "Destroy", "stages": composition["spec"]["stages"]});
    change(&mut spec);
    admin.patch(&composition, json!({"spec": spec})).await;
    until("the new revision", async || {
        let status = &admin.first(COMPOSITION).await?["status"];
        (status["revision"] != composition["status"]["revision"]).then_some(())
    })
    .await;
    // A source is made when the first claim needs it.
    admin.create(&claim(SAMPLE + 1)).await;
    let source = until("the source", async || admin.first(SOURCE).await).await;
    admin.delete(&claim(SAMPLE + 1)).await;
    until("that claim gone", async || {
        admin.first(CLAIM).await.is_none().then_some(())
    })
    .await;
    admin.mark_ready(source).await;
}

/// Restarts the controller among `size` Ready claims, and takes a batch through its life. The bare
/// client then does the same. Their claims' numbers begin at `first`.
async fn live(sandbox: &Sandbox, size: usize, first: usize, recordings: &[Vec<Write>]) -> Life {
    let admin = &sandbox.admin;
    let (bare_list, start) = (list_all(admin).await, Instant::now());
    let controller = Controller::start(sandbox).await;
    until_ready(&controller, FLEET, size).await;
    let (restart, process) = (start.elapsed(), &controller.process);
    let (restart_cpu, memory_at_rest) = (process.cpu_time(), process.peak_memory());

    let engine = Engine::start(admin, DATABASE, false);
    let (mut phases, each) = (Vec::new(), |total| float(total) / float(BATCH));
    for phase in PHASES {
        let (mut audit, runs, start) = (Audit::from_now(sandbox), engine.runs(), Instant::now());
        play(phase, admin, &controller, &engine, first..first + BATCH).await;
        phases.push(Figures {
            rate: float(BATCH) / start.elapsed().as_secs_f64(),
            against_bare_client: 0.0,
            runs: each(engine.runs() - runs),
            writes: each(audit.count(Request::is_lifecycle_write)),
            reads: each(audit.count(Request::is_lifecycle_read)),
            events: each(audit.count(Request::is_event)),
            apart: each(audit.count(Request::is_apart)),
        });
    }
    let peak_memory = process.peak_memory();
    drop((controller, engine));
    for (figures, writes) in phases.iter_mut().zip(recordings) {
        let bare_time = replay(admin, writes, SAMPLE, first + BATCH..first + 2 * BATCH).await;
        figures.against_bare_client = figures.rate * bare_time.as_secs_f64() / float(BATCH);
    }
    Life {
        phases,
        restart,
        restart_cpu,
        bare_list,
        memory_at_rest,
        peak_memory,
    }
}

/// Does what users do in a phase, and waits until every claim has come through it.
async fn play(
    phase: Phase,
    admin: &Cluster,
    controller: &Controller,
    engine: &Engine,
    claims: Range<usize>,
) {
    let (size, applies) = (claims.len(), engine.applies());
    let each = stream::iter(claims.clone().map(claim));
    let resize = async |claim: Value, size: u64| {
        admin.patch(&claim, json!({"spec": {"sizeGB": size}})).await;
    };
    match phase {
        Phase::Create => drop(admin.create_claims(claims).await),
        Phase::Edit => {
            each.for_each_concurrent(CONCURRENCY, |it| resize(it, 60))
                .await;
        }
        Phase::Approve => {
            each.for_each_concurrent(CONCURRENCY, |it| resize(it, REPLACING_SIZE))
                .await;
            let waiting = async || controller.metric("claimform_waiting_approvals").await;
            until("every plan", async || {
                (waiting().await == size).then_some(())
            })
            .await;
            let claims = admin.list(CLAIM, None).await;
            admin.create_all(claims.iter().map(approval)).await;
        }
        Phase::RollOut => {
            let composition = admin.first(COMPOSITION).await.unwrap();
            let mut stages = composition["spec"]["stages"].clone();
            stages[0]["vars"]["engine"] =
                format!("after {}", composition["metadata"]["generation"]).into();
            admin
                .patch(&composition, json!({"spec": {"stages": stages}}))
                .await;
        }
        Phase::Delete => {
            each.for_each_concurrent(CONCURRENCY, async |it| admin.delete(&it).await)
                .await;
        }
    }
    until("every apply", async || {
        (engine.applies() >= applies + size).then_some(())
    })
    .await;
    if phase == Phase::Delete {
        let left = async || {
            controller
                .metric_with("claimform_claims", &[DATABASE])
                .await
        };
        until("every claim gone", async || {
            (left().await == 0).then_some(())
        })
        .await;
    } else {
        until_ready(controller, DATABASE, size).await;
    }
}

/// Waits until exactly this many claims of a Composition are Ready.
pub async fn until_ready(controller: &Controller, composition: &str, size: usize) {
    let ready = async || {
        controller
            .metric_with("claimform_claims", &[composition, "\"Ready\""])
            .await
    };
    until("every claim Ready", async || {
        (ready().await == size).then_some(())
    })
    .await;
}

fn approval(claim: &Value) -> Value {
    let meta = &claim["metadata"];
    json!({
        "apiVersion": RECORD.0, "kind": "PlanApproval",
        "metadata": {"namespace": meta["namespace"], "name": meta["name"]},
        "spec": {
            "claimRef": {"apiVersion": CLAIM.0, "kind": CLAIM.1, "name": meta["name"]},
            "plan": claim["status"]["claimform"]["stages"][0]["plan"]["id"],
        },
    })
}

/// Returns the time that it takes to list what the controller caches of the claims, all kinds at once.
async fn list_all(admin: &Cluster) -> Duration {
    let (start, label) = (Instant::now(), "claimform.dev/claim-id");
    let approvals = (RECORD.0, "PlanApproval");
    let kinds = [
        (FLEET_CLAIM, ""),
        (RECORD, ""),
        (approvals, ""),
        (TERRAFORM, label),
        (SECRET, label),
    ];
    futures::future::join_all(kinds.map(|(kind, labels)| admin.list_unparsed(kind, labels))).await;
    start.elapsed()
}
