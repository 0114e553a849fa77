//! Parses a Composition's expressions, and collects every fault instead of stopping at the first.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::declarations::{Declarations, Scope};
use crate::api::JsonMap;
use crate::base::fault::{Fault, FieldPath, Problem, Span};
use crate::blueprint::model::{Dependencies, Fields, Parsed, SettingsLayer, Tree};
use crate::engine::{misspelt_settings, settings};
use crate::expr::{Analysis, Cel, JsonPath, Mention, Read, Shape, Step, Template};

/// Parses the expressions of one Composition. Each method records the faults that it finds, and
/// returns a placeholder for what did not parse.
pub struct Parser<'c> {
    /// The names that expressions may read.
    pub declarations: Declarations<'c>,
    /// The mistakes found so far that stop the Composition from being used.
    pub faults: Vec<Fault>,
    /// The likely mistakes found so far that do not stop it.
    pub warnings: Vec<Fault>,
    pub deferred: DeferredChecks,
    /// An expression so far reads `ns`.
    pub reads_namespace: bool,
}

/// The parts of expressions that can be checked only when the shape of every local is known.
#[derive(Default)]
pub struct DeferredChecks {
    pub field_accesses: Vec<FieldAccess>,
    /// Each pair of values that an expression tests for equality.
    pub comparisons: Vec<(FieldPath, [Shape; 2])>,
    /// The result of each CEL field, which must be a boolean.
    pub conditions: Vec<(FieldPath, Shape)>,
}

/// A place where an expression reads the field `name` of a value, such as a local or a loop's item.
pub struct FieldAccess {
    /// The value whose field is read.
    pub parent: Shape,
    pub name: String,
    /// Where the name is in the expression's text.
    pub span: Option<Span>,
    /// Where the expression is in the Composition.
    pub path: Arc<FieldPath>,
    /// The shape of `item` in that expression.
    pub item: Shape,
}

impl<'c> Parser<'c> {
    /// Makes a parser that has found nothing yet.
    pub fn new(declarations: Declarations<'c>) -> Self {
        Self {
            declarations,
            faults: Vec::new(),
            warnings: Vec::new(),
            deferred: DeferredChecks::default(),
            reads_namespace: false,
        }
    }

    /// Returns the value in `result`, or records its problem as a fault at `path`.
    pub fn report<T>(&mut self, result: Result<T, Problem>, path: &FieldPath) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(problem) => {
                self.faults.push(problem.at(path));
                None
            }
        }
    }

    /// Parses each string in `value` as a template.
    pub fn tree(&mut self, value: &Value, path: &FieldPath, scope: Scope) -> Tree {
        self.parse_strings(value, path, &mut |parser, text, path| {
            parser.template(text, path, scope)
        })
    }

    /// Parses each value of `map` with [`Self::tree`].
    pub fn fields(&mut self, map: &JsonMap, path: &FieldPath, scope: Scope) -> Fields {
        map.iter()
            .map(|(key, value)| (key.clone(), self.tree(value, &path.key(key), scope)))
            .collect()
    }

    /// Parses each string in `value` as a JSONPath query if it starts with `$`, and otherwise as a
    /// template. Only `status` is written like this.
    pub fn tree_with_queries(&mut self, value: &Value, path: &FieldPath) -> Tree {
        self.parse_strings(value, path, &mut |parser, text, path| {
            if text.starts_with('$') {
                parser.query(text, path)
            } else {
                parser.template(text, path, Scope::Published)
            }
        })
    }

    /// Parses a Jinja template. Text with no template syntax becomes a constant.
    pub fn template(&mut self, text: &str, path: &FieldPath, scope: Scope) -> Tree {
        let template = match Template::compile(text) {
            Ok(template) => template,
            Err(problem) => {
                // A template that does not compile may still parse, and have other faults too.
                let located = match Template::analyze_invalid(text) {
                    Some(analysis) => self.analysis_problems(&analysis, path, scope),
                    None => Vec::new(),
                };
                self.report_once(located, vec![problem], path);
                return Tree::Faulty;
            }
        };
        let dependencies = self.resolve(template.reads(), template.analysis(), path, scope);
        if template.is_literal() {
            return Tree::Constant(text.into());
        }
        Tree::Template(Parsed {
            expression: template,
            path: path.clone(),
            dependencies,
        })
    }

    /// Parses a field that holds a CEL expression or a boolean. Returns `None` if it does not
    /// parse.
    pub fn condition(
        &mut self,
        field: &Value,
        path: &FieldPath,
        scope: Scope,
    ) -> Option<Parsed<Cel>> {
        let condition = self.report(Cel::from_field(field), path)?;
        let dependencies = self.resolve(condition.reads(), condition.analysis(), path, scope);
        let result = condition.analysis().result.clone();
        self.deferred.conditions.push((path.clone(), result));
        Some(Parsed {
            expression: condition,
            path: path.clone(),
            dependencies,
        })
    }

    /// Parses one layer of the engine's settings, and has the engine check what is constant in it.
    pub fn settings(&mut self, map: &JsonMap, path: FieldPath) -> SettingsLayer {
        for field in map.keys() {
            self.report(refuse_templated_key(field), &path.key(field));
            self.report(settings::refuse_managed(field), &path.key(field));
        }
        self.warnings.extend(misspelt_settings(map, &path));
        let fields = Tree::Map(self.fields(map, &path, Scope::Stage));
        let mut faults = settings::env_faults(map, &path);
        if let Some(Value::Object(constants)) = fields.constant_part() {
            faults.extend(settings::faults(&constants, &path));
        }
        faults.sort();
        faults.dedup();
        self.faults.extend(faults);
        SettingsLayer { path, fields }
    }

    fn query(&mut self, text: &str, path: &FieldPath) -> Tree {
        let Some(query) = self.report(JsonPath::compile(text), path) else {
            return Tree::Faulty;
        };
        let dependencies = self.resolve(query.reads(), query.analysis(), path, Scope::Published);
        Tree::Query(Parsed {
            expression: query,
            path: path.clone(),
            dependencies,
        })
    }

    /// Converts `value` to a tree, calling `parse_string` for each string in it.
    fn parse_strings(
        &mut self,
        value: &Value,
        path: &FieldPath,
        parse_string: &mut impl FnMut(&mut Self, &str, &FieldPath) -> Tree,
    ) -> Tree {
        match value {
            Value::String(text) => parse_string(self, text, path),
            Value::Array(items) => Tree::List(
                items
                    .iter()
                    .enumerate()
                    .map(|(index, item)| self.parse_strings(item, &path.index(index), parse_string))
                    .collect(),
            ),
            Value::Object(map) => {
                let mut fields = Fields::new();
                for (key, item) in map {
                    let path = path.key(key);
                    self.report(refuse_templated_key(key), &path);
                    fields.insert(key.clone(), self.parse_strings(item, &path, parse_string));
                }
                Tree::Map(fields)
            }
            other => Tree::Constant(other.clone()),
        }
    }

    /// Checks the names in one compiled expression, and returns what it depends on.
    fn resolve(
        &mut self,
        reads: &[Read],
        analysis: &Analysis,
        path: &FieldPath,
        scope: Scope,
    ) -> Dependencies {
        let mut dependencies = Dependencies::default();
        let mut unlocated = Vec::new();
        for read in reads {
            self.reads_namespace |= read.root == "ns";
            if let Err(problem) = self.declarations.resolve(read, scope, &mut dependencies) {
                unlocated.push(problem);
            }
        }
        let located = self.analysis_problems(analysis, path, scope);
        self.report_once(located, unlocated, path);
        for pair in &analysis.comparisons {
            self.deferred.comparisons.push((path.clone(), pair.clone()));
        }
        if dependencies.named_secret.is_none() {
            dependencies.named_secret = self.secret_named_after_wildcard(analysis, scope);
        }
        dependencies
    }

    /// Returns a secret that the expression names after a wildcard or inside a loop, as in
    /// `$.stages.a.each[*].outputs.password`. Its reads stop short of such a name.
    fn secret_named_after_wildcard(&self, analysis: &Analysis, scope: Scope) -> Option<String> {
        analysis.mentions.iter().find_map(|mention| {
            let mut read = mention.of.as_ref()?.as_looped_read()?;
            read.steps.push(Step::Key(mention.name.clone()));
            let mut found = Dependencies::default();
            self.declarations.resolve(&read, scope, &mut found).ok()?;
            found.named_secret
        })
    }

    /// Records the problems of one expression. If a problem was found both with its location in
    /// the text and without, only the located one is recorded.
    fn report_once(
        &mut self,
        located: Vec<Problem>,
        mut unlocated: Vec<Problem>,
        path: &FieldPath,
    ) {
        let causes: BTreeSet<_> = located.iter().map(|problem| &problem.cause).collect();
        unlocated.retain(|problem| !causes.contains(&problem.cause));
        for problem in unlocated.into_iter().chain(located) {
            self.faults.push(problem.at(path));
        }
    }

    /// Returns the undeclared names and other problems in an expression, with their locations in
    /// its text. Defers the check of every other field that it reads.
    fn analysis_problems(
        &mut self,
        analysis: &Analysis,
        path: &FieldPath,
        scope: Scope,
    ) -> Vec<Problem> {
        let item = match &self.declarations.for_each {
            Some(names) => names.item_shape.clone(),
            None => Shape::Unknown,
        };
        let path = Arc::new(path.clone());
        let mut problems = Vec::new();
        for mention in &analysis.mentions {
            if let Some(problem) = self.undeclared(mention, scope) {
                problems.push(problem.within(mention.span));
            } else if let Some(parent) = &mention.of {
                self.deferred.field_accesses.push(FieldAccess {
                    parent: parent.clone(),
                    name: mention.name.clone(),
                    span: mention.span,
                    path: Arc::clone(&path),
                    item: item.clone(),
                });
            }
        }
        problems.extend(analysis.problems.iter().cloned());
        problems
    }

    /// Returns the problem with the mentioned name, if that name itself is not declared. A problem
    /// earlier in the same path belongs to an earlier mention.
    fn undeclared(&self, mention: &Mention, scope: Scope) -> Option<Problem> {
        let name = &mention.name;
        let problem_with = |read: &Read| {
            self.declarations
                .resolve(read, scope, &mut Dependencies::default())
                .err()
        };
        let Some(parent) = &mention.of else {
            let root = Read {
                root: name.clone(),
                steps: Vec::new(),
            };
            return problem_with(&root)
                .filter(|problem| problem.cause.contains(&format!("`{name}`")));
        };
        let mut read = parent.as_read()?;
        let problem_with_parent = problem_with(&read);
        read.steps.push(Step::Key(name.clone()));
        problem_with(&read).filter(|problem| Some(problem) != problem_with_parent.as_ref())
    }
}

/// Fails if a map's key looks like a template. Only values are rendered.
fn refuse_templated_key(key: &str) -> Result<(), Problem> {
    if key.contains("{{") || key.contains("{%") {
        return Err(Problem::new(
            "a key is never rendered",
            "build the whole map in one template, such as `\"{{ {claim.metadata.name: 1} }}\"`",
        ));
    }
    Ok(())
}
