//! Requests for objects that no cache holds, and that no rival writer fights over: logs, reports,
//! histories and the objects of previews.

use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, Preconditions};
use kube::core::{ApiResource, DynamicObject, ObjectMeta, Resource};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::client::{ApiClient, MANAGER};
use super::error::{DEADLINE, Error};

const METADATA_PAGE_SIZE: u32 = 500;

impl ApiClient {
    /// Returns the API of a kind in one namespace. An empty one means the whole cluster.
    pub fn api(&self, resource: &ApiResource, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(self.client.clone(), resource),
            namespace => Api::namespaced_with(self.client.clone(), namespace, resource),
        }
    }

    /// Awaits a request with a deadline, if this replica leads.
    pub async fn as_leader<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        if !self.leadership.is_held() {
            return Err(Error::NotLeader);
        }
        Ok(timeout(DEADLINE, request).await??)
    }

    /// Creates or replaces an object of one of our kinds.
    pub async fn apply<K: Resource<DynamicType = ()> + Serialize>(
        &self,
        object: &K,
    ) -> Result<(), Error> {
        self.apply_json(&ApiResource::erase::<K>(&()), object.meta(), json!(object))
            .await
    }

    async fn apply_json(
        &self,
        resource: &ApiResource,
        meta: &ObjectMeta,
        object: Value,
    ) -> Result<(), Error> {
        let api = self.api(resource, meta.namespace.as_deref().unwrap_or_default());
        let (params, patch) = (PatchParams::apply(MANAGER).force(), Patch::Apply(object));
        let name = meta.name.as_deref().unwrap_or_default();
        self.as_leader(api.patch_metadata(name, &params, &patch))
            .await
            .map(drop)
    }

    /// Deletes an object, unless it has gone. It fails if `meta` has a UID or a version that differs.
    pub async fn delete(&self, resource: &ApiResource, meta: &ObjectMeta) -> Result<(), Error> {
        let api = self.api(resource, meta.namespace.as_deref().unwrap_or_default());
        let params = DeleteParams::background().preconditions(Preconditions {
            uid: meta.uid.clone(),
            resource_version: meta.resource_version.clone(),
        });
        match self
            .as_leader(api.delete(meta.name.as_deref().unwrap_or_default(), &params))
            .await
        {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(()),
        }
    }

    /// Lists the namespaces and names of the objects that have these labels.
    pub async fn list_names(
        &self,
        resource: &ApiResource,
        namespace: &str,
        labels: Option<String>,
    ) -> Result<Vec<ObjectMeta>, Error> {
        let (api, mut found) = (self.api(resource, namespace), Vec::new());
        let mut params = ListParams {
            label_selector: labels,
            ..ListParams::default()
        }
        .limit(METADATA_PAGE_SIZE);
        loop {
            let page = self.as_leader(api.list_metadata(&params)).await?;
            found.extend(page.items.into_iter().map(|it| ObjectMeta {
                namespace: it.metadata.namespace,
                name: it.metadata.name,
                ..ObjectMeta::default()
            }));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(found);
            }
        }
    }
}
