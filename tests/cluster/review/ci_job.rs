//! Runs the script of the CI jobs in a Git repository, as a CI account that may preview and not edit.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::service::Service;
use crate::support::{Object, TestEnv, assert_mentions, eventually, may, stdout_of};

#[test]
fn the_ci_script_comments_on_changed_deleted_and_broken_files() {
    let service = Service::new(TestEnv::new("pull-requests"));
    service.serve();
    let role = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "preview-stores"},
        "rules": [{"apiGroups": ["pull-requests.example.com"], "resources": ["stores"], "verbs": ["preview"]}],
    });
    Object::apply(&role);
    let ci = service.user("ci", &["claimform:previewer", "preview-stores"]);
    eventually("the role in force", || {
        let is_allowed = may(&ci.name, "preview", &service.crd().name, &service.name);
        is_allowed.then_some(()).ok_or("not yet")
    });

    let repository = tempfile::tempdir().unwrap();
    let file = |name: &str| repository.path().join("claims").join(name);
    let git = |args: &str| {
        let mut git = Command::new("git");
        git.current_dir(&repository)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .args(["-c", "user.name=ci", "-c", "user.email=ci@example.com"]);
        stdout_of(git.args(args.split(' ')))
    };
    let commit = || [git("add ."), git("commit -m change")];
    let comment = |code: i32, phrases: &[&str]| {
        commit();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/ci/preview.sh");
        let binaries = Path::new(env!("CARGO_BIN_EXE_claimform")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        let mut job = Command::new(script);
        job.args(["HEAD^1", "claims", "platform"])
            .current_dir(&repository)
            .envs([("PATH", &path), ("KUBECONFIG", &ci.kubeconfig)]);
        let output = job.output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.starts_with("<!-- claimform plan -->\n"), "{text}");
        assert_mentions(&text.into(), phrases);
    };
    let claim = |name: &str| service.manifest(name, &json!({})).to_string();
    git("init");
    fs::create_dir(file("")).unwrap();
    fs::write(file("untouched.yaml"), claim("untouched")).unwrap();
    commit();

    fs::write(file("my orders.yaml"), claim("orders")).unwrap();
    comment(0, &["Planned 1 of 1 claim", "2 to add"]);
    fs::remove_file(file("my orders.yaml")).unwrap();
    comment(0, &["No manifest", "may delete or rename a claim"]);
    fs::write(file("broken.yaml"), "kind: [").unwrap();
    comment(1, &["The preview failed."]);
}
