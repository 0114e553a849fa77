//! Renders a stage's `providers`, and writes them as files in Terraform's JSON syntax.
//!
//! In that syntax the provider's schema decides whether a map is a nested block or a value, so
//! claimform needs no schema. Each string there is a template, so text has to be escaped.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::evaluate::Evaluator;
use super::provider_values::render_argument;
use super::unresolved::Unresolved;
use crate::api::{JsonMap, PROVIDER_OVERRIDES_FILE, PROVIDERS_FILE, split_provider_address};
use crate::blueprint::{Stage, StageCode};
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

/// Adds the files and the sensitive variable that configure the providers. A stage that has no
/// `providers` gets nothing.
pub fn add_providers(
    desired: &mut DesiredStage,
    providers: &RenderedProviders,
    stage: &Stage,
    code: &StageCode,
) {
    if providers.is_empty() {
        return;
    }
    let used = code.used_providers();
    let mut blocks = BTreeMap::<&str, Vec<JsonMap>>::new();
    let mut overrides = blocks.clone();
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
        // A second block of the same name and alias is allowed only in an override file.
        let has_a_block = used
            .and_then(|it| it.get(address))
            .is_some_and(|it| it.empty_block);
        let file = if has_a_block {
            &mut overrides
        } else {
            &mut blocks
        };
        file.entry(provider).or_default().push(block);
    }
    let mut add_file = |path: &str, mut content: JsonMap, blocks: BTreeMap<_, _>| {
        if !blocks.is_empty() {
            content.insert("provider".into(), json!(blocks));
        }
        if !content.is_empty() {
            let file = File {
                text: format!("{:#}\n", Value::from(content)),
                sensitive: false,
            };
            desired.files.insert(path.to_owned(), file);
        }
    };
    // A `provider` block whose name the module does not declare would mean `hashicorp/NAME`.
    let sources: JsonMap = (used.into_iter().flatten())
        .filter(|(name, it)| it.indirect && blocks.contains_key(name.as_str()))
        .map(|(name, it)| (name.clone(), json!({"source": it.source})))
        .collect();
    let mut content = JsonMap::new();
    if !sources.is_empty() {
        content.insert("terraform".into(), json!({"required_providers": sources}));
    }
    add_file(PROVIDER_OVERRIDES_FILE, content, overrides);

    let mut content = JsonMap::new();
    if !secrets.is_empty() {
        content.insert(
            "variable".into(),
            json!({PROVIDER_SECRETS: {"sensitive": true}}),
        );
        let name = PROVIDER_SECRETS.to_owned();
        desired.sensitive_vars.insert(name, secrets.into());
    }
    add_file(PROVIDERS_FILE, content, blocks);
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
