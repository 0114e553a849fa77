//! Tests that a state can be renamed, adopted, observed and moved with nothing destroyed or created
//! twice.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, condition, free_address, phases, stdout_of,
};

const STATE_MOVED: &str = "claimform.dev/state-moved";

fn backend(suffix: &str) -> Value {
    json!({"secretSuffix": suffix, "configPath": SANDBOX.directory.join("kubeconfig")})
}

fn state(env: &TestEnv, suffix: &str) -> Object {
    env.runner_secret(&format!("tfstate-default-{suffix}"))
}

/// Creates a `Terraform` object that claimform does not manage, and waits until it has applied a
/// fixture module.
fn hand_written(env: &TestEnv, name: &str, module: &str, vars: &Value) -> Object {
    let package = &SANDBOX.package["spec"];
    Object::apply(&json!({
        "apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "OCIRepository",
        "metadata": {"name": "by-hand", "namespace": env.runners},
        "spec": {"url": package["url"], "ref": {"digest": package["digest"]}, "interval": "1h", "insecure": true},
    }));
    let vars = vars
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}));
    let terraform = Object::apply(&json!({
        "apiVersion": "infra.contrib.fluxcd.io/v1alpha2", "kind": "Terraform",
        "metadata": {"name": name, "namespace": env.runners},
        "spec": {
            "interval": "1h", "retryInterval": "2s", "approvePlan": "auto", "destroyResourcesOnDeletion": true,
            "sourceRef": {"kind": "OCIRepository", "name": "by-hand"}, "path": module,
            "backendConfig": backend(&format!("{name}-state")), "vars": vars.collect::<Vec<_>>(),
        },
    }));
    terraform.until("it applied", |found| {
        found["status"]["lastSuccessfulReconcileAt"].is_string()
    });
    terraform
}

fn offered_for_adoption(env: &TestEnv) -> Object {
    let journal = &env.spec["stages"][0]["vars"]["journal"];
    let terraform = hand_written(
        env,
        "legacy",
        "database",
        &json!({"journal": journal, "size": 20}),
    );
    terraform.annotate(
        "claimform.dev/adopt",
        format!("Store.{0}.example.com/{0}/orders/database", env.name),
    );
    terraform
}

/// Renames the first stage, also in everything that reads it, and serves the Composition.
fn rename(env: &mut TestEnv, from: &str, to: &str, first_name: &str) {
    let text = env
        .spec
        .to_string()
        .replace(&format!("stages.{from}."), &format!("stages.{to}."));
    env.spec = serde_json::from_str(&text).unwrap();
    env.spec["stages"][0]["name"] = to.into();
    env.spec["stages"][0]["renamedFrom"] = first_name.into();
    env.serve();
}

#[test]
fn a_renamed_stage_keeps_its_object() {
    let mut env = TestEnv::new("rename").with_one_stage();
    let claim = env.ready_claim(json!({}));
    env.terraform("database").until_planned();
    let versions = env.terraform_versions();

    rename(&mut env, "database", "primary", "database");
    claim.until("the new name", |found| phases(found) == ["primary Ready"]);
    rename(&mut env, "primary", "main", "primary");
    assert_mentions(
        &condition(&claim.until_reason("StateMoved"), "Ready")["message"],
        &["`renamedFrom` to `database`"],
    );
    rename(&mut env, "main", "main", "database");
    claim.until("the newest name", |found| phases(found) == ["main Ready"]);
    assert_eq!(env.terraform_versions(), versions);
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn an_adopted_object_keeps_its_name_and_state() {
    let env = TestEnv::new("adopt-object").with_one_stage();
    let terraform = offered_for_adoption(&env);
    let (uid, before) = (
        terraform.get()["metadata"]["uid"].clone(),
        state(&env, "legacy-state").get(),
    );
    let claim = env.ready_claim(json!({}));
    assert_eq!(env.terraform("database").get()["metadata"]["uid"], uid);
    assert_eq!(env.terraforms().len(), 1);
    assert_eq!(state(&env, "legacy-state").get(), before);
    assert_ne!(terraform.get()["spec"]["destroyResourcesOnDeletion"], true);

    // From now on it belongs to the claim like any other object, even if it has to be created
    // again.
    terraform.delete();
    terraform.until("it made again", |found| found["metadata"]["uid"] != uid);
    claim.patch(json!({"spec": {"size": 21}}));
    claim.until_ready();
    assert_eq!(env.journal(), ["create database"]);
    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
}

#[test]
fn an_adopted_objects_first_plan_waits_and_backing_out_destroys_nothing() {
    // The first plan must wait even in a Composition that approves every plan.
    let env = TestEnv::new("adopt-differs")
        .with_one_stage()
        .with_auto_approve();
    offered_for_adoption(&env);
    env.serve();
    let claim = env.claim("orders", json!({"size": 21}));
    assert_eq!(claim.until_plan()["change"], 1);
    claim.delete();
    claim.until_gone();

    env.claim("orders", json!({"size": 21}));
    env.approve(&claim.until_plan());
    assert_eq!(claim.until_ready()["status"]["seen"]["size"], 21);
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn three_claims_observe_one_state() {
    let mut env = TestEnv::new("observe").with_probe();
    let owner = hand_written(&env, "core", "probe", &json!({"path": env.probe_file()}));
    env.spec["stages"][0]["observeOnly"] = true.into();
    env.spec["terraform"] = json!({"backendConfig": backend("core-state")});
    env.serve();
    let before = state(&env, "core-state").get();
    let claims = [json!({}), json!({}), json!({"content": "second"})];
    let claims: Vec<_> = (claims.into_iter().enumerate())
        .map(|(n, spec)| env.claim(&format!("c{n}"), spec))
        .collect();
    let settled = [
        claims[0].until_ready(),
        claims[1].until_ready(),
        claims[2].until_reason("Drifted"),
    ];
    for claim in &settled {
        assert_eq!(condition(claim, "Ready")["status"], "True");
        assert_eq!(claim["status"]["content"], "first");
    }
    let plan = &settled[2]["status"]["claimform"]["stages"][0]["plan"];
    assert_eq!((&plan["destroy"], &plan["id"]), (&json!(1), &Value::Null));

    claims[0].delete();
    claims[0].until_gone();
    assert_eq!([claims[1].get(), claims[2].get()], settled[1..]);
    assert_eq!(state(&env, "core-state").get(), before);
    assert_eq!(std::fs::read_to_string(env.probe_file()).unwrap(), "first");
    assert_eq!(env.records().len(), 2);

    owner.patch(json!({"spec": {"suspend": true}}));
    state(&env, "core-state").delete();
    claims[1].run_now();
    assert_eq!(
        phases(&claims[1].until_reason("StateMissing")),
        ["probe Failed"]
    );
}

#[test]
fn an_observer_plans_afresh_each_interval() {
    let mut env = TestEnv::new("observe-again").with_probe();
    let owner = hand_written(
        &env,
        "core",
        "probe",
        &json!({"path": env.probe_file(), "content": "old"}),
    );
    env.spec["stages"][0]["observeOnly"] = true.into();
    env.spec["terraform"] = json!({"backendConfig": backend("core-state"), "interval": "3s"});
    env.serve();
    let claim = env.claim("orders", json!({}));
    assert_eq!(claim.until_reason("Drifted")["status"]["content"], "old");
    owner.patch(json!({"spec": {"vars": [{"name": "path", "value": env.probe_file()}]}}));
    claim.until("the owner's change", |found| {
        phases(found) == ["probe Ready"] && found["status"]["content"] == "first"
    });
}

#[test]
fn a_missing_state_stalls_until_it_is_restored_or_given_up() {
    let env = TestEnv::new("missing").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let terraform = env.terraform("database");
    let state = state(&env, &terraform.name);
    let lose_state = || {
        terraform.until_planned();
        state.delete();
        claim.run_now();
        claim.until_reason("StateMissing")
    };
    let saved = state.get();
    assert_mentions(
        &condition(&lose_state(), "Stalled")["message"],
        &["kubectl annotate claimrecord"],
    );
    state.patch(json!({"data": saved["data"]}));
    claim.run_now();
    claim.until_ready();
    assert_eq!(env.journal(), ["create database"]);

    lose_state();
    let record = Object::of(&env.records()[0]);
    record.annotate(STATE_MOVED, "true");
    crate::support::eventually("a second build", || {
        (env.journal().len() == 2).then_some(()).ok_or("none")
    });
    assert_eq!(
        record.get()["metadata"]["annotations"][STATE_MOVED],
        Value::Null
    );
}

#[test]
fn state_moves_to_another_namespace_once_the_platform_team_says_so() {
    let mut env = TestEnv::new("move-source");
    let claim = env.ready_claim(json!({}));
    let target = TestEnv::without_lock("move-target");
    env.spec["runnerNamespace"] = target.runners.as_str().into();
    env.serve();
    claim.until_reason("StateMoved");

    for stage in ["network", "database"] {
        let mut copy = state(&env, &env.terraform(stage).name).get();
        let meta = &copy["metadata"];
        copy["metadata"] = json!({"name": meta["name"], "namespace": target.runners, "labels": meta["labels"], "annotations": meta["annotations"]});
        Object::apply(&copy);
    }
    Object::of(&env.records()[0]).annotate(STATE_MOVED, "true");
    claim.until_ready();
    assert_eq!(
        json!([env.terraforms(), env.input_secrets()]),
        json!([[], []])
    );
    assert_eq!(target.terraforms().len(), 2);
    assert_eq!(env.journal(), ["create network", "create database"]);
}

#[test]
fn a_destroy_deletes_the_empty_state_and_its_lock_and_a_retained_state_stays() {
    let mut env = TestEnv::new("emptied").with_runner_roles();
    env.spec["stages"][0]["deletionPolicy"] = "Retain".into();
    let claim = env.ready_claim(json!({}));
    let [retained, destroyed] = ["network", "database"].map(|stage| {
        let state = state(&env, &env.terraform(stage).name);
        let name = format!("lock-{}", state.name);
        let lock = Object::at("coordination.k8s.io/v1", "Lease", Some(&env.runners), &name);
        [state, lock]
    });
    assert!(destroyed.iter().all(|it| it.find().is_some()));
    claim.delete();
    claim.until_gone();
    assert!(destroyed.iter().all(|it| it.find().is_none()));
    assert!(retained.iter().all(|it| it.find().is_some()));
}

#[test]
fn states_become_unlisted_as_the_docs_say_with_nothing_built_again() {
    let env = TestEnv::exclusive("unlisted").with_one_stage();
    let old = env.ready_claim(json!({}));
    let old_state = state(&env, &env.terraform("database").name);
    let label = |state: &Object| state.get()["metadata"]["labels"]["tfstate"].take();
    assert_eq!(label(&old_state), "true");

    let address = free_address();
    let mut args = SANDBOX.controller_args(address);
    args.push("--unlisted-states".to_owned());
    SANDBOX.stop_controller();
    SANDBOX.start_controller_with(&args, address);
    let new = env.claim("new", json!({})).until_ready();
    let object = &new["status"]["claimform"]["stages"][0]["resourceRef"]["name"];
    assert_eq!(label(&state(&env, object.as_str().unwrap())), "claimform");
    let resize = |size: u32| {
        old.patch(json!({"spec": {"size": size}}));
        assert_eq!(old.until_ready()["status"]["seen"]["size"], size);
    };
    resize(21);

    let mut lines = include_str!("../../docs/state.md").lines();
    let relabel = lines.find(|it| it.contains("label secrets")).unwrap();
    stdout_of(&mut SANDBOX.line(&relabel.replace("claimform-runners", &env.runners)));
    assert_eq!(label(&old_state), "claimform");
    resize(22);
    SANDBOX.stop_controller();
    SANDBOX.start_controller();
    resize(23);
    assert_eq!(env.journal(), ["create database"; 2]);
}
