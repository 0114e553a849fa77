//! Cuts a run's error text down to its causes.

use std::sync::LazyLock;

use regex::Regex;

use crate::engine::failure::{Diagnostic, RunError};
use crate::engine::wrapper::Refusal;

/// Errors after which OpenTofu exits in the usual way, with resources that its state lacks.
const STATE_NOT_SAVED: &[&str] = &[
    "Failed to save state",
    "Failed to persist state",
    "Plugin did not respond",
    "Plugin error",
    "Request cancelled",
    "Two interrupts received",
];

impl RunError {
    /// Reads the error output of a run.
    pub fn read(text: &str) -> Self {
        Self {
            diagnostics: diagnostics(text),
            refusal: Refusal::find_in(text),
        }
    }
}

/// Returns whether an apply that has exited with status 1 and this error has saved its state.
pub fn is_ordinary_failure(error: &str) -> bool {
    error.contains("Error: ") && !STATE_NOT_SAVED.iter().any(|words| error.contains(words))
}

/// Returns the errors in the text. Source excerpts and the values that OpenTofu prints beneath them
/// are dropped: they can hold credentials that we never see, and so cannot mask.
fn diagnostics(message: &str) -> Vec<Diagnostic> {
    let lines: Vec<&str> = message.lines().map(without_frame).collect();
    let Some(first) = lines.iter().position(|line| line.contains("Error: ")) else {
        return vec![Diagnostic {
            text: without_transport(lines.first().copied().unwrap_or_default()),
            ..Diagnostic::default()
        }];
    };
    let mut errors: Vec<(&str, Vec<&str>)> = Vec::new();
    let mut in_warning = false;
    for (position, line) in lines.iter().enumerate().skip(first) {
        let summary = if position == first {
            line.split_once("Error: ").map(|(_, summary)| summary)
        } else {
            line.strip_prefix("Error: ")
        };
        if let Some(summary) = summary {
            errors.push((summary.trim(), Vec::new()));
            in_warning = false;
        } else if line.starts_with("Warning: ") {
            in_warning = true;
        } else if let Some((_, body)) = errors.last_mut()
            && !in_warning
        {
            body.push(line);
        }
    }
    let errors = errors.iter();
    errors.map(|(summary, body)| read(summary, body)).collect()
}

/// Reads one error from its summary and the lines that follow that.
fn read(summary: &str, body: &[&str]) -> Diagnostic {
    let prose = body.iter().filter(|line| is_prose(line));
    let explanation: Vec<_> = prose.map(|line| line.trim()).collect();
    let header = |start| body.iter().find_map(|line| line.strip_prefix(start));
    let place = header("  on ").and_then(|place| {
        let (file, rest) = place.split_once(" line ")?;
        let line = rest.split([',', ':']).next()?.parse().ok()?;
        Some((file.to_owned(), line))
    });
    // In a child module, `var.size` is that module's own variable.
    let is_in_child = place.as_ref().is_some_and(|(file, _)| file.contains('/'));
    Diagnostic {
        text: if explanation.is_empty() {
            summary.to_owned()
        } else {
            format!("{summary}: {}", explanation.join(" "))
        },
        resource: header("  with ").map(|it| it.trim_end_matches(',').to_owned()),
        // The files that carry the variables are ours, and mean nothing to a reader.
        place: place.filter(|(file, _)| !file.ends_with(".auto.tfvars.json")),
        variables: if is_in_child {
            Vec::new()
        } else {
            variables(&body.join("\n"))
        },
    }
}

/// Returns the names of the variables that the text refers to or declares.
fn variables(text: &str) -> Vec<String> {
    static VARIABLE: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r#"\b(?:var\.|variable ")([0-9A-Za-z_-]+)"#));
    let found = VARIABLE.iter().flat_map(|it| it.captures_iter(text));
    let mut names: Vec<_> = found.map(|it| it[1].to_owned()).collect();
    names.sort();
    names.dedup();
    names
}

fn without_frame(line: &str) -> &str {
    line.strip_prefix("│ ")
        .unwrap_or_else(|| line.trim_start_matches(['│', '╷', '╵']))
}

/// Returns whether a line explains the error. Excerpts are indented, except for the number of a line past 999.
/// A line of JSON is the state, which OpenTofu prints if it can save it nowhere.
fn is_prose(line: &str) -> bool {
    let numbered = line
        .split_once(':')
        .is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    !(line.is_empty()
        || line.starts_with(char::is_whitespace)
        || line.starts_with('{')
        || numbered
        || line.starts_with("This was checked by the validation rule"))
}

fn without_transport(line: &str) -> String {
    match (line.split_once("rpc error: "), line.rsplit_once(" desc = ")) {
        (Some((step, _)), Some((_, description))) => format!("{step}{description}"),
        _ => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excerpts_values_and_warnings_are_dropped() {
        let message = "error running Plan: rpc error: code = Internal desc = exit status 1

Error: Invalid value for variable

  on main.tf line 3:
   3: variable \"size\" {
1003: token = \"hunter2\"
    ├────────────────
    │ var.token is \"hunter2\"

The size must be
even.
{\"resources\": [\"hunter2\"]}

This was checked by the validation rule at main.tf:5,3-13.

Warning: Deprecated

Do not use it.

Error: No bucket

  with module.store.aws_s3_bucket.this[0],
  on modules/store/main.tf line 12, in resource \"aws_s3_bucket\" \"this\":
  12:   bucket = var.name
";
        let expected = [
            Diagnostic {
                text: "Invalid value for variable: The size must be even.".into(),
                resource: None,
                place: Some(("main.tf".into(), 3)),
                variables: vec!["size".into(), "token".into()],
            },
            Diagnostic {
                text: "No bucket".into(),
                resource: Some("module.store.aws_s3_bucket.this[0]".into()),
                place: Some(("modules/store/main.tf".into(), 12)),
                variables: Vec::new(),
            },
        ];
        assert_eq!(diagnostics(message), expected);
    }

    #[test]
    fn other_errors_keep_their_first_line() {
        let message = "error running Init: rpc error: code = Unknown desc = secret not found\nmore";
        assert_eq!(
            diagnostics(message)[0].text,
            "error running Init: secret not found"
        );
    }
}
