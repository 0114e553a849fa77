//! One stage of one claim, rendered.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::mode::Mode;
use super::owner::Owner;
use crate::api::{Engine, JsonMap, ModulePackage};
use crate::objects::{Key, Kind};

/// What a stage should run. It has no `Debug`, since it holds secrets.
#[derive(Clone)]
pub struct DesiredStage {
    pub owner: Owner,
    /// The stage's first name, with its key. This is its identity.
    pub stage: String,
    /// The same with its present name in the Composition.
    pub shown_stage: String,
    /// The mode that the Composition asks for.
    pub mode: Mode,
    /// The object was written by hand.
    pub adopted: bool,
    pub engine: Engine,
    /// The runner namespace.
    pub namespace: String,
    /// The name of its `Terraform` object.
    pub name: String,
    pub package: Arc<ModulePackage>,
    /// The name of its package's source. It stands for the package's name and digest even where the
    /// engine needs no such object.
    pub source: String,
    /// The module's path in the package.
    pub module: String,
    pub has_outputs: bool,
    /// Its settings, from the Composition's `terraform` fields.
    pub settings: JsonMap,
    pub plain_vars: JsonMap,
    pub sensitive_vars: JsonMap,
    /// Paths from the package's root. A later file overrides an earlier one.
    pub var_files: Vec<String>,
    /// The files to write, by their paths from the module.
    pub files: BTreeMap<String, File>,
}

/// A file that is written beside the module before each run.
#[derive(Clone, PartialEq)]
pub struct File {
    pub text: String,
    pub sensitive: bool,
}

impl DesiredStage {
    /// Returns the key of its `Terraform` object.
    pub fn key(&self) -> Key {
        Kind::Terraform(self.engine).key(&self.namespace, &self.name)
    }

    /// Returns the bytes of all that was rendered for it.
    pub fn size(&self) -> usize {
        let maps = [&self.settings, &self.plain_vars, &self.sensitive_vars];
        let values = maps.into_iter().flat_map(JsonMap::values);
        let files = self.files.values().map(|file| file.text.len());
        values.map(|it| it.to_string().len()).chain(files).sum()
    }
}
