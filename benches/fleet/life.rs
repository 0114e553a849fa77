//! Measures the whole life of a fleet of gated claims, against the engine's double.

use std::ops::Range;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use serde_json::{Value, json};

use crate::audit::{Audit, Request};
use crate::cluster::{CLAIM, COMPOSITION, Cluster, RECORD, SECRET, SOURCE, TERRAFORM, claim};
use crate::controller::Controller;
use crate::engine::{Engine, REPLACING_SIZE};
use crate::replay::{Recorder, Write, replay};
use crate::report::{float, spread};
use crate::sandbox::Sandbox;
use crate::{CONCURRENCY, until};

const REPEATS: usize = 3;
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
    bare_list: Duration,
    /// The peak of a controller that has started among Ready claims, in MiB.
    memory_at_rest: f64,
    peak_memory: f64,
}

/// Prints the figures for a fleet of this size.
pub async fn measure(size: usize) {
    let mut lives = Vec::new();
    let repeats = std::env::var("BENCH_REPEATS").map_or(REPEATS, |it| it.parse().unwrap());
    for _ in 0..repeats {
        lives.push(live(size).await);
    }
    println!(
        "\n| {size} claims | Create | Edit | Approve | Roll out | Delete |\n|---|---|---|---|---|---|"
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

async fn live(size: usize) -> Life {
    let sandbox = Sandbox::start(&format!("life-{size}")).await;
    let admin = &sandbox.admin;
    let mut controller = Controller::start(&sandbox).await;
    install(admin, |_| {}).await;
    let engine = Engine::start(admin, false);
    let mut recorder = Recorder::start(admin).await;
    let mut recordings: Vec<Vec<Write>> = Vec::new();
    for phase in PHASES {
        play(phase, admin, &controller, &engine, SAMPLE..SAMPLE + 1).await;
        Audit::from_now(&sandbox).until_quiet().await;
        recordings.push(recorder.take());
    }
    drop(recorder);

    let (mut phases, mut times) = (Vec::new(), Vec::new());
    let (mut restart, mut bare_list) = Default::default();
    let (mut memory_at_rest, mut peak_memory) = (0.0, 0.0);
    for phase in PHASES {
        if phase == Phase::Delete {
            peak_memory = controller.peak_memory();
            drop(controller);
            bare_list = list_all(admin).await;
            let start = Instant::now();
            controller = Controller::start(&sandbox).await;
            until_ready(&controller, size).await;
            (restart, memory_at_rest) = (start.elapsed(), controller.peak_memory());
        }
        let (mut audit, runs, start) = (Audit::from_now(&sandbox), engine.runs(), Instant::now());
        play(phase, admin, &controller, &engine, 0..size).await;
        times.push(start.elapsed());
        audit.until_quiet().await;
        let each = |total| float(total) / float(size);
        phases.push(Figures {
            rate: 0.0,
            against_bare_client: 0.0,
            runs: each(engine.runs() - runs),
            writes: each(audit.count(Request::is_lifecycle_write)),
            reads: each(audit.count(Request::is_lifecycle_read)),
            events: each(audit.count(Request::is_event)),
            apart: each(audit.count(Request::is_apart)),
        });
    }
    peak_memory = controller.peak_memory().max(peak_memory);
    drop((controller, engine));
    for ((figures, time), writes) in phases.iter_mut().zip(times).zip(recordings) {
        let bare_time = replay(admin, &writes, SAMPLE, size..2 * size).await;
        figures.rate = float(size) / time.as_secs_f64();
        figures.against_bare_client = bare_time.div_duration_f64(time);
    }
    Life {
        phases,
        restart,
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
            stages[0]["vars"]["engine"] = format!("after {applies}").into();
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
        let left = async || controller.metric("claimform_claims").await;
        until("every claim gone", async || {
            (left().await == 0).then_some(())
        })
        .await;
    } else {
        until_ready(controller, size).await;
    }
}

/// Waits until exactly this many claims are Ready.
pub async fn until_ready(controller: &Controller, size: usize) {
    let ready = async || {
        controller
            .metric_with("claimform_claims", "\"Ready\"")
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
        (CLAIM, ""),
        (RECORD, ""),
        (approvals, ""),
        (TERRAFORM, label),
        (SECRET, label),
    ];
    futures::future::join_all(kinds.map(|(kind, labels)| admin.list_unparsed(kind, labels))).await;
    start.elapsed()
}
