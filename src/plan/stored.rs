//! The parts of OpenTofu's JSON plan that describe one change.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// One of OpenTofu's actions on a resource. One that a later OpenTofu adds fails to parse, so its
/// plan waits for a person.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    NoOp,
    Read,
    /// Opens an ephemeral resource, which is not kept in the state.
    Open,
    Create,
    Update,
    Delete,
    Forget,
}

/// An item of `resource_changes` or `resource_drift`.
#[derive(Deserialize)]
pub struct StoredResource<C> {
    pub address: String,
    pub previous_address: Option<String>,
    pub mode: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub action_reason: Option<String>,
    pub change: C,
}

/// A change whose values are skipped.
#[derive(Deserialize)]
pub struct StoredActions {
    pub actions: Vec<Step>,
}

/// A change to a resource or an output. Each of the three marks mirrors its value, and is `true`
/// where that is sensitive or unknown.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct StoredValues {
    pub before: Value,
    pub after: Value,
    pub before_sensitive: Value,
    pub after_sensitive: Value,
    pub after_unknown: Value,
    /// Each path is a list of keys and indexes.
    pub replace_paths: Vec<Vec<Value>>,
}

/// A change to a resource.
#[derive(Deserialize)]
pub struct StoredChange {
    pub actions: Vec<Step>,
    pub importing: Option<IgnoredAny>,
    #[serde(flatten)]
    pub values: StoredValues,
}

/// Reads a list into `C` one item at a time, so that the whole list is never in memory.
pub fn one_by_one<'de, D, C, T>(deserializer: D) -> Result<C, D::Error>
where
    D: Deserializer<'de>,
    C: Default + Extend<T>,
    T: Deserialize<'de>,
{
    struct List<C, T>(C, PhantomData<T>);

    impl<'de, C: Extend<T>, T: Deserialize<'de>> Visitor<'de> for List<C, T> {
        type Value = C;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<C, A::Error> {
            while let Some(item) = items.next_element()? {
                self.0.extend([item]);
            }
            Ok(self.0)
        }
    }
    deserializer.deserialize_seq(List(C::default(), PhantomData))
}
