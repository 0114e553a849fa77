//! Writes a claim API as a reference page, in GitHub's Markdown.

use serde_json::Value;

use super::api::Api;
use crate::api::JsonMap;
use crate::base::fault::FieldPath;
use crate::cli::terminal::is_hidden;

const BOUNDS: [(&str, &str); 11] = [
    ("minimum", "Minimum"),
    ("maximum", "Maximum"),
    ("multipleOf", "Multiple of"),
    ("minLength", "Minimum length"),
    ("maxLength", "Maximum length"),
    ("minItems", "Minimum items"),
    ("maxItems", "Maximum items"),
    ("minProperties", "Minimum entries"),
    ("maxProperties", "Maximum entries"),
    ("pattern", "Pattern"),
    ("format", "Format"),
];

/// Returns the page for one API.
pub fn page(api: &Api) -> String {
    let (composition, claim) = (&api.composition, &api.composition.claim);
    let spec = &api.spec;
    let mut parts = vec![
        format!("# {}", claim.kind),
        format!(
            "`apiVersion: {}`, `kind: {}`",
            claim.api_version, claim.kind
        ),
    ];
    parts.extend(claim.description.as_deref().map(prose));
    parts.extend(
        claim
            .deprecated
            .as_deref()
            .map(|why| format!("**Deprecated:** {}", prose(why))),
    );
    let mut section = |title: &str, head: &str, lines: Vec<String>| {
        if !lines.is_empty() {
            parts.push(format!("## {title}\n\n{head}{}", lines.join("\n")));
        }
    };
    let mut rows = Vec::new();
    add_rows(spec, "", &mut rows);
    let head = "| Field | Type | Required | Default | Description |\n|---|---|---|---|---|\n";
    section("Spec", head, rows);
    section(
        "Rules",
        "",
        rules(spec).map(|rule| format!("- {rule}")).collect(),
    );
    let bullet = |name: &String| format!("- {}", code(name));
    let status = leaves(&composition.status, &FieldPath::default());
    section("Status", "", status.iter().map(bullet).collect());
    if let Some(secret) = &composition.connection_secret {
        let default = format!("NAME-{}", claim.kind.to_lowercase());
        let name = code(secret.name.as_ref().unwrap_or(&default));
        let head = format!("The Secret {name}, beside the claim, holds:\n\n");
        section(
            "Connection Secret",
            &head,
            secret.data.keys().map(bullet).collect(),
        );
    }
    parts.join("\n\n") + "\n"
}

/// Adds a row for each field at any depth. The required fields of an object come first.
fn add_rows(schema: &Value, path: &str, rows: &mut Vec<String>) {
    let is_required = |name: &str, field: &Value| {
        let mut required = schema["required"].as_array().into_iter().flatten();
        required.any(|required| required == name) && field["default"].is_null()
    };
    let mut fields: Vec<_> = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .collect();
    fields.sort_by_key(|(name, field)| !is_required(name, field));
    for (name, field) in fields {
        let path = format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
        let cells = [
            code(&path),
            type_name(field),
            if is_required(name, field) { "yes" } else { "" }.to_owned(),
            field
                .get("default")
                .map(|default| code(&default.to_string()))
                .unwrap_or_default(),
            description(field),
        ];
        let cells = cells.map(|cell| cell.replace('|', "\\|"));
        rows.push(format!("| {} |", cells.join(" | ")));
        add_rows(field, &path, rows);
    }
    for (keyword, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            add_rows(&schema[keyword], &format!("{path}{step}"), rows);
        }
    }
}

fn type_name(schema: &Value) -> String {
    let values = &schema["additionalProperties"];
    match schema["type"].as_str() {
        Some("array") if schema["x-kubernetes-list-type"] == "set" => {
            format!("set of {}", type_name(&schema["items"]))
        }
        Some("array") => format!("list of {}", type_name(&schema["items"])),
        Some("object") if values.is_object() => format!("map of {}", type_name(values)),
        Some(name) => name.to_owned(),
        None if schema["x-kubernetes-int-or-string"] == true => "integer or string".to_owned(),
        None => "any".to_owned(),
    }
}

fn description(schema: &Value) -> String {
    let mut parts = Vec::from_iter(schema["description"].as_str().map(prose));
    let shown = |value: &Value| match value {
        Value::String(text) => code(text),
        // A bound is stored as a float, which Rust prints with no `.0`.
        Value::Number(number) if number.is_f64() => {
            code(&number.as_f64().unwrap_or_default().to_string())
        }
        other => code(&other.to_string()),
    };
    if let Some(names) = schema["x-claimform-renamed-from"].as_array() {
        let names: Vec<_> = names.iter().map(shown).collect();
        parts.push(format!(
            "Formerly, and still accepted as: {}",
            names.join(", ")
        ));
    }
    if let Some(choices) = schema["enum"].as_array() {
        let choices: Vec<_> = choices.iter().map(shown).collect();
        parts.push(format!("One of: {}", choices.join(", ")));
    }
    for (keyword, label) in BOUNDS {
        let is_exclusive =
            matches!(label, "Minimum" | "Maximum") && schema[format!("exclusive{label}")] == true;
        let aside = if is_exclusive { " (exclusive)" } else { "" };
        parts.extend(
            schema
                .get(keyword)
                .map(|bound| format!("{label}: {}{aside}", shown(bound))),
        );
    }
    parts.extend(rules(schema).map(|rule| format!("Rule: {rule}")));
    for (keyword, label) in [
        ("items", "Each item"),
        ("additionalProperties", "Each value"),
    ] {
        let inner = schema
            .get(keyword)
            .map(description)
            .filter(|text| !text.is_empty());
        parts.extend(inner.map(|text| format!("{label}: {text}")));
    }
    parts.join("<br>")
}

fn rules(schema: &Value) -> impl Iterator<Item = String> {
    let rules = schema["x-kubernetes-validations"]
        .as_array()
        .into_iter()
        .flatten();
    rules.map(|rule| {
        let text = |key: &str| rule[key].as_str();
        let what = text("message").map_or_else(|| code(text("rule").unwrap_or_default()), prose);
        match text("fieldPath") {
            Some(field) => format!("{}: {what}", code(field)),
            None => what,
        }
    })
}

/// Returns the path of each field that is not a map.
fn leaves(fields: &JsonMap, at: &FieldPath) -> Vec<String> {
    let below = |(key, value): (&String, &Value)| match value {
        Value::Object(fields) => leaves(fields, &at.key(key)),
        _ => vec![at.key(key).to_string()],
    };
    fields.iter().flat_map(below).collect()
}

/// Returns the text on one line, with everything escaped that Markdown would interpret.
fn prose(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    let (mut escaped, mut is_start) = (String::new(), true);
    for c in words.join(" ").chars().filter(|c| !is_hidden(*c)) {
        // At the start of a line, these would begin a list.
        if "\\`*_[]<>&#~$".contains(c) || is_start && "-+.)".contains(c) {
            escaped.push('\\');
        }
        is_start &= c.is_ascii_digit();
        escaped.push(c);
    }
    escaped
}

/// Returns the text as a code span, whatever backticks it holds.
fn code(text: &str) -> String {
    let text = text.replace(is_hidden, " ");
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let space = if longest_run > 0 || text.is_empty() {
        " "
    } else {
        ""
    };
    format!("{fence}{space}{text}{space}{fence}")
}
