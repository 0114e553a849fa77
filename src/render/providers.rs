//! Renders a stage's `providers`, and writes them as files in Terraform's JSON syntax.
//!
//! In that syntax the provider's schema decides whether a map is a nested block or a value, so
//! claimform needs no schema. Each string there is a template, so text has to be escaped.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::evaluate::Evaluator;
use super::unresolved::Unresolved;
use crate::api::{JsonMap, PROVIDER_SOURCES_FILE, PROVIDERS_FILE, split_provider_address};
use crate::base::fault::Problem;
use crate::blueprint::{ProviderArgument, Stage, StageCode, Tree};
use crate::engine::{DesiredStage, File};
use crate::hcl;

/// The sensitive variable that carries the secrets in `providers`. They stay out of the file,
/// because OpenTofu quotes a file's lines in its errors.
pub const PROVIDER_SECRETS: &str = "claimform_provider_secrets";

/// The rendered arguments of each provider configuration, by `NAME` or `NAME.ALIAS`.
pub type RenderedProviders = BTreeMap<String, JsonMap>;

/// Renders each of the stage's provider configurations.
pub fn render_providers(
    evaluator: &Evaluator,
    stage: &Stage,
) -> Result<RenderedProviders, Unresolved> {
    let mut unresolved = Unresolved::default();
    let mut providers = RenderedProviders::new();
    for (address, arguments) in &stage.providers {
        let rendered = providers.entry(address.clone()).or_default();
        for (name, argument) in arguments {
            if let Some(Some(value)) = unresolved.record(render_argument(evaluator, argument)) {
                rendered.insert(name.clone(), value);
            }
        }
    }
    unresolved.into_result(providers)
}

/// Renders the layers of one argument and merges them. Returns `None` if the result is null.
pub fn render_argument(
    evaluator: &Evaluator,
    argument: &ProviderArgument,
) -> Result<Option<Value>, Unresolved> {
    let mut unresolved = Unresolved::default();
    let mut merged = Value::Null;
    for tree in argument.trees() {
        if let Some(value) = unresolved.record(present_value(evaluator, tree)) {
            merged = merge(merged, value);
        }
    }
    unresolved.into_result(Some(merged).filter(|value| !value.is_null()))
}

/// Evaluates a tree, and fails if any template in it gives an absent value. Without its region or
/// its role, a provider would silently use the runner's own.
fn present_value(evaluator: &Evaluator, tree: &Tree) -> Result<Value, Unresolved> {
    let mut unresolved = Unresolved::default();
    let mut part = |tree| unresolved.record(present_value(evaluator, tree));
    let value = match tree {
        Tree::List(items) => items.iter().filter_map(part).collect(),
        Tree::Map(fields) => fields
            .iter()
            .filter_map(|(key, field)| Some((key.clone(), part(field)?)))
            .collect(),
        Tree::Template(parsed) => evaluator.value(tree)?.ok_or_else(|| {
            let problem = Problem::new(
                "what this template reads is absent, so the provider would fall back on the \
                 runner's own settings",
                "set that value, or write `| default(none)` to leave the argument unset",
            );
            problem.at(&parsed.path)
        })?,
        _ => evaluator.value(tree)?.unwrap_or_default(),
    };
    unresolved.into_result(value)
}

/// Merges maps key by key, where null removes a key. Any other value replaces `base`.
fn merge(base: Value, over: Value) -> Value {
    let Value::Object(over) = over else {
        return over;
    };
    let mut merged = match base {
        Value::Object(fields) => fields,
        _ => JsonMap::new(),
    };
    for (key, value) in over {
        let value = merge(merged.remove(&key).unwrap_or_default(), value);
        if !value.is_null() {
            merged.insert(key, value);
        }
    }
    merged.into()
}

/// Adds the files and the sensitive variable that configure the providers. A stage that has no
/// `providers` gets nothing.
pub fn add_providers(
    desired: &mut DesiredStage,
    providers: &RenderedProviders,
    stage: &Stage,
    code: &StageCode,
) {
    let mut blocks = BTreeMap::<&str, Vec<JsonMap>>::new();
    let mut secrets = Vec::new();
    for (address, arguments) in providers {
        let (provider, alias) = split_provider_address(address);
        let mut block = JsonMap::new();
        block.extend(alias.map(|alias| ("alias".to_owned(), alias.into())));
        for (name, value) in arguments {
            let declared = stage.providers.get(address).and_then(|it| it.get(name));
            let written = if declared.is_some_and(|it| it.sensitive) {
                to_json_syntax(value, &mut |secret| {
                    secrets.push(secret.clone());
                    format!("${{var.{PROVIDER_SECRETS}[{}]}}", secrets.len() - 1).into()
                })
            } else {
                to_json_syntax(value, &mut |scalar| match scalar {
                    Value::String(text) => escape(text).into(),
                    other => other.clone(),
                })
            };
            block.insert(name.clone(), written);
        }
        blocks.entry(provider).or_default().push(block);
    }
    if blocks.is_empty() {
        return;
    }
    let mut add_file = |path: &str, content: Value| {
        let file = File {
            text: format!("{content:#}\n"),
            sensitive: false,
        };
        desired.files.insert(path.to_owned(), file);
    };
    // A `provider` block whose name the module does not declare would mean `hashicorp/NAME`.
    let used = code.used_providers().into_iter().flatten();
    let sources: JsonMap = used
        .filter(|(name, it)| it.indirect && blocks.contains_key(name.as_str()))
        .map(|(name, it)| (name.clone(), json!({"source": it.source})))
        .collect();
    if !sources.is_empty() {
        let content = json!({"terraform": {"required_providers": sources}});
        add_file(PROVIDER_SOURCES_FILE, content);
    }
    let mut content = json!({"provider": blocks});
    if !secrets.is_empty() {
        content["variable"] = json!({PROVIDER_SECRETS: {"sensitive": true}});
        let name = PROVIDER_SECRETS.to_owned();
        desired.sensitive_vars.insert(name, secrets.into());
    }
    add_file(PROVIDERS_FILE, content);
}

/// Returns the value with its keys escaped, and each scalar replaced by what `scalar` returns.
fn to_json_syntax(value: &Value, scalar: &mut impl FnMut(&Value) -> Value) -> Value {
    match value {
        Value::Null => Value::Null,
        Value::Array(items) => items.iter().map(|it| to_json_syntax(it, scalar)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (escape_key(key), to_json_syntax(field, scalar)))
            .collect(),
        other => scalar(other),
    }
}

/// Returns a template that gives exactly this text. Doubling `$` and `%` is not enough, because
/// outside quotes HCL also drops a byte order mark, and misreads what follows a carriage return.
fn escape(text: &str) -> String {
    if text.contains(['$', '%', '\r', '\u{feff}']) {
        interpolated(text)
    } else {
        text.to_owned()
    }
}

/// Escapes a key. In a block, `//` would be a comment and `dynamic` would generate blocks. As
/// interpolations they are still the same keys in a map, and are errors in a block.
fn escape_key(key: &str) -> String {
    match key {
        "//" | "dynamic" => interpolated(key),
        _ => escape(key),
    }
}

fn interpolated(text: &str) -> String {
    format!("${{{}}}", hcl::quote(text))
}
