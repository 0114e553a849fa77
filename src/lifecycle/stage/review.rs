//! Finds what has happened to a claim that only a plan can vouch for: a move, an import or an
//! adoption. A plan that changes nothing is the proof, and any other plan waits for a person.

use crate::api::{Adoption, RecordedStage, Unreviewed};
use crate::lifecycle::record::RecordDraft;
use crate::lifecycle::snapshot::Snapshot;

/// Returns why the stage's plans wait whatever `autoApprove` says, and why it is not destroyed.
///
/// A move or an import holds for all of the claim's stages. One that has no state yet might
/// otherwise build a second copy of what another has, or of what is still to be imported.
pub fn why_unreviewed(
    snapshot: &Snapshot,
    record: &RecordDraft,
    stage: Option<&RecordedStage>,
) -> Option<&'static str> {
    if stage.is_some_and(|it| it.adoption == Some(Adoption::Unreviewed)) {
        return Some("it is the first since the object was adopted");
    }
    let stages = record.spec().stages.iter();
    let mut present = stages.filter(|it| it.departure.is_none()).chain(stage);
    let recorded = present.find_map(|it| it.unreviewed);
    let is_importing = !snapshot.open_imports().is_empty();
    Some(
        match recorded.or(is_importing.then_some(Unreviewed::Import))? {
            Unreviewed::Move => "it is the first since the claim was moved",
            Unreviewed::Import | Unreviewed::State => "it is the first since an import",
        },
    )
}
