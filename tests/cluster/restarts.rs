//! Tests what the controller reads and writes when it is idle, when it restarts, and after it was
//! stopped.

use serde_json::{Value, json};

use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, settled_spec};

#[test]
fn nothing_is_read_or_written_at_rest_or_on_a_restart() {
    let env = TestEnv::exclusive("quiet");
    let claim = env.ready_claim(json!({}));
    let composition = Object::of(&env.composition_named(&env.name));
    composition.until("the claim counted", |found| {
        found["status"]["claims"]["ready"] == 1
    });
    // The audit log gets a request's entry only after its effect can be seen.
    SANDBOX.stop_controller();
    let (at_rest, requests) = (claim.get(), env.requests());
    assert!(
        requests.contains(&"create terraforms".to_owned()),
        "{requests:?}"
    );
    SANDBOX.start_controller();
    // Claims take turns, so by the time that this one is Ready the first has been looked at.
    let other = TestEnv::without_lock("quiet-other").with_one_stage();
    other.ready_claim(json!({}));
    assert_eq!(env.requests()[requests.len()..], [] as [String; 0]);
    assert_eq!(claim.get(), at_rest);
}

#[test]
fn drift_checks_go_on_across_restarts_and_change_only_the_time_of_the_last_check() {
    let mut env = TestEnv::exclusive("checked");
    env.spec["terraform"] = json!({"interval": "2s"});
    env.spec["stages"][0]["autoApprove"] = true.into();
    let claim = env.ready_claim(json!({}));
    let times = |claim: &Value| {
        let stages = &claim["status"]["claimform"]["stages"];
        [0, 1].map(|index| stages[index]["lastCheckedAt"].to_string())
    };
    let (first, journal) = (claim.get(), env.journal());
    for _ in 0..2 {
        SANDBOX.stop_controller();
        let before = times(&claim.get());
        SANDBOX.start_controller();
        let checked = claim.until("both stages checked again", |found| {
            times(found)
                .iter()
                .zip(&before)
                .all(|(now, before)| now > before)
        });
        assert_eq!(
            checked["status"]["conditions"],
            first["status"]["conditions"]
        );
    }
    assert_eq!(env.terraform("database").get()["spec"]["interval"], "24h");
    assert_eq!(env.journal(), journal);
}

#[test]
fn a_new_claim_costs_four_writes_until_it_plans() {
    let env = TestEnv::new("four").with_one_stage();
    env.ready_claim(json!({}));
    // A Composition's counts are written at a bounded rate, however many claims come.
    let apart = ["create events", "update compositions/status"];
    let is_write =
        |request: &String| !request.starts_with("get ") && !apart.contains(&request.as_str());
    let earlier = env.requests().into_iter().filter(is_write).count();
    env.claim("second", json!({})).until_ready();
    let writes: Vec<_> = env
        .requests()
        .into_iter()
        .filter(is_write)
        .skip(earlier)
        .collect();
    assert_eq!(
        writes[..4],
        [
            "patch stores",
            "create claimrecords",
            "create terraforms",
            "update stores/status"
        ]
    );
}

#[test]
fn secrets_crds_and_sources_of_others_are_not_watched() {
    let _scene = TestEnv::new("selective");
    let lists: Vec<_> = SANDBOX
        .audit()
        .into_iter()
        .filter(|entry| entry["verb"] == "list")
        .collect();
    for resource in ["secrets", "customresourcedefinitions", "ocirepositories"] {
        let of_resource: Vec<_> = lists
            .iter()
            .filter(|entry| entry["objectRef"]["resource"] == resource)
            .collect();
        assert!(!of_resource.is_empty(), "{resource} were never listed");
        for entry in of_resource {
            let uri = entry["requestURI"].as_str().unwrap();
            // The controller looks for another team's CRD a few at a time, and keeps only that one.
            let is_sought = resource == "customresourcedefinitions" && uri.contains("limit=10");
            // It reads the names in a namespace for previews to clear it, and keeps none.
            let is_swept = uri.contains("-previews/");
            assert!(
                uri.contains("labelSelector=claimform.dev") || is_sought || is_swept,
                "{uri}"
            );
        }
    }
}

#[test]
fn a_claim_deleted_after_its_terraform_object_is_still_destroyed() {
    let env = TestEnv::exclusive("meanwhile").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let terraform = env.terraform("database");
    SANDBOX.stop_controller();
    // The engine lets no suspended object go.
    terraform.patch(json!({"spec": {"suspend": null}}));
    terraform.delete();
    terraform.until_gone();
    claim.delete();
    assert_eq!(env.journal(), ["create database"]);

    SANDBOX.start_controller();
    claim.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
    assert_eq!(env.records(), [] as [Value; 0]);
}

#[test]
fn a_policy_made_safer_while_stopped_is_obeyed() {
    let mut env = TestEnv::exclusive("safer").with_one_stage();
    let claim = env.ready_claim(json!({}));
    SANDBOX.stop_controller();
    env.spec["deletionPolicy"] = "Retain".into();
    env.apply_composition();
    claim.delete();

    SANDBOX.start_controller();
    claim.until_gone();
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_deleted_record_is_made_again() {
    let env = TestEnv::new("no-record");
    env.ready_claim(json!({}));
    let (before, versions) = (env.records().remove(0), env.terraform_versions());
    let record = Object::of(&before);
    record.delete();
    record.until("a new record with the same spec", |found| {
        found["metadata"]["uid"] != before["metadata"]["uid"]
            && settled_spec(found) == settled_spec(&before)
    });
    assert_eq!(env.terraform_versions(), versions);
}

#[test]
fn the_controller_refuses_another_cluster_name() {
    let env = TestEnv::new("other-name").with_one_stage();
    env.ready_claim(json!({}));
    let mut controller = SANDBOX.command("timeout");
    controller.args([
        "60",
        env!("CARGO_BIN_EXE_claimform"),
        "controller",
        "--cluster-name",
        "other",
    ]);
    let output = controller.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(
        &String::from_utf8_lossy(&output.stderr).into(),
        &["--cluster-name sandbox"],
    );
    assert_eq!(env.records().len(), 1);
}
