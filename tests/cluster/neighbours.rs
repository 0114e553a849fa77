//! One claim cannot stop the rest.

use serde_json::json;

use crate::support::{Object, SANDBOX, Scene, assert_mentions, eventually, stdout_of};

#[test]
fn a_claim_too_deep_to_read_is_reported_and_stops_no_other() {
    let mut scene = Scene::new("deep").with_one_stage();
    scene.spec["claim"]["schema"]["extra"] = "object".into();
    scene.serve();
    let file = SANDBOX.directory.join("deep.json");
    let claim = json!({
        "apiVersion": "deep.example.com/v1", "kind": "Store",
        "metadata": {"name": "deep", "namespace": "deep"}, "spec": {"extra": "NESTED"},
    });
    let nested = format!("{}1{}", r#"{"a":"#.repeat(300), "}".repeat(300));
    std::fs::write(&file, claim.to_string().replace(r#""NESTED""#, &nested)).unwrap();
    stdout_of(SANDBOX.line("kubectl create -f").arg(file));

    let event = eventually("an Event on the claim", || {
        let mut events = scene.events().into_iter();
        events
            .find(|it| it["regarding"]["name"] == "deep")
            .ok_or("none")
    });
    assert_mentions(&event["note"], &["100 levels", "flatten it"]);
    scene.claim("orders", json!({})).until_ready();
    assert_eq!(scene.terraforms().len(), 1);

    let flatten = r#"kubectl -n deep patch stores.deep.example.com deep --type merge -p {"spec":{"extra":null}}"#;
    stdout_of(&mut SANDBOX.line(flatten));
    Object::of(&claim).until_ready();
}
