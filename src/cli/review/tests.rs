//! Tests how plans are grouped and printed.

use serde_json::{Value, json};

use super::groups::{ReportedClaim, Review};
use crate::cli::terminal::with_visible_text;

/// Returns a claim with one stage that has this result and shape, and destroys this many resources.
fn claim(
    name: &str,
    result: &str,
    (shape, destroy): (&str, u8),
    attributes: Value,
) -> ReportedClaim {
    let id = (result == "NeedsApproval").then_some("p1");
    let mut stage = json!({"stage": "db", "package": "data", "result": result});
    if shape.is_empty() {
        stage["message"] = "its plan failed".into();
    } else {
        stage["plan"] = json!({
            "id": id, "cause": "update", "triggers": ["revision"], "shape": shape,
            "add": destroy, "change": 0, "destroy": destroy, "forget": 0,
        });
        stage["resources"] = json!([{"address": "db.this", "action": "replace"}]);
        stage["resources"][0]["attributes"] = attributes;
    }
    let report = json!({"claimRef": {"apiVersion": "a/v1", "kind": "Store", "name": name}, "stages": [stage]});
    ReportedClaim {
        namespace: "shop".to_owned(),
        review_namespace: "shop".to_owned(),
        target: format!("store/{name}"),
        uid: None,
        report: with_visible_text(serde_json::from_value(report).unwrap()).unwrap(),
    }
}

fn preview(claims: Vec<ReportedClaim>) -> Review {
    Review {
        claims,
        previews: vec!["id".to_owned()],
        approve_command: "claimform approve -A --preview id".to_owned(),
        ..Review::default()
    }
}

#[test]
fn a_plan_shows_its_cause_its_values_and_what_forces_the_replacement() {
    let policy =
        |action: &str| json!(json!({"a": 1, "b": 2, "c": 3, "d": action}).to_string()).to_string();
    let attributes = json!([
        {"path": "engine", "before": "\"pg\"", "after": "\"my\"", "forcesReplacement": true},
        {"path": "id", "before": "\"1\"", "after": "(known after apply)"},
        {"path": "policy", "before": policy("read"), "after": policy("write")},
        {"path": "tags.old", "before": "\"x\""},
    ]);
    assert_eq!(
        preview(vec![claim(
            "orders",
            "NeedsApproval",
            ("s1", 1),
            attributes
        )])
        .full_text(),
        r#"store/orders in shop, stage db, package data
plan p1 (update): 1 to add, 0 to change, 1 to destroy
cause: a revision of the Composition
  -/+ replace  db.this
        engine: "pg" -> "my"  # forces replacement
        id: "1" -> (known after apply)
        policy:
              "b": 2,
              "c": 3,
          -   "d": "read"
          +   "d": "write"
            }
        tags.old: "x" -> null
"#
    );
}

#[test]
fn a_fleet_reads_as_a_few_groups_with_the_worst_first_and_says_what_it_lacks() {
    let of_kind = |count, result, shape| {
        (0..count).map(move |n| claim(&format!("c{n}"), result, shape, json!([])))
    };
    let claims = of_kind(30, "Automatic", ("mild", 0))
        .chain(of_kind(6, "NeedsApproval", ("bad", 1)))
        .chain(of_kind(4, "Automatic", ("worse", 2)))
        .chain(of_kind(2, "NotPlanned", ("", 0)));
    let review = Review {
        unreported: 170,
        ..preview(claims.collect())
    };
    let text = review.grouped_text();
    assert_eq!(
        text.lines()
            .filter(|line| !line.is_empty() && !line.starts_with(' '))
            .collect::<Vec<_>>(),
        [
            "Planned 40 of 212 claims: 40 plans with changes, in 3 shapes; 6 to approve.",
            "2 stages, not planned",
            "shape worse: 4 stages, applies without approval",
            "shape bad: 6 stages, needs approval",
            "shape mild: 30 stages, applies without approval",
        ]
    );
    assert_eq!(
        text.matches("approve with: claimform approve -A --preview id --shape ")
            .count(),
        1
    );
    assert_eq!(
        review.json()["groups"][2]["plans"][5]["claim"]["name"],
        "c5"
    );
}

#[test]
fn a_claims_text_stays_inside_a_code_block_and_cannot_drive_a_terminal() {
    let hostile = "```\n````` </details> @everyone\n/merge\n\u{1b}[2J\u{9b}\u{202e} [x](http://a)";
    let value = json!(hostile).to_string();
    let attributes = json!([{"path": hostile, "before": value, "after": "\"a\\nb\""}, {"path": "p", "after": value}]);
    let mut review = preview(vec![claim(
        "orders",
        "NeedsApproval",
        ("s1", 1),
        attributes,
    )]);
    review.notes.push("@everyone".to_owned());
    for text in [
        review.grouped_text(),
        review.markdown(),
        review.json().to_string(),
    ] {
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text}");
    }
    let (markdown, mut fence) = (review.markdown(), None);
    for line in markdown.lines() {
        match fence {
            None => {
                assert!(!line.contains('@') && !line.contains("http"), "{line}");
                fence = line.strip_suffix("text").filter(|it| it.starts_with("```"));
            }
            Some(open) if line.trim_start().starts_with(open) => {
                assert_eq!(line, open);
                fence = None;
            }
            Some(_) => assert!(line.starts_with(' '), "{line}"),
        }
    }
    assert_eq!((fence, markdown.matches("@everyone").count()), (None, 4));
}

#[test]
fn the_markdown_of_any_fleet_fits_one_comment() {
    let attributes: Value = (0..200)
        .map(|n| json!({"path": n.to_string(), "after": "`".repeat(900)}))
        .collect();
    let claims = (0..100).map(|n| {
        claim(
            "c",
            "NeedsApproval",
            (&format!("s{n}"), 1),
            attributes.clone(),
        )
    });
    let markdown = preview(claims.collect()).markdown();
    assert!(markdown.len() < 61_000, "{}", markdown.len());
    assert!(
        markdown.contains("no room here for 70 more groups") && markdown.contains("are left out")
    );
}
