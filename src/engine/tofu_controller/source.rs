//! The `OCIRepository` that pins one package in one runner namespace.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::conditions::Conditions;
use super::kinds::source_resource;
use crate::api::{Engine, ModulePackage, labels};
use crate::base::identity::source_object;
use crate::engine::object::written;
use crate::objects::{Key, Kind, Write};

/// Returns the key of the source from which a stage's `object` gets the package, if it needs one.
pub fn source_key(package: &ModulePackage, object: &Key) -> Option<Key> {
    (object.kind == Kind::Terraform(Engine::TofuController))
        .then(|| key_in(package, &object.namespace))
}

fn key_in(package: &ModulePackage, namespace: &str) -> Key {
    let name = source_object(&package.name_any(), &package.spec.digest);
    Kind::Source.key(namespace, &name)
}

/// Returns the write that creates the package's source, or corrects the `current` one.
pub fn write_source(
    package: &ModulePackage,
    namespace: &str,
    current: Option<&Source>,
    now: Timestamp,
) -> Write {
    let (key, manifest) = (
        key_in(package, namespace),
        source_manifest(package, namespace),
    );
    written::write(key, current.map(|it| &it.meta), manifest, |_| {}, now)
}

/// Returns the `OCIRepository` that fetches exactly the package's digest.
pub fn source_manifest(package: &ModulePackage, namespace: &str) -> Value {
    let (package_name, package) = (package.name_any(), &package.spec);
    let name = source_object(&package_name, &package.digest);
    let mut spec = json!({
        "url": package.url,
        "ref": {"digest": package.digest},
        "interval": "1h",
        // Extracting would apply Flux's ignore rules, and so run other files than were vetted.
        "layerSelector": {"operation": "copy"},
        "verify": package.verify,
        "secretRef": package.secret_ref,
        "certSecretRef": package.cert_secret_ref,
        "proxySecretRef": package.proxy_secret_ref,
        "serviceAccountName": package.service_account_name,
        "provider": package.provider,
        "insecure": package.insecure.then_some(true),
    });
    if let Value::Object(fields) = &mut spec {
        fields.retain(|_, value| !value.is_null());
    }
    let resource = source_resource();
    json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {
            "name": name,
            "namespace": namespace,
            "labels": {labels::SOURCE: name},
            "annotations": {labels::PACKAGE: package_name},
        },
        "spec": spec,
    })
}

/// An `OCIRepository`, trimmed to what we use.
#[derive(Clone, Debug)]
pub struct Source {
    pub meta: ObjectMeta,
    pub state: SourceState,
}

/// Whether a source holds its package.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceState {
    Fetching {
        since: Option<Timestamp>,
    },
    /// Fetched, and verified if the spec asks for that. tofu-controller runs whatever artifact is
    /// there, so nothing may point at a source in another state.
    Ready {
        revision: String,
    },
    Failed {
        message: String,
        unverified: bool,
    },
}

impl Source {
    /// What to check if a source is never fetched.
    pub const WHAT_TO_CHECK: &str =
        "that Flux's source-controller is running and watches that namespace";

    /// Says that the named package cannot be fetched, with the first line of the error.
    pub fn describe_failure(package: &str, error: &str) -> String {
        let cause = error.lines().next().unwrap_or_default();
        format!("Flux cannot fetch or verify the package {package}: {cause}")
    }

    /// Returns whether we made it.
    pub fn is_ours(&self) -> bool {
        labels::label(&self.meta, labels::SOURCE).is_some()
            || labels::annotation(&self.meta, labels::PACKAGE).is_some()
    }

    /// Returns whether its spec is the one for this package.
    pub fn is_current(&self, package: &ModulePackage) -> bool {
        let namespace = self.meta.namespace.as_deref().unwrap_or_default();
        written::is_current(&self.meta, &source_manifest(package, namespace))
    }

    /// Returns when it was last written or started to fetch.
    pub fn changed_at(&self) -> Option<Timestamp> {
        match self.state {
            SourceState::Fetching { since } => since.max(written::written_at(&self.meta)),
            _ => written::written_at(&self.meta),
        }
    }

    /// Reads an `OCIRepository`.
    pub fn read(object: DynamicObject) -> Self {
        let (spec, status) = (&object.data["spec"], &object.data["status"]);
        let conditions = Conditions::of(&object);
        let verified = spec["verify"].is_null() || conditions.is("SourceVerified", "True");
        let is_ready = conditions.is("Ready", "True")
            && verified
            && status["observedGeneration"].as_i64() == object.metadata.generation;
        // Ready goes Unknown during each retry, while the first two keep the cause.
        let failures = [
            ("FetchFailed", "True"),
            ("SourceVerified", "False"),
            ("Ready", "False"),
        ];
        let failure = failures
            .into_iter()
            .find(|(kind, status)| conditions.is(kind, status));
        let state = match (failure, status["artifact"]["revision"].as_str()) {
            (Some((kind, _)), _) => SourceState::Failed {
                message: conditions.message(kind).to_owned(),
                unverified: conditions.is("SourceVerified", "False"),
            },
            (None, Some(revision)) if is_ready => SourceState::Ready {
                revision: revision.to_owned(),
            },
            (None, _) => SourceState::Fetching {
                since: conditions.changed_at("Ready"),
            },
        };
        Self {
            meta: object.metadata,
            state,
        }
    }

    /// Returns whether two views differ in nothing but their version.
    pub fn reads_as(&self, other: &Self) -> bool {
        let meta = ObjectMeta {
            resource_version: other.meta.resource_version.clone(),
            ..self.meta.clone()
        };
        (&self.state, &meta) == (&other.state, &other.meta)
    }
}
