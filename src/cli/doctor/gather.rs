//! Asks the cluster for the facts that the checks need. It stores nothing there.

use std::collections::BTreeSet;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicyBinding;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::storage::v1::StorageClass;
use k8s_openapi::api::{apps, rbac};
use kube::Resource;
use kube::api::{Api, ApiResource, DynamicObject, ListParams, PostParams};
use serde_json::{Value, json};

use super::facts::{Controller, Fact, Facts, Image, Runner};
use super::network::Peer;
use crate::api::{Composition, Engine, labels};
use crate::base::fault::Problem;
use crate::cli::claims::{Cluster, RequestError};
use crate::engine::installation::{self, Deployment, ENGINE, RUNNER, SOURCE_CONTROLLER};
use crate::engine::{source_resource, task_pod};
use crate::schema::is_dns_label;

const DEFAULT_RUNNER_NAMESPACE: &str = "claimform-runners";
const NAMESPACES_AT_ONCE: usize = 4;

/// Gathers the facts about these runner namespaces, or about all of them if none is given.
pub async fn facts(
    cluster: &Cluster,
    given: &[String],
    engines: Vec<Engine>,
    image: Option<String>,
) -> Facts {
    let sources = list(cluster, &source_resource(), None, labels::SOURCE).await;
    let claimform = claimform(cluster).await;
    let engines = engines_in_use(engines, &claimform);
    // The pod and the image of this engine stand for the runners in the checks that all engines share.
    let probed = engines.iter().copied().min().unwrap_or_default();
    let mut namespaces: BTreeSet<String> = given.iter().cloned().collect();
    let mut incomplete = None;
    if given.is_empty() {
        for found in runner_namespaces(cluster, &claimform, &sources).await {
            match found {
                Ok(names) => namespaces.extend(names.into_iter().filter(|it| is_dns_label(it))),
                Err(problem) => incomplete = incomplete.or(Some(problem)),
            }
        }
    }
    if namespaces.is_empty() {
        namespaces.insert(DEFAULT_RUNNER_NAMESPACE.into());
    }

    let deployments = list(cluster, &kind::<apps::v1::Deployment>(), None, "").await;
    let engine = controller(
        cluster,
        (ENGINE, Engine::TofuController.resource()),
        &deployments,
        &namespaces,
    )
    .await;
    let defaults = terraform_defaults(cluster, &claimform).await;
    let installed = claimform.as_ref().map(Option::as_ref).map_err(Clone::clone);
    let image = match image {
        Some(reference) => Ok(Some(Image::new(reference, None))),
        None => installed.map(|it| it.and_then(|it| Image::of(it, probed))),
    };
    let runners = namespaces.iter().map(|namespace| {
        let engine = engine.deployment.iter().flatten().next();
        let wrapper = image.iter().flatten().next().map(|it| &*it.reference);
        let defaults = defaults.as_ref().unwrap_or(&Value::Null);
        let task_image = claimform
            .iter()
            .flatten()
            .find_map(|it| it.flag("task-image"));
        let task = task_pod(namespace, defaults, task_image.or(wrapper));
        let pod = match probed {
            Engine::TofuController => {
                installation::runner_pod(namespace, defaults, engine, wrapper)
            }
            Engine::TerraformOperator => task.clone(),
        };
        runner(
            cluster,
            namespace,
            pod,
            engines.contains(&Engine::TerraformOperator).then_some(task),
        )
    });
    let mut runners: Vec<_> = stream::iter(runners)
        .buffered(NAMESPACES_AT_ONCE)
        .collect()
        .await;
    if let Err(problem) = &defaults {
        // The defaults may hold what admission asks for, such as resource limits.
        for runner in &mut runners {
            runner.refusal = Err(problem.clone());
        }
    }

    let version = ask(
        cluster,
        "read the version",
        cluster.client.apiserver_version(),
    )
    .await;
    let discovery = cluster.client.list_api_groups_aggregated();
    let api_service = get::<Service>(cluster, Some("default"), "kubernetes").await;
    let operator = Engine::TerraformOperator;
    let operator = (&*operator.to_string(), operator.resource());
    Facts {
        version: version.map(|info| info.git_version),
        discovery: ask(cluster, "list the cluster's kinds", discovery).await,
        source_controller: controller(
            cluster,
            (SOURCE_CONTROLLER, source_resource()),
            &deployments,
            &namespaces,
        )
        .await,
        is_ipv6: api_service.map(|it| it.is_some_and(|it| it["spec"]["ipFamilies"][0] == "IPv6")),
        missing_policies: missing_policies(cluster).await,
        operator: controller(cluster, operator, &deployments, &namespaces).await,
        has_default_storage: has_default_storage(cluster).await,
        engines,
        claimform,
        image,
        engine,
        sources,
        incomplete,
        runners,
    }
}

/// Returns the engines that were given, or else those of the installed controller, or else the
/// default one.
fn engines_in_use(mut engines: Vec<Engine>, claimform: &Fact<Option<Deployment>>) -> Vec<Engine> {
    if engines.is_empty() {
        let installed = claimform.iter().flatten();
        let flags = installed.filter_map(|it| it.flag("engines"));
        let names = flags.flat_map(|it| it.split(','));
        engines.extend(names.filter_map(|it| it.parse::<Engine>().ok()));
    }
    if engines.is_empty() {
        engines.push(Engine::default());
    }
    engines
}

/// Finds claimform's Deployment in the namespace that its cluster role is bound to. Only an admin
/// can choose that, whereas any tenant could name a Deployment `claimform` and have its image run
/// by the probe.
async fn claimform(cluster: &Cluster) -> Fact<Option<Deployment>> {
    let binding =
        get::<rbac::v1::ClusterRoleBinding>(cluster, None, "claimform:controller").await?;
    let Some(namespace) = binding
        .as_ref()
        .and_then(|it| it["subjects"][0]["namespace"].as_str())
    else {
        return Ok(None);
    };
    let found = get::<apps::v1::Deployment>(cluster, Some(namespace), "claimform").await?;
    Ok(found.and_then(|it| Deployment::of("claimform", &it)))
}

/// Returns those of the policies on approvals and previews that have no binding.
async fn missing_policies(cluster: &Cluster) -> Fact<Vec<&'static str>> {
    let mut missing = Vec::new();
    for name in ["claimform-approvals", "claimform-previews"] {
        let found = get::<ValidatingAdmissionPolicyBinding>(cluster, None, name).await?;
        missing.extend(found.is_none().then_some(name));
    }
    Ok(missing)
}

async fn has_default_storage(cluster: &Cluster) -> Fact<bool> {
    let is_default = |it: &Value| {
        it["metadata"]["annotations"]["storageclass.kubernetes.io/is-default-class"] == "true"
    };
    Ok(list(cluster, &kind::<StorageClass>(), None, "")
        .await?
        .iter()
        .any(is_default))
}

/// Reads the chart's `terraformDefaults`. They are null if there are none.
async fn terraform_defaults(
    cluster: &Cluster,
    claimform: &Fact<Option<Deployment>>,
) -> Fact<Value> {
    let Some(claimform) = claimform.clone()? else {
        return Ok(Value::Null);
    };
    let volumes = claimform.object["spec"]["template"]["spec"]["volumes"].as_array();
    let volume = (volumes.into_iter().flatten()).find(|it| it["name"] == "terraform-defaults");
    let Some(name) = volume.and_then(|it| it["configMap"]["name"].as_str()) else {
        return Ok(Value::Null);
    };
    let found = get::<ConfigMap>(cluster, Some(claimform.metadata("namespace")), name).await?;
    let text = found
        .as_ref()
        .and_then(|it| it["data"]["terraform-defaults.yaml"].as_str());
    // The controller does not start with defaults that it cannot parse, which is reported.
    Ok(serde_saphyr::from_str(text.unwrap_or_default()).unwrap_or_default())
}

/// Returns the runner namespaces that the controller's flag, the chart, the Compositions and the
/// fetched packages each name. Those of a Composition may be templates.
async fn runner_namespaces(
    cluster: &Cluster,
    claimform: &Fact<Option<Deployment>>,
    sources: &Fact<Vec<Value>>,
) -> [Fact<Vec<String>>; 4] {
    let at = |pointer: &str, objects: Fact<Vec<Value>>| {
        let text = |object: &Value| Some(object.pointer(pointer)?.as_str()?.to_owned());
        Ok(objects?.iter().filter_map(text).collect())
    };
    let ours = "app.kubernetes.io/name=claimform";
    let mut accounts = list(cluster, &kind::<ServiceAccount>(), None, ours).await;
    if let Ok(all) = &mut accounts {
        all.retain(|it| it["metadata"]["name"] == RUNNER);
    }
    let flag = |it: &Deployment| {
        it.flag("runner-namespace")
            .unwrap_or(DEFAULT_RUNNER_NAMESPACE)
            .into()
    };
    [
        claimform
            .clone()
            .map(|found| found.iter().map(flag).collect()),
        at("/metadata/namespace", accounts),
        at(
            "/spec/runnerNamespace",
            list(cluster, &kind::<Composition>(), None, "").await,
        ),
        at("/metadata/namespace", sources.clone()),
    ]
}

/// Returns the Deployments that run a controller, and may write the status of its objects in this
/// namespace. Any tenant can name a Deployment after it, but only an admin can grant that right.
async fn candidates(
    cluster: &Cluster,
    (program, kind): (&str, ApiResource),
    deployments: &Fact<Vec<Value>>,
    namespace: &str,
) -> Fact<Vec<Deployment>> {
    let right = json!({
        "namespace": namespace, "verb": "patch",
        "group": kind.group, "resource": kind.plural, "subresource": "status",
    });
    let mut found = Vec::new();
    let all = deployments.as_ref().map_err(Clone::clone)?.iter();
    for deployment in all.filter_map(|it| Deployment::of(program, it)) {
        let account = &deployment.object["spec"]["template"]["spec"]["serviceAccountName"];
        let account = account.as_str().unwrap_or("default");
        if is_allowed(cluster, deployment.metadata("namespace"), account, &right).await? {
            found.push(deployment);
        }
    }
    Ok(found)
}

/// Returns whether a service account has a right, which is given as a review's attributes.
async fn is_allowed(
    cluster: &Cluster,
    namespace: &str,
    account: &str,
    right: &Value,
) -> Fact<bool> {
    let review = json!({"spec": {
        "user": format!("system:serviceaccount:{namespace}:{account}"),
        "groups": [
            "system:authenticated",
            "system:serviceaccounts",
            format!("system:serviceaccounts:{namespace}"),
        ],
        "resourceAttributes": right,
    }});
    let answer = create::<SubjectAccessReview>(cluster, &review, false).await;
    let answer = answer.map_err(|it| it.explain("ask for its rights", &cluster.server))?;
    Ok(answer["status"]["allowed"] == true)
}

/// Finds the controller of a kind. Of several, such as Flux's shards, it takes the one that serves
/// us best.
async fn controller(
    cluster: &Cluster,
    (program, kind): (&str, ApiResource),
    deployments: &Fact<Vec<Value>>,
    namespaces: &BTreeSet<String>,
) -> Controller {
    let first = namespaces.first().map_or("", String::as_str);
    let found = candidates(cluster, (program, kind), deployments, first).await;
    let deployment = found.map(|found| {
        found.into_iter().max_by_key(|it| {
            let watched = namespaces
                .iter()
                .filter(|name| it.flag_that_hides(name).is_none());
            (watched.count(), it.is_ready())
        })
    });
    let peer = match &deployment {
        Ok(Some(it)) => {
            peer(
                cluster,
                it.metadata("namespace"),
                &it.object["spec"]["template"],
            )
            .await
        }
        Ok(None) => Err(Problem::new(
            format!("{program} was not found"),
            "install it first",
        )),
        Err(problem) => Err(problem.clone()),
    };
    Controller { deployment, peer }
}

async fn peer(cluster: &Cluster, namespace: &str, pod: &Value) -> Fact<Peer> {
    Ok(Peer {
        namespace: get::<Namespace>(cluster, None, namespace)
            .await?
            .unwrap_or_default(),
        pod: pod.clone(),
        policies: list(cluster, &kind::<NetworkPolicy>(), Some(namespace), "").await?,
    })
}

/// Returns why the API server would refuse the pod, if it would.
async fn refusal(cluster: &Cluster, pod: &Value) -> Fact<Option<String>> {
    match create::<Pod>(cluster, pod, true).await {
        Ok(_) => Ok(None),
        // Admission and RBAC both answer 403, and only the first is about the pod.
        Err(RequestError::Answered {
            code: 400 | 403 | 422,
            message,
        }) if !message.contains("cannot create resource") => Ok(Some(message)),
        Err(error) => Err(error.explain("try a pod with a dry run", &cluster.server)),
    }
}

async fn runner(cluster: &Cluster, namespace: &str, pod: Value, task: Option<Value>) -> Runner {
    let account = pod["spec"]["serviceAccountName"].as_str().unwrap_or(RUNNER);
    let may = async |scope: &str, group: &str, resource: &str, verb: &str| {
        let right = json!({"namespace": scope, "group": group, "resource": resource, "verb": verb});
        is_allowed(cluster, namespace, account, &right).await
    };
    let may = &may;
    let rights = installation::RUNNER_RIGHTS
        .iter()
        .flat_map(|(group, resource, verbs)| {
            verbs.iter().map(move |verb| async move {
                let is_allowed = may(namespace, group, resource, verb).await?;
                Fact::Ok((!is_allowed).then(|| format!("{verb} {resource}")))
            })
        });
    let phase = |it: Value| {
        it["status"]["phase"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    Runner {
        namespace: namespace.to_owned(),
        phase: get::<Namespace>(cluster, None, namespace)
            .await
            .map(|it| it.map(phase)),
        has_account: get::<ServiceAccount>(cluster, Some(namespace), account)
            .await
            .map(|it| it.is_some()),
        missing_rights: try_join_all(rights)
            .await
            .map(|all| all.into_iter().flatten().collect()),
        reads_all_secrets: may("", "", "secrets", "get").await,
        peer: peer(cluster, namespace, &pod).await,
        service: get::<Service>(cluster, Some(namespace), RUNNER).await,
        refusal: refusal(cluster, &pod).await,
        task_refusal: match task {
            Some(task) => refusal(cluster, &task).await,
            None => Ok(None),
        },
        pod,
    }
}

fn kind<K: Resource<DynamicType = ()>>() -> ApiResource {
    ApiResource::erase::<K>(&())
}

fn api(cluster: &Cluster, kind: &ApiResource, namespace: Option<&str>) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(cluster.client.clone(), namespace, kind),
        None => Api::all_with(cluster.client.clone(), kind),
    }
}

async fn ask<T>(
    cluster: &Cluster,
    action: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Fact<T> {
    let answer = Cluster::request(request).await;
    answer.map_err(|error| error.explain(action, &cluster.server))
}

/// Reads an object, or returns `None` if it does not exist.
pub async fn get<K: Resource<DynamicType = ()>>(
    cluster: &Cluster,
    namespace: Option<&str>,
    name: &str,
) -> Fact<Option<Value>> {
    let (api, action) = (
        api(cluster, &kind::<K>(), namespace),
        format!("read a {}", K::kind(&())),
    );
    Ok(ask(cluster, &action, api.get_opt(name))
        .await?
        .map(|it| json!(it)))
}

/// Lists the objects that a label selector selects. A kind that is not served has none.
async fn list(
    cluster: &Cluster,
    kind: &ApiResource,
    namespace: Option<&str>,
    selector: &str,
) -> Fact<Vec<Value>> {
    let params = ListParams::default().labels(selector);
    match Cluster::list(&api(cluster, kind, namespace), params).await {
        Ok(objects) => Ok(objects.iter().map(|it| json!(it)).collect()),
        Err(error) if error.code() == Some(404) => Ok(Vec::new()),
        Err(error) => Err(error.explain(&format!("list {}", kind.plural), &cluster.server)),
    }
}

/// Creates an object, and returns the API server's answer.
pub async fn create<K: Resource<DynamicType = ()>>(
    cluster: &Cluster,
    object: &Value,
    dry_run: bool,
) -> Result<Value, RequestError> {
    let path = K::url_path(&(), object["metadata"]["namespace"].as_str());
    let params = PostParams {
        dry_run,
        field_manager: None,
    };
    let request = kube::core::Request::new(path).create(&params, object.to_string().into());
    Cluster::request(
        cluster
            .client
            .request(request.map_err(kube::Error::BuildRequest)?),
    )
    .await
}
