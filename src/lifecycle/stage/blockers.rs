//! What keeps a stage from running: its package, that package's source, or a paused claim.

use kube::ResourceExt;

use super::state::SourceWait;
use crate::api::{ModulePackage, Reason, RecordedStage};
use crate::engine::{Source, SourceState, source_key, write_source};
use crate::lifecycle::snapshot::Snapshot;
use crate::objects::{Health, Key, Readiness};

/// Returns the stall for a package that has been revoked.
pub fn revocation(package: &ModulePackage) -> Option<Readiness> {
    let notice = &package.spec.revoked.as_ref()?.message;
    let message = format!(
        "the package {} is revoked, so nothing runs from it until the platform team names \
         another: {notice}",
        package.name_any()
    );
    Some(Health::Stalled.because(Reason::PackageRevoked, message))
}

/// Returns why the stage's object may not run as it is. This needs no rendering.
pub fn blocked_by(snapshot: &Snapshot, stage: &RecordedStage) -> Option<Readiness> {
    let package = snapshot.observed.packages.get(&stage.package);
    // A source that fails verification keeps its old artifact, which would go on being run.
    let unverified = package.and_then(|package| {
        match &snapshot.source(&source_key(package, &stage.key())?)?.state {
            SourceState::Failed {
                message,
                unverified: true,
            } => Some(source_failed(&stage.package, message)),
            _ => None,
        }
    });
    let revoked = package.and_then(|package| revocation(package));
    // A package can be told to have its signature verified long after its stages were written.
    let unsupported = package.and_then(|package| stage.engine.package_problem(package));
    let unsupported =
        unsupported.map(|it| Health::Stalled.because(Reason::SourceFailed, it.to_string()));
    revoked
        .or(unsupported)
        .or(unverified)
        .or_else(|| snapshot.pause())
}

/// Returns the reason to wait, unless the stage's `object` needs no source, or that holds exactly the
/// package's digest.
pub fn wait_for_source(
    snapshot: &Snapshot,
    package: &ModulePackage,
    object: &Key,
) -> Option<SourceWait> {
    let (key, name) = (source_key(package, object)?, package.name_any());
    let fetching =
        || Health::Working.because(Reason::Progressing, format!("fetching the package {name}"));
    let source = snapshot.source(&key);
    let mut write = None;
    let readiness = match source {
        Some(source) if !source.is_ours() => snapshot.conflict(&key),
        Some(source) if source.meta.deletion_timestamp.is_some() => fetching(),
        Some(source) if source.is_current(package) => match &source.state {
            SourceState::Ready { revision } if *revision == package.spec.digest => return None,
            SourceState::Failed { message, .. } => source_failed(&name, message),
            _ if let Some(since) = snapshot.stuck_since(source.changed_at()) => {
                let remedy = Source::WHAT_TO_CHECK;
                let message = format!("{key} has not been fetched since {since}; check {remedy}");
                Health::Failing.because(Reason::NoProgress, message)
            }
            _ => fetching(),
        },
        _ => {
            write = Some(write_source(package, &key.namespace, source, snapshot.now));
            fetching()
        }
    };
    Some(SourceWait { readiness, write })
}

fn source_failed(package: &str, error: &str) -> Readiness {
    Health::Failing.because(
        Reason::SourceFailed,
        Source::describe_failure(package, error),
    )
}
