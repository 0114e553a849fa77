//! Parses `providers`, and works out which of them each stage's module gets.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::code::CodeByStage;
use super::declarations::Scope;
use super::parser::Parser;
use crate::api::{CompositionSpec, JsonMap, UsedProviders, split_provider_address};
use crate::base::fault::{FieldPath, Problem};
use crate::blueprint::model::{ProviderArguments, Providers, StageCode};

/// The names in a `provider` block that OpenTofu acts on itself, or reserves.
#[rustfmt::skip]
const META_ARGUMENTS: [&str; 10] = [
    "alias", "version", "source", "for_each", "count", "depends_on", "dynamic", "lifecycle",
    "locals", "_",
];

/// Parses the Composition's own `providers`, and reports each that no stage's module uses.
pub fn parse_shared_providers(
    parser: &mut Parser,
    spec: &CompositionSpec,
    code_by_stage: &CodeByStage,
) -> Providers {
    let providers = parse_providers(parser, &spec.providers, &shared_path());
    let used_by = |stage: &str| code_by_stage.get(stage)?.used_providers();
    let modules: Option<Vec<_>> = spec.stages.iter().map(|it| used_by(&it.name)).collect();
    if let Some(modules) = modules {
        for address in providers.keys() {
            let used = check_used(address, &modules, "no stage's module uses");
            parser.report(used, &shared_path().key(address));
        }
    }
    providers
}

/// Parses the `providers` of the stage called `stage`, and returns them on top of those of the
/// `shared` ones that its module uses. If the package does not say which it uses, it gets them all.
pub fn parse_stage_providers(
    parser: &mut Parser,
    stage: &str,
    written: &JsonMap,
    path: &FieldPath,
    code: Option<&StageCode>,
    shared: &Providers,
) -> Providers {
    let own = parse_providers(parser, written, path);
    let mut providers = shared.clone();
    if let Some(used) = code.and_then(StageCode::used_providers) {
        providers.retain(|address, _| used.contains_key(split_provider_address(address).0));
        for address in own.keys() {
            let is_used = check_used(address, &[used], "the module does not use");
            parser.report(is_used, &path.key(address));
        }
        for (address, provider) in used {
            let place = if own.contains_key(address) {
                Some(path.key(address))
            } else {
                shared.get(address).map(|_| shared_path().key(address))
            };
            match place {
                Some(place) if provider.configured => {
                    parser.faults.push(has_own_block(stage, address).at(&place));
                }
                None if !provider.configured && !provider.empty_block && address.contains('.') => {
                    parser.warnings.push(missing_alias(address).at(path));
                }
                _ => {}
            }
        }
    }
    for (address, arguments) in own {
        let merged = providers.entry(address).or_default();
        for (name, argument) in arguments {
            let layers = &mut merged.entry(name).or_default().layers;
            layers.extend(argument.layers);
        }
    }
    providers
}

fn shared_path() -> FieldPath {
    FieldPath::dotted("spec.providers")
}

/// Parses one `providers` field. A configuration whose address is invalid is left out.
fn parse_providers(parser: &mut Parser, written: &JsonMap, path: &FieldPath) -> Providers {
    let mut providers = Providers::new();
    for (address, arguments) in written {
        let path = path.key(address);
        if parser.report(check_address(address), &path).is_some() {
            providers.insert(address.clone(), parse_arguments(parser, arguments, &path));
        }
    }
    providers
}

/// Parses the body of one `provider` block. Its names must be written out, so that no template can
/// add a meta-argument.
fn parse_arguments(parser: &mut Parser, written: &Value, path: &FieldPath) -> ProviderArguments {
    let mut arguments = ProviderArguments::new();
    let Value::Object(written) = written else {
        let remedy = match written {
            Value::Array(_) => "give each configuration its own key, such as `aws.replica`",
            _ => "write a map such as `{region: eu-west-1}`, or `{}` for none",
        };
        let problem = Problem::new("it is not a map of the provider's arguments", remedy);
        parser.faults.push(problem.at(path));
        return arguments;
    };
    for (name, value) in written {
        let path = path.key(name);
        parser.report(check_argument_name(name), &path);
        refuse_nulls(parser, value, &path);
        let tree = Arc::new(parser.tree(value, &path, Scope::Stage));
        arguments.entry(name.clone()).or_default().layers.push(tree);
    }
    arguments
}

/// Reports each null in a map. `kubectl apply` drops those, so a null that unsets an inherited
/// argument would work offline and not in a cluster.
fn refuse_nulls(parser: &mut Parser, value: &Value, path: &FieldPath) {
    match value {
        Value::Null => {
            let remedy = "give it a value, write `{}` for an empty block, or write \
                          \"{{ none }}\" to leave it unset";
            parser
                .faults
                .push(Problem::new("it is empty", remedy).at(path));
        }
        Value::Object(fields) => {
            for (key, field) in fields {
                refuse_nulls(parser, field, &path.key(key));
            }
        }
        _ => {}
    }
}

fn check_address(address: &str) -> Result<(), Problem> {
    let (name, alias) = split_provider_address(address);
    if is_identifier(name) && name == name.to_lowercase() && alias.is_none_or(is_identifier) {
        return Ok(());
    }
    Err(Problem::new(
        "it is not the name of a provider configuration",
        "write the name from the module's `required_providers`, such as `aws`, or `aws.replica` \
         for an alias",
    ))
}

fn check_argument_name(name: &str) -> Result<(), Problem> {
    if !is_identifier(name) {
        return Err(Problem::new(
            "it is not the name of an argument or a block",
            "write a name from the provider's documentation, such as `region`",
        ));
    }
    if !META_ARGUMENTS.contains(&name) {
        return Ok(());
    }
    let remedy = match name {
        "alias" => "put the alias in the provider's key, such as `aws.replica`",
        "version" | "source" => "leave it to the module's `required_providers` and lock file",
        "dynamic" => "write the blocks as a list, or as a template that gives one",
        "for_each" | "count" => "use the stage's `forEach`, and read `item` in its `providers`",
        _ => "remove it",
    };
    let cause =
        format!("`{name}` is part of Terraform's language, and `providers` holds only values");
    Err(Problem::new(cause, remedy))
}

fn is_identifier(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

/// Fails unless one of the modules uses the provider. Any alias of it is accepted, because a module
/// may pass one to another module without declaring it.
fn check_used(address: &str, modules: &[&UsedProviders], subject: &str) -> Result<(), Problem> {
    let (name, _) = split_provider_address(address);
    if modules.iter().any(|used| used.contains_key(name)) {
        return Ok(());
    }
    let cause = format!("{subject} a provider called `{name}`");
    let addresses = modules.iter().flat_map(|used| used.keys());
    let known: BTreeSet<_> = addresses.map(|it| split_provider_address(it).0).collect();
    if known.is_empty() {
        return Err(Problem::new(cause, "remove it"));
    }
    Err(Problem::unknown_name(cause, name, known))
}

fn has_own_block(stage: &str, address: &str) -> Problem {
    Problem::new(
        format!("the module of the stage `{stage}` has its own `provider` block for `{address}`"),
        "give that block its values through `vars`, and set `providers` only on the stages whose \
         modules have none",
    )
}

fn missing_alias(address: &str) -> Problem {
    Problem::new(
        format!("the module uses the provider configuration `{address}`, which nothing defines"),
        format!("add `{address}` here or to `spec.providers`"),
    )
}
