//! The outline of a file in HCL's native syntax.

use std::rc::Rc;

use super::{Attribute, Block, Mentions, Spot};
use crate::hcl::{self, Form};
use crate::package::configuration::Refusal;
use crate::package::interface::native;

pub fn blocks(path: &Rc<str>, text: &[u8]) -> Result<Vec<Block>, Refusal> {
    let blocks = native::parse(text)?.blocks.into_iter();
    Ok(blocks.map(|found| block(path, found)).collect())
}

fn block(path: &Rc<str>, found: hcl::Block) -> Block {
    let hcl::Body { attributes, blocks } = found.body;
    Block {
        kind: found.kind,
        labels: found.labels,
        spot: Spot::new(path, found.span),
        attributes: attributes.into_iter().map(|a| attribute(path, a)).collect(),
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
        spot: Spot::new(path, found.span),
        text: found.value.text().map(str::to_owned),
        fields: (fields.iter())
            .filter_map(|field| Some((field.name()?, field.value.text()?.to_owned())))
            .collect(),
        references: mentions.references,
        paths: mentions.paths,
    }
}
