//! Delays a write that another writer keeps undoing, so that the conflict costs one write a minute.
//!
//! A claim never needs the same content written to an object many times in a row, so such a streak
//! shows a conflict. Other content is never delayed, and a protective write waits only a second.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::time::{Duration, Instant};

use kube::core::ApiResource;
use parking_lot::Mutex;
use serde_json::Value;

use crate::api::labels;
use crate::objects::{Verb, Write};

/// The number of writes in a streak that are not delayed.
const FREE_WRITES: u32 = 5;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_mins(1);
/// A streak ends once its write has not been needed for this long.
const STREAK_LIFETIME: Duration = Duration::from_mins(3);
/// The fields that differ between two writes of the same content.
const INCIDENTAL: [&str; 3] = ["resourceVersion", "lastTransitionTime", labels::WRITTEN];

/// Remembers the last content that was written to each object, and how often in a row.
#[derive(Default)]
pub struct ConflictBackoff {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    by_object: HashMap<u64, Streak>,
    pruned_at: Option<Instant>,
}

struct Streak {
    content: u64,
    length: u32,
    last: Instant,
}

/// The hashes of a write's object and of its content.
#[derive(Clone, Copy)]
pub struct Fingerprint {
    object: u64,
    content: u64,
    is_protective: bool,
}

impl ConflictBackoff {
    /// Returns a write's fingerprint. `resource` tells apart claims of one name and different kinds.
    pub fn fingerprint(&self, write: &Write, resource: &ApiResource) -> Fingerprint {
        let mut content = self.hasher.build_hasher();
        std::mem::discriminant(&write.verb).hash(&mut content);
        hash_content(write.own_part.as_ref().unwrap_or(&write.body), &mut content);
        let is_status = write.verb == Verb::ReplaceStatus;
        let object = (&resource.group, &resource.kind, &write.key, is_status);
        Fingerprint {
            object: self.hasher.hash_one(object),
            content: content.finish(),
            is_protective: write.is_protective,
        }
    }

    /// Returns how long the write must wait, or `None` if it may be made now.
    pub fn wait(&self, write: Fingerprint, now: Instant) -> Option<Duration> {
        let state = self.state.lock();
        let streak = state.by_object.get(&write.object)?;
        let left = (streak.last + write.delay(streak.length)?).saturating_duration_since(now);
        (streak.content == write.content && !left.is_zero()).then_some(left)
    }

    /// Notes that the write was made, and returns how long its next repeat must wait, if at all.
    pub fn note(&self, write: Fingerprint, now: Instant) -> Option<Duration> {
        let mut state = self.state.lock();
        let is_recent = |at: Instant| now.saturating_duration_since(at) < STREAK_LIFETIME;
        if !state.pruned_at.is_some_and(is_recent) {
            state.by_object.retain(|_, streak| is_recent(streak.last));
            state.by_object.shrink_to_fit();
            state.pruned_at = Some(now);
        }
        let earlier = state.by_object.get(&write.object);
        let earlier = earlier.filter(|it| it.content == write.content && is_recent(it.last));
        let length = earlier.map_or(0, |it| it.length).saturating_add(1);
        let streak = Streak {
            content: write.content,
            length,
            last: now,
        };
        state.by_object.insert(write.object, streak);
        write.delay(length)
    }
}

impl Fingerprint {
    fn delay(self, streak: u32) -> Option<Duration> {
        let doublings = streak.checked_sub(FREE_WRITES)?;
        let doublings = if self.is_protective { 0 } else { doublings };
        let delay = FIRST_WAIT.saturating_mul(2u32.saturating_pow(doublings));
        Some(delay.min(MAX_WAIT))
    }
}

/// Returns the message that tells a person of the conflict over this write.
pub fn conflict_message(write: &Write) -> String {
    format!(
        "something keeps undoing what claimform writes to {}, so it writes that less and less \
         often; find the other writer in the object's managedFields or the audit log, and stop it",
        write.key
    )
}

fn hash_content(value: &Value, hasher: &mut impl Hasher) {
    match value {
        Value::Array(items) => {
            items.len().hash(hasher);
            for item in items {
                hash_content(item, hasher);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                if !INCIDENTAL.contains(&name.as_str()) {
                    name.hash(hasher);
                    hash_content(field, hasher);
                }
            }
        }
        scalar => scalar.hash(hasher),
    }
}

#[cfg(test)]
mod tests {
    use kube::core::ObjectMeta;
    use serde_json::json;

    use super::*;
    use crate::api::Engine;
    use crate::objects::Kind;

    /// Takes the second and the content of each write, and returns the seconds of those made.
    fn made(asked: impl Iterator<Item = (u64, u32)>) -> Vec<u64> {
        let (backoff, start, mut made) = (ConflictBackoff::default(), Instant::now(), Vec::new());
        for (second, size) in asked {
            let theirs = json!({"name": "orders", "annotations": {"theirs": second.to_string()}});
            let theirs = serde_json::from_value(theirs).unwrap();
            let ours = json!({"metadata": {"labels": {"size": size.to_string()}}, "spec": {}});
            let write = Write::replace(Kind::Terraform(Engine::default()), &theirs, ours);
            let write = backoff.fingerprint(&write, &Engine::default().resource());
            let now = start + Duration::from_secs(second);
            if backoff.wait(write, now).is_none() {
                backoff.note(write, now);
                made.push(second);
            }
        }
        made
    }

    #[test]
    fn a_write_that_is_always_undone_comes_down_to_one_a_minute() {
        assert_eq!(
            made((0..200).map(|second| (second, 1))),
            [0, 1, 2, 3, 4, 5, 7, 11, 19, 35, 67, 127, 187]
        );
    }

    #[test]
    fn a_protective_write_waits_a_second_at_most() {
        for (is_protective, longest_wait) in [(true, FIRST_WAIT), (false, MAX_WAIT)] {
            let (backoff, now) = (ConflictBackoff::default(), Instant::now());
            let mut write = Write::patch(
                Kind::Terraform(Engine::default()),
                &ObjectMeta::default(),
                json!({}),
            );
            write.is_protective = is_protective;
            let write = backoff.fingerprint(&write, &Engine::default().resource());
            let waits = (0..20).filter_map(|_| backoff.note(write, now));
            assert_eq!(waits.max(), Some(longest_wait));
        }
    }

    #[test]
    fn other_content_is_never_delayed() {
        assert_eq!(made((0..100).map(|size| (0, size % 2))).len(), 100);
        assert_eq!(
            made([1; 9].into_iter().chain([2]).map(|size| (0, size))).len(),
            6
        );
    }

    #[test]
    fn a_write_that_has_stood_starts_a_new_streak() {
        let made = made([0; 9].into_iter().chain([180; 9]).map(|second| (second, 1)));
        assert_eq!(made, [[0; 5], [180; 5]].concat());
    }
}
