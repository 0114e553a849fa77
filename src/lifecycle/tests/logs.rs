//! Tests what a claim's author gets to see of a run's output.

use data_encoding::BASE64;
use serde_json::json;

use super::edits::without_database;
use super::world::{World, identity, terraform_key};
use crate::api::RunLogSpec;
use crate::lifecycle::Entries;
use crate::objects::{Kind, Write};

const OUTPUT: &str = r#"terraform_data.user["hunt"]: Refreshing state... [id=never seen]
  # terraform_data.user["hunt"] must be replaced
-/+ resource "terraform_data" "user" {
      ~ output = "never seen" -> (known after apply)
    }
Plan: 1 to add, 0 to change, 0 to destroy.
Error: hunter2 and cloud-key are refused by db.example.com
  on backend_override.tf line 3:
   3: password = "never seen"
    │ local.key is "never seen"
{"resources": ["never seen"]}
Outputs:
key = "never seen"
"#;

/// Leaves a log as the wrapper would, in this namespace, and returns what is published of it.
fn published(world: &mut World, namespace: &str) -> Option<RunLogSpec> {
    let name = format!("{}-apply-log", terraform_key("network").name);
    let labels = json!({"claimform.dev/claim-id": identity().id(), "claimform.dev/role": "log"});
    let log = json!({"succeeded": false, "finishedAt": world.now, "text": OUTPUT});
    let secret = json!({
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "data": {"log": BASE64.encode(log.to_string().as_bytes())},
    });
    let key = Kind::Secret.key(namespace, &name);
    world.apply(&Write::create(key.clone(), secret));
    world.reconcile();
    let log = world.logs.pop().map(|it| it.spec);
    assert_eq!(world.objects.contains_key(&key), log.is_none());
    log
}

/// Returns a Ready claim whose runner has a Secret, and which passes a password to this module.
fn with_password(module: &str, variable: &str) -> World {
    let mut world = World::composed(|spec| {
        without_database(spec);
        spec["reads"] = json!({"login": {"apiVersion": "v1", "kind": "Secret", "name": "login"}});
        let mut vars = json!({"size": 1});
        vars[variable] = "{{ reads.login.data.password }}".into();
        spec["stages"] = json!([{"name": "network", "module": module, "vars": vars}]);
        let pod = json!({"spec": {"envFrom": [{"secretRef": {"name": "cloud"}}]}});
        spec["terraform"] = json!({"runnerPodTemplate": pod});
    });
    world.set_password("hunter2");
    let entries = [("key", "cloud-key"), ("host", "db.example.com")];
    let entries = Entries::from(entries.map(|(key, value)| (key.into(), value.into())));
    world.prerequisites.insert("cloud".to_owned(), entries);
    world.settle();
    world
}

#[test]
fn a_log_hides_the_claims_secrets_and_the_runners_and_all_attributes() {
    let mut world = with_password("database", "token");
    let log = published(&mut world, "runners").unwrap();
    let expected = r#"terraform_data.user["hunt"]: Refreshing state...
  # terraform_data.user["hunt"] must be replaced
Plan: 1 to add, 0 to change, 0 to destroy.
Error: *** and *** are refused by db.example.com
  on backend_override.tf line 3:
"#;
    assert_eq!((log.text.as_str(), log.withheld), (expected, None));
    // Anyone can put our labels on a Secret in their own namespace.
    assert_eq!(published(&mut world, "shop"), None);
}

#[test]
fn a_log_that_cannot_be_masked_shows_only_its_counts() {
    let unmarked = with_password("network", "size");
    let mut without_secret = with_password("database", "token");
    without_secret.prerequisites.clear();
    for (mut world, why) in [(unmarked, "does not mark"), (without_secret, "has gone")] {
        let log = published(&mut world, "runners").unwrap();
        assert_eq!(log.text, "Plan: 1 to add, 0 to change, 0 to destroy.\n");
        assert!(log.withheld.unwrap().contains(why));
    }
}
