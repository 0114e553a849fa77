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
    /// `earlier` is the last view of the object of this name.
    fn read(object: DynamicObject, earlier: Option<&Self>) -> serde_json::Result<Self>;

    fn metadata(&self) -> &ObjectMeta;

    /// The keys under which [`Cache::indexed`] finds it.
    fn index_keys(&self) -> Vec<String>;
}

pub enum Change<T> {
    /// The object before and after, as far as each exists.
    One(Vec<Arc<T>>),
    /// Anything may have changed, deletions included.
    Relisted,
}

pub struct Cache<T> {
    /// The label that the watch selects by, and whether an object must have it or lack it.
    selection: Option<(&'static str, bool)>,
    state: Mutex<State<T>>,
}

struct State<T> {
    objects: HashMap<Name, Arc<T>>,
    index: HashMap<String, BTreeSet<Name>>,
    /// The newest version that the watch has delivered. It has told us all up to there.
    watched: u64,
    /// What the running list has shown, and what we have written since it began.
    listing: Option<HashMap<Name, Arc<T>>>,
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
        let name = (namespace.to_owned(), name.to_owned());
        self.state.lock().objects.get(&name).cloned()
    }

    pub fn indexed(&self, key: &str) -> Vec<Arc<T>> {
        let state = self.state.lock();
        let names = state.index.get(key).into_iter().flatten();
        names
            .filter_map(|name| state.objects.get(name).cloned())
            .collect()
    }

    pub fn all(&self) -> Vec<Arc<T>> {
        self.state.lock().objects.values().cloned().collect()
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
        let read = state.read(object)?;
        let meta = read.metadata();
        let selected = (self.selection)
            .is_none_or(|(label, present)| labels::label(meta, label).is_some() == present);
        // An older one may have been deleted since, and no event would remove it again.
        if selected && version(meta) > state.watched {
            state.list(&read);
            state.put_if_newer(&read);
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
                let read = state.read(object)?;
                state.list(&read);
                None
            }
            Event::InitDone => {
                state.objects.clear();
                state.index.clear();
                state.watched = 0;
                for object in state.listing.take().unwrap_or_default().values() {
                    state.put_if_newer(object);
                }
                Some(Change::Relisted)
            }
            Event::Apply(object) => {
                state.watched = version(&object.metadata);
                let earlier = state.objects.get(&name_of(&object.metadata)).cloned();
                let read = state.read(object)?;
                state.put_if_newer(&read);
                Some(Change::One(earlier.into_iter().chain([read]).collect()))
            }
            Event::Delete(object) => {
                state.watched = version(&object.metadata);
                let name = name_of(&object.metadata);
                let earlier = state.objects.get(&name).cloned();
                if earlier
                    .as_ref()
                    .is_some_and(|held| version(held.metadata()) <= state.watched)
                {
                    state.remove(&name);
                }
                Some(Change::One(earlier.into_iter().collect()))
            }
        })
    }
}

impl<T: Cached> State<T> {
    fn read(&self, object: DynamicObject) -> serde_json::Result<Arc<T>> {
        let earlier = (self.objects.get(&name_of(&object.metadata)))
            .filter(|earlier| version(earlier.metadata()) <= version(&object.metadata));
        T::read(object, earlier.map(AsRef::as_ref)).map(Arc::new)
    }

    fn list(&mut self, object: &Arc<T>) {
        if let Some(listing) = &mut self.listing {
            let held = listing
                .entry(name_of(object.metadata()))
                .or_insert_with(|| Arc::clone(object));
            if version(held.metadata()) < version(object.metadata()) {
                *held = Arc::clone(object);
            }
        }
    }

    fn put_if_newer(&mut self, object: &Arc<T>) {
        let name = name_of(object.metadata());
        let held = self.objects.get(&name);
        if held.is_some_and(|held| version(held.metadata()) > version(object.metadata())) {
            return;
        }
        self.remove(&name);
        for key in object.index_keys() {
            self.index.entry(key).or_default().insert(name.clone());
        }
        self.objects.insert(name, Arc::clone(object));
    }

    fn remove(&mut self, name: &Name) {
        for key in self
            .objects
            .remove(name)
            .iter()
            .flat_map(|object| object.index_keys())
        {
            if let Some(names) = self.index.get_mut(&key) {
                names.remove(name);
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
