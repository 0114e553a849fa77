//! Tests that nothing is destroyed when a CRD, package, Composition or claim is removed by force,
//! whether or not the controller is running.

use serde_json::{Value, json};

use super::backup::create;
use super::is_full_size;
use crate::support::{Object, SANDBOX, TestEnv, add_package, condition, eventually, settled_spec};

const BUILT: [&str; 1] = ["create database"];

/// Deletes an object and removes its finalizers, as people do when a deletion is stuck.
pub fn remove_by_force(object: &Object) {
    object.delete();
    eventually("its finalizers lifted", || match object.find() {
        Some(_) => (object.try_patch(json!({"metadata": {"finalizers": null}}))).map(drop),
        None => Ok(()),
    });
}

/// Edits a field that no stage reads, so that the controller must report on a new generation.
fn touch(claim: &Object) {
    let version = claim.get()["metadata"]["resourceVersion"].take();
    claim.patch(json!({"spec": {"subnets": [version]}}));
}

fn until_established(crd: &Object) {
    crd.until("the CRD established", |crd| {
        condition(crd, "Established")["status"] == "True"
    });
}

#[test]
fn claims_whose_crd_went_while_the_controller_was_stopped_are_retained() {
    let env = TestEnv::exclusive("crd-unseen").with_one_stage();
    // If the CRD is removed by force, its deleted claims stay in etcd and come back with the next
    // CRD.
    for by_force in [false, true] {
        let claim = env.ready_claim(json!({}));
        let (crd, record) = (env.crd(), Object::of(&env.records()[0]));
        let old_uid = crd.get()["metadata"]["uid"].take();
        SANDBOX.stop_controller();
        crd.delete();
        claim.until("the claim deleted with its CRD", |it| {
            it["metadata"]["deletionTimestamp"].is_string()
        });
        if by_force {
            remove_by_force(&crd);
            crd.until_gone();
        }

        SANDBOX.start_controller();
        eventually("its record retained", || {
            assert_eq!(env.journal(), BUILT);
            let standing = record.get()["spec"]["standing"].take();
            (standing == "Retained").then_some(()).ok_or(standing)
        });
        crd.until("a new CRD", |it| it["metadata"]["uid"] != old_uid);
        until_established(&crd);
        claim.until_gone();
    }
    assert_eq!(env.journal(), BUILT);
}

#[test]
fn a_package_composition_or_claim_that_is_removed_by_force_leaves_its_stages_running() {
    let env = TestEnv::exclusive("forced").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (composition, versions) = (env.apply_composition(), env.terraform_versions());
    let put_back = || {
        add_package(&env.name, json!({}));
        env.ready_claim(json!({}));
        assert_eq!(env.terraform_versions(), versions);
        assert_eq!(env.journal(), BUILT);
    };

    remove_by_force(&env.package());
    composition.until_reason("Invalid");
    touch(&claim);
    claim.until_reason("CompositionInvalid");
    remove_by_force(&composition);
    claim.until_reason("CompositionMissing");
    assert_eq!(env.sources().len(), 1);
    put_back();

    SANDBOX.stop_controller();
    for object in [&claim, &composition, &env.package()] {
        remove_by_force(object);
        object.until_gone();
    }
    SANDBOX.start_controller();
    Object::of(&env.records()[0]).until("the record orphaned", |it| {
        it["spec"]["standing"] == "Orphaned"
    });
    assert_eq!(env.sources().len(), 1);
    put_back();
}

/// This also deletes the Compositions and packages of earlier tests, which nothing needs any more.
#[test]
fn claimforms_own_crds_can_go_and_come_back_with_nothing_destroyed() {
    let env = TestEnv::exclusive("own-crds").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (versions, stages) = (env.terraform_versions(), env.records());
    let plurals = "claimrecords compositionrevisions planapprovals compositions modulepackages";
    let crds = plurals.split(' ').map(|plural| {
        let name = format!("{plural}.claimform.dev");
        let kind = "CustomResourceDefinition";
        Object::at("apiextensions.k8s.io/v1", kind, None, &name).get()
    });
    let crds: Vec<Value> = crds.collect();

    for is_stopped in [false].into_iter().chain(is_full_size().then_some(true)) {
        if is_stopped {
            SANDBOX.stop_controller();
        }
        for crd in &crds {
            Object::of(crd).delete();
        }
        for kind in ["Composition", "ModulePackage"] {
            let held = Object::at("claimform.dev/v1alpha1", kind, None, "").list_kind();
            let is_ours = |it: &Value| it["metadata"]["name"] == env.name;
            assert!(held.iter().any(is_ours), "its {kind} did not wait");
            for object in &held {
                remove_by_force(&Object::of(object));
            }
        }
        for crd in &crds {
            Object::of(crd).until_gone();
        }
        if !is_stopped {
            claim.until_reason("CrdMissing");
        }

        for crd in &crds {
            assert_eq!(create(crd), Ok(true));
        }
        for crd in &crds {
            until_established(&Object::of(crd));
        }
        SANDBOX.start_controller();
        touch(&claim);
        claim.until_reason("CompositionMissing");
        add_package(&env.name, json!({}));
        env.ready_claim(json!({}));
        assert_eq!(settled_spec(&env.records()[0]), settled_spec(&stages[0]));
        assert_eq!(env.terraform_versions(), versions);
        assert_eq!(env.journal(), BUILT);
    }
}
