//! Tests the catalog entry `postgres-database` against the sandbox's database server.

use serde_json::json;

use crate::entry::{Entry, connection, destroy, kubectl};
use crate::support::{Object, SANDBOX, assert_mentions, condition, stdout_of};

pub fn query(url: &str, sql: &str) -> String {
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
    let api_version =
        ready["status"]["claimform"]["stages"][0]["resourceRef"]["apiVersion"].as_str();
    let kind = format!(
        "terraforms.{}",
        api_version.unwrap().split_once('/').unwrap().0
    );
    let shown = kubectl(&format!(
        "get {kind},events,claimrecords,configmaps -A -o json"
    ));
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
