//! Prints a review as one comment on a pull request.
//!
//! All text from the cluster is inside code blocks, where Markdown, HTML, mentions and GitLab's quick
//! actions have no effect. Outside them are only our own words, numbers and ids.

use std::fmt::Write;

use super::groups::Review;
use super::text::count;
use crate::api::PlanResult;
use crate::cli::claims::plan_counts;
use crate::objects::cut;

/// GitHub takes 65,536 characters, and a CI job may add a few.
const MAX_BYTES: usize = 60_000;
const MAX_GROUPS: usize = 30;
const MAX_LINE_BYTES: usize = 500;
const MAX_NOTE_BYTES: usize = 4000;
/// What the tags around one group take, at most.
const FRAME_BYTES: usize = 1400;

impl Review {
    /// Returns the comment. Its first line lets a CI job find and replace its earlier one.
    pub fn markdown(&self) -> String {
        let mut text = format!(
            "<!-- claimform plan -->\n### claimform plan\n\n**{}**\n\n",
            self.headline()
        );
        if !self.notes.is_empty() {
            text += &code_block(&self.notes, MAX_NOTE_BYTES);
        }
        let all = self.groups();
        let groups = all.get(..MAX_GROUPS).unwrap_or(&all);
        if !groups.is_empty() {
            text += "| Result | Stages | Each plan | Shape |\n|---|---|---|---|\n";
        }
        for group in groups {
            let counts = group.example.plan().map(|it| {
                if it.unreadable.is_some() {
                    "unreadable".to_owned()
                } else {
                    plan_counts(it)
                }
            });
            let shape = group.shape.map(|it| {
                format!(
                    "`{:.20}`",
                    it.replace(|c: char| !c.is_ascii_alphanumeric(), "")
                )
            });
            let _ = writeln!(
                text,
                "| {} | {} | {} | {} |",
                group.outcome(),
                group.members.len(),
                counts.unwrap_or_default(),
                shape.unwrap_or_default()
            );
        }
        if all.len() > groups.len() {
            let _ = writeln!(
                text,
                "\nThere is no room here for {}.",
                count(all.len() - groups.len(), "more group")
            );
        }
        for (position, group) in groups.iter().enumerate() {
            // What one group does not use of its share is left to the next.
            let room = MAX_BYTES.saturating_sub(text.len()) / (groups.len() - position);
            let is_open = position == 0 && group.result != PlanResult::NoChanges;
            let _ = write!(
                text,
                "\n<details{}><summary>{}: {}</summary>\n\n{}</details>\n",
                if is_open { " open" } else { "" },
                count(group.members.len(), "stage"),
                group.outcome(),
                code_block(
                    &group.lines(Some(&self.approve_command)),
                    room.saturating_sub(FRAME_BYTES)
                )
            );
        }
        text
    }
}

/// Returns as many of the lines as fit in `room`, in a block that none of them can close.
fn code_block(lines: &[String], room: usize) -> String {
    let mut body = String::new();
    for (position, line) in lines.iter().enumerate() {
        let line = cut(line, MAX_LINE_BYTES);
        if body.len() + line.len() > room {
            let _ = writeln!(
                body,
                " … {} are left out; `claimform plan` shows them",
                count(lines.len() - position, "line")
            );
            break;
        }
        // The space keeps a line from starting with the `/` of a quick action.
        let _ = writeln!(body, " {line}");
    }
    let longest_run = body
        .split(|c| c != '`')
        .map(str::len)
        .max()
        .unwrap_or_default();
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}text\n{body}{fence}\n\n")
}
