//! Tests the catalog entry `postgres-database` against the sandbox's database server.

use serde_json::json;

use super::entry::{Entry, connection, destroy, kubectl};
use crate::support::{
    Object, Release, SANDBOX, add_namespace, assert_mentions, condition, stdout_of,
};

fn query(url: &str, sql: &str) -> String {
    let mut psql = SANDBOX.command("psql");
    stdout_of(psql.args([url, "-qAtc", sql])).trim().to_owned()
}

#[test]
fn a_rename_waits_for_approval_and_so_does_a_database_that_was_dropped() {
    let entry = Entry::new("postgres-database").install();
    let claim = Object::apply(&entry.example());
    let ready = claim.until_ready();
    let [url, role, password] = ["url", "username", "password"].map(|key| connection(&claim, key));
    let id = role.strip_prefix("db_").unwrap();
    let databases = || {
        let sql = format!("select datname from pg_database where datname like '%{id}'");
        query("postgres", &sql)
    };
    query(&url, "create table kept as select 42");
    let shown = kubectl("get terraforms,events,claimrecords -A -o json");
    assert!(shown.contains(&role));
    assert!(!format!("{ready}{shown}").contains(&password));

    claim.patch(json!({"spec": {"name": "sales"}}));
    let plan = claim.until_plan();
    claim.until_reason("AwaitingApproval");
    assert_eq!(databases(), format!("orders_{id}"));
    assert_eq!(connection(&claim, "url"), url);

    entry.approve("postgresdatabase/orders", &plan);
    let renamed = claim.until_ready();
    assert_eq!(renamed["status"]["database"], format!("sales_{id}"));
    assert_eq!(databases(), format!("sales_{id}"));
    assert_eq!(connection(&claim, "password"), password);
    assert_eq!(query(&connection(&claim, "url"), "table kept"), "42");
    let open = format!("select has_database_privilege('public', 'sales_{id}', 'connect')");
    assert_eq!(query("postgres", &open), "f");

    query("postgres", &format!("drop database sales_{id}"));
    claim.run_now();
    let vanished = claim.until_reason("ResourcesVanished");
    assert_mentions(
        &condition(&vanished, "Ready")["message"],
        &["postgresql_database.", "deleted outside Terraform"],
    );
    assert_eq!(
        vanished["status"]["database"],
        renamed["status"]["database"]
    );
    assert_eq!(connection(&claim, "password"), password);
    assert_eq!(databases(), "");
    entry.approve("postgresdatabase/orders", &claim.until_plan());
    claim.until_ready();
    assert_eq!(databases(), format!("sales_{id}"));

    destroy(&claim);
    assert_eq!(databases(), "");
    let roles = format!("select count(*) from pg_roles where rolname = '{role}'");
    assert_eq!(query("postgres", &roles), "0");
}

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
