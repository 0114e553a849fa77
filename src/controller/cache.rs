//! A watch's objects, trimmed and indexed, which also takes in the results of our own writes.
//!
//! kube's `Store` shows a write only once its watch event arrives. A step taken in between would
//! repeat the write.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::core::{DynamicObject, ObjectMeta};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;

use crate::api::labels;

/// Namespace and name.
type Name = Arc<(String, String)>;

pub trait Cached: Sized + Send + Sync + 'static {
    /// The form in which it is held. Kinds that grow with the fleet have a small one.
    type Kept: Keeps<Self>;

    /// `earlier` is the last view of the object of this name.
    fn read(object: DynamicObject, earlier: Option<&Self>) -> serde_json::Result<Self>;

    fn metadata(&self) -> &ObjectMeta;

    /// The keys under which [`Cache::indexed`] finds it.
    fn index_keys(&self) -> Vec<String>;
}

pub trait Keeps<T>: Sized + Send + Sync {
    fn keep(object: &Arc<T>) -> serde_json::Result<Self>;

    /// Never fails for what `keep` gave.
    fn restore(&self) -> Option<Arc<T>>;
}

impl<T: Send + Sync> Keeps<T> for Arc<T> {
    fn keep(object: &Self) -> serde_json::Result<Self> {
        Ok(Arc::clone(object))
    }

    fn restore(&self) -> Option<Self> {
        Some(Arc::clone(self))
    }
}

pub enum Change<T> {
    /// The object before and after, as far as each exists.
    One(Vec<Arc<T>>),
    /// Anything may have changed, deletions included.
    Relisted,
}

pub struct Cache<T: Cached> {
    /// The label that the watch selects by, and whether an object must have it or lack it.
    selection: Option<(&'static str, bool)>,
    state: Mutex<State<T>>,
}

struct Held<T: Cached> {
    version: u64,
    kept: T::Kept,
}

struct State<T: Cached> {
    objects: HashMap<Name, Arc<Held<T>>>,
    index: HashMap<String, BTreeSet<Name>>,
    /// The newest version that the watch has delivered. It has told us all up to there.
    watched: u64,
    /// What the running list has shown, and what we have written since it began.
    listing: Option<HashMap<Name, Arc<Held<T>>>>,
}

/// Every API server that we support gives versions as growing integers.
pub fn version(meta: &ObjectMeta) -> u64 {
    let version = meta.resource_version.as_deref();
    version
        .and_then(|text| text.parse().ok())
        .unwrap_or_default()
}

fn name_of(meta: &ObjectMeta) -> Name {
    Arc::new((
        meta.namespace.clone().unwrap_or_default(),
        meta.name.clone().unwrap_or_default(),
    ))
}

impl<T: Cached> Cache<T> {
    pub fn without(label: &'static str) -> Self {
        Self {
            selection: Some((label, false)),
            ..Self::new(None)
        }
    }

    pub fn selector(&self) -> Option<String> {
        self.selection
            .map(|(label, present)| format!("{}{label}", if present { "" } else { "!" }))
    }

    pub fn new(label: Option<&'static str>) -> Self {
        let state = State {
            objects: HashMap::new(),
            index: HashMap::new(),
            watched: 0,
            listing: None,
        };
        Self {
            selection: label.map(|label| (label, true)),
            state: Mutex::new(state),
        }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        let name = Arc::new((namespace.to_owned(), name.to_owned()));
        self.state.lock().get(&name)
    }

    pub fn indexed(&self, key: &str) -> Vec<Arc<T>> {
        let state = self.state.lock();
        let names = state.index.get(key).into_iter().flatten();
        names.filter_map(|name| state.get(name)).collect()
    }

    pub fn has_indexed(&self, key: &str) -> bool {
        self.state.lock().index.contains_key(key)
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        let state = self.state.lock();
        state
            .objects
            .values()
            .filter_map(|held| held.kept.restore())
            .collect()
    }

    /// For a cache whose watch has been stopped.
    pub fn clear(&self) {
        let mut state = self.state.lock();
        state.objects.clear();
        state.index.clear();
    }

    /// Takes in an object that the API server has just returned, and gives it trimmed.
    pub fn learn(&self, object: DynamicObject) -> serde_json::Result<Arc<T>> {
        let mut state = self.state.lock();
        let earlier = state.get(&name_of(&object.metadata));
        let read = read(object, earlier.as_deref())?;
        let meta = read.metadata();
        let selected = (self.selection)
            .is_none_or(|(label, present)| labels::label(meta, label).is_some() == present);
        // An older one may have been deleted since, and no event would remove it again.
        if selected && version(meta) > state.watched {
            let held = Held::of(&read)?;
            state.list(&read, &held);
            state.put_if_newer(&read, held, earlier.as_deref());
        }
        Ok(read)
    }

    pub fn apply(&self, event: Event<DynamicObject>) -> serde_json::Result<Option<Change<T>>> {
        let mut state = self.state.lock();
        Ok(match event {
            Event::Init => {
                state.listing = Some(HashMap::new());
                None
            }
            Event::InitApply(object) => {
                let earlier = state.get(&name_of(&object.metadata));
                let read = read(object, earlier.as_deref())?;
                state.list(&read, &Held::of(&read)?);
                None
            }
            Event::InitDone => {
                state.objects.clear();
                state.index.clear();
                state.watched = 0;
                for held in state.listing.take().unwrap_or_default().into_values() {
                    if let Some(object) = held.kept.restore() {
                        state.put_if_newer(&object, held, None);
                    }
                }
                Some(Change::Relisted)
            }
            Event::Apply(object) => {
                state.watched = version(&object.metadata);
                let earlier = state.get(&name_of(&object.metadata));
                let read = read(object, earlier.as_deref())?;
                state.put_if_newer(&read, Held::of(&read)?, earlier.as_deref());
                Some(Change::One(earlier.into_iter().chain([read]).collect()))
            }
            Event::Delete(object) => {
                state.watched = version(&object.metadata);
                let earlier = state.get(&name_of(&object.metadata));
                if let Some(held) = earlier
                    .as_deref()
                    .filter(|held| version(held.metadata()) <= state.watched)
                {
                    state.remove(held);
                }
                Some(Change::One(earlier.into_iter().collect()))
            }
        })
    }
}

fn read<T: Cached>(object: DynamicObject, held: Option<&T>) -> serde_json::Result<Arc<T>> {
    let earlier = held.filter(|held| version(held.metadata()) <= version(&object.metadata));
    T::read(object, earlier).map(Arc::new)
}

impl<T: Cached> Held<T> {
    fn of(object: &Arc<T>) -> serde_json::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            version: version(object.metadata()),
            kept: Keeps::keep(object)?,
        }))
    }
}

impl<T: Cached> State<T> {
    fn get(&self, name: &Name) -> Option<Arc<T>> {
        self.objects.get(name)?.kept.restore()
    }

    fn list(&mut self, object: &T, held: &Arc<Held<T>>) {
        if let Some(listing) = &mut self.listing {
            let listed =
                (listing.entry(name_of(object.metadata()))).or_insert_with(|| Arc::clone(held));
            if listed.version < held.version {
                *listed = Arc::clone(held);
            }
        }
    }

    /// `present` is what the cache has under that name.
    fn put_if_newer(&mut self, object: &T, held: Arc<Held<T>>, present: Option<&T>) {
        match present {
            Some(present) if version(present.metadata()) > held.version => return,
            Some(present) => self.remove(present),
            None => {}
        }
        let name = name_of(object.metadata());
        for key in object.index_keys() {
            self.index.entry(key).or_default().insert(Arc::clone(&name));
        }
        self.objects.insert(name, held);
    }

    fn remove(&mut self, object: &T) {
        let name = name_of(object.metadata());
        self.objects.remove(&name);
        for key in object.index_keys() {
            if let Some(names) = self.index.get_mut(&key) {
                names.remove(&name);
                if names.is_empty() {
                    self.index.remove(&key);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;
    use crate::api::labels::CLAIM_ID;

    fn secret(version: u64) -> DynamicObject {
        let metadata = json!({
            "namespace": "n", "name": "s", "resourceVersion": version.to_string(),
            "labels": {CLAIM_ID: "id"},
        });
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    fn held(cache: &Cache<Secret>) -> Vec<u64> {
        cache
            .indexed("id")
            .iter()
            .map(|secret| version(&secret.metadata))
            .collect()
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let cache = Cache::new(Some(CLAIM_ID));
        cache.learn(secret(7)).unwrap();
        cache.apply(Event::Apply(secret(5))).unwrap();
        cache.apply(Event::Delete(secret(6))).unwrap();
        assert_eq!(held(&cache), [7]);
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let cache = Cache::new(Some(CLAIM_ID));
        cache.apply(Event::Delete(secret(8))).unwrap();
        cache.learn(secret(7)).unwrap();
        assert_eq!(held(&cache), [0; 0]);
    }

    #[test]
    fn a_relist_drops_what_it_does_not_show() {
        let cache = Cache::new(Some(CLAIM_ID));
        cache.apply(Event::Apply(secret(5))).unwrap();
        cache.apply(Event::Init).unwrap();
        assert_eq!(held(&cache), [5]);
        cache.apply(Event::InitDone).unwrap();
        assert_eq!(held(&cache), [0; 0]);
    }
}
