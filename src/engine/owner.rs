//! The labels and annotations that tie an object to its claim.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::api::labels;
use crate::base::identity::{ClaimKey, Identity, split_key};

/// The claim that an object is rendered for. Its labels are added last, so no template can change them.
#[derive(Clone, Debug)]
pub struct Owner {
    pub identity: Identity,
    pub composition: String,
}

/// What one of a claim's Secrets is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SecretRole {
    Inputs,
    Outputs,
    Connection,
    /// The output of a run, on its way from the wrapper to the controller.
    Log,
    /// What the tasks of an object of terraform-operator have done.
    Report,
}

impl SecretRole {
    /// Returns the value of the label `claimform.dev/role`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Inputs => "inputs",
            Self::Outputs => "outputs",
            Self::Connection => "connection",
            Self::Log => "log",
            Self::Report => "report",
        }
    }

    /// Returns whether the Secret with this metadata has this role.
    pub fn is_on(self, meta: &ObjectMeta) -> bool {
        labels::label(meta, labels::ROLE) == Some(self.label())
    }
}

/// Returns the claim that a hand-written object has been handed to, and its stage, with any key.
pub fn adopter(meta: &ObjectMeta) -> Option<(ClaimKey, &str)> {
    let text = labels::annotation(meta, labels::ADOPT)?;
    let (end, _) = text.match_indices('/').nth(2)?;
    Some((ClaimKey::parse(text.get(..end)?)?, text.get(end + 1..)?))
}

impl Owner {
    /// Returns the metadata of an object of this claim. `stage` includes its key, if it has one.
    pub fn meta(
        &self,
        namespace: &str,
        name: &str,
        stage: Option<&str>,
        role: Option<SecretRole>,
    ) -> ObjectMeta {
        let (stage, key) = stage.map(split_key).unzip();
        let ours = [
            (labels::CLAIM_ID, Some(self.identity.id())),
            (labels::COMPOSITION, Some(self.composition.as_str())),
            (labels::STAGE, stage),
            (labels::ROLE, role.map(SecretRole::label)),
        ];
        let ours = ours
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())));
        let claim = (labels::CLAIM.to_owned(), self.identity.claim().to_string());
        let key = (key.flatten()).map(|key| (labels::KEY.to_owned(), key.to_owned()));
        ObjectMeta {
            namespace: Some(namespace.to_owned()),
            name: Some(name.to_owned()),
            labels: Some(ours.collect()),
            annotations: Some([claim].into_iter().chain(key).collect::<BTreeMap<_, _>>()),
            ..ObjectMeta::default()
        }
    }

    /// Returns the stage of this claim that the platform team has handed a hand-written object to.
    pub fn handed_to<'m>(&self, meta: &'m ObjectMeta) -> Option<&'m str> {
        let (claim, stage) = adopter(meta)?;
        let is_anothers =
            labels::label(meta, labels::CLAIM_ID).is_some_and(|id| id != self.identity.id());
        (claim == *self.identity.claim() && !is_anothers).then_some(stage)
    }

    /// Returns whether the object is this claim's. Either the label or the annotation is enough, so
    /// that an object stays ours when someone strips its labels.
    pub fn owns(&self, meta: &ObjectMeta) -> bool {
        labels::label(meta, labels::CLAIM_ID) == Some(self.identity.id())
            || labels::annotation(meta, labels::CLAIM)
                .is_some_and(|claim| claim == self.identity.claim().to_string())
    }
}
