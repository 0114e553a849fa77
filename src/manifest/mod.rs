//! YAML and JSON files, read as kubectl reads them, into objects that remember their place.

mod files;
mod place;
mod problems;
mod scalar;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::fault::{Fault, FieldPath, Problem};
use files::Source;
use place::{Excerpt, Position};

/// One YAML document, or one item of a `List`.
#[derive(Clone, Debug)]
pub struct Document {
    pub value: Value,
    source: Arc<Source>,
    excerpt: Excerpt,
    /// The way from the YAML document's root to `value`; empty outside a `List`.
    root: FieldPath,
}

impl Document {
    /// Gives `file:line:column: field.path: cause; remedy`. A field that the document lacks is
    /// placed at its nearest ancestor.
    pub fn describe(&self, fault: &Fault) -> String {
        format!("{}: {fault}", self.place_of(&fault.path))
    }

    /// Gives `file:line:column`.
    pub fn place_of(&self, path: &FieldPath) -> String {
        format!("{}:{}", self.source.name, self.position_of(path))
    }

    fn position_of(&self, path: &FieldPath) -> Position {
        let segments = self.root.segments().iter().chain(path.segments());
        place::find(&self.source.text, &self.excerpt, segments)
    }

    fn error_at(&self, path: &FieldPath, problem: Problem) -> Error {
        Error::new(&self.source.name, problem).at(self.position_of(path))
    }

    fn is_list(&self) -> bool {
        // Another API group may have a kind of the same name.
        let version = self.value.get("apiVersion").and_then(Value::as_str);
        self.value.get("kind").is_some_and(|kind| kind == "List")
            && !version.is_some_and(|version| version.contains('/'))
    }

    fn flatten_into(mut self, documents: &mut Vec<Self>) -> Result<(), Error> {
        if !self.is_list() {
            if !self.value.is_null() {
                documents.push(self);
            }
            return Ok(());
        }
        match self.value.get_mut("items").map(Value::take) {
            None | Some(Value::Null) => Ok(()),
            Some(Value::Array(items)) => {
                items
                    .into_iter()
                    .enumerate()
                    .try_for_each(|(index, value)| {
                        let item = Self {
                            value,
                            source: Arc::clone(&self.source),
                            excerpt: self.excerpt.clone(),
                            root: self.root.key("items").index(index),
                        };
                        item.flatten_into(documents)
                    })
            }
            Some(_) => Err(self.error_at(
                &FieldPath::dotted("items"),
                Problem::new(
                    "the `items` of a List are not a list",
                    "start each object with `- `",
                ),
            )),
        }
    }
}

/// Why a file could not be read, shown as `file[:line:column]: cause; remedy`.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    file: String,
    position: Option<Position>,
    problem: Problem,
}

impl Error {
    fn new(file: impl fmt::Display, problem: Problem) -> Self {
        Self {
            file: file.to_string(),
            position: None,
            problem,
        }
    }

    fn at(self, position: Position) -> Self {
        Self {
            position: Some(position),
            ..self
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(position) => write!(f, "{}:{position}: {}", self.file, self.problem),
            None => write!(f, "{}: {}", self.file, self.problem),
        }
    }
}

/// Reads every document under `paths`, each a file, a directory or `-`, in order. A file is read
/// once however often it is named, a `List` gives its items, and empty documents are left out.
/// On failure, gives the first error of each bad file.
pub fn load(paths: &[PathBuf]) -> Result<Vec<Document>, Vec<Error>> {
    let mut seen = HashSet::new();
    let mut documents = Vec::new();
    let mut errors = Vec::new();
    for file in paths.iter().flat_map(|path| files::under(path)) {
        let outcome = file.and_then(|file| {
            if !seen.insert(files::identity(&file)) {
                return Ok(());
            }
            parse(&Arc::new(files::read(&file)?))?
                .into_iter()
                .try_for_each(|document| document.flatten_into(&mut documents))
        });
        errors.extend(outcome.err());
    }
    if errors.is_empty() {
        Ok(documents)
    } else {
        Err(errors)
    }
}

/// Reads a file, or `-`, that holds one document. An empty file gives null.
pub fn load_one(path: &Path) -> Result<Document, Error> {
    let source = Arc::new(files::read(path)?);
    let mut documents = parse(&source)?
        .into_iter()
        .filter(|document| !document.value.is_null());
    match (documents.next(), documents.next()) {
        (_, Some(second)) => Err(second.error_at(
            &FieldPath::default(),
            Problem::new(
                "a second document starts here, and this file may hold only one",
                "merge them, or remove one",
            ),
        )),
        (Some(only), None) => Ok(only),
        (None, None) => Ok(Document {
            value: Value::Null,
            source,
            excerpt: Excerpt::default(),
            root: FieldPath::default(),
        }),
    }
}

fn parse(source: &Arc<Source>) -> Result<Vec<Document>, Error> {
    let documents = yaml::documents(&source.text)
        .map_err(|(position, problem)| Error::new(&source.name, problem).at(position))?;
    let document = |(value, excerpt)| Document {
        value,
        source: Arc::clone(source),
        excerpt,
        root: FieldPath::default(),
    };
    Ok(documents.into_iter().map(document).collect())
}
