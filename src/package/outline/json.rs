//! Reads the outline of a file in HCL's JSON syntax.
//!
//! In this syntax a key may repeat, and a list of objects may stand wherever an object does. So the
//! file is read as slices of its text, which also give each part's location.

use std::ops::Range;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::block::{Attribute, Block, Location};
use super::mentions::Mentions;
use crate::hcl;
use crate::package::syntax::{ParseError, utf8};

/// Returns the top-level blocks of the file at `path`. It finds only the types of block that the
/// checks need.
pub fn parse_blocks(path: &Rc<str>, text: &[u8]) -> Result<Vec<Block>, ParseError> {
    let text = utf8(text)?;
    // Validate the whole file first. That limits its depth, and no slice of it can then be invalid.
    serde_json::from_str::<Value>(text).map_err(|error| ParseError::from_json(text, &error))?;
    let file = JsonFile { path, text };
    Ok(file.block("", &[], file.location(0..0), text.trim()).blocks)
}

/// Returns how many labels a block of the type `key` has inside one of the type `outer`, or `None`
/// if `key` is not a known block there. `outer` is empty at the top level. In JSON, nothing else
/// distinguishes a block from an attribute.
fn label_count(outer: &str, key: &str) -> Option<usize> {
    match (outer, key) {
        ("", "terraform" | "locals" | "removed")
        | ("terraform", "required_providers" | "cloud") => Some(0),
        ("", "module" | "provider" | "check")
        | ("terraform", "backend")
        | ("resource" | "removed", "provisioner") => Some(1),
        ("", "resource" | "data" | "ephemeral") | ("check", "data") => Some(2),
        _ => None,
    }
}

/// A file that is known to be valid JSON.
struct JsonFile<'a> {
    path: &'a Rc<str>,
    text: &'a str,
}

/// One entry of a JSON object. Both parts are slices of the file's text, so the key has its quotes.
#[derive(Clone, Copy)]
struct Member<'a> {
    key: &'a str,
    value: &'a str,
}

impl Member<'_> {
    /// Returns the key without its quotes and escapes.
    fn name(&self) -> String {
        serde_json::from_str(self.key).unwrap_or_default()
    }
}

impl JsonFile<'_> {
    /// Reads a JSON object as the body of a block.
    fn block(&self, kind: &str, labels: &[String], location: Location, object: &str) -> Block {
        let mut block = Block {
            kind: kind.to_owned(),
            labels: labels.to_vec(),
            location,
            attributes: Vec::new(),
            blocks: Vec::new(),
        };
        for member in members(object) {
            let name = member.name();
            match label_count(kind, &name) {
                Some(count) => block.blocks.extend(self.blocks(&name, &[], count, member)),
                // The top level has no attributes, and the key `//` is a comment.
                None if kind.is_empty() || name == "//" => {}
                None => block.attributes.push(self.attribute(name, member)),
            }
        }
        block
    }

    /// Reads the blocks in `member`. Each level of objects gives one more label, until there are
    /// `count` of them.
    fn blocks(&self, kind: &str, labels: &[String], count: usize, member: Member) -> Vec<Block> {
        if labels.len() == count {
            let block = |object| self.block(kind, labels, self.location_of(member), object);
            return objects(member.value).into_iter().map(block).collect();
        }
        let mut blocks = Vec::new();
        for inner in members(member.value) {
            let labels = [labels, &[inner.name()]].concat();
            blocks.extend(self.blocks(kind, &labels, count, inner));
        }
        blocks
    }

    fn attribute(&self, name: String, member: Member) -> Attribute {
        let value: Value = serde_json::from_str(member.value).unwrap_or_default();
        let mut mentions = Mentions::default();
        let is_expression = matches!(name.as_str(), "provider" | "depends_on");
        find_mentions(&value, is_expression, &mut mentions);
        let fields = value.as_object().into_iter().flatten();
        Attribute {
            name,
            location: self.location_of(member),
            text: literal(&value),
            fields: fields
                .filter_map(|(key, value)| Some((key.clone(), literal(value)?)))
                .collect(),
            field_references: Vec::new(),
            references: mentions.references,
            paths: mentions.paths,
        }
    }

    fn location_of(&self, member: Member) -> Location {
        let offset = |part: &str| part.as_ptr().addr() - self.text.as_ptr().addr();
        self.location(offset(member.key)..offset(member.value) + member.value.len())
    }

    fn location(&self, span: Range<usize>) -> Location {
        Location::new(self.path, span)
    }
}

/// Returns the text of a JSON string, if it is a template with no interpolation.
fn literal(value: &Value) -> Option<String> {
    let template = hcl::template(value.as_str()?).ok()?;
    template.text().map(str::to_owned)
}

/// Adds what the strings in `value` refer to. A string is a template, unless `is_expression` says
/// that OpenTofu expects a bare reference there, as in `depends_on`.
fn find_mentions(value: &Value, is_expression: bool, found: &mut Mentions) {
    match value {
        Value::String(text) => {
            let parsed = if is_expression {
                hcl::expression(text)
            } else {
                hcl::template(text)
            };
            if let Ok(expression) = parsed {
                found.add(&expression);
            }
        }
        Value::Array(items) => {
            for item in items {
                find_mentions(item, is_expression, found);
            }
        }
        Value::Object(map) => {
            for item in map.values() {
                find_mentions(item, is_expression, found);
            }
        }
        _ => {}
    }
}

/// Returns the JSON itself if it is an object, or the objects in it if it is a list.
fn objects(json: &str) -> Vec<&str> {
    match json.chars().next() {
        Some('[') => parts(json).into_iter().flat_map(objects).collect(),
        Some('{') => vec![json],
        _ => Vec::new(),
    }
}

/// Returns the entries of an object, or of each object in a list, in order.
fn members(json: &str) -> Vec<Member<'_>> {
    let parts: Vec<_> = objects(json).into_iter().flat_map(parts).collect();
    let (pairs, _) = parts.as_chunks();
    pairs
        .iter()
        .map(|[key, value]| Member { key, value })
        .collect()
}

/// Returns the items of a valid list, or the alternating keys and values of a valid object, as
/// slices of its text.
fn parts(json: &str) -> Vec<&str> {
    let mut rest = json.get(1..).unwrap_or_default();
    let next = || {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let (part, after) = rest.split_at_checked(values.byte_offset())?;
        rest = after;
        Some(part)
    };
    std::iter::from_fn(next).collect()
}
