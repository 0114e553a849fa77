//! The Compositions and packages on one side of a comparison.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;

use crate::api::{ClaimRecord, Composition, CompositionRevision, ModulePackage};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::blueprint::{Blueprint, Packages, Site};
use crate::catalog::{CompiledRevisions, KindCompositions, SelectedRevision, revisions};
use crate::render::Matcher;
use crate::schema::is_managed_by_another_team;

/// An API group and a kind.
pub type Kind = (String, String);

/// The Compositions and packages of a cluster, as they are or as they would be. A revision is
/// compiled when it is first needed.
pub struct Platform {
    pub site: Site,
    pub compositions: BTreeMap<String, Entry>,
    pub packages: Packages,
    pub revisions: Arc<BTreeMap<String, CompositionRevision>>,
    /// The claim CRDs. Both sides of a comparison have those that the cluster has now.
    pub crds: BTreeMap<Kind, Crd>,
}

/// One Composition of a platform.
pub struct Entry {
    pub composition: Composition,
    /// The name of the revision of its current spec.
    pub newest: String,
    /// The revisions that have been compiled. An error completes the sentence "the revision …".
    compiled: RefCell<BTreeMap<String, Result<Arc<Blueprint>, String>>>,
}

/// Returns the claim kind that a Composition serves.
pub fn kind_of(composition: &Composition) -> Kind {
    let claim = &composition.spec.claim;
    (claim.group().to_owned(), claim.kind.clone())
}

/// Returns the entries by name. Of two Compositions with one name, the later is kept.
fn entries(compositions: impl IntoIterator<Item = Composition>) -> BTreeMap<String, Entry> {
    let mut entries = BTreeMap::new();
    for composition in compositions {
        let name = composition.name_any();
        let entry = Entry {
            newest: revisions::newest(&composition).name_any(),
            compiled: RefCell::default(),
            composition,
        };
        entries.insert(name, entry);
    }
    entries
}

impl Platform {
    /// Returns the platform with these objects. The caller adds the CRDs once it knows which kinds
    /// it needs.
    pub fn new(
        site: Site,
        compositions: Vec<Composition>,
        packages: Vec<ModulePackage>,
        revisions: Vec<CompositionRevision>,
    ) -> Self {
        let packages = packages.into_iter().map(|it| (it.name_any(), Arc::new(it)));
        let revisions = revisions.into_iter().map(|it| (it.name_any(), it));
        Self {
            site,
            compositions: entries(compositions),
            packages: packages.collect(),
            revisions: Arc::new(revisions.collect()),
            crds: BTreeMap::new(),
        }
    }

    /// Returns a copy in which these objects are added, or replace those of the same names.
    pub fn with<'g>(
        &self,
        compositions: impl Iterator<Item = &'g Composition>,
        packages: impl Iterator<Item = &'g ModulePackage>,
    ) -> Self {
        let stored = self.compositions.values().map(|it| it.composition.clone());
        let mut all_packages = self.packages.clone();
        all_packages.extend(packages.map(|it| (it.name_any(), Arc::new(it.clone()))));
        Self {
            site: self.site.clone(),
            compositions: entries(stored.chain(compositions.cloned())),
            packages: all_packages,
            revisions: Arc::clone(&self.revisions),
            crds: self.crds.clone(),
        }
    }

    /// Returns the Compositions of a kind, starting with the one that owns its CRD. Those with a
    /// schema come first, and then the oldest. One that is only in a file counts as the newest.
    pub fn serving(&self, kind: &Kind) -> Vec<&Entry> {
        let mut serving: Vec<_> = self.compositions.values().collect();
        serving.retain(|entry| kind_of(&entry.composition) == *kind);
        serving.sort_by_key(|entry| {
            let created = entry.composition.creation_timestamp();
            let has_schema = entry.composition.spec.claim.has_schema();
            (!has_schema, created.is_none(), created)
        });
        serving
    }

    /// Compiles the Compositions of a kind for [`crate::catalog::select()`], with the revisions that
    /// they pin or that one of the `records` uses.
    pub fn compile_kind(&self, kind: &Kind, records: &[&ClaimRecord]) -> KindCompositions {
        let compile = |entry| Arc::new(self.compile_revisions(entry, records));
        KindCompositions {
            compositions: self.serving(kind).into_iter().map(compile).collect(),
            is_foreign: self.crds.get(kind).is_some_and(is_managed_by_another_team),
        }
    }

    fn compile_revisions(&self, entry: &Entry, records: &[&ClaimRecord]) -> CompiledRevisions {
        let composition = &entry.composition;
        let name = composition.name_any();
        let pins = composition.spec.pins().iter();
        let mut needed: BTreeSet<&String> = pins.map(|pin| &pin.revision).collect();
        for record in records.iter().filter(|it| it.spec.composition == name) {
            needed.extend(revisions::used_by(record));
        }
        needed.remove(&entry.newest);
        let older = needed.into_iter();
        CompiledRevisions {
            newest: SelectedRevision {
                composition: name,
                blueprint: self.compiled(entry, &entry.newest).ok(),
                is_deleting: composition.metadata.deletion_timestamp.is_some(),
                revision: Some(entry.newest.clone()),
                withheld: None,
                condition_type: composition.spec.claim.condition_type.clone(),
            },
            older: older
                .map(|it| (it.clone(), self.compiled(entry, it)))
                .collect(),
            generation: composition.metadata.generation.unwrap_or_default(),
            matcher: Some(Arc::new(Matcher::of(composition))),
        }
    }

    /// Compiles a Composition's current spec against this platform's packages.
    pub fn compile(&self, composition: &Composition) -> Result<Blueprint, Vec<Fault>> {
        let crd = self.crd_for(composition);
        Blueprint::compile(composition, crd.as_ref(), &self.packages, &self.site)
    }

    /// Returns a compiled revision. An error is a whole clause that names the revision.
    pub fn blueprint(&self, entry: &Entry, revision: &str) -> Result<Arc<Blueprint>, String> {
        let compiled = self.compiled(entry, revision);
        compiled.map_err(|why| format!("the revision `{revision}` {why}"))
    }

    /// Returns the faults for which the controller would not serve the named Composition.
    pub fn faults_of(&self, name: &str) -> Vec<Fault> {
        let Some(entry) = self.compositions.get(name) else {
            return Vec::new();
        };
        let composition = &entry.composition;
        let mut faults = self.compile(composition).err().unwrap_or_default();
        let serving = self.serving(&kind_of(composition));
        if let Some(owner) = serving.first().map(|owner| owner.composition.name_any())
            && owner != name
            && composition.spec.claim.has_schema()
        {
            let problem = Problem::new(
                format!("the Composition `{owner}` owns this kind"),
                "give it that name, or remove the schema and add a `match`",
            );
            faults.push(problem.at(&FieldPath::dotted("metadata.name")));
        }
        for (index, pin) in composition.spec.pins().iter().enumerate() {
            if let Err(why) = self.blueprint(entry, &pin.revision) {
                let path = FieldPath::dotted("spec.rollout.pins").index(index);
                faults.push(Problem::new(why, "pin another").at(&path));
            }
        }
        faults
    }

    /// Returns the newest revision of the Composition that owns a kind, whose schema validates the
    /// kind's claims. Returns `None` if no Composition serves the kind.
    pub fn owner_of(&self, kind: &Kind) -> Option<Result<Arc<Blueprint>, String>> {
        let owner = *self.serving(kind).first()?;
        Some(self.blueprint(owner, &owner.newest))
    }

    fn compiled(&self, entry: &Entry, revision: &str) -> Result<Arc<Blueprint>, String> {
        if let Some(compiled) = entry.compiled.borrow().get(revision) {
            return compiled.clone();
        }
        let compiled = self.compile_revision(entry, revision).map(Arc::new);
        let mut cache = entry.compiled.borrow_mut();
        cache.insert(revision.to_owned(), compiled.clone());
        compiled
    }

    fn compile_revision(&self, entry: &Entry, revision: &str) -> Result<Blueprint, String> {
        let today = &entry.composition;
        let compiled = if revision == entry.newest {
            self.compile(today)
        } else {
            let stored = self.revisions.get(revision);
            let stored = stored.filter(|stored| stored.spec.composition == today.name_any());
            let restored = revisions::restore(stored.ok_or("does not exist")?)?;
            let crd = self.crd_for(today);
            let crd = crd.as_ref().or(self.crds.get(&kind_of(today)));
            revisions::compile(&restored, today, crd, &self.packages, &self.site)
        };
        compiled.map_err(|faults| {
            let first = faults.first().map(Fault::to_string).unwrap_or_default();
            format!("does not compile ({first})")
        })
    }

    /// Returns the CRD that a Composition with no schema binds to, as its owner would leave it.
    fn crd_for(&self, composition: &Composition) -> Option<Crd> {
        if composition.spec.claim.has_schema() {
            return None;
        }
        let kind = kind_of(composition);
        let stored = self.crds.get(&kind);
        if let Some(owner) = self.serving(&kind).first()
            && owner.composition.spec.claim.has_schema()
            && let Ok(blueprint) = self.blueprint(owner, &owner.newest)
        {
            return Some(blueprint.crd(stored));
        }
        stored.cloned()
    }
}
