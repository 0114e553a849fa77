//! A compiled `autoApprove` and `deny`, which decide what becomes of a plan.

use std::sync::Arc;

use super::tree::{FieldDependencies, Parsed};
use crate::api::PlanCounts;
use crate::expr::{Cel, Step};

/// The `autoApprove` rule of a stage or a Composition, with the Composition's `deny` rules.
#[derive(Clone)]
pub struct Gate {
    /// It is `None` only if the rule did not parse, in which case no `Blueprint` is made.
    rule: Option<Arc<Parsed<Cel>>>,
    pub deny: Arc<[DenyRule]>,
}

/// An entry of `deny`.
pub struct DenyRule {
    pub when: Parsed<Cel>,
    pub message: String,
}

impl Gate {
    /// Makes a gate from its rule, or from `None` if the rule did not parse.
    pub fn new(rule: Option<Parsed<Cel>>, deny: Arc<[DenyRule]>) -> Self {
        Self {
            rule: rule.map(Arc::new),
            deny,
        }
    }

    /// Returns whether the rule is the literal `true`, and nothing can deny a plan. The engine then
    /// applies every plan by itself, and claimform does not read the plan first.
    pub fn always_approves(&self) -> bool {
        self.deny.is_empty()
            && self
                .rule()
                .is_some_and(|rule| rule.expression.is_always_true())
    }

    /// Returns whether the plan imports or re-creates resources while the rule does not read that
    /// count. Such a plan needs a person's approval, whatever the rule gives.
    /// It looks harmless to a rule whose author did not think of it.
    pub fn has_unchecked_changes(&self, counts: PlanCounts) -> bool {
        [("imports", counts.imports), ("vanished", counts.vanished)]
            .into_iter()
            .any(|(field, count)| count > 0 && !self.reads_plan_field(field))
    }

    /// Returns the rule. The gates of a compiled `Blueprint` always have one.
    pub fn rule(&self) -> Option<&Parsed<Cel>> {
        self.rule.as_deref()
    }

    /// Returns what the rules depend on.
    pub fn dependencies(&self) -> impl Iterator<Item = FieldDependencies<'_>> {
        let rules = self
            .rule()
            .into_iter()
            .chain(self.deny.iter().map(|it| &it.when));
        rules.map(Parsed::field_dependencies)
    }

    fn reads_plan_field(&self, field: &str) -> bool {
        let Some(rule) = self.rule() else {
            return false;
        };
        let step = Step::Key(field.to_owned());
        let mut reads = rule.expression.reads().iter();
        reads.any(|read| read.root == "plan" && read.steps.first() == Some(&step))
    }
}

impl Parsed<Cel> {
    /// Returns whether this rule may read `plan.changes`, which holds the plan's values.
    pub fn reads_changes(&self) -> bool {
        let mut reads = self.expression.reads().iter();
        reads.any(|read| match read.steps.first() {
            _ if read.root != "plan" => false,
            Some(Step::Key(field)) => field == "changes",
            Some(Step::Any) | None => true,
        })
    }
}
