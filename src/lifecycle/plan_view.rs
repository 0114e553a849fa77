//! A plan as `autoApprove`, the claim's status and an approver see it. None of them sees a value.

use serde::Serialize;
use serde_json::{Value, json};

use super::conditions::cut;
use super::mask::Mask;
use super::pass::Pass;
use crate::tofu::{Action, Plan, Step, Summary};

const MOST_RESOURCES_SHOWN: usize = 50;
const LONGEST_ADDRESS_SHOWN: usize = 200;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Create,
    Update,
    Drift,
    Remove,
}

impl Cause {
    pub fn of(removing: bool, inputs_were_applied: bool, plan: &Plan) -> Self {
        match &plan.summary {
            _ if removing => Self::Remove,
            _ if inputs_were_applied => Self::Drift,
            Ok(summary) if !summary.had_state => Self::Create,
            _ => Self::Update,
        }
    }
}

fn counts(summary: &Summary, cause: Cause) -> Value {
    json!({
        "cause": cause,
        "add": summary.count(Step::Create),
        "change": summary.count(Step::Update),
        "destroy": summary.count(Step::Delete),
        "forget": summary.count(Step::Forget),
    })
}

pub fn for_judging(summary: &Summary, cause: Cause) -> Value {
    let mut plan = counts(summary, cause);
    plan["resources"] = json!(summary.resources);
    plan
}

/// Only a plan that can be approved shows its id.
pub fn for_status(pass: &Pass, plan: &Plan, cause: Cause, approvable: bool) -> Value {
    let mut shown = match &plan.summary {
        Err(why) => json!({"cause": cause, "unreadable": why}),
        Ok(summary) => {
            // An address holds its `for_each` key, which can come from a sensitive input.
            let mask = Mask::for_claim(pass.observed);
            let resources = summary
                .resources
                .iter()
                .take(MOST_RESOURCES_SHOWN)
                .map(|resource| {
                    let address = cut(&mask.apply(&resource.address), LONGEST_ADDRESS_SHOWN);
                    json!({"address": address, "action": resource.action})
                });
            let mut shown = counts(summary, cause);
            shown["resources"] = resources.collect();
            if summary.resources.len() > MOST_RESOURCES_SHOWN {
                shown["omitted"] = (summary.resources.len() - MOST_RESOURCES_SHOWN).into();
            }
            shown
        }
    };
    if approvable {
        shown["id"] = plan.id.as_str().into();
    }
    shown
}

/// Such as "replaces 1 resource and adds 2".
pub fn effects(summary: &Summary) -> String {
    let verbs = [
        (Action::Delete, "destroys"),
        (Action::Replace, "replaces"),
        (Action::Forget, "forgets"),
        (Action::Update, "changes"),
        (Action::Create, "adds"),
        (Action::Import, "imports"),
        (Action::Move, "moves"),
    ];
    let mut parts: Vec<String> = Vec::new();
    for (action, verb) in verbs {
        let count = summary
            .resources
            .iter()
            .filter(|resource| resource.action == action)
            .count();
        match (count, parts.is_empty()) {
            (0, _) => {}
            (1, true) => parts.push(format!("{verb} 1 resource")),
            (_, true) => parts.push(format!("{verb} {count} resources")),
            (_, false) => parts.push(format!("{verb} {count}")),
        }
    }
    match parts.pop() {
        None => "changes only outputs".to_owned(),
        Some(only) if parts.is_empty() => only,
        Some(last) => format!("{} and {last}", parts.join(", ")),
    }
}

pub fn request_for_approval(pass: &Pass, plan: &Plan, why: Option<String>) -> String {
    let claim = pass.owner.identity.claim();
    let effects = plan
        .summary
        .as_ref()
        .map_or_else(|_| "has changes".to_owned(), effects);
    let why = why.map(|why| {
        format!(
            ", and {}",
            brief(&Mask::for_claim(pass.observed).apply(&why))
        )
    });
    format!(
        "plan {} {effects}{}; approve it with: claimform approve -n {} {}/{}",
        plan.id,
        why.unwrap_or_default(),
        claim.namespace,
        claim.kind.to_lowercase(),
        claim.name
    )
}

/// Leaves room in a message for the command that follows.
pub fn brief(text: &str) -> String {
    cut(text, 250)
}
