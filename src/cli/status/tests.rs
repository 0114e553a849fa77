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

fn fleet(claims: &[Claim]) -> Claims {
    claims
        .iter()
        .map(|claim| (table::place(claim), claim.clone()))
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
    let stages = json!([
        {"name": "database", "phase": "Failed", "message": "no quota", "resourceRef": {"namespace": "runners", "name": "db"}},
        {"name": "dns", "phase": "Pondering"},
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
└─ dns       Pondering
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
fn a_status_of_any_shape_is_drawn_with_no_control_character() {
    let unreported =
        "postgres/orders in shop: Not ready\n  the controller has not reported on this claim yet\n";
    for status in [
        json!(null),
        json!([1]),
        json!({"observedGeneration": -1, "conditions": 1, "claimform": "x"}),
    ] {
        assert_eq!(tree_of(status), unreported);
    }
    let stages =
        json!([7, {"name": "a\u{1b}[2J\nb", "phase": [], "plan": {"id": 1, "resources": [{}, 2]}}]);
    assert_eq!(
        tree_of(json!({"observedGeneration": 3, "claimform": {"stages": stages}})),
        "\
postgres/orders in shop: Not ready
└─ a[2J b  Unknown
     plan: no summary, so it may destroy anything
         ? ?  ?
"
    );
}

#[test]
fn a_table_says_who_needs_attention() {
    let claims = [
        claim("carts", ready()),
        claim("new", json!({})),
        claim("orders", waiting()),
    ];
    assert_eq!(
        table::draw(&claims, true),
        "\
NAMESPACE  CLAIM            READY  REASON            STAGES  REVISION       NOTES
shop       postgres/carts   yes    Ready             1/1     postgres-5d8c
shop       postgres/new     no     -                 -       -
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
        log.advance(&fleet(&[orders.clone()])),
        "\
CLAIM            READY  REASON            STAGES  REVISION       NOTES
postgres/orders  yes    Ready             1/1     postgres-5d8c
"
    );
    orders.message = None;
    assert_eq!(log.advance(&fleet(&[orders])), "");
    assert_eq!(
        log.advance(&fleet(&[])),
        "postgres/orders  no     Deleted           -       postgres-5d8c\n"
    );
}

#[test]
fn json_has_every_field_whether_or_not_the_status_does() {
    let orders = claim(
        "orders",
        status("Drifted", "", json!([waiting_stage("database", "k3v9")])),
    );
    let line = Log::new(Style::Json).advance(&fleet(&[orders]));
    assert_eq!(
        serde_json::from_str::<Value>(&line).unwrap(),
        json!({
            "apiVersion": "a.example.com/v2", "kind": "Postgres", "namespace": "shop", "name": "orders",
            "generation": 3, "observedGeneration": 3, "ready": true, "stalled": false, "deleted": false,
            "reason": "Drifted", "message": null, "composition": "postgres", "revision": "postgres-5d8c",
            "stages": [{
                "name": "database", "phase": "AwaitingApproval", "message": null,
                "package": "data-1.4.0", "deprecated": null, "terraform": null, "lock": null,
                "plan": {
                    "id": "k3v9", "cause": "update", "add": 1, "change": 0, "destroy": 1, "forget": 0,
                    "imports": null, "vanished": null,
                    "resources": [{"address": "aws_db_instance.this", "action": "replace"}],
                    "omitted": 0, "unreadable": null,
                },
            }],
        })
    );
}
