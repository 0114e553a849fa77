//! Tests moves of the catalog entry `postgres-database` against the sandbox's database server.

use serde_json::json;

use super::entry::{Entry, connection, destroy, kubectl};
use crate::on_tofu_controller::postgres::query;
use crate::support::{Object, Release, SANDBOX, add_namespace, stdout_of};

#[test]
fn rows_and_password_survive_a_rename_by_two_helm_upgrades_and_a_move_to_another_namespace() {
    let entry = Entry::new("postgres-database").install();
    let [namespace, other] = ["postgres-move", "postgres-move-b"];
    for name in [namespace, other] {
        add_namespace(name);
    }
    let release = Release {
        namespace,
        name: "shop",
    };
    let upgrade = |name: &str, annotations| {
        let mut claim = entry.example();
        claim["metadata"] =
            json!({"name": name, "namespace": namespace, "annotations": annotations});
        stdout_of(&mut release.upgrade(&claim));
        Object::of(&claim)
    };
    let first = upgrade("orders", json!({}));
    let url = connection(&first, "url");
    query(&url, "create table kept as select 42");

    upgrade("orders", json!({"claimform.dev/moved-to": "sales"}));
    let renamed = upgrade("sales", json!({"claimform.dev/moved-from": "orders"}));
    first.until_gone();
    assert_eq!(connection(&renamed, "url"), url);

    let mut command = SANDBOX.claimform();
    command.args(["move", "-n", namespace, "postgresdatabase/sales", "--yes"]);
    stdout_of(command.arg(format!("--to={other}/sales")));
    renamed.until_gone();
    let api_version = "platform.example.com/v1alpha1";
    let moved = Object::at(api_version, "PostgresDatabase", Some(other), "sales");
    assert_eq!(connection(&moved, "url"), url);
    assert_eq!(query(&url, "table kept"), "42");
    assert_eq!(
        kubectl(&format!(
            "get secrets -n {namespace} --field-selector=type=Opaque -o name"
        )),
        ""
    );
    destroy(&moved);
}
