//! Connects an XRD's fields to a module's variables and outputs, by their names.

use kube::ResourceExt;

use super::definition::{CROSSPLANE_FIELDS, Xrd};
use super::fields::{SchemaField, all_fields, find_field};
use super::notes::not_carried;
use super::types::{fits, is_always_present};
use crate::scaffold::draft::{Draft, RESERVED_STATUS, Source};
use crate::scaffold::module::{Input, Interface, secret_vars};
use crate::scaffold::names::{normalize, path_expression, secret_keys};

/// Makes the draft run the module, and fills in its variables, status and connection Secret. Adds a
/// note for everything that the user must connect by hand.
pub fn bind_to_module(xrd: &Xrd, interface: &Interface, draft: &mut Draft) {
    draft.package = interface.package.name_any();
    interface.directory.clone_into(&mut draft.module);
    bind_variables(xrd, interface, draft);
    bind_status(xrd, interface, draft);
    bind_connection(xrd, interface, draft);
    interface.add_providers(draft);
}

/// Sets each variable from the field that matches it. A required variable with no field comes from
/// a Secret if it is sensitive, and otherwise gets a placeholder.
fn bind_variables(xrd: &Xrd, interface: &Interface, draft: &mut Draft) {
    let fields = all_fields(xrd.schema_of("spec"), &CROSSPLANE_FIELDS);
    let names: Vec<_> = interface.inputs.iter().map(|input| input.name).collect();
    let mut from_secret = Vec::new();
    let mut used_fields = Vec::new();
    for input in &interface.inputs {
        let name = input.name;
        if let Some(field) = find_field(&fields, name, &names)
            && can_supply(xrd, field, input, &mut draft.notes)
        {
            draft
                .vars
                .push(input.var(Source::Field(field.keys.clone())));
            used_fields.push(&field.keys);
        } else if input.variable.required && input.variable.sensitive {
            from_secret.push(input);
            draft.notes.push(format!(
                "the sensitive variable `{name}` has no field, so each claim needs it in a Secret \
                 called NAME{}",
                draft.inputs_suffix()
            ));
        } else if input.variable.required {
            input.add_placeholder(draft);
        }
    }
    draft.vars.extend(secret_vars(&from_secret));
    for field in fields.iter().filter(|field| field.is_leaf()) {
        if !used_fields.iter().any(|keys| field.keys.starts_with(keys)) {
            let field = path_expression("spec", &field.keys);
            draft
                .notes
                .push(format!("`{field}` reaches no variable; use it in `vars`"));
        }
    }
}

/// Returns whether the field's type fits the variable. Adds a note if it does not, or if using the
/// field needs the user's attention.
fn can_supply(xrd: &Xrd, field: &SchemaField, input: &Input, notes: &mut Vec<String>) -> bool {
    let (path, name) = (path_expression("spec", &field.keys), input.name);
    if !fits(field.schema, &input.type_) {
        notes.push(format!(
            "`{path}` is named like `{name}`, but is not of its type"
        ));
        return false;
    }
    if input.variable.sensitive {
        notes.push(format!(
            "`{path}` gives the sensitive variable `{name}`, and whoever reads the claim sees it; \
             take it from a Secret with `reads`"
        ));
    }
    if input.variable.required && !is_always_present(xrd.schema_of("spec"), &field.keys) {
        notes.push(format!(
            "`{path}` is optional, but the module requires `{name}`; give it a default"
        ));
    }
    true
}

/// Sets each field of the XRD's `status` from the output that matches it, unless that is sensitive.
fn bind_status(xrd: &Xrd, interface: &Interface, draft: &mut Draft) {
    let fields = all_fields(xrd.schema_of("status"), &RESERVED_STATUS);
    let outputs: Vec<_> = interface.public_outputs().collect();
    let matches: Vec<_> = outputs
        .iter()
        .filter_map(|output| Some((&find_field(&fields, output, &outputs)?.keys, *output)))
        .collect();
    for field in &fields {
        if draft
            .status
            .iter()
            .any(|(parent, _)| field.keys.starts_with(parent))
        {
            continue;
        }
        if let Some((_, output)) = matches.iter().find(|(keys, _)| **keys == field.keys) {
            draft
                .status
                .push((field.keys.clone(), (*output).to_owned()));
        } else if field.is_leaf() {
            let what = format!("`{}`", path_expression("status", &field.keys));
            let why = if interface
                .sensitive_outputs()
                .any(|name| field.has_last_key(name))
            {
                "its output is sensitive"
            } else {
                "no output has its name"
            };
            draft.notes.push(not_carried(&what, why));
        }
    }
}

/// Sets each of the XRD's `connectionSecretKeys` from the output that matches it. If the XRD lists
/// no keys, the Secret gets every sensitive output.
fn bind_connection(xrd: &Xrd, interface: &Interface, draft: &mut Draft) {
    if xrd.connection_keys().is_empty() {
        draft.connection = secret_keys(interface.sensitive_outputs());
    }
    let outputs = &interface.module.outputs;
    for key in xrd.connection_keys() {
        if draft.has_connection_key(key) {
            continue;
        }
        let exact = outputs.keys().find(|name| *name == key);
        let output = exact.or_else(|| {
            outputs
                .keys()
                .find(|name| normalize(name) == normalize(key))
        });
        if let Some(output) = output {
            draft.connection.push((key.clone(), output.clone()));
        } else {
            let what = format!("the connection Secret's key `{key}`");
            draft
                .notes
                .push(not_carried(&what, "no output has its name"));
        }
    }
}
