//! Tests that the proxy injects the faults that the other tests rely on.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::json;

use super::controller::Controller;
use super::proxy::{Delivery, Proxy, ProxyAction};
use super::request::Request;
use super::watches::Resumption;
use crate::support::{TestEnv, eventually};

#[test]
fn the_proxy_can_delay_and_cut_watches_refuse_requests_and_kill_the_controller() {
    let env = TestEnv::exclusive("proxy").with_one_stage();
    let proxy = Proxy::start();
    let controller = Arc::new(Controller::behind(&proxy));
    env.serve();
    let is_ours = |request: &Request| request.path == "/apis/proxy.example.com/v1/stores";
    let count = |verb: &str| {
        let log = proxy.log().into_iter().map(|it| it.request);
        log.filter(|it| it.verb == verb && is_ours(it)).count()
    };
    eventually("a watch", || {
        (count("watch") > 0).then_some(()).ok_or("none")
    });

    let (killed, kills) = mpsc::channel();
    let (victim, mut refusals) = (Arc::downgrade(&controller), 0..1);
    proxy.rule(move |request| match (request.verb, &*request.resource) {
        // An earlier test may have left a claim that lacks its record.
        _ if request.body["spec"]["claim"]["namespace"] != "proxy" => ProxyAction::Forward,
        ("create", "claimrecords") if refusals.next().is_some() => ProxyAction::Refuse {
            code: 500,
            retry_after: None,
        },
        ("create", "claimrecords") => {
            let (victim, killed) = (victim.upgrade().unwrap(), killed.clone());
            ProxyAction::ForwardThen(Box::new(move |exchange| {
                victim.kill();
                killed.send(exchange.committed()).unwrap();
                Delivery::Lose
            }))
        }
        _ => ProxyAction::Forward,
    });
    proxy.watches().hold(is_ours);
    let claim = env.claim("orders", json!({}));
    let lists = count("list");
    // The API server ends the watches of a new CRD by itself, so for a moment there may be none.
    eventually("the watch cut", || {
        let cut = proxy.watches().cut(Resumption::Expired, is_ours);
        (cut > 0).then_some(()).ok_or("none is open")
    });
    eventually("a new list", || {
        (count("list") > lists).then_some(()).ok_or("none")
    });
    proxy.watches().release();
    assert_eq!(kills.recv_timeout(Duration::from_mins(3)), Ok(true));
    assert_eq!((env.records().len(), env.terraforms().len()), (1, 0));

    controller.start();
    claim.until_ready();
}
