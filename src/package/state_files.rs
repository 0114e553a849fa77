//! Tells state and saved plans by their content, as they can be saved under any name.

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::configuration;

/// The keys that tell OpenTofu's JSON documents from others.
#[derive(Deserialize)]
struct Keys {
    #[serde(rename = "terraform_version")]
    _version: IgnoredAny,
    /// In a state file.
    lineage: Option<IgnoredAny>,
    /// In what `tofu show -json` prints.
    format_version: Option<IgnoredAny>,
    planned_values: Option<IgnoredAny>,
    values: Option<IgnoredAny>,
}

/// What the file is, in words, if it is one that holds a run's values.
pub fn identify(path: &str, content: &[u8]) -> Option<&'static str> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_named_state = name.ends_with(".tfstate")
        || (name.contains(".tfstate.") && !configuration::is_configuration(name));
    if is_named_state {
        return Some("a state file");
    }
    if first_in_zip(content) == Some(b"tfplan") {
        return Some("a saved plan");
    }
    let text = configuration::text(content).trim_ascii_start();
    let keys: Keys = serde_json::from_slice(text.starts_with(b"{").then_some(text)?).ok()?;
    let is_shown = keys.format_version.is_some();
    if is_shown && keys.planned_values.is_some() {
        Some("a saved plan")
    } else {
        (keys.lineage.is_some() || (is_shown && keys.values.is_some())).then_some("a state file")
    }
}

/// The name of a zip archive's first entry. Its length is at byte 26, and it starts at byte 30.
fn first_in_zip(content: &[u8]) -> Option<&[u8]> {
    let length = content.get(26..)?.first_chunk()?;
    let name = content.get(30..30 + usize::from(u16::from_le_bytes(*length)));
    name.filter(|_| content.starts_with(b"PK\x03\x04"))
}
