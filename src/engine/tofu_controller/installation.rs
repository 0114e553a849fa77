//! What tofu-controller and source-controller need from a cluster, and how to read their settings
//! from their Deployments. `claimform doctor` checks a cluster against this.

use kube::core::{ApiResource, GroupVersionKind};
use semver::Version;
use serde_json::{Value, json};

use super::kinds::{source_resource, terraform_resource};
use super::pod::add_pod_defaults;
use super::runner::OVERHEAD_BYTES;

/// The name of the controller that runs stages.
pub const ENGINE: &str = super::runner::NAME;
/// The name of the controller that fetches packages.
pub const SOURCE_CONTROLLER: &str = "source-controller";
/// The first release that sets `lastPlannedGeneration`, without which no stage counts as applied.
pub const OLDEST_VERSION: Version = Version::new(0, 16, 4);
/// The release that claimform is tested with.
pub const TESTED_VERSION: Version = Version::new(0, 16, 5);
/// The runner's container, its default service account, and the Service that gives it a DNS name.
pub const RUNNER: &str = "tf-runner";
/// The port from which tofu-controller downloads artifacts.
pub const SOURCE_PORT: i32 = 9090;
/// The labels by which a pod is known to be a runner.
pub const RUNNER_LABELS: [&str; 3] = [
    "app.kubernetes.io/created-by",
    "app.kubernetes.io/name",
    "infra.contrib.fluxcd.io/terraform",
];
const RUNNER_PORT: i32 = 30000;
/// What a runner must be allowed in its own namespace, as an API group, a resource and verbs.
pub const RUNNER_RIGHTS: &[(&str, &str, &[&str])] = &[
    (
        "",
        "secrets",
        &["get", "list", "create", "update", "delete"],
    ),
    ("", "configmaps", &["get"]),
    (
        "coordination.k8s.io",
        "leases",
        &["get", "create", "update"],
    ),
];

/// Returns the kinds that tofu-controller watches. It does not start if one is missing.
pub fn required_kinds() -> Vec<ApiResource> {
    let source = source_resource();
    let sibling =
        |kind| ApiResource::from_gvk(&GroupVersionKind::gvk(&source.group, &source.version, kind));
    let others = [sibling("GitRepository"), sibling("Bucket")];
    [[terraform_resource(), source], others].concat()
}

/// The Deployment of a controller.
#[derive(Clone)]
pub struct Deployment {
    pub object: Value,
    /// The container that runs the controller.
    pub container: Value,
}

impl Deployment {
    /// Returns the Deployment if it runs this program. It goes by the image or by the usual names,
    /// because a mirror may rename the first and a chart the second.
    pub fn of(program: &str, object: &Value) -> Option<Self> {
        let pod = &object["spec"]["template"];
        let containers = pod["spec"]["containers"].as_array()?;
        let label = &pod["metadata"]["labels"]["app.kubernetes.io/name"];
        let is_named = object["metadata"]["name"] == program || label == program;
        let by_image = containers.iter().find(|it| name_and_tag(it).0 == program);
        let container = by_image.or(containers.first().filter(|_| is_named))?;
        Some(Self {
            object: object.clone(),
            container: container.clone(),
        })
    }

    /// Returns the Deployment's namespace or name, by its key in `metadata`.
    pub fn metadata(&self, key: &str) -> &str {
        self.object["metadata"][key].as_str().unwrap_or_default()
    }

    /// Returns whether at least one replica is ready.
    pub fn is_ready(&self) -> bool {
        self.object["status"]["readyReplicas"].as_u64() > Some(0)
    }

    /// Returns the last value of a flag. A flag that stands alone has the value `true`.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let lists = ["command", "args"].map(|list| self.container[list].as_array());
        let words = lists.into_iter().flatten().flatten();
        let words: Vec<&str> = words.filter_map(Value::as_str).collect();
        words.iter().enumerate().rev().find_map(|(at, word)| {
            let next = words.get(at + 1).filter(|next| !next.starts_with('-'));
            match word.strip_prefix("--")?.strip_prefix(name)? {
                "" => Some(*next.unwrap_or(&"true")),
                rest => rest.strip_prefix('='),
            }
        })
    }

    fn switch(&self, name: &str) -> Option<bool> {
        Some(!self.flag(name)?.starts_with(['f', 'F', '0']))
    }

    /// Returns the release that the image's tag names, or else the one in the Deployment's label.
    pub fn version(&self) -> Option<Version> {
        let label = self.object["metadata"]["labels"]["app.kubernetes.io/version"].as_str();
        let text = name_and_tag(&self.container).1.or(label)?;
        Version::parse(text.trim_start_matches('v')).ok()
    }

    /// Returns the flag that keeps the controller from seeing our objects in this namespace. A
    /// label selector does so unless it only excludes labels, as that of Flux's main shard does.
    pub fn flag_that_hides(&self, namespace: &str) -> Option<&'static str> {
        // A value in a `notin` list also has no `!`, so the lists are taken out first.
        let excludes = |selector: &str| {
            let outside_lists: String = selector.split(['(', ')']).step_by(2).collect();
            let mut terms = outside_lists.split(',');
            terms.all(|term| term.contains('!') || term.contains(" notin"))
        };
        let selector = self.flag("watch-label-selector").unwrap_or_default();
        if !selector.is_empty() && !excludes(selector) {
            return Some("--watch-label-selector");
        }
        let is_elsewhere = self.metadata("namespace") != namespace;
        (is_elsewhere && self.switch("watch-all-namespaces") == Some(false))
            .then_some("--watch-all-namespaces=false")
    }

    /// Returns whether tofu-controller finds a runner through a headless Service, and not through a
    /// name that holds the pod's IPv4 address.
    pub fn uses_runner_service(&self) -> bool {
        self.switch("use-pod-subdomain-resolution") == Some(true)
    }

    /// Returns the port at which tofu-controller connects to a runner.
    pub fn runner_port(&self) -> i32 {
        let given = self.flag("runner-grpc-port");
        given
            .and_then(|port| port.parse().ok())
            .unwrap_or(RUNNER_PORT)
    }

    /// Returns the size, in MiB, of the largest package that tofu-controller can send a runner.
    pub fn largest_package(&self) -> u64 {
        let given = self.flag("runner-grpc-max-message-size");
        given.and_then(|size| size.parse().ok()).unwrap_or(4)
    }

    fn runner_image(&self) -> Option<&str> {
        let mut variables = self.container["env"].as_array()?.iter();
        variables.find(|it| it["name"] == "RUNNER_POD_IMAGE")?["value"].as_str()
    }
}

/// Returns the last part of the name of a container's image, and its tag.
fn name_and_tag(container: &Value) -> (&str, Option<&str>) {
    let image = container["image"].as_str().unwrap_or_default();
    let last = image.split('@').next().and_then(|it| it.rsplit('/').next());
    let last = last.unwrap_or_default();
    (last.split_once(':')).map_or((last, None), |(name, tag)| (name, Some(tag)))
}

/// Returns the size, in whole MiB, of the message that takes a source's package to a runner.
pub fn package_size(source: &Value) -> Option<u64> {
    let bytes = source["status"]["artifact"]["size"].as_u64()?;
    Some(
        bytes
            .saturating_add(OVERHEAD_BYTES as u64)
            .div_ceil(1 << 20),
    )
}

/// Returns a pod like those that tofu-controller makes under these Terraform defaults, with the
/// fields that admission and scheduling depend on. A field that holds a template is left out,
/// because only a claim can give it a value.
pub fn runner_pod(
    namespace: &str,
    defaults: &Value,
    engine: Option<&Deployment>,
    wrapper_image: Option<&str>,
) -> Value {
    let image = engine.and_then(Deployment::runner_image).unwrap_or(RUNNER);
    let port = engine.map_or(RUNNER_PORT, Deployment::runner_port);
    let mut defaults = defaults.as_object().cloned().unwrap_or_default().into();
    add_pod_defaults(&mut defaults);
    let template = &defaults["runnerPodTemplate"];
    let copy = |from: &Value, to: &mut Value, fields: &[&str]| {
        for field in fields {
            let text = from[field].to_string();
            if !from[field].is_null() && !text.contains("{{") && !text.contains("{%") {
                to[field] = from[field].clone();
            }
        }
    };
    let mut container = json!({"name": RUNNER, "image": image, "securityContext": {
        "capabilities": {"drop": ["ALL"]},
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "runAsNonRoot": true,
        "runAsUser": 65532,
        "seccompProfile": {"type": "RuntimeDefault"},
    }});
    container["ports"] = json!([{"name": "grpc", "containerPort": port}]);
    copy(
        &template["spec"],
        &mut container,
        &["image", "securityContext", "resources"],
    );
    let mut spec = json!({"serviceAccountName": RUNNER, "containers": [container]});
    if let Some(image) = wrapper_image {
        spec["initContainers"] = json!([{
            "name": "claimform",
            "image": image,
            "resources": container["resources"],
            "securityContext": container["securityContext"],
        }]);
    }
    copy(&defaults, &mut spec, &["serviceAccountName"]);
    let scheduling = [
        "nodeSelector",
        "affinity",
        "tolerations",
        "priorityClassName",
    ];
    copy(&template["spec"], &mut spec, &scheduling);
    let mut metadata = json!({"generateName": "claimform-doctor-", "namespace": namespace});
    copy(&template["metadata"], &mut metadata, &["annotations"]);
    metadata["labels"] = RUNNER_LABELS
        .into_iter()
        .zip([ENGINE, RUNNER, namespace])
        .collect();
    let labels = &template["metadata"]["labels"];
    let keys = labels.as_object().into_iter().flat_map(|all| all.keys());
    copy(
        labels,
        &mut metadata["labels"],
        &keys.map(String::as_str).collect::<Vec<_>>(),
    );
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
}
