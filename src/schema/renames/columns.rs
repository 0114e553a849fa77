//! Makes a printer column show a renamed field in whichever spelling a claim has.

use super::group::groups;
use crate::schema::props::{self, Schema};

/// Returns a column's `path` with each renamed field replaced by the union of its spellings, as in
/// `.spec['sizeGB','size']`. The API server shows the first that a claim has. A spelling that needs
/// a conversion is left out, since its value would mislead.
pub fn column_path(path: &str, full: &Schema) -> String {
    let Some(mut rest) = path.strip_prefix(".spec") else {
        return path.to_owned();
    };
    let (mut result, mut schema) = (".spec".to_owned(), Some(full));
    while let Some(parent) = schema {
        if let Some((index, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
            result = format!("{result}[{index}]");
            (schema, rest) = (props::items(parent), after);
        } else if let Some(dotted) = rest.strip_prefix('.') {
            let (key, after) = dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()));
            result += &selection(parent, key);
            (schema, rest) = (props::entry(parent, key), after);
        } else {
            break;
        }
    }
    result + rest
}

fn selection(object: &Schema, key: &str) -> String {
    let is_plain = |name: &str| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    let mut names = Vec::new();
    for group in groups(object).iter().filter(|it| it.current.name == key) {
        let alike = group.spellings();
        let alike = alike.filter(|it| is_plain(it.name) && group.is_same_shape(it, &group.current));
        names.extend(alike.map(|it| format!("'{}'", it.name)));
    }
    match names.len() {
        ..=1 => format!(".{key}"),
        _ => format!("[{}]", names.join(",")),
    }
}
