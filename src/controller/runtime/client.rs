//! Makes the controller's requests to the API server, each with a deadline.

use std::time::Instant;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use k8s_openapi::api::events::v1 as events;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
    PropagationPolicy,
};
use kube::core::{ApiResource, DynamicObject, ObjectMeta, Request, Status};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::backoff::{ConflictBackoff, conflict_message};
use super::election::Leadership;
use super::error::{DEADLINE, Error, WriteError};
use super::metrics::Metrics;
use super::wire::{self, Wire};
use crate::engine::is_engine_kind;
use crate::objects::{Event, Kind, Refusal, Verb, Write};

pub(super) const MANAGER: &str = "claimform";
/// The number of objects in one page of a list. A page is held parsed, at about 15 KB an object.
pub const PAGE_SIZE: u32 = 100;

/// Sends every request but those for the Lease. It writes only while this replica leads.
pub struct ApiClient {
    pub client: Client,
    pub leadership: Leadership,
    pub metrics: Metrics,
    pub backoff: ConflictBackoff,
}

impl ApiClient {
    /// Reads an object live, like [`Self::fetch`], and fails if it is nested too deeply.
    pub async fn get(
        &self,
        resource: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<DynamicObject>, Error> {
        let object = self.fetch(resource, namespace, name).await?;
        Ok(object.map(Wire::whole).transpose()?)
    }

    /// Reads an object live. Returns `None` if the object or its whole kind does not exist. A
    /// missing kind of the engine's is an error, since it would look like a finished destroy.
    pub async fn fetch(
        &self,
        resource: &ApiResource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Wire>, Error> {
        let request = request(resource, namespace).get(name, &GetParams::default());
        let request = request.map_err(|error| Error::Request(error.to_string()))?;
        let is_absent = |status: &Status| {
            let names_it = status.details.as_ref().is_some_and(|it| it.name == name);
            status.code == 404 && (names_it || !is_engine_kind(resource))
        };
        match timeout(DEADLINE, self.client.request::<Wire>(request)).await? {
            Err(kube::Error::Api(status)) if is_absent(&status) => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    /// Lists the objects in a namespace that have these labels, in one request.
    pub async fn list_labelled(
        &self,
        resource: &ApiResource,
        namespace: &str,
        labels: &str,
    ) -> Result<Vec<DynamicObject>, Error> {
        let api = Api::<Wire>::namespaced_with(self.client.clone(), namespace, resource);
        let list = timeout(DEADLINE, api.list(&ListParams::default().labels(labels))).await??;
        list.into_iter().map(|it| Ok(it.whole()?)).collect()
    }

    /// Lists a kind in all namespaces, and then watches it. The stream goes on after an error.
    pub fn watch(
        &self,
        resource: &ApiResource,
        selector: Option<String>,
        page_size: u32,
    ) -> BoxStream<'static, watcher::Result<watcher::Event<DynamicObject>>> {
        let mut config = watcher::Config::default().page_size(page_size);
        config.label_selector = selector;
        let events = watcher(Api::all_with(self.client.clone(), resource), config);
        events.default_backoff().map_ok(wire::unwrap_event).boxed()
    }

    /// Lists a kind live, and calls `visit` with each object. It holds one page at a time.
    pub async fn list(
        &self,
        resource: &ApiResource,
        mut visit: impl FnMut(&DynamicObject),
    ) -> Result<(), Error> {
        // A watcher begins with a paged list, and sends its watch request only if it is read on.
        let mut events = self.watch(resource, None, PAGE_SIZE);
        loop {
            match timeout(DEADLINE, events.try_next()).await?? {
                Some(watcher::Event::Init) => {}
                Some(watcher::Event::InitApply(object)) => visit(&object),
                _ => return Ok(()),
            }
        }
    }

    /// Returns whether RBAC lets the controller list a kind. The API server checks rights first, so
    /// this works for a kind that does not exist yet.
    pub async fn may_list(&self, resource: &ApiResource) -> Result<bool, Error> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), resource);
        match timeout(DEADLINE, api.list_metadata(&ListParams::default().limit(1))).await? {
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(false),
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(true),
            answer => Ok(answer.map(|_| true)?),
        }
    }

    /// Returns whether RBAC lets the controller create objects of a kind.
    pub async fn may_create(&self, resource: &ApiResource) -> Result<bool, Error> {
        let attributes =
            json!({"verb": "create", "group": resource.group, "resource": resource.plural});
        let review: SelfSubjectAccessReview =
            serde_json::from_value(json!({"spec": {"resourceAttributes": attributes}}))?;
        let api = Api::all(self.client.clone());
        let answer = timeout(DEADLINE, api.create(&PostParams::default(), &review)).await??;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    /// Makes one write, and returns the object unless it has gone.
    pub async fn write(
        &self,
        write: &Write,
        resource: &ApiResource,
    ) -> Result<Option<DynamicObject>, WriteError> {
        let fingerprint = self.backoff.fingerprint(write, resource);
        if let Some(wait) = self.backoff.wait(fingerprint, Instant::now()) {
            let delayed = WriteError::Delayed {
                wait,
                message: conflict_message(write),
            };
            self.metrics.wrote(write, Some(&delayed));
            if !write.is_protective {
                return Err(delayed);
            }
            // Giving up would drop the writes that follow, which may be protective too.
            tokio::time::sleep(wait).await;
        }
        if !self.leadership.is_held() {
            return Err(Error::NotLeader.into());
        }
        let answer = self.send(write, resource).await;
        let answer = answer.map_err(|error| classify(write, error));
        self.metrics.wrote(write, answer.as_ref().err());
        let object = answer?;
        tracing::debug!(verb = ?write.verb, object = %write.key, "wrote");
        if let Some(delay) = self.backoff.note(fingerprint, Instant::now()) {
            tracing::warn!(delay_ms = delay.as_millis(), "{}", conflict_message(write));
        }
        Ok(object)
    }

    async fn send(
        &self,
        write: &Write,
        resource: &ApiResource,
    ) -> Result<Option<DynamicObject>, Error> {
        let (key, verb, mut body) = (&write.key, write.verb, write.body.clone());
        if matches!(verb, Verb::Create | Verb::Replace | Verb::ReplaceStatus) {
            body["apiVersion"] = resource.api_version.as_str().into();
            body["kind"] = resource.kind.as_str().into();
        }
        let post = PostParams {
            field_manager: Some(MANAGER.to_owned()),
            ..PostParams::default()
        };
        let (base, name) = (request(resource, &key.namespace), &key.name);
        let bytes = || serde_json::to_vec(&body);
        let built = match verb {
            Verb::Create => base.create(&post, bytes()?),
            Verb::Replace => base.replace(name, &post, bytes()?),
            Verb::ReplaceStatus => base.replace_subresource("status", name, &post, bytes()?),
            Verb::MergePatch => {
                base.patch(name, &PatchParams::apply(MANAGER), &Patch::Merge(&body))
            }
            Verb::Delete => base.delete(name, &delete_params(&body["metadata"])),
        };
        let mut request = built.map_err(|error| Error::Request(error.to_string()))?;
        if matches!(verb, Verb::Create | Verb::Replace) {
            // The API server would otherwise drop a misspelt `terraform` field in silence.
            let strict = format!("{}&fieldValidation=Strict", request.uri()).try_into();
            *request.uri_mut() = strict.map_err(|error| Error::Request(format!("{error}")))?;
        }
        let is_delete = verb == Verb::Delete;
        match timeout(DEADLINE, self.client.request::<Wire>(request)).await? {
            Err(kube::Error::Api(status)) if is_delete && status.code == 404 => Ok(None),
            Ok(object) if is_delete && object.meta().deletion_timestamp.is_none() => Ok(None),
            answer if key.kind == Kind::Claim => Ok(Some(answer?.into())),
            answer => Ok(Some(answer?.whole()?)),
        }
    }

    /// Creates an Event. A failure is only logged, since a namespace that is being deleted refuses
    /// Events. kube-runtime's `Recorder` does not fit: it folds Events of one reason into the
    /// first, and so would lose a later note, such as the id of the next plan.
    pub async fn publish(&self, regarding: ObjectReference, event: Event) {
        if !self.leadership.is_held() {
            return;
        }
        let namespace = regarding.namespace.as_deref().unwrap_or("default");
        let api = Api::namespaced(self.client.clone(), namespace);
        let event = events::Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{MANAGER}-")),
                ..ObjectMeta::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(if event.warning { "Warning" } else { "Normal" }.to_owned()),
            reason: Some(event.reason),
            note: Some(event.note),
            action: Some("Reconcile".to_owned()),
            reporting_controller: Some("claimform.dev/controller".to_owned()),
            reporting_instance: Some(MANAGER.to_owned()),
            regarding: Some(regarding),
            ..events::Event::default()
        };
        let created = timeout(DEADLINE, api.create(&PostParams::default(), &event)).await;
        if let Err(error) = created.map_err(Error::from).and_then(|answer| Ok(answer?)) {
            tracing::debug!(%error, "cannot create an Event");
        }
    }

    /// Deletes the Secret that a log came in, unless a newer log has replaced it. A failing stage
    /// makes this again and again, so it does not count as a write that someone keeps undoing.
    pub async fn discard_log(&self, secret: &ObjectMeta) {
        let (write, resource) = (
            Write::delete(Kind::Secret, secret),
            ApiResource::erase::<Secret>(&()),
        );
        if self.leadership.is_held()
            && let Err(error) = self.send(&write, &resource).await
        {
            tracing::debug!(%error, "cannot delete the Secret of a log");
        }
    }

    /// Logs and counts the failure of a watch.
    pub fn report_watch_error(&self, resource: &ApiResource, error: &watcher::Error) {
        // 410 means that the watch has expired, and the watcher then lists again by itself.
        if status_code(error) != Some(410) {
            tracing::warn!(kind = resource.kind, %error, "a watch failed, and will be tried again");
            self.metrics.watch_failed(resource);
        }
    }
}

/// Returns the HTTP status with which a list or a watch has failed.
pub fn status_code(error: &watcher::Error) -> Option<u16> {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => Some(status.code),
        _ => None,
    }
}

fn request(resource: &ApiResource, namespace: &str) -> Request {
    let namespace = Some(namespace).filter(|namespace| !namespace.is_empty());
    Request::new(DynamicObject::url_path(resource, namespace))
}

/// Deletes in the background, since a foreground deletion would remove a runner pod in mid-destroy.
fn delete_params(metadata: &Value) -> DeleteParams {
    let field = |name: &str| metadata[name].as_str().map(str::to_owned);
    DeleteParams {
        propagation_policy: Some(PropagationPolicy::Background),
        preconditions: Some(Preconditions {
            uid: field("uid"),
            resource_version: field("resourceVersion"),
        }),
        ..DeleteParams::default()
    }
}

fn classify(write: &Write, error: Error) -> WriteError {
    let Error::Kube(kube::Error::Api(status)) = &error else {
        return WriteError::Unknown(error);
    };
    let is_create = write.verb == Verb::Create;
    let lasting = match status.code {
        // Someone else has made a CRD or a role of that name.
        409 if is_create && matches!(write.key.kind, Kind::Crd | Kind::ClusterRole) => true,
        404 if is_create => false,
        404 | 409 => return WriteError::Stale,
        403 => false,
        400 | 413 | 422 => true,
        _ => return WriteError::Unknown(error),
    };
    let message = format!("the API server refused {}: {}", write.key, status.message);
    WriteError::Refused(Refusal { message, lasting })
}
