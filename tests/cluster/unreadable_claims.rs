//! Tests that a claim which the controller cannot read does not affect other claims.

use serde_json::{Value, json};

use crate::support::{SANDBOX, TestEnv, assert_mentions, eventually, stdout_of};

#[test]
fn a_claim_too_deep_to_read_stalls_alone_and_can_still_be_stopped() {
    let mut env = TestEnv::new("deep").with_one_stage();
    env.spec["claim"]["schema"]["extra"] = "object".into();
    let claim = env.checked_claim();
    let (terraform, versions) = (env.terraform("database"), env.terraform_versions());
    // The tests' own client cannot read such an object.
    let kubectl = |verb: &str, rest: &str| {
        let line = format!("kubectl -n deep {verb} stores.deep.example.com orders {rest}");
        stdout_of(&mut SANDBOX.line(&line))
    };
    let nested = format!("{}1{}", r#"{"a":"#.repeat(300), "}".repeat(300));
    kubectl(
        "patch",
        &format!(r#"--type merge -p {{"spec":{{"size":30,"extra":{nested}}}}}"#),
    );

    let stall = eventually("the claim stalled", || {
        let message = kubectl(
            "get",
            r#"-o jsonpath={.status.conditions[?(@.type=="Stalled")].message}"#,
        );
        (!message.is_empty())
            .then(|| Value::from(message))
            .ok_or("no stall")
    });
    assert_mentions(&stall, &["100 levels", "flatten it"]);
    assert_eq!(env.terraform_versions(), versions);
    env.claim("second", json!({})).until_ready();
    (env.apply_composition()).until("both counted", |found| {
        found["status"]["claims"]
            == json!({"total": 2, "updated": 2, "ready": 1, "failed": 1, "waiting": 0})
    });

    kubectl("annotate", "claimform.dev/paused=true");
    terraform.until("suspended", |found| found["spec"]["suspend"] == true);
    kubectl("annotate", "claimform.dev/paused-");
    kubectl("patch", r#"--type merge -p {"spec":{"extra":null}}"#);
    claim.until_ready();
}
