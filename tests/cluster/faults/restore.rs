//! Tests that a restore from backup, with new UIDs and no status, destroys nothing, creates nothing
//! twice and applies nothing unapproved, whatever the order of the objects.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use futures::{StreamExt, TryStreamExt, future};
use kube::api::{WatchEvent, WatchParams};
use serde_json::{Value, json};

use super::backup::Part::{self, *};
use super::backup::{Backup, api_of};
use super::is_full_size;
use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, condition, eventually, settled_spec, stdout_of,
};

/// The order that docs/state.md advises.
const ADVISED: [Part; 12] = [
    State,
    Secrets,
    Reads,
    Crd,
    Package,
    Revisions,
    Records,
    Composition,
    Claims,
    Approvals,
    Sources,
    Terraforms,
];
/// An order in which each object that can start a run comes before all that would prevent it.
const WORST: [Part; 12] = [
    Sources,
    Secrets,
    Terraforms,
    Package,
    Composition,
    Claims,
    Approvals,
    Crd,
    Revisions,
    Records,
    Reads,
    State,
];

/// The moment at which a backup is taken.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Moment {
    AtRest,
    /// A replacement awaits approval.
    PlanPending,
    /// The replacement is approved, and its `Terraform` object is set to apply it.
    ApplyApproved,
}

/// A claim, with a backup from each `Moment`. Its first stage applies every plan, and its second is
/// gated.
struct BackedUpClaim {
    env: TestEnv,
    claim: Object,
    backups: [Backup; 3],
    ready: Value,
    connection: Value,
    approved: Value,
    journal: Vec<String>,
}

impl BackedUpClaim {
    fn build(mut env: TestEnv) -> Self {
        env.spec["reads"] = json!({"site":
            {"apiVersion": "v1", "kind": "ConfigMap", "name": "site", "optional": true},
        });
        env.spec["stages"][0]["autoApprove"] = true.into();
        env.spec["stages"][0]["vars"]["subnets"] =
            json!(["{{ reads.site.data.zone | default('none') }}"]);
        let labels = json!({"claimform.dev/readable": "true"});
        Object::apply(&json!({
            "apiVersion": "v1", "kind": "ConfigMap", "data": {"zone": "a"},
            "metadata": {"name": "site", "namespace": env.name, "labels": labels},
        }));
        let claim = env.ready_claim(json!({}));
        let (ready, connection) = (claim.get(), env.connection_secret().get());
        let database = env.terraform("database");
        database.until_planned();
        let at_rest = Backup::of(&env);

        claim.patch(json!({"spec": {"engine": "mysql"}}));
        let approved = claim.until_plan();
        let (pending, held) = (Backup::of(&env), database.get());
        let approval = env.approve(&approved).get();
        claim.until_ready();
        database.until_planned();
        let mut open = pending.clone();
        open.0.insert(Approvals, vec![approval]);
        let terraforms = open.0.get_mut(&Terraforms).unwrap();
        terraforms.retain(|it| it["metadata"]["name"] != database.name);
        terraforms.push(first_approved_version(&held));
        Self {
            journal: env.journal(),
            backups: [at_rest, pending, open],
            env,
            claim,
            ready,
            connection,
            approved,
        }
    }

    fn restore(&self, moment: Moment, order: &[Part], is_stopped: bool) {
        println!("restoring {moment:?}, stopped: {is_stopped}, {order:?}");
        let backup = &self.backups[moment as usize];
        Backup::wipe(&self.env);
        // A controller that saw dozens of wipes would back off as it does from a competing writer.
        if is_stopped || is_full_size() {
            SANDBOX.stop_controller();
        }
        if !is_stopped {
            SANDBOX.start_controller();
        }
        for (position, part) in order.iter().enumerate() {
            let refusals = backup.restore(*part);
            let there = &order[..=position];
            if there.contains(&Terraforms) {
                self.await_tofu_controller();
            }
            // A running controller makes the CRD, if that is late.
            let makes_crd =
                !is_stopped && [Package, Composition].iter().all(|it| there.contains(it));
            if there.contains(&Crd) || makes_crd {
                (self.env.crd()).until("the CRD established", |crd| {
                    condition(crd, "Established")["status"] == "True"
                });
            }
            if !is_stopped {
                self.await_claimform(there);
            }
            assert_eq!(self.env.journal(), self.journal, "after {part:?}");
            // The admission policy refuses the stage that applies every plan, and the one with an
            // approved apply.
            let unjudged = 1 + usize::from(moment == Moment::ApplyApproved);
            let expected = if *part == Terraforms { unjudged } else { 0 };
            assert_eq!(refusals.len(), expected, "{refusals:?}");
            for refusal in refusals {
                assert_mentions(&refusal.into(), &["leave it out of the restore"]);
            }
        }
        SANDBOX.start_controller();
        let place = |part| order.iter().position(|other| *other == part);
        if place(State) > place(Claims).min(place(Terraforms)) {
            self.claim.run_now();
        }
        self.assert_restored(moment, backup);
    }

    fn assert_restored(&self, moment: Moment, backup: &Backup) {
        // The garbage collector deletes Secrets whose owners have old UIDs, and the claim must
        // recover from that.
        for secret in &backup.0[&Secrets] {
            let owners = &secret["metadata"]["ownerReferences"];
            if owners[0]["kind"] == "Terraform" {
                self.until("the garbage collector", || {
                    let found = Object::of(secret).find();
                    found.is_none_or(|it| it["metadata"]["ownerReferences"] != *owners)
                });
            }
        }
        if moment == Moment::AtRest {
            self.until_reason(&["Ready"]);
            let claim = self.claim.until_ready();
            assert_eq!(claim["status"]["id"], self.ready["status"]["id"]);
            (self.env.connection_secret()).until("the same Secret, of the new claim", |it| {
                it["metadata"]["ownerReferences"][0]["uid"] == claim["metadata"]["uid"]
                    && it["data"] == self.connection["data"]
            });
        } else {
            self.until_reason(&["AwaitingApproval"]);
            let plan = self.claim.until_plan();
            assert_ne!(plan["id"], self.approved["id"]);
            assert_eq!(plan["resources"], self.approved["resources"]);
        }
        let (network, records) = (self.env.terraform("network"), self.env.records());
        assert_eq!(
            settled_spec(&records[0]),
            settled_spec(&backup.0[&Records][0])
        );
        network.until("the first stage applying by itself again", |it| {
            it["spec"]["approvePlan"] == "auto" && it["spec"]["remediation"].is_null()
        });
        self.await_tofu_controller();
        assert_eq!(self.env.terraforms().len(), 2);
        assert_eq!(self.env.journal(), self.journal);
    }

    /// Waits until the controller has acted on the parts that have been restored so far.
    fn await_claimform(&self, there: &[Part]) {
        let lacks = |part| !there.contains(&part);
        if lacks(Claims) {
            return self.until("any record reported as orphaned", || {
                let records = self.env.records();
                records
                    .iter()
                    .all(|it| it["spec"]["standing"] == "Orphaned")
            });
        }
        let stalls = [
            (Records, "RecordMissing"),
            (Composition, "CompositionMissing"),
            (Package, "CompositionInvalid"),
            (Reads, "ReadMissing"),
            (State, "StateMissing"),
        ];
        match stalls.iter().find(|(part, _)| lacks(*part)) {
            Some((_, reason)) => self.until_reason(&[reason]),
            None => self.until_reason(&["Ready", "AwaitingApproval", "StateMissing"]),
        }
    }

    fn await_tofu_controller(&self) {
        self.until("each Terraform object's run over", || {
            let has_source = !self.env.sources().is_empty();
            self.env.terraforms().iter().all(|terraform| {
                let ready = condition(terraform, "Ready");
                // A run that finds a pending plan ends at once, and leaves Ready as Progressing.
                let is_held = terraform["status"]["plan"]["pending"].is_string()
                    && terraform["status"]["lastPlannedGeneration"]
                        == terraform["metadata"]["generation"]
                    && terraform["spec"]["approvePlan"] != "auto";
                terraform["spec"]["suspend"] == true
                    || ready["observedGeneration"] == terraform["metadata"]["generation"]
                        && (ready["reason"] != "Progressing" || is_held)
                        && !(has_source && ready["reason"] == "ArtifactFailed")
            })
        });
    }

    fn until_reason(&self, reasons: &[&str]) {
        self.until(&format!("one of {reasons:?}"), || {
            let claim = self.claim.get();
            (reasons.iter()).any(|reason| condition(&claim, "Ready")["reason"] == *reason)
        });
    }

    /// Waits for a condition, and fails as soon as anything is created or destroyed.
    fn until(&self, what: &str, holds: impl Fn() -> bool) {
        eventually(what, || {
            assert_eq!(self.env.journal(), self.journal, "awaiting {what}");
            let status = || self.claim.find().unwrap_or_default()["status"].take();
            holds().then_some(()).ok_or_else(status)
        });
    }
}

/// Returns the first later version of a gated `Terraform` object that is set to apply its plan.
fn first_approved_version(held: &Value) -> Value {
    let text = |field: &str| held["metadata"][field].as_str().unwrap();
    let its_own = WatchParams::default().fields(&format!("metadata.name={}", text("name")));
    SANDBOX.runtime.block_on(async {
        let api = api_of(held);
        let events = api.watch(&its_own, text("resourceVersion")).await.unwrap();
        let approved = events.try_filter_map(|event| {
            future::ok(match event {
                WatchEvent::Modified(it) if it.data["spec"]["approvePlan"] == "auto" => Some(it),
                _ => None,
            })
        });
        json!(approved.boxed().next().await.unwrap().unwrap())
    })
}

fn with_last(last: &[Part]) -> Vec<Part> {
    let rest = ADVISED.iter().filter(|part| !last.contains(part));
    rest.chain(last).copied().collect()
}

/// Returns a random order in which the CRD comes before the claims, which cannot be created without
/// it.
fn shuffled(seed: usize) -> Vec<Part> {
    let mut order = ADVISED.to_vec();
    order.sort_by_key(|part| BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, part)));
    let [claims, crd] = [Claims, Crd].map(|part| order.iter().position(|it| *it == part).unwrap());
    if claims < crd {
        order.swap(claims, crd);
    }
    order
}

#[test]
fn a_restore_in_any_order_changes_nothing_while_the_controller_runs() {
    let backed_up = BackedUpClaim::build(if is_full_size() {
        TestEnv::exclusive("restore")
    } else {
        TestEnv::new("restore")
    });
    let moments = [Moment::AtRest, Moment::PlanPending, Moment::ApplyApproved];
    if is_full_size() {
        let chosen = [
            ADVISED.to_vec(),
            WORST.to_vec(),
            with_last(&[Terraforms, Claims]),
            with_last(&[Records]),
            with_last(&[State]),
            with_last(&[Reads, Secrets]),
            with_last(&[Package, Composition, Revisions]),
        ];
        for order in &chosen {
            for moment in moments {
                backed_up.restore(moment, order, false);
            }
        }
        for (seed, moment) in (1..=9).zip(moments.iter().cycle()) {
            backed_up.restore(*moment, &shuffled(seed), false);
        }
    }
    backed_up.restore(Moment::AtRest, &shuffled(0), false);
    backed_up.restore(Moment::ApplyApproved, &WORST, false);

    // The restored claim is in full working order.
    let BackedUpClaim { env, claim, .. } = &backed_up;
    env.approve(&claim.until_plan());
    claim.until_ready();
    claim.delete();
    claim.until_gone();
    let mut done = env.journal().split_off(backed_up.journal.len());
    done[3..].sort();
    let replaced = ["destroy database", "create database"];
    let destroyed = ["destroy database", "destroy network", "destroy subnet a"];
    assert_eq!(done, [&replaced[..], &destroyed].concat());
}

#[test]
fn a_restore_changes_nothing_while_only_tofu_controller_runs() {
    let backed_up = BackedUpClaim::build(TestEnv::exclusive("restore-stopped"));
    let mut terraforms_first = with_last(&[Records, State]);
    terraforms_first.sort_by_key(|part| ![Sources, Secrets, Terraforms].contains(part));
    backed_up.restore(Moment::ApplyApproved, &terraforms_first, true);
    if is_full_size() {
        for moment in [Moment::AtRest, Moment::PlanPending, Moment::ApplyApproved] {
            backed_up.restore(moment, &ADVISED, true);
            backed_up.restore(moment, &shuffled(10 + moment as usize), true);
        }
    }
}

#[test]
fn a_restored_claim_whose_record_is_lost_finds_its_state_once_it_is_told_to_go_on() {
    let env = TestEnv::new("restore-bare").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (id, backup) = (claim.get()["status"]["id"].take(), Backup::of(&env));
    Backup::wipe(&env);
    backup.restore(Package);
    env.serve();
    backup.restore(Claims);
    let stalled = claim.until_reason("RecordMissing");
    let record = backup.0[&Records][0]["metadata"]["name"].as_str().unwrap();
    let words = [record, "claimform.dev/held-as"];
    assert_mentions(&condition(&stalled, "Stalled")["message"], &words);
    assert_eq!(json!([env.records(), env.terraforms()]), json!([[], []]));

    backup.restore(State);
    let go_on = "annotate stores.restore-bare.example.com --all -A claimform.dev/held-as-";
    stdout_of(&mut SANDBOX.line(&format!("kubectl {go_on}")));
    assert_eq!(claim.until_ready()["status"]["id"], id);
    assert_eq!(env.journal(), ["create database"]);
}
