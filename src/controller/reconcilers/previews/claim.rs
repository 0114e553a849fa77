//! Previews one claim: gathers its two sides from the caches, and has each of its stages planned.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DynamicObject;
use parking_lot::Mutex;

use super::planner::{Planner, Reserved};
use super::sweep::sweep;
use crate::api::{ClaimRecordSpec, PlanReportSpec};
use crate::base::identity::ClaimKey;
use crate::catalog::{self, KindCompositions, Selected, Selection, SelectionInput};
use crate::controller::reconcilers::claim::{find_cached, from_caches, with_packages};
use crate::controller::runtime::error::Error;
use crate::controller::runtime::wire::Wire;
use crate::controller::stores::indexes::FAILED_TO_MOVE;
use crate::diff::{PreviewedChange, applied_over};
use crate::engine::preview::PreviewStage;
use crate::lifecycle::Observed;
use crate::lifecycle::preview::{
    ClaimChange, ClaimPreview, EndedRun, Need, Next, PlanRequest, why_it_cannot_run,
};
use crate::objects::Kind;
use crate::render::Found;

/// One preview that is under way.
pub struct Previewer<'p> {
    pub planner: &'p Planner,
    pub change: PreviewedChange,
    /// No plan is started after this.
    pub deadline: Timestamp,
    /// The name of the source of each package, which the preview's claims share.
    pub sources: Mutex<BTreeMap<String, Reserved<'p>>>,
}

impl Previewer<'_> {
    /// Returns whether the preview may change the claim.
    pub async fn affects(&self, key: &ClaimKey) -> Result<bool, Error> {
        match self.gather(key)? {
            Some(mut change) => {
                self.ask(&mut change, |it| it.affects_it(Timestamp::now()))
                    .await
            }
            None => Ok(false),
        }
    }

    /// Plans the claim's stages, and returns its report. There is none if the claim has gone, or the
    /// deadline has passed.
    pub async fn plan(&self, key: &ClaimKey) -> Result<Option<PlanReportSpec>, Error> {
        let Some(mut change) = self
            .gather(key)?
            .filter(|_| Timestamp::now() < self.deadline)
        else {
            return Ok(None);
        };
        let mut preview = ClaimPreview::default();
        loop {
            let requests = match self
                .ask(&mut change, |it| preview.next(it, Timestamp::now()))
                .await?
            {
                Next::Done(report) => return Ok(Some(*report)),
                Next::Plan(requests) => requests,
            };
            for request in requests {
                let run = self.run(&mut change, &request).await?;
                let run = run.as_ref().map_err(String::as_str);
                self.ask(&mut change, |it| {
                    preview.add(it, &request, run, Timestamp::now())
                })
                .await?;
            }
        }
    }

    /// Makes one plan and deletes its objects. The inner error says why the stage was not run.
    async fn run(
        &self,
        change: &mut ClaimChange,
        request: &PlanRequest,
    ) -> Result<Result<EndedRun, String>, Error> {
        let (planner, package) = (self.planner, request.package.name_any());
        let namespace = match planner.namespace_for(&request.desired.namespace) {
            _ if request.package.spec.revoked.is_some() => {
                return Ok(Err(format!("the package {package} is revoked")));
            }
            Ok(namespace) => namespace,
            Err(why) => return Ok(Err(why)),
        };
        let source = {
            let mut sources = self.sources.lock();
            let reserved = sources
                .entry(package)
                .or_insert_with_key(|it| planner.reserve(it));
            Kind::Source.key(&namespace, &reserved.name)
        };
        let reserved = planner.reserve(&request.desired.name);
        let object = Kind::Terraform(request.desired.engine).key(&namespace, &reserved.name);
        let stage =
            match PreviewStage::new(&request.desired, object, &source.name, request.has_state) {
                Ok(stage) => stage,
                Err(why) => return Ok(Err(why.to_owned())),
            };
        if let Some(why) = self
            .ask(change, |it| {
                why_it_cannot_run(it, &stage.stage, Timestamp::now())
            })
            .await?
        {
            return Ok(Err(why));
        }
        if let Err(why) = planner.take_turn(&reserved, change, self.deadline).await {
            return Ok(Err(why));
        }
        let run = match planner.fetch(request, &source).await {
            Ok(()) => planner.plan(change, request, &stage).await,
            Err(why) => Err(why),
        };
        drop(reserved);
        if let Err(error) = sweep(planner, &namespace).await {
            tracing::info!(%error, "the objects of a previewed plan will be deleted later");
        }
        Ok(run)
    }

    /// Asks a question of the lifecycle, and loads whatever it needs for the answer.
    async fn ask<T>(
        &self,
        change: &mut ClaimChange,
        mut question: impl FnMut(&ClaimChange) -> Result<T, Need>,
    ) -> Result<T, Error> {
        let cluster = &self.planner.cluster;
        loop {
            match question(change) {
                Ok(answer) => return Ok(answer),
                Err(Need::Load(references)) => {
                    for reference in references {
                        let found =
                            find_cached(&cluster.stores, &reference).unwrap_or(Found::Unknown);
                        change.proposed.objects.insert(reference, found);
                    }
                }
                Err(Need::LookUp(keys)) => {
                    for key in keys {
                        let entries = self
                            .planner
                            .prerequisites
                            .look_up(&cluster.api, &key)
                            .await?;
                        change.proposed.prerequisites.insert(key, entries);
                    }
                }
            }
        }
    }

    /// Returns the claim as it is and as it would be. Returns `None` if it is deleted, or is an object
    /// of another team's kind that no Composition matches.
    fn gather(&self, key: &ClaimKey) -> Result<Option<ClaimChange>, Error> {
        let cluster = &self.planner.cluster;
        let served = cluster.stores.kind_of(key);
        let cached = served
            .as_ref()
            .and_then(|it| it.cache.get(&key.namespace, &key.name));
        let stored = cached
            .map(|it| it.json.parse::<Wire>())
            .transpose()?
            .map(DynamicObject::from);
        let claim = match self.change.claims.get(key) {
            Some(given) => Some(edited(given, stored.as_ref())),
            None => stored.clone(),
        };
        let claim = claim.filter(|it| it.metadata.deletion_timestamp.is_none());
        let (Some(claim), Some(kind)) = (
            claim,
            self.change
                .kinds
                .get(&(key.group.clone(), key.kind.clone())),
        ) else {
            return Ok(None);
        };
        let mut proposed = from_caches(cluster, key, claim);
        // The namespace of a new claim may not exist yet.
        proposed.namespace.get_or_insert_default();
        let mut record = proposed.record.as_ref().map(|it| it.spec.clone());
        let current = stored.zip(served).map(|(claim, served)| {
            let (claim, compositions) = (Arc::new(claim), Arc::clone(&served.compositions.lock()));
            let today = Observed {
                claim: Arc::clone(&claim),
                ..proposed.clone()
            };
            (
                claim,
                self.select(&compositions, &today, record.as_ref()).revision,
            )
        });
        let mut selected = self.select(&kind.compositions, &proposed, record.as_ref());
        // The claim is planned on the revision that the rollout would take it to.
        if let (true, Some(record), Some(Ok(destination))) =
            (kind.is_revised, &mut record, &selected.destination)
        {
            record.revision = Some(destination.revision.clone());
            selected = self.select(&kind.compositions, &proposed, Some(record));
        }
        if matches!(selected.selection, Selection::NotAClaim) {
            return Ok(None);
        }
        (proposed.selection, proposed.selected) = (selected.selection, selected.revision);
        Ok(Some(ClaimChange {
            proposed: with_packages(&cluster.stores, proposed),
            current,
        }))
    }

    /// Chooses a Composition and a revision. A claim for which that fails gets neither.
    fn select(
        &self,
        compositions: &KindCompositions,
        observed: &Observed,
        record: Option<&ClaimRecordSpec>,
    ) -> Selected {
        let failed = self.planner.cluster.stores.records.indexed(FAILED_TO_MOVE);
        let input = SelectionInput {
            subject: &observed.subject(),
            record,
            failed_moves: &failed.iter().map(|it| &it.spec).collect::<Vec<_>>(),
            stage_objects: &[],
            stored: &[],
        };
        catalog::select(compositions, &input).unwrap_or_default()
    }
}

/// Returns the claim as it would be once `given` was applied, with a new generation if that changes it.
fn edited(given: &DynamicObject, stored: Option<&DynamicObject>) -> DynamicObject {
    // The job has read the live claim's managed fields into `given`, since no cache has them.
    let mut stored = stored.cloned();
    if let Some(stored) = &mut stored {
        (stored.metadata.managed_fields).clone_from(&given.metadata.managed_fields);
    }
    let mut claim = applied_over(given, stored.as_ref());
    if stored.is_none_or(|it| {
        (&it.data["spec"], it.labels(), it.annotations())
            != (&claim.data["spec"], claim.labels(), claim.annotations())
    }) {
        *claim.metadata.generation.get_or_insert(0) += 1;
    }
    claim
}
