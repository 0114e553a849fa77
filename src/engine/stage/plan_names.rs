//! Names the Secrets in which a run saves its plan.

use serde_json::Value;

/// The key under which each of those Secrets holds its part of the compressed plan.
pub const PLAN_KEY: &str = "tfplan";

/// Returns the names of the Secrets that hold an object's binary plan and its JSON form.
pub fn plan_names(workspace: Option<&Value>, object: &str) -> [String; 2] {
    let binary = plan_name(workspace, object);
    let json = format!("{binary}.json");
    [binary, json]
}

/// Returns the name of the Secret that holds an object's binary plan, if that fits into one.
fn plan_name(workspace: Option<&Value>, object: &str) -> String {
    let workspace = workspace.and_then(Value::as_str);
    format!("tfplan-{}-{object}", workspace.unwrap_or("default"))
}

/// Returns the name of one part of a plan that does not fit into the Secret named `whole`.
pub fn part_name(whole: &str, number: usize) -> String {
    format!("{whole}-{number}")
}

/// Returns the names of the Secrets, one of which an object's saved plan cannot be applied without.
pub fn saved_plan_names(workspace: Option<&Value>, object: &str) -> [String; 2] {
    let whole = plan_name(workspace, object);
    let first_part = part_name(&whole, 0);
    [whole, first_part]
}
