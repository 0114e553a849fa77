//! The outline of a file in HCL's JSON syntax, where a key may repeat and any level may be a list.

use std::ops::Range;
use std::rc::Rc;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::{Attribute, Block, Mentions, Spot};
use crate::hcl;
use crate::package::configuration::Refusal;
use crate::package::interface::json::{refusal, utf8};

pub fn blocks(path: &Rc<str>, text: &[u8]) -> Result<Vec<Block>, Refusal> {
    let text = utf8(text)?;
    // This bounds the depth, and leaves no error for the parts to have.
    serde_json::from_str::<Value>(text).map_err(|error| refusal(text, &error))?;
    let file = File { path, text };
    Ok(file.body("", &[], file.spot(0..0), text.trim()).blocks)
}

/// How many labels a block takes. Only a schema tells a block from an attribute in this syntax.
fn labels(within: &str, key: &str) -> Option<usize> {
    match (within, key) {
        ("", "terraform" | "locals" | "removed")
        | ("terraform", "required_providers" | "cloud") => Some(0),
        ("terraform", "backend") => Some(1),
        ("", "module" | "provider" | "check") | ("resource" | "removed", "provisioner") => Some(1),
        ("", "resource" | "data" | "ephemeral") | ("check", "data") => Some(2),
        _ => None,
    }
}

struct File<'a> {
    path: &'a Rc<str>,
    text: &'a str,
}

/// A key and its value, each as a slice of the file's text.
type Member<'a> = (&'a str, &'a str);

impl File<'_> {
    fn body(&self, kind: &str, names: &[String], spot: Spot, object: &str) -> Block {
        let mut block = Block {
            kind: kind.to_owned(),
            labels: names.to_vec(),
            spot,
            attributes: Vec::new(),
            blocks: Vec::new(),
        };
        for member in members(object) {
            let name = string(member.0).unwrap_or_default();
            match labels(kind, &name) {
                Some(count) => block
                    .blocks
                    .extend(self.labelled(&name, &[], count, member)),
                None if kind.is_empty() || name == "//" => {}
                None => block.attributes.push(self.attribute(name, member)),
            }
        }
        block
    }

    fn labelled(&self, kind: &str, names: &[String], count: usize, member: Member) -> Vec<Block> {
        if names.len() == count {
            let body = |object| self.body(kind, names, self.spot_of(member), object);
            return objects(member.1).into_iter().map(body).collect();
        }
        let deeper = |member: Member| {
            let names = [names, &[string(member.0).unwrap_or_default()]].concat();
            self.labelled(kind, &names, count, member)
        };
        members(member.1).into_iter().flat_map(deeper).collect()
    }

    fn attribute(&self, name: String, member: Member) -> Attribute {
        let value: Value = serde_json::from_str(member.1).unwrap_or_default();
        let mut mentions = Mentions::default();
        let is_bare = matches!(name.as_str(), "provider" | "depends_on");
        find_mentions(&value, is_bare, &mut mentions);
        let fields = value.as_object().into_iter().flatten();
        Attribute {
            name,
            spot: self.spot_of(member),
            text: literal(&value),
            fields: fields
                .filter_map(|(key, value)| Some((key.clone(), literal(value)?)))
                .collect(),
            references: mentions.references,
            paths: mentions.paths,
        }
    }

    fn spot_of(&self, (key, value): Member) -> Spot {
        let offset = |part: &str| part.as_ptr().addr() - self.text.as_ptr().addr();
        self.spot(offset(key)..offset(value) + value.len())
    }

    fn spot(&self, span: Range<usize>) -> Spot {
        Spot::new(self.path, span)
    }
}

fn string(json: &str) -> Option<String> {
    serde_json::from_str(json).ok()
}

fn literal(value: &Value) -> Option<String> {
    let template = hcl::template(value.as_str()?).ok()?;
    template.text().map(str::to_owned)
}

/// A string is a template, except where OpenTofu expects a bare reference.
fn find_mentions(value: &Value, is_bare: bool, found: &mut Mentions) {
    match value {
        Value::String(text) if is_bare => hcl::expression(text).iter().for_each(|e| found.add(e)),
        Value::String(text) => hcl::template(text).iter().for_each(|e| found.add(e)),
        Value::Array(items) => items.iter().for_each(|v| find_mentions(v, is_bare, found)),
        Value::Object(map) => map.values().for_each(|v| find_mentions(v, is_bare, found)),
        _ => {}
    }
}

/// An object itself, or those in a list.
fn objects(json: &str) -> Vec<&str> {
    match json.chars().next() {
        Some('[') => parts(json).into_iter().flat_map(objects).collect(),
        Some('{') => vec![json],
        _ => Vec::new(),
    }
}

fn members(json: &str) -> Vec<Member<'_>> {
    let parts: Vec<_> = objects(json).into_iter().flat_map(parts).collect();
    let (pairs, _) = parts.as_chunks();
    pairs.iter().map(|[key, value]| (*key, *value)).collect()
}

/// The items of a valid list, or the keys and values of a valid object, as slices of its text.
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
