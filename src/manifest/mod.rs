//! Reads YAML and JSON files as kubectl does. Each object remembers where it was written, so that a
//! fault can be shown with its file, line and column.

mod document;
mod error;
mod files;
mod json;
mod layout;
mod load;
mod location;
mod position;
mod problems;
mod recovery;
mod scalar;
mod size;
#[cfg(test)]
mod tests;
mod yaml;

pub use document::Document;
pub use error::Error;
pub use files::read as read_text;
pub use load::{load_all, load_one};
pub use location::{Location, Quote};
