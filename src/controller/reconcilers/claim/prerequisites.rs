//! Looks up the Secrets, ConfigMaps and service accounts that runners need.
//!
//! They lack our labels, so a watch would have to bring in all of their kinds. Most are shared by
//! many claims, so each answer is kept for a few seconds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use data_encoding::BASE64;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::core::{ApiResource, DynamicObject};
use parking_lot::Mutex;

use crate::controller::runtime::client::ApiClient;
use crate::controller::runtime::error::Error;
use crate::lifecycle::Entries;
use crate::objects::{Key, Kind};

const LIFETIME: Duration = Duration::from_secs(5);

/// An object's entries, or `None` if it does not exist.
type Answer = Option<Arc<Entries>>;

/// The recent answers, each with the time at which it was asked for.
#[derive(Default)]
pub struct Prerequisites(Mutex<HashMap<Key, (Instant, Answer)>>);

impl Prerequisites {
    /// Returns the object's entries, or `None` if it does not exist.
    pub async fn look_up(&self, api: &ApiClient, key: &Key) -> Result<Answer, Error> {
        let asked_at = Instant::now();
        {
            let mut answers = self.0.lock();
            answers.retain(|_, (at, _)| asked_at.duration_since(*at) < LIFETIME);
            if let Some((_, answer)) = answers.get(key) {
                return Ok(answer.clone());
            }
        }
        let resource = match key.kind {
            Kind::Secret => ApiResource::erase::<Secret>(&()),
            Kind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
            _ => ApiResource::erase::<ServiceAccount>(&()),
        };
        // No object has any other name, and such a one could change the request's path.
        let object = if is_object_name(&key.name) && is_object_name(&key.namespace) {
            api.get(&resource, &key.namespace, &key.name).await?
        } else {
            None
        };
        let answer = object.map(|it| Arc::new(entries(key.kind, &it)));
        self.0
            .lock()
            .insert(key.clone(), (asked_at, answer.clone()));
        Ok(answer)
    }
}

fn is_object_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

fn entries(kind: Kind, object: &DynamicObject) -> Entries {
    let data = object.data["data"].as_object().into_iter().flatten();
    data.map(|(key, value)| {
        let encoded = value.as_str().filter(|_| kind == Kind::Secret);
        let bytes = BASE64.decode(encoded.unwrap_or_default().as_bytes());
        let text = String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned();
        (key.clone(), text)
    })
    .collect()
}
