//! The Terraform code that a stage runs: one module of one package.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::api::{Module, ModulePackage, UsedProviders};
use crate::base::fault::Problem;
use crate::base::hcl_type::HclType;

/// The endings of the names of Terraform's variable files.
const VAR_FILE_SUFFIXES: [&str; 2] = [".tfvars", ".tfvars.json"];

/// The `ModulePackage` objects that a Composition may use, by name.
pub type Packages = BTreeMap<String, Arc<ModulePackage>>;

/// The module that a stage runs, and the package that holds it.
pub struct StageCode {
    pub package: Arc<ModulePackage>,
    /// The module's directory within the package, or `.` for the package's root.
    pub directory: String,
    /// The module's variables and outputs.
    pub module: Module,
    /// The type of each variable whose type could be parsed. Only Terraform checks the others.
    pub types: BTreeMap<String, HclType>,
}

impl StageCode {
    /// Returns the provider configurations that the module uses, or `None` if its package does not
    /// say.
    pub fn used_providers(&self) -> Option<&UsedProviders> {
        self.package.spec.module_providers.get(&self.directory)
    }

    /// Checks a rendered item of `varFiles`, and returns its path from the package's root.
    ///
    /// A `ModulePackage` that was written by hand may list no variable files. Any well-formed path
    /// is then accepted.
    pub fn var_file<'f>(&self, written: &'f Value) -> Result<&'f str, Problem> {
        let file = written
            .as_str()
            .unwrap_or_default()
            .trim_start_matches("./");
        let listed = &self.package.spec.var_files;
        let is_inside = file.split('/').all(|part| !["", ".", ".."].contains(&part));
        let is_var_file = VAR_FILE_SUFFIXES
            .iter()
            .any(|suffix| file.ends_with(suffix));
        if !is_inside || !is_var_file {
            Err(Problem::new(
                format!("{written} is not the path of a .tfvars file inside the package"),
                "give it from the package's root, such as `envs/prod.tfvars`",
            ))
        } else if listed.is_empty() || listed.contains_key(file) {
            Ok(file)
        } else {
            let cause = format!("the package has no file `{file}`");
            Err(Problem::unknown_name(cause, file, listed.keys()))
        }
    }

    /// Returns whether the variable file may set the variable. If `file` is `None` because it is
    /// not known yet, returns whether any of the package's variable files may.
    pub fn var_file_may_set(&self, file: Option<&str>, variable: &str) -> bool {
        let listed = &self.package.spec.var_files;
        listed.is_empty()
            || listed.iter().any(|(path, variables)| {
                file.is_none_or(|file| file == path) && variables.iter().any(|set| set == variable)
            })
    }
}

/// Returns the problem to report when a Composition names a package that does not exist.
pub fn missing_package(name: &str) -> Problem {
    Problem::new(
        format!("there is no ModulePackage `{name}`"),
        "supply the one that `claimform package push` prints, or correct the name",
    )
}
