//! Decides which objects are read from the API server before a write that a stale cache could make
//! harmful.
//!
//! A claim may have hundreds of stages, so reading all of them for each write to one would cost the
//! square of their number.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::observed::Observed;
use crate::objects::{Key, Kind};
use crate::render::Reference;

/// What a decision was made from, and what would change it.
#[derive(Default)]
pub struct Dependencies {
    /// The objects that it looked at.
    pub keys: BTreeSet<Key>,
    /// The objects that it relies on being up to date, whether or not it changes them.
    pub to_confirm: BTreeSet<Key>,
    /// The objects that it asked for and no cache holds. While there are any, it is no decision yet.
    pub missing: BTreeSet<Key>,
    /// The objects that the Composition's `reads` name.
    pub references: BTreeSet<Reference>,
    /// The objects that its runners need.
    pub prerequisites: BTreeSet<Key>,
    /// It used something that may lag behind the other objects, so no write is safe without a live read.
    pub may_lag: bool,
    /// The claim has a record of its own, and is no restored copy.
    pub is_settled: bool,
    /// The ids of the things that it does once, or has found done.
    pub done: Vec<String>,
    /// The time after which it may change, even if no object does.
    pub expires_in: Option<Duration>,
    /// When the first of the drift checks that it does not start is due.
    pub check_due_at: Option<Timestamp>,
}

/// Returns the objects that every live read includes: the claim, its record, and its namespace unless
/// nothing depends on that.
pub fn claim_keys(observed: &Observed) -> impl Iterator<Item = Key> {
    let uses_namespace = observed.is_deleted()
        || observed.record.is_none()
        || observed.namespace.is_none()
        || observed.blueprint().is_none_or(|it| it.reads_namespace);
    let namespace = Kind::Namespace.key("", &observed.identity.claim().namespace);
    let record = Kind::ClaimRecord.key("", observed.identity.id());
    [observed.claim_key(), record]
        .into_iter()
        .chain(uses_namespace.then_some(namespace))
}

/// Returns the objects that must still be read live before a decision is carried out. `changed` has
/// those that it writes, and those of the stages whose record it changes in a way that could do harm.
///
/// Any object that the caches lack is read, since its absence can allow a harmful write. The object of
/// a stage that the decision leaves alone can only make it wait, unless that stage counts as applied,
/// and is then among those to confirm. A cached source is trusted as its package is.
pub fn keys_to_read(
    observed: &Observed,
    used: &Dependencies,
    changed: &BTreeSet<Key>,
) -> BTreeSet<Key> {
    let mut keys = used.keys.clone();
    if used.is_settled {
        let terraforms = observed.terraforms.iter();
        for (key, terraform) in terraforms.filter(|(key, _)| !changed.contains(key)) {
            keys.remove(key);
            keys.remove(&terraform.outputs_key());
            let inputs = terraform.inputs_secret.as_ref();
            inputs.map(|name| keys.remove(&Kind::Secret.key(&key.namespace, name)));
        }
        keys.retain(|key| !observed.sources.contains_key(key) || changed.contains(key));
    }
    keys.extend(used.to_confirm.iter().cloned().chain(claim_keys(observed)));
    let mut unread: BTreeSet<_> = keys.difference(&observed.live.keys).cloned().collect();
    // No outputs may be older than the status that says that they are written.
    for (key, terraform) in &observed.terraforms {
        if unread.contains(key) {
            unread.extend(keys.take(&terraform.outputs_key()));
        }
    }
    unread
}

/// Marks each object that has been read live, together with its outputs, as confirmed.
pub fn note_confirmed(observed: &Observed) {
    let live = &observed.live.keys;
    for (key, terraform) in &observed.terraforms {
        let outputs = terraform.outputs_key();
        if live.contains(key)
            && (terraform.applied_outputs() == Some(false)
                || (live.contains(&outputs) && observed.secrets.contains_key(&outputs)))
        {
            terraform.set_confirmed(true);
        }
    }
}
