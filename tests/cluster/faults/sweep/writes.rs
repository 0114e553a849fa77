//! Names a write by what it does, so that the same write can be recognized in another lifecycle.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::faults::request::Request;
use crate::support::{condition, phases, report_of};

/// Matches what rightly differs between lifecycles: their names, and hashes, ids and times.
pub static ARBITRARY: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(?<time>\d{4}-\d\d-\d\dT[\d:.]+Z|\b\d{10}\b|# run \d+)",
        r"\blife\d{3}(-[a-z2-7]{10}\b)?",
        r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        r"\b[a-z2-7]{16}\b",
        // The hash of a stage's templates, in the annotation `claimform.dev/runs`.
        r#"origin\\":\\"[a-z2-7]{8}"#,
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).unwrap()
});

/// Returns a request's verb, resource and name, without the parts that differ between lifecycles.
pub fn object_of(request: &Request) -> String {
    let name = ARBITRARY.replace_all(&request.name, "*");
    format!("{} {} {name}", request.verb, request.resource)
}

/// Returns the same as `object_of`, followed by the main content of the write.
pub fn describe(request: &Request) -> String {
    let body = &request.body;
    let reason = |kind| text(&condition(body, kind)["reason"]);
    let detail = match &*request.resource {
        "stores/status" => format!("{}: {}", reason("Ready"), phases(body).join(", ")),
        "claimrecords/status" => phases(&json!({"status": body["status"]["claim"]})).join(", "),
        "compositions/status" => {
            let claims = &body["status"]["claims"];
            let (ready, total) = (text(&claims["ready"]), text(&claims["total"]));
            format!(
                "{}, {}, {ready}/{total}",
                reason("Ready"),
                reason("RolledOut")
            )
        }
        "events" => text(&body["reason"]),
        "terraforms" => match &report_of(body)["outcome"] {
            Value::Null if orders_an_apply(body) => "apply".to_owned(),
            Value::Null => text(&body["spec"]["approvePlan"]),
            Value::Object(outcome) => outcome.keys().cloned().collect(),
            outcome => text(outcome),
        },
        _ => String::new(),
    };
    format!("{} {detail}", object_of(request).trim_end())
        .trim_end()
        .to_owned()
}

/// Returns whether a write lets one of terraform-operator's tasks apply a plan.
pub fn orders_an_apply(body: &Value) -> bool {
    let order = body["metadata"]["annotations"]["claimform.dev/order"].as_str();
    order.is_some_and(|it| it.contains(r#""apply""#))
}

/// Returns whether a write is a status update or an Event. How many of those a phase has depends on
/// its speed.
pub fn reports_progress(write: &str) -> bool {
    [
        "update stores/status",
        "update claimrecords/status",
        "update compositions/status",
        "create events",
    ]
    .iter()
    .any(|it| write.starts_with(it))
}

/// Returns whether a write deletes a saved plan. That happens only if the controller sees the apply
/// before it ends.
pub fn deletes_a_plan(write: &str) -> bool {
    write.starts_with("delete secrets tfplan-")
}

/// Returns whether a write may not come again even if every recording has made it. A log is written
/// twice if the cache still has the Secret that it came from. A Composition's counts are written at a
/// bounded rate, so the same ones may be shown twice, and those in mid-rollout not at all. A task
/// skips a destroy only if it looks at its object before that is resumed. A history's entry takes a
/// second write only if its apply is slow.
pub fn depends_on_timing(write: &str) -> bool {
    let is_repeated = !write.ends_with(" #1");
    let is_count = write.starts_with("update compositions/status");
    deletes_a_plan(write)
        || write.contains(" skipped #")
        || write.starts_with("update claimhistories")
        || (write.starts_with("patch runlogs") && is_repeated)
        || (is_count && (is_repeated || write.contains("Progressing")))
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
