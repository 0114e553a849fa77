//! Reads the outline of a file in HCL's native syntax.

use std::rc::Rc;

use super::block::{Attribute, Block, Location};
use super::mentions::Mentions;
use crate::hcl::{self, Form};
use crate::package::syntax::{ParseError, parse_hcl};

/// Returns the top-level blocks of the file at `path`.
pub fn parse_blocks(path: &Rc<str>, text: &[u8]) -> Result<Vec<Block>, ParseError> {
    let blocks = parse_hcl(text)?.blocks.into_iter();
    Ok(blocks.map(|found| block(path, found)).collect())
}

fn block(path: &Rc<str>, found: hcl::Block) -> Block {
    let hcl::Body { attributes, blocks } = found.body;
    Block {
        kind: found.kind,
        labels: found.labels,
        location: Location::new(path, found.span),
        attributes: attributes
            .into_iter()
            .map(|inner| attribute(path, inner))
            .collect(),
        blocks: blocks.into_iter().map(|inner| block(path, inner)).collect(),
    }
}

fn attribute(path: &Rc<str>, found: hcl::Attribute) -> Attribute {
    let fields = match &found.value.form {
        Form::Object(fields) => fields.as_slice(),
        _ => &[],
    };
    let mut mentions = Mentions::default();
    mentions.add(&found.value);
    Attribute {
        name: found.name,
        location: Location::new(path, found.span),
        text: found.value.text().map(str::to_owned),
        fields: fields
            .iter()
            .filter_map(|field| Some((field.name()?, field.value.text()?.to_owned())))
            .collect(),
        field_references: fields
            .iter()
            .filter_map(|field| match &field.value.form {
                Form::Reference(names) => Some(names.join(".")),
                _ => None,
            })
            .collect(),
        references: mentions.references,
        paths: mentions.paths,
    }
}
