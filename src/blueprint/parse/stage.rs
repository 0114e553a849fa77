//! Parses a stage, and the fields that a stage can inherit from its Composition.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::declarations::{ForEachNames, Scope};
use super::names::check_name;
use super::parser::Parser;
use super::providers::parse_stage_providers;
use crate::api;
use crate::api::Engine;
use crate::base::fault::{FieldPath, Problem};
use crate::blueprint::model::{
    DenyRule, Dependencies, Fields, ForEach, Gate, Node, PolicyTemplate, Providers, SettingsLayer,
    Stage, StageCode, Tree, not_a_collection, parse_policy,
};
use crate::engine::check_file_path;
use crate::expr::Read;

/// The `autoApprove` of a Composition that sets none.
const DEFAULT_AUTO_APPROVE: &str = "plan.destroy == 0 && plan.forget == 0";

/// What a stage takes from its Composition.
pub struct Inherited {
    pub engine: Engine,
    /// The layers of settings below the stage's own, lowest first.
    pub settings: Vec<Arc<SettingsLayer>>,
    /// The Composition's `providers`.
    pub providers: Providers,
    /// The policy of a stage that sets no `deletionPolicy`.
    pub deletion_policy: Arc<PolicyTemplate>,
    /// The gate of a stage that sets no `autoApprove`.
    pub gate: Gate,
}

/// Parses one stage. `code` is `None` if the stage's module was not found.
///
/// The fields that say where secrets flow are filled in later, by `check::trace_data_flow`.
pub fn parse_stage(
    parser: &mut Parser,
    stage: &api::Stage,
    path: FieldPath,
    code: Option<&StageCode>,
    inherited: &Inherited,
) -> Stage {
    parser.report(check_name(&stage.name), &path.key("name"));
    if let Some(first_name) = &stage.renamed_from {
        parser.report(check_name(first_name), &path.key("renamedFrom"));
    }
    check_observe_only(parser, stage, &path);
    // This comes first, because it declares `item` and `key` for the other fields.
    let each = stage
        .for_each
        .as_ref()
        .map(|each| parse_for_each(parser, each, path.key("forEach")));
    let mut settings = inherited.settings.clone();
    settings.push(Arc::new(
        parser.settings(&stage.terraform, path.key("terraform")),
    ));
    let variables = code.iter().flat_map(|code| &code.module.variables);
    let parsed = Stage {
        name: stage.name.clone(),
        first_name: stage.first_name().to_owned(),
        engine: inherited.engine,
        observe_only: stage.observe_only,
        has_own_gate: stage.auto_approve.is_some(),
        gate: match &stage.auto_approve {
            Some(own) => parse_gate(
                parser,
                Some(own),
                &path.key("autoApprove"),
                Arc::clone(&inherited.gate.deny),
            ),
            None => inherited.gate.clone(),
        },
        vars: parser.fields(&stage.vars, &path.key("vars"), Scope::Stage),
        sensitive_vars: variables
            .filter(|(_, variable)| variable.sensitive)
            .map(|(name, _)| name.clone())
            .collect(),
        var_files: parse_var_files(parser, &stage.var_files, &path.key("varFiles"), code),
        files: parse_files(parser, &stage.files, &path.key("files")),
        providers: parse_stage_providers(
            parser,
            &stage.name,
            &stage.providers,
            &path.key("providers"),
            code,
            &inherited.providers,
        ),
        vars_naming_secrets: BTreeSet::new(),
        sensitive_files: BTreeSet::new(),
        exposes_secrets: false,
        has_exposed_keys: false,
        each,
        when: stage
            .when
            .as_ref()
            .and_then(|when| parser.condition(when, &path.key("when"), Scope::Stage)),
        depends_on: parse_depends_on(parser, &stage.depends_on, &path.key("dependsOn")),
        settings,
        deletion_policy: match &stage.deletion_policy {
            Some(text) => parse_policy_template(parser, text, path.key("deletionPolicy")),
            None => Arc::clone(&inherited.deletion_policy),
        },
        path,
    };
    parser.declarations.for_each = None;
    parsed
}

/// Parses an `autoApprove`, or the default rule if `field` is `None`.
pub fn parse_gate(
    parser: &mut Parser,
    field: Option<&Value>,
    path: &FieldPath,
    deny: Arc<[DenyRule]>,
) -> Gate {
    let default = Value::from(DEFAULT_AUTO_APPROVE);
    Gate::new(
        parser.condition(field.unwrap_or(&default), path, Scope::Approval),
        deny,
    )
}

/// Parses the Composition's `deny` rules.
pub fn parse_deny(
    parser: &mut Parser,
    rules: &[api::DenyRule],
    path: &FieldPath,
) -> Arc<[DenyRule]> {
    let rules = rules.iter().enumerate().filter_map(|(index, rule)| {
        Some(DenyRule {
            when: parser.condition(&rule.when, &path.index(index).key("when"), Scope::Approval)?,
            message: rule.message.clone(),
        })
    });
    rules.collect()
}

/// Parses a `deletionPolicy`, and checks its value if that is constant.
pub fn parse_policy_template(
    parser: &mut Parser,
    text: &str,
    path: FieldPath,
) -> Arc<PolicyTemplate> {
    let template = parser.template(text, &path, Scope::Stage);
    if let Tree::Constant(value) = &template {
        parser.report(parse_policy(Some(value)), &path);
    }
    Arc::new(PolicyTemplate { path, template })
}

/// Reports the fields that have no meaning on an `observeOnly` stage.
fn check_observe_only(parser: &mut Parser, stage: &api::Stage, path: &FieldPath) {
    for (field, is_set) in [
        ("autoApprove", stage.auto_approve.is_some()),
        ("deletionPolicy", stage.deletion_policy.is_some()),
    ] {
        if is_set && stage.observe_only {
            let problem = Problem::new(
                "a stage that is `observeOnly` never applies or destroys",
                "remove this field",
            );
            parser.faults.push(problem.at(&path.key(field)));
        }
    }
}

/// Parses a `forEach`, and declares `item` and `key` in the parser for the rest of the stage.
fn parse_for_each(parser: &mut Parser, written: &api::ForEach, path: FieldPath) -> ForEach {
    let items = parser.tree(&written.items, &path.key("items"), Scope::Claim);
    let may_be_collection = match &items {
        Tree::Constant(_) => false,
        Tree::Template(parsed) => parsed.expression.is_whole_value(),
        _ => true,
    };
    if !may_be_collection {
        parser
            .faults
            .push(not_a_collection().at(&path.key("items")));
    }
    let of_items = Dependencies::of_tree(&items);
    parser.declarations.for_each = Some(ForEachNames {
        item_shape: items.item_shape(),
        claim_field: claim_field(&items),
        key: of_items.clone(),
        item: of_items,
    });
    let key = written
        .key
        .as_ref()
        .map(|key| parser.template(key, &path.key("key"), Scope::Claim));
    if let (Some(key), Some(names)) = (&key, &mut parser.declarations.for_each) {
        names.key = Dependencies::of_tree(key);
    }
    ForEach { path, items, key }
}

/// Returns the field of the claim that `items` reads, if the template is just that path with at
/// most an empty default. Any other filter could move free text into any field of an item.
fn claim_field(items: &Tree) -> Option<Read> {
    let Tree::Template(parsed) = items else {
        return None;
    };
    let read = parsed.expression.plain_read();
    read.filter(|read| read.root == "claim").cloned()
}

/// Parses `files`, and checks that each can be written beside the module.
fn parse_files(parser: &mut Parser, files: &BTreeMap<String, String>, path: &FieldPath) -> Fields {
    let mut parsed = Fields::new();
    for (file, text) in files {
        let path = path.key(file);
        parser.report(check_file_path(file), &path);
        let as_directory = format!("{file}/");
        if let Some(inner) = files.keys().find(|other| other.starts_with(&as_directory)) {
            let problem = Problem::new(
                format!("`{inner}` needs it to be a directory"),
                "rename one",
            );
            parser.faults.push(problem.at(&path));
        }
        parsed.insert(file.clone(), parser.template(text, &path, Scope::Stage));
    }
    parsed
}

/// Parses `varFiles`, and checks that the package has each file whose path is constant.
fn parse_var_files(
    parser: &mut Parser,
    files: &[String],
    path: &FieldPath,
    code: Option<&StageCode>,
) -> Vec<Tree> {
    let mut parsed = Vec::new();
    for (index, text) in files.iter().enumerate() {
        let path = path.index(index);
        let file = parser.template(text, &path, Scope::Stage);
        if let (Tree::Constant(file), Some(code)) = (&file, code) {
            parser.report(code.var_file(file), &path);
        }
        parsed.push(file);
    }
    parsed
}

/// Parses `dependsOn`, and checks that each stage in it exists.
fn parse_depends_on(parser: &mut Parser, names: &[String], path: &FieldPath) -> BTreeSet<Node> {
    for (index, name) in names.iter().enumerate() {
        let stages = &parser.declarations.stages;
        if !stages.contains_key(name.as_str()) {
            let problem =
                Problem::unknown_name(format!("there is no stage `{name}`"), name, stages.keys());
            parser.faults.push(problem.at(&path.index(index)));
        }
    }
    names.iter().cloned().map(Node::Stage).collect()
}
