//! Tests that a plan which the gate stops is applied only after an approval of that same plan.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, add_package, assert_mentions, condition, eventually, phases,
    stdout_of,
};

fn id_of(claim: &Object) -> Value {
    claim.get()["status"]["id"].clone()
}

#[test]
fn an_edit_in_place_applies_and_each_replacement_waits() {
    let env = TestEnv::new("gate");
    let claim = env.ready_claim(json!({}));
    let id = id_of(&claim);

    env.claim("orders", json!({"size": 30, "subnets": ["a"]}));
    let edited = claim.until_ready();
    assert_eq!(edited["status"]["seen"]["subnet_ids"], json!(["subnet-a"]));
    assert_eq!(
        (&edited["status"]["seen"]["size"], &edited["status"]["id"]),
        (&json!(30), &id)
    );

    claim.patch(json!({"spec": {"engine": "mysql-8675309"}}));
    let waiting = claim.until_reason("AwaitingApproval");
    let plan = claim.until_plan();
    assert_eq!(
        plan,
        json!({
            "id": plan["id"], "cause": "update", "add": 1, "change": 0, "destroy": 1, "forget": 0,
            "imports": 0, "vanished": 0,
            "triggers": ["edit"], "shape": "co7xnpvpl5mgmtqj", "since": plan["since"],
            "resources": [{"address": "terraform_data.database", "action": "replace"}],
        })
    );
    assert_eq!(
        phases(&waiting),
        ["network Ready", "database AwaitingApproval"]
    );
    assert_mentions(
        &condition(&waiting, "Reconciling")["message"],
        &[
            "replaces 1 resource",
            "claimform approve -n gate store.gate.example.com/orders",
        ],
    );
    assert!(!waiting["status"].to_string().contains("8675309"));
    assert_eq!((id_of(&claim), env.journal().len()), (id.clone(), 3));

    let approval = env.approve(&plan);
    let replaced = claim.until_ready()["status"]["id"].clone();
    assert_ne!(replaced, id);
    assert_eq!(env.journal()[3..], ["destroy database", "create database"]);
    assert_eq!(approval.get()["status"]["used"], true);

    // This plan has the same digest, so tofu-controller's own approval would let it through.
    claim.patch(json!({"spec": {"engine": "oracle"}}));
    assert_ne!(claim.until_plan()["id"], plan["id"]);
    assert_eq!((id_of(&claim), env.journal().len()), (replaced, 5));

    // Deleting the claim needs no approval, even while a plan is waiting.
    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal()[5], "destroy database");
    assert_eq!(approval.find(), None);
}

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
fn a_removed_stage_gets_a_destroy_plan_that_waits_for_approval() {
    let mut env = TestEnv::new("leaving");
    env.spec["stages"][0]["when"] = "has(claim.spec.subnets)".into();
    let claim = env.ready_claim(json!({"subnets": []}));
    let leave = || {
        env.claim("orders", json!({}));
        claim.until_plan()
    };
    let plan = leave();
    assert_eq!(
        (&plan["cause"], &plan["destroy"]),
        (&json!("remove"), &json!(1))
    );
    assert_eq!(
        phases(&claim.get()),
        ["network AwaitingApproval", "database Ready"]
    );

    env.claim("orders", json!({"subnets": []}));
    claim.until_ready();
    assert_eq!(env.journal(), ["create network", "create database"]);

    env.approve(&leave());
    assert_eq!(
        phases(&claim.until_ready()),
        ["network Skipped", "database Ready"]
    );
    assert_eq!(env.journal()[2..], ["destroy network"]);
    assert_eq!(env.terraforms().len(), 1);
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
fn the_plan_that_is_applied_is_the_one_that_was_shown() {
    let mut env = TestEnv::new("saved").with_probe();
    env.spec["autoApprove"] = false.into();
    env.spec["stages"] = json!([{"name": "stamp", "module": "stamp"}]);
    env.spec["status"] = json!({"plannedAt": "$.stages.stamp.outputs.planned_at"});
    env.serve();
    let claim = env.claim("orders", json!({}));
    let plan = claim.until_plan();
    let shown_at = Timestamp::now().as_second();
    eventually("the next second", || {
        (Timestamp::now().as_second() > shown_at)
            .then_some(())
            .ok_or("this one")
    });

    env.approve(&plan);
    let planned_at: Timestamp = claim.until_ready()["status"]["plannedAt"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert!(
        planned_at.as_second() <= shown_at,
        "it was planned again at {planned_at}"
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
