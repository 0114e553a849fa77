//! Follows one claim's plan from its report, through two approvals, into a history that outlives it.

use std::fs;

use serde_json::json;

use super::service::{SECRET, Service};
use crate::support::{SANDBOX, TestEnv, condition};

#[test]
fn a_plan_is_read_approved_by_two_named_users_and_remembered() {
    let mut service = Service::new(TestEnv::new("four-eyes"));
    service.0.spec["requiredApprovals"] = 2.into();
    let shrinks = "plan.changes.exists(c, c.path == 'input.size' && c.action == 'update' && c.after < c.before)";
    service.0.spec["deny"] = json!([{"when": shrinks, "message": "a disk cannot shrink"}]);
    let claim = service.ready_claim(json!({}));
    let (author, viewer) = (
        service.user("author", &["edit"]),
        service.user("viewer", &["view"]),
    );
    let [alice, bob] =
        ["alice", "bob"].map(|name| service.user(name, &["view", "claimform:approver"]));

    claim.patch(json!({"spec": {"size": 5}}));
    claim.until_reason("PlanDenied");
    author.expect(
        "claimform plan KIND/orders",
        0,
        &["denied: a disk cannot shrink", "input.size: 20 -> 5"],
    );
    alice.expect("claimform approve KIND/orders", 1, &["no plan is waiting"]);

    service.set_password("second");
    claim.patch(json!({"spec": {"size": 20, "engine": "mysql", "note": "\u{1b}[2J @everyone"}}));
    let settled = claim.until("the plan of the new password", |found| {
        let plan = &found["status"]["claimform"]["stages"][0]["plan"];
        plan["id"].is_string()
            && found["status"]["observedGeneration"] == found["metadata"]["generation"]
    });
    let id = settled["status"]["claimform"]["stages"][0]["plan"]["id"]
        .as_str()
        .unwrap();
    let shown = [
        r#"triggers_replace.engine: "postgres" -> "mysql"  # forces replacement"#,
        "input: (sensitive) -> (sensitive)",
        r#"input.note: "none" -> "\u001b[2J @everyone""#,
        "cause: an edit of the claim",
    ];
    author.expect("claimform plan KIND/orders", 0, &shown);
    viewer.expect(
        "claimform plan KIND/orders",
        1,
        &["cannot read plans", "for a role"],
    );
    let inbox = viewer.expect(
        "claimform status KIND --waiting",
        0,
        &["AGE", "orders", "0/2", "2 to destroy"],
    );
    assert!(!inbox.contains("mysql"));
    author.run("kubectl delete planreports --all", 1);

    let approve = format!("claimform approve KIND/orders --plan {id} --yes");
    author.expect(&approve, 1, &["for a role"]);
    alice.expect(&format!("{approve} -m checked-the-backup"), 0, &shown);
    alice.expect(&approve, 0, &["already approved"]);
    let approval = |name: &str, approver: Option<&str>| {
        let mut approval = service.approval(name, &json!({"id": id}));
        approval["spec"]["approver"] = json!(approver);
        format!("kubectl create -f {}", service.file(name, &[approval]))
    };
    alice.run(&approval("again", Some(&alice.name)), 0);
    alice.run(&approval("unnamed", None), 0);
    alice.expect(
        &approval("forged", Some(&bob.name)),
        1,
        &["must be the name of whoever creates"],
    );
    alice.expect(
        &format!(
            "kubectl patch planapproval again --type=merge -p {}",
            json!({"spec": {"approver": bob.name}})
        ),
        1,
        &["orbidden"],
    );
    let waiting = claim.until("one approval counted", |found| {
        found["status"]["claimform"]["stages"][0]["plan"]["approvals"]["given"] == 1
    });
    assert_eq!(condition(&waiting, "Ready")["reason"], "AwaitingApproval");
    bob.run(&approve, 0);
    claim.until_ready();

    claim.delete();
    claim.until_gone();
    author.expect("kubectl delete claimhistories --all", 1, &["orbidden"]);
    let approved = format!("approved by {} at ", alice.name);
    let remembered = [
        "the stage is new",
        &approved,
        &bob.name,
        "-/+ replace  terraform_data.database",
        "database: destroyed",
    ];
    viewer.expect("claimform history KIND/orders", 0, &remembered);
    let log = fs::read_to_string(SANDBOX.log()).unwrap();
    assert!(
        !log.contains(SECRET)
            && !json!([service.events(), service.all("RunLog")])
                .to_string()
                .contains(SECRET)
    );
}
