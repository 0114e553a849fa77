//! Tests how often OpenTofu runs. Within its interval, a gated object runs at most once for each
//! generation, and not for one that suspends it.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Object, TestEnv, assert_mentions, condition, eventually};

fn runs(terraform: &Object) -> Value {
    terraform.until_planned()["metadata"]["generation"].clone()
}

/// Waits for several runs of another claim. An object that wrongly kept running would run again in
/// that time.
fn let_others_run(name: &str) {
    TestEnv::without_lock(name)
        .with_one_stage()
        .ready_claim(json!({}));
}

#[test]
fn a_perpetual_diff_becomes_ready_and_stays_quiet() {
    let env = TestEnv::new("restless").with_probe();
    let claim = env.ready_claim(json!({"restless": true}));
    let terraform = env.terraform("probe");
    assert_eq!(runs(&terraform), 3, "a plan, an apply, and its end");
    assert_eq!(terraform.get()["status"]["lastPlannedGeneration"], 1);
    let ready = claim.get();

    let_others_run("restless-other");
    assert_eq!(runs(&terraform), 3);
    assert_eq!(claim.get(), ready);

    claim.run_now();
    terraform.until("another apply", |found| {
        found["metadata"]["generation"] == 6
    });
    assert_eq!(runs(&terraform), 6);
    assert_eq!(
        claim.get()["status"]["conditions"],
        ready["status"]["conditions"]
    );
}

#[test]
fn a_failing_apply_backs_off() {
    let mut env = TestEnv::new("doomed").with_probe();
    env.spec["terraform"] = json!({"retryInterval": "1h"});
    env.serve();
    let claim = env.claim("orders", json!({"doomed": true}));
    let failed = claim.until_reason("StageFailed");
    assert_mentions(
        &condition(&failed, "Ready")["message"],
        &["This apply is doomed."],
    );
    let terraform = env.terraform("probe");
    assert_eq!(
        runs(&terraform),
        3,
        "a plan, an apply, and the plan for the next try"
    );

    let_others_run("doomed-other");
    assert_eq!(runs(&terraform), 3);
    assert_eq!(claim.get(), failed);

    claim.run_now();
    terraform.until("a second try", |found| found["metadata"]["generation"] == 6);
    assert_eq!(runs(&terraform), 6);
    env.claim("orders", json!({}));
    claim.until_ready();
}

#[test]
fn an_auto_approved_stage_can_be_run_on_request() {
    let env = TestEnv::new("run-now").with_probe().with_auto_approve();
    let claim = env.ready_claim(json!({}));
    // Only the first request edits the spec, to tell the wrapper that there is a state by now.
    for _ in 0..2 {
        fs::remove_file(env.probe_file()).unwrap();
        claim.run_now();
        assert_eq!(
            eventually("the file back", || fs::read_to_string(env.probe_file())),
            "first"
        );
        assert_eq!(runs(&env.terraform("probe")), 2);
    }
}
