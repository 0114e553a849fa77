//! OpenTofu and the infrastructure. The module has one resource, which a new `size` replaces.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::design::Part;

/// Every secret value has this in it.
pub const SECRET: &str = "s3cret";

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// No two that were ever made share one.
    pub id: u64,
    pub vars: Value,
}

impl Resource {
    pub fn token(&self) -> String {
        format!("{SECRET}-token-{}", self.id)
    }

    pub fn part(&self) -> Part {
        self.vars["part"].as_str().unwrap().to_owned()
    }
}

#[derive(Clone)]
pub struct SavedPlan {
    pub serial: u64,
    pub before: Option<Resource>,
    /// The variables, or null for a destroy.
    pub after: Value,
    had_outputs: bool,
}

impl SavedPlan {
    pub fn actions(&self) -> &'static [&'static str] {
        match (&self.before, &self.after) {
            (None, Value::Null) if self.had_outputs => &["forget-outputs"],
            (None, Value::Null) => &["no-op"],
            (None, _) => &["create"],
            (Some(_), Value::Null) => &["delete"],
            (Some(before), after) if before.vars == *after => &["no-op"],
            (Some(before), after) if before.vars["size"] == after["size"] => &["update"],
            (Some(_), _) => &["delete", "create"],
        }
    }

    pub fn has_changes(&self) -> bool {
        self.actions() != ["no-op"]
    }

    /// As `tofu show -json` has it, secrets and all. Even the address holds one.
    pub fn json(&self) -> Value {
        let before = self.before.as_ref().map(|resource| &resource.vars);
        let change = json!({"actions": self.actions(), "before": before, "after": self.after});
        let address = format!("t.this[{}]", self.after["token"]);
        let resource =
            json!({"address": address, "mode": "managed", "type": "t", "change": change});
        let resources = (before.is_some() || !self.after.is_null()).then_some(resource);
        json!({
            "format_version": "1.2",
            "timestamp": self.serial,
            "resource_changes": Vec::from_iter(resources),
            "output_changes": {"id": {"before": self.had_outputs.then_some("an id")}},
        })
    }
}

#[derive(Clone, Default)]
pub struct State {
    pub resource: Option<Resource>,
    /// The resource that they came from. They outlast a replacement that fails half-way.
    pub outputs: Option<Resource>,
}

#[derive(Default)]
pub struct Cloud {
    /// By the name of the `Terraform` object.
    pub states: BTreeMap<String, State>,
    pub failing_plans: u8,
    pub failing_applies: u8,
    serial: u64,
}

/// An error that quotes every variable.
fn fail(left: &mut u8, vars: &Value) -> Result<(), String> {
    let fails = *left > 0;
    *left = left.saturating_sub(1);
    match fails {
        true => Err(format!("Error: the cloud refused {vars}")),
        false => Ok(()),
    }
}

impl Cloud {
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.states.values().flat_map(|state| &state.resource)
    }

    pub fn resource(&self, part: &str) -> Option<&Resource> {
        self.resources().find(|it| it.vars["part"] == part)
    }

    pub fn plan(&mut self, state: &str, vars: &Value, destroy: bool) -> Result<SavedPlan, String> {
        fail(&mut self.failing_plans, vars)?;
        self.serial += 1;
        let state = self.states.get(state).cloned().unwrap_or_default();
        Ok(SavedPlan {
            serial: self.serial,
            before: state.resource,
            after: if destroy { Value::Null } else { vars.clone() },
            had_outputs: state.outputs.is_some(),
        })
    }

    /// A replacement that fails has destroyed the old resource.
    pub fn apply(&mut self, state: &str, plan: &SavedPlan, vars: &Value) -> Result<(), String> {
        let state = self.states.entry(state.to_owned()).or_default();
        if state.resource != plan.before {
            return Err("Error: Saved plan is stale".to_owned());
        }
        if plan.actions() == ["delete", "create"] {
            state.resource = None;
        }
        fail(&mut self.failing_applies, vars)?;
        let id = state.resource.as_ref().map_or(plan.serial, |it| it.id);
        state.resource = (!plan.after.is_null()).then(|| Resource {
            id,
            vars: plan.after.clone(),
        });
        state.outputs.clone_from(&state.resource);
        Ok(())
    }
}
