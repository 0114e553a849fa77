//! Writes an expression back as HCL, in one spelling whatever its layout and comments were.

use serde_json::Value;

use super::{Expression, Field, Form};

impl Expression {
    /// `source` is the text that it was read from. What is computed keeps its spelling there.
    pub fn spell(&self, source: &[u8]) -> String {
        let all = |parts: &[Self]| {
            let parts: Vec<_> = parts.iter().map(|part| part.spell(source)).collect();
            parts.join(", ")
        };
        match &self.form {
            Form::Literal(Value::String(text)) => quote(text),
            Form::Literal(plain) => plain.to_string(),
            Form::Reference(names) => names.join("."),
            Form::Call(function, arguments) => format!("{function}({})", all(arguments)),
            Form::List(items) => format!("[{}]", all(items)),
            Form::Object(fields) if fields.is_empty() => "{}".to_owned(),
            Form::Object(fields) => {
                let fields: Vec<_> = fields.iter().map(|field| field.spell(source)).collect();
                format!("{{ {} }}", fields.join(", "))
            }
            Form::Template(_) | Form::Computed(_) => {
                let written = source.get(self.span.clone()).unwrap_or_default();
                match String::from_utf8_lossy(written).replace("\r\n", "\n") {
                    // It may end with a heredoc, whose marker needs a line to itself.
                    lines if lines.contains('\n') => format!("({lines}\n)"),
                    line => line,
                }
            }
        }
    }
}

impl Field {
    fn spell(&self, source: &[u8]) -> String {
        let key = match self.key.text() {
            Some(name) if self.is_bare => name.to_owned(),
            _ => self.key.spell(source),
        };
        format!("{key} = {}", self.value.spell(source))
    }
}

/// A quoted string that OpenTofu reads as exactly this text.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.replace("${", "$${").replace("%{", "%%{").chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            _ if c.is_control() => quoted.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
