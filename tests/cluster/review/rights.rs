//! Tests what a claim's author can preview, and what they cannot.

use serde_json::{Value, json};

use super::service::Service;
use crate::support::{Object, TestEnv, eventually};

#[test]
fn an_author_previews_only_values_of_claims_that_they_may_edit() {
    let service = Service::new(TestEnv::new("authors"));
    service.ready_claim(json!({}));
    let author = service.user("author", &["edit"]);
    let plan = |name: &str, manifests: &[Value]| {
        format!("claimform plan -f {}", service.file(name, manifests))
    };
    let claim = |name: &str, spec: Value| service.manifest(name, &spec);

    let edits = [
        claim("orders", json!({"engine": "mysql"})),
        claim("new", json!({})),
        claim("bad", json!({"size": 13})),
    ];
    let shown = [
        "Planned 2 of 3 claims",
        "not planned",
        "The size 13 is unlucky",
        "forces replacement",
        "the stage is new",
        "input: (sensitive)",
    ];
    author.expect(&plan("edits", &edits), 4, &shown);
    service.until_previews_are_cleared();
    assert_eq!(
        (service.records().len(), service.terraforms().len()),
        (1, 1)
    );
    author.expect(
        &format!(
            "{} --exit-code",
            plan("same", &[claim("orders", json!({}))])
        ),
        0,
        &["no claim new inputs"],
    );
    author.expect(
        &plan("typo", &[claim("orders", json!({"siez": 1}))]),
        1,
        &["refused", "spec.siez"],
    );

    let composition = [service.composition_named(&service.name)];
    author.expect(
        &plan("code", &composition),
        1,
        &["you may not preview Compositions"],
    );
    let mut foreign = claim("orders", json!({}));
    foreign["metadata"]["namespace"] = "default".into();
    author.expect(
        &plan("foreign", std::slice::from_ref(&foreign)),
        1,
        &["cannot preview claims in default"],
    );

    // These go around the CLI.
    let by_hand = |name: &str, group: &str, resource: &str, claim: &Value| {
        let preview = json!({
            "apiVersion": "claimform.dev/v1alpha1", "kind": "Preview",
            "metadata": {"namespace": service.name, "name": name},
            "spec": {"group": group, "resource": resource, "claims": [claim]},
        });
        (
            Object::of(&preview),
            format!("kubectl create -f {}", service.file(name, &[preview])),
        )
    };
    let group = "authors.example.com";
    for (preview, create) in [
        by_hand("other-namespace", group, "stores", &foreign),
        by_hand("other-resource", "apps", "deployments", &edits[0]),
    ] {
        author.run(&create, 0);
        let refused = preview.until("a refusal", |it| it["status"]["phase"] == "Refused");
        assert!(
            refused["status"]["message"]
                .as_str()
                .unwrap()
                .contains("is not one of the"),
            "{refused}"
        );
    }
    let reader = service.user("reader", &["view", "claimform:previewer"]);
    reader.expect(
        &by_hand("no-edit", group, "stores", &edits[0]).1,
        1,
        &["only claims that you may edit"],
    );

    let runners = Object::at("v1", "Namespace", None, &service.runners);
    runners.annotate("claimform.dev/preview-namespace", service.runners.as_str());
    eventually("the live namespace refused", || {
        let output = author.command(&plan("live", &edits[..1])).output().unwrap();
        let said = String::from_utf8(output.stdout).unwrap();
        (said.contains("has live stages") && output.status.code() == Some(4))
            .then_some(())
            .ok_or(said)
    });
}
