//! Prints a watch to a pipe or a file, as a log of what has changed.

use std::collections::BTreeMap;

use super::table::{self, SortKey};
use super::{json_output, tree};
use crate::cli::claims::{Claim, Commands};
use crate::cli::terminal::Columns;

/// Claims in the order in which they are shown.
pub type Claims = BTreeMap<SortKey, Claim>;

/// How a log shows each claim.
pub enum Style<'c> {
    Tree(&'c Commands),
    Table { with_namespace: bool },
    Json,
}

impl Style<'_> {
    /// Returns the cells of a table's row. In the other styles, it returns the whole entry as one
    /// cell.
    fn entry(&self, claim: &Claim, deleted: bool) -> Vec<String> {
        match self {
            Self::Tree(_) if deleted => vec![format!("{}: Deleted\n", claim.place())],
            Self::Tree(commands) => vec![tree::draw(claim, commands)],
            Self::Table { with_namespace } if deleted => {
                let gone = Claim {
                    ready: false,
                    stalled: false,
                    observed_generation: None,
                    reason: Some("Deleted".to_owned()),
                    stages: Vec::new(),
                    unreadable: None,
                    ..claim.clone()
                };
                table::row(&gone, *with_namespace)
            }
            Self::Table { with_namespace } => table::row(claim, *with_namespace),
            Self::Json => {
                let mut entry = json_output::of_claim(claim);
                entry["deleted"] = deleted.into();
                vec![entry.to_string()]
            }
        }
    }
}

/// Remembers what has been printed, so that only changes are printed next.
pub struct Log<'c> {
    pub style: Style<'c>,
    shown: Claims,
    columns: Option<Columns>,
}

impl<'c> Log<'c> {
    /// Returns a log that has printed nothing.
    pub fn new(style: Style<'c>) -> Self {
        Self {
            style,
            shown: Claims::new(),
            columns: None,
        }
    }

    /// Returns the text to print for the claims as they are now. It is empty if nothing visible has
    /// changed.
    pub fn advance(&mut self, claims: &Claims) -> String {
        let gone = self
            .shown
            .extract_if(.., |sort_key, _| !claims.contains_key(sort_key));
        let mut entries: Vec<_> = gone
            .map(|(_, claim)| self.style.entry(&claim, true))
            .collect();
        for (sort_key, claim) in claims {
            if self.shown.get(sort_key) != Some(claim) {
                let earlier = self.shown.insert(sort_key.clone(), claim.clone());
                let entry = self.style.entry(claim, false);
                if earlier.is_none_or(|earlier| self.style.entry(&earlier, false) != entry) {
                    entries.push(entry);
                }
            }
        }
        let Style::Table { with_namespace } = self.style else {
            return entries.iter().map(|entry| entry.concat() + "\n").collect();
        };
        if self.columns.is_none() {
            // Leave room for the longest of the usual reasons, so that later rows stay under the header.
            let mut header = table::header(with_namespace);
            for name in header.iter_mut().filter(|name| *name == "REASON") {
                *name = format!("{name:0$}", "AwaitingApproval".len());
            }
            entries.insert(0, header);
        }
        let columns = self.columns.get_or_insert_default();
        columns.fit(&entries);
        entries.iter().map(|row| columns.line(row) + "\n").collect()
    }
}
