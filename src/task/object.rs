//! The task's own object, and the reports that it makes about that.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Api;
use kube::core::{DynamicObject, ObjectMeta};
use serde_json::json;

use super::process::Stop;
use crate::api::{Engine, labels};
use crate::engine::SecretRole;
use crate::engine::order::Work;
use crate::engine::report::{REPORT_KEY, Report, report_name};
use crate::wrapper::{Error, Secrets};

/// A new pod's Role can take a moment to count, and a report is worth waiting out an outage for.
const MAX_OUTAGE: Duration = Duration::from_mins(5);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// The object whose pod this is.
pub struct Object {
    pub namespace: String,
    pub name: String,
    uid: String,
    /// The generation that the pod was started for.
    pub generation: i64,
    pub secrets: Secrets,
    pub stop: Stop,
}

/// Returns pauses that start short and grow.
pub fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), |it| Some(LONGEST_PAUSE.min(*it * 3 / 2)))
}

impl Object {
    /// Connects as the pod's service account.
    pub async fn connect(
        namespace: &str,
        name: String,
        uid: String,
        generation: i64,
        stop: Stop,
    ) -> Result<Self, Error> {
        Ok(Self {
            secrets: Secrets::connect(namespace).await?,
            namespace: namespace.to_owned(),
            name,
            uid,
            generation,
            stop,
        })
    }

    /// Makes a request until it succeeds. It gives up after some minutes, or when the pod must stop.
    async fn persist<T>(&self, request: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
        let (mut pauses, mut waited) = (pauses(), Duration::ZERO);
        loop {
            let (answer, pause) = (request().await, pauses.next().unwrap_or_default());
            if answer.is_ok()
                || waited > MAX_OUTAGE
                || self.stop.or(tokio::time::sleep(pause)).await.is_err()
            {
                return answer;
            }
            waited += pause;
        }
    }

    /// Reads the object, unless it has gone or has a later generation than the pod.
    pub async fn current(&self) -> Result<Option<DynamicObject>, Error> {
        let resource = Engine::TerraformOperator.resource();
        let api = Api::<DynamicObject>::namespaced_with(
            self.secrets.client.clone(),
            &self.namespace,
            &resource,
        );
        let object = self
            .persist(async || Ok(api.get_opt(&self.name).await?))
            .await?;
        Ok(object.filter(|it| {
            it.metadata.uid.as_ref() == Some(&self.uid)
                && it.metadata.generation == Some(self.generation)
        }))
    }

    /// Returns the metadata of a Secret that goes when the object does.
    pub fn owned(&self, name: &str) -> ObjectMeta {
        let resource = Engine::TerraformOperator.resource();
        let owner = OwnerReference {
            api_version: resource.api_version,
            kind: resource.kind,
            name: self.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        };
        ObjectMeta {
            name: Some(name.to_owned()),
            owner_references: Some(vec![owner]),
            ..ObjectMeta::default()
        }
    }

    /// Returns the last report of any of the object's tasks.
    pub async fn last_report(&self, object: &ObjectMeta) -> Result<Report, Error> {
        let name = report_name(&self.name);
        let secret = self.persist(async || self.secrets.get(&name).await).await?;
        let newer = secret.and_then(|it| Report::newer_in(&it, object));
        Ok(newer.unwrap_or_else(|| Report::on(object)))
    }

    /// Writes a report, with the labels by which the controller finds it.
    pub async fn report(&self, object: &DynamicObject, report: &Report) -> Result<(), Error> {
        let id = labels::label(&object.metadata, labels::CLAIM_ID);
        let ours = id.map(|id| {
            [
                (labels::CLAIM_ID, id),
                (labels::ROLE, SecretRole::Report.label()),
            ]
        });
        let claim = labels::annotation(&object.metadata, labels::CLAIM);
        let metadata = ObjectMeta {
            labels: ours.map(|it| {
                it.map(|(key, value)| (key.to_owned(), value.to_owned()))
                    .into()
            }),
            annotations: claim.map(|it| [(labels::CLAIM.to_owned(), it.to_owned())].into()),
            ..self.owned(&report_name(&self.name))
        };
        let text = json!(report).to_string();
        self.persist(async || {
            self.secrets
                .put(metadata.clone(), REPORT_KEY, text.clone().into())
                .await
        })
        .await
    }

    /// Waits until the controller has copied this report onto the object, and returns whether the object
    /// then still calls for this work. From then on, no decision about the object can miss the report.
    pub async fn is_acknowledged(&self, report: &Report, work: &Work) -> bool {
        for pause in pauses() {
            if self.stop.or(tokio::time::sleep(pause)).await.is_err() {
                break;
            }
            match self.current().await {
                Ok(Some(it)) if Work::of(&it.metadata) == *work => {
                    if Report::on(&it.metadata).number == report.number {
                        return true;
                    }
                }
                _ => break,
            }
        }
        false
    }
}
