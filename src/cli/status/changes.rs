//! A watch as a log: only what has changed since it last spoke, for a pipe or a file.

use std::collections::BTreeMap;

use serde_json::json;

use super::table::{self, Place};
use super::tree;
use crate::cli::claims::{Claim, Columns, Commands};

pub type Claims = BTreeMap<Place, Claim>;

pub enum Style<'c> {
    Tree(&'c Commands),
    Table { with_namespace: bool },
    Json,
}

impl Style<'_> {
    /// A table's cells; the other styles have one.
    fn entry(&self, claim: &Claim, deleted: bool) -> Vec<String> {
        match self {
            Self::Tree(_) if deleted => vec![format!(
                "{} in {}: Deleted\n",
                claim.target, claim.namespace
            )],
            Self::Tree(commands) => vec![tree::draw(claim, commands)],
            Self::Table { with_namespace } if deleted => {
                let gone = Claim {
                    ready: false,
                    stalled: false,
                    observed_generation: None,
                    reason: Some("Deleted".to_owned()),
                    stages: Vec::new(),
                    ..claim.clone()
                };
                table::row(&gone, *with_namespace)
            }
            Self::Table { with_namespace } => table::row(claim, *with_namespace),
            Self::Json => {
                let mut entry = json!(claim);
                entry["deleted"] = deleted.into();
                vec![entry.to_string()]
            }
        }
    }
}

pub struct Log<'c> {
    pub style: Style<'c>,
    shown: Claims,
    columns: Option<Columns>,
}

impl<'c> Log<'c> {
    pub fn new(style: Style<'c>) -> Self {
        Self {
            style,
            shown: Claims::new(),
            columns: None,
        }
    }

    /// Empty if nothing that the style shows has changed.
    pub fn advance(&mut self, claims: &Claims) -> String {
        let gone = self
            .shown
            .extract_if(.., |place, _| !claims.contains_key(place));
        let mut entries: Vec<_> = gone
            .map(|(_, claim)| self.style.entry(&claim, true))
            .collect();
        for (place, claim) in claims {
            if self.shown.get(place) != Some(claim) {
                let earlier = self.shown.insert(place.clone(), claim.clone());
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
            // Room for the longest of the usual reasons, so that later rows stay under the header.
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
