//! Prints a review as JSON. `docs/plans.md` lists the fields.

use serde_json::{Value, json};

use super::groups::{Planned, Review};

impl Review {
    /// Returns the groups, the worst first, each with all its plans.
    pub fn json(&self) -> Value {
        let (planned, claims) = self.coverage();
        let groups = self.groups();
        let groups = groups.iter().map(|group| {
            json!({
                "result": group.result,
                "shape": group.shape,
                "plans": group.members.iter().map(of_plan).collect::<Value>(),
            })
        });
        json!({
            "previews": self.previews,
            "refused": self.is_refused,
            "claims": claims,
            "planned": planned,
            "notes": self.notes,
            "groups": groups.collect::<Value>(),
        })
    }
}

fn of_plan(Planned { claim, stage }: &Planned) -> Value {
    let mut plan = json!(stage);
    plan["claim"] = json!(claim.report.claim_ref);
    plan["claim"]["namespace"] = json!(claim.namespace);
    plan["revision"] = json!(claim.report.revision);
    plan
}
