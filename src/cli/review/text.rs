//! Prints a review for a terminal.

use std::collections::BTreeSet;

use super::groups::{Group, Planned, Review};
use super::plan_text::plan_text;
use crate::api::PlanResult;

const MAX_MEMBERS_NAMED: usize = 20;

/// Returns a count with its noun, such as `2 plans`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl Group<'_> {
    /// Says what becomes of the group's plans.
    pub fn outcome(&self) -> &'static str {
        match self.result {
            PlanResult::NotPlanned => "not planned",
            PlanResult::Denied => "denied",
            PlanResult::NeedsApproval => "needs approval",
            PlanResult::Automatic => "applies without approval",
            PlanResult::Observed => "only observed",
            PlanResult::Retained => "removed and retained",
            PlanResult::NoChanges => "no changes",
        }
    }

    /// Returns the group's stages, one plan in full, and the command that approves them all.
    pub fn lines(&self, approve_command: Option<&str>) -> Vec<String> {
        let mut lines: Vec<_> = self
            .members
            .iter()
            .take(MAX_MEMBERS_NAMED)
            .map(Planned::name)
            .collect();
        if self.members.len() > MAX_MEMBERS_NAMED {
            lines.push(format!(
                "… and {} more",
                self.members.len() - MAX_MEMBERS_NAMED
            ));
        }
        let can_be_approved = self.example.plan().is_some_and(|it| it.id.is_some())
            && self.example.stage.message.is_none();
        if let Some((shape, approve_command)) =
            self.shape.zip(approve_command).filter(|_| can_be_approved)
        {
            lines.push(format!("approve with: {approve_command} --shape {shape}"));
        }
        match self.result {
            PlanResult::NoChanges | PlanResult::Retained => {}
            PlanResult::NotPlanned => lines.extend(
                self.example
                    .stage
                    .message
                    .as_ref()
                    .map(|why| format!("why: {why}")),
            ),
            _ => {
                lines.push(String::new());
                lines.extend(
                    (self.members.len() > 1)
                        .then(|| "The plans differ only in values. This is the first:".to_owned()),
                );
                lines.extend(plan_text(self.example));
            }
        }
        lines
    }
}

impl Review {
    /// Returns one sentence on the whole review.
    pub fn headline(&self) -> String {
        let (planned, all) = self.coverage();
        let waiting = self
            .stages()
            .filter(|it| it.stage.result == PlanResult::NeedsApproval)
            .count();
        let shapes: BTreeSet<_> = self.groups().iter().filter_map(|it| it.shape).collect();
        let changing = self.stages().filter(|it| it.plan().is_some()).count();
        let plans = format!(
            "{} with changes, in {}; {waiting} to approve",
            count(changing, "plan"),
            count(shapes.len(), "shape")
        );
        match all {
            _ if self.is_refused => "The preview was refused.".to_owned(),
            _ if self.previews.is_empty() => format!("{plans}."),
            0 => "The change gives no claim new inputs.".to_owned(),
            _ => format!("Planned {planned} of {}: {plans}.", count(all, "claim")),
        }
    }

    /// Returns the headline, the notes, and the plans in groups.
    pub fn grouped_text(&self) -> String {
        let mut lines = vec![self.headline()];
        lines.extend(self.notes.iter().cloned());
        lines.join("\n") + "\n" + &self.groups_text(Some(&self.approve_command))
    }

    /// Returns the plans in groups, each with the command that approves it if one is given.
    pub fn groups_text(&self, approve_command: Option<&str>) -> String {
        let mut lines = Vec::new();
        for group in self.groups() {
            let shape = group
                .shape
                .map(|it| format!("shape {it}: "))
                .unwrap_or_default();
            lines.push(String::new());
            lines.push(format!(
                "{shape}{}, {}",
                count(group.members.len(), "stage"),
                group.outcome()
            ));
            lines.extend(
                group
                    .lines(approve_command)
                    .iter()
                    .map(|it| format!("  {it}").trim_end().to_owned()),
            );
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }

    /// Returns every plan in full.
    pub fn full_text(&self) -> String {
        let plans = self.stages().map(|it| plan_text(it).join("\n") + "\n");
        plans.collect::<Vec<_>>().join("\n")
    }
}
