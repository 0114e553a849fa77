//! Counts the runner pods that a gated claim takes, since tofu-controller's workers are what a
//! fleet runs out of first.

use std::fs;
use std::process::Child;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::node::shell;
use crate::support::{SANDBOX, TestEnv, eventually};

/// A watch of the pods in a test's runner namespace.
struct PodWatch {
    kubectl: Child,
    events: NamedTempFile,
}

impl PodWatch {
    /// Starts it. It sees every pod that is made from now on, however late it connects.
    fn start(env: &TestEnv) -> Self {
        let path = format!("/api/v1/namespaces/{}/pods", env.runners);
        let list = shell(&format!("kubectl get --raw {path}"));
        let list: Value = serde_json::from_str(&list).unwrap();
        let version = list["metadata"]["resourceVersion"].as_str().unwrap();
        let watch = format!("{path}?watch=true&resourceVersion={version}");
        let events = NamedTempFile::new().unwrap();
        let mut kubectl = SANDBOX.command("kubectl");
        kubectl.args(["get", "--raw", &watch]);
        let kubectl = kubectl.stdout(events.reopen().unwrap()).spawn().unwrap();
        Self { kubectl, events }
    }

    /// Waits until exactly this many pods have been made, and all have gone again.
    #[track_caller]
    fn until_total(&self, pods: usize) {
        eventually(&format!("{pods} pods made and deleted"), || {
            let text = fs::read_to_string(self.events.path()).unwrap();
            let count = |kind: &str| text.matches(&format!(r#"{{"type":"{kind}""#)).count();
            let counts = [count("ADDED"), count("DELETED")];
            (counts == [pods; 2])
                .then_some(())
                .ok_or(format!("{counts:?}"))
        });
    }
}

impl Drop for PodWatch {
    fn drop(&mut self) {
        self.kubectl.kill().unwrap();
        self.kubectl.wait().unwrap();
    }
}

#[test]
fn a_creation_and_an_edit_take_two_pods_each_and_a_deletion_takes_one() {
    let vars = json!({"size": "{{ claim.spec.size }}"});
    let mut env = TestEnv::new("pod-counts").with_module("echo", &vars);
    env.spec["connectionSecret"] = json!({"data": {"size": "{{ stages.echo.outputs.size }}"}});
    // The first claim also makes the package's source, which later ones share.
    env.serve();
    env.claim("first", json!({})).until_ready();
    eventually("its pods gone", || env.pods().pop().map_or(Ok(()), Err));
    let (pods, earlier) = (PodWatch::start(&env), env.requests().len());
    let claim = env.claim("orders", json!({}));
    claim.until_ready();
    pods.until_total(2);
    println!("its requests: {}", env.requests()[earlier..].join(", "));

    env.claim("orders", json!({"size": 30}));
    claim.until_ready();
    pods.until_total(4);

    claim.delete();
    claim.until_gone();
    pods.until_total(5);
}
