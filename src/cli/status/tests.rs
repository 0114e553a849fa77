use serde_json::{Value, json};

use super::changes::{Claims, Log, Style};
use super::{table, tree};
use crate::cli::claims::testing::{claim, status, waiting_stage};
use crate::cli::claims::{Claim, Commands};

fn tree_of(status: Value) -> String {
    tree::draw(&claim("orders", status), &Commands::default())
}

fn ready() -> Value {
    let stages =
        json!([{"name": "database", "phase": "Ready"}, {"name": "replica", "phase": "Skipped"}]);
    status("Ready", "all is well", stages)
}

fn waiting() -> Value {
    let message =
        "plan k3v9 replaces 1 resource; approve it with: claimform approve -n shop postgres/orders";
    let mut database = waiting_stage("database", "k3v9");
    database["message"] = message.into();
    let network =
        json!({"name": "network", "phase": "Ready", "package": "net-1", "deprecated": "use net-2"});
    status(
        "AwaitingApproval",
        &format!("database: {message}"),
        json!([network, database]),
    )
}

fn by_key(claims: &[Claim]) -> Claims {
    claims
        .iter()
        .map(|claim| (table::sort_key(claim), claim.clone()))
        .collect()
}

#[test]
fn a_waiting_stage_shows_its_plan_and_the_command_once() {
    assert_eq!(
        tree_of(waiting()),
        "\
postgres/orders in shop: Not ready (AwaitingApproval)
│ composition postgres, revision postgres-5d8c
├─ network   Ready             net-1
│    the package is deprecated: use net-2
└─ database  AwaitingApproval  data-1.4.0
     plan k3v9 (update): 1 to add, 0 to change, 1 to destroy
       -/+ replace  aws_db_instance.this
     next: claimform approve -n shop postgres/orders --plan k3v9
"
    );
}

#[test]
fn a_message_that_says_more_than_its_plan_is_kept() {
    let mut stage = waiting_stage("database", "k3v9");
    let cause = "plan k3v9 replaces 1 resource, and autoApprove failed";
    stage["message"] =
        format!("{cause}; approve it with: claimform approve -n shop postgres/orders").into();
    let tree = tree_of(status("AwaitingApproval", "", json!([stage])));
    assert_eq!(tree.lines().nth(3).unwrap().trim(), cause);
}

#[test]
fn a_failed_stage_shows_its_cause_and_its_object() {
    let object =
        json!({"apiVersion": "a/v1", "kind": "Terraform", "namespace": "runners", "name": "db"});
    let stages = json!([
        {"name": "database", "phase": "Failed", "message": "no quota", "resourceRef": object},
        {"name": "dns", "phase": "Waiting"},
    ]);
    assert_eq!(
        tree_of(status("StageFailed", "database: no quota", stages)),
        "\
postgres/orders in shop: Not ready (StageFailed)
│ composition postgres, revision postgres-5d8c
│ next: it is being retried; if the cause is a value of the claim, correct it
├─ database  Failed
│    no quota
│    Terraform object: runners/db
└─ dns       Waiting
"
    );
}

#[test]
fn a_paused_claim_says_how_to_resume() {
    assert_eq!(
        tree_of(status("Paused", "nothing runs", json!([]))),
        "\
postgres/orders in shop: Not ready (Paused)
  composition postgres, revision postgres-5d8c
  nothing runs
  next: kubectl annotate -n shop postgres/orders claimform.dev/paused-
"
    );
}

#[test]
fn an_older_generations_status_is_not_ready() {
    let mut status = ready();
    status["observedGeneration"] = 2.into();
    assert_eq!(
        tree_of(status),
        "\
postgres/orders in shop: Not ready
│ outdated: this status is for generation 2, and the claim is at 3
│ composition postgres, revision postgres-5d8c
├─ database  Ready
└─ replica   Skipped
"
    );
}

#[test]
fn a_claim_with_no_status_yet_says_so() {
    let unreported =
        "postgres/orders in shop: Not ready\n  the controller has not reported on this claim yet\n";
    for status in [json!(null), json!({"observedGeneration": -1})] {
        assert_eq!(tree_of(status), unreported);
    }
}

#[test]
fn a_status_that_does_not_parse_gets_a_message_with_the_claim_and_a_remedy() {
    let with_stage = |stage| status("Ready", "", Value::Array(vec![stage]));
    for (status, why) in [
        (json!([1]), "invalid type"),
        (json!({"conditions": 1, "claimform": "x"}), "invalid type"),
        (with_stage(json!(7)), "claimform.stages[0]: invalid type"),
        (
            with_stage(json!({"name": "dns", "phase": "Pon\u{1b}[2J\ndering"})),
            "claimform.stages[0].phase: unknown variant",
        ),
    ] {
        let tree = tree_of(status);
        let [heading, cause, remedy] = tree.lines().collect::<Vec<_>>()[..] else {
            panic!("{tree}");
        };
        assert_eq!(heading, "postgres/orders in shop: Not ready");
        assert!(cause.starts_with("  cannot read the status of postgres/orders in shop: "));
        assert!(
            cause.contains(why) && !cause.contains(char::is_control),
            "{cause}"
        );
        assert!(remedy.starts_with("  next: use the same version of claimform"));
    }
}

#[test]
fn a_status_is_drawn_with_no_control_character() {
    let resource = json!({"address": "c\u{7}.d", "action": "delete"});
    let plan = json!({"id": "$(a)", "cause": "update", "resources": [resource]});
    let stages = json!([{"name": "a\u{1b}[2J\nb", "phase": "Waiting", "plan": plan}]);
    assert_eq!(
        tree_of(json!({"observedGeneration": 3, "claimform": {"stages": stages}})),
        "\
postgres/orders in shop: Not ready
└─ a[2J b  Waiting
     plan (update): no summary, so it may destroy anything
         - delete  c.d
"
    );
}

#[test]
fn a_table_says_who_needs_attention() {
    let claims = [
        claim("carts", ready()),
        claim("new", json!({})),
        claim("odd", json!({"conditions": 1})),
        claim("orders", waiting()),
    ];
    assert_eq!(
        table::draw(&claims, true),
        "\
NAMESPACE  CLAIM            READY  REASON            STAGES  REVISION       NOTES
shop       postgres/carts   yes    Ready             1/1     postgres-5d8c
shop       postgres/new     no     -                 -       -
shop       postgres/odd     no     -                 -       -              unreadable status
shop       postgres/orders  no     AwaitingApproval  1/2     postgres-5d8c  approve: database; deprecated: network
"
    );
}

#[test]
fn a_log_gives_a_row_for_each_visible_change() {
    let mut log = Log::new(Style::Table {
        with_namespace: false,
    });
    let mut orders = claim("orders", ready());
    assert_eq!(
        log.advance(&by_key(&[orders.clone()])),
        "\
CLAIM            READY  REASON            STAGES  REVISION       NOTES
postgres/orders  yes    Ready             1/1     postgres-5d8c
"
    );
    orders.message = None;
    assert_eq!(log.advance(&by_key(&[orders])), "");
    assert_eq!(
        log.advance(&by_key(&[])),
        "postgres/orders  no     Deleted           -       postgres-5d8c\n"
    );
}

#[test]
fn json_has_every_field_whether_or_not_the_status_does() {
    let orders = claim(
        "orders",
        status("Drifted", "", json!([waiting_stage("database", "k3v9")])),
    );
    let line = Log::new(Style::Json).advance(&by_key(&[orders]));
    assert_eq!(
        serde_json::from_str::<Value>(&line).unwrap(),
        json!({
            "apiVersion": "a.example.com/v2", "kind": "Postgres", "namespace": "shop", "name": "orders",
            "generation": 3, "observedGeneration": 3, "ready": true, "stalled": false, "deleted": false,
            "reason": "Drifted", "message": null, "composition": "postgres", "revision": "postgres-5d8c",
            "stages": [{
                "name": "database", "phase": "AwaitingApproval", "message": null,
                "package": "data-1.4.0", "deprecated": null, "terraform": null, "lock": null, "retry": null,
                "lastCheckedAt": null,
                "plan": {
                    "id": "k3v9", "cause": "update", "add": 1, "change": 0, "destroy": 1, "forget": 0,
                    "imports": 0, "vanished": 0,
                    "resources": [{"address": "aws_db_instance.this", "action": "replace"}],
                    "omitted": 0, "unreadable": null,
                    "triggers": [], "shape": null, "since": null, "approvals": null,
                },
            }],
        })
    );
}
