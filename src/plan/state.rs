//! Finds the sensitive values of data sources, in the state that a plan starts from.

use serde::Deserialize;
use serde_json::Value;

use super::details::Secrets;
use super::stored::one_by_one;

/// A plan's `prior_state`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredState {
    pub values: StateValues,
}

/// The `values` of a state.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StateValues {
    pub root_module: StateModule,
}

/// What is kept of one module.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StateModule {
    #[serde(deserialize_with = "one_by_one::<_, _, StateResource>")]
    resources: Secrets,
    #[serde(deserialize_with = "one_by_one::<_, _, StateModule>")]
    child_modules: Secrets,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateResource {
    values: Value,
    sensitive_values: Value,
}

impl Extend<StateResource> for Secrets {
    fn extend<I: IntoIterator<Item = StateResource>>(&mut self, resources: I) {
        for resource in resources {
            self.add_marked(&resource.values, &resource.sensitive_values);
        }
    }
}

impl Extend<StateModule> for Secrets {
    fn extend<I: IntoIterator<Item = StateModule>>(&mut self, modules: I) {
        for module in modules {
            self.merge(module.resources);
            self.merge(module.child_modules);
        }
    }
}
