//! Tests leader election, metrics, logs and Events, and a cluster that lacks a CRD or an RBAC
//! grant.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, chart, condition, eventually, free_address,
    stdout_of,
};

/// A controller that runs in place of the shared one. The next test starts the shared one again.
struct Replica {
    process: Child,
    address: SocketAddr,
    log: PathBuf,
}

impl Replica {
    fn start(name: &str) -> Self {
        let address = free_address();
        let log = SANDBOX.directory.join(format!("logs/{name}.log"));
        let flags =
            "controller --cluster-name sandbox --log-format json --lease-seconds 12 --listen";
        let process = (SANDBOX.claimform().args(flags.split(' ')))
            .arg(address.to_string())
            .arg("--terraform-defaults")
            .arg(SANDBOX.directory.join("terraform-defaults.yaml"))
            .env(
                "KUBECONFIG",
                SANDBOX.directory.join("controller.kubeconfig"),
            )
            .env("RUST_LOG", "warn,claimform=debug")
            .stdout(Stdio::null())
            .stderr(File::create(&log).unwrap())
            .spawn()
            .unwrap();
        let replica = Self {
            process,
            address,
            log,
        };
        replica.until("/readyz", " 200 OK");
        replica
    }

    fn get(&self, path: &str) -> std::io::Result<String> {
        let mut stream = TcpStream::connect(self.address)?;
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n")?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer)?;
        Ok(answer)
    }

    #[track_caller]
    fn until(&self, path: &str, words: &str) -> String {
        eventually(words, || match self.get(path) {
            Ok(answer) if answer.contains(words) => Ok(answer),
            other => Err(format!("{other:?}")),
        })
    }

    fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.process.id());
        stdout_of(SANDBOX.command("sh").args(["-c", &script]));
    }

    fn exit_code(&mut self) -> Option<i32> {
        eventually("its exit", || {
            self.process.try_wait().unwrap().ok_or("running")
        })
        .code()
    }

    fn entries(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.log).unwrap();
        let whole_lines = text
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        whole_lines
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    fn writes(&self) -> usize {
        self.entries()
            .iter()
            .filter(|entry| entry["message"] == "wrote")
            .count()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if self.process.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal("CONT");
            self.signal("TERM");
            drop(self.process.wait());
        }
    }
}

const LEADING: &str = "claimform_leader 1";

#[test]
fn a_standby_takes_over_in_mid_change_and_a_deposed_leader_writes_nothing() {
    let env = TestEnv::exclusive("failover");
    SANDBOX.stop_controller();
    let first = Replica::start("first");
    let mut second = Replica::start("second");
    first.until("/metrics", LEADING);
    env.serve();
    let claim = env.claim("orders", json!({"subnets": ["a"]}));
    eventually("the first apply", || match env.journal().len() {
        0 => Err("nothing made"),
        _ => Ok(()),
    });
    assert_eq!(second.writes(), 0);
    first.signal("KILL");
    assert_ne!(condition(&claim.get(), "Ready")["status"], "True");
    claim.until_ready();
    let mut made = env.journal();
    made.sort();
    assert_eq!(
        made,
        ["create database", "create network", "create subnet a"]
    );
    assert_eq!((env.terraforms().len(), env.records().len()), (2, 1));

    // Freeze the leader until it has lost the Lease. When it continues, there is work that it must
    // not do.
    let mut third = Replica::start("third");
    second.signal("STOP");
    third.until("/metrics", LEADING);
    third.signal("TERM");
    assert_eq!(third.exit_code(), Some(0));
    let leases = [
        "get",
        "leases",
        "-A",
        "--field-selector=metadata.name=claimform",
        "-o",
        "json",
    ];
    let leases: Value =
        serde_json::from_str(&stdout_of(SANDBOX.command("kubectl").args(leases))).unwrap();
    let lease = &leases["items"][0]["spec"];
    assert!(
        lease["renewTime"].is_string() && lease["holderIdentity"].is_null(),
        "{lease}"
    );
    let edited = claim.patch(json!({"spec": {"size": 30}}));
    let requests = env.requests().len();
    second.signal("CONT");
    assert_eq!(second.exit_code(), Some(1));
    assert_mentions(
        &second.entries().last().unwrap()["message"],
        &["Lease has been lost"],
    );
    assert_eq!(claim.get(), edited);
    let since = env.requests().split_off(requests);
    assert!(since.iter().all(|it| it.starts_with("get ")), "{since:?}");

    SANDBOX.start_controller();
    assert_eq!(claim.until_ready()["status"]["seen"]["size"], 30);
}

#[test]
fn each_result_is_one_event_and_is_counted() {
    let env = TestEnv::exclusive("metrics").with_one_stage();
    SANDBOX.stop_controller();
    let replica = Replica::start("measured");
    let until = |series: &str| replica.until("/metrics", &format!("\nclaimform_{series}\n"));
    let claim = env.ready_claim(json!({}));
    until(r#"claims{composition="metrics",phase="Ready"} 1"#);
    until(r#"rollout_claims{composition="metrics",state="updated"} 1"#);
    claim.patch(json!({"spec": {"engine": "other"}}));
    until(r#"claims{composition="metrics",phase="AwaitingApproval"} 1"#);
    let scraped = until(r#"waiting_approvals{composition="metrics"} 1"#);
    claim.patch(json!({"spec": {"size": 13}}));
    until(r#"claims{composition="metrics",phase="Failing"} 1"#);
    claim.patch(json!({"spec": {"size": 20, "engine": null}}));
    claim.until_ready();
    claim.delete();
    let mut events = eventually("the last Event", || {
        let events = json!(env.events());
        (events
            .to_string()
            .contains("\"Deleted\"")
            .then(|| env.events()))
        .ok_or(events)
    });
    events.sort_by_key(|event| event["eventTime"].to_string());
    let reasons: Vec<_> = events.iter().map(|event| &event["reason"]).collect();
    assert_eq!(
        reasons,
        [
            "Ready",
            "AwaitingApproval",
            "StageFailed",
            "Ready",
            "Deleted"
        ]
    );
    let left = replica.get("/metrics").unwrap();
    assert!(
        !left.contains(r#"claimform_claims{composition="metrics""#),
        "{left}"
    );

    assert!(!scraped.contains("orders"), "{scraped}");
    let alerts = include_str!("../../deploy/alerts.yaml");
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // These have no series while all is well.
    let alarming = [
        "claimform_crd_missing",
        "claimform_orphaned_records",
        "claimform_watch_errors_total",
    ];
    for metric in words.filter(|word| word.starts_with("claimform_") && !alarming.contains(word)) {
        assert!(scraped.contains(&format!("\n{metric}")), "{metric}");
    }
    let kind = r#"{kind="Store.metrics.example.com"}"#;
    let series = ["reconcile_duration_seconds_count", "reconcile_errors_total"];
    assert_mentions(
        &scraped.into(),
        &series
            .map(|it| format!("{it}{kind}"))
            .each_ref()
            .map(|it| &**it),
    );
    let orphan = Object::apply(&json!({
        "apiVersion": "claimform.dev/v1alpha1", "kind": "ClaimRecord", "metadata": {"name": "lost"},
        "spec": {
            "clusterName": "sandbox", "composition": "lost", "standing": "Claimed",
            "claim": {"group": "metrics.example.com", "kind": "Store", "namespace": "a", "name": "b"},
        },
    }));
    until(r#"orphaned_records{composition="lost"} 1"#);
    orphan.delete();
    let is_deleted_event = |entry: &Value| {
        entry["reason"] == "Deleted"
            && entry["span"]["key"] == "Store.metrics.example.com/metrics/orders"
    };
    assert!(replica.entries().iter().any(is_deleted_event));
}

#[test]
fn a_missing_crd_is_named_and_picked_up_when_it_arrives() {
    let env = TestEnv::exclusive("nocrd").with_one_stage();
    SANDBOX.stop_controller();
    let replica = Replica::start("deprived");
    let name = "ocirepositories.source.toolkit.fluxcd.io";
    let crd = Object::at(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        None,
        name,
    );
    let versions = crd.get()["spec"]["versions"].take();
    let mut unserved = versions.clone();
    unserved[0]["served"] = false.into();
    crd.patch(json!({"spec": {"versions": unserved}}));

    let words = "no CRD for OCIRepository (source.toolkit.fluxcd.io/v1), so install";
    assert_mentions(&replica.until("/readyz", words).into(), &[" 503 "]);
    replica.until(
        "/metrics",
        r#"claimform_crd_missing{kind="OCIRepository"} 1"#,
    );
    let composition = env.apply_composition();
    composition.until_reason("CrdMissing");
    env.crd().until("it established", |it| {
        condition(it, "Established")["status"] == "True"
    });
    let claim = env.claim("orders", json!({}));
    let held = claim.until_reason("CrdMissing");
    assert_mentions(&condition(&held, "Reconciling")["message"], &[words]);

    crd.patch(json!({"spec": {"versions": versions}}));
    replica.until("/readyz", " 200 OK");
    composition.until_reason("Served");
    claim.until_ready();
}

#[test]
fn a_group_that_is_not_granted_names_the_chart_value_and_then_gets_its_roles() {
    let mut env = TestEnv::new("ungranted").with_one_stage();
    env.spec["claim"]["apiVersion"] = "later.example.com/v1".into();
    let composition = env.apply_composition();
    let faults = composition.until_reason("Invalid")["status"]["faults"].take();
    assert_mentions(&faults, &["`later.example.com`", "`claimGroups`"]);
    let role = |level: &str| {
        let name = format!("claimform:stores.later.example.com:{level}");
        Object::at("rbac.authorization.k8s.io/v1", "ClusterRole", None, &name)
    };
    assert_eq!(role("edit").find(), None);

    // The right to use a group's kinds does not include the right to create a CRD in it.
    chart::grant("boundGroups", "later.example.com");
    let reviews = || {
        SANDBOX
            .audit()
            .iter()
            .filter(|it| it["objectRef"]["resource"] == "selfsubjectaccessreviews")
            .count()
    };
    let before = reviews();
    eventually("it asking again", || {
        (reviews() > before + 1).then_some(()).ok_or("not yet")
    });
    assert_eq!(
        Object::at(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            None,
            "stores.later.example.com"
        )
        .find(),
        None
    );

    chart::grant("claimGroups", "later.example.com");
    composition.until_reason("Served");
    let rules = role("edit").get()["rules"].take();
    assert_eq!(rules[0]["resources"], json!(["stores"]));
    role("view").delete();
    role("edit").patch(json!({"rules": [], "metadata": {"ownerReferences": null}}));
    role("view").until("it made again", |it| {
        it["rules"][0]["verbs"] == json!(["get", "list", "watch"])
    });
    role("edit").until("it put back", |it| it["rules"] == rules);
}
