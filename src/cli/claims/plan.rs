//! A plan's summary, as a claim's status gives it and as a person reads it.

use serde::Serialize;
use serde_json::Value;

use super::text::{Columns, items_of, text_of};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Plan {
    /// Present exactly when the plan can be approved. It is safe to paste into a shell.
    pub id: Option<String>,
    cause: Option<String>,
    add: Option<u64>,
    change: Option<u64>,
    destroy: Option<u64>,
    forget: Option<u64>,
    imports: Option<u64>,
    vanished: Option<u64>,
    resources: Vec<Resource>,
    omitted: u64,
    unreadable: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
struct Resource {
    address: String,
    action: String,
}

impl Plan {
    pub fn read(plan: &Value) -> Option<Self> {
        let resource = |resource: &Value| Resource {
            address: text_of(&resource["address"]).unwrap_or_else(|| "?".into()),
            action: text_of(&resource["action"]).unwrap_or_else(|| "?".into()),
        };
        plan.is_object().then(|| Self {
            id: plan["id"].as_str().filter(|id| is_id(id)).map(Into::into),
            cause: text_of(&plan["cause"]),
            add: plan["add"].as_u64(),
            change: plan["change"].as_u64(),
            destroy: plan["destroy"].as_u64(),
            forget: plan["forget"].as_u64(),
            imports: plan["imports"].as_u64(),
            vanished: plan["vanished"].as_u64(),
            resources: items_of(&plan["resources"]).map(resource).collect(),
            omitted: plan["omitted"].as_u64().unwrap_or_default(),
            unreadable: text_of(&plan["unreadable"]),
        })
    }

    /// A heading, and below it a line for each resource.
    pub fn lines(&self) -> Vec<String> {
        let mut heading = "plan".to_owned();
        heading.extend(self.id.iter().map(|id| format!(" {id}")));
        heading.extend(self.cause.iter().map(|cause| format!(" ({cause})")));
        let rows: Vec<_> = self.resources.iter().map(Resource::row).collect();
        let mut lines = vec![format!("{heading}: {}", self.counts())];
        lines.extend(Columns::align(&rows).iter().map(|row| format!("  {row}")));
        if self.omitted > 0 {
            lines.push(format!("  … and {} more, not listed", self.omitted));
        }
        lines
    }

    /// A count that is absent is never shown as zero.
    fn counts(&self) -> String {
        match (&self.unreadable, self.add, self.change, self.destroy) {
            (None, Some(add), Some(change), Some(destroy)) => {
                let mut counts = format!("{add} to add, {change} to change, {destroy} to destroy");
                for (count, what) in [
                    (self.forget, "to forget"),
                    (self.imports, "to import"),
                    (self.vanished, "deleted outside Terraform"),
                ] {
                    let count = count.filter(|count| *count > 0);
                    counts.extend(count.map(|count| format!(", {count} {what}")));
                }
                counts
            }
            (Some(why), ..) => format!("no summary, so it may destroy anything: {why}"),
            _ => "no summary, so it may destroy anything".to_owned(),
        }
    }
}

impl Resource {
    fn row(&self) -> Vec<String> {
        let sign = match self.action.as_str() {
            "create" => "+",
            "update" => "~",
            "replace" => "-/+",
            "delete" => "-",
            "forget" => ".",
            "import" => "<-",
            "move" => "->",
            _ => "?",
        };
        vec![format!("{sign:>3} {}", self.action), self.address.clone()]
    }
}

fn is_id(text: &str) -> bool {
    const LONGEST: usize = 64;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.len() <= LONGEST
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_plain)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_capped_list_says_how_much_it_leaves_out() {
        let plan = json!({
            "id": "p1", "cause": "remove", "add": 0, "change": 0, "destroy": 41, "forget": 1, "omitted": 40,
            "resources": [{"address": "a.b", "action": "delete"}, {"address": "c.d", "action": "forget"}],
        });
        assert_eq!(
            Plan::read(&plan).unwrap().lines(),
            [
                "plan p1 (remove): 0 to add, 0 to change, 41 to destroy, 1 to forget",
                "    - delete  a.b",
                "    . forget  c.d",
                "  … and 40 more, not listed",
            ]
        );
    }

    #[test]
    fn a_plan_with_no_counts_does_not_pass_for_harmless() {
        let lines = |plan| Plan::read(&plan).unwrap().lines();
        assert_eq!(
            lines(json!({"id": "p1", "unreadable": "it is too large"})),
            ["plan p1: no summary, so it may destroy anything: it is too large"]
        );
        assert_eq!(
            lines(json!({"add": 1, "change": 0, "destroy": "0"})),
            ["plan: no summary, so it may destroy anything"]
        );
    }

    #[test]
    fn an_id_that_a_shell_would_read_as_more_is_no_id() {
        for id in ["", "a; b", "$(a)", "--yes", "a\u{1b}", &"a".repeat(65)] {
            assert_eq!(Plan::read(&json!({"id": id})).unwrap().id, None, "{id}");
        }
    }
}
