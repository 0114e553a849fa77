//! Makes untrusted text safe to print in a terminal, and lines it up in columns.

use std::fmt::Write;

use console::{Alignment, measure_text_width, pad_str};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The most characters that [`escaped`] keeps. A message can quote a value of any length.
const MAX_CHARACTERS: usize = 1000;

/// Returns whether a character could move a terminal's cursor, hide text or reorder it.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// Returns the text as one line of limited length, with hidden characters written as escapes. It is
/// for text from the user's own files, who may need to find those characters.
pub fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for (count, c) in text.chars().enumerate() {
        match c {
            _ if count == MAX_CHARACTERS => return shown + "…",
            '\t' => shown.push(' '),
            _ if is_hidden(c) || matches!(c, '\u{2028}' | '\u{2029}') => {
                shown.extend(c.escape_default());
            }
            _ => shown.push(c),
        }
    }
    shown
}

/// Returns the text as one line of any length, with hidden characters written as JSON's escapes. It is
/// for the values in a plan, where dropping a character could hide the very change that is approved.
pub fn visible(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            '\n' | '\t' => shown.push(' '),
            _ if is_hidden(c) || matches!(c, '\u{2028}' | '\u{2029}') => {
                let _ = write!(shown, "\\u{:04x}", u32::from(c));
            }
            _ => shown.push(c),
        }
    }
    shown
}

/// Returns a copy of an object from the cluster in which all text has gone through [`visible`].
pub fn with_visible_text<T: Serialize + DeserializeOwned>(object: T) -> serde_json::Result<T> {
    fn convert(value: &mut Value) {
        match value {
            Value::String(text) => *text = visible(text),
            Value::Array(items) => items.iter_mut().for_each(convert),
            Value::Object(map) => map.values_mut().for_each(convert),
            _ => {}
        }
    }
    let mut value = serde_json::to_value(object)?;
    convert(&mut value);
    serde_json::from_value(value)
}

/// Applies [`escaped`] to each line, and keeps the line breaks.
pub fn escaped_lines(text: &str) -> String {
    text.lines().map(escaped).collect::<Vec<_>>().join("\n")
}

/// Returns the text as one line, without its hidden characters. It is for text from the cluster,
/// which could otherwise pass for a line that claimform printed.
pub fn printable(text: &str) -> String {
    let words = text
        .split_whitespace()
        .map(|word| word.replace(is_hidden, ""));
    let words: Vec<String> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ")
}

/// The widths of a table's columns. They only grow, so that rows which are printed later line up
/// with earlier ones.
#[derive(Default)]
pub struct Columns(Vec<usize>);

impl Columns {
    /// Widens the columns to hold these rows.
    pub fn fit<'r>(&mut self, rows: impl IntoIterator<Item = &'r Vec<String>>) {
        for row in rows {
            self.0.resize(self.0.len().max(row.len()), 0);
            for (width, cell) in self.0.iter_mut().zip(row) {
                *width = measure_text_width(cell).max(*width);
            }
        }
    }

    /// Returns a row with each cell padded to the width of its column.
    pub fn line(&self, row: &[String]) -> String {
        let cells = row.iter().zip(&self.0);
        let cells = cells.map(|(cell, width)| pad_str(cell, *width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    }

    /// Returns the lines of a whole table.
    pub fn align(rows: &[Vec<String>]) -> Vec<String> {
        let mut columns = Self::default();
        columns.fit(rows);
        rows.iter().map(|row| columns.line(row)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_line_breaks_and_reordering_marks_are_removed() {
        assert_eq!(
            printable("a\u{1b}[2J\r\n  b\u{9b}c \u{7} \u{202e}dé\u{2028}e"),
            "a[2J bc dé e"
        );
    }

    #[test]
    fn columns_line_up_by_width_on_the_screen() {
        let rows = [["数据", "x"], ["a", "y"], ["b", ""]].map(|row| row.map(String::from).to_vec());
        assert_eq!(Columns::align(&rows), ["数据  x", "a     y", "b"]);
    }
}
