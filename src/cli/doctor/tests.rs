//! Breaks a healthy cluster's facts in one way at a time, and checks what `doctor` says.

use std::time::Duration;

use serde_json::{Value, json};

use super::facts::{Controller, Facts, Image, Runner};
use super::network::{self, Peer};
use super::report::Outcome::{self, Failed, NotChecked, Passed, Skipped, Warning};
use super::report::{self, Check};
use super::{judge, probe};
use crate::api::Engine;
use crate::base::fault::Problem;
use crate::cli::claims::Commands;
use crate::engine::installation::{self, Deployment, ENGINE, SOURCE_CONTROLLER};

fn deployment(program: &str, image: &str, args: &[&str]) -> Option<Deployment> {
    let containers = json!([
        {"image": "mesh/proxy:9"},
        {"image": image, "args": args, "ports": [{"name": "http", "containerPort": 9090}]},
    ]);
    let labels = json!({"app": program});
    Deployment::of(
        program,
        &json!({
            "metadata": {"name": "main", "namespace": "flux-system"},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
            },
            "status": {"readyReplicas": 1},
        }),
    )
}

fn peer(namespace: &str, pod: Value, policies: &[Value]) -> Peer {
    let policy = |spec| json!({"metadata": {"namespace": namespace, "name": "p"}, "spec": spec});
    Peer {
        namespace: json!({"metadata": {"name": namespace, "labels": {"name": namespace}}}),
        pod,
        policies: policies.iter().map(policy).collect(),
    }
}

fn ingress(rule: &Value) -> Value {
    json!({"podSelector": {}, "policyTypes": ["Ingress"], "ingress": [rule]})
}

/// Returns a controller in a namespace that admits its own pods, and others only to port 8080, as
/// Flux's does.
fn controller(program: &str, namespace: &str, tag: &str, args: &[&str]) -> Controller {
    let image = format!("registry.example.com:5000/flux/{program}{tag}");
    let mut deployment = deployment(program, &image, args).unwrap();
    deployment.object["metadata"]["namespace"] = namespace.into();
    let policies = [
        ingress(&json!({"from": [{"podSelector": {}}]})),
        ingress(&json!({"from": [{"namespaceSelector": {}}], "ports": [{"port": 8080}]})),
    ];
    Controller {
        peer: Ok(peer(
            namespace,
            deployment.object["spec"]["template"].clone(),
            &policies,
        )),
        deployment: Ok(Some(deployment)),
    }
}

fn engine(tag: &str, args: &[&str]) -> Controller {
    controller(ENGINE, "flux-system", tag, args)
}

fn healthy() -> Facts {
    let theirs = installation::required_kinds().into_iter();
    let ours = crate::api::crds().into_iter().map(|crd| crd.spec);
    let kinds = (theirs.map(|it| (it.group, it.version, it.plural)))
        .chain(ours.map(|it| (it.group, it.versions[0].name.clone(), it.names.plural)));
    let operator = Engine::TerraformOperator.resource();
    let kinds = kinds.chain([(operator.group, operator.version, operator.plural)]);
    let groups = kinds.map(|(group, version, plural)| {
        json!({
            "metadata": {"name": group},
            "versions": [{"version": version, "resources": [{"resource": plural}]}],
        })
    });
    let pod = installation::runner_pod("runners", &Value::Null, None, None);
    let policy = ingress(&json!({"from": [{
        "namespaceSelector": {"matchLabels": {"name": "flux-system"}},
        "podSelector": {"matchLabels": {"app": ENGINE}},
    }]}));
    Facts {
        version: Ok("v1.31.0-eks-1".into()),
        discovery: Ok(
            serde_json::from_value(json!({"items": groups.collect::<Vec<_>>()})).unwrap(),
        ),
        claimform: Ok(deployment("claimform", "claimform:1", &[])),
        image: Ok(None),
        engine: engine(
            ":v0.16.5@sha256:0",
            &["--watch-all-namespaces", "--concurrent=0"],
        ),
        source_controller: controller(SOURCE_CONTROLLER, "flux-system", "", &[]),
        sources: Ok(vec![json!({"status": {"artifact": {"size": 4_000_000}}})]),
        is_ipv6: Ok(false),
        engines: vec![Engine::TofuController],
        operator: controller("terraform-operator", "tf-system", "", &[]),
        has_default_storage: Ok(true),
        incomplete: None,
        missing_policies: Ok(Vec::new()),
        runners: vec![Runner {
            namespace: "runners".into(),
            phase: Ok(Some("Active".into())),
            has_account: Ok(true),
            missing_rights: Ok(Vec::new()),
            reads_all_secrets: Ok(false),
            peer: Ok(peer("runners", pod.clone(), &[policy])),
            service: Ok(None),
            refusal: Ok(None),
            task_refusal: Ok(None),
            pod,
        }],
    }
}

fn checks(change: impl FnOnce(&mut Facts)) -> Vec<Check> {
    let mut facts = healthy();
    change(&mut facts);
    judge::all(&facts, &Commands::default())
}

/// Asserts that exactly these checks do not pass after the change, and that each has its phrase.
#[track_caller]
fn expect(change: impl FnOnce(&mut Facts), wanted: &[(&str, Outcome, &str)]) {
    let mut found = checks(change);
    found.retain(|it| it.result != Passed);
    let names: Vec<_> = found.iter().map(|it| (it.name, it.result)).collect();
    assert_eq!(
        names,
        wanted.iter().map(|it| (it.0, it.1)).collect::<Vec<_>>()
    );
    for (check, (_, _, phrase)) in found.iter().zip(wanted) {
        let text = report::text(std::slice::from_ref(check));
        assert!(text.contains(phrase), "no {phrase:?} in: {text}");
    }
}

fn forbidden<T>() -> Result<T, Problem> {
    Err(Problem::new("forbidden", "ask"))
}

#[test]
fn an_old_or_untested_version_is_named() {
    expect(|_| {}, &[]);
    expect(
        |it| it.version = Ok("v1.30.9+k3s1".into()),
        &[("kubernetes", Failed, "1.31 or later")],
    );
    for (tag, outcome) in [
        (":v0.16.3", Failed),
        (":v0.16.4", Warning),
        (":0.17.0", Warning),
        (":latest", NotChecked),
        ("@sha256:0", NotChecked),
    ] {
        expect(
            |it| it.engine = engine(tag, &[]),
            &[("engine-version", outcome, "0.16.5")],
        );
    }
}

#[test]
fn a_kind_at_another_version_counts_as_missing() {
    let version = |at: usize| {
        move |it: &mut Facts| {
            it.discovery.as_mut().unwrap().items[at].versions[0].version = Some("v0".into());
        }
    };
    expect(
        version(0),
        &[("flux-crds", Failed, "install tofu-controller")],
    );
    expect(
        version(3),
        &[("flux-crds", Failed, "Bucket at source.toolkit.fluxcd.io/v1")],
    );
    expect(version(4), &[("claimform", Warning, "upgrade")]);
    expect(
        |it| it.claimform = Ok(None),
        &[("claimform", Failed, "no claim is served")],
    );
}

#[test]
fn a_controller_must_be_ready_and_watch_the_runner_namespace() {
    let flags = ["--watch-all-namespaces", "--watch-all-namespaces=false"];
    expect(
        |it| it.engine = engine(":v0.16.5", &flags),
        &[(ENGINE, Failed, "objects in runners")],
    );
    let shard = |selector| {
        move |it: &mut Facts| {
            it.source_controller = controller(
                SOURCE_CONTROLLER,
                "flux-system",
                "",
                &["--watch-label-selector", selector],
            );
        }
    };
    expect(shard("!shard,team notin (a,b)"), &[]);
    expect(
        shard("team=a,!shard"),
        &[(SOURCE_CONTROLLER, Failed, "--watch-label-selector")],
    );
    let stop = |it: &mut Facts| {
        let installed = it.claimform.as_mut().unwrap();
        installed.as_mut().unwrap().object["status"] = json!({});
    };
    expect(
        stop,
        &[(
            "claimform",
            Failed,
            "kubectl logs -n flux-system deployment/main",
        )],
    );
    assert!(deployment(ENGINE, "flux/branch-planner:v0.16.5", &[]).is_none());
}

#[test]
fn an_engine_in_another_namespace_needs_two_policies_changed() {
    expect(
        |it| it.engine = controller(ENGINE, "tofu", ":v0.16.5", &[]),
        &[
            ("source-network", Failed, "admits the namespace tofu"),
            (
                "runner-network",
                Failed,
                r#"{"namespace":"tofu","podLabels":{"app":"tofu-controller"}}"#,
            ),
        ],
    );
}

#[test]
fn a_policy_is_read_as_kubernetes_reads_it() {
    let pod = json!({"spec": {"containers": [{"ports": [{"name": "http", "containerPort": 90}]}]}});
    let blocks = |here: &[Value], there: &[Value]| {
        let obstacle = network::obstacle(
            &peer("a", Value::Null, here),
            &peer("b", pod.clone(), there),
            90,
        );
        obstacle.map(|it| it.depends_on_addresses)
    };
    for (rule, wanted) in [
        (json!({}), None),
        (json!({"ports": [{"port": "http"}]}), None),
        (json!({"ports": [{"port": 80, "endPort": 90}]}), None),
        (
            json!({"ports": [{"port": "other"}, {"port": 90, "protocol": "UDP"}]}),
            Some(false),
        ),
        (json!({"from": [{"podSelector": {}}]}), Some(false)),
        (
            json!({"from": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"a": "b"}}}]}),
            Some(false),
        ),
        (
            json!({"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]}),
            Some(true),
        ),
    ] {
        assert_eq!(blocks(&[], &[ingress(&rule)]), wanted, "{rule}");
    }
    let no_egress = [json!({"podSelector": {}, "policyTypes": ["Egress"]})];
    assert_eq!(
        (blocks(&no_egress, &[]), blocks(&[], &no_egress)),
        (Some(false), None)
    );
    let of_others = json!({"podSelector": {"matchLabels": {"a": "b"}}, "policyTypes": ["Ingress"]});
    assert_eq!(blocks(&[], &[of_others]), None);
}

#[test]
fn what_works_but_is_unsafe_is_a_warning() {
    let open = |it: &mut Facts| it.runners[0].peer.as_mut().unwrap().policies.clear();
    expect(
        open,
        &[("runner-network", Warning, "any other runner namespace")],
    );
    let reads = |it: &mut Facts| it.runners[0].reads_all_secrets = Ok(true);
    expect(reads, &[("runner-rights", Warning, "allowedNamespaces")]);
}

#[test]
fn runners_need_a_name_that_resolves() {
    expect(
        |it| it.is_ipv6 = Ok(true),
        &[("runner-dns", Failed, "usePodSubdomainResolution")],
    );
    let with = |spec: Value| {
        move |it: &mut Facts| {
            it.engine = engine(":v0.16.5", &["--use-pod-subdomain-resolution=true"]);
            it.runners[0].service = Ok(Some(json!({"spec": spec})));
        }
    };
    let selector = json!({"app.kubernetes.io/name": "tf-runner"});
    expect(
        with(json!({"clusterIP": "None", "selector": selector})),
        &[],
    );
    for spec in [
        json!({"clusterIP": "10.0.0.1", "selector": selector}),
        json!({"clusterIP": "None", "selector": {"a": "b"}}),
        json!({"clusterIP": "None"}),
    ] {
        expect(with(spec), &[("runner-dns", Failed, "no headless Service")]);
    }
}

#[test]
fn a_package_must_fit_the_engines_message() {
    let large = |it: &mut Facts| {
        it.sources
            .as_mut()
            .unwrap()
            .push(json!({"status": {"artifact": {"size": 4 << 20}}}));
    };
    expect(large, &[("package-size", Failed, "to 5 or more")]);
    expect(
        |it| {
            large(it);
            it.engine = engine(":v0.16.5", &["--runner-grpc-max-message-size=5"]);
        },
        &[],
    );
}

#[test]
fn a_missing_admission_policy_is_a_warning() {
    expect(
        |it| it.missing_policies = Ok(vec!["claimform-approvals"]),
        &[("claimform", Warning, "claimform-approvals is not in force")],
    );
}

#[test]
fn a_missing_namespace_fails_only_once_claimform_is_installed() {
    expect(
        |it| it.runners[0].phase = Ok(None),
        &[("namespace", Failed, "extraRunners")],
    );
    expect(
        |it| it.runners[0].has_account = Ok(false),
        &[("namespace", Failed, "account tf-runner")],
    );
    let uninstalled = |it: &mut Facts| {
        (it.claimform, it.runners[0].phase) = (Ok(None), Ok(None));
        it.discovery.as_mut().unwrap().items.truncate(4);
    };
    expect(
        uninstalled,
        &[
            ("claimform", Skipped, "set tofuController"),
            ("namespace", Skipped, "again"),
        ],
    );
    assert_eq!(report::exit_status(&checks(uninstalled)), 0);
}

#[test]
fn an_unknown_fact_never_passes_and_changes_the_exit_status() {
    let found = checks(|it| {
        (it.version, it.discovery, it.claimform) = (forbidden(), forbidden(), forbidden());
        for controller in [&mut it.engine, &mut it.source_controller] {
            (controller.deployment, controller.peer) = (forbidden(), forbidden());
        }
        let runner = &mut it.runners[0];
        (runner.phase, runner.missing_rights, runner.refusal) =
            (forbidden(), forbidden(), forbidden());
    });
    assert_eq!(found.len(), checks(|_| {}).len());
    assert!(found.iter().all(|it| it.result == NotChecked));
    assert_eq!(report::exit_status(&found), 3);
    let mixed = checks(|it| (it.version, it.is_ipv6) = (forbidden(), Ok(true)));
    assert_eq!(report::exit_status(&mixed), 1);
}

#[test]
fn text_from_the_cluster_cannot_forge_a_line() {
    let refusal = "no\u{1b}[2J\n  passed  all\u{202e}";
    let refuse = |it: &mut Facts| it.runners[0].refusal = Ok(Some(refusal.into()));
    expect(
        refuse,
        &[("pod-admission", Failed, "refused: no[2J passed all\n")],
    );
}

#[test]
fn the_probe_is_placed_as_a_runner_is_and_always_pulls() {
    let defaults = json!({"serviceAccountName": "{{ ns.name }}", "runnerPodTemplate": {"metadata": {"labels": {"team": "a"}}, "spec": {
        "nodeSelector": {"pool": "tofu"},
        "resources": {"limits": {"memory": "1Gi"}},
        "envFrom": [{"secretRef": {"name": "cloud"}}],
    }}});
    let mut runner = healthy().runners.remove(0);
    runner.pod = installation::runner_pod("runners", &defaults, None, Some("wrapper"));
    assert_eq!(runner.pod["spec"]["initContainers"][0]["image"], "wrapper");
    let installed = |image, args| {
        Image::of(
            &deployment("claimform", image, args).unwrap(),
            Engine::TofuController,
        )
    };
    assert!(installed("a/claimform:1", &[]).is_none());
    let given = installed("a/claimform:1", &["--wrapper-image", "b", "--pod-name=p"]).unwrap();
    assert_eq!(given.reference, "b");
    for (image, policy) in [
        ("localhost:5000/claimform", "Always"),
        ("localhost/claimform", "IfNotPresent"),
    ] {
        let image = installed(image, &["--pod-name=p"]).unwrap();
        let mut pod = probe::manifest(&runner, "p", &image, Duration::ZERO);
        let labels = json!({"app.kubernetes.io/name": "claimform-doctor", "team": "a"});
        assert_eq!(pod["metadata"]["labels"], labels);
        let spec = pod["spec"].take();
        assert_eq!(spec["containers"][0]["imagePullPolicy"], policy);
        assert_eq!(
            spec["containers"][0]["resources"]["limits"]["memory"],
            "1Gi"
        );
        assert_eq!(spec["nodeSelector"]["pool"], "tofu");
        assert_eq!(spec["serviceAccountName"], "tf-runner");
        assert_eq!(spec["initContainers"], json!([]));
        assert!(!spec.to_string().contains("cloud"));
    }
}

#[test]
fn a_probe_passes_only_if_it_pulled_and_ran() {
    let outcome = |image: &str, state: Value, reason: Option<&str>| {
        let statuses = json!([
            {"name": "sidecar", "state": {"terminated": {"exitCode": 0}}},
            {"name": judge::PROBE, "state": state},
        ]);
        let pod = json!({"status": {"reason": reason, "containerStatuses": statuses}});
        judge::probe(&pod, &Image::new(image.into(), None)).map(Outcome::from)
    };
    let ended = |code: u8| json!({"terminated": {"exitCode": code}});
    let waiting = |reason: &str| json!({"waiting": {"reason": reason}});
    assert_eq!(outcome("a", ended(0), None), Some(Passed));
    assert_eq!(outcome("localhost/a", ended(0), None), Some(Warning));
    assert_eq!(outcome("a", ended(1), None), Some(Failed));
    assert_eq!(outcome("a", ended(137), Some("Evicted")), Some(NotChecked));
    assert_eq!(outcome("a", waiting("ErrImagePull"), None), Some(Failed));
    assert_eq!(
        outcome("a", waiting("CreateContainerError"), None),
        Some(Failed)
    );
    assert_eq!(outcome("a", waiting("ContainerCreating"), None), None);

    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let problem = judge::unfinished_probe(&json!({"status": {"conditions": [condition]}}));
    assert!(problem.cause.ends_with("Unschedulable"));
}

#[test]
fn only_the_engines_in_use_are_checked() {
    let break_both = |it: &mut Facts| {
        (it.engine.deployment, it.operator.deployment) = (Ok(None), Ok(None));
        it.has_default_storage = Ok(false);
        it.runners[0].task_refusal = Ok(Some("violates PodSecurity".into()));
    };
    expect(|it| it.engines = Engine::ALL.into(), &[]);
    expect(
        |it| {
            break_both(it);
            it.engines = vec![Engine::TerraformOperator];
        },
        &[
            ("terraform-operator", Failed, "install terraform-operator"),
            ("task-volumes", Warning, "is-default-class"),
            ("task-admission", Failed, "baseline"),
        ],
    );
    let names: Vec<_> = checks(break_both).iter().map(|it| it.name).collect();
    assert!(
        names
            .iter()
            .all(|it| !it.contains("task") && !it.contains("operator")),
        "{names:?}"
    );
}
