//! Reads HCL's native syntax, by the rules of the parser in OpenTofu.
//!
//! Vetting is sound only if we see the blocks that OpenTofu sees, and the published Rust parsers
//! refuse line breaks that it allows. Nothing is evaluated: an expression is either written out in
//! full, or only a list of the parts that it is computed from.

mod body;
mod expression;
mod scanner;
mod spelling;
mod template;
#[cfg(test)]
mod tests;

use std::ops::Range;

use serde_json::Value;

use scanner::Scanner;
pub use spelling::quote;

/// Each level takes stack, so input cannot be allowed to nest without end.
const DEEPEST_IN_A_FILE: usize = 256;
const DEEPEST_IN_A_STRING: usize = 64;

#[derive(Debug)]
pub struct SyntaxError {
    /// In bytes from the start of the text.
    pub offset: usize,
    pub cause: String,
}

#[derive(Default)]
pub struct Body {
    /// No name repeats.
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

pub struct Attribute {
    pub name: String,
    /// From its name to the end of its value.
    pub span: Range<usize>,
    pub value: Expression,
}

pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub span: Range<usize>,
    pub body: Body,
}

pub struct Expression {
    /// Includes any parentheses around it.
    pub span: Range<usize>,
    pub form: Form,
}

pub enum Form {
    /// Null, a boolean, a number, or a string with no interpolation.
    Literal(Value),
    /// A name and the attributes right after it, as in `var.size`.
    Reference(Vec<String>),
    /// A function's name and its arguments.
    Call(String, Vec<Expression>),
    List(Vec<Expression>),
    Object(Vec<Field>),
    /// The text and the expressions of a string that interpolates, in order.
    Template(Vec<Expression>),
    /// The operands of anything else, such as an operator, an index or a `for`.
    Computed(Vec<Expression>),
}

pub struct Field {
    pub key: Expression,
    /// The key is a name with no quotes, and `key` holds that name as a string.
    pub is_bare: bool,
    pub value: Expression,
}

/// Reads a file. It takes bytes, because a comment need not be UTF-8.
pub fn body(text: &[u8]) -> Result<Body, SyntaxError> {
    Scanner::new(text, DEEPEST_IN_A_FILE).file()
}

/// Reads one expression, such as a type. It may span lines.
pub fn expression(text: &str) -> Result<Expression, SyntaxError> {
    Scanner::new(text.as_bytes(), DEEPEST_IN_A_STRING).lone_expression()
}

/// Reads the content of a string in HCL's JSON syntax.
pub fn template(text: &str) -> Result<Expression, SyntaxError> {
    Scanner::new(text.as_bytes(), DEEPEST_IN_A_STRING).lone_template()
}

impl Body {
    pub fn get(&self, name: &str) -> Option<&Expression> {
        let found = self.attributes.iter().find(|found| found.name == name);
        found.map(|attribute| &attribute.value)
    }
}

impl Expression {
    /// The value, if it is written out in full.
    pub fn value(&self) -> Option<Value> {
        match &self.form {
            Form::Literal(value) => Some(value.clone()),
            Form::List(items) => items.iter().map(Self::value).collect(),
            Form::Object(fields) => (fields.iter())
                .map(|field| Some((field.name()?, field.value.value()?)))
                .collect(),
            _ => None,
        }
    }

    /// The text, if it is a string with no interpolation.
    pub fn text(&self) -> Option<&str> {
        match &self.form {
            Form::Literal(value) => value.as_str(),
            _ => None,
        }
    }

    /// Calls `visit` on the expression, then on every expression within it.
    pub fn walk(&self, visit: &mut impl FnMut(&Self)) {
        visit(self);
        match &self.form {
            Form::Literal(_) | Form::Reference(_) => {}
            Form::Object(fields) => {
                for field in fields {
                    field.key.walk(visit);
                    field.value.walk(visit);
                }
            }
            Form::Call(_, parts)
            | Form::List(parts)
            | Form::Template(parts)
            | Form::Computed(parts) => parts.iter().for_each(|part| part.walk(visit)),
        }
    }
}

impl Field {
    /// The key as OpenTofu converts it to a string, unless it is computed.
    pub fn name(&self) -> Option<String> {
        match &self.key.form {
            Form::Literal(Value::String(name)) => Some(name.clone()),
            Form::Literal(plain @ (Value::Number(_) | Value::Bool(_))) => Some(plain.to_string()),
            _ => None,
        }
    }
}
