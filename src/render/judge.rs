//! Evaluates `deny` and `autoApprove` for one plan. The controller, previews and `claimform test`
//! all judge here.

use super::rendering::Rendering;
use crate::api::PlanCause;
use crate::base::identity::split_key;
use crate::blueprint::{Gate, Parsed};
use crate::expr::Cel;
use crate::plan::{Details, Summary};

/// What the Composition's rules say about a plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Apply,
    /// A person must approve it. The text says what they should know, beyond the plan itself.
    Wait(Option<String>),
    /// Nobody can approve it, for this reason.
    Deny(String),
}

/// A plan, and the stage that it is for.
pub struct PlanToJudge<'p> {
    /// The stage's current name, with its key.
    pub stage: &'p str,
    /// The name of the stage's object.
    pub object: &'p str,
    /// What the plan would do, or why that is not known.
    pub summary: Result<&'p Summary, &'p String>,
    pub cause: PlanCause,
    /// Returns the plan's values. It is called only for a rule that reads them.
    pub details: &'p dyn Fn() -> Option<&'p Details>,
}

impl Rendering<'_> {
    /// Judges a plan. Without a `gate`, only the `deny` rules are evaluated, and the plan waits.
    pub fn judge(&self, gate: Option<&Gate>, plan: &PlanToJudge) -> Verdict {
        for rule in self.blueprint.gate.deny.iter() {
            match self.evaluate_rule(&rule.when, plan) {
                Ok(false) => {}
                Ok(true) => return Verdict::Deny(rule.message.clone()),
                // Otherwise whoever can make a rule fail could get past it.
                Err(why) => {
                    let message = &rule.message;
                    return Verdict::Deny(format!(
                        "{message} (the rule cannot judge this plan: {why})"
                    ));
                }
            }
        }
        let unjudged = |why: &str| Verdict::Wait(Some(format!("it cannot be judged, as {why}")));
        if let Some(why) = plan.summary.ok().and_then(|summary| summary.unlisted) {
            return unjudged(why);
        }
        let Some((gate, rule)) = gate.and_then(|gate| Some((gate, gate.rule()?))) else {
            return Verdict::Wait(None);
        };
        let summary = match plan.summary {
            Ok(summary) => summary,
            Err(_) if gate.always_approves() => return Verdict::Apply,
            Err(why) => return unjudged(why),
        };
        if gate.has_unchecked_changes(summary.counts()) {
            return Verdict::Wait(None);
        }
        match self.evaluate_rule(rule, plan) {
            Ok(true) => Verdict::Apply,
            Ok(false) => Verdict::Wait(None),
            Err(why) => Verdict::Wait(Some(format!("it cannot be judged: {why}"))),
        }
    }

    fn evaluate_rule(&self, rule: &Parsed<Cel>, plan: &PlanToJudge) -> Result<bool, String> {
        let summary = plan.summary.map_err(String::clone)?;
        let mut value = summary.for_rules(plan.cause);
        if rule.reads_changes() {
            let details = (plan.details)().ok_or("the plan's values cannot be read")?;
            value["changes"] = summary
                .changes_for_rules(details)
                .ok_or("the plan has too many changes to list in `plan.changes`")?;
        }
        let (stage, key) = split_key(plan.stage);
        let rendered = self.stages.iter().find(|it| it.name == plan.stage);
        let item = rendered.and_then(|rendered| rendered.item.clone());
        if (rule.dependencies.item && item.is_none()) || (rule.dependencies.key && key.is_none()) {
            return Err("`autoApprove` reads an item that has gone".to_owned());
        }
        let mut evaluator = self.evaluator.clone();
        evaluator.set_stage(stage, plan.object);
        evaluator.set_item(key.into(), item.unwrap_or_default());
        evaluator.set_plan(value);
        let path = &rule.path;
        evaluator
            .condition(rule)
            .map_err(|unresolved| match unresolved.faults.first() {
                // The error could quote a value, and goes into a status that viewers can read.
                Some(_) if rule.reads_changes() => format!(
                    "{path} fails on it, for example by reading a `before` or an `after` that is \
                 sensitive, unknown or of another type"
                ),
                Some(fault) => fault.to_string(),
                None => format!("{path} reads what is not known yet"),
            })
    }
}
