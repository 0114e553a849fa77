//! A loopback proxy to the sandbox's API server, with the controller's own rights.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use hyper::body::Incoming;
use hyper::header::{CONTENT_LENGTH, HOST, RETRY_AFTER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};

use super::blinkers::Blinkers;
use super::request::Request;
use super::watches::Watches;
use crate::support::SANDBOX;

/// An error closes the connection with no reply.
type Reply = Result<Response<Body>, Box<dyn Error + Send + Sync>>;
type Rule = Box<dyn FnMut(&Request) -> Verdict + Send>;

pub enum Verdict {
    Pass,
    /// The API server never sees it. kube's client tries 429, 503 and 504 again by itself.
    Refuse {
        code: u16,
        retry_after: Option<u32>,
    },
    /// Sends it, and calls back with the API server's answer before the controller has that. The
    /// callback may block. Not for a watch.
    After(Box<dyn FnOnce(&Exchange) -> Delivery + Send>),
}

#[derive(PartialEq)]
pub enum Delivery {
    Deliver,
    /// Closes the connection instead.
    Lose,
}

/// A request that reached the API server.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    pub code: u16,
    /// Null unless it answers a write.
    pub answer: Value,
}

impl Exchange {
    pub fn committed(&self) -> bool {
        self.request.is_write() && (200..300).contains(&self.code)
    }
}

pub struct Proxy {
    pub address: SocketAddr,
    relay: Arc<Relay>,
    server: JoinHandle<()>,
}

struct Relay {
    upstream: kube::Client,
    blinkers: Option<Blinkers>,
    rule: Mutex<Rule>,
    log: Mutex<Vec<Exchange>>,
    watches: Watches,
}

impl Proxy {
    pub fn start() -> Self {
        Self::with(None)
    }

    /// Lists and watches show only the objects of that scene.
    pub fn showing_only(scene: &str) -> Self {
        Self::with(Some(Blinkers(scene.to_owned())))
    }

    fn with(blinkers: Option<Blinkers>) -> Self {
        let relay = Arc::new(Relay {
            blinkers,
            upstream: SANDBOX.controllers_client(),
            rule: Mutex::new(Box::new(|_| Verdict::Pass)),
            log: Mutex::default(),
            watches: Watches::default(),
        });
        let bound = SANDBOX.runtime.block_on(TcpListener::bind("127.0.0.1:0"));
        let listener = bound.unwrap();
        Self {
            address: listener.local_addr().unwrap(),
            server: SANDBOX.runtime.spawn(serve(listener, Arc::clone(&relay))),
            relay,
        }
    }

    /// Judges every request from now on, one at a time. It must not block or call the API server.
    pub fn rule(&self, rule: impl FnMut(&Request) -> Verdict + Send + 'static) {
        *self.relay.rule.lock() = Box::new(rule);
    }

    /// In the order of the answers.
    pub fn log(&self) -> Vec<Exchange> {
        self.relay.log.lock().clone()
    }

    pub fn watches(&self) -> &Watches {
        &self.relay.watches
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, relay: Arc<Relay>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        stream.set_nodelay(true).unwrap();
        let relay = Arc::clone(&relay);
        // In a task of its own, so that what a dying controller has sent is still logged.
        let service = service_fn(move |request| {
            let reply = tokio::spawn(Arc::clone(&relay).answer(request));
            async { reply.await? }
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

impl Relay {
    async fn answer(self: Arc<Self>, incoming: hyper::Request<Incoming>) -> Reply {
        let (mut head, body) = incoming.into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await?;
        let request = Request::new(&head, &body);
        let verdict = self.rule.lock()(&request);
        if let Verdict::Refuse { code, retry_after } = verdict {
            return refusal(code, retry_after);
        }
        let is_watch = request.verb == "watch";
        if is_watch && let Some(expiry) = self.watches.expiry(&request) {
            return Ok(Response::new(expiry));
        }

        head.headers.remove(HOST);
        if let Some(uri) = self.blinkers.as_ref().and_then(|it| it.narrow(&request)) {
            head.uri = uri;
        }
        let outgoing = hyper::Request::from_parts(head, body.into());
        let (mut head, body) = self.upstream.send(outgoing).await?.into_parts();
        let mut exchange = Exchange {
            request,
            code: head.status.as_u16(),
            answer: Value::Null,
        };
        if is_watch {
            let events = match self.blinkers.clone() {
                Some(blinkers) => blinkers.watch(Body::new(body)),
                None => Body::new(body),
            };
            let events = self.watches.relay(exchange.request.clone(), events);
            self.log.lock().push(exchange);
            return Ok(Response::from_parts(head, events));
        }
        let mut body = body.collect_bytes().await?;
        if let Some(blinkers) = &self.blinkers
            && exchange.request.verb == "list"
            && head.status.is_success()
        {
            body = blinkers.list(&body)?;
            head.headers.remove(CONTENT_LENGTH);
        }
        if exchange.request.is_write() {
            exchange.answer = serde_json::from_slice(&body).unwrap_or_default();
        }
        self.log.lock().push(exchange.clone());
        if let Verdict::After(callback) = verdict
            && tokio::task::spawn_blocking(move || callback(&exchange)).await? == Delivery::Lose
        {
            return Err("the reply is lost".into());
        }
        Ok(Response::from_parts(head, body.into()))
    }
}

fn refusal(code: u16, retry_after: Option<u32>) -> Reply {
    let reason = StatusCode::from_u16(code)?.canonical_reason();
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code,
        "reason": reason.unwrap_or_default().replace(' ', ""), "message": "refused by the test",
    });
    let mut response = Response::builder().status(code);
    if let Some(seconds) = retry_after {
        response = response.header(RETRY_AFTER, seconds);
    }
    Ok(response.body(status.to_string().into())?)
}
