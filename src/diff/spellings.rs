//! The part of a comparison that concerns renamed fields.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::change::OldSpelling;
use super::platform::Platform;
use super::proposal::Proposal;
use super::stored::StoredClaims;
use crate::blueprint::Readable;
use crate::render::{Found, Reference};

/// Returns the old spellings that claims would use once the proposal is applied.
pub fn old_spellings(
    proposed: &Platform,
    proposal: &Proposal,
    stored: &StoredClaims,
) -> Vec<OldSpelling> {
    let claims: BTreeMap<_, _> = stored.claims.iter().chain(&proposal.claims).collect();
    let mut users: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
    for (key, claim) in claims {
        let kind = (key.group.clone(), key.kind.clone());
        let Some(Ok(owner)) = proposed.owner_of(&kind) else {
            continue;
        };
        for spelling in owner.schema.old_spellings(claim) {
            let names = users.entry((kind.clone(), spelling)).or_default();
            names.insert(key.path());
        }
    }
    let mut spellings = Vec::new();
    for (((group, kind), (field, renamed_to)), claims) in users {
        spellings.push(OldSpelling {
            group,
            kind,
            field,
            renamed_to,
            claims: claims.into_iter().collect(),
        });
    }
    spellings
}

/// Returns an object as its reader gets it on `platform`. A claim has each renamed field in every
/// spelling.
pub fn with_every_spelling(platform: &Platform, reference: &Reference, mut found: Found) -> Found {
    if let (Readable::Claim { group, kind }, Found::Object(claim)) =
        (&reference.readable, &mut found)
        && let Some(Ok(owner)) = platform.owner_of(&(group.clone(), kind.clone()))
        && let Some(renames) = owner.schema.renames()
        && let Some(spec) = Arc::make_mut(claim).data.get_mut("spec")
    {
        renames.add_every_spelling(spec);
    }
    found
}
