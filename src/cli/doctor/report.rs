//! The result of a check, and how the results are shown.

use serde::Serialize;

use crate::base::fault::Problem;
use crate::cli::terminal::{Columns, escaped, printable};

/// What a check found.
#[derive(Debug, strum::EnumDiscriminants)]
#[strum_discriminants(name(Outcome), derive(Serialize, strum::Display, strum::VariantArray))]
#[strum_discriminants(serde(rename_all = "camelCase"), strum(serialize_all = "lowercase"))]
pub enum Verdict {
    Passed(String),
    /// Runs will work, but something is unsafe or untested.
    Warning(Problem),
    #[strum_discriminants(strum(serialize = "FAILED"))]
    Failed(Problem),
    /// The check applies, but the cluster did not give the facts that it needs.
    #[strum_discriminants(strum(serialize = "not checked"))]
    NotChecked(Problem),
    /// The check does not apply yet, or was turned off.
    Skipped(String),
}

/// One line of the report. Its text is safe to print.
#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    /// The runner namespace, or `None` for a check of the whole cluster.
    pub namespace: Option<String>,
    pub result: Outcome,
    pub message: String,
    pub remedy: Option<String>,
}

impl Check {
    /// Creates a check. All text from the cluster passes through here on its way to the terminal.
    pub fn new(name: &'static str, namespace: Option<&str>, verdict: Verdict) -> Self {
        let safe = |text: &str| escaped(&printable(text));
        let result = Outcome::from(&verdict);
        let (message, remedy) = match verdict {
            Verdict::Passed(message) | Verdict::Skipped(message) => (message, None),
            Verdict::Warning(it) | Verdict::Failed(it) | Verdict::NotChecked(it) => {
                (it.cause, Some(it.remedy))
            }
        };
        Self {
            name,
            namespace: namespace.map(safe),
            result,
            message: safe(&message),
            remedy: remedy.as_deref().map(safe),
        }
    }
}

/// Returns the report for people. The checks of one namespace must be next to each other.
pub fn text(checks: &[Check]) -> String {
    let rows = |check: &Check| {
        let first = [
            format!("  {}", check.result),
            check.name.into(),
            check.message.clone(),
        ];
        let remedy =
            (check.remedy.iter()).map(|it| vec![String::new(), "  remedy:".into(), it.clone()]);
        std::iter::once(first.to_vec())
            .chain(remedy)
            .collect::<Vec<_>>()
    };
    let mut columns = Columns::default();
    columns.fit(&checks.iter().flat_map(rows).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for group in checks.chunk_by(|a, b| a.namespace == b.namespace) {
        let namespace = group[0].namespace.as_ref();
        lines.push(namespace.map_or("Cluster".into(), |it| format!("Runner namespace {it}")));
        lines.extend(group.iter().flat_map(rows).map(|row| columns.line(&row)));
        lines.push(String::new());
    }
    let counts = <Outcome as strum::VariantArray>::VARIANTS
        .iter()
        .map(|outcome| {
            let count = checks.iter().filter(|it| it.result == *outcome).count();
            format!("{}: {count}", outcome.to_string().to_lowercase())
        });
    lines.push(counts.collect::<Vec<_>>().join(", "));
    lines.join("\n") + "\n"
}

/// Returns 1 if a check failed, 3 if none did but one could not be made, and otherwise 0. A script
/// whose credentials show it nothing must not take the cluster for a healthy one.
pub fn exit_status(checks: &[Check]) -> u8 {
    let statuses = [(Outcome::Failed, 1), (Outcome::NotChecked, 3)].into_iter();
    let mut met = statuses.filter(|(outcome, _)| checks.iter().any(|it| it.result == *outcome));
    met.next().map_or(0, |(_, status)| status)
}
