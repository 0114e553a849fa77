//! The provider configurations that a Composition gives to a stage's module.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::tree::Tree;

/// A stage's provider configurations, by `NAME` or `NAME.ALIAS`.
pub type Providers = BTreeMap<String, ProviderArguments>;

/// The arguments and nested blocks of one `provider` block, by name.
pub type ProviderArguments = BTreeMap<String, ProviderArgument>;

/// One argument or nested block of a `provider` block.
#[derive(Clone, Default)]
pub struct ProviderArgument {
    /// The Composition's value and then the stage's, as far as they set one.
    pub layers: Vec<Arc<Tree>>,
    /// Whether a secret can reach any part of it.
    pub sensitive: bool,
}

impl ProviderArgument {
    /// Returns its layers, lowest first.
    pub fn trees(&self) -> impl Iterator<Item = &Tree> {
        self.layers.iter().map(Arc::as_ref)
    }
}
