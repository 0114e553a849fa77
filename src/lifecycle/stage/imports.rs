//! Follows the imports that name a stage.
//!
//! While an import is open, it is one of the stage's inputs. It is marked as used once those inputs
//! are applied.

use crate::api::ClaimImport;
use crate::engine::{Approval, DesiredStage, Terraform};
use crate::lifecycle::action::{Action, Changes};
use crate::lifecycle::record::StageChange;
use crate::lifecycle::snapshot::Snapshot;

/// Returns whether the import is for the stage with this first and this present name.
pub fn is_for_stage(import: &ClaimImport, names: [&String; 2]) -> bool {
    let wanted = import.spec.stage.as_ref();
    wanted.is_none_or(|it| names.contains(&it))
}

/// Returns the stage's open imports.
pub fn imports_for<'s>(snapshot: &Snapshot<'s>, stage: &DesiredStage) -> Vec<&'s ClaimImport> {
    let mut imports = snapshot.open_imports();
    imports.retain(|it| is_for_stage(it, [&stage.stage, &stage.shown_stage]));
    imports
}

/// Records that the stage's inputs have imports, or uses them up if `current` has applied those.
pub fn follow_imports(
    snapshot: &Snapshot,
    stage: &DesiredStage,
    current: Option<&Terraform>,
) -> Changes {
    let mut changes = Changes::default();
    for import in imports_for(snapshot, stage) {
        if current
            .is_some_and(|it| it.approval == Approval::Withheld && it.history().applied.is_some())
        {
            changes
                .actions
                .push(Action::UseImport(import.metadata.clone()));
        } else {
            let secret = import.spec.state.as_ref().map(|it| it.secret_name.clone());
            changes.record(&stage.stage, StageChange::Importing(secret));
        }
    }
    changes
}
