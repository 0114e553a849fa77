//! Narrows lists and watches to one scene's objects, so that several controllers can share the
//! sandbox and none is woken by another's work.

use axum::body::{Body, Bytes};
use futures::TryStreamExt;
use hyper::Uri;
use serde_json::Value;

use super::request::Request;

/// Shows the objects that have this name anywhere in them.
#[derive(Clone)]
pub struct Blinkers(pub String);

impl Blinkers {
    /// Has the API server leave out the bulk, which is the status of other scenes' runs.
    pub fn narrow(&self, request: &Request) -> Option<Uri> {
        let is_of_runners = ["terraforms", "ocirepositories"].contains(&&*request.resource);
        let (group, plural) = request.path.rsplit_once('/')?;
        let uri = format!(
            "{group}/namespaces/{}-runners/{plural}?{}",
            self.0, request.query
        );
        (is_of_runners && request.namespace.is_empty()).then(|| uri.parse().unwrap())
    }

    pub fn list(&self, body: &[u8]) -> serde_json::Result<Bytes> {
        let mut list: Value = serde_json::from_slice(body)?;
        if let Some(items) = list.get_mut("items").and_then(Value::as_array_mut) {
            items.retain(|item| item.to_string().contains(&self.0));
        }
        Ok(list.to_string().into())
    }

    pub fn watch(self, events: Body) -> Body {
        let mut unread = Vec::new();
        Body::from_stream(events.into_data_stream().map_ok(move |chunk| {
            unread.extend_from_slice(&chunk);
            let whole = unread.iter().rposition(|byte| *byte == b'\n');
            let rest = unread.split_off(whole.map_or(0, |end| end + 1));
            let lines = String::from_utf8(std::mem::replace(&mut unread, rest)).unwrap();
            let shown = lines.split_inclusive('\n').filter(|it| self.shows(it));
            shown.collect::<String>()
        }))
    }

    fn shows(&self, event: &str) -> bool {
        event.contains(&self.0) || event.starts_with(r#"{"type":"ERROR""#)
    }
}
