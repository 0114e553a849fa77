//! Reads one module of a package, and drafts a Composition whose claim API mirrors its variables.

use kube::ResourceExt;
use serde_json::Value;

use super::draft::{Draft, Naming, RESERVED_STATUS, Source, Var};
use super::field::Field;
use super::names::{UniqueNames, kind_for, secret_keys};
use super::providers::draft_providers;
use super::yaml::Map;
use super::{openapi, sample, shorthand};
use crate::api::{Module, ModulePackage, Variable};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::base::hcl_type::HclType;

/// The claim's API group, unless the user chooses one.
const DEFAULT_GROUP: &str = "platform.example.com";

/// The variables and outputs of the module for which a Composition is generated.
pub struct Interface<'p> {
    pub package: &'p ModulePackage,
    /// The module's directory in the package.
    pub directory: &'p str,
    pub module: &'p Module,
    /// The module's variables, with the required ones first.
    pub inputs: Vec<Input<'p>>,
}

/// One variable of the module, with its parsed type.
pub struct Input<'p> {
    pub name: &'p str,
    pub variable: &'p Variable,
    pub type_: HclType,
    /// Whether a claim may set it.
    pub is_open: bool,
}

impl<'p> Interface<'p> {
    /// Finds the module in `directory`, and parses the types of its variables. With no `directory`,
    /// it takes the package's only module, or else its root module.
    pub fn of(package: &'p ModulePackage, directory: Option<&str>) -> Result<Self, Vec<Fault>> {
        let modules = &package.spec.modules;
        let path = FieldPath::dotted("spec.modules");
        let wanted = match directory.map(|path| path.trim_end_matches('/')) {
            Some(path) => modules.get_key_value(path.strip_prefix("./").unwrap_or(path)),
            None if modules.len() == 1 => modules.first_key_value(),
            None => modules.get_key_value("."),
        };
        let Some((directory, module)) = wanted else {
            let cause = match directory {
                Some(path) => format!("the package has no module `{path}`"),
                None => "the package has no root module, so `--module` must name one".to_owned(),
            };
            let problem = Problem::unknown_name(cause, directory.unwrap_or(""), modules.keys());
            return Err(vec![problem.at(&path)]);
        };
        let (mut inputs, mut faults) = (Vec::new(), Vec::new());
        for (name, variable) in &module.variables {
            let path = path.key(directory).key("variables").key(name).key("type");
            match HclType::of_variable(variable.type_.as_deref()) {
                Ok(type_) => inputs.push(Input {
                    name,
                    variable,
                    type_,
                    is_open: true,
                }),
                Err(problem) => faults.push(problem.at(&path)),
            }
        }
        inputs.sort_by_key(|input| !input.variable.required);
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Self {
            package,
            directory,
            module,
            inputs,
        })
    }

    /// Lets a claim set only the variables with these names. Fails with a problem for each name
    /// that is not a variable's.
    pub fn open_only(&mut self, names: &[String]) -> Result<(), Vec<Problem>> {
        let variables = &self.module.variables;
        let unknown = names.iter().filter(|name| !variables.contains_key(*name));
        let problem = |name: &String| {
            let cause = format!("the module has no variable `{name}`");
            Problem::unknown_name(cause, name, variables.keys())
        };
        let problems: Vec<_> = unknown.map(problem).collect();
        if !problems.is_empty() {
            return Err(problems);
        }
        for input in &mut self.inputs {
            input.is_open = names.iter().any(|name| name == input.name);
        }
        Ok(())
    }

    /// Adds the module's providers to the draft, if the package lists them.
    pub fn add_providers(&self, draft: &mut Draft) {
        if let Some(used) = self.package.spec.module_providers.get(self.directory) {
            draft_providers(used, draft);
        }
    }

    /// Returns the names of the outputs that are not sensitive.
    pub fn public_outputs(&self) -> impl Iterator<Item = &'p str> {
        let outputs = self.module.outputs.iter();
        outputs
            .filter(|(_, output)| !output.sensitive)
            .map(|(name, _)| name.as_str())
    }

    /// Returns the names of the sensitive outputs.
    pub fn sensitive_outputs(&self) -> impl Iterator<Item = &'p str> {
        let outputs = self.module.outputs.iter();
        outputs
            .filter(|(_, output)| output.sensitive)
            .map(|(name, _)| name.as_str())
    }

    /// Drafts a Composition for the module.
    ///
    /// Each open variable becomes a field of the claim, or a key of a Secret if it is sensitive.
    /// Any other that is required gets a placeholder. Each output becomes a field of the status, or
    /// a key of the connection Secret if it is sensitive.
    pub fn draft(&self, naming: &Naming) -> Draft {
        let (secret, plain): (Vec<_>, Vec<_>) = self
            .inputs
            .iter()
            .filter(|input| input.is_open)
            .partition(|input| input.variable.sensitive);
        let mut field_names = UniqueNames::avoiding(&[]);
        let variable_names: Vec<_> = plain.iter().map(|input| input.name).collect();
        let (mut fields, mut vars) = (Vec::new(), Vec::new());
        for (input, (_, name)) in plain
            .iter()
            .zip(field_names.take_camel_case(&variable_names, ""))
        {
            vars.push(input.var(Source::Field(vec![name.clone()])));
            fields.push(Field::of_variable(name, input.variable, &input.type_));
        }
        let secret = secret_vars(&secret);
        let inputs_field =
            (!secret.is_empty()).then(|| field_names.take("secretName", "inputsSecretName"));
        fields.extend(inputs_field.clone().map(|name| secret_field(name, &secret)));
        fields.sort_by_key(|field| !field.required);
        vars.extend(secret);

        let required = fields.iter().filter(|field| field.required);
        let samples = required.map(|field| (field.name.clone(), sample::of_type(&field.type_)));
        let outputs: Vec<_> = self.public_outputs().collect();
        let status = UniqueNames::avoiding(&RESERVED_STATUS).take_camel_case(&outputs, "Output");
        let status = status
            .into_iter()
            .map(|(output, field)| (vec![field], output.to_owned()));
        let named_after = match self.directory {
            "." => &self.package.spec.url,
            directory => directory,
        };
        let mut draft = Draft {
            api_version: format!(
                "{}/v1alpha1",
                naming.group.as_deref().unwrap_or(DEFAULT_GROUP)
            ),
            kind: naming.kind.clone().unwrap_or_else(|| kind_for(named_after)),
            api: shorthand::schema(&fields).unwrap_or_else(|| {
                Map::default().with_comment(
                    "A field takes any value, which the shorter `schema` cannot say.",
                    "openAPIV3Schema",
                    openapi::to_yaml(&openapi::of_fields(&fields)),
                )
            }),
            samples: samples.collect(),
            package: self.package.name_any(),
            module: self.directory.to_owned(),
            vars,
            inputs_field,
            status: status.collect(),
            connection: secret_keys(self.sensitive_outputs()),
            ..Draft::default()
        };
        for input in &self.inputs {
            if input.variable.required && !input.is_open {
                input.add_placeholder(&mut draft);
            }
        }
        self.add_providers(&mut draft);
        draft
    }
}

impl Input<'_> {
    /// Returns the stage's variable that sets this input from `source`.
    pub fn var(&self, source: Source) -> Var {
        Var {
            name: self.name.to_owned(),
            required: self.variable.required,
            source,
        }
    }

    /// Sets this required input to a value that the user must replace, and adds a note about it.
    pub fn add_placeholder(&self, draft: &mut Draft) {
        // A string often names a resource, so make it differ from one claim to the next.
        let placeholder = match sample::of_type(&self.type_) {
            Value::String(word) => format!("{word}-{{{{ id }}}}").into(),
            other => other,
        };
        draft.vars.push(self.var(Source::Placeholder(placeholder)));
        let name = self.name;
        let how = if self.variable.sensitive {
            " with a value from a Secret in `reads`, as it is sensitive"
        } else {
            ""
        };
        draft.notes.push(format!(
            "the required variable `{name}` has no field; replace its placeholder in `vars`{how}"
        ));
    }
}

/// Returns variables that take each of `inputs` from the Secret of sensitive variables.
pub fn secret_vars(inputs: &[&Input]) -> Vec<Var> {
    let keys = secret_keys(inputs.iter().map(|input| input.name));
    let mut vars = Vec::new();
    for (input, (key, _)) in inputs.iter().zip(keys) {
        let sample = sample::of_type(&input.type_);
        vars.push(input.var(Source::Secret { key, sample }));
    }
    vars
}

/// Returns the claim's field that names the Secret of sensitive variables. Its description lists
/// the keys that the Secret needs.
fn secret_field(name: String, vars: &[Var]) -> Field {
    let keys = vars.iter().filter_map(|var| {
        let Source::Secret { key, sample } = &var.source else {
            return None;
        };
        let form = if sample.is_string() { "" } else { " as JSON" };
        let need = if var.required { "" } else { " (optional)" };
        Some(format!("{key}{form}{need}"))
    });
    Field {
        name,
        type_: HclType::String,
        required: vars.iter().any(|var| var.required),
        description: Some(format!(
            "A Secret in this namespace, labelled claimform.dev/readable=true, that holds {}.",
            keys.collect::<Vec<_>>().join(", ")
        )),
    }
}
