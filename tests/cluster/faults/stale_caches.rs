//! Tests the controller when its caches are stale or have missed events.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};

use super::controller::Controller;
use super::forced_removal::remove_by_force;
use super::is_full_size;
use super::proxy::{Delivery, Proxy, ProxyAction};
use super::watches::Resumption;
use crate::support::{Object, TestEnv, assert_mentions, condition, eventually, stdout_of};

/// Delays the watch events of a resource, which the controller must be watching.
fn hold(proxy: &Proxy, resource: &'static str) {
    assert!(count(proxy, "watch", resource) > 0, "no watch to hold");
    proxy.watches().hold(move |it| it.resource == resource);
}

fn count(proxy: &Proxy, verb: &str, resource: &str) -> usize {
    let requests = proxy.log().into_iter().map(|it| it.request);
    (requests.filter(|it| it.verb == verb && it.resource == resource)).count()
}

/// Returns the claim as it was after each status that the controller wrote for this generation.
fn reports(proxy: &Proxy, claim: &Value) -> Vec<Value> {
    let answers = proxy.log().into_iter().map(|it| it.answer);
    let reports = answers.filter(|it| {
        it["metadata"]["uid"] == claim["metadata"]["uid"]
            && it["status"]["observedGeneration"] == claim["metadata"]["generation"]
    });
    reports.collect()
}

#[test]
fn an_old_copy_of_a_deleted_claim_does_not_destroy_its_successor() {
    let env = TestEnv::exclusive("old-copy").with_one_stage();
    let proxy = Proxy::start();
    let _controller = Controller::behind(&proxy);
    let claim = env.ready_claim(json!({}));
    let (old, terraform) = (claim.get(), env.terraform("database").get());

    // The controller sees the deletion, but all its requests fail until a new claim has taken the
    // name.
    let attempts = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&attempts);
    proxy.rule(move |request| {
        if !request.namespace.starts_with("old-copy") || request.resource == "events" {
            return ProxyAction::Forward;
        }
        counted.fetch_add(1, SeqCst);
        ProxyAction::Refuse {
            code: 500,
            retry_after: None,
        }
    });
    claim.delete();
    // The first request could still belong to the reconcile that made the claim Ready.
    eventually("it acting on the deletion", || {
        (attempts.load(SeqCst) > 1).then_some(()).ok_or("nothing")
    });
    hold(&proxy, "stores");
    remove_by_force(&claim);
    env.claim("orders", json!({"size": 21}));
    proxy.rule(|_| ProxyAction::Forward);
    claim.until("the new claim found past the cache", |it| {
        assert_eq!(env.journal(), ["create database"]);
        it["metadata"]["finalizers"].is_array()
    });

    proxy.watches().release();
    let new = claim.until_ready();
    assert_ne!(new["metadata"]["uid"], old["metadata"]["uid"]);
    assert_eq!(new["status"]["id"], old["status"]["id"]);
    assert_eq!(new["status"]["seen"]["size"], 21);
    let uid = &env.terraform("database").get()["metadata"]["uid"];
    assert_eq!(*uid, terraform["metadata"]["uid"]);
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_stale_terraform_object_or_stale_outputs_do_not_make_a_claim_ready() {
    let mut env = TestEnv::exclusive("old-child");
    env.spec["claim"]["schema"]["unused"] = "string".into();
    let proxy = Proxy::start();
    let _controller = Controller::behind(&proxy);
    let claim = env.ready_claim(json!({}));

    // The cache shows that each stage has applied, but still holds its earlier outputs.
    hold(&proxy, "secrets");
    let edited = claim.patch(json!({"spec": {"subnets": ["a"]}}));
    claim.until_ready();
    let first_ready = eventually("that report", || {
        let mut reports = reports(&proxy, &edited).into_iter();
        (reports.find(|it| condition(it, "Ready")["status"] == "True")).ok_or("none")
    });
    assert_eq!(
        first_ready["status"]["seen"]["subnet_ids"],
        json!(["subnet-a"])
    );
    proxy.watches().release();

    // The cache shows the `Terraform` object as Ready, although it has since been edited.
    hold(&proxy, "terraforms");
    let database = env.terraform("database");
    database.patch(json!({"spec": {"suspend": true, "vars": []}}));
    let edited = claim.patch(json!({"spec": {"unused": "a new generation"}}));
    let first = eventually("a report on the edit", || {
        reports(&proxy, &edited).into_iter().next().ok_or("none")
    });
    assert_eq!(condition(&first, "Ready")["status"], "False");
    assert_ne!(database.get()["spec"]["vars"], json!([]));

    proxy.watches().release();
    assert_eq!(claim.until_ready()["status"]["seen"]["size"], 20);
    let built = ["create network", "create database", "create subnet a"];
    assert_eq!(env.journal(), built);
}

#[test]
fn edits_and_deletions_that_the_controller_missed_are_caught_up_with() {
    let env = TestEnv::exclusive("missed").with_one_stage();
    let proxy = Proxy::start();
    let controller = Controller::behind(&proxy);
    env.serve();
    let mut journal = vec!["create database"; 4];
    // `None` means that the controller is stopped, instead of its watches being cut.
    let mut gaps = vec![Some(Resumption::Expired), None];
    gaps.extend(is_full_size().then_some(Some(Resumption::Replayed)));
    for (gap, size) in gaps.into_iter().zip(21..) {
        let claims = ["edited", "reborn", "vanished", "doomed", "orders"];
        let claims = claims.map(|name| {
            if ["edited", "reborn"].contains(&name) {
                env.claim(name, json!({"size": size - 1}))
            } else {
                env.claim(name, json!({}))
            }
        });
        let before = claims.each_ref().map(|claim| claim.until_ready());
        let [edited, reborn, vanished, doomed, _] = &claims;
        let object_of = |claim: &Value| {
            let stage = &claim["status"]["claimform"]["stages"][0];
            env.terraform_named(stage["resourceRef"]["name"].as_str().unwrap())
        };
        let lists = count(&proxy, "list", "terraforms");

        match gap {
            Some(_) => proxy.watches().hold(|_| true),
            None => controller.kill(),
        }
        env.claim("edited", json!({"size": size}));
        // Nothing else happens to this Secret's claim, so only the cache can notice the deletion.
        env.connection_secret().delete();
        remove_by_force(reborn);
        env.claim("reborn", json!({"size": size}));
        remove_by_force(vanished);
        doomed.delete();
        // The engine lets no suspended object go.
        object_of(&before[3]).patch(json!({"spec": {"suspend": null}}));
        object_of(&before[3]).delete();
        object_of(&before[3]).until_gone();
        assert_eq!(edited.get()["status"], before[0]["status"], "it saw them");
        match gap {
            Some(resumption) => assert!(proxy.watches().cut(resumption, |_| true) > 10),
            None => controller.start(),
        }
        proxy.watches().release();

        for (claim, before) in [edited, reborn].into_iter().zip(&before) {
            let status = &claim.until_ready()["status"];
            assert_eq!(status["seen"]["size"], size);
            assert_eq!(status["id"], before["status"]["id"]);
        }
        (env.connection_secret()).until("it written again", |_| true);
        doomed.until_gone();
        eventually("the claim that vanished reported", || {
            let mut records = env.records();
            records.retain(|it| it["spec"]["standing"] == "Orphaned");
            let names: Value =
                (records.iter().map(|it| it["spec"]["claim"]["name"].clone())).collect();
            (names == json!(["vanished"])).then_some(()).ok_or(names)
        });
        let has_listed = count(&proxy, "list", "terraforms") > lists;
        assert_eq!(has_listed, gap != Some(Resumption::Replayed));
        journal.extend(["create database", "destroy database"]);
        assert_eq!(env.journal(), journal);
    }
    // Create the claim again, so that the test's cleanup deletes its objects.
    let last = env.claim("vanished", json!({}));
    last.until("it held again", |it| {
        it["metadata"]["finalizers"].is_array()
    });
}

#[test]
fn a_field_is_not_dropped_from_under_a_claim_that_is_made_meanwhile() {
    let mut env = TestEnv::exclusive("made-meanwhile").with_one_stage();
    env.spec["claim"]["schema"]["owner"] = "string".into();
    let proxy = Proxy::start();
    let _controller = Controller::behind(&proxy);
    env.ready_claim(json!({}));
    let before = env.crd().get();

    let mut late = Some(json!({
        "apiVersion": env.spec["claim"]["apiVersion"], "kind": "Store",
        "metadata": {"name": "late", "namespace": env.name}, "spec": {"owner": "sales"},
    }));
    proxy.rule(move |request| {
        let is_list = request.verb == "list" && request.path.contains("/made-meanwhile.");
        match late.take_if(|_| is_list) {
            Some(late) => ProxyAction::ForwardThen(Box::new(move |_| {
                Object::apply(&late);
                Delivery::Deliver
            })),
            None => ProxyAction::Forward,
        }
    });
    let schema = env.spec["claim"]["schema"].as_object_mut().unwrap();
    schema.remove("owner");
    let refused = env.apply_composition().until_reason("Invalid");
    assert_mentions(&refused["status"]["faults"], &["made-meanwhile/late"]);
    assert_eq!(env.crd().get()["spec"], before["spec"]);
}

#[test]
fn an_import_that_the_cache_lacks_stops_the_first_apply() {
    let env = TestEnv::exclusive("unseen-import").with_one_stage();
    let proxy = Proxy::start();
    let _controller = Controller::behind(&proxy);
    env.serve();
    hold(&proxy, "claimimports");
    stdout_of(
        env.command("import", "orders")
            .arg("terraform_data.database=theirs"),
    );
    let plan = env.claim("orders", json!({})).until_plan();
    assert_eq!((&plan["imports"], env.journal().len()), (&json!(1), 0));
}
