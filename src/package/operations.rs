//! The two operations on a package: pushing a directory, and inspecting an artifact.

use std::path::Path;

use super::calls::CallGraph;
use super::choices::Choices;
use super::directory::read_directory;
use super::findings::{Finding, Findings};
use super::listing::{apply_choices, unlisted_by_push};
use super::reference::Reference;
use super::registry::Registry;
use super::tree::FileTree;
use super::vet::RemoteSources;
use super::{archive, interface, omissions, providers, size, vendor, vet};
use crate::api::ModulePackageSpec;
use crate::engine::runner;

/// What a push adds to the directory's own files.
pub struct Bundle<'a> {
    /// `--include`: the patterns of files to push even if they are ignored.
    pub include: &'a [String],
    /// `--vendor`: whether to download remote modules and add them.
    pub remote_modules: bool,
    /// `--providers`: the mirror from which to add providers.
    pub providers_from: Option<&'a Path>,
}

/// Vets the files under `directory`, pushes them, and returns the `ModulePackage` for them.
///
/// Returns `None` if there is an error, which is then in `findings`. Nothing is sent to the
/// registry unless every check passes.
pub async fn push(
    directory: &Path,
    bundle: Bundle<'_>,
    choices: Choices,
    reference: &Reference,
    insecure: bool,
    findings: &mut Findings,
) -> Option<ModulePackageSpec> {
    let tree = read_directory(directory, bundle.include, findings);
    let mut tree = findings.record(tree)?;
    findings.record(apply_choices(&mut tree, choices))?;
    let mut graph = CallGraph::read(&tree, &mut findings.errors);
    // Check local sources before vendoring, so that `tofu get` reads nothing outside the package.
    vet::check_sources(&tree, &graph, RemoteSources::Allow, findings);
    if !bundle.remote_modules {
        vet::check_sources(&tree, &graph, RemoteSources::Refuse, findings);
    } else if findings.errors.is_empty() {
        let result = vendor::vendor_modules(&mut tree, findings);
        findings.record(result)?;
        graph = CallGraph::read(&tree, &mut findings.errors);
        vet::check_sources(&tree, &graph, RemoteSources::Refuse, findings);
    }
    if let Some(mirror) = bundle.providers_from {
        findings
            .warnings
            .extend(providers::mirror_inside_package(mirror, directory, &tree));
        let result = providers::bundle(&mut tree, &graph, mirror, findings);
        findings.record(result);
    }
    let spec = describe(&tree, &graph, bundle.providers_from.is_some(), findings)?;
    let layer = findings.record(archive::pack(tree))?;
    warn_of_sizes(reference, layer.len(), &spec, findings);
    let registry = Registry::new(reference, insecure);
    let digest = findings.record(registry.push(layer).await)?;
    Some(with_location(spec, reference, &registry, digest))
}

/// Pulls an artifact, vets it, and returns the `ModulePackage` for it. The description comes from
/// the artifact's own files, so nothing that its author says about them has to be trusted.
///
/// Returns `None` if there is an error, which is then in `findings`.
pub async fn inspect(
    choices: Choices,
    reference: &Reference,
    insecure: bool,
    findings: &mut Findings,
) -> Option<ModulePackageSpec> {
    let registry = Registry::new(reference, insecure);
    let (manifest, layer) = findings.record(registry.pull().await)?;
    let tree = archive::unpack(&layer, reference.to_string(), findings);
    let mut tree = findings.record(tree)?;
    for module in findings.record(apply_choices(&mut tree, choices))? {
        findings.warnings.push(unlisted_by_push(&tree, &module));
    }
    let graph = CallGraph::read(&tree, &mut findings.errors);
    vet::check_sources(&tree, &graph, RemoteSources::Refuse, findings);
    let spec = describe(&tree, &graph, false, findings)?;
    warn_of_sizes(reference, layer.len(), &spec, findings);
    Some(with_location(spec, reference, &registry, manifest.digest))
}

/// Runs the checks that both operations share, and returns the package's modules, variable files
/// and providers. Returns `None` if this or any earlier check found an error.
fn describe(
    tree: &FileTree,
    graph: &CallGraph,
    was_given_a_mirror: bool,
    findings: &mut Findings,
) -> Option<ModulePackageSpec> {
    let interface = match interface::read_interface(tree, &mut findings.warnings) {
        Ok(interface) => Some(interface),
        Err(errors) => {
            findings.errors.extend(errors);
            None
        }
    };
    omissions::report(tree, graph, findings);
    vet::warn_of_test_files(tree, graph, findings);
    vet::check_backends(tree, graph, findings);
    vet::check_reserved_files(tree, graph, findings);
    vet::warn_of_risky_blocks(tree, graph, findings);
    let providers = providers::bundled_versions(tree, graph, findings);
    // Bundled providers need no lock file, because the package's digest pins them.
    if providers.is_empty() && !was_given_a_mirror {
        providers::warn_of_unpinned(tree, graph, findings);
    }
    if !findings.errors.is_empty() {
        findings.dedup_errors();
        return None;
    }
    let interface = interface?;
    let used_by = |module: &String| (module.clone(), providers::configurations_of(graph, module));
    Some(ModulePackageSpec {
        module_providers: interface.modules.keys().map(used_by).collect(),
        modules: interface.modules,
        var_files: interface.var_files,
        providers,
        ..ModulePackageSpec::default()
    })
}

fn warn_of_sizes(
    reference: &Reference,
    layer_bytes: usize,
    spec: &ModulePackageSpec,
    findings: &mut Findings,
) {
    let problems = [
        runner::archive_warning(layer_bytes),
        size::object_warning(spec),
    ];
    for problem in problems.into_iter().flatten() {
        findings.warnings.push(Finding::new(reference, problem));
    }
}

/// Fills in the fields that say where to pull the artifact from.
fn with_location(
    spec: ModulePackageSpec,
    reference: &Reference,
    registry: &Registry,
    digest: String,
) -> ModulePackageSpec {
    ModulePackageSpec {
        url: reference.url(),
        digest,
        insecure: registry.is_plain_http(),
        ..spec
    }
}
