//! The references and the paths in expressions.

use super::Reference;
use crate::hcl::{Expression, Form};

#[derive(Default)]
pub struct Mentions {
    pub references: Vec<Reference>,
    pub paths: Vec<String>,
}

impl Mentions {
    pub fn add(&mut self, expression: &Expression) {
        expression.walk(&mut |part| match &part.form {
            Form::Reference(names) => self
                .references
                .push(names.iter().take(3).cloned().collect()),
            Form::Call(function, arguments) if reads_a_file(function) => {
                let path = arguments.first().and_then(Expression::text);
                self.paths.extend(path.map(str::to_owned));
            }
            // As in "${path.module}/policy.json".
            Form::Template(parts) => {
                let after_directory = (parts.iter().zip(parts.iter().skip(1)))
                    .filter(|(before, _)| is_directory(before))
                    .filter_map(|(_, after)| after.text()?.strip_prefix('/'));
                self.paths.extend(after_directory.map(str::to_owned));
            }
            _ => {}
        });
    }
}

/// `file`, `templatefile`, `fileset`, `filebase64` and the rest take a path first.
fn reads_a_file(function: &str) -> bool {
    function.starts_with("file") || function == "templatefile"
}

fn is_directory(expression: &Expression) -> bool {
    matches!(&expression.form, Form::Reference(names) if names[0] == "path")
}
