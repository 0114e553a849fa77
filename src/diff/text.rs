//! Describes a comparison in words. Claims that change in the same way are listed together.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::Value;

use super::change::{Action, Change, ChangedObject, Diff, OldSpelling};

const MAX_CLAIMS_NAMED: usize = 5;
/// The most characters of a value that are shown.
const MAX_VALUE_LENGTH: usize = 120;

/// Returns the lines of the description. They quote names and values from the cluster and the
/// proposal, so the caller must escape them for its medium.
pub fn text_lines(diff: &Diff) -> Vec<String> {
    let mut lines: Vec<String> = diff.objects.iter().flat_map(|it| block(&[it])).collect();
    // Claims are grouped without regard to values, since most contain the claim's name or the like.
    let mut groups: BTreeMap<_, Vec<&ChangedObject>> = BTreeMap::new();
    for claim in &diff.claims {
        let shape = claim
            .changes
            .iter()
            .map(|it| (&it.stage, &it.field, it.action));
        let key = (&claim.group, &claim.kind, shape.collect::<Vec<_>>());
        groups.entry(key).or_default().push(claim);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| (Reverse(group.len()), group.first().map(|it| name(it))));
    lines.extend(groups.iter().flat_map(|group| block(group)));
    lines.extend(diff.old_spellings.iter().flat_map(old_spelling_block));
    lines.push(summary(diff));
    lines
}

/// Returns a heading, every claim that uses an old spelling, and then an empty line.
fn old_spelling_block(old: &OldSpelling) -> Vec<String> {
    let (kind, field, current) = (&old.kind, &old.field, &old.renamed_to);
    let claims = match old.claims.len() {
        1 => format!("1 {kind} claim still sets"),
        count => format!("{count} {kind} claims still set"),
    };
    let mut lines = vec![format!("{claims} {field}, which is now {current}:")];
    let rows = old.claims.chunks(MAX_CLAIMS_NAMED);
    lines.extend(rows.map(|names| format!("  {}", names.join(" "))));
    lines.push(String::new());
    lines
}

/// Returns a heading and the changes for objects that change in the same way, and then an empty
/// line.
fn block(group: &[&ChangedObject]) -> Vec<String> {
    let Some(first) = group.first() else {
        return Vec::new();
    };
    let names: Vec<_> = group
        .iter()
        .take(MAX_CLAIMS_NAMED)
        .map(|it| name(it))
        .collect();
    let (kind, names) = (&first.kind, names.join(", "));
    let mut lines = vec![match group.len() {
        1 => format!("{kind} {names}"),
        count @ ..=MAX_CLAIMS_NAMED => format!("{count} {kind} claims: {names}"),
        count => format!(
            "{count} {kind} claims: {names} and {} more",
            count - MAX_CLAIMS_NAMED
        ),
    }];
    for (index, change) in first.changes.iter().enumerate() {
        let is_shared = group
            .iter()
            .all(|other| other.changes.get(index) == Some(change));
        lines.push(if is_shared {
            format!("  {}", line(change))
        } else {
            format!("  {} (in {}; it varies)", line(change), name(first))
        });
    }
    lines.push(String::new());
    lines
}

fn name(object: &ChangedObject) -> String {
    match &object.namespace {
        Some(namespace) => format!("{namespace}/{}", object.name),
        None => object.name.clone(),
    }
}

fn line(change: &Change) -> String {
    let (sign, prefix) = match change.action {
        Action::Add => ('+', ""),
        Action::Change => ('~', ""),
        Action::Remove | Action::Destroy | Action::Retain => ('-', ""),
        Action::Unknown | Action::MayDestroy => ('?', ""),
        Action::Move | Action::Breaking => ('!', ""),
        Action::Invalid => ('!', "would no longer validate: "),
        Action::Fail => ('!', "would not render: "),
        Action::Pinned | Action::Paused | Action::Halted => ('=', ""),
    };
    let stage = change.stage.as_ref().map(|stage| format!("stage {stage}"));
    let values = match (&change.before, &change.after) {
        (Some(before), Some(after)) => Some(transition(before, after)),
        (Some(only), None) | (None, Some(only)) => Some(cut(&only.to_string(), 0)),
        (None, None) => change.sensitive.then(|| "(sensitive)".to_owned()),
    };
    let parts = [
        stage,
        change.field.clone(),
        change.detail.clone().or(values),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        format!("{sign} is new")
    } else {
        format!("{sign} {prefix}{}", parts.join(": "))
    }
}

/// Returns `before → after`. Long values are shown from just before their first difference.
fn transition(before: &Value, after: &Value) -> String {
    let (before, after) = (before.to_string(), after.to_string());
    let shared = before.chars().zip(after.chars());
    let start = match shared.take_while(|(one, other)| one == other).count() {
        count if count < MAX_VALUE_LENGTH / 2 => 0,
        count => count - MAX_VALUE_LENGTH / 4,
    };
    format!("{} → {}", cut(&before, start), cut(&after, start))
}

fn cut(text: &str, start: usize) -> String {
    let mut rest = text.chars().skip(start);
    let shown: String = rest.by_ref().take(MAX_VALUE_LENGTH).collect();
    let mark = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{shown}{}", mark(start > 0), mark(rest.next().is_some()))
}

fn summary(diff: &Diff) -> String {
    let having = |actions: &[Action]| {
        let has =
            |claim: &&ChangedObject| claim.changes.iter().any(|it| actions.contains(&it.action));
        diff.claims.iter().filter(has).count()
    };
    let pinned = diff.claims.iter().filter(|it| it.is_only_pinned()).count();
    let mut parts = vec![format!(
        "{} of {} claims would change",
        diff.claims.len() - pinned,
        diff.claims.len() + diff.unchanged
    )];
    let counts = [
        (having(&[Action::Destroy]), "would destroy a stage"),
        (having(&[Action::MayDestroy]), "may destroy one"),
        (having(&[Action::Move, Action::Fail]), "would stall"),
        (having(&[Action::Invalid]), "would be invalid"),
        (pinned, "kept by a pin"),
    ];
    let counts = counts.iter().filter(|(count, _)| *count > 0);
    parts.extend(counts.map(|(count, what)| format!("{count} {what}")));
    parts.join("; ")
}
