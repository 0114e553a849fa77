//! What `doctor` has learnt about a cluster.

use kube::core::discovery::v2::APIGroupDiscoveryList;
use serde_json::Value;

use super::network::Peer;
use crate::api::Engine;
use crate::base::fault::Problem;
use crate::engine::installation::Deployment;

/// Something that the cluster was asked, or why it did not answer.
pub type Fact<T> = Result<T, Problem>;

/// The facts about the whole cluster. `None` means that the thing does not exist.
pub struct Facts {
    /// The API server's version, such as `v1.34.3-eks-1`.
    pub version: Fact<String>,
    pub discovery: Fact<APIGroupDiscoveryList>,
    pub claimform: Fact<Option<Deployment>>,
    /// The names of claimform's admission policies that are not in force.
    pub missing_policies: Fact<Vec<&'static str>>,
    /// The image that runners must pull, or `None` if they need none of ours.
    pub image: Fact<Option<Image>>,
    /// The engines that are in use. The facts about any other do not count.
    pub engines: Vec<Engine>,
    pub engine: Controller,
    pub operator: Controller,
    /// Whether a volume whose claim names no `StorageClass` gets one.
    pub has_default_storage: Fact<bool>,
    pub source_controller: Controller,
    /// The sources that claimform has made for its packages.
    pub sources: Fact<Vec<Value>>,
    /// Whether the cluster's main address family is IPv6.
    pub is_ipv6: Fact<bool>,
    /// Why some runner namespaces may be missing from `runners`.
    pub incomplete: Option<Problem>,
    pub runners: Vec<Runner>,
}

/// One of the controllers that claimform depends on.
pub struct Controller {
    pub deployment: Fact<Option<Deployment>>,
    pub peer: Fact<Peer>,
}

/// The image from which runners get the wrapper.
#[derive(Clone)]
pub struct Image {
    pub reference: String,
    /// True if the image is meant to be loaded onto the nodes, and is in no registry.
    pub is_preloaded: bool,
}

impl Image {
    /// Describes an image. No registry has one under `localhost/`, which is the chart's default.
    pub fn new(reference: String, pull_policy: Option<&str>) -> Self {
        Self {
            is_preloaded: reference.starts_with("localhost/") || pull_policy == Some("Never"),
            reference,
        }
    }

    /// Returns the image that claimform's controller gives the pods of this engine, if it gives any.
    pub fn of(claimform: &Deployment, engine: Engine) -> Option<Self> {
        let container = &claimform.container;
        let own = claimform.flag("pod-name").and(container["image"].as_str());
        let reference = match engine {
            Engine::TofuController => claimform.flag("wrapper-image").or(own)?,
            Engine::TerraformOperator => claimform.flag("task-image")?,
        };
        Some(Self::new(
            reference.into(),
            container["imagePullPolicy"].as_str(),
        ))
    }
}

/// The facts about one runner namespace.
pub struct Runner {
    pub namespace: String,
    /// A pod like a runner's.
    pub pod: Value,
    /// The namespace's phase.
    pub phase: Fact<Option<String>>,
    pub has_account: Fact<bool>,
    /// The rights that the pod's service account needs and lacks, each as `VERB RESOURCE`.
    pub missing_rights: Fact<Vec<String>>,
    pub reads_all_secrets: Fact<bool>,
    pub peer: Fact<Peer>,
    pub service: Fact<Option<Value>>,
    /// Why the API server would refuse `pod`, if it would.
    pub refusal: Fact<Option<String>>,
    /// The same for one of terraform-operator's task pods.
    pub task_refusal: Fact<Option<String>>,
}

impl Runner {
    /// Returns the name of the service account that runners use.
    pub fn account(&self) -> &str {
        let name = &self.pod["spec"]["serviceAccountName"];
        name.as_str().unwrap_or_default()
    }

    /// Returns false if the namespace or the service account is known to be missing. The other
    /// checks of the namespace would then only repeat that.
    pub fn can_have_pods(&self) -> bool {
        self.phase != Ok(None) && self.has_account != Ok(false)
    }
}
