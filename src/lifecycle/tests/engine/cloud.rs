//! OpenTofu and the infrastructure. Every module has one resource, which a new `size` replaces and
//! any other new variable updates.

use std::collections::BTreeMap;

use serde_json::{Value, json};

/// Every secret value contains this text, so that a test can search for leaks.
pub const SECRET: &str = "s3cret";
/// The start of the error of a plan or an apply that a test has asked to fail.
pub const REFUSED: &str = "Error: the cloud refused";

/// A resource, and the variables that it was last applied with.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    /// No two resources that were ever created have the same id.
    pub id: u64,
    pub vars: Value,
}

impl Resource {
    /// Returns the module's sensitive output.
    pub fn token(&self) -> String {
        format!("{SECRET}-token-{}", self.id)
    }

    /// Returns the variable `part`, by which the random test tells its resources apart.
    pub fn part(&self) -> String {
        self.vars["part"].as_str().unwrap().to_owned()
    }
}

/// A plan as OpenTofu saves it.
#[derive(Clone)]
pub struct SavedPlan {
    /// Each plan has a higher number than the one before.
    pub serial: u64,
    pub before: Option<Resource>,
    /// The variables, or null for a destroy.
    pub after: Value,
    /// The variables that it was planned with, even for a destroy.
    vars: Value,
    had_outputs: bool,
    perpetual_diff: bool,
    /// It was made with `-replace` for the resource.
    pub replaces: bool,
}

impl SavedPlan {
    /// Returns what the plan does to the resource, in OpenTofu's words.
    pub fn actions(&self) -> &'static [&'static str] {
        match (&self.before, &self.after) {
            (None, Value::Null) => &["no-op"],
            (None, _) => &["create"],
            (Some(_), Value::Null) => &["delete"],
            (Some(_), _) if self.replaces => &["delete", "create"],
            (Some(before), after) if before.vars == *after && !self.perpetual_diff => &["no-op"],
            (Some(before), after) if before.vars["size"] == after["size"] => &["update"],
            (Some(_), _) => &["delete", "create"],
        }
    }

    /// Returns whether the plan changes the resource or removes the outputs.
    pub fn has_changes(&self) -> bool {
        self.actions() != ["no-op"] || (self.after.is_null() && self.had_outputs)
    }

    /// Returns whether this is a destroy plan for an empty state, which tofu-controller does not store.
    pub fn has_nothing_to_destroy(&self) -> bool {
        self.after.is_null() && !self.has_changes()
    }

    /// Returns the plan as `tofu show -json` prints it, with its secrets. The address of a resource
    /// that has a `part` contains a secret too.
    pub fn json(&self) -> Value {
        let before = self.before.as_ref().map(|resource| &resource.vars);
        let mut resources = Vec::new();
        if before.is_some() || !self.after.is_null() {
            let address = if self.after["part"].is_string() {
                format!("t.this[{}]", self.after["token"])
            } else {
                "t.this".to_owned()
            };
            let change = json!({"actions": self.actions(), "before": before, "after": self.after});
            resources.push(
                json!({"address": address, "mode": "managed", "type": "t", "change": change}),
            );
        }
        json!({
            "format_version": "1.2",
            "resource_changes": resources,
            "output_changes": {"id": {"before": self.had_outputs.then_some("an id")}},
        })
    }
}

/// One Terraform state.
#[derive(Clone, Default)]
pub struct State {
    pub resource: Option<Resource>,
    /// The resource that the outputs came from. They outlast a replacement that fails half-way.
    pub outputs: Option<Resource>,
}

/// Every state, and the failures that a test has asked for.
#[derive(Clone, Default)]
pub struct Cloud {
    /// Each state, under the name of its `Terraform` object.
    pub states: BTreeMap<String, State>,
    /// How many of the next plans fail.
    pub failing_plans: u8,
    /// How many of the next applies fail.
    pub failing_applies: u8,
    /// Every plan updates the resource, even if no variable has changed.
    pub perpetual_diff: bool,
    serial: u64,
}

/// Fails if any failures are left, with an error that quotes every variable.
fn fail_if_asked(failures_left: &mut u8, vars: &Value) -> Result<(), String> {
    if *failures_left == 0 {
        return Ok(());
    }
    *failures_left -= 1;
    Err(format!("{REFUSED} {vars}"))
}

impl Cloud {
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.states.values().flat_map(|state| &state.resource)
    }

    /// Returns the resource whose variable `part` has this value.
    pub fn resource(&self, part: &str) -> Option<&Resource> {
        self.resources().find(|it| it.vars["part"] == part)
    }

    /// Returns the resource in this state.
    pub fn resource_in(&self, state: &str) -> Option<&Resource> {
        self.states.get(state)?.resource.as_ref()
    }

    /// Adds a state that someone else has applied with these variables.
    pub fn add_state(&mut self, state: &str, vars: &Value) {
        let plan = self.plan(state, vars, false).unwrap();
        self.apply(state, &plan, vars).unwrap();
    }

    pub fn plan(&mut self, state: &str, vars: &Value, destroy: bool) -> Result<SavedPlan, String> {
        fail_if_asked(&mut self.failing_plans, vars)?;
        self.serial += 1;
        let state = self.states.get(state).cloned().unwrap_or_default();
        Ok(SavedPlan {
            serial: self.serial,
            before: state.resource,
            after: if destroy { Value::Null } else { vars.clone() },
            vars: vars.clone(),
            had_outputs: state.outputs.is_some(),
            perpetual_diff: self.perpetual_diff,
            replaces: false,
        })
    }

    /// Applies a saved plan, unless a variable or the state has changed since it was made. A
    /// replacement that fails has already destroyed the old resource.
    pub fn apply(&mut self, state: &str, plan: &SavedPlan, vars: &Value) -> Result<(), String> {
        let mut given = vars.as_object().unwrap().iter();
        if given.any(|(name, value)| plan.vars[name] != *value) {
            return Err("Error: Mismatch between input and plan variable value".to_owned());
        }
        let state = self.states.entry(state.to_owned()).or_default();
        if state.resource != plan.before {
            return Err("Error: Saved plan is stale".to_owned());
        }
        if plan.actions() == ["delete", "create"] {
            state.resource = None;
        }
        fail_if_asked(&mut self.failing_applies, vars)?;
        let id = state.resource.as_ref().map_or(plan.serial, |it| it.id);
        state.resource = (!plan.after.is_null()).then(|| Resource {
            id,
            vars: plan.after.clone(),
        });
        state.outputs.clone_from(&state.resource);
        Ok(())
    }
}
