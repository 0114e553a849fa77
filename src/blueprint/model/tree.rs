//! A value from a Composition with its expressions parsed, and what those expressions depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::Value;

use crate::base::fault::FieldPath;
use crate::expr::{JsonPath, Read, Shape, Step, Template};

/// A YAML value in which each string has been parsed separately. The structure is fixed before any
/// claim is seen, so a claim's text can never add a key or an item.
pub enum Tree {
    /// A scalar that is the same for every claim.
    Constant(Value),
    /// A string that holds a Jinja template.
    Template(Parsed<Template>),
    /// A string that holds a JSONPath query. Only `status` can have one.
    Query(Parsed<JsonPath>),
    List(Vec<Tree>),
    Map(Fields),
    /// An expression that did not parse. It lets the rest of the Composition be checked, and never
    /// occurs in a `Blueprint`.
    Faulty,
}

/// The entries of a map in a [`Tree`].
pub type Fields = BTreeMap<String, Tree>;

/// A parsed expression in any of the three languages.
pub struct Parsed<E> {
    pub expression: E,
    /// Where it is in the Composition.
    pub path: FieldPath,
    /// What it reads.
    pub dependencies: Dependencies,
}

/// The path of one expression, and what that expression reads.
pub type FieldDependencies<'t> = (&'t FieldPath, &'t Dependencies);

/// What an expression reads directly. Where a field holds a name, it is one example, for messages.
#[derive(Clone, Debug, Default)]
pub struct Dependencies {
    /// The locals, reads and stages that must be evaluated before it.
    pub nodes: BTreeSet<Node>,
    /// A sensitive output or a Secret that it reads by name.
    pub named_secret: Option<String>,
    /// A sensitive output or a Secret inside something that it reads whole, such as `reads`.
    pub enclosed_secret: Option<String>,
    /// A field that it reads in which a claim's author can write any text.
    pub free_text: Option<String>,
    /// The locals that it reads by name, as opposed to reading all of `locals`.
    pub named_locals: BTreeSet<Node>,
    /// Whether it reads the `item` of a `forEach`. The fields above then include what the items
    /// depend on.
    pub item: bool,
    /// Whether it reads the `key` of a `forEach`. The fields above then include what the keys
    /// depend on.
    pub key: bool,
}

/// A node of a Composition's dependency graph, by its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Node {
    Local(String),
    Read(String),
    Stage(String),
}

impl Tree {
    /// Returns the tree as JSON, with the text of each template.
    pub fn source(&self) -> Value {
        match self {
            Self::Constant(value) => value.clone(),
            Self::Template(parsed) => parsed.expression.source().into(),
            Self::List(items) => items.iter().map(Self::source).collect(),
            Self::Map(fields) => fields
                .iter()
                .map(|(key, it)| (key.clone(), it.source()))
                .collect(),
            Self::Query(_) | Self::Faulty => Value::Null,
        }
    }

    /// Returns the path and the dependencies of each expression in the tree.
    pub fn dependencies(&self) -> Vec<FieldDependencies<'_>> {
        match self {
            Self::Constant(_) | Self::Faulty => Vec::new(),
            Self::Template(parsed) => vec![parsed.field_dependencies()],
            Self::Query(parsed) => vec![parsed.field_dependencies()],
            Self::List(items) => items.iter().flat_map(Self::dependencies).collect(),
            Self::Map(fields) => fields.values().flat_map(Self::dependencies).collect(),
        }
    }

    /// Returns the paths that the templates in the tree read.
    pub fn reads(&self) -> Vec<&Read> {
        match self {
            Self::Constant(_) | Self::Query(_) | Self::Faulty => Vec::new(),
            Self::Template(parsed) => parsed.expression.reads().iter().collect(),
            Self::List(items) => items.iter().flat_map(Self::reads).collect(),
            Self::Map(fields) => fields.values().flat_map(Self::reads).collect(),
        }
    }

    /// Returns the tree's nested maps and their keys, with null in place of every other value.
    pub fn outline(&self) -> Value {
        match self {
            Self::Map(fields) => fields
                .iter()
                .map(|(key, tree)| (key.clone(), tree.outline()))
                .collect(),
            _ => Value::Null,
        }
    }

    /// Returns the part of the value that is the same for every claim. A map loses its other
    /// entries. An expression gives `None`, and so does a list in which any item does.
    pub fn constant_part(&self) -> Option<Value> {
        match self {
            Self::Constant(value) => Some(value.clone()),
            Self::Template(_) | Self::Query(_) | Self::Faulty => None,
            Self::List(items) => items.iter().map(Self::constant_part).collect(),
            Self::Map(fields) => Some(Value::Object(
                fields
                    .iter()
                    .filter_map(|(key, tree)| Some((key.clone(), tree.constant_part()?)))
                    .collect(),
            )),
        }
    }

    /// Returns what is known about the type of the value without a claim.
    pub fn shape(&self) -> Shape {
        match self {
            Self::Constant(value) => Shape::of(value),
            Self::Template(parsed) => parsed.expression.analysis().result.clone(),
            Self::List(items) => Shape::Tuple(items.iter().map(Self::shape).collect()),
            Self::Map(fields) => Self::shape_of_fields(fields),
            Self::Query(_) | Self::Faulty => Shape::Unknown,
        }
    }

    /// Returns the shape of a map with these entries.
    pub fn shape_of_fields(fields: &Fields) -> Shape {
        Shape::object(fields.iter().map(|(name, tree)| (name, tree.shape())))
    }

    /// Returns the shape of a list's items or a map's values, which is that of `item` in `forEach`.
    pub fn item_shape(&self) -> Shape {
        self.shape().field(Step::Any)
    }
}

impl<E> Parsed<E> {
    /// Returns the expression's path together with its dependencies.
    pub fn field_dependencies(&self) -> FieldDependencies<'_> {
        (&self.path, &self.dependencies)
    }
}

impl Dependencies {
    /// Returns the combined dependencies of every expression in the tree.
    pub fn of_tree(tree: &Tree) -> Self {
        let mut all = Self::default();
        for (_, dependencies) in tree.dependencies() {
            all.include(dependencies);
        }
        all
    }

    /// Adds the dependencies of another expression, apart from its `item` and `key` flags.
    pub fn include(&mut self, other: &Self) {
        self.nodes.extend(other.nodes.iter().cloned());
        self.named_locals.extend(other.named_locals.iter().cloned());
        for (own, theirs) in [
            (&mut self.named_secret, &other.named_secret),
            (&mut self.enclosed_secret, &other.enclosed_secret),
            (&mut self.free_text, &other.free_text),
        ] {
            if own.is_none() {
                own.clone_from(theirs);
            }
        }
    }

    /// Records that the expression reads the secret `source`, by name or inside something else.
    pub fn add_secret(&mut self, source: String, is_named: bool) {
        if is_named {
            self.named_secret.get_or_insert(source);
        } else {
            self.enclosed_secret.get_or_insert(source);
        }
    }

    /// Returns whether the expression can differ from one `forEach` key to the next.
    pub fn reads_item_or_key(&self) -> bool {
        self.item || self.key
    }
}

impl fmt::Display for Node {
    /// Writes the node as a template would name it, such as `stages.db`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(name) => write!(f, "locals.{name}"),
            Self::Read(name) => write!(f, "reads.{name}"),
            Self::Stage(name) => write!(f, "stages.{name}"),
        }
    }
}
