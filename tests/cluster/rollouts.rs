//! Tests that a change to a Composition reaches its claims a few at a time, and stops if claims
//! fail.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, add_package, assert_mentions, condition, eventually, stdout_of,
};

/// Waits for `RolledOut` to give this reason for the Composition's generation.
#[track_caller]
fn until_rollout(composition: &Object, reason: &str) -> Value {
    composition.until(&format!("the rollout {reason}"), |found| {
        let rolled_out = condition(found, "RolledOut");
        rolled_out["reason"] == reason
            && rolled_out["observedGeneration"] == found["metadata"]["generation"]
    })
}

/// Applies the Composition, waits until the rollout is complete, and returns the newest revision.
#[track_caller]
fn roll_out(env: &TestEnv) -> Value {
    until_rollout(&env.apply_composition(), "Complete")["status"]["revision"].clone()
}

#[track_caller]
fn until_counts(composition: &Object, [total, updated, ready, failed]: [usize; 4]) {
    let counts = json!({"total": total, "updated": updated, "ready": ready, "failed": failed});
    composition.until(&counts.to_string(), |found| {
        let mut wanted = counts.as_object().unwrap().iter();
        wanted.all(|(name, count)| found["status"]["claims"][name] == *count)
    });
}

fn ready_claims(env: &TestEnv, count: usize) -> Vec<Object> {
    let claims: Vec<_> = (0..count)
        .map(|n| env.claim(&format!("c{n}"), json!({})))
        .collect();
    for claim in &claims {
        claim.until_ready();
    }
    claims
}

fn revision(name: &Value) -> Object {
    Object::at(
        "claimform.dev/v1alpha1",
        "CompositionRevision",
        None,
        name.as_str().unwrap(),
    )
}

fn revisions(env: &TestEnv) -> Vec<Value> {
    let mut all = revision(&json!("")).list_kind();
    all.retain(|found| found["metadata"]["labels"]["claimform.dev/composition"] == env.name);
    all.iter()
        .map(|found| found["metadata"]["name"].clone())
        .collect()
}

fn revision_of(claim: &Object) -> Value {
    claim.get()["status"]["claimform"]["revision"].clone()
}

fn note_of(claim: &Object) -> Value {
    claim.get()["status"]["seen"]["note"].clone()
}

fn set_var(env: &mut TestEnv, name: &str, value: impl Into<Value>) {
    env.spec["stages"][0]["vars"][name] = value.into();
}

#[test]
fn a_bad_revision_halts_at_two_of_twenty_claims_and_a_revert_repairs_them() {
    // With the gate, these 21 claims would need three times as many runs.
    let mut env = TestEnv::exclusive("halt")
        .with_one_stage()
        .with_auto_approve();
    env.spec["rollout"] = json!({"maxInFlight": 2});
    let (good_spec, good) = (env.spec.clone(), roll_out(&env));
    let claims = ready_claims(&env, 20);
    let before = env.terraform_versions();
    let touched = |env: &TestEnv| {
        let now = env.terraform_versions();
        before.iter().filter(|it| !now.contains(it)).count()
    };

    set_var(&mut env, "size", 13);
    let composition = env.apply_composition();
    until_rollout(&composition, "Halted");
    until_counts(&composition, [20, 2, 18, 2]);
    let halted = composition.get();
    let failed = claims.iter().filter(|claim| revision_of(claim) != good);
    let failed: Vec<_> = failed.map(|claim| format!("halt/{}", claim.name)).collect();
    assert_mentions(
        &condition(&halted, "RolledOut")["message"],
        &[&failed[0], &failed[1], "revert"],
    );
    assert_eq!(touched(&env), 2);

    SANDBOX.stop_controller();
    let newcomer = env.claim("newcomer", json!({}));
    SANDBOX.start_controller();
    newcomer.until_ready();
    assert_eq!(revision_of(&newcomer), good);
    until_counts(&composition, [21, 2, 19, 2]);
    assert_eq!(
        composition.get()["status"]["conditions"],
        halted["status"]["conditions"]
    );

    env.spec = good_spec;
    assert_eq!(roll_out(&env), good);
    for claim in &claims {
        assert_eq!(condition(&claim.get(), "Ready")["status"], "True");
    }
    assert_eq!(touched(&env), 2);
    assert_eq!(env.journal(), ["create database"; 21]);
}

#[test]
fn a_good_rollout_can_be_awaited_and_leaves_pinned_claims_alone() {
    let mut env = TestEnv::new("pins").with_one_stage();
    let first = roll_out(&env);
    let claims = ready_claims(&env, 3);
    let untouched = claims[0].get();

    let when = "ns.name == 'pins' && claim.metadata.name in ['c0', 'late']";
    env.spec["rollout"] = json!({"maxInFlight": "1%", "pins": [{"when": when, "revision": first}]});
    set_var(&mut env, "note", "second");
    let composition = env.apply_composition();
    let wait = [
        "wait",
        "--for=condition=RolledOut",
        "--timeout=180s",
        "composition/pins",
    ];
    stdout_of(SANDBOX.command("kubectl").args(wait));
    assert_eq!(
        claims.iter().map(note_of).collect::<Vec<_>>(),
        ["none", "second", "second"]
    );
    assert_eq!(claims[0].get(), untouched);
    until_counts(&composition, [3, 3, 3, 0]);

    let late = env.claim("late", json!({}));
    late.until_ready();
    assert_eq!(revision_of(&late), first);
    env.spec["rollout"] = json!({});
    roll_out(&env);
    assert_eq!([note_of(&claims[0]), note_of(&late)], ["second"; 2]);
}

#[test]
fn a_faulty_pin_moves_nothing_and_says_why() {
    let mut env = TestEnv::new("bad-pin").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let first = revision_of(&claim);
    set_var(&mut env, "note", "second");

    env.spec["rollout"] = json!({"pins": [{"when": true, "revision": "bad-pin-absent"}]});
    let invalid = env.apply_composition().until_reason("Invalid");
    assert_mentions(
        &invalid["status"]["faults"],
        &["spec.rollout.pins[0].revision", "does not exist"],
    );
    assert_eq!(condition(&invalid, "RolledOut")["status"], "False");
    assert_eq!(revisions(&env), [first.as_str().unwrap()]);

    env.spec["rollout"] =
        json!({"pins": [{"when": "ns.labels.tier == 'prod'", "revision": first}]});
    let blocked = until_rollout(&env.apply_composition(), "Blocked");
    assert_mentions(
        &condition(&blocked, "RolledOut")["message"],
        &["bad-pin/orders", "spec.rollout.pins[0].when"],
    );
    env.claim("new", json!({})).until_reason("PinFailed");
    assert_eq!(revision_of(&claim), first);
    assert_eq!(env.terraforms().len(), 1);
}

#[test]
fn an_old_revision_takes_todays_claim_api_and_the_dropped_fields_that_it_reads() {
    let mut env = TestEnv::new("old-api").with_one_stage();
    let claim = env.ready_claim(json!({"engine": "mysql"}));
    env.spec["rollout"] = json!({"pins": [{"when": true, "revision": revision_of(&claim)}]});
    set_var(&mut env, "engine", "postgres");
    env.spec["claim"]["schema"]["note"] = "string | default=today".into();
    let composition = env.apply_composition();
    assert_mentions(
        &composition.until_reason("Invalid")["status"]["faults"],
        &["`claim.spec.note` gets a default", "old-api/orders"],
    );
    let annotations = json!({"claimform.dev/allow-breaking-changes": "true"});
    composition.patch(json!({"metadata": {"annotations": annotations}}));
    roll_out(&env);
    claim.until("the new default", |found| {
        found["status"]["seen"]["note"] == "today"
    });

    let schema = env.spec["claim"]["schema"].as_object_mut().unwrap();
    schema.remove("engine");
    roll_out(&env);
    claim.patch(json!({"spec": {"size": 21}}));
    assert_eq!(claim.until_ready()["status"]["seen"]["size"], 21);
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_claim_whose_revision_is_lost_changes_nothing_until_it_is_moved() {
    let mut env = TestEnv::new("lost").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (first, versions) = (revision(&revision_of(&claim)), env.terraform_versions());
    let edit = first.try_patch(json!({"spec": {"content": {"package": "other"}}}));
    assert_mentions(&edit.unwrap_err().into(), &["immutable"]);

    let unclear = json!({"when": "ns.labels.tier == 'prod'", "revision": first.name});
    set_var(&mut env, "note", "second");
    env.spec["rollout"] = json!({"pins": [unclear]});
    let composition = env.apply_composition();
    let second = until_rollout(&composition, "Blocked")["status"]["revision"].clone();
    env.spec["rollout"]["pins"][0]["revision"] = second;
    until_rollout(&env.apply_composition(), "Blocked");
    first.delete();
    until_counts(&composition, [1, 0, 0, 1]);
    claim.patch(json!({"spec": {"size": 21}}));
    claim.until_reason("RevisionUnavailable");
    assert_eq!(env.terraform_versions(), versions);

    env.spec["rollout"] = json!({});
    roll_out(&env);
    assert_eq!(note_of(&claim), "second");
}

#[test]
fn a_package_is_upgraded_and_downgraded_in_place() {
    let mut env = TestEnv::new("upgrade").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let first = revision_of(&claim);
    let runs = |env: &TestEnv, package: &str| {
        let stage = &claim.get()["status"]["claimform"]["stages"][0];
        assert_eq!([&stage["package"], &stage["phase"]], [package, "Ready"]);
        let name = env.terraform("database").get()["spec"]["sourceRef"]["name"].clone();
        let mut sources = env.sources().into_iter();
        let source = sources.find(|it| it["metadata"]["name"] == name).unwrap();
        assert_eq!(
            source["metadata"]["annotations"]["claimform.dev/package"],
            package
        );
    };

    let next = add_package("upgrade-2", json!({}));
    env.spec["package"] = "upgrade-2".into();
    roll_out(&env);
    runs(&env, "upgrade-2");

    next.delete();
    env.spec["package"] = "upgrade".into();
    assert_eq!(roll_out(&env), first);
    runs(&env, "upgrade");
    next.until_gone();
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_pinned_revision_holds_its_package_whose_notices_show() {
    let mut env = TestEnv::new("notices").with_one_stage();
    let first = roll_out(&env);
    add_package("notices-2", json!({}));
    env.spec["package"] = "notices-2".into();
    env.spec["rollout"] = json!({"pins": [{"when": false, "revision": first}]});
    let composition = env.serve();
    env.package().delete();
    for (field, kind) in [
        ("deprecated", "PackageDeprecated"),
        ("revoked", "PackageRevoked"),
    ] {
        (env.package()).patch(json!({"spec": {field: {"message": "use the next"}}}));
        let shown = composition.until(kind, |found| condition(found, kind)["status"] == "True");
        assert_eq!(condition(&shown, kind)["message"], "notices: use the next");
        assert_eq!(condition(&shown, "Ready")["reason"], "Served");
    }

    env.spec["rollout"] = json!({});
    assert!(condition(&env.serve().get(), "PackageRevoked").is_null());
    env.package().until_gone();
}

#[test]
fn unneeded_revisions_are_pruned_beyond_ten_and_go_with_their_composition() {
    let mut env = TestEnv::new("prune").with_one_stage();
    let claim = env.ready_claim(json!({}));
    claim.patch(json!({"metadata": {"annotations": {"claimform.dev/paused": "true"}}}));
    claim.patch(json!({"spec": {"size": 21}}));
    claim.until("the pause seen", |found| {
        found["status"]["observedGeneration"] == 2
    });
    let mut made = vec![revision_of(&claim)];
    for number in 1..14 {
        set_var(&mut env, "note", number.to_string());
        made.push(env.serve().get()["status"]["revision"].clone());
        env.spec["rollout"] = json!({"pins": [{"when": false, "revision": made[1]}]});
    }
    made.drain(2..4);
    made.sort_by_key(Value::to_string);
    eventually("the used, the pinned and the last ten", || {
        let kept = revisions(&env);
        (kept == made).then_some(()).ok_or(json!(kept))
    });

    let composition = env.apply_composition();
    claim.patch(json!({"metadata": {"annotations": {"claimform.dev/paused": null, "claimform.dev/deletion-policy": "Retain"}}}));
    claim.delete();
    composition.delete();
    composition.until_gone();
    assert_eq!(revisions(&env), [] as [Value; 0]);
}

#[test]
fn a_destructive_revision_waits_on_every_claim_and_a_revert_cancels_it() {
    let mut env = TestEnv::new("rollout-gate").with_one_stage();
    env.spec["rollout"] = json!({"maxInFlight": 1});
    let (good_spec, good) = (env.spec.clone(), roll_out(&env));
    let claims = ready_claims(&env, 2);

    set_var(&mut env, "engine", "other");
    let composition = env.apply_composition();
    for claim in &claims {
        assert_eq!(claim.until_plan()["destroy"], 1);
    }
    until_rollout(&composition, "Blocked");

    env.spec = good_spec;
    assert_eq!(roll_out(&env), good);
    for claim in &claims {
        claim.until_ready();
    }
    assert_eq!(env.journal(), ["create database"; 2]);
}
