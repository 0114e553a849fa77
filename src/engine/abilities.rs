//! What each engine is, needs and can do.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kube::core::ApiResource;

use super::desired::DesiredStage;
use super::{terraform_operator, tofu_controller};
use crate::api::{Engine, JsonMap, ModulePackage, ResourceRef};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::objects::{Key, Kind};

/// The engines that are turned on, each with the image that its pods get the wrapper from, if any.
#[derive(Clone, Default)]
pub struct Engines(BTreeMap<Engine, Option<Arc<str>>>);

impl Engines {
    /// Fails if one of the engines cannot run without an image that is not given.
    pub fn new(
        engines: &[Engine],
        wrapper_image: Option<&str>,
        task_image: Option<&str>,
    ) -> Result<Self, Problem> {
        let mut all = BTreeMap::new();
        for &engine in engines {
            let image = match engine {
                Engine::TofuController => wrapper_image,
                Engine::TerraformOperator => {
                    let image = task_image.unwrap_or_default();
                    let cause = "terraform-operator needs --task-image, an image with claimform and OpenTofu";
                    terraform_operator::TaskImage::parse(image)
                        .map_err(|it| Problem::new(cause, it))?;
                    Some(image)
                }
            };
            all.insert(engine, image.map(Arc::from));
        }
        Ok(Self(all))
    }

    /// Returns each of them.
    pub fn iter(&self) -> impl Iterator<Item = Engine> {
        self.0.keys().copied()
    }

    /// Returns whether the engine is turned on.
    pub fn has(&self, engine: Engine) -> bool {
        self.0.contains_key(&engine)
    }

    /// Returns the image that the engine's pods get the wrapper from, unless they get none.
    pub fn image(&self, engine: Engine) -> Option<&str> {
        self.0.get(&engine)?.as_deref()
    }
}

impl Engine {
    /// Returns the kind of the object that runs one stage.
    pub fn resource(self) -> ApiResource {
        match self {
            Self::TofuController => tofu_controller::terraform_resource(),
            Self::TerraformOperator => terraform_operator::terraform_resource(),
        }
    }

    /// Returns the engine whose objects have this `apiVersion`.
    pub fn of_api_version(api_version: &str) -> Option<Self> {
        let mut all = Self::ALL.iter().copied();
        all.find(|it| it.resource().api_version == api_version)
    }

    /// Returns whether packages reach it through source objects, and its runner pods are watched.
    /// Otherwise its pods pull their package, and report in a Secret.
    pub fn uses_sources(self) -> bool {
        self == Self::TofuController
    }

    /// Returns whether it can apply a plan that the controller has not read.
    pub fn can_auto_apply(self) -> bool {
        self == Self::TofuController
    }

    /// Returns whether a stage can take over one of its objects that was written by hand.
    pub fn can_adopt(self) -> bool {
        self == Self::TofuController
    }

    /// Returns the finalizer without which one of its objects goes and destroys nothing.
    pub(super) fn finalizer(self) -> &'static str {
        match self {
            Self::TofuController => tofu_controller::FINALIZER,
            Self::TerraformOperator => terraform_operator::FINALIZER,
        }
    }

    /// Returns a fault for each field in a layer of settings that it would not follow. The layer may
    /// still hold templates.
    pub fn settings_faults(self, layer: &JsonMap, path: &FieldPath) -> Vec<Fault> {
        match self {
            Self::TofuController => Vec::new(),
            Self::TerraformOperator => terraform_operator::settings_faults(layer, path),
        }
    }

    /// Returns why it would start no pod with these merged settings, which may still hold templates.
    pub fn pod_problem(self, merged: &JsonMap) -> Option<Problem> {
        match self {
            Self::TofuController => None,
            Self::TerraformOperator => terraform_operator::volume_problem(merged),
        }
    }

    /// Returns why it cannot fetch or verify the package as that asks.
    pub fn package_problem(self, package: &ModulePackage) -> Option<Problem> {
        match self {
            Self::TofuController => None,
            Self::TerraformOperator => {
                terraform_operator::package_problem(&package.name_any(), &package.spec)
            }
        }
    }
}

impl DesiredStage {
    /// Returns a problem if the stage is too large for its engine.
    pub fn size_problem(&self) -> Option<Problem> {
        match self.engine {
            Engine::TofuController => None,
            Engine::TerraformOperator => terraform_operator::size_problem(self),
        }
    }
}

/// Returns whether the kind is one that an engine or its source of packages defines.
pub fn is_engine_kind(kind: &ApiResource) -> bool {
    Engine::of_api_version(&kind.api_version).is_some()
        || *kind == tofu_controller::source_resource()
}

/// Says how to get one of those kinds into a cluster that lacks it.
pub fn how_to_install(kind: &ApiResource) -> String {
    match Engine::of_api_version(&kind.api_version) {
        Some(engine) => format!("install {engine}"),
        None => "install or upgrade Flux's source-controller".to_owned(),
    }
}

/// Returns the reference to a stage's object that a claim's status shows.
pub fn terraform_ref(object: Key) -> Option<ResourceRef> {
    let Kind::Terraform(engine) = object.kind else {
        return None;
    };
    let resource = engine.resource();
    Some(ResourceRef {
        api_version: resource.api_version,
        kind: resource.kind,
        namespace: object.namespace,
        name: object.name,
    })
}
