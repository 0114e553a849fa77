//! The watches that run through the proxy, which a test can hold back or cut.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::body::Body;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{oneshot, watch};

use super::request::Request;

type Choice = Box<dyn Fn(&Request) -> bool + Send + Sync>;

/// How the API server answers when a watch that was cut is taken up again.
#[derive(Clone, Copy, PartialEq)]
pub enum Resumption {
    /// With the events that were missed.
    Replayed,
    /// With 410, so that the controller must list anew and never sees those events.
    Expired,
}

#[derive(Default)]
pub struct Watches {
    held: watch::Sender<Option<Choice>>,
    open: Mutex<Vec<(Request, oneshot::Sender<()>)>>,
    expired: Mutex<BTreeSet<String>>,
    delivered: Arc<AtomicUsize>,
}

impl Watches {
    /// Keeps back the events of the chosen watches, open or yet to be, in place of an earlier choice.
    pub fn hold(&self, choice: impl Fn(&Request) -> bool + Send + Sync + 'static) {
        self.held.send_replace(Some(Box::new(choice)));
    }

    /// Delivers what was kept back, in order.
    pub fn release(&self) {
        self.held.send_replace(None);
    }

    /// Breaks the chosen watches, losing what was kept back, and says how many there were.
    pub fn cut(&self, resumption: Resumption, choice: impl Fn(&Request) -> bool) -> usize {
        let mut open = self.open.lock();
        open.retain(|(_, line)| !line.is_closed());
        let chosen: Vec<_> = open.extract_if(.., |(watch, _)| choice(watch)).collect();
        if resumption == Resumption::Expired {
            let selections = chosen.iter().map(|(watch, _)| watch.selection());
            self.expired.lock().extend(selections);
        }
        chosen.len()
    }

    /// Grows whenever the controller is sent news.
    pub fn bytes_delivered(&self) -> usize {
        self.delivered.load(SeqCst)
    }

    /// The API server refuses an old version in the stream, and not in the status line.
    pub(super) fn expiry(&self, watch: &Request) -> Option<Body> {
        let event = json!({"type": "ERROR", "object": {
            "apiVersion": "v1", "kind": "Status", "status": "Failure",
            "code": 410, "reason": "Expired", "message": "too old resource version",
        }});
        let is_expired = self.expired.lock().remove(&watch.selection());
        is_expired.then(|| format!("{event}\n").into())
    }

    pub(super) fn relay(&self, watch: Request, events: Body) -> Body {
        let (line, cut) = oneshot::channel();
        self.open.lock().push((watch.clone(), line));
        let (watch, held) = (Arc::new(watch), self.held.subscribe());
        let events = events.into_data_stream().then(move |chunk| {
            let (watch, mut held) = (Arc::clone(&watch), held.clone());
            async move {
                let is_free = |held: &Option<Choice>| !held.as_ref().is_some_and(|it| it(&watch));
                drop(held.wait_for(is_free).await);
                chunk.map_err(io::Error::other)
            }
        });
        let delivered = Arc::clone(&self.delivered);
        let events = events.inspect_ok(move |chunk| {
            delivered.fetch_add(chunk.len(), SeqCst);
        });
        let start = (Box::pin(events), cut);
        Body::from_stream(futures::stream::try_unfold(
            start,
            |(mut events, mut cut)| async {
                tokio::select! {
                    biased;
                    _ = &mut cut => Err(io::Error::other("cut")),
                    chunk = events.next() => Ok(chunk.transpose()?.map(|it| (it, (events, cut)))),
                }
            },
        ))
    }
}
