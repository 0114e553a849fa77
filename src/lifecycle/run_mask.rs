//! Builds the mask for all that a run has printed or planned.

use super::mask::Mask;
use super::secrets::{mask_with, plans_may_expose};
use super::snapshot::Snapshot;
use crate::engine::is_public_key;
use crate::objects::Key;

/// Returns a mask of the claim's secrets and of these Secrets that a runner had, or why no mask would
/// be enough. Each Secret comes with whether it is optional.
pub fn run_mask(snapshot: &Snapshot, secrets: &[(Key, bool)]) -> Result<Mask, &'static str> {
    let with_parts = plans_may_expose(snapshot.observed);
    let (mut mask, mut is_whole) = (mask_with(snapshot.observed, with_parts), true);
    for (secret, is_optional) in secrets {
        let entries = snapshot.prerequisite(secret);
        is_whole &= entries.is_some() || *is_optional;
        for (_, value) in entries
            .into_iter()
            .flatten()
            .filter(|(key, _)| !is_public_key(key))
        {
            mask.add_as(&value.as_str().into(), with_parts);
        }
    }
    is_whole
        .then_some(mask)
        .ok_or("a Secret of the runner's has gone, so it cannot be masked")
}
