//! Tests that edits and outputs flow through the stages, and that the controller restores what it
//! rendered.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, add_package, assert_mentions, condition, eventually, phases,
    secret_text, spec_without_hold,
};

fn token(env: &TestEnv) -> String {
    let outputs = format!("{}-outputs", env.terraform("network").name);
    secret_text(&env.runner_secret(&outputs).get(), "token")
}

/// Asserts that a secret value appears in no object but a Secret, and not in the log.
#[track_caller]
fn assert_not_leaked(env: &TestEnv, claim: &Object, secret: &str) {
    let objects = json!([
        claim.get(),
        env.records(),
        env.events(),
        env.terraforms()
            .iter()
            .map(|found| json!([found["metadata"], found["spec"]]))
            .collect::<Vec<_>>()
    ]);
    assert!(!objects.to_string().contains(secret), "{objects:#}");
    assert!(
        !std::fs::read_to_string(SANDBOX.log())
            .unwrap()
            .contains(secret)
    );
}

#[test]
fn outputs_and_edits_flow_through_both_stages() {
    let env = TestEnv::new("flow");
    let claim = env.ready_claim(json!({"subnets": ["a", "b"]}));
    let ready = claim.get();
    assert_eq!(phases(&ready), ["network Ready", "database Ready"]);
    assert_eq!(
        ready["status"]["seen"],
        json!({"size": 20, "note": "none", "subnet_ids": ["subnet-a", "subnet-b"], "mtu": 1402})
    );
    assert_eq!(env.journal().last().unwrap(), "create database");
    let (token, secret) = (token(&env), env.connection_secret().get());
    assert_eq!(
        secret_text(&secret, "password"),
        format!("password/{token}")
    );
    assert_eq!(
        secret_text(&secret, "url"),
        format!("db://password%2F{token}@orders")
    );
    assert_not_leaked(&env, &claim, &token);
    assert_eq!(env.input_secrets()[0]["immutable"], true);
    let sources = env.sources();
    assert_eq!(sources.len(), 1);
    assert_eq!(
        sources[0]["spec"]["ref"],
        json!({"digest": SANDBOX.package["spec"]["digest"]})
    );

    env.claim("orders", json!({"subnets": ["b"], "size": 30}));
    env.approve(&claim.until_plan());
    let edited = claim.until_ready();
    assert_eq!(
        edited["status"]["seen"],
        json!({"size": 30, "note": "none", "subnet_ids": ["subnet-b"], "mtu": 1401})
    );
    assert_eq!(edited["status"]["id"], ready["status"]["id"]);
    assert_eq!(env.journal()[4..], ["destroy subnet a"]);

    env.claim("orders", json!({"size": 30}));
    env.approve(&claim.until_plan());
    assert_eq!(
        claim.until_ready()["status"]["seen"]["subnet_ids"],
        json!([])
    );
    assert_eq!(env.journal()[5..], ["destroy subnet b"]);
    let vars = &env.terraform("network").get()["spec"]["vars"];
    assert_eq!(vars.as_array().unwrap().len(), 1, "{vars}");
}

#[test]
fn text_in_a_claim_reaches_the_module_unchanged() {
    let mut env = TestEnv::new("text").with_one_stage();
    env.spec["stages"][0]["vars"]["token"] = "{{ locals.note }}".into();
    env.spec["locals"] = json!({"note": "{{ claim.spec.note }}"});
    let note =
        "{{ id }} ${{ .x }} ${file(\"/etc/hostname\")} %{ if true } \"q\" \\ é😀\nkey: value";
    let claim = env.ready_claim(json!({"note": note}));
    assert_eq!(claim.get()["status"]["seen"]["note"], note);
    assert_eq!(
        secret_text(&env.connection_secret().get(), "password"),
        format!("password/{note}")
    );
}

#[test]
fn a_changed_secret_input_gets_a_new_secret() {
    let mut env = TestEnv::new("rotate");
    env.spec["stages"][1]["vars"]["token"] =
        "{{ stages.network.outputs.token }}/{{ claim.spec.note }}".into();
    let claim = env.ready_claim(json!({"note": "one"}));
    let first = Object::of(&with_type(env.input_secrets().remove(0)));

    env.claim("orders", json!({"note": "${two}"}));
    claim.until_ready();
    let password = secret_text(&env.connection_secret().get(), "password");
    assert_eq!(password, format!("password/{}/${{two}}", token(&env)));
    first.until_gone();
    assert_eq!(env.input_secrets().len(), 1);
}

fn with_type(mut secret: Value) -> Value {
    secret["apiVersion"] = "v1".into();
    secret["kind"] = "Secret".into();
    secret
}

#[test]
fn a_failed_plan_shows_its_cause_until_it_is_fixed() {
    let env = TestEnv::new("failure");
    let claim = env.ready_claim(json!({}));
    let secret = env.connection_secret().get();

    env.claim("orders", json!({"size": 13}));
    let failed = claim.until_reason("StageFailed");
    assert_eq!(phases(&failed), ["network Ready", "database Failed"]);
    assert_eq!(
        condition(&failed, "Ready")["message"],
        "database: the plan failed: main.tf:6, fed by spec.size: Invalid value for variable: \
         The size 13 is unlucky for the holder of ***."
    );
    assert_eq!(condition(&failed, "Reconciling")["status"], "True");
    assert_eq!(*condition(&failed, "Stalled"), Value::Null);
    assert_eq!(failed["status"]["seen"]["size"], 20);
    eventually("an Event for the failure", || {
        let events = env.events();
        events
            .iter()
            .any(|event| event["reason"] == "StageFailed")
            .then_some(())
            .ok_or(json!(events))
    });
    assert_not_leaked(&env, &claim, &token(&env));

    let terraform = env.terraform("database");
    let failures = terraform.get()["status"]["reconciliationFailures"]
        .as_i64()
        .unwrap_or(1);
    terraform.until("two retries", |found| {
        found["status"]["reconciliationFailures"].as_i64() >= Some(failures + 2)
    });
    let [before, after] = [failed, claim.get()].map(|mut claim| {
        claim["status"]["claimform"]["stages"][1]["retry"].take();
        claim["status"].take()
    });
    assert_eq!(after, before, "the retries made the claim flap");
    assert_eq!(env.connection_secret().get(), secret);

    env.claim("orders", json!({"size": 14}));
    let fixed = claim.until_ready();
    assert_eq!(fixed["status"]["conditions"].as_array().unwrap().len(), 1);
    assert!(!fixed["status"].to_string().contains("unlucky"));
    assert_eq!(env.journal(), ["create network", "create database"]);
}

#[test]
fn what_is_edited_or_deleted_by_hand_is_put_back() {
    let env = TestEnv::new("by-hand").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let (terraform, id) = (
        env.terraform("database"),
        claim.get()["status"]["id"].clone(),
    );
    let original = terraform.get();

    terraform.patch(json!({"spec": {"suspend": true, "destroyResourcesOnDeletion": true, "vars": [], "targets": ["x.y"]}}));
    terraform.until("the spec put back", |found| {
        spec_without_hold(found) == spec_without_hold(&original)
    });
    terraform.patch(json!({"metadata": {"labels": null}}));
    terraform.until("the labels put back", |found| {
        found["metadata"]["labels"] == original["metadata"]["labels"]
    });

    terraform.delete();
    terraform.until("a new object that has applied", |found| {
        found["metadata"]["uid"] != original["metadata"]["uid"]
            && condition(found, "Output")["status"] == "True"
    });
    assert_eq!(claim.until_ready()["status"]["id"], id);

    let outputs = env.runner_secret(&format!("{}-outputs", terraform.name));
    for object in [
        outputs,
        env.connection_secret(),
        Object::of(&env.sources()[0]),
    ] {
        let uid = object.until("it to exist", |_| true)["metadata"]["uid"].clone();
        object.delete();
        object.until("it made again", |found| found["metadata"]["uid"] != uid);
    }
    let secret = env.connection_secret();
    secret.patch(json!({"stringData": {"password": "guess", "extra": "x"}}));
    secret.until("the data put back", |found| {
        found["data"]["extra"].is_null() && secret_text(found, "password") == "password/none"
    });
    claim.until_ready();
    assert_eq!(env.journal(), ["create database"]);
}

#[test]
fn a_failed_render_changes_nothing_in_any_stage() {
    let mut env = TestEnv::new("bad-render");
    env.spec["stages"][1]["vars"]["note"] = "note: {{ claim.spec.note }}".into();
    let claim = env.ready_claim(json!({"note": "a"}));
    let versions = env.terraform_versions();

    env.claim("orders", json!({"subnets": ["new"]}));
    let stalled = claim.until_reason("RenderFailed");
    assert_mentions(
        &condition(&stalled, "Stalled")["message"],
        &[
            "spec.stages[1].vars.note",
            "`claim.spec.note` is absent",
            "default(",
        ],
    );
    assert_eq!(*condition(&stalled, "Reconciling"), Value::Null);
    assert_eq!(env.terraform_versions(), versions);

    env.claim("orders", json!({"note": "a"}));
    claim.until_ready();
    assert_eq!(env.terraform_versions(), versions);
}

#[test]
fn a_stage_comes_and_goes_with_its_condition() {
    let mut env = TestEnv::new("when");
    env.spec["stages"][0]["when"] = "has(claim.spec.subnets)".into();
    let claim = env.ready_claim(json!({}));
    assert_eq!(phases(&claim.get()), ["network Skipped", "database Ready"]);

    env.claim("orders", json!({"subnets": []}));
    assert_eq!(claim.until_ready()["status"]["seen"]["mtu"], 1400);

    env.claim("orders", json!({}));
    env.approve(&claim.until_plan());
    let ready = claim.until_ready();
    assert_eq!(phases(&ready), ["network Skipped", "database Ready"]);
    assert_eq!(ready["status"]["seen"]["mtu"], 0);
    assert_eq!(
        env.journal(),
        ["create database", "create network", "destroy network"]
    );
    assert_eq!(env.terraforms().len(), 1);
}

#[test]
fn a_namespaces_labels_reach_its_claims() {
    let mut env = TestEnv::new("labels").with_one_stage();
    env.spec["stages"][0]["vars"]["note"] = "{{ ns.labels.tier }}".into();
    env.spec["connectionSecret"]["name"] = "{{ ns.labels.tier | default('orders-store') }}".into();
    let claim = env.ready_claim(json!({}));

    Object::at("v1", "Namespace", None, &env.name)
        .patch(json!({"metadata": {"labels": {"tier": "gold"}}}));
    claim.until("the label applied", |found| {
        found["status"]["seen"]["note"] == "gold"
    });
    Object::at("v1", "Secret", Some(&env.name), "gold").get();
    assert_eq!(env.connection_secret().find(), None);
}

#[test]
fn only_a_fetched_and_verified_package_runs() {
    let mut env = TestEnv::new("vetted").with_one_stage();
    add_package(
        "vetted-absent",
        json!({"digest": format!("sha256:{}", "0".repeat(64))}),
    );
    add_package(
        "vetted-unsigned",
        json!({"verify": {"provider": "cosign", "secretRef": {"name": "no-such-key"}}}),
    );
    env.spec["package"] = "vetted-absent".into();
    env.serve();
    let claim = env.claim("orders", json!({}));
    let fails_on = |package: &str| {
        claim.until(package, |found| {
            let ready = condition(found, "Ready");
            ready["reason"] == "SourceFailed"
                && ready["message"].as_str().unwrap().contains(package)
        })
    };
    fails_on("vetted-absent");
    assert_eq!(env.terraforms(), [] as [Value; 0]);

    env.spec["package"] = "vetted".into();
    env.serve();
    claim.until_ready();
    let versions = env.terraform_versions();
    env.spec["package"] = "vetted-unsigned".into();
    env.serve();
    fails_on("vetted-unsigned");
    assert_eq!(env.terraform_versions(), versions);
}
