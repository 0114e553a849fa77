//! What other modules ask about the renamed fields of a claim kind.

use kube::core::DynamicObject;
use serde_json::{Value, json};

use super::apiextensions::CustomResourceDefinition;
use super::claim::ClaimSchema;
use super::props::{self, Child, Schema};
use super::renames::{self, Renames};
use super::{crd, field, spec};
use crate::api::ClaimApi;
use crate::base::fault::Fault;
use crate::expr::Read;

impl Renames {
    /// Returns the renamed fields of a Composition's claim API, even if that has other faults.
    pub fn of(api: &ClaimApi) -> Option<Self> {
        spec::renames_of(api)
    }

    /// Returns the renamed fields that a claim kind's CRD records.
    pub fn in_crd(crd: &CustomResourceDefinition) -> Option<Self> {
        let served = crd::stored_spec_schema(crd).filter(|it| renames::has_renames(it))?;
        Self::new(renames::full_form(served))
    }
}

impl ClaimSchema {
    /// Returns the renamed fields, if there are any.
    pub fn renames(&self) -> Option<&Renames> {
        self.spec.renames.as_ref()
    }

    /// Returns a fault for each renamed field of a stored `claim` that has no one value under this
    /// schema. Such a claim must stall, because its templates would otherwise see a default.
    pub fn unreadable_fields(&self, claim: &DynamicObject) -> Vec<Fault> {
        let read = |_| self.read(claim.data.get("spec")).1.faults;
        self.renames().map(read).unwrap_or_default()
    }

    /// Returns whether `claim` sets a field in a spelling that the `later` API has and this schema
    /// lacks. Templates would see the field's default until that API is served.
    pub fn misses_a_spelling(&self, claim: &DynamicObject, later: &ClaimApi) -> bool {
        let (Some(renames), Some(spec)) = (Renames::of(later), claim.data.get("spec")) else {
            return false;
        };
        let uses = renames.read(&mut spec.clone()).uses;
        (uses.iter()).any(|it| !field::declares(self.spec.full(), &it.path))
    }

    /// Returns the path and the current name of each old spelling that `claim` relies on. One that
    /// holds only the default is left out, since the claim means the same without it.
    pub fn old_spellings(&self, claim: &DynamicObject) -> Vec<(String, String)> {
        let read = |_| self.read(claim.data.get("spec")).1.uses;
        let uses = self.renames().map(read).unwrap_or_default().into_iter();
        let old = uses.filter(|it| !it.is_default).filter_map(|it| {
            let (root, steps) = ("spec".to_owned(), it.path);
            Some((Read { root, steps }.to_string(), it.renamed_to?))
        });
        old.collect()
    }

    /// Returns the schema of `spec` for a reference page. It has the current spellings, with their
    /// defaults and their rules as written, and lists the others in `x-claimform-renamed-from`.
    pub fn documented_spec(&self) -> Value {
        let mut documented = json!(self.spec.schema);
        list_old_names(&mut documented, self.spec.full());
        documented
    }
}

fn list_old_names(documented: &mut Value, full: &Schema) {
    let groups = renames::groups(full);
    for (child, below) in props::children(full) {
        let field = match child {
            Child::Property(name) => {
                (documented.get_mut("properties")).and_then(|it| it.get_mut(name))
            }
            Child::Items => documented.get_mut("items"),
            Child::Values => documented.get_mut("additionalProperties"),
        };
        let Some(field) = field else { continue };
        list_old_names(field, below);
        if let (Child::Property(name), Some(keywords)) = (child, field.as_object_mut())
            && let Some(group) = groups.iter().find(|group| group.current.name == name)
        {
            let names = group.names().skip(1).collect();
            keywords.insert("x-claimform-renamed-from".to_owned(), names);
        }
    }
}
