//! Reads and writes Secrets in the runner's namespace, with the runner's own rights.

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{DeleteParams, PostParams};
use kube::core::ObjectMeta;
use kube::{Api, Client, Config, ResourceExt};

use super::error::Error;
use crate::engine::EnvSource;

const DEADLINE: Duration = Duration::from_secs(30);

/// The Secrets of the runner's namespace.
pub struct Secrets {
    pub client: Client,
    namespace: String,
}

impl Secrets {
    /// Connects as the pod's service account. A Composition may have set KUBECONFIG for a provider,
    /// so that is used only outside a pod. A proxy that it has set for one is never used.
    pub async fn connect(namespace: &str) -> Result<Self, Error> {
        let mut config = match Config::incluster() {
            Ok(config) => config,
            Err(_) => Config::infer().await.map_err(kube::Error::InferConfig)?,
        };
        config.proxy_url = None;
        (config.connect_timeout, config.read_timeout) = (Some(DEADLINE), Some(DEADLINE));
        Ok(Self {
            client: Client::try_from(config)?,
            namespace: namespace.to_owned(),
        })
    }

    fn api(&self) -> Api<Secret> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Returns the Secret of this name, if there is one.
    pub async fn get(&self, name: &str) -> Result<Option<Secret>, Error> {
        Ok(self.api().get_opt(name).await?)
    }

    /// Creates or replaces a Secret with one key.
    pub async fn put(&self, metadata: ObjectMeta, key: &str, value: Vec<u8>) -> Result<(), Error> {
        self.put_all(metadata, [(key.to_owned(), ByteString(value))].into())
            .await
    }

    /// Creates or replaces a Secret. The runner has no right to patch.
    pub async fn put_all(
        &self,
        metadata: ObjectMeta,
        data: BTreeMap<String, ByteString>,
    ) -> Result<(), Error> {
        let secret = Secret {
            metadata,
            data: Some(data),
            ..Secret::default()
        };
        let (api, params) = (self.api(), PostParams::default());
        match api.create(&params, &secret).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {
                api.replace(&secret.name_any(), &params, &secret).await?
            }
            answer => answer?,
        };
        Ok(())
    }

    /// Deletes the Secret of this name, if there is one.
    pub async fn delete(&self, name: &str) -> Result<(), Error> {
        match self.api().delete(name, &DeleteParams::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            answer => Ok(answer.map(drop)?),
        }
    }

    /// Deletes the Secret of this name if the named object owns it, and returns whether it did. A part of
    /// one object's plan could have the name of another object's whole plan.
    pub async fn delete_owned(&self, name: &str, owner: &str) -> Result<bool, Error> {
        let secret = self.get(name).await?;
        let is_owned =
            secret.is_some_and(|it| it.owner_references().iter().any(|it| it.name == owner));
        if is_owned {
            self.delete(name).await?;
        }
        Ok(is_owned)
    }

    /// Returns the entries of the Secret or the ConfigMap of this name, if there is one.
    pub async fn entries(
        &self,
        is_secret: bool,
        name: &str,
    ) -> Result<Option<BTreeMap<String, ByteString>>, Error> {
        if is_secret {
            return Ok(self.get(name).await?.map(|it| it.data.unwrap_or_default()));
        }
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        Ok(api.get_opt(name).await?.map(|it| {
            let text = it.data.into_iter().flatten();
            let text = text.map(|(key, text)| (key, ByteString(text.into_bytes())));
            text.chain(it.binary_data.into_iter().flatten()).collect()
        }))
    }

    /// Fails unless the runner's environment has what it should get from this object. The pod starts
    /// without it, and a provider that lacks its credentials could use those of the node.
    pub async fn check(&self, source: &EnvSource) -> Result<(), Error> {
        let (name, kind) = (
            &source.name,
            if source.is_secret {
                "Secret"
            } else {
                "ConfigMap"
            },
        );
        let entries = self.entries(source.is_secret, name).await?;
        let keys: Option<Vec<String>> = entries.map(|it| it.into_keys().collect());
        let is_set = |key: &String| env::var_os(format!("{}{key}", source.prefix)).is_some();
        let cause = match (keys, &source.key) {
            (None, _) => "does not exist".to_owned(),
            (Some(keys), Some(key)) if !keys.contains(key) => format!("has no key {key}"),
            (Some(keys), None) if !keys.is_empty() && !keys.iter().any(is_set) => {
                "did not exist when the pod started".to_owned()
            }
            _ => return Ok(()),
        };
        let detail = format!("{kind} {}/{name} {cause}.", self.namespace);
        Err(Error::new("The runner's environment is incomplete", detail))
    }
}
