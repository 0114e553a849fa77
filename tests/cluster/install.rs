//! Tests claimform's own chart and plain manifests against the real API server.

use std::fs;
use std::net::SocketAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::{Value, json};

use crate::support::{
    Object, SANDBOX, TestEnv, assert_mentions, chart, free_address, stderr_of, stdout_of,
    yaml_documents,
};

fn rendered(flags: &[&str]) -> Vec<Value> {
    yaml_documents(&stdout_of(chart::helm("template").args(flags)))
}

fn of_kind<'o>(objects: &'o [Value], kind: &str) -> Vec<&'o Value> {
    objects.iter().filter(|it| it["kind"] == kind).collect()
}

fn pod_of(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment")[0]["spec"]["template"]
}

/// Starts the controller as the kubelet would, with the installed Deployment's arguments, variables
/// and volume.
fn start_as_deployed(address: SocketAddr) {
    let installed = |api_version, kind, name: &Value| {
        let name = name.as_str().unwrap();
        Object::at(api_version, kind, Some(chart::NAMESPACE), name).get()
    };
    let deployment = [installed("apps/v1", "Deployment", &json!("claimform"))];
    let pod = &pod_of(&deployment)["spec"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let container = &pod["containers"][0];

    let volume = SANDBOX.directory.join("volume");
    fs::create_dir_all(&volume).unwrap();
    let files = installed("v1", "ConfigMap", &pod["volumes"][0]["configMap"]["name"]);
    for (name, content) in files["data"].as_object().unwrap() {
        fs::write(volume.join(name), text(content)).unwrap();
    }
    let mount = text(&container["volumeMounts"][0]["mountPath"]);
    let variable = &container["env"][0];
    let source = &variable["valueFrom"]["configMapKeyRef"];
    let value = text(&installed("v1", "ConfigMap", &source["name"])["data"][text(&source["key"])]);
    // The controller reads its own pod, to find the wrapper's image.
    let metadata = json!({"name": "claimform-0", "namespace": chart::NAMESPACE});
    let own = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod});
    let own = Object::apply(&own);
    let expand = |arg| {
        text(arg)
            .replace("$(POD_NAME)", &own.name)
            .replace(&mount, volume.to_str().unwrap())
            .replace(&format!("$({})", text(&variable["name"])), &value)
    };
    let args = container["args"].as_array().unwrap().iter().map(expand);

    let kubeconfig = SANDBOX.directory.join("controller.kubeconfig");
    let account = text(&pod["serviceAccountName"]);
    chart::log_in(chart::NAMESPACE, &account, &kubeconfig);
    SANDBOX.start_controller_with(&args.collect::<Vec<_>>(), address);
    own.delete();
}

#[test]
fn claims_outlive_an_uninstall_and_carry_on_after_a_reinstall() {
    let mut env = TestEnv::exclusive("reinstall").with_one_stage();
    (env.spec.as_object_mut().unwrap()).remove("runnerNamespace");
    env.runners = "claimform-runners".to_owned();
    let claim = env.ready_claim(json!({}));
    let id = env.records()[0]["metadata"]["name"].clone();
    let kept = || {
        let mut objects = [env.terraforms(), env.runner_secret("").list_kind()].concat();
        objects.retain(|it| it["metadata"]["labels"]["claimform.dev/claim-id"] == id);
        objects.extend([claim.get(), env.connection_secret().get()]);
        objects.extend(env.records());
        let identity = |it: &Value| {
            assert_eq!(it["metadata"]["deletionTimestamp"], Value::Null);
            it["metadata"]["uid"].clone()
        };
        objects.iter().map(identity).collect::<Vec<_>>()
    };
    let before = kept();
    let database = claim.get()["status"]["id"].clone();

    let release = |verb| SANDBOX.line(&format!("helm {verb} claimform -n {}", chart::NAMESPACE));
    let mut values = yaml_documents(&stdout_of(&mut release("get values -o yaml"))).remove(0);
    SANDBOX.stop_controller();
    stdout_of(&mut release("uninstall --wait"));
    let account = |namespace, name| Object::at("v1", "ServiceAccount", Some(namespace), name);
    assert_eq!(account(chart::NAMESPACE, "claimform").find(), None);
    account("claimform-runners", "tf-runner").get();
    let namespace = Object::at("v1", "Namespace", None, "claimform-runners").get();
    assert_eq!(namespace["status"]["phase"], "Active");
    assert_eq!(kept(), before);
    claim.patch(json!({"spec": {"size": 21}}));

    let renamed = stderr_of(chart::helm("install").arg("--set=clusterName=other"));
    assert_mentions(&renamed, &["installed here as \"sandbox\""]);
    let address = free_address();
    let defaults = fs::read_to_string(SANDBOX.directory.join("terraform-defaults.yaml"));
    values["terraformDefaults"] = yaml_documents(&defaults.unwrap()).remove(0);
    values["listen"] = json!({"host": address.ip(), "port": address.port()});
    let file = SANDBOX.directory.join("values.json");
    fs::write(&file, values.to_string()).unwrap();
    stdout_of(chart::helm("install").arg("--values").arg(file));
    start_as_deployed(address);

    let status = &claim.until_ready()["status"];
    assert_eq!(status["seen"]["size"], 21);
    assert_eq!(status["id"], database);
    let pod = &env.terraform("database").get()["spec"]["runnerPodTemplate"]["spec"];
    let image = &pod_of(&rendered(&[]))["spec"]["containers"][0]["image"].clone();
    assert_eq!(pod["initContainers"][0]["image"], *image);
    assert_eq!(kept(), before);
    claim.delete();
    claim.until_gone();
    assert_eq!(env.journal(), ["create database", "destroy database"]);
    // The next test starts the usual controller, which logs more.
    SANDBOX.stop_controller();
}

#[test]
fn the_pod_is_restricted_and_restarts_when_its_defaults_change() {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = json!({"name": "restricted", "labels": labels});
    Object::apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace}));
    let metadata = json!({"name": "claimform", "namespace": "restricted"});
    Object::apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));

    let plain = rendered(&[]);
    let spec = &pod_of(&plain)["spec"];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    Object::dry_create(&pod).unwrap();
    let context = &spec["containers"][0]["securityContext"];
    assert_eq!(context["readOnlyRootFilesystem"], true);
    pod["spec"]["securityContext"] = json!({});
    let refusal = Object::dry_create(&pod).unwrap_err();
    assert_mentions(&refusal.into(), &["PodSecurity"]);

    let full = rendered(&[
        "--set=podDisruptionBudget.enabled=true,serviceMonitor.enabled=true",
        "--set=terraformDefaults.interval=5m",
    ]);
    for kind in ["PodDisruptionBudget", "ServiceMonitor"] {
        assert_eq!([&plain, &full].map(|it| of_kind(it, kind).len()), [0, 1]);
    }
    Object::dry_create(of_kind(&full, "PodDisruptionBudget")[0]).unwrap();
    assert_ne!(pod_of(&plain)["metadata"], pod_of(&full)["metadata"]);
}

fn selects(selector: &Value, labels: &Value) -> bool {
    let selector: LabelSelector = serde_json::from_value(selector.clone()).unwrap();
    let labels = serde_json::from_value(labels.clone()).unwrap();
    Selector::try_from(selector).unwrap().matches(&labels)
}

/// Returns whether a NetworkPolicy lets a pod with these labels, in this namespace, connect on any
/// port.
fn admits(policy: &Value, namespace: &str, labels: &Value) -> bool {
    let namespace = json!({"kubernetes.io/metadata.name": namespace});
    let rules = policy["spec"]["ingress"].as_array().unwrap();
    rules.iter().any(|rule| {
        assert_eq!(rule["ports"], Value::Null);
        rule["from"].as_array().unwrap().iter().any(|peer| {
            selects(&peer["namespaceSelector"], &namespace) && selects(&peer["podSelector"], labels)
        })
    })
}

/// The labels are those that tofu-controller 0.16.5 and its chart give their pods.
#[test]
fn only_tofu_controller_may_connect_to_runner_pods() {
    let runner = json!({
        "app.kubernetes.io/created-by": "tofu-controller",
        "app.kubernetes.io/name": "tf-runner",
        "app.kubernetes.io/instance": "tf-runner-0f1e2d3c",
        "infra.contrib.fluxcd.io/terraform": "claimform-runners",
        "tf.weave.works/tls-secret-name": "terraform-runner.tls-1",
    });
    let named = |name| json!({"app.kubernetes.io/name": name, "app.kubernetes.io/instance": "x"});
    let tofu_controller = named("tofu-controller");
    let mut relabelled = runner.clone();
    for value in relabelled.as_object_mut().unwrap().values_mut() {
        *value = "tofu-controller".into();
    }

    let (kind, name) = ("NetworkPolicy", "claimform-runners");
    let policy = Object::at("networking.k8s.io/v1", kind, Some(name), name).get();
    assert_eq!(policy["spec"]["policyTypes"], json!(["Ingress"]));
    let protects = |labels| selects(&policy["spec"]["podSelector"], labels);
    let other = named("other");
    assert!(protects(&runner) && protects(&relabelled) && !protects(&other));
    assert!(admits(&policy, "flux-system", &tofu_controller));
    assert!(!admits(&policy, "flux-system", &runner));
    assert!(!admits(&policy, "flux-system", &other));
    for namespace in ["claimform-runners", "other-runners"] {
        assert!(!admits(&policy, namespace, &runner) && !admits(&policy, namespace, &relabelled));
    }

    // The value is null after `--reuse-values` from a release that did not have it.
    let unset = rendered(&["--set=tofuController=null"]);
    assert_eq!(of_kind(&unset, kind)[0]["spec"], policy["spec"]);

    let elsewhere = rendered(&[
        "--set=extraRunners[0].namespace=default,extraRunners[0].createNamespace=false",
        "--set=tofuController.namespace=tofu,tofuController.podLabels.control-plane=tofu",
    ]);
    let policies = of_kind(&elsewhere, kind);
    let namespaces: Vec<_> = policies
        .iter()
        .map(|it| &it["metadata"]["namespace"])
        .collect();
    assert_eq!(
        namespaces,
        ["claimform-runners", "claimform-runners-previews", "default"]
    );
    let policy = Object::dry_create(policies[2]).unwrap();
    assert!(admits(&policy, "tofu", &json!({"control-plane": "tofu"})));
    assert!(!admits(&policy, "tofu", &tofu_controller));
    assert!(!admits(&policy, "flux-system", &tofu_controller));
}

#[test]
fn values_that_would_do_harm_are_refused() {
    for (setting, said) in [
        ("clusterName=", "set clusterName"),
        ("clusterName=prod ", "/clusterName"),
        ("claimGroups={*}", "/claimGroups/0"),
        ("boundGroups={apps}", "/boundGroups/0"),
        ("claimGroups={rbac.authorization.k8s.io}", "are not claims"),
        ("claimGroup={platform.example.com}", "'claimGroup'"),
        ("runner.namespace=claimform-system", "the release's own"),
        ("extraRunners[0].namespace=claimform-runners", "given twice"),
        ("tofuController.namespace=", "/tofuController/namespace"),
        ("engines={infrakube}", "/engines/0"),
        (
            "engines={terraform-operator},taskImage=task:1",
            "set pod-security.kubernetes.io/enforce to baseline",
        ),
    ] {
        let refusal = stderr_of(chart::helm("template").args(["--set", setting]));
        assert_mentions(&refusal, &[said]);
    }
}

#[test]
fn the_chart_grants_rights_only_to_the_engines_that_are_on() {
    let groups = |flags: &[&str]| {
        let objects = json!(rendered(flags)).to_string();
        [".fluxcd.io\"", "tf.galleybytes.com\""].map(|group| objects.contains(group))
    };
    assert_eq!(groups(&[]), [true, false]);
    let operator = [
        "--set=engines={terraform-operator},taskImage=task:1",
        r"--set=runner.namespaceLabels.pod-security\.kubernetes\.io/enforce=baseline",
    ];
    assert_eq!(groups(&operator), [false, true]);
}

#[test]
fn the_documented_overlay_completes_the_plain_manifests() {
    let base = stdout_of(&mut SANDBOX.line("kustomize build deploy/manifests"));
    let base = yaml_documents(&base);
    let is_named = |it: &Value, name: &str| it["metadata"]["name"] == name;
    assert!(!base.iter().any(|it| is_named(it, "claimform-cluster")));
    let must_stay: Vec<_> = (base.iter())
        .filter(|it| {
            it["kind"] == "CustomResourceDefinition"
                || is_named(it, "claimform-runners")
                || (it["metadata"]["namespace"] == "claimform-runners"
                    && !is_named(it, "claimform:unused-locks"))
        })
        .collect();
    assert_eq!(must_stay.len(), 18);
    for object in must_stay {
        let marks = &object["metadata"]["annotations"];
        assert_eq!(marks["kustomize.toolkit.fluxcd.io/prune"], "disabled");
        assert_mentions(&marks["argocd.argoproj.io/sync-options"], &["Prune=false"]);
    }

    let overlay = SANDBOX.directory.join("overlay");
    fs::create_dir_all(overlay.join("base")).unwrap();
    stdout_of((SANDBOX.line("cp -R deploy/manifests/.")).arg(overlay.join("base")));
    let page = include_str!("../../docs/install.md");
    for block in page.split("```yaml title=\"").skip(1) {
        let (name, rest) = block.split_once("\"\n").unwrap();
        fs::write(overlay.join(name), rest.split_once("```").unwrap().0).unwrap();
    }
    let built = yaml_documents(&stdout_of(SANDBOX.line("kustomize build").arg(&overlay)));
    let pod = &pod_of(&built)["spec"];
    let data = |source: &Value| {
        let name = source["name"].as_str().unwrap();
        // A name with a hash is what restarts the pod on a change.
        assert_ne!(name, "claimform-terraform-defaults");
        &built.iter().find(|it| is_named(it, name)).unwrap()["data"]
    };
    let container = &pod["containers"][0];
    let cluster = data(&container["env"][0]["valueFrom"]["configMapKeyRef"]);
    assert_eq!(cluster["name"], "prod");
    let defaults = data(&pod["volumes"][0]["configMap"]);
    assert_eq!(defaults["terraform-defaults.yaml"], "interval: 30m\n");
    assert_mentions(&container["image"], &["registry.example.com/"]);

    let only = "--show-only=templates/group-roles.yaml";
    for mut granted in rendered(&[only, "--set=claimGroups={platform.example.com}"]) {
        (granted["metadata"].as_object_mut().unwrap()).remove("labels");
        assert!(built.contains(&granted), "{granted}");
    }
    for object in &built {
        // The server validates an object before it finds that the chart has made it already.
        if let Err(refusal) = Object::dry_create(object) {
            assert_mentions(&refusal.into(), &["already exists"]);
        }
    }
}
