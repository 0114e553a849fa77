//! Checks a package's code for what its digest does not pin, and for what a plan does not show.

use std::collections::BTreeSet;

use super::calls::{CallGraph, Source};
use super::findings::{Finding, Findings};
use super::module_files::{is_override, is_test_file};
use super::outline::{Block, Outline, Traversal};
use super::paths::{file_name, join, parent, split};
use super::tree::FileTree;
use crate::api::{PROVIDER_OVERRIDES_FILE, PROVIDERS_FILE};
use crate::base::fault::Problem;
use crate::engine::runner::{BACKEND_FILE, HIDES_BACKEND_FILE, NAME};

/// Whether a `module` block may have a remote source.
#[derive(Clone, Copy, PartialEq)]
pub enum RemoteSources {
    /// It may, because the module can still be vendored.
    Allow,
    Refuse,
}

/// Adds an error for each `module` block that calls code which is not in the package.
pub fn check_sources(
    tree: &FileTree,
    graph: &CallGraph,
    remote: RemoteSources,
    findings: &mut Findings,
) {
    for (directory, outline) in &graph.modules {
        for call in outline.blocks("module") {
            // The message does not quote the source, because a URL can hold a token.
            let (what, remedy) = match Source::of(call, directory) {
                Source::Local(callee) if graph.modules.contains_key(&callee) => continue,
                Source::Remote if remote == RemoteSources::Allow => continue,
                Source::Local(_) => ("names no module in the package", "check the path"),
                Source::Remote => (
                    "is remote, so its code could change under the digest",
                    "push with --vendor, copy the module into the package, or list only other modules with --module",
                ),
                Source::Outside => (
                    "leads out of the package",
                    "push a directory that holds both modules",
                ),
                Source::Unknown => (
                    "is not a literal string, so a variable could choose the code",
                    "write the source out",
                ),
            };
            let cause = format!("the source of the module `{}` {what}", call.label());
            let location = call
                .attribute("source")
                .map_or(&call.location, |source| &source.location);
            findings
                .errors
                .push(location.finding(tree, Problem::new(cause, remedy)));
        }
    }
}

/// Adds an error for each file or block in a listed module that conflicts with the backend that the
/// runner writes. Such a conflict would make a stage lose its state.
pub fn check_backends(tree: &FileTree, graph: &CallGraph, findings: &mut Findings) {
    let listed = graph
        .modules
        .iter()
        .filter(|(directory, _)| graph.is_listed(directory));
    for (directory, outline) in listed {
        for name in [BACKEND_FILE, HIDES_BACKEND_FILE] {
            let path = join(directory, name);
            if tree.files.contains_key(&path) {
                let cause = format!(
                    "{NAME} writes the stage's backend to {BACKEND_FILE}, and only one \
                     of the two files would load"
                );
                let problem = Problem::new(cause, "rename or remove it");
                findings
                    .errors
                    .push(Finding::new(tree.place(&path), problem));
            }
        }
        let backends = ["backend", "cloud"].map(|kind| outline.nested("terraform", kind));
        for Block { location, kind, .. } in backends.into_iter().flatten() {
            let name = file_name(&location.path);
            if is_override(name) && name > BACKEND_FILE && name != HIDES_BACKEND_FILE {
                let cause = format!(
                    "this override loads after {NAME}'s {BACKEND_FILE}, so a stage's \
                     state would be lost or shared"
                );
                let problem = Problem::new(cause, "remove the block");
                findings.errors.push(location.finding(tree, problem));
            } else if !tree.choices.allow_backend {
                findings
                    .errors
                    .push(location.finding(tree, backend_is_replaced(kind)));
            }
        }
    }
}

fn backend_is_replaced(kind: &str) -> Problem {
    Problem::new(
        format!(
            "a stage's own backend replaces this `{kind}` block, so the stage would start from an \
             empty state and build everything again"
        ),
        "if this state is in use, name it in the stage's `terraform.backendConfig` or \
         `terraform.cloud`; then remove the block, or pass --allow-backend",
    )
}

/// Adds an error for each file of a listed module that a stage's `providers` would overwrite, or
/// that OpenTofu would load instead of them.
pub fn check_reserved_files(tree: &FileTree, graph: &CallGraph, findings: &mut Findings) {
    for directory in &graph.listed {
        for ours in [PROVIDERS_FILE, PROVIDER_OVERRIDES_FILE] {
            for name in [ours, &ours.replace(".tf.", ".tofu.")] {
                let path = join(directory, name);
                if tree.files.contains_key(&path) {
                    let cause = format!(
                        "a Composition's `providers` are written to {ours}, and only one of the \
                         two files would load"
                    );
                    let problem = Problem::new(cause, "rename or remove it");
                    findings
                        .errors
                        .push(Finding::new(tree.place(&path), problem));
                }
            }
        }
    }
}

/// Warns of each test file that `tofu init` would load for a listed module. A push leaves test
/// files out, so only an artifact that another tool made can have one.
pub fn warn_of_test_files(tree: &FileTree, graph: &CallGraph, findings: &mut Findings) {
    for path in tree.files.keys().filter(|path| is_test_file(path)) {
        let directory = parent(path);
        let (above, name) = split(directory);
        if graph.is_listed(directory) || (name == "tests" && graph.is_listed(above)) {
            let problem = Problem::new(
                "every run fetches the modules that this test calls, and they are not vetted",
                "build the artifact without it, as `claimform package push` does",
            );
            findings
                .warnings
                .push(Finding::new(tree.place(path), problem));
        }
    }
}

/// Warns of provisioners and `external` data sources, whose effects no plan shows, and of providers
/// that are configured from resources in the same state, which can make planning fail.
pub fn warn_of_risky_blocks(tree: &FileTree, graph: &CallGraph, findings: &mut Findings) {
    let mut warn = |block: &Block, cause: &str, remedy: &str| {
        let problem = Problem::new(cause, remedy);
        findings
            .warnings
            .push(block.location.finding(tree, problem));
    };
    for (directory, outline) in &graph.modules {
        let provisioners = ["resource", "removed"].map(|kind| outline.nested(kind, "provisioner"));
        for provisioner in provisioners.into_iter().flatten() {
            let cause = format!(
                "no plan shows what the provisioner `{}` does",
                provisioner.label()
            );
            warn(
                provisioner,
                &cause,
                "use a resource, or keep a claim's text out of it",
            );
        }
        for data in outline
            .data_sources()
            .filter(|data| data.label() == "external")
        {
            let cause = "an `external` data source runs a program in every plan, before approval";
            warn(
                data,
                cause,
                "use a provider, or keep a claim's text out of it",
            );
        }
        for provider in outline.blocks("provider") {
            if let Some(origin) = find_managed_dependency(graph, directory, provider) {
                let cause = format!(
                    "the provider `{}` is configured from `{origin}` of the same state, so plans \
                     can fail while that is being created, replaced or destroyed",
                    provider.label()
                );
                warn(
                    provider,
                    &cause,
                    "make two stages, and pass outputs to the second",
                );
            }
        }
    }
}

/// Returns the address of a resource or a module that the block depends on, if there is one. It
/// follows references through locals and data sources, and through variables to the callers.
fn find_managed_dependency(graph: &CallGraph, directory: &str, block: &Block) -> Option<String> {
    let mut waiting: Vec<_> = block.references().map(|next| (directory, next)).collect();
    let mut seen = BTreeSet::new();
    while let Some((directory, reference)) = waiting.pop() {
        let outline = graph.modules.get(directory)?;
        let [root, name, ..] = reference.as_slice() else {
            continue;
        };
        if !seen.insert((directory, reference)) {
            continue;
        }
        if is_resource_or_module(outline, root, name) {
            return Some(format!("{root}.{name}"));
        }
        if root == "var" {
            for (caller, call) in graph.callers(directory) {
                if let Some(argument) = call.attribute(name) {
                    waiting.extend(argument.references.iter().map(|next| (caller, next)));
                }
            }
        }
        for next in references_of_target(outline, reference) {
            waiting.push((directory, next));
        }
    }
    None
}

/// Returns whether `root.name` is a resource or a module call in this module.
fn is_resource_or_module(outline: &Outline, root: &str, name: &str) -> bool {
    match root {
        "module" => outline.blocks("module").any(|call| call.label() == name),
        _ => outline
            .blocks("resource")
            .any(|found| found.labels == [root, name]),
    }
}

/// If the reference is to a local, a data source or an ephemeral resource, returns the references
/// in its definition.
fn references_of_target<'a>(outline: &'a Outline, reference: &'a Traversal) -> Vec<&'a Traversal> {
    match reference.as_slice() {
        [root, name, ..] if root == "local" => {
            let local = outline
                .blocks("locals")
                .filter_map(|block| block.attribute(name));
            local.flat_map(|local| &local.references).collect()
        }
        [root, labels @ ..] if root == "data" || root == "ephemeral" => {
            let blocks = outline.blocks(root).filter(|block| block.labels == labels);
            blocks.flat_map(Block::references).collect()
        }
        _ => Vec::new(),
    }
}
