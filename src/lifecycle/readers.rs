//! Claims that read other claims. A claim is destroyed only after those that read it.
//!
//! Each record lists the claims that it reads, so this holds after a restart.

use std::collections::BTreeSet;

use super::observed::Observed;
use crate::api::{ClaimRecord, Reason, Standing};
use crate::base::identity::ClaimKey;
use crate::objects::{Health, Readiness};
use crate::render::{Found, Rendering};

const MAX_READERS_NAMED: usize = 5;

/// Returns the claims that the record must list as read, given those that it `listed` before.
///
/// One that is no longer read stays listed until `is_settled`, since the resources depend on it
/// until the edit has been applied.
pub fn claims_read(
    observed: &Observed,
    rendering: &Rendering,
    listed: &[String],
    is_settled: bool,
) -> Vec<String> {
    let current = rendering.lookups.keys().filter_map(|reference| {
        let Some(Found::Object(object)) = observed.objects.get(reference) else {
            return None;
        };
        let claim = reference
            .claim()
            .filter(|it| it != observed.identity.claim())?;
        // A claim that has been deleted takes no new readers.
        Some(claim.to_string())
            .filter(|claim| object.metadata.deletion_timestamp.is_none() || listed.contains(claim))
    });
    let earlier = listed.iter().filter(|_| !is_settled).cloned();
    let sorted: BTreeSet<_> = current.chain(earlier).collect();
    sorted.into_iter().collect()
}

/// Returns why the claim must be retained, if one of its readers will stay. It could otherwise
/// only wait for ever.
pub fn reason_to_retain(observed: &Observed) -> Option<String> {
    let namespace = observed.namespace.as_ref();
    let namespace_is_deleted = namespace.is_some_and(|it| it.metadata.deletion_timestamp.is_some());
    let mut staying = direct_readers(observed);
    staying.retain(|reader| match reader.spec.standing {
        Standing::Retained => true,
        Standing::Orphaned | Standing::Deleting => namespace_is_deleted,
        Standing::Claimed => namespace_is_deleted && !is_in_same_namespace(observed, reader),
    });
    let names = (!staying.is_empty()).then(|| name_readers(observed, &staying))?;
    Some(format!("it is read by {names}, whose resources stay"))
}

/// Returns what the claim shows while it must wait for its readers to go.
pub fn in_use(observed: &Observed) -> Option<Readiness> {
    let readers = direct_readers(observed);
    if readers.is_empty() || is_in_a_cycle(observed) {
        return None;
    }
    let message = format!(
        "it is read by {}, so it is not destroyed yet; delete those claims, or edit them to read \
         another",
        name_readers(observed, &readers)
    );
    Some(Health::Working.because(Reason::InUse, message))
}

/// Returns whether a claim that still exists reads this one, and so needs its values.
pub fn has_live_readers(observed: &Observed) -> bool {
    let mut readers = direct_readers(observed).into_iter();
    readers.any(|it| it.spec.standing == Standing::Claimed) && !is_in_a_cycle(observed)
}

fn direct_readers(observed: &Observed) -> Vec<&ClaimRecord> {
    let claim = observed.identity.claim().to_string();
    let former = observed.record.iter().flat_map(|it| &it.spec.former_claims);
    let names: Vec<_> = former.chain([&claim]).collect();
    let all = observed.readers.values().map(|record| &**record);
    all.filter(|record| record.spec.claims_read.iter().any(|it| names.contains(&it)))
        .collect()
}

fn is_in_same_namespace(observed: &Observed, reader: &ClaimRecord) -> bool {
    reader.spec.claim.namespace == observed.identity.claim().namespace
}

/// Returns whether every claim that this one waits for is deleted, and waits for this one in turn.
fn is_in_a_cycle(observed: &Observed) -> bool {
    let mut unreached = observed.readers.clone();
    if !unreached.values().all(|record| record.spec.deleted_in_use) {
        return false;
    }
    let own = observed.record.iter();
    let mut read: Vec<_> = own.flat_map(|it| it.spec.claims_read.clone()).collect();
    while let Some(claim) = read.pop() {
        if let Some(record) = ClaimKey::parse(&claim).and_then(|it| unreached.remove(&it)) {
            read.extend(record.spec.claims_read.iter().cloned());
        }
    }
    unreached.is_empty()
}

/// Names the readers in the claim's own namespace. The others are another team's, so they are
/// only counted.
fn name_readers(observed: &Observed, readers: &[&ClaimRecord]) -> String {
    let near = readers
        .iter()
        .filter(|it| is_in_same_namespace(observed, it));
    let named: Vec<_> = near
        .take(MAX_READERS_NAMED)
        .map(|it| {
            format!(
                "{}/{}",
                it.spec.claim.kind.to_lowercase(),
                it.spec.claim.name
            )
        })
        .collect();
    match (named.len(), readers.len() - named.len()) {
        (_, 0) => named.join(", "),
        (0, 1) => "1 claim in another namespace".to_owned(),
        (0, rest) => format!("{rest} claims in other namespaces"),
        (_, rest) => format!("{} and {rest} more", named.join(", ")),
    }
}
