//! Parses a Composition's expressions, and collects every fault rather than stopping at one.

use serde_json::Value;

use super::names::{Scope, Vocabulary};
use super::tree::{Fields, Parsed, Tree, Uses};
use crate::api::JsonMap;
use crate::expr::{Cel, JsonPath, Read, Template};
use crate::fault::{Fault, FieldPath, Problem};
use crate::tofu::settings;

pub struct Parser<'c> {
    pub vocabulary: Vocabulary<'c>,
    pub faults: Vec<Fault>,
}

/// One source of `Terraform.spec` fields.
pub struct Layer {
    pub path: FieldPath,
    pub fields: Tree,
}

impl Parser<'_> {
    pub fn keep<T>(&mut self, result: Result<T, Problem>, path: &FieldPath) -> Option<T> {
        result
            .map_err(|problem| self.faults.push(problem.at(path)))
            .ok()
    }

    pub fn tree(&mut self, value: &Value, path: &FieldPath, scope: Scope) -> Tree {
        self.walk(value, path, &mut |this, text, path| {
            this.template(text, path, scope)
        })
    }

    pub fn fields(&mut self, map: &JsonMap, path: &FieldPath, scope: Scope) -> Fields {
        (map.iter())
            .map(|(key, value)| (key.clone(), self.tree(value, &path.key(key), scope)))
            .collect()
    }

    pub fn status(&mut self, value: &Value, path: &FieldPath) -> Tree {
        self.walk(value, path, &mut |this, text, path| {
            if !text.starts_with('$') {
                return this.template(text, path, Scope::Result);
            }
            this.parsed(
                JsonPath::compile(text),
                JsonPath::reads,
                path,
                Scope::Result,
            )
            .map_or(Tree::Faulty, Tree::Query)
        })
    }

    pub fn template(&mut self, text: &str, path: &FieldPath, scope: Scope) -> Tree {
        match self.parsed(Template::compile(text), Template::reads, path, scope) {
            Some(parsed) if parsed.expression.is_literal() => Tree::Constant(text.into()),
            Some(parsed) => Tree::Template(parsed),
            None => Tree::Faulty,
        }
    }

    pub fn cel(&mut self, field: &Value, path: &FieldPath, scope: Scope) -> Option<Parsed<Cel>> {
        self.parsed(Cel::from_field(field), Cel::reads, path, scope)
    }

    pub fn layer(&mut self, map: &JsonMap, path: FieldPath) -> Layer {
        for field in map.keys() {
            self.keep(refuse_templated_key(field), &path.key(field));
            self.keep(settings::refuse_managed(field), &path.key(field));
        }
        let fields = Tree::Map(self.fields(map, &path, Scope::Stage));
        if let Some(Value::Object(constants)) = fields.constant_part() {
            self.faults.extend(settings::faults(&constants, &path));
        }
        Layer { path, fields }
    }

    fn walk(
        &mut self,
        value: &Value,
        path: &FieldPath,
        leaf: &mut impl FnMut(&mut Self, &str, &FieldPath) -> Tree,
    ) -> Tree {
        match value {
            Value::String(text) => leaf(self, text, path),
            Value::Array(items) => Tree::List(
                (items.iter().enumerate())
                    .map(|(index, item)| self.walk(item, &path.index(index), leaf))
                    .collect(),
            ),
            Value::Object(map) => Tree::Map(
                (map.iter())
                    .map(|(key, item)| {
                        let path = path.key(key);
                        self.keep(refuse_templated_key(key), &path);
                        (key.clone(), self.walk(item, &path, leaf))
                    })
                    .collect(),
            ),
            other => Tree::Constant(other.clone()),
        }
    }

    fn parsed<E>(
        &mut self,
        compiled: Result<E, Problem>,
        reads: impl Fn(&E) -> &[Read],
        path: &FieldPath,
        scope: Scope,
    ) -> Option<Parsed<E>> {
        let expression = self.keep(compiled, path)?;
        let mut uses = Uses::default();
        for read in reads(&expression) {
            let resolved = self.vocabulary.resolve(read, scope, &mut uses);
            self.keep(resolved, path);
        }
        Some(Parsed {
            expression,
            path: path.clone(),
            uses,
        })
    }
}

fn refuse_templated_key(key: &str) -> Result<(), Problem> {
    match key.contains("{{") || key.contains("{%") {
        true => Err(Problem::new(
            "a key is never rendered",
            "build the whole map in one template, such as `\"{{ {claim.metadata.name: 1} }}\"`",
        )),
        false => Ok(()),
    }
}
