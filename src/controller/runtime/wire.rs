//! Parses the objects that the API server returns.
//!
//! Managed fields are skipped unparsed, since they are half of an object's text and are never used.
//! Nesting is limited here because the API server allows more of it than `serde_json` does, and one
//! such object would fail every list of its kind.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use kube::Resource;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta, TypeMeta};
use kube::runtime::watcher::Event;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::api::JsonMap;

/// The deepest nesting that is parsed. Files have the same limit.
const MAX_DEPTH: usize = 100;
/// The field that is added to an object whose deepest parts have been replaced by null.
const CUT: &str = "claimform.dev/cut";

/// The error for an object whose deepest parts were cut off.
#[derive(Debug, thiserror::Error)]
#[error(
    "it is nested deeper than the limit of {MAX_DEPTH} levels, so nothing is changed; flatten it"
)]
pub struct TooDeep;

/// An object without its managed fields, and without any parts that are nested too deeply.
#[derive(Clone, Debug)]
pub struct Wire(DynamicObject);

impl Wire {
    /// Returns the object, unless parts of it were cut off.
    pub fn whole(self) -> Result<DynamicObject, TooDeep> {
        is_whole(&self.0).then_some(self.0).ok_or(TooDeep)
    }
}

/// Returns the object even if it was cut. It must then be neither rendered nor written back.
impl From<Wire> for DynamicObject {
    fn from(wire: Wire) -> Self {
        wire.0
    }
}

/// Returns whether no part of the object was cut off.
pub fn is_whole(object: &DynamicObject) -> bool {
    object.data.get(CUT).is_none()
}

/// Converts the object in a watch event, even if it was cut.
pub fn unwrap_event(event: Event<Wire>) -> Event<DynamicObject> {
    match event {
        Event::Apply(wire) => Event::Apply(wire.0),
        Event::Delete(wire) => Event::Delete(wire.0),
        Event::Init => Event::Init,
        Event::InitApply(wire) => Event::InitApply(wire.0),
        Event::InitDone => Event::InitDone,
    }
}

impl<'de> Deserialize<'de> for Wire {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let was_cut = Cell::new(false);
        let root = Level {
            depth: 0,
            is_metadata: false,
            was_cut: &was_cut,
        };
        let Value::Object(mut fields) = root.deserialize(deserializer)? else {
            return Err(de::Error::custom("expected an object"));
        };
        if was_cut.get() {
            fields.insert(CUT.to_owned(), true.into());
        }
        let mut text = |name| Some(fields.remove(name)?.as_str()?.to_owned());
        let types = text("apiVersion").zip(text("kind"));
        let metadata = fields.remove("metadata").map(serde_json::from_value);
        let metadata = metadata.transpose().map_err(de::Error::custom)?;
        Ok(Self(DynamicObject {
            types: types.map(|(api_version, kind)| TypeMeta { api_version, kind }),
            metadata: metadata.unwrap_or_default(),
            data: fields.into(),
        }))
    }
}

/// Parses one JSON value at a known depth.
#[derive(Clone, Copy)]
struct Level<'c> {
    depth: usize,
    is_metadata: bool,
    was_cut: &'c Cell<bool>,
}

impl Level<'_> {
    fn below(self, key: &str) -> Self {
        Self {
            depth: self.depth + 1,
            is_metadata: self.depth == 0 && key == "metadata",
            ..self
        }
    }
}

impl<'de> DeserializeSeed<'de> for Level<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth <= MAX_DEPTH {
            return deserializer.deserialize_any(self);
        }
        self.was_cut.set(true);
        IgnoredAny::deserialize(deserializer).map(|_| Value::Null)
    }
}

macro_rules! scalars {
    ($($visit:ident($scalar:ty)),*) => {$(
        fn $visit<E>(self, scalar: $scalar) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Level<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    scalars!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.below("")).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut fields = JsonMap::new();
        while let Some(key) = entries.next_key::<String>()? {
            if self.is_metadata && key == "managedFields" {
                entries.next_value::<IgnoredAny>()?;
            } else {
                let value = entries.next_value_seed(self.below(&key))?;
                fields.insert(key, value);
            }
        }
        Ok(fields.into())
    }
}

impl Resource for Wire {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}

#[cfg(test)]
mod tests {
    use kube::core::{ObjectList, WatchEvent};
    use serde_json::json;

    use super::*;

    fn nested(levels: usize) -> String {
        format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels))
    }

    #[test]
    fn all_but_the_managed_fields_is_kept() {
        let object = json!({
            "apiVersion": "v1", "kind": "Store", "metadata": {"name": "a"},
            "spec": {"metadata": {"managedFields": [null, true, -1, u64::MAX, 0.5, "\n"]}},
        });
        let managed = format!(
            r#""name":"a","managedFields":[{{"fieldsV1":{}}}]"#,
            nested(5000)
        );
        let text = object.to_string().replace(r#""name":"a""#, &managed);
        let read = serde_json::from_str::<Wire>(&text)
            .unwrap()
            .whole()
            .unwrap();
        assert_eq!(json!(read), object);
    }

    #[test]
    fn an_object_that_is_too_deep_spoils_no_list_or_watch() {
        let object = |levels| format!(r#"{{"metadata":{{"name":"a"}},"spec":{}}}"#, nested(levels));
        let list = format!(
            r#"{{"metadata":{{}},"items":[{},{},{}]}}"#,
            object(99),
            object(100),
            object(9000)
        );
        let list: ObjectList<Wire> = serde_json::from_str(&list).unwrap();
        let are_whole: Vec<_> = list.into_iter().map(|it| it.whole().is_ok()).collect();
        assert_eq!(are_whole, [true, false, false]);
        let event = format!(r#"{{"type":"ADDED","object":{}}}"#, object(9000));
        let event: WatchEvent<Wire> = serde_json::from_str(&event).unwrap();
        assert!(matches!(event, WatchEvent::Added(it) if it.0.metadata.name.is_some()));
    }
}
