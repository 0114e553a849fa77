//! Names a write by what it does, so that it is known again in another life.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::faults::request::Request;
use crate::support::{condition, phases};

/// What differs between lives by right: their names, and hashes, ids and times.
pub static ARBITRARY: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(?<time>\d{4}-\d\d-\d\dT[\d:.]+Z|\b\d{10}\b)",
        r"\blife\d{3}(-[a-z2-7]{10}\b)?",
        r"\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        r"\b[a-z2-7]{16}\b",
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).unwrap()
});

pub fn object_of(request: &Request) -> String {
    let name = ARBITRARY.replace_all(&request.name, "*");
    format!("{} {} {name}", request.verb, request.resource)
}

pub fn describe(request: &Request) -> String {
    let body = &request.body;
    let reason = |kind| text(&condition(body, kind)["reason"]);
    let detail = match &*request.resource {
        "stores/status" => format!("{}: {}", reason("Ready"), phases(body).join(", ")),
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
        "terraforms" => text(&body["spec"]["approvePlan"]),
        _ => String::new(),
    };
    format!("{} {detail}", object_of(request).trim_end())
        .trim_end()
        .to_owned()
}

/// How many of these a phase has depends on how fast it goes.
pub fn reports_progress(write: &str) -> bool {
    [
        "update stores/status",
        "update compositions/status",
        "create events",
    ]
    .iter()
    .any(|it| write.starts_with(it))
}

/// A saved plan is deleted only if its apply is seen before it ends.
pub fn deletes_a_plan(write: &str) -> bool {
    write.starts_with("delete secrets tfplan-")
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
