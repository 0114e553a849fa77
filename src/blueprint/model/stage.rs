//! A compiled stage, which runs one Terraform module for each claim.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::gate::Gate;
use super::providers::{ProviderArgument, Providers};
use super::tree::{FieldDependencies, Fields, Node, Parsed, Tree};
use crate::api::{DeletionPolicy, Engine, JsonMap, Module};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::engine::{Mode, settings};
use crate::expr::Cel;

/// One entry of a Composition's `stages`, with what it inherits filled in.
#[expect(
    clippy::struct_excessive_bools,
    reason = "the flags are independent facts, not the states of one thing"
)]
pub struct Stage {
    /// The stage's current name.
    pub name: String,
    /// Its `renamedFrom`, or else its name. Its objects and its state are named after this, so
    /// that they survive a rename.
    pub first_name: String,
    /// The Composition's engine.
    pub engine: Engine,
    /// Whether it only plans, and never applies or destroys.
    pub observe_only: bool,
    /// Its own `autoApprove`, or else the Composition's.
    pub gate: Gate,
    /// Whether the stage sets `autoApprove` itself.
    pub has_own_gate: bool,
    /// Where it is in the Composition.
    pub path: FieldPath,
    /// The values of the module's variables.
    pub vars: Fields,
    /// The variables that are passed in a Secret: those that the module marks sensitive, and those
    /// that a secret can reach.
    pub sensitive_vars: BTreeSet<String>,
    /// The variables whose templates name a secret. Any other sensitive variable may hold no
    /// secret at all, for example if it reads a whole map that could contain one.
    pub vars_naming_secrets: BTreeSet<String>,
    /// The paths of the package's variable files that it uses.
    pub var_files: Vec<Tree>,
    /// The contents of the files that it writes beside the module, by path.
    pub files: Fields,
    /// The paths in `files` whose contents a secret can reach.
    pub sensitive_files: BTreeSet<String>,
    /// The Composition's `providers` that its module uses, with its own.
    pub providers: Providers,
    /// Whether a secret may reach the module without being marked sensitive: in a variable, in a
    /// file, or through an earlier stage's outputs. OpenTofu may print such a secret.
    pub exposes_secrets: bool,
    /// Whether its `forEach` reads the outputs of a stage that exposes secrets, so that a key may
    /// hold part of one.
    pub has_exposed_keys: bool,
    /// Its `forEach`, if it has one.
    pub each: Option<ForEach>,
    /// The condition under which it runs. It is evaluated for each key if it reads `item` or `key`,
    /// and otherwise once.
    pub when: Option<Parsed<Cel>>,
    /// The stages in its `dependsOn`.
    pub depends_on: BTreeSet<Node>,
    /// The engine's settings, lowest layer first.
    pub settings: Vec<Arc<SettingsLayer>>,
    /// Its own `deletionPolicy`, or else the Composition's.
    pub deletion_policy: Arc<PolicyTemplate>,
}

/// A stage's `forEach`, which runs the module once for each key.
pub struct ForEach {
    /// Where it is in the Composition.
    pub path: FieldPath,
    /// The list or map of items.
    pub items: Tree,
    /// The template that gives an item's key. Without it, a list's item is its own key, and a map's
    /// value has the map's key.
    pub key: Option<Tree>,
}

/// The engine's settings from one source: `--terraform-defaults`, the Composition's `terraform`,
/// or a stage's `terraform`.
pub struct SettingsLayer {
    /// Where the layer was written.
    pub path: FieldPath,
    /// The settings. This is always a [`Tree::Map`].
    pub fields: Tree,
}

/// A `deletionPolicy`, which may depend on the claim.
pub struct PolicyTemplate {
    /// Where it is in the Composition.
    pub path: FieldPath,
    pub template: Tree,
}

impl Stage {
    /// Returns what the engine should do with the stage's plans.
    pub fn mode(&self) -> Mode {
        if self.observe_only {
            Mode::PlanOnly
        } else if self.gate.always_approves() {
            Mode::AutoApply
        } else {
            Mode::Gated
        }
    }

    /// Returns a fault if claimform must read the stage's plans, and the engine saves none with
    /// the `merged` settings.
    pub fn backend_fault(&self, merged: &JsonMap) -> Option<Fault> {
        if self.mode() == Mode::AutoApply {
            return None;
        }
        let problem = settings::require_saved_plans(merged).err()?;
        Some(problem.at(&self.path))
    }

    /// Returns a fault if the policy may destroy, and the engine cannot destroy anything with the
    /// `merged` settings.
    pub fn policy_fault(&self, policy: DeletionPolicy, merged: &JsonMap) -> Option<Fault> {
        if policy == DeletionPolicy::Retain {
            return None;
        }
        let problem = settings::require_working_destroy(merged).err()?;
        Some(problem.at(&self.deletion_policy.path))
    }

    /// Returns the module's required variables for which `is_set` is false. Returns none if the
    /// settings can supply variables from elsewhere, because claimform does not read those sources.
    pub fn unset_variables<'m>(
        &self,
        module: &'m Module,
        is_set: impl Fn(&str) -> bool,
    ) -> Vec<&'m String> {
        if self.settings.iter().any(|layer| layer.can_set_variables()) {
            return Vec::new();
        }
        let variables = module.variables.iter();
        variables
            .filter(|(name, variable)| variable.required && !is_set(name))
            .map(|(name, _)| name)
            .collect()
    }

    /// Returns the variables that a secret can reach, but that the module does not mark sensitive.
    pub fn unmarked_vars<'s>(&'s self, module: &'s Module) -> impl Iterator<Item = &'s String> {
        self.sensitive_vars.iter().filter(|name| {
            let variable = module.variables.get(*name);
            variable.is_some_and(|variable| !variable.sensitive)
        })
    }

    /// Returns the values that can affect the stage's outputs: its `vars`, `files`, `providers` and
    /// `forEach`.
    pub fn inputs(&self) -> impl Iterator<Item = &Tree> {
        let values = self.vars.values().chain(self.files.values());
        values
            .chain(self.provider_trees())
            .chain(self.for_each_trees())
    }

    /// Returns each argument of each of its providers, with a name such as `aws.replica.region`.
    pub fn provider_arguments(&self) -> impl Iterator<Item = (String, &ProviderArgument)> {
        self.providers.iter().flat_map(|(address, arguments)| {
            let arguments = arguments.iter();
            arguments.map(move |(name, argument)| (format!("{address}.{name}"), argument))
        })
    }

    /// Returns every value in its `providers`.
    pub fn provider_trees(&self) -> impl Iterator<Item = &Tree> {
        let arguments = self.providers.values().flat_map(|it| it.values());
        arguments.flat_map(ProviderArgument::trees)
    }

    /// Returns the `items` and `key` of its `forEach`, as far as it has them.
    pub fn for_each_trees(&self) -> impl Iterator<Item = &Tree> {
        self.each
            .iter()
            .flat_map(|each| std::iter::once(&each.items).chain(&each.key))
    }

    /// Returns the settings of each layer, lowest first.
    pub fn settings_trees(&self) -> impl Iterator<Item = &Tree> {
        self.settings.iter().map(|layer| &layer.fields)
    }

    /// Returns the dependencies of its `when` and its `autoApprove`.
    pub fn condition_dependencies(&self) -> impl Iterator<Item = FieldDependencies<'_>> {
        let when = self.when.iter().map(Parsed::field_dependencies);
        when.chain(self.gate.dependencies())
    }

    /// Returns the dependencies of every expression in the stage.
    pub fn dependencies(&self) -> Vec<FieldDependencies<'_>> {
        self.inputs()
            .chain(&self.var_files)
            .chain(self.settings_trees())
            .chain([&self.deletion_policy.template])
            .flat_map(Tree::dependencies)
            .chain(self.condition_dependencies())
            .collect()
    }
}

impl SettingsLayer {
    /// Returns every top-level field with as much of its value as is known without a claim.
    ///
    /// Unlike [`Tree::constant_part`], this keeps a field whose value is a template, and each item
    /// of a top-level list. Null stands for such a value or item.
    pub fn known_fields(&self) -> JsonMap {
        let Tree::Map(fields) = &self.fields else {
            return JsonMap::new();
        };
        let known = |tree: &Tree| tree.constant_part().unwrap_or_default();
        let entries = fields.iter().map(|(name, tree)| match tree {
            Tree::List(items) => (name.clone(), items.iter().map(known).collect()),
            other => (name.clone(), known(other)),
        });
        entries.collect()
    }

    fn can_set_variables(&self) -> bool {
        let Tree::Map(fields) = &self.fields else {
            return false;
        };
        fields
            .keys()
            .any(|field| settings::can_set_variables(field))
    }
}

impl PolicyTemplate {
    /// Returns whether the policy can differ from one `forEach` key to the next.
    pub fn reads_item_or_key(&self) -> bool {
        let all = self.template.dependencies();
        all.iter()
            .any(|(_, dependencies)| dependencies.reads_item_or_key())
    }
}

/// Converts the rendered value of `deletionPolicy` to a policy. `rendered` is `None` if the
/// template gave no value.
pub fn parse_policy(rendered: Option<&Value>) -> Result<DeletionPolicy, Problem> {
    let policy = rendered.and_then(|it| it.as_str()?.trim().parse().ok());
    policy.ok_or_else(|| {
        Problem::new(
            format!(
                "it gives {}",
                rendered.map_or("nothing".into(), Value::to_string)
            ),
            "make it `Destroy`, `Approve` or `Retain`",
        )
    })
}

/// Returns the problem to report when the `items` of a `forEach` are not a list or a map.
pub fn not_a_collection() -> Problem {
    Problem::new(
        "it gives neither a list nor a map",
        "write a list, or exactly one `{{ … }}` that gives one",
    )
}

/// Returns the path of the Composition's stage with this index.
pub fn stage_path(index: usize) -> FieldPath {
    FieldPath::dotted("spec.stages").index(index)
}
