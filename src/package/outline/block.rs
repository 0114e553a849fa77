//! The blocks and attributes of an outline.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::base::fault::Problem;
use crate::package::findings::Finding;
use crate::package::syntax::Position;
use crate::package::tree::FileTree;

/// Up to the first three names of a reference in an expression, such as `data.aws_vpc.main`.
pub type Traversal = Vec<String>;

/// Where a block or an attribute is.
#[derive(Clone)]
pub struct Location {
    /// The file's path within the package.
    pub path: Rc<str>,
    /// The range of bytes in the file's text.
    pub span: Range<usize>,
    /// The line and column of its start. [`set_positions`] fills this in.
    position: Position,
}

/// A block, such as `resource "aws_vpc" "main" { … }`.
pub struct Block {
    /// The block's type, such as `resource`.
    pub kind: String,
    pub labels: Vec<String>,
    pub location: Location,
    /// Its attributes. Those from an override file come after those that they replace.
    pub attributes: Vec<Attribute>,
    /// The blocks directly inside it.
    pub blocks: Vec<Block>,
}

/// An attribute, such as `source = "./vpc"`.
pub struct Attribute {
    pub name: String,
    /// It covers the attribute from its name to the end of its value.
    pub location: Location,
    /// Its value, if that is a literal string.
    pub text: Option<String>,
    /// If its value is an object, the fields of it that are literal strings.
    pub fields: BTreeMap<String, String>,
    /// If its value is an object, the fields of it that are just a reference, such as `aws.west`.
    pub field_references: Vec<String>,
    /// The references in its value.
    pub references: Vec<Traversal>,
    /// The files and directories that its value names, relative to the module.
    pub paths: Vec<String>,
}

impl Location {
    /// Makes a location whose line and column are not known yet.
    pub(super) fn new(path: &Rc<str>, span: Range<usize>) -> Self {
        Self {
            path: Rc::clone(path),
            span,
            position: Position::default(),
        }
    }

    /// Returns a finding at this file, line and column.
    pub fn finding(&self, tree: &FileTree, problem: Problem) -> Finding {
        self.position.finding(&tree.place(&self.path), problem)
    }
}

impl Block {
    /// Returns its first label, or an empty string if it has none.
    pub fn label(&self) -> &str {
        self.labels.first().map_or("", String::as_str)
    }

    /// Returns the attribute with this name, after overrides.
    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().rfind(|found| found.name == name)
    }

    /// Returns the value of the attribute with this name, if that is a literal string.
    pub fn literal(&self, name: &str) -> Option<&str> {
        self.attribute(name)?.text.as_deref()
    }

    /// Returns this block and every block inside it, at any depth.
    pub fn descendants(&self) -> Vec<&Self> {
        let inner = self.blocks.iter().flat_map(Self::descendants);
        std::iter::once(self).chain(inner).collect()
    }

    /// Returns the references in this block and in every block inside it.
    pub fn references(&self) -> impl Iterator<Item = &Traversal> {
        let attributes = self
            .descendants()
            .into_iter()
            .flat_map(|block| &block.attributes);
        attributes.flat_map(|attribute| &attribute.references)
    }
}

/// Fills in the line and column of each block and attribute of one file, in one pass over its text.
pub fn set_positions(blocks: &mut [Block], content: &[u8]) {
    let mut locations = Vec::new();
    let mut waiting: Vec<_> = blocks.iter_mut().collect();
    while let Some(block) = waiting.pop() {
        locations.push(&mut block.location);
        locations.extend(
            block
                .attributes
                .iter_mut()
                .map(|attribute| &mut attribute.location),
        );
        waiting.extend(&mut block.blocks);
    }
    locations.sort_by_key(|location| location.span.start);
    let mut position = Position::default();
    for location in locations {
        position.advance(content, location.span.start);
        location.position = position;
    }
}
