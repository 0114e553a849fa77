//! Tests that inputs reach the modules, that outputs reach later stages and the claim, and that
//! secrets reach nothing else.

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, condition, eventually, phases, secret_text,
    uses_the_operator,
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
    let pinned = json!([env.sources(), env.terraforms()]);
    assert_mentions(
        &pinned,
        &[SANDBOX.package["spec"]["digest"].as_str().unwrap()],
    );
    assert_eq!(env.sources().len(), usize::from(!uses_the_operator()));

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
    let spec = env.terraform("network").get()["spec"].to_string();
    assert!(!spec.contains("subnets"), "{spec}");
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
fn files_arrive_as_text_and_vars_win_over_var_files() {
    let mut env = TestEnv::new("files");
    env.spec["stages"] = json!([{
        "name": "reader", "module": "reader",
        "varFiles": ["envs/prod.tfvars"],
        "vars": {"plain": "from vars", "hidden": "from a Secret"},
        "files": {"conf/my-app.txt": "note={{ claim.spec.note }}\n"},
    }]);
    env.spec["status"] = json!({"seen": "$.stages.reader.outputs.seen"});
    env.spec.as_object_mut().unwrap().remove("connectionSecret");
    let claim = env.ready_claim(json!({"note": "${1+1} {{ id }} é"}));
    assert_eq!(
        claim.get()["status"]["seen"],
        json!({
            "region": "from the file", "plain": "from vars", "hidden": "from a Secret",
            "file": "note=${1+1} {{ id }} é\n",
        })
    );
    claim.patch(json!({"spec": {"note": "edited"}}));
    assert_eq!(
        claim.until_ready()["status"]["seen"]["file"],
        "note=edited\n"
    );
    // The destroy plan needs the files too.
    claim.delete();
    claim.until_gone();
    assert_eq!(env.input_secrets(), [Value::Null; 0]);
    assert_eq!(env.records(), [Value::Null; 0]);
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

    let attempt =
        |claim: &Value| claim["status"]["claimform"]["stages"][1]["retry"]["attempt"].as_i64();
    let first = attempt(&failed).unwrap_or(1);
    claim.until("two retries", |found| attempt(found) >= Some(first + 2));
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
