//! Tests the catalog entry `flux-sync`.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::entry::{
    ChildProcess, Entry, FLUX_KINDS, RUNNERS, api_server, install_flux_kinds, until_token,
};
use crate::support::{Object, phases};

#[test]
fn deleting_a_claim_leaves_the_other_claims_and_the_core() {
    let entry = Entry::new("flux-sync");
    let _controllers = ChildProcess::cluster_controllers(&entry);
    install_flux_kinds();
    let entry = entry.install();
    entry.adapt(|spec| {
        spec["locals"]["server"] = api_server();
        spec["stages"][0]["terraform"]["backendConfig"]["inClusterConfig"] = false.into();
    });
    until_token("flux-sync-observer");
    until_token("flux-sync-provisioner");
    let core = [
        Object::at(
            "v1",
            "Secret",
            Some(RUNNERS),
            "tfstate-default-flux-sync-core",
        ),
        Object::at(
            "rbac.authorization.k8s.io/v1",
            "ClusterRole",
            None,
            "flux-sync-reconciler",
        ),
    ];
    let core_version = || {
        core.each_ref()
            .map(|part| part.get()["metadata"]["resourceVersion"].take())
    };
    let applied_core = core_version();

    // Suspended, so that a real source-controller does not fetch: any connection would be ours.
    let git = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut example = entry.example();
    for repository in example["spec"]["repositories"].as_array_mut().unwrap() {
        let url = repository["url"].as_str().unwrap();
        let url = url.replace("git.example.com", &git.local_addr().unwrap().to_string());
        assert!(url.contains("127.0.0.1"), "{url}");
        repository["url"] = url.into();
        repository["suspend"] = true.into();
    }
    let storefront = Object::apply(&example);
    let web = example["spec"]["repositories"][0].clone();
    example["metadata"]["name"] = "other".into();
    example["spec"]["repositories"] = json!([web]);
    let other = Object::apply(&example);

    let ready = storefront.until_ready();
    assert_eq!(phases(&ready), ["core Ready", "sync Ready", "sync Ready"]);
    let names = |claim: &Value| -> Vec<String> {
        serde_json::from_value(claim["status"]["kustomizations"].clone()).unwrap()
    };
    let parts = |name: &str| {
        let namespace = Some(entry.env.name.as_str());
        let [repository, kustomization] = FLUX_KINDS
            .map(|(group, kind, _)| Object::at(&format!("{group}/v1"), kind, namespace, name));
        let binding = Object::at(
            "rbac.authorization.k8s.io/v1",
            "RoleBinding",
            namespace,
            name,
        );
        [
            repository,
            kustomization,
            binding,
            Object::at("v1", "ServiceAccount", namespace, name),
        ]
    };
    let api = &names(&ready)[0];
    let [repository, kustomization, binding, _] = parts(api).map(|part| part.get());
    assert_eq!(repository["spec"]["ref"], json!({"branch": "release"}));
    assert_eq!(
        repository["spec"]["secretRef"],
        json!({"name": "api-deploy-key"})
    );
    assert_eq!(kustomization["spec"]["sourceRef"]["name"], *api);
    assert_eq!(kustomization["spec"]["serviceAccountName"], *api);
    assert_eq!(binding["roleRef"]["name"], "flux-sync-reconciler");
    let others = parts(&names(&other.until_ready())[0]);
    let identities = || {
        others
            .each_ref()
            .map(|part| part.get()["metadata"]["uid"].take())
    };
    let before = identities();

    storefront.delete();
    storefront.until_gone();
    for part in names(&ready).iter().flat_map(|name| parts(name)) {
        assert_eq!(part.find(), None);
    }
    assert_eq!(identities(), before);
    other.until_ready();

    other.delete();
    other.until_gone();
    assert!(others.iter().all(|part| part.find().is_none()));
    assert_eq!(core_version(), applied_core);
    git.set_nonblocking(true).unwrap();
    assert_eq!(git.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}
