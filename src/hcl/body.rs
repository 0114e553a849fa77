//! Attributes and blocks.

use std::collections::BTreeSet;

use super::scanner::{Parsed, Scanner, error, line_break};
use super::{Attribute, Block, Body};

impl Scanner<'_> {
    pub fn file(&mut self) -> Parsed<Body> {
        self.body("")
    }

    /// Reads lines up to and including `end`, which is empty for the end of the text.
    fn body(&mut self, end: &str) -> Parsed<Body> {
        let (mut body, mut names) = (Body::default(), BTreeSet::new());
        loop {
            while self.eat_line_break() {}
            if self.eat(end) {
                return Ok(body);
            }
            let start = self.next_start();
            let name = self.name().ok_or_else(|| match self.ahead() {
                [] => self.expected("`}`"),
                _ => self.expected("an argument or a block"),
            })?;
            if self.symbol() != b"=" {
                body.blocks.push(self.block(name, start)?);
            } else if names.insert(name) {
                body.attributes.push(self.attribute(name, start)?);
            } else {
                return Err(error(start, format!("the argument `{name}` is set twice")));
            }
            if !self.eat_line_break() && !self.ahead().is_empty() {
                return Err(self.expected("the end of the line"));
            }
        }
    }

    fn attribute(&mut self, name: &str, start: usize) -> Parsed<Attribute> {
        self.require("=")?;
        let value = self.expression()?;
        Ok(Attribute {
            name: name.to_owned(),
            span: start..self.at,
            value,
        })
    }

    fn block(&mut self, kind: &str, start: usize) -> Parsed<Block> {
        let mut labels = Vec::new();
        while !self.eat("{") {
            labels.push(self.label()?);
        }
        let body = if self.symbol() == b"}" || line_break(self.ahead()).is_some() {
            self.nested(true, |inner| inner.body("}"))?
        } else {
            self.body_on_one_line()?
        };
        Ok(Block {
            kind: kind.to_owned(),
            labels,
            span: start..self.at,
            body,
        })
    }

    fn label(&mut self) -> Parsed<String> {
        if let Some(name) = self.name() {
            return Ok(name.to_owned());
        }
        if self.symbol() != b"\"" {
            return Err(self.expected("`=`, a label or `{`"));
        }
        let label = self.string()?;
        let text = label.text().map(str::to_owned);
        text.ok_or_else(|| error(label.span.start, "a label may not interpolate"))
    }

    /// Holds exactly one attribute, as in `output "a" { value = 1 }`.
    fn body_on_one_line(&mut self) -> Parsed<Body> {
        let start = self.next_start();
        let name = self.require_name()?;
        let attribute = self.attribute(name, start)?;
        self.require("}")?;
        Ok(Body {
            attributes: vec![attribute],
            blocks: Vec::new(),
        })
    }
}
