//! A cache of one watch's objects, which also takes in the replies to the controller's own requests.
//!
//! kube's `Store` shows a write only once its watch event arrives, so a reconcile in between would
//! repeat the write.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use kube::core::{ApiResource, DynamicObject, ObjectMeta};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;

use super::error::Error;
use crate::api::labels;

/// An object's namespace and name, with a space between them so that they sort as the pair would.
type Name = Arc<str>;

/// A type that a [`Cache`] can hold.
pub trait Cached: Sized + Send + Sync + 'static {
    /// The form in which it is held. Kinds that grow with the number of claims have a small one.
    type Stored: Stored<Self>;

    /// Converts an object. `earlier` is the cached object of this name, unless that is newer.
    fn read(object: DynamicObject, earlier: Option<&Self>) -> serde_json::Result<Self>;

    fn metadata(&self) -> &ObjectMeta;

    /// Returns the keys under which [`Cache::indexed`] finds it.
    fn index_keys(&self) -> Vec<String> {
        Vec::new()
    }
}

/// A form in which a cache holds a `T`.
pub trait Stored<T>: Sized + Send + Sync {
    fn pack(object: &Arc<T>) -> serde_json::Result<Self>;

    /// Reverses `pack`. It never fails for a value that `pack` returned.
    fn unpack(&self) -> Option<Arc<T>>;
}

impl<T: Send + Sync> Stored<T> for Arc<T> {
    fn pack(object: &Self) -> serde_json::Result<Self> {
        Ok(Arc::clone(object))
    }

    fn unpack(&self) -> Option<Self> {
        Some(Arc::clone(self))
    }
}

/// What a watch event has changed.
pub enum Change<T> {
    /// One object, before and after the event. A new or deleted object has only one view.
    Object(Vec<Arc<T>>),
    /// The kind has been listed again, so anything may have changed or gone.
    Relisted,
}

/// The objects of one kind that a watch selects.
pub struct Cache<T: Cached> {
    pub resource: ApiResource,
    /// A label that the objects must have, or `!` and a label that they must lack.
    pub selector: Option<String>,
    state: Mutex<State<T>>,
}

struct Entry<T: Cached> {
    version: u64,
    stored: T::Stored,
}

struct State<T: Cached> {
    objects: HashMap<Name, Arc<Entry<T>>>,
    /// Each index key with the name of each object that has it. Most keys have one object, and a set
    /// of names for each would take several times the memory.
    index: BTreeSet<(Box<str>, Name)>,
    /// The newest version that the watch has delivered. It has delivered every earlier change.
    watched: u64,
    /// While a list runs: what it has returned, and what has been learned since it began.
    listing: Option<HashMap<Name, Arc<Entry<T>>>>,
}

/// Returns an object's `resourceVersion`. Every supported API server gives growing integers, and
/// without them the cache could not tell a late event from a new one.
fn version(meta: &ObjectMeta) -> Result<u64, Error> {
    let text = meta.resource_version.as_deref().unwrap_or_default();
    text.parse().map_err(|_| Error::Version(text.to_owned()))
}

fn join(namespace: &str, name: &str) -> Name {
    [namespace, name].join(" ").into()
}

fn name_of(meta: &ObjectMeta) -> Name {
    let namespace = meta.namespace.as_deref().unwrap_or_default();
    join(namespace, meta.name.as_deref().unwrap_or_default())
}

impl<T: Cached> Cache<T> {
    /// Returns an empty cache for all objects of a kind.
    pub fn new(resource: ApiResource) -> Self {
        let state = Mutex::new(State {
            objects: HashMap::new(),
            index: BTreeSet::new(),
            watched: 0,
            listing: None,
        });
        Self {
            resource,
            selector: None,
            state,
        }
    }

    /// Limits the cache to the objects that have this label.
    pub fn with_label(mut self, label: &str) -> Self {
        self.selector = Some(label.to_owned());
        self
    }

    /// Limits the cache to the objects that lack this label.
    pub fn without_label(self, label: &str) -> Self {
        self.with_label(&format!("!{label}"))
    }

    /// Returns one object. The namespace of a cluster-scoped object is empty.
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<T>> {
        self.state.lock().get(&join(namespace, name))
    }

    /// Returns the objects that have this index key.
    pub fn indexed(&self, key: &str) -> Vec<Arc<T>> {
        let state = self.state.lock();
        let names = state.names(key);
        names.filter_map(|name| state.get(name)).collect()
    }

    /// Counts the objects that have this index key and that `accepts` accepts, up to `limit`.
    pub fn count(&self, key: &str, limit: usize, accepts: impl Fn(&T) -> bool) -> usize {
        let state = self.state.lock();
        let names = state.names(key);
        let objects = names.filter_map(|name| state.get(name));
        objects.filter(|it| accepts(it)).take(limit).count()
    }

    /// Returns whether any object has this index key.
    pub fn has_indexed(&self, key: &str) -> bool {
        self.state.lock().names(key).next().is_some()
    }

    /// Returns every object, in no order.
    pub fn all(&self) -> Vec<Arc<T>> {
        let state = self.state.lock();
        let entries = state.objects.values();
        entries.filter_map(|entry| entry.stored.unpack()).collect()
    }

    /// Empties a cache whose watch has been stopped.
    pub fn clear(&self) {
        self.state.lock().clear();
    }

    /// Takes in an object that the API server has just returned, and returns it converted.
    pub fn learn(&self, object: DynamicObject) -> Result<Arc<T>, Error> {
        let has = |label| labels::label(&object.metadata, label).is_some();
        let is_selected = self.selector.as_deref().is_none_or(|selector| {
            selector
                .strip_prefix('!')
                .map_or_else(|| has(selector), |label| !has(label))
        });
        let mut state = self.state.lock();
        let earlier = state.get(&name_of(&object.metadata));
        let (object, entry) = read(object, earlier.as_deref())?;
        // An older object may have been deleted since, and no event would remove it again.
        if is_selected && entry.version > state.watched {
            state.add_to_listing(&object, &entry);
            state.put_if_newer(&object, entry, earlier.as_deref());
        }
        Ok(object)
    }

    /// Takes in a watch event, and returns what it has changed. A list changes nothing until its
    /// end. An object that cannot be read is logged and skipped.
    pub fn apply(&self, event: Event<DynamicObject>) -> Option<Change<T>> {
        let change = self.state.lock().apply(event);
        let kind = &self.resource.kind;
        change
            .inspect_err(|error| tracing::error!(kind, %error, "cannot read an object"))
            .ok()?
    }
}

fn read<T: Cached>(
    object: DynamicObject,
    cached: Option<&T>,
) -> Result<(Arc<T>, Arc<Entry<T>>), Error> {
    let new = version(&object.metadata)?;
    let earlier = cached.filter(|it| version(it.metadata()).is_ok_and(|old| old <= new));
    let object = Arc::new(T::read(object, earlier)?);
    let stored = Stored::pack(&object)?;
    Ok((
        object,
        Arc::new(Entry {
            version: new,
            stored,
        }),
    ))
}

impl<T: Cached> State<T> {
    fn get(&self, name: &Name) -> Option<Arc<T>> {
        self.objects.get(name)?.stored.unpack()
    }

    fn names(&self, key: &str) -> impl Iterator<Item = &Name> {
        let from_key = self.index.range((Box::from(key), Name::default())..);
        from_key.map_while(move |(it, name)| (**it == *key).then_some(name))
    }

    fn clear(&mut self) {
        self.objects.clear();
        self.index.clear();
    }

    fn apply(&mut self, event: Event<DynamicObject>) -> Result<Option<Change<T>>, Error> {
        Ok(match event {
            Event::Init => {
                self.listing = Some(HashMap::new());
                None
            }
            Event::InitApply(object) => {
                let earlier = self.get(&name_of(&object.metadata));
                let (object, entry) = read(object, earlier.as_deref())?;
                self.add_to_listing(&object, &entry);
                None
            }
            Event::InitDone => {
                self.clear();
                self.watched = 0;
                for entry in self.listing.take().unwrap_or_default().into_values() {
                    if let Some(object) = entry.stored.unpack() {
                        self.put_if_newer(&object, entry, None);
                    }
                }
                Some(Change::Relisted)
            }
            Event::Apply(object) => {
                self.watched = version(&object.metadata)?;
                let earlier = self.get(&name_of(&object.metadata));
                let (object, entry) = read(object, earlier.as_deref())?;
                self.put_if_newer(&object, entry, earlier.as_deref());
                Some(Change::Object(
                    earlier.into_iter().chain([object]).collect(),
                ))
            }
            Event::Delete(object) => {
                self.watched = version(&object.metadata)?;
                let earlier = self.get(&name_of(&object.metadata));
                if let Some(earlier) = &earlier {
                    self.remove_unless_newer(earlier, self.watched);
                }
                Some(Change::Object(earlier.into_iter().collect()))
            }
        })
    }

    fn add_to_listing(&mut self, object: &T, entry: &Arc<Entry<T>>) {
        let name = name_of(object.metadata());
        if let Some(listing) = &mut self.listing
            && listing
                .get(&name)
                .is_none_or(|it| it.version < entry.version)
        {
            listing.insert(name, Arc::clone(entry));
        }
    }

    /// Stores the object, unless `cached`, which has the same name, is newer.
    fn put_if_newer(&mut self, object: &T, entry: Arc<Entry<T>>, cached: Option<&T>) {
        if cached.is_none_or(|cached| self.remove_unless_newer(cached, entry.version)) {
            let name = name_of(object.metadata());
            for key in object.index_keys() {
                self.index.insert((key.into(), Arc::clone(&name)));
            }
            self.objects.insert(name, entry);
        }
    }

    /// Removes a cached object unless it is newer than `version`, and returns whether it did.
    fn remove_unless_newer(&mut self, object: &T, version: u64) -> bool {
        let name = name_of(object.metadata());
        if self
            .objects
            .get(&name)
            .is_some_and(|it| it.version > version)
        {
            return false;
        }
        self.objects.remove(&name);
        for key in object.index_keys() {
            self.index.remove(&(key.into(), Arc::clone(&name)));
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;
    use serde_json::json;

    use super::*;
    use crate::api::labels::CLAIM_ID;

    fn secret(version: &str) -> DynamicObject {
        let metadata = json!({"name": "s", "resourceVersion": version, "labels": {CLAIM_ID: "id"}});
        serde_json::from_value(json!({"metadata": metadata})).unwrap()
    }

    fn empty() -> Cache<Secret> {
        Cache::new(ApiResource::erase::<Secret>(&())).with_label(CLAIM_ID)
    }

    fn versions(cache: &Cache<Secret>) -> Vec<u64> {
        let secrets = cache.indexed("id").into_iter();
        secrets.map(|it| version(&it.metadata).unwrap()).collect()
    }

    #[test]
    fn a_late_event_does_not_undo_our_write() {
        let cache = empty();
        cache.learn(secret("7")).unwrap();
        cache.apply(Event::Apply(secret("5"))).unwrap();
        cache.apply(Event::Delete(secret("6"))).unwrap();
        assert_eq!(versions(&cache), [7]);
    }

    #[test]
    fn a_late_reply_does_not_revive_a_deleted_object() {
        let cache = empty();
        cache.apply(Event::Delete(secret("8"))).unwrap();
        cache.learn(secret("7")).unwrap();
        assert_eq!(versions(&cache), [0; 0]);
    }

    #[test]
    fn a_relist_drops_what_it_does_not_show() {
        let cache = empty();
        cache.apply(Event::Apply(secret("5"))).unwrap();
        cache.apply(Event::Init);
        assert_eq!(versions(&cache), [5]);
        cache.apply(Event::InitDone).unwrap();
        assert_eq!(versions(&cache), [0; 0]);
    }

    #[test]
    fn a_version_that_is_no_integer_is_an_error() {
        assert!(matches!(
            empty().learn(secret("a7")),
            Err(Error::Version(_))
        ));
    }
}
