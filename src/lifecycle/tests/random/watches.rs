//! A model of the controller's caches. They also store the replies to the controller's own reads
//! and writes, and never go back to an older version of an object.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use crate::engine::{Source, Terraform};
use crate::lifecycle::Observed;
use crate::lifecycle::tests::engine::is_deleting;
use crate::lifecycle::tests::world::{World, parse};
use crate::objects::{Key, Kind};

/// The caches, and the watches that fill them.
pub struct Watches {
    /// What the caches contain.
    pub view: Observed,
    pub has_claim: bool,
    versions: BTreeMap<Key, u64>,
    /// The changes that the lagging watch has yet to deliver.
    behind: VecDeque<(u64, Key, Value)>,
    /// The kind whose watch lags, and how many changes it delivers in a round.
    pub lag: Option<(Kind, usize)>,
}

/// Returns the `resourceVersion` in this metadata as a number, or 0 if it has none.
pub fn version(meta: &Value) -> u64 {
    let text = meta["resourceVersion"].as_str();
    text.map_or(0, |text| text.parse().unwrap())
}

/// Puts an object into a view, or takes it out if it is null.
pub fn show(view: &mut Observed, key: &Key, object: &Value) {
    fn set<T>(all: &mut BTreeMap<Key, Arc<T>>, key: &Key, object: Option<T>) {
        match object {
            Some(object) => all.insert(key.clone(), Arc::new(object)),
            None => all.remove(key),
        };
    }
    let object = Some(object).filter(|object| !object.is_null());
    match key.kind {
        Kind::Claim => view.claim = object.map_or(view.claim.clone(), |it| Arc::new(parse(it))),
        Kind::ClaimRecord => view.record = object.map(|it| Arc::new(parse(it))),
        Kind::Terraform(_) => {
            let earlier = view.terraforms.get(key).map(AsRef::as_ref);
            let read = object.map(|it| Terraform::read(parse(it), earlier));
            set(&mut view.terraforms, key, read);
        }
        Kind::Source => set(
            &mut view.sources,
            key,
            object.map(|it| Source::read(parse(it))),
        ),
        Kind::Secret => set(&mut view.secrets, key, object.map(parse)),
        Kind::PlanApproval => set(&mut view.approvals, key, object.map(parse)),
        _ => {}
    }
}

impl Watches {
    /// Returns caches that are filled from a list of every object, as after a start. `blank` is a
    /// snapshot that contains only a claim.
    pub fn list(blank: &Observed, world: &mut World) -> Self {
        let mut watches = Self {
            view: blank.clone(),
            has_claim: false,
            versions: BTreeMap::new(),
            behind: VecDeque::new(),
            lag: None,
        };
        world.changes.clear();
        for (key, object) in &world.objects {
            watches.take(version(&object["metadata"]), key, object);
        }
        watches
    }

    /// Stores a version of an object, unless the cache has that version or a newer one.
    fn take(&mut self, version: u64, key: &Key, object: &Value) {
        let cached = self.versions.entry(key.clone()).or_default();
        if *cached < version {
            *cached = version;
            show(&mut self.view, key, object);
            if key.kind == Kind::Claim {
                self.has_claim = !object.is_null();
            }
        }
    }

    /// Stores the reply to a read or a write. A reply never removes an object from a cache, and a
    /// reply with a deleted claim is ignored.
    pub fn learn(&mut self, key: &Key, object: Option<&Value>) {
        if let Some(object) = object.filter(|it| key.kind != Kind::Claim || !is_deleting(it)) {
            self.take(version(&object["metadata"]), key, object);
        }
    }

    /// Returns whether the lagging watch has undelivered changes.
    pub fn is_behind(&self) -> bool {
        !self.behind.is_empty()
    }

    /// Delivers one round's changes to the caches, and returns whether there were any.
    pub fn deliver(&mut self, world: &mut World) -> bool {
        let (lagging, mut pace) = self.lag.unzip();
        let mut has_news = false;
        for change in std::mem::take(&mut self.behind)
            .into_iter()
            .chain(world.changes.drain(..))
        {
            let (version, key, object) = &change;
            if lagging == Some(key.kind) {
                pace = pace.and_then(|left| left.checked_sub(1));
                if pace.is_none() {
                    self.behind.push_back(change);
                    continue;
                }
            }
            self.take(*version, key, object);
            has_news = true;
        }
        has_news
    }
}
