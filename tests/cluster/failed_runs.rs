//! Tests what a claim shows when its run fails, or cannot start.

use serde_json::json;

use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, condition, stdout_of};

#[test]
fn a_stage_waits_for_its_secret_and_then_names_the_field_that_fails_its_plan() {
    let mut env = TestEnv::new("needs").with_one_stage();
    let origin = json!({"secretKeyRef": {"name": "cloud", "key": "token"}});
    let pod = json!({"spec": {"env": [{"name": "TOKEN", "valueFrom": origin}]}});
    env.spec["terraform"] = json!({"runnerPodTemplate": pod});
    env.serve();
    let claim = env.claim("orders", json!({"size": 13}));
    let waiting = claim.until_reason("PrerequisiteMissing");
    assert_mentions(
        &condition(&waiting, "Ready")["message"],
        &["Secret needs-runners/cloud, which `env` names, does not exist"],
    );
    assert_eq!(env.terraforms().len(), 0);

    Object::apply(&json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": env.runners, "name": "cloud"},
        "stringData": {"token": "hunter2"},
    }));
    let failed = claim.until("a second attempt", |it| {
        it["status"]["claimform"]["stages"][0]["retry"]["attempt"].as_u64() >= Some(2)
    });
    assert_mentions(
        &condition(&failed, "Ready")["message"],
        &["database: the plan failed: main.tf:6, fed by spec.size: Invalid value for variable"],
    );
    let status = "claimform status -n needs store.needs.example.com/orders";
    let shown = stdout_of(SANDBOX.claimform().args(status.split(' ').skip(1)));
    assert_mentions(
        &shown.into(),
        &[
            "that was attempt ",
            "the next is due at 20",
            "claimform logs -n needs",
        ],
    );
}
