//! Resolves each name that an expression reads against what the Composition declares.

use std::collections::BTreeMap;

use super::code::CodeByStage;
use crate::api::{self, CompositionSpec, JsonMap, Module};
use crate::base::fault::Problem;
use crate::blueprint::model::{Dependencies, Node, Readable};
use crate::expr::{Read, Shape, Step};
use crate::schema::{Choice, ClaimSchema};

/// The fields of `plan` that `autoApprove` can read.
pub const PLAN_FIELDS: &[&str] = &[
    "add",
    "change",
    "destroy",
    "forget",
    "imports",
    "vanished",
    "resources",
    "changes",
    "cause",
];
/// The fields of an object's `metadata` that expressions can read.
pub const METADATA_FIELDS: &[&str] = &["name", "namespace", "labels", "annotations"];

/// The kind of field that an expression is in, which decides the names that it can read.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// `match` or a pin. It is evaluated before a revision is chosen, and sees only `claim` and
    /// `ns`.
    Selection,
    /// A local, a read, `forEach` or `runnerNamespace`. It must name each local, read and stage
    /// that it uses, so that it can be put in order among them.
    Claim,
    /// A field of a stage. It also sees `stage`.
    Stage,
    /// `autoApprove`. It also sees `stage` and `plan`.
    Approval,
    /// `status` or `connectionSecret`. It is evaluated last, so it may read all of `stages`.
    Published,
}

/// Everything that a Composition declares for its expressions to read.
pub struct Declarations<'c> {
    /// The claim's schema. It is `None` if the schema has faults of its own, and any field of
    /// `claim.spec` is then accepted.
    pub schema: Option<&'c ClaimSchema>,
    pub is_cluster_scoped: bool,
    pub locals: &'c JsonMap,
    pub reads: &'c BTreeMap<String, api::Read>,
    pub stages: BTreeMap<&'c str, DeclaredStage<'c>>,
    /// It is set only while a stage that has `forEach` is being parsed.
    pub for_each: Option<ForEachNames>,
}

/// What decides the names under `stages.NAME`.
#[derive(Clone, Copy)]
pub struct DeclaredStage<'c> {
    /// The stage's module. It is `None` if that was not found, and any output is then accepted.
    pub module: Option<&'c Module>,
    pub has_for_each: bool,
}

/// What `item` and `key` stand for in a stage that has `forEach`.
pub struct ForEachNames {
    /// The dependencies that an expression gains by reading `item`.
    pub item: Dependencies,
    /// The dependencies that an expression gains by reading `key`.
    pub key: Dependencies,
    /// What is known about the type of `item`.
    pub item_shape: Shape,
    /// The field of the claim that holds the items, if they are used unchanged.
    pub claim_field: Option<Read>,
}

impl<'c> Declarations<'c> {
    /// Collects the declarations of a Composition.
    pub fn of(
        spec: &'c CompositionSpec,
        schema: Option<&'c ClaimSchema>,
        code_by_stage: &'c CodeByStage,
    ) -> Self {
        let stages = spec.stages.iter().map(|stage| {
            let name = stage.name.as_str();
            let declared = DeclaredStage {
                module: code_by_stage.get(name).map(|code| &code.module),
                has_for_each: stage.for_each.is_some(),
            };
            (name, declared)
        });
        Self {
            schema,
            is_cluster_scoped: spec.claim.is_cluster_scoped(),
            locals: &spec.locals,
            reads: &spec.reads,
            stages: stages.collect(),
            for_each: None,
        }
    }

    /// Checks that the path `read` exists in this scope, and adds what it depends on to `found`.
    pub fn resolve(
        &self,
        read: &Read,
        scope: Scope,
        found: &mut Dependencies,
    ) -> Result<(), Problem> {
        self.check_root(&read.root, scope)?;
        let steps = read.steps.as_slice();
        let path = read.to_string();
        let namespaces = ["claim.metadata.namespace", "original.namespace"];
        if self.is_cluster_scoped && (read.root == "ns" || namespaces.contains(&path.as_str())) {
            return Err(Problem::new(
                format!("a cluster-scoped claim has no namespace, so there is no `{path}`"),
                "read a label or a field of the claim instead",
            ));
        }
        match read.root.as_str() {
            "claim" => {
                if self.resolve_claim(steps)? == Choice::FreeText {
                    found.free_text.get_or_insert_with(|| read.to_string());
                }
            }
            "ns" => check_field("ns", steps, &["name", "labels", "annotations"])?,
            "original" => check_field("original", steps, &["name", "namespace"])?,
            "stage" => check_field("stage", steps, &["name", "id"])?,
            "plan" => check_field("plan", steps, PLAN_FIELDS)?,
            "locals" => self.resolve_locals(steps, scope, found)?,
            "reads" => self.resolve_reads(steps, scope, found)?,
            "stages" => self.resolve_stages(steps, scope, found)?,
            "item" => self.resolve_item(steps, found),
            "key" => {
                found.key = true;
                if let Some(names) = &self.for_each {
                    found.include(&names.key);
                }
            }
            // The only other root is `id`, which is a string.
            _ => check_field("id", steps, &[])?,
        }
        Ok(())
    }

    /// Fails if an expression in this scope cannot read the top-level name `root`.
    fn check_root(&self, root: &str, scope: Scope) -> Result<(), Problem> {
        let mut roots = vec!["claim", "ns", "id", "original", "locals", "reads", "stages"];
        if self.for_each.is_some() {
            roots.extend(["item", "key"]);
        }
        match scope {
            Scope::Selection => roots = vec!["claim", "ns"],
            Scope::Stage => roots.push("stage"),
            Scope::Approval => roots.extend(["stage", "plan"]),
            Scope::Claim | Scope::Published => {}
        }
        if roots.contains(&root) {
            return Ok(());
        }
        let cause = format!("there is no name `{root}` here");
        if matches!(root, "item" | "key") {
            let remedy = "use it only in the fields of a stage that has `forEach`";
            return Err(Problem::new(cause, remedy));
        }
        Err(Problem::unknown_name(cause, root, roots))
    }

    /// Checks a path under `claim`, and returns whether the claim's author can write any text
    /// there.
    fn resolve_claim(&self, steps: &[Step]) -> Result<Choice, Problem> {
        let fields = ["apiVersion", "kind", "metadata", "spec"];
        Ok(match split_field("claim", steps, fields)? {
            Some(("spec", rest)) => match self.schema {
                Some(schema) => schema.field(rest)?,
                None => Choice::Closed,
            },
            Some(("metadata", rest)) => match split_field("claim.metadata", rest, METADATA_FIELDS)?
            {
                Some(("name" | "namespace", _)) => Choice::Closed,
                _ => Choice::FreeText,
            },
            Some(_) => Choice::Closed,
            None => Choice::FreeText,
        })
    }

    /// Resolves a path under `item`. It depends on all that the items depend on, unless it is a
    /// field of the claim that cannot hold free text, such as an enum.
    fn resolve_item(&self, steps: &[Step], found: &mut Dependencies) {
        found.item = true;
        let Some(names) = &self.for_each else {
            return;
        };
        let is_closed = names.claim_field.as_ref().is_some_and(|field| {
            let steps = [&field.steps[..], &[Step::Any], steps].concat();
            self.resolve_claim(&steps) == Ok(Choice::Closed)
        });
        if !is_closed {
            found.include(&names.item);
        }
    }

    fn resolve_locals(
        &self,
        steps: &[Step],
        scope: Scope,
        found: &mut Dependencies,
    ) -> Result<(), Problem> {
        match split_field("locals", steps, self.locals.keys())? {
            Some((name, _)) => {
                found.nodes.insert(Node::Local(name.to_owned()));
                found.named_locals.insert(Node::Local(name.to_owned()));
            }
            None if scope == Scope::Claim => return Err(must_be_named("local", "locals.NAME")),
            None => {
                let all = self.locals.keys().cloned().map(Node::Local);
                found.nodes.extend(all);
            }
        }
        Ok(())
    }

    fn resolve_reads(
        &self,
        steps: &[Step],
        scope: Scope,
        found: &mut Dependencies,
    ) -> Result<(), Problem> {
        let named = split_field("reads", steps, self.reads.keys())?;
        if named.is_none() && scope == Scope::Claim {
            return Err(must_be_named("read", "reads.NAME"));
        }
        let is_used = |name: &str| named.is_none_or(|(named, _)| named == name);
        for (name, read) in self.reads.iter().filter(|(name, _)| is_used(name)) {
            let node = Node::Read(name.clone());
            found.nodes.insert(node.clone());
            let Some(readable) = Readable::of(&read.api_version, &read.kind) else {
                continue;
            };
            if readable == Readable::Secret {
                found.add_secret(node.to_string(), named.is_some());
            }
            let field = split_field(&node.to_string(), steps_below(named), readable.fields())?;
            if let Some(("metadata", rest)) = field {
                check_field(&format!("{node}.metadata"), rest, METADATA_FIELDS)?;
            }
        }
        Ok(())
    }

    fn resolve_stages(
        &self,
        steps: &[Step],
        scope: Scope,
        found: &mut Dependencies,
    ) -> Result<(), Problem> {
        if let Some((name, rest)) = split_field("stages", steps, self.stages.keys())? {
            return self.resolve_stage(name, rest, found);
        }
        if scope != Scope::Published {
            return Err(must_be_named("stage", "stages.NAME.outputs.X"));
        }
        for name in self.stages.keys() {
            self.resolve_stage(name, &[], found)?;
        }
        Ok(())
    }

    /// Resolves a path under `stages.NAME`, which is `outputs.X`, or `each[KEY].outputs.X` if the
    /// stage has `forEach`.
    fn resolve_stage(
        &self,
        stage: &str,
        mut steps: &[Step],
        found: &mut Dependencies,
    ) -> Result<(), Problem> {
        found.nodes.insert(Node::Stage(stage.to_owned()));
        let Some(declared) = self.stages.get(stage) else {
            return Ok(());
        };
        let mut parent = format!("stages.{stage}");
        if declared.has_for_each {
            let each = split_field(&parent, steps, ["each"]).map_err(|problem| {
                let remedy = format!("it has `forEach`, so write `{parent}.each[KEY].outputs`");
                Problem::new(problem.cause, remedy)
            })?;
            // Skip the key, which can be anything.
            steps = steps_below(each).get(1..).unwrap_or_default();
            parent += ".each[…]";
        }
        let steps = steps_below(split_field(&parent, steps, ["outputs"])?);
        let Some(module) = declared.module else {
            return Ok(());
        };
        let outputs = format!("{parent}.outputs");
        let named = split_field(&outputs, steps, module.outputs.keys())?;
        let secret = module
            .outputs
            .iter()
            .find(|(name, output)| output.sensitive && named.is_none_or(|(read, _)| read == *name));
        if let Some((name, _)) = secret {
            found.add_secret(format!("{outputs}.{name}"), named.is_some());
        }
        Ok(())
    }
}

/// Returns the field of `parent` that the first step names, and the remaining steps. Returns `None`
/// if the path reads all of `parent` or chooses the field at run time. Fails if the field is not
/// among the `known` ones.
fn split_field<'s, S: AsRef<str>>(
    parent: &str,
    steps: &'s [Step],
    known: impl IntoIterator<Item = S> + Clone,
) -> Result<Option<(&'s str, &'s [Step])>, Problem> {
    let Some((Step::Key(name), rest)) = steps.split_first() else {
        return Ok(None);
    };
    if known
        .clone()
        .into_iter()
        .any(|field| field.as_ref() == name)
    {
        return Ok(Some((name, rest)));
    }
    let cause = format!("`{parent}` has no `{name}`");
    Err(Problem::unknown_name(cause, name, known))
}

/// Fails if the first step names a field of `parent` that is not among the `known` ones.
fn check_field(parent: &str, steps: &[Step], known: &[&str]) -> Result<(), Problem> {
    split_field(parent, steps, known)?;
    Ok(())
}

/// Returns the remaining steps from a result of [`split_field`].
fn steps_below<'s>(field: Option<(&'s str, &'s [Step])>) -> &'s [Step] {
    field.map_or(&[], |(_, rest)| rest)
}

/// Returns the problem with reading all of `locals`, `reads` or `stages` where order matters.
fn must_be_named(what: &str, example: &str) -> Problem {
    Problem::new(
        format!("it reads a {what} without naming it, so its order cannot be known"),
        format!("write `{example}`"),
    )
}
