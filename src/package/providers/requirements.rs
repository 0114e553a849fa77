//! Finds the providers that a module needs, whether declared or implied, as OpenTofu does.

use std::collections::BTreeMap;

use crate::api::{UsedProvider, UsedProviders, split_provider_address};
use crate::package::calls::CallGraph;
use crate::package::outline::{Attribute, Block, Location, Outline};

/// The registry of a provider whose source names no host.
const DEFAULT_HOST: &str = "registry.opentofu.org";
/// The address of the provider that is part of OpenTofu, and so is never installed.
const BUILT_IN: &str = "terraform.io/builtin/terraform";

/// What a module and those that it calls require of one provider.
pub struct Requirement {
    /// The first place that uses the provider.
    pub location: Location,
    /// The version constraints, all of which must be met.
    pub constraints: Vec<String>,
}

/// Returns the requirements of the module in `root` and of all that it calls, by provider address.
pub fn requirements_of(graph: &CallGraph, root: &str) -> BTreeMap<String, Requirement> {
    let mut requirements = BTreeMap::new();
    for outline in graph.reached_from(root) {
        for found in provider_uses(outline) {
            let requirement = requirements
                .entry(found.address)
                .or_insert_with(|| Requirement {
                    location: found.location.clone(),
                    constraints: Vec::new(),
                });
            if let Some(constraint) = found
                .constraint
                .filter(|new| !requirement.constraints.contains(new))
            {
                requirement.constraints.push(constraint.clone());
            }
        }
    }
    requirements.remove(BUILT_IN);
    requirements
}

/// Returns the provider configurations that the module in `root` uses, itself or through the
/// modules that it calls.
pub fn configurations_of(graph: &CallGraph, root: &str) -> UsedProviders {
    let outlines = graph.reached_from(root);
    let Some((outline, called)) = outlines.split_first() else {
        return UsedProviders::new();
    };
    let mut used = UsedProviders::new();
    for found in provider_uses(outline) {
        let aliased = found
            .aliases
            .iter()
            .map(|it| format!("{}.{it}", found.name));
        for key in aliased.chain([found.name.to_owned()]) {
            used.entry(key).or_insert_with(|| found.provider(false));
        }
    }
    for block in outline.blocks("provider") {
        let key = match block.literal("alias") {
            Some(alias) => format!("{}.{alias}", block.label()),
            None => block.label().to_owned(),
        };
        used.entry(key).and_modify(|it| {
            it.configured |= !sets_nothing(block);
            it.empty_block |= sets_nothing(block);
        });
    }
    // A called module inherits a default configuration by the provider's source, not by its name.
    for found in called.iter().flat_map(|outline| provider_uses(outline)) {
        let provider = found.provider(true);
        if !used.values().any(|it| it.source == provider.source) {
            let name = found.name.to_owned();
            used.entry(name).or_insert_with(|| provider.clone());
        }
        if found.block.is_some_and(replaces_inherited_configuration) {
            for (key, it) in &mut used {
                it.configured |= it.source == provider.source && !key.contains('.');
            }
        }
    }
    used.retain(|_, it| it.source != BUILT_IN);
    used
}

/// Returns whether a `provider` block gives the provider no value, as `features {}` does not.
fn sets_nothing(block: &Block) -> bool {
    let mut names = block.attributes.iter().map(|it| it.name.as_str());
    let is_empty = |inner: &Block| inner.attributes.is_empty() && inner.blocks.is_empty();
    names.all(|name| ["alias", "version"].contains(&name)) && block.blocks.iter().all(is_empty)
}

/// Returns whether a called module's `provider` block stands in for its caller's default
/// configuration. A block with no arguments does not.
fn replaces_inherited_configuration(block: &Block) -> bool {
    let has_arguments = block.attributes.iter().any(|it| it.name != "version");
    block.attribute("alias").is_none() && (has_arguments || !block.blocks.is_empty())
}

/// One place where a module uses a provider.
struct Use<'o> {
    /// The module's name for the provider.
    name: &'o str,
    /// The provider's `HOST/NAMESPACE/TYPE`.
    address: String,
    location: &'o Location,
    constraint: Option<&'o String>,
    /// The aliases of the provider that this place names.
    aliases: Vec<&'o str>,
    /// The `provider` block, if this place is one.
    block: Option<&'o Block>,
}

impl Use<'_> {
    /// Describes the provider for a `ModulePackage`.
    fn provider(&self, indirect: bool) -> UsedProvider {
        let short = self.address.strip_prefix(&format!("{DEFAULT_HOST}/"));
        UsedProvider {
            source: short.unwrap_or(&self.address).to_owned(),
            indirect,
            ..UsedProvider::default()
        }
    }
}

/// Returns each use of a provider in one module: in `required_providers`, in a `provider` block, by
/// a resource or a data source, or in the `providers` of a module call.
fn provider_uses(outline: &Outline) -> Vec<Use<'_>> {
    let declared = outline.nested("terraform", "required_providers");
    let declared: BTreeMap<_, _> = declared
        .flat_map(|block| &block.attributes)
        .map(|entry| (entry.name.as_str(), entry))
        .collect();
    let use_of = |name, location| {
        let source = declared.get(name).and_then(|it| it.fields.get("source"));
        Use {
            name,
            address: full_address(source.map_or(name, String::as_str)),
            location,
            constraint: None,
            aliases: Vec::new(),
            block: None,
        }
    };
    let entries = declared.iter().map(|(name, entry)| Use {
        constraint: entry.fields.get("version").or(entry.text.as_ref()),
        aliases: aliases_in(Some(entry)),
        ..use_of(*name, &entry.location)
    });
    let configured = outline.blocks("provider").map(|block| Use {
        constraint: block.attribute("version").and_then(|it| it.text.as_ref()),
        aliases: block.literal("alias").into_iter().collect(),
        block: Some(block),
        ..use_of(block.label(), &block.location)
    });
    let users = outline
        .blocks("resource")
        .chain(outline.blocks("ephemeral"))
        .chain(outline.data_sources())
        .map(|block| Use {
            aliases: aliases_in(block.attribute("provider")),
            ..use_of(local_name(block), &block.location)
        });
    let calls = outline.blocks("module");
    let passed = calls
        .filter_map(|call| call.attribute("providers"))
        .flat_map(|passed| {
            // In JSON syntax, each address is a string.
            let addresses = passed.field_references.iter().chain(passed.fields.values());
            addresses.map(|address| {
                let (name, alias) = split_provider_address(address);
                Use {
                    aliases: alias.into_iter().collect(),
                    ..use_of(name, &passed.location)
                }
            })
        });
    entries
        .chain(configured)
        .chain(users)
        .chain(passed)
        .collect()
}

/// Returns the aliases in a resource's `provider`, or in the `configuration_aliases` of an entry of
/// `required_providers`.
fn aliases_in(attribute: Option<&Attribute>) -> Vec<&str> {
    let references = attribute.into_iter().flat_map(|it| &it.references);
    references
        .filter_map(|names| names.get(1).map(String::as_str))
        .collect()
}

/// Returns the module's name for the provider of a resource. That comes from its `provider`
/// attribute, or else from the start of its type, such as `aws` in `aws_vpc`.
fn local_name(resource: &Block) -> &str {
    let chosen = resource.attribute("provider").and_then(|provider| {
        let name = provider.references.first().and_then(|names| names.first());
        name.or(provider.text.as_ref())
    });
    let name = chosen.map_or(resource.label(), String::as_str);
    let separator = if chosen.is_some() { '.' } else { '_' };
    name.split(separator).next().unwrap_or(name)
}

/// Expands a provider's source, such as `aws` or `hashicorp/aws`, to `HOST/NAMESPACE/TYPE`.
pub fn full_address(source: &str) -> String {
    let source = source.to_lowercase();
    match source.matches('/').count() {
        0 if source == "terraform" => BUILT_IN.to_owned(),
        0 => format!("{DEFAULT_HOST}/hashicorp/{source}"),
        1 => format!("{DEFAULT_HOST}/{source}"),
        _ => source,
    }
}
