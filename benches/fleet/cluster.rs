//! Sends requests to the API server, and creates the platform and claims that every measurement
//! uses.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use futures::{StreamExt, stream};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::{ApiResource, DynamicObject, GroupVersionKind, ListMeta, Request};
use kube::{Api, Client, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{CONCURRENCY, until};

pub const RUNNERS: &str = "claimform-runners";
const NAMESPACES: usize = 100;

/// An API version and a kind.
pub type Kind = (&'static str, &'static str);

pub const CLAIM: Kind = ("platform.example.com/v1", "Database");
pub const COMPOSITION: Kind = ("claimform.dev/v1alpha1", "Composition");
pub const RECORD: Kind = ("claimform.dev/v1alpha1", "ClaimRecord");
pub const TERRAFORM: Kind = ("infra.contrib.fluxcd.io/v1alpha2", "Terraform");
pub const SECRET: Kind = ("v1", "Secret");
pub const SOURCE: Kind = ("source.toolkit.fluxcd.io/v1", "OCIRepository");

#[derive(Clone)]
pub struct Cluster(Client);

/// The only part of a reply that is parsed, so that parsing takes no processor time from the
/// server.
#[derive(Deserialize)]
struct Reply {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
}

impl Cluster {
    pub async fn connect(kubeconfig: &Path) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let options = KubeConfigOptions::default();
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await;
        Self(Client::try_from(config.unwrap()).unwrap())
    }

    pub fn terraforms(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.0.clone(), RUNNERS, &resource(TERRAFORM))
    }

    pub async fn first(&self, kind: Kind) -> Option<Value> {
        let list = self.all(kind).list(&ListParams::default()).await.ok()?;
        Some(json!(list.items.first()?))
    }

    /// Lists the objects in one namespace, or in all.
    pub async fn list(&self, kind: Kind, namespace: Option<&str>) -> Vec<Value> {
        let request = Request::new(DynamicObject::url_path(&resource(kind), namespace));
        let request = request.list(&ListParams::default()).unwrap();
        let mut list: Value = self.0.request(request).await.unwrap();
        serde_json::from_value(list["items"].take()).unwrap()
    }

    /// Returns the CPU time that the API server has used since it started.
    pub async fn cpu_time(&self) -> Duration {
        let request = Request::new("/metrics")
            .list(&ListParams::default())
            .unwrap();
        let metrics = self.0.request_text(request).await.unwrap();
        let mut lines = metrics.lines();
        let seconds = lines.find_map(|line| line.strip_prefix("process_cpu_seconds_total "));
        Duration::from_secs_f64(seconds.unwrap().parse().unwrap())
    }

    /// Creates an object. Like the other writes, it returns the new `resourceVersion`.
    pub async fn create(&self, object: &Value) -> String {
        let request = collection(object).create(&post(), bytes(object));
        self.version(self.0.request(request.unwrap())).await
    }

    pub async fn replace(&self, object: &Value) -> String {
        let request = collection(object).replace(name(object), &post(), bytes(object));
        self.version(self.0.request(request.unwrap())).await
    }

    pub async fn replace_status(&self, object: &Value) -> String {
        let request =
            collection(object).replace_subresource("status", name(object), &post(), bytes(object));
        self.version(self.0.request(request.unwrap())).await
    }

    pub async fn patch(&self, object: &Value, patch: Value) -> String {
        let request =
            collection(object).patch(name(object), &PatchParams::default(), &Patch::Merge(patch));
        self.version(self.0.request(request.unwrap())).await
    }

    pub async fn patch_status(&self, object: &Value, status: &Value) {
        let (params, patch) = (
            PatchParams::default(),
            Patch::Merge(json!({"status": status})),
        );
        let request = collection(object).patch_subresource("status", name(object), &params, &patch);
        self.version(self.0.request(request.unwrap())).await;
    }

    /// Creates or replaces an object, by server-side apply.
    pub async fn apply(&self, object: &Value) {
        let params = PatchParams::apply("bench").force();
        let request = collection(object).patch(name(object), &params, &Patch::Apply(object));
        self.version(self.0.request(request.unwrap())).await;
    }

    pub async fn delete(&self, object: &Value) {
        let request = collection(object).delete(name(object), &DeleteParams::default());
        self.0.request_text(request.unwrap()).await.unwrap();
    }

    /// Returns the API of a kind in all namespaces.
    pub fn all(&self, kind: Kind) -> Api<DynamicObject> {
        Api::all_with(self.0.clone(), &resource(kind))
    }

    /// Lists a kind in pages of the controller's size, and parses no object.
    pub async fn list_unparsed(&self, kind: Kind, labels: &str) {
        let request = Request::new(DynamicObject::url_path(&resource(kind), None));
        let mut params = ListParams::default().labels(labels).limit(100);
        loop {
            let page: Page = self
                .0
                .request(request.list(&params).unwrap())
                .await
                .unwrap();
            params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if params.continue_token.is_none() {
                return;
            }
        }
    }

    async fn version(&self, reply: impl Future<Output = kube::Result<Reply>>) -> String {
        reply.await.unwrap().metadata.resource_version
    }

    /// Creates the objects concurrently, and returns their versions in order.
    pub async fn create_all(&self, objects: impl Iterator<Item = Value>) -> Vec<String> {
        let creations = objects.map(async |object| self.create(&object).await);
        stream::iter(creations)
            .buffered(CONCURRENCY)
            .collect()
            .await
    }

    pub async fn create_claims(&self, numbers: Range<usize>) -> Vec<String> {
        self.create_all(numbers.map(claim)).await
    }

    pub async fn create_namespaces(&self) {
        let namespaces = (0..NAMESPACES).map(|number| {
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace(number)}})
        });
        self.create_all(namespaces).await;
    }

    /// Creates the namespaces, the package and the Composition, and waits until the controller
    /// serves it.
    pub async fn install_platform(&self) {
        self.create_namespaces().await;
        let platform: Vec<Value> =
            serde_saphyr::from_str_multiple(include_str!("platform.yaml")).unwrap();
        for object in &platform {
            self.create(object).await;
        }
        until("the Composition served", async || {
            let composition = self.first(COMPOSITION).await?;
            let conditions = composition["status"]["conditions"].as_array()?;
            conditions
                .iter()
                .any(|it| it["reason"] == "Served")
                .then_some(())
        })
        .await;
    }

    /// Writes the status that source-controller would give a source.
    pub async fn mark_ready(&self, mut source: Value) {
        let (digest, time) = (
            &source["spec"]["ref"]["digest"],
            &source["metadata"]["creationTimestamp"],
        );
        source["status"] = json!({
            "observedGeneration": 1,
            "artifact": {"revision": digest, "digest": digest, "path": "", "url": "", "lastUpdateTime": time},
            "conditions": [{
                "type": "Ready", "status": "True", "reason": "Succeeded", "message": "",
                "observedGeneration": 1, "lastTransitionTime": time,
            }],
        });
        self.replace_status(&source).await;
    }
}

/// Returns a claim with the labels and annotations that a Helm release gives it.
pub fn claim(number: usize) -> Value {
    let (name, namespace) = (claim_name(number), namespace(number));
    json!({
        "apiVersion": CLAIM.0,
        "kind": CLAIM.1,
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": namespace},
        },
        "spec": {"sizeGB": 50, "extensions": ["postgis"]},
    })
}

pub fn claim_name(number: usize) -> String {
    format!("orders-{number}")
}

pub fn namespace(number: usize) -> String {
    format!("team-{}", number % NAMESPACES)
}

fn resource((api_version, kind): (&str, &str)) -> ApiResource {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

/// Uses the controller's field manager, because the chart's admission policy lets no other create
/// some of its objects.
fn post() -> PostParams {
    PostParams {
        field_manager: Some("claimform".to_owned()),
        ..PostParams::default()
    }
}

fn collection(object: &Value) -> Request {
    let text = |field: &str| object[field].as_str().unwrap();
    let resource = resource((text("apiVersion"), text("kind")));
    Request::new(DynamicObject::url_path(
        &resource,
        object["metadata"]["namespace"].as_str(),
    ))
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn bytes(object: &Value) -> Vec<u8> {
    serde_json::to_vec(object).unwrap()
}
