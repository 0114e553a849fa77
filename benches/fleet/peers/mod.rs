//! Gives claimform, Crossplane and kro the same work, each in a new sandbox: claims that each become one
//! `Terraform` object with the same spec. No engine runs, so nothing becomes Ready.

mod crossplane;
mod kro;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::{Value, json};

use crate::audit::{Audit, Request};
use crate::cluster::{CLAIM, Cluster, RUNNERS, TERRAFORM, claim};
use crate::controller::Controller;
use crate::process::Process;
use crate::report::{float, spread};
use crate::sandbox::Sandbox;
use crate::{fleet, repeats, until};

const SUBJECTS: [&str; 3] = ["claimform", "Crossplane", "kro"];
/// Each variable that comes from the claim, with its field.
const VARIABLES: [(&str, &str); 3] = [
    ("name", "metadata.name"),
    ("size_gb", "spec.sizeGB"),
    ("extensions", "spec.extensions"),
];
/// The garbage collector finds a new kind within 30 seconds, and then lists its objects.
const DISCOVERY: Duration = Duration::from_secs(35);

struct Figures {
    time: Duration,
    cpu_time: Duration,
    server_cpu_time: Duration,
    peak_memory: f64,
    writes: usize,
}

/// Prints the figures for this many claims.
pub async fn measure(size: usize) {
    let interfaces = fs::read_to_string("/proc/net/dev").unwrap();
    let mut names = interfaces
        .lines()
        .filter_map(|it| Some(it.split_once(':')?.0.trim()));
    assert!(
        names.all(|it| it == "lo"),
        "Crossplane listens on every address, so run this in a network namespace that has only loopback"
    );
    let (mut runs, mut template) = (SUBJECTS.map(|_| Vec::new()), Value::Null);
    for _ in 0..repeats() {
        for (subject, runs) in SUBJECTS.into_iter().zip(&mut runs) {
            let sandbox = Sandbox::start(&format!("peers-{subject}")).await;
            let processes = match subject {
                "claimform" => {
                    template = manifest(&fleet::prepare(&sandbox).await.terraform);
                    vec![Controller::start(&sandbox).await.process]
                }
                "Crossplane" => crossplane::start(&sandbox, template.clone()).await,
                _ => kro::start(&sandbox, template.clone()).await,
            };
            runs.push(run(&sandbox, &processes, size).await);
        }
    }
    println!(
        "\n| {size} claims | {} |\n|---|---|---|---|",
        SUBJECTS.join(" | ")
    );
    let row = |name: &str, figure: &dyn Fn(&Figures) -> f64| {
        let cells = runs.each_ref().map(|it| spread(it.iter().map(figure), 1));
        println!("| {name} | {} |", cells.join(" | "));
    };
    row("Seconds until every object exists", &|it| {
        it.time.as_secs_f64()
    });
    row("Seconds of the controller's CPU", &|it| {
        it.cpu_time.as_secs_f64()
    });
    row("Seconds of the API server's CPU", &|it| {
        it.server_cpu_time.as_secs_f64()
    });
    row("Peak MiB", &|it| it.peak_memory);
    row("Writes for each claim by then", &|it| {
        float(it.writes) / float(size)
    });
}

async fn run(sandbox: &Sandbox, processes: &[Process], size: usize) -> Figures {
    let admin = &sandbox.admin;
    let is_served = async || {
        admin
            .all(CLAIM)
            .list_metadata(&kube::api::ListParams::default())
            .await
    };
    until("the kind served", async || is_served().await.ok()).await;
    admin.create(&claim(size)).await;
    until("a first object", async || admin.first(TERRAFORM).await).await;
    tokio::time::sleep(DISCOVERY).await;

    let cpu_time = || processes.iter().map(Process::cpu_time).sum::<Duration>();
    let (cpu_before, server_before) = (cpu_time(), admin.cpu_time().await);
    let (mut audit, start) = (Audit::from_now(sandbox), Instant::now());
    admin.create_claims(0..size).await;
    let is_done = async || (audit.count(Request::is_new_terraform) >= size).then_some(());
    until("every object", is_done).await;
    Figures {
        time: start.elapsed(),
        cpu_time: cpu_time().saturating_sub(cpu_before),
        writes: audit.count(Request::is_write),
        server_cpu_time: admin.cpu_time().await.saturating_sub(server_before),
        peak_memory: processes.iter().map(Process::peak_memory).sum(),
    }
}

/// Returns the manifest of an object like one that claimform has made, with no name.
fn manifest(terraform: &Value) -> Value {
    json!({
        "apiVersion": TERRAFORM.0, "kind": TERRAFORM.1,
        "metadata": {"namespace": RUNNERS},
        "spec": terraform["spec"],
    })
}

/// Returns the position of a variable in a manifest's `vars`.
fn position(manifest: &Value, variable: &str) -> usize {
    let mut vars = manifest["spec"]["vars"].as_array().unwrap().iter();
    vars.position(|it| it["name"] == variable).unwrap()
}

/// Returns the path in this environment variable.
fn given(variable: &str) -> PathBuf {
    let path = env::var_os(variable);
    path.unwrap_or_else(|| panic!("set {variable}, as docs/performance.md says"))
        .into()
}

/// Creates the claims' namespaces and the CRDs in a directory, and gives the audited account every right.
async fn prepare(admin: &Cluster, crds: PathBuf) {
    admin.create_namespaces().await;
    for file in fs::read_dir(crds).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        let crd: Value = serde_saphyr::from_str(&text).unwrap();
        admin.create(&crd).await;
        let kind = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        until("a CRD established", async || {
            let stored = admin
                .all(kind)
                .get(crd["metadata"]["name"].as_str()?)
                .await
                .ok()?;
            let mut conditions = stored.data["status"]["conditions"].as_array()?.iter();
            conditions
                .any(|it| it["type"] == "Established" && it["status"] == "True")
                .then_some(())
        })
        .await;
    }
    admin
        .create(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding",
            "metadata": {"name": "peer"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "claimform-system", "name": "claimform"}],
        }))
        .await;
}
