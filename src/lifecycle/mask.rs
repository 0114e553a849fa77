//! Hides secrets in text that the claim's author will read.
//!
//! The claim's author chooses both the secrets and much of the text. The text is therefore scanned
//! only once, before anything in it is replaced, and the time and the size of the result are linear
//! in the input.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use serde_json::Value;

const MASK: &str = "***";
/// A secret with fewer bytes than this is hidden only where it is a whole word. Otherwise the
/// secret `1` would hide that digit throughout a message.
const SHORTEST_INSIDE_A_WORD: usize = 4;
/// A secret with more bytes than this is searched for in pieces of this length, which limits the
/// work at each position in the text.
const LONGEST_PIECE: usize = 32;

const URL_ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

/// A set of secrets to hide in text.
#[derive(Default)]
pub struct Mask {
    /// The byte strings to hide. Each is a short secret, or a piece of a long one.
    pieces: HashSet<Box<[u8]>>,
    /// The distinct lengths of `pieces`.
    piece_lengths: BTreeSet<usize>,
    /// The words within secrets, in lower case.
    words: HashSet<String>,
}

impl Mask {
    /// Adds each string and number in the value as a secret, in every form in which OpenTofu and
    /// providers print it: bare, quoted, wrapped, split into lines, in a URL, or in Base64.
    pub fn add(&mut self, secret: &Value) {
        match secret {
            Value::String(text) => {
                let quoted = secret.to_string();
                let escaped = quoted.get(1..quoted.len() - 1).unwrap_or_default();
                let as_hcl = escaped.replace("${", "$${").replace("%{", "%%{");
                // Go's JSON, and so `jsonencode`, escapes these three too.
                let as_go = (escaped.replace('&', "\\u0026").replace('<', "\\u003c"))
                    .replace('>', "\\u003e");
                let in_a_url = utf8_percent_encode(text, URL_ESCAPED).to_string();
                let in_a_query = in_a_url.replace("%20", "+");
                for spelling in
                    BTreeSet::from([text, escaped, &as_hcl, &as_go, &in_a_url, &in_a_query])
                {
                    self.add_spelling(spelling);
                    self.add_spelling(&spelling.split_whitespace().collect::<Vec<_>>().join(" "));
                }
                if text.len() >= SHORTEST_INSIDE_A_WORD {
                    self.add_spelling(&data_encoding::BASE64.encode(text.as_bytes()));
                }
                let lines = text.lines().map(str::trim);
                (lines.filter(|line| line.len() >= SHORTEST_INSIDE_A_WORD))
                    .for_each(|line| self.add_spelling(line));
            }
            Value::Number(number) => self.add_spelling(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(map) => map.values().for_each(|item| self.add(item)),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// Adds the value as a secret, and also each word in it and in its keys. Use this for a secret
    /// that a module may split into parts.
    pub fn add_with_parts(&mut self, secret: &Value) {
        self.add(secret);
        for_each_text(secret, &mut |text| {
            let parts = words(text).filter(|word| word.len() >= SHORTEST_INSIDE_A_WORD);
            self.words.extend(parts.map(str::to_lowercase));
        });
    }

    /// Adds the value as a secret, and its parts too if `with_parts` is true.
    pub fn add_as(&mut self, secret: &Value, with_parts: bool) {
        if with_parts {
            self.add_with_parts(secret);
        } else {
            self.add(secret);
        }
    }

    /// Adds one printed form of a secret, cut into pieces if it is long.
    fn add_spelling(&mut self, spelling: &str) {
        let bytes = spelling.as_bytes();
        let length = bytes.len().min(LONGEST_PIECE);
        if length > 0 {
            let last = bytes.rchunks(length).take(1);
            (self.pieces).extend(bytes.chunks_exact(length).chain(last).map(Box::from));
            self.piece_lengths.insert(length);
        }
    }

    /// Returns the text with each run of hidden characters replaced by `***`.
    pub fn apply(&self, text: &str) -> String {
        Self::apply_all(&[self], text)
    }

    /// Applies several masks at once. One after the other, the first could cut a secret of the second
    /// into parts that the second does not know.
    pub fn apply_all(masks: &[&Self], text: &str) -> String {
        let mut hidden = vec![false; text.len()];
        // OpenTofu wraps long lines, by putting a line break in place of a space.
        let unwrapped = text.contains('\n').then(|| text.replace('\n', " "));
        for mask in masks {
            for spelling in [Some(text), unwrapped.as_deref()].into_iter().flatten() {
                for (is_hidden, is_too) in hidden.iter_mut().zip(mask.hidden_bytes(spelling)) {
                    *is_hidden |= is_too;
                }
            }
        }
        let (mut masked, mut was_hidden) = (String::new(), false);
        for (start, character) in text.char_indices() {
            let is_hidden = hidden[start..start + character.len_utf8()].contains(&true);
            match (is_hidden, was_hidden) {
                (false, _) => masked.push(character),
                (true, false) => masked.push_str(MASK),
                (true, true) => {}
            }
            was_hidden = is_hidden;
        }
        masked
    }

    /// Returns the substrings that the mask would hide in the value and in its keys.
    pub fn find_all(&self, value: &Value) -> Vec<String> {
        let mut found = Vec::new();
        for_each_text(value, &mut |text| {
            let hidden = self.hidden_bytes(text);
            let mut start = 0;
            for run in hidden.chunk_by(|one, other| one == other) {
                let bytes = &text.as_bytes()[start..start + run.len()];
                found.extend(run[0].then(|| String::from_utf8_lossy(bytes).into_owned()));
                start += run.len();
            }
        });
        found
    }

    /// Returns, for each byte of the text, whether it must be hidden.
    fn hidden_bytes(&self, text: &str) -> Vec<bool> {
        let mut hidden = vec![false; text.len()];
        let is_inside_a_word = |start: usize, end: usize| {
            (text.get(..start)).is_some_and(|before| before.ends_with(char::is_alphanumeric))
                || (text.get(end..)).is_some_and(|after| after.starts_with(char::is_alphanumeric))
        };
        for &length in &self.piece_lengths {
            for (start, window) in text.as_bytes().windows(length).enumerate() {
                let end = start + length;
                if self.pieces.contains(window)
                    && (length >= SHORTEST_INSIDE_A_WORD || !is_inside_a_word(start, end))
                {
                    hidden[start..end].fill(true);
                }
            }
        }
        for word in words(text).filter(|word| self.words.contains(&word.to_lowercase())) {
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            hidden[start..start + word.len()].fill(true);
        }
        hidden
    }
}

/// Returns the text with everything in quotes or square brackets hidden, because that is where
/// OpenTofu prints values and instance keys.
pub fn without_values(text: &str) -> String {
    static VALUE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        let string = r#""(?:[^"\\]|\\.?)*(?:"|$)"#;
        Regex::new(&format!(
            r"(?s)(?<key>\[(?:{string}|[^\]\x22])*(?:\]|$))|{string}|`[^`]*(?:`|$)|\B'[^']*(?:'|$)"
        ))
    });
    let Ok(pattern) = VALUE.as_ref() else {
        return MASK.to_owned();
    };
    let hide = |found: &regex::Captures| match found.name("key") {
        Some(_) => "[***]",
        None => "\"***\"",
    };
    pattern.replace_all(text, hide).into_owned()
}

/// Splits the text at every character that is not a letter or a digit.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric())
}

/// Calls `visit` with each string, number and key in the value, at any depth.
fn for_each_text(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Number(number) => visit(&number.to_string()),
        Value::Array(items) => items.iter().for_each(|item| for_each_text(item, visit)),
        Value::Object(map) => map.iter().for_each(|(key, item)| {
            visit(key);
            for_each_text(item, visit);
        }),
        Value::Bool(_) | Value::Null => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// Returns a mask that hides this secret.
    fn mask_of(secret: &Value) -> Mask {
        let mut mask = Mask::default();
        mask.add(secret);
        mask
    }

    #[test]
    fn every_spelling_of_a_secret_is_hidden() {
        let mask = mask_of(
            &json!({"a": ["pa\"ss${x}", "line one\nline two"], "pin": 42, "b": "", "c": "a&b <c>"}),
        );
        for (text, expected) in [
            ("bad pa\"ss${x}!", "bad ***!"),
            (r#"got "pa\"ss$${x}""#, r#"got "***""#),
            ("key line one line two.", "key ***."),
            ("near line two", "near ***"),
            ("wrapped line\ntwo.", "wrapped ***."),
            ("encoded cGEic3Mke3h9", "encoded ***"),
            (r"json a\u0026b \u003cc\u003e", "json ***"),
            ("url a%26b+%3Cc%3E a%26b%20%3Cc%3E", "url *** ***"),
            ("pin 42, not 1420", "pin ***, not 1420"),
        ] {
            assert_eq!(mask.apply(text), expected);
        }
    }

    #[test]
    fn a_secret_that_looks_like_the_mask_hides_only_itself() {
        let mask = mask_of(&json!(["*", "**", "***", "hunter2"]));
        assert_eq!(mask.apply("a * b hunter2"), "a *** b ***");
    }

    #[test]
    fn secrets_that_overlap_are_both_hidden() {
        assert_eq!(
            mask_of(&json!(["abcd", "cdefg"])).apply("<abcdefg>"),
            "<***>"
        );
    }

    #[test]
    fn values_and_instance_keys_are_hidden_however_they_are_quoted() {
        for (text, expected) in [
            (r#"module.a["x\"]y"].t.b[0]"#, "module.a[***].t.b[***]"),
            (
                r#"key "a\"b" isn't in 'c' or `d`"#,
                r#"key "***" isn't in "***" or "***""#,
            ),
            (r#"cut off at "abc"#, r#"cut off at "***""#),
        ] {
            assert_eq!(without_values(text), expected);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

        /// Masking does one lookup of at most 32 bytes for each piece length at each byte of the
        /// text. A limit on the lengths therefore limits the time, so the test needs no clock.
        #[test]
        fn masking_is_linear_in_time_and_size(
            secrets in prop::collection::vec("[*aé\"\n ]{0,80}", 0..60),
            noise in "[*aé\" ]{0,200}",
        ) {
            let mask = mask_of(&json!(secrets));
            let text = format!("{noise} {} {noise}", secrets.join(" "));
            let masked = mask.apply(&text);

            prop_assert!(mask.piece_lengths.iter().all(|length| *length <= LONGEST_PIECE));
            let kept: usize = mask.pieces.iter().map(|piece| piece.len()).sum();
            prop_assert!(kept <= 36 * secrets.concat().len());
            prop_assert!(masked.len() <= MASK.len() * text.len());
            for secret in secrets.iter().filter(|it| it.len() >= 4 && !it.contains('*')) {
                prop_assert!(!masked.contains(secret), "{masked} shows {secret}");
            }
        }
    }
}
