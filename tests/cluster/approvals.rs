//! Tests that a plan which the gate stops is applied only after an approval of that same plan.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, add_package, assert_mentions, condition, eventually, stdout_of,
};

#[test]
fn an_approval_covers_one_plan_once_in_its_own_namespace() {
    let env = TestEnv::new("once").with_one_stage();
    let claim = env.ready_claim(json!({"engine": "a"}));
    let plan_for = |engine: &str| {
        claim.patch(json!({"spec": {"engine": engine}}));
        claim.until_plan()
    };
    // The controller gives each approval an owner reference, which shows that it has seen the
    // approval.
    let offer = |approval: &Value| {
        Object::apply(approval).until("it looked at", |found| {
            found["metadata"]["ownerReferences"].is_array()
        })
    };

    let outdated = plan_for("b");
    plan_for("c");
    let current = plan_for("b");
    let mut elsewhere = env.approval("elsewhere", &current);
    elsewhere["metadata"]["namespace"] = env.runners.as_str().into();
    let elsewhere = Object::apply(&elsewhere);
    assert_eq!(
        offer(&env.approval("outdated", &outdated))["status"]["used"],
        false
    );
    assert_eq!(claim.until_plan(), current);
    assert_eq!(env.journal(), ["create database"]);

    let approval = env.approve(&current);
    claim.until_ready();
    assert_mentions(
        &approval
            .try_patch(json!({"spec": {"plan": "other"}}))
            .unwrap_err()
            .into(),
        &["immutable"],
    );
    let next = plan_for("a");
    assert_eq!(
        offer(&env.approval("again", &current))["status"]["used"],
        false
    );
    assert_eq!(claim.until_plan(), next);
    assert_eq!(elsewhere.get()["status"]["used"], false);
    assert_eq!(env.journal().len(), 3);
}

#[test]
fn editing_a_namespace_gives_no_right_to_approve() {
    let env = TestEnv::new("rights");
    let kubectl = |words: &str| {
        let mut command = SANDBOX.command("kubectl");
        command.args(["-n", "rights"]).args(words.split(' '));
        command
    };
    let file = SANDBOX.directory.join("rights.json");
    std::fs::write(
        &file,
        env.approval("mine", &json!({"id": "any"})).to_string(),
    )
    .unwrap();
    for role in ["edit", "admin"] {
        stdout_of(&mut kubectl(&format!(
            "create rolebinding {role} --clusterrole {role} --user {role}"
        )));
        eventually("the role in force", || {
            let answer = kubectl(&format!("auth can-i create configmaps --as {role}"))
                .output()
                .unwrap();
            answer.status.success().then_some(()).ok_or("no")
        });
        let refused = kubectl(&format!("create --as {role} -f"))
            .arg(&file)
            .output()
            .unwrap();
        assert_mentions(
            &String::from_utf8_lossy(&refused.stderr).into(),
            &["planapprovals.claimform.dev is forbidden"],
        );
    }
}

#[test]
fn a_rule_sees_the_plan_and_one_that_fails_approves_nothing() {
    let mut env = TestEnv::new("rule").with_one_stage();
    env.spec["autoApprove"] = "plan.cause == 'create' ? plan.resources.all(r, r.type == 'terraform_data') : claim.spec.note == 'go'".into();
    let claim = env.ready_claim(json!({}));
    claim.patch(json!({"spec": {"size": 21}}));
    assert_mentions(
        &condition(&claim.until_reason("AwaitingApproval"), "Ready")["message"],
        &["cannot be judged", "spec.autoApprove"],
    );
    claim.patch(json!({"spec": {"note": "go", "engine": "other"}}));
    claim.until_ready();
    assert_eq!(env.journal().len(), 3);
}

#[test]
fn turning_on_auto_approve_does_not_apply_a_plan_that_was_waiting() {
    let mut env = TestEnv::new("opened");
    let both = env.spec["stages"].clone();
    let claim = env.ready_claim(json!({}));
    env.spec["stages"] = json!([both[0]]);
    let spec = env.spec.as_object_mut().unwrap();
    spec.retain(|field, _| field != "status" && field != "connectionSecret");
    env.serve();
    assert_eq!(claim.until_plan()["cause"], "remove");

    env.spec["stages"] = both;
    env.spec["autoApprove"] = true.into();
    env.serve();
    let terraform = env.terraform("database");
    terraform.until("it applying by itself", |found| {
        found["spec"]["approvePlan"] == "auto" && found["spec"]["remediation"].is_null()
    });
    terraform.until_planned();
    claim.until_ready();
    assert_eq!(env.journal(), ["create network", "create database"]);
}

#[test]
fn a_claim_that_was_never_approved_goes_with_nothing_run() {
    let mut env = TestEnv::new("unapproved").with_one_stage();
    env.spec["autoApprove"] = false.into();
    env.serve();
    let claim = env.claim("orders", json!({}));
    assert_eq!(claim.until_plan()["cause"], "create");
    claim.delete();
    claim.until_gone();
    assert_eq!(
        json!([env.journal(), env.records(), env.terraforms()]),
        json!([[], [], []])
    );
}

#[test]
fn a_plan_shows_no_sensitive_key_old_or_new() {
    let mut env = TestEnv::new("masked");
    let mut modules = SANDBOX.package["spec"]["modules"].clone();
    modules["network"]["variables"]["subnets"]["sensitive"] = true.into();
    add_package("masked-subnets", json!({"modules": modules}));
    env.spec["package"] = "masked-subnets".into();
    env.spec["stages"].as_array_mut().unwrap().pop();
    let spec = env.spec.as_object_mut().unwrap();
    spec.retain(|field, _| field != "status" && field != "connectionSecret");
    let claim = env.ready_claim(json!({"subnets": ["old-secret"]}));

    env.claim("orders", json!({"subnets": ["new-secret"]}));
    let plan = claim.until_plan();
    assert_eq!(
        plan["resources"][0],
        json!({"address": "terraform_data.this[\"subnet ***\"]", "action": "delete"})
    );
    env.approve(&plan);
    claim.until_ready();
    let shown = json!([plan, claim.get()["status"], env.events()]).to_string();
    assert!(
        !shown.contains("old-secret") && !shown.contains("new-secret"),
        "{shown}"
    );
}

#[test]
fn a_plan_that_is_stored_in_several_secrets_is_judged() {
    let mut env = TestEnv::new("large").with_probe();
    env.spec["stages"] = json!([{"name": "bulk", "module": "bulk"}]);
    env.spec["autoApprove"] = false.into();
    env.spec.as_object_mut().unwrap().remove("status");
    env.serve();
    let plan = env.claim("orders", json!({})).until_plan();
    assert_eq!((&plan["add"], &plan["omitted"]), (&json!(60), &json!(10)));
    env.runner_secret(&format!(
        "tfplan-default-{}.json-1",
        env.terraform("bulk").name
    ))
    .get();
}
