//! Tries the Composition's rules on the plans that a test gives.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::case::{Case, in_spec};
use crate::api::{PlanCause, PlanResult};
use crate::base::fault::{Fault, Problem};
use crate::plan::{Details, Summary};
use crate::render::{PlanToJudge, Rendering, Verdict};
use crate::{manifest, plan};

/// Returns what becomes of each of the test's plans, by the name of its stage.
pub fn judge(case: &Case, rendering: &Rendering) -> Result<BTreeMap<String, Value>, Fault> {
    let (spec, mut results) = (&case.document.value["spec"], BTreeMap::new());
    for (name, given) in spec["plans"].as_object().into_iter().flatten() {
        let at = in_spec("plans").key(name);
        let running = || {
            rendering
                .stages
                .iter()
                .filter_map(|it| Some((it, it.desired()?)))
        };
        let Some((stage, desired)) =
            running().find(|(it, _)| it.name == *name && !it.stage.observe_only)
        else {
            let why = format!("the claim has no stage `{name}` that is rendered and applies plans");
            return Err(
                Problem::unknown_name(why, name, running().map(|(it, _)| &it.name)).at(&at),
            );
        };
        let (summary, details) = read(case, given).map_err(|problem| problem.at(&at))?;
        let usual = if summary.had_state {
            PlanCause::Update
        } else {
            PlanCause::Create
        };
        let plan = PlanToJudge {
            stage: name,
            object: &desired.name,
            summary: Ok(&summary),
            cause: PlanCause::deserialize(&spec["planCause"]).unwrap_or(usual),
            details: &|| Some(&details),
        };
        let (result, message) = match rendering.judge(Some(&stage.stage.gate), &plan) {
            _ if stage.stage.gate.always_approves() => (PlanResult::Automatic, None),
            Verdict::Apply => (PlanResult::Automatic, None),
            Verdict::Wait(warning) => (PlanResult::NeedsApproval, warning),
            Verdict::Deny(why) => (PlanResult::Denied, Some(why)),
        };
        let mut judged = json!({"result": result});
        if let Some(message) = message {
            judged["message"] = message.into();
        }
        results.insert(name.clone(), judged);
    }
    Ok(results)
}

/// Reads a plan that is written in the test, or in the file that it names.
fn read(case: &Case, given: &Value) -> Result<(Summary, Details), Problem> {
    const REMEDY: &str = "give what `tofu show -json PLAN` prints, or just its `resource_changes`";
    let mut plan = match given {
        Value::String(file) => {
            let test_file = case.document.locate(&in_spec("plans"), None).file;
            let path = Path::new(&test_file).with_file_name(file);
            let loaded = manifest::load_one(&path);
            loaded
                .map_err(|error| {
                    Problem::new(
                        error.to_string(),
                        "the path is from the test's own directory",
                    )
                })?
                .value
        }
        written => written.clone(),
    };
    if !plan["resource_changes"].is_array() && !plan["planned_values"].is_object() {
        return Err(Problem::new("it is not a plan", REMEDY));
    }
    plan["format_version"] = "1".into();
    plan::read(plan.to_string().as_bytes()).map_err(|error| {
        let text = error.to_string();
        Problem::new(
            format!(
                "it is not a plan: {}",
                text.split(" at line ").next().unwrap_or_default()
            ),
            REMEDY,
        )
    })
}
