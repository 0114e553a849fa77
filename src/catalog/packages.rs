//! Decides which packages are in use, and when the deletion of one may finish.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;

use super::revisions;
use crate::api::{Composition, CompositionRevision, ModulePackage};
use crate::base::identity::source_object;
use crate::engine::Source;
use crate::objects::{Kind, Write};

/// Returns the packages that the Composition names, and those of its `needed` revisions.
pub fn packages_in_use(
    composition: &Composition,
    stored: &[Arc<CompositionRevision>],
    needed: &BTreeSet<String>,
) -> BTreeSet<String> {
    let restored: Vec<_> = stored
        .iter()
        .filter(|revision| needed.contains(&revision.name_any()))
        .filter_map(|revision| revisions::restore(revision).ok())
        .collect();
    let names = restored.iter().chain([composition]).flat_map(package_names);
    names.map(str::to_owned).collect()
}

/// Returns the package of each of the Composition's stages.
pub fn package_names(composition: &Composition) -> impl Iterator<Item = &str> {
    let spec = &composition.spec;
    spec.stages
        .iter()
        .filter_map(|stage| stage.package.as_deref().or(spec.package.as_deref()))
}

/// Returns the writes for one package. A package gets our finalizer. Once it is deleted and nothing
/// uses it, its sources are deleted and the finalizer is removed.
pub fn reconcile_package(
    package: &ModulePackage,
    in_use: impl FnOnce() -> bool,
    sources: &[Arc<Source>],
) -> Vec<Write> {
    let meta = &package.metadata;
    if meta.deletion_timestamp.is_none() {
        return Write::finalizer(Kind::ModulePackage, meta, true)
            .into_iter()
            .collect();
    }
    if in_use() {
        return Vec::new();
    }
    let name = source_object(&package.name_any(), &package.spec.digest);
    let is_its_source = |source: &&Arc<Source>| source.meta.name.as_ref() == Some(&name);
    sources
        .iter()
        .filter(is_its_source)
        .map(|source| Write::delete(Kind::Source, &source.meta))
        .chain(Write::finalizer(Kind::ModulePackage, meta, false))
        .collect()
}
