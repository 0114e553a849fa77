//! Holds JSON in a fraction of the memory of its text.
//!
//! One object is too small to compress well, but it differs little from the others of its kind. So each
//! is compressed against a dictionary, which is the text of a few earlier ones.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::{DeserializeOwned, Error as _};

/// A longer dictionary makes each compression slower.
const MAX_DICTIONARY_BYTES: usize = 4 << 10;
/// An old dictionary stays for as long as any text needs it, so each must serve this many.
const MIN_USES: usize = 50;

/// Compresses the objects of one kind.
pub struct Compressor(Mutex<Dictionary>);

struct Dictionary {
    text: Option<Arc<[u8]>>,
    uses_left: usize,
}

/// A value as compressed JSON.
pub struct Compressed {
    dictionary: Arc<[u8]>,
    bytes: Box<[u8]>,
}

impl Compressor {
    /// Returns a compressor that has seen nothing yet.
    pub const fn new() -> Self {
        Self(Mutex::new(Dictionary {
            text: None,
            uses_left: 0,
        }))
    }

    /// Compresses a value. If that saves less than three quarters, later ones can refer to its text.
    pub fn compress(&self, value: &impl Serialize) -> serde_json::Result<Compressed> {
        let text = serde_json::to_vec(value)?;
        let dictionary = self.0.lock().text.clone().unwrap_or_default();
        let bytes = lz4_flex::block::compress_prepend_size_with_dict(&text, &dictionary);
        let mut latest = self.0.lock();
        latest.uses_left = latest.uses_left.saturating_sub(1);
        if latest.uses_left == 0 && bytes.len() > text.len() / 4 {
            let both = [&*dictionary, &text].concat();
            let start = both.len().saturating_sub(MAX_DICTIONARY_BYTES);
            (latest.text, latest.uses_left) = (Some(both[start..].into()), MIN_USES);
        }
        Ok(Compressed {
            dictionary,
            bytes: bytes.as_slice().into(),
        })
    }
}

impl Compressed {
    /// Returns the value as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        let text =
            lz4_flex::block::decompress_size_prepended_with_dict(&self.bytes, &self.dictionary);
        serde_json::from_slice(&text.map_err(serde_json::Error::custom)?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::base::identity::hash;

    /// Returns an object of one of several shapes, which share nothing.
    fn object(shape: usize, number: usize) -> Value {
        let field = |it: usize| hash(&[&format!("{shape} {it}")]);
        json!({"name": number, "fields": (0..40).map(field).collect::<Vec<_>>()})
    }

    #[test]
    fn each_value_comes_back_whatever_has_become_of_the_dictionary() {
        let compressor = Compressor::new();
        let odd = [
            json!(1),
            json!(""),
            json!("é\0".repeat(MAX_DICTIONARY_BYTES)),
        ];
        let values = (0..500).map(|it| object(it / 20, it));
        let values: Vec<_> = odd.clone().into_iter().chain(values).chain(odd).collect();
        let held = values.iter().map(|it| compressor.compress(it).unwrap());
        let held: Vec<_> = held.collect();
        let parsed: Vec<Value> = held.iter().map(|it| it.parse().unwrap()).collect();
        assert_eq!(parsed, values);
    }

    #[test]
    fn objects_of_a_few_shapes_soon_take_a_tenth_of_their_text() {
        let compressor = Compressor::new();
        for number in 0..6 * MIN_USES {
            let value = object(number % 3, number);
            let size = compressor.compress(&value).unwrap().bytes.len();
            assert!(
                number < 3 * MIN_USES || size < value.to_string().len() / 10,
                "{number}"
            );
        }
    }
}
