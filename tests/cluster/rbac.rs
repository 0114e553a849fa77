//! Tests what the chart's roles allow claim authors, approvers, runners and the controller to do.

use std::fs;

use serde_json::json;

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, chart, eventually, may, stderr_of, stdout_of,
    yaml_documents,
};

const CONTROLLER: &str = "system:serviceaccount:claimform-system:claimform";
const APPROVALS: &str = "planapprovals.claimform.dev";
const TERRAFORMS: &str = "terraforms.infra.contrib.fluxcd.io";
const READ: [&str; 3] = ["get", "list", "watch"];
const NOTHING: [&str; 0] = [];

fn verbs(user: &str, resource: &str, namespace: &str) -> Vec<&'static str> {
    let all = "get list watch create update patch delete deletecollection escalate bind";
    let is_allowed = |verb: &&str| may(user, verb, resource, namespace);
    all.split(' ').filter(is_allowed).collect()
}

/// Binds a new user to a role in the test's namespace, waits for one of its rights, and returns the
/// user's name.
fn user(env: &TestEnv, role: &str, (verb, resource): (&str, &str)) -> String {
    let (namespace, user) = (&env.name, format!("{}-{role}", env.name));
    stdout_of(&mut SANDBOX.line(&format!(
        "kubectl -n {namespace} create rolebinding {role} --clusterrole {role} --user {user}"
    )));
    eventually("the role in force", || {
        (may(&user, verb, resource, namespace).then_some(())).ok_or("no")
    });
    user
}

#[test]
fn a_claims_author_can_read_its_secret_but_not_its_state_or_terraform_objects() {
    let mut env = TestEnv::new("claimant").with_one_stage();
    let (home, runners) = ("claimant", "claimant-runners");
    // The state is written with the runner's own token, which tests the runner's Role too.
    chart::apply("runners.yaml", &format!("runner.namespace={runners}"));
    let runner_config = SANDBOX.directory.join("claimant-runner.kubeconfig");
    chart::log_in(runners, "tf-runner", &runner_config);
    env.spec["terraform"] = json!({"backendConfig": {"configPath": runner_config}});
    env.serve();
    let stores = env.crd().name;
    let editor = user(&env, "edit", ("create", &stores));
    let kubectl = |line: &str| SANDBOX.line(&format!("kubectl --as {editor} -n {home} {line}"));

    let claim = json!({
        "apiVersion": "claimant.example.com/v1", "kind": "Store",
        "metadata": {"name": "orders", "namespace": home},
    });
    let file = SANDBOX.directory.join("claimant.json");
    fs::write(&file, claim.to_string()).unwrap();
    stdout_of(kubectl("create -f").arg(file));
    Object::of(&claim).until_ready();
    let password = "get secret orders-store -o go-template={{.data.password|base64decode}}";
    assert_eq!(stdout_of(&mut kubectl(password)), "password/none");

    let terraform = env.terraform("database").name;
    let state = format!("tfstate-default-{terraform}");
    env.runner_secret(&state).get();
    for line in [
        format!("get secret {state} -n {runners}"),
        format!("get {TERRAFORMS} {terraform} -n {runners}"),
        format!("patch {stores} orders --subresource=status --type=merge -p {{}}"),
    ] {
        assert_mentions(&stderr_of(&mut kubectl(&line)), &["Forbidden"]);
    }
    // State, plans and credentials are all Secrets in the runner namespace.
    for (resource, namespace) in [
        ("secrets", runners),
        ("pods", runners),
        (TERRAFORMS, runners),
        (TERRAFORMS, home),
        ("ocirepositories.source.toolkit.fluxcd.io", runners),
        ("claimrecords.claimform.dev", ""),
        ("compositions.claimform.dev", ""),
        ("compositionrevisions.claimform.dev", ""),
        ("modulepackages.claimform.dev", ""),
        (&format!("{stores}/status"), home),
        (&stores, "default"),
    ] {
        let allowed = verbs(&editor, resource, namespace);
        assert_eq!(allowed, NOTHING, "{resource} in {namespace:?}");
    }
    assert_eq!(verbs(&editor, APPROVALS, home), READ);
    assert_eq!(verbs(&editor, "namespaces", home), READ);

    let viewer = user(&env, "view", ("get", &stores));
    assert_eq!(verbs(&viewer, &stores, home), READ);
    let approver = user(&env, "claimform:approver", ("create", APPROVALS));
    assert_eq!(verbs(&approver, &stores, home), NOTHING);

    let runner = format!("system:serviceaccount:{runners}:tf-runner");
    for namespace in [home, chart::NAMESPACE, "claimform-runners", ""] {
        assert_eq!(verbs(&runner, "secrets", namespace), NOTHING);
    }
    assert_eq!(verbs(&runner, TERRAFORMS, runners), NOTHING);
}

#[test]
fn the_controller_s_roles_name_their_groups_and_verbs() {
    let groups = "--set=claimGroups={ours.example.com},boundGroups={theirs.example.com}";
    let objects = yaml_documents(&stdout_of(chart::helm("template").arg(groups)));
    let rules = objects.iter().filter_map(|it| it["rules"].as_array());
    let mut seen = Vec::new();
    for rule in rules.flatten() {
        let named = json!([rule["apiGroups"], rule["verbs"]]).to_string();
        for word in ["*", "escalate", "bind", "impersonate"] {
            assert!(!named.contains(word), "{rule}");
        }
        seen.push(named);
    }
    assert_mentions(&json!(seen), &["ours.example.com", "theirs.example.com"]);

    assert_eq!(verbs(CONTROLLER, "pods", ""), ["get", "list", "watch"]);
    for resource in [
        "serviceaccounts/token",
        "clusterrolebindings.rbac.authorization.k8s.io",
        "leases.coordination.k8s.io",
        "stores.never-granted.example.com",
    ] {
        assert_eq!(verbs(CONTROLLER, resource, ""), NOTHING, "{resource}");
    }
    assert!(may(CONTROLLER, "get", APPROVALS, "") && !may(CONTROLLER, "create", APPROVALS, ""));
}

#[test]
fn the_verbs_for_a_bound_group_are_enough_to_create_and_delete_a_claim() {
    let mut env = TestEnv::new("few-verbs").with_one_stage();
    let (group, stores) = ("few-verbs.example.com", env.crd().name);
    chart::grant("boundGroups", group);
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": anything, "status": anything}});
    Object::apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": stores},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Store", "plural": "stores"},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    }));
    env.spec["claim"] = json!({"apiVersion": format!("{group}/v1"), "kind": "Store"});
    env.serve();
    let allowed = verbs(CONTROLLER, &stores, "");
    assert_eq!(allowed, ["get", "list", "watch", "patch"]);

    let object = env.claim("orders", json!({"size": 1}));
    object.until("its status", |it| it["status"]["seen"]["size"] == 1);
    env.connection_secret().until("the Secret", |_| true);
    object.delete();
    object.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
}

#[test]
fn a_composition_names_the_value_that_lacks_its_group_and_is_served_once_it_is_set() {
    let mut env = TestEnv::new("late-grant").with_one_stage();
    let group = "granted-late.example.com";
    env.spec["claim"]["apiVersion"] = format!("{group}/v1").into();
    let composition = env.apply_composition();
    let refused = composition.until_reason("Invalid");
    assert_mentions(&refused["status"]["faults"], &["claimGroups", group]);
    chart::grant("claimGroups", group);
    composition.until_reason("Served");
}

/// No other test needs these verbs.
#[test]
fn the_controller_may_repair_its_roles_sources_and_outputs() {
    let mut env = TestEnv::new("mending").with_one_stage();
    env.spec["reads"] = json!({"site": {"apiVersion": "v1", "kind": "ConfigMap", "name": "site"}});
    env.spec["stages"][0]["vars"]["note"] = "{{ reads.site.data.note }}".into();
    let labels = json!({"claimform.dev/readable": "true"});
    Object::apply(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"note": "read"},
        "metadata": {"name": "site", "namespace": env.name, "labels": labels},
    }));
    env.ready_claim(json!({}));

    let view = format!("claimform:{}:view", env.crd().name);
    let role = Object::at("rbac.authorization.k8s.io/v1", "ClusterRole", None, &view);
    let source = Object::of(&env.sources()[0]);
    let outputs = env.runner_secret(&format!("{}-outputs", env.terraform("database").name));
    let unlabelled = |label: &str| json!({"metadata": {"labels": {label: null}}});
    for (object, part, damage) in [
        (&role, "/rules", json!({"rules": []})),
        (&source, "/spec", json!({"spec": {"interval": "7m"}})),
        (
            &source,
            "/metadata/labels",
            unlabelled("claimform.dev/source"),
        ),
        (
            &outputs,
            "/metadata/labels",
            unlabelled("claimform.dev/role"),
        ),
    ] {
        let whole = object.get();
        assert_ne!(object.patch(damage).pointer(part), whole.pointer(part));
        object.until(part, |it| it.pointer(part) == whole.pointer(part));
    }
}
