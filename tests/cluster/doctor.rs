//! Tests `claimform doctor` against the real API server. The sandbox has no node, so the test
//! writes the status of the probe pod.

use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, assert_mentions, chart, eventually, stdout_of, yaml_documents,
};

const RUNNERS: &str = "doctor-runners";
const IMAGE: &str = "--image=registry.example.com/claimform:1";

fn start(flags: &[&str]) -> Child {
    let mut doctor = SANDBOX.claimform();
    doctor.args(["doctor", "-ojson", "--runner-namespace", RUNNERS]);
    doctor.args(flags);
    doctor
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

/// Waits for the command, and returns its exit status and its checks by name.
fn finish(doctor: Child) -> (Option<i32>, Value) {
    let output = doctor.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    let by_name = checks.map(|it| (it["name"].as_str().unwrap(), it.clone()));
    assert_eq!(pods(), [Value::Null; 0], "a probe was left behind");
    (output.status.code(), by_name.collect())
}

fn pods() -> Vec<Value> {
    Object::at("v1", "Pod", Some(RUNNERS), "").list_kind()
}

fn probe() -> Object {
    Object::of(&eventually("a probe", || {
        let mut pod = pods().pop().ok_or("no pod")?;
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        Ok::<_, &str>(pod)
    }))
}

/// Adds a Deployment that passes for tofu-controller, but only once it has been given rights.
fn add_engine() {
    let labels = json!({"app.kubernetes.io/name": "tofu-controller"});
    Object::apply(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "engine", "namespace": RUNNERS},
        "spec": {"selector": {"matchLabels": labels}, "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "main", "image": "mirror/engine:v0.16.5"}]},
        }},
    }))
    .patch_status(&json!({"replicas": 1, "readyReplicas": 1}));
    // Any tenant could have made that Deployment.
    let checks = finish(start(&["--no-probe"])).1;
    assert_mentions(&checks["tofu-controller"], &["failed", "no Deployment"]);
    let grant = [
        "create",
        "rolebinding",
        "engine",
        "--clusterrole=cluster-admin",
        "-n",
        RUNNERS,
    ];
    let account = format!("--serviceaccount={RUNNERS}:default");
    stdout_of(SANDBOX.command("kubectl").args(grant).arg(account));
}

#[test]
fn doctor_judges_a_runner_namespace_and_always_removes_its_probe() {
    let _shared = SANDBOX.test_lock.read();
    let setting = format!("--set=runner.namespace={RUNNERS}");
    let rendered =
        stdout_of(chart::helm("template").args(["-s", "templates/runners.yaml", &setting]));
    let objects = yaml_documents(&rendered);
    for object in &objects {
        Object::apply(object);
    }
    let mut roles = objects.iter().filter(|it| it["kind"] == "Role");
    let runner_role = roles
        .find(|it| it["metadata"]["name"] == "claimform:runner")
        .unwrap();
    add_engine();

    let doctor = start(&[IMAGE]);
    probe().patch_status(&json!({"containerStatuses": [{
        "name": "probe", "image": "", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"terminated": {"exitCode": 0}},
    }]}));
    let (status, checks) = finish(doctor);
    for name in [
        "kubernetes",
        "tofu-controller",
        "engine-version",
        "namespace",
        "runner-rights",
        "pod-admission",
        "image-pull",
    ] {
        assert_eq!(checks[name]["result"], "passed", "{}", checks[name]);
    }
    assert_mentions(
        &checks["claimform"],
        &["failed", "claimform-system/claimform has no ready"],
    );
    // The chart's policy admits only flux-system.
    assert_mentions(
        &checks["runner-network"],
        &["failed", "doctor-runners/claimform-runners"],
    );
    assert_eq!(status, Some(1));

    let doctor = start(&[]);
    let image = &probe().get()["spec"]["containers"][0]["image"];
    assert_mentions(image, &["localhost/claimform:"]);
    stdout_of(
        SANDBOX
            .command("sh")
            .args(["-c", &format!("kill -INT {}", doctor.id())]),
    );
    assert_mentions(
        &finish(doctor).1["image-pull"],
        &["notChecked", "interrupted"],
    );

    // Someone who may create a pod but not delete it learns nothing, and leaves nothing.
    let kubeconfig = SANDBOX.directory.join("doctor.kubeconfig");
    chart::log_in(RUNNERS, "tf-runner", &kubeconfig);
    let mut role = runner_role.clone();
    role["rules"] = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["create", "get"]}]);
    Object::apply(&role);
    let (_, checks) = finish(start(&[
        "--kubeconfig",
        kubeconfig.to_str().unwrap(),
        "--probe-seconds=1",
        IMAGE,
    ]));
    for name in [
        "tofu-controller",
        "claimform",
        "namespace",
        "runner-rights",
        "pod-admission",
    ] {
        assert_eq!(checks[name]["result"], "notChecked", "{}", checks[name]);
    }
    assert_mentions(&checks["image-pull"], &["notChecked", "cannot delete"]);

    Object::apply(&json!({
        "apiVersion": "v1", "kind": "LimitRange",
        "metadata": {"name": "small", "namespace": RUNNERS},
        "spec": {"limits": [{"type": "Container", "max": {"memory": "64Mi"}}]},
    }));
    let checks = eventually("the pod refused", || {
        let (_, checks) = finish(start(&["--no-probe"]));
        let is_refused = checks["pod-admission"]["result"] == "failed";
        if is_refused { Ok(checks) } else { Err(checks) }
    });
    assert_eq!(checks["image-pull"]["result"], "skipped");
    // This keeps the rights that are checked in step with those that the chart grants.
    for rule in runner_role["rules"].as_array().unwrap() {
        let words = |list: &str| serde_json::from_value::<Vec<String>>(rule[list].clone()).unwrap();
        for resource in words("resources") {
            for verb in words("verbs") {
                assert_mentions(
                    &checks["runner-rights"]["message"],
                    &[&format!("{verb} {resource}")],
                );
            }
        }
    }
}
