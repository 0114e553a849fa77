//! Selects a claim's Composition and its pinned revision, from the claim and its Namespace alone.

use kube::ResourceExt;

use super::builtins::builtin_names;
use super::subject::Subject;
use crate::api::{ClaimApi, Composition, DeletionPolicy, JsonMap};
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::blueprint::{Blueprint, parse_policy};
use crate::expr::{Cel, ClaimBudget, Names, Template};
use crate::schema::{ClaimSchema, Renames};

/// A Composition's `match` rule.
///
/// It is compiled separately from the `Blueprint`, so that it works even if the Composition has
/// faults. Otherwise its claims would go to another Composition, and stay there for good.
pub struct Matcher {
    /// The Composition's name.
    pub composition: String,
    /// It is `None` if the Composition has no `match`.
    rule: Option<Result<Cel, Problem>>,
    is_being_deleted: bool,
    /// The fields that its schema renames. Every `match` of the kind sees them in each spelling.
    renames: Option<Renames>,
}

/// Why no Composition can be chosen.
#[derive(Debug, PartialEq)]
pub enum Mismatch {
    /// No Composition matches the claim.
    NoneMatches,
    /// These Compositions match it equally well.
    Tie(Vec<String>),
    /// The `match` of this Composition could not be evaluated.
    Failed { composition: String, fault: Fault },
}

impl Mismatch {
    /// Returns the explanation to show to the claim's author.
    pub fn problem(&self) -> Problem {
        match self {
            Self::NoneMatches => Problem::new(
                "no Composition's `match` chooses this claim",
                "correct the claim, or ask the platform team for a Composition that does",
            ),
            Self::Tie(names) => Problem::new(
                format!("the Compositions {} match it equally", names.join(" and ")),
                "the platform team must give them a `match` that only one meets",
            ),
            Self::Failed { composition, fault } => Problem::new(
                format!(
                    "the `match` of the Composition {composition} cannot be decided: {}",
                    fault.problem.cause
                ),
                &fault.problem.remedy,
            ),
        }
    }
}

impl Matcher {
    /// Compiles a Composition's `match`. A rule that is invalid fails when it is evaluated.
    pub fn of(composition: &Composition) -> Self {
        Self {
            composition: composition.name_any(),
            rule: composition.spec.r#match.as_ref().map(Cel::from_field),
            is_being_deleted: composition.metadata.deletion_timestamp.is_some(),
            renames: Renames::of(&composition.spec.claim),
        }
    }

    /// Returns whether the Composition has a `match`. Without one, it matches every claim.
    pub fn has_rule(&self) -> bool {
        self.rule.is_some()
    }

    fn matches(&self, names: &JsonMap) -> Result<bool, Mismatch> {
        let decided = match &self.rule {
            None => Ok(true),
            Some(Ok(rule)) => rule.decide(names),
            Some(Err(problem)) => Err(problem.clone()),
        };
        decided.map_err(|problem| Mismatch::Failed {
            composition: self.composition.clone(),
            fault: problem.at(&FieldPath::dotted("spec.match")),
        })
    }
}

/// Returns the name of the Composition that the claim should use.
///
/// A Composition whose `match` is true wins over one that has no `match`. Among equals, one that is
/// not being deleted wins. A `match` that cannot be evaluated is an error, and never counts as
/// false.
pub fn matching_composition<'m>(
    matchers: impl IntoIterator<Item = &'m Matcher>,
    subject: &Subject,
) -> Result<&'m str, Mismatch> {
    let matchers: Vec<_> = matchers.into_iter().collect();
    let mut names = if matchers.iter().any(|matcher| matcher.has_rule()) {
        names_for_cel(None, subject)
    } else {
        JsonMap::new()
    };
    if let Some(renames) = matchers.iter().find_map(|it| it.renames.as_ref())
        && let Some(spec) = names.get_mut("claim").and_then(|it| it.get_mut("spec"))
    {
        renames.add_every_spelling(spec);
    }
    let mut matching = Vec::new();
    for matcher in matchers {
        if matcher.matches(&names)? {
            matching.push(matcher);
        }
    }
    let rank = |matcher: &&Matcher| (matcher.has_rule(), !matcher.is_being_deleted);
    let best = matching.iter().map(rank).max();
    matching.retain(|matcher| Some(rank(matcher)) == best);
    match matching[..] {
        [] => Err(Mismatch::NoneMatches),
        [only] => Ok(&only.composition),
        _ => Err(Mismatch::Tie(
            matching
                .iter()
                .map(|matcher| matcher.composition.clone())
                .collect(),
        )),
    }
}

/// Returns the revision of the first pin that matches the claim, if any does. A pin that cannot be
/// evaluated is an error, and never counts as not matching.
pub fn pinned_revision<'b>(
    blueprint: &'b Blueprint,
    subject: &Subject,
) -> Result<Option<&'b str>, Fault> {
    let pins = &blueprint.rollout.pins;
    if pins.is_empty() {
        return Ok(None);
    }
    let _budget = ClaimBudget::open();
    if let Some(fault) = blueprint.schema.unreadable_fields(subject.claim).pop() {
        return Err(fault);
    }
    let names = names_for_cel(Some(&blueprint.schema), subject);
    for pin in pins {
        let matches = pin.when.expression.decide(&names);
        if matches.map_err(|problem| problem.at(&pin.when.path))? {
            return Ok(Some(&pin.revision));
        }
    }
    Ok(None)
}

/// Renders the `deletionPolicy` template of a Composition that has not been compiled. Returns
/// `None` if the template fails, or reads anything other than the built-in names.
pub fn policy_without_compiling(
    source: &str,
    api: &ClaimApi,
    subject: &Subject,
) -> Option<DeletionPolicy> {
    let template = Template::compile(source).ok()?;
    let mut names = Names::default();
    for (name, mut value) in builtin_names(None, subject) {
        if name == "claim"
            && let Some(renames) = Renames::of(api)
        {
            renames.add_every_spelling(&mut value["spec"]);
        }
        names.set(name, value);
    }
    let is_known = template
        .reads()
        .iter()
        .all(|read| names.json().contains_key(&read.root));
    let rendered = template.render(&names).ok().filter(|_| is_known)?;
    parse_policy(rendered.as_ref()).ok()
}

/// Returns the built-in names in the form that CEL takes.
fn names_for_cel(schema: Option<&ClaimSchema>, subject: &Subject) -> JsonMap {
    builtin_names(schema, subject)
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}
