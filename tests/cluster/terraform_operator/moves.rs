//! Moves a live claim from one engine to the other.

use serde_json::{Value, json};

use crate::entry::{Entry, connection, destroy, resources_in, states};
use crate::on_terraform_operator::postgres::query;
use crate::support::{Object, assert_mentions, condition, stdout_of, use_engines};

fn object_of(claim: &Value) -> Object {
    let named = &claim["status"]["claimform"]["stages"][0]["resourceRef"];
    let [api_version, kind, namespace, name] =
        ["apiVersion", "kind", "namespace", "name"].map(|it| named[it].as_str().unwrap());
    Object::at(api_version, kind, Some(namespace), name)
}

#[test]
fn a_live_database_moves_to_the_other_engine_and_back_with_consent_and_an_empty_plan() {
    use_engines("tofu-controller,terraform-operator");
    let entry = Entry::renamed("postgres-database", "engines");
    entry.adapt(|spec| spec["engine"] = "tofu-controller".into());
    let claim = Object::apply(&entry.example());
    let mut ready = claim.until_ready();
    let (url, state) = (connection(&claim, "url"), states(&ready).remove(0));
    query(&url, "create table kept as select 42");
    let stored = state.get()["data"].take();
    let record = Object::of(&entry.env.records()[0]);

    for (engine, recorded) in [
        ("terraform-operator", json!("terraform-operator")),
        ("tofu-controller", Value::Null),
    ] {
        let old = object_of(&ready);
        // With this rule, the claim can become Ready only through a plan that is empty.
        entry.adapt(|spec| (spec["engine"], spec["autoApprove"]) = (engine.into(), false.into()));
        let stalled = claim.until_reason("StateMoved");
        assert_mentions(
            &condition(&stalled, "Ready")["message"],
            &["`engine`", "state-moved"],
        );
        assert!(old.get()["metadata"]["deletionTimestamp"].is_null());

        record.annotate("claimform.dev/state-moved", "true");
        old.until_gone();
        ready = claim.until_ready();
        object_of(&ready).get();
        assert_eq!(record.get()["spec"]["stages"][0]["engine"], recorded);
        assert_eq!(state.get()["data"], stored);
        assert_eq!(connection(&claim, "url"), url);
        assert_eq!(query(&url, "table kept"), "42");
    }
    assert!(resources_in(&state) > 0);
    let mut history = crate::support::SANDBOX.claimform();
    history.args(["history", "-n", &entry.env.name, "-o", "json"]);
    let history = stdout_of(history.arg(format!(
        "postgresdatabase.{}.example.com/orders",
        entry.env.name
    )));
    assert_eq!(
        serde_json::from_str::<Value>(&history).unwrap()["entries"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    destroy(&claim);
}
