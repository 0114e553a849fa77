//! Makes transition rules hold across a rename. Those of a renamed field move to its object.
//!
//! The API server runs such a rule only if the old and the new claim have the field by the same
//! name. Left in place, `immutable` would not stop an edit that also changes the spelling.

use super::equality::{mean_the_same, stored_alike};
use super::group::{Group, groups, has_renames};
use super::translate::{Translator, selector};
use super::values::Renames;
use crate::base::fault::Problem;
use crate::expr::{Cel, Token};
use crate::schema::apiextensions::ValidationRule;
use crate::schema::props::{self, Schema};
use crate::schema::rules::{self, UNCHANGED};

/// Removes the transition rules from the renamed fields of `object`, and returns the translated
/// rules that take their place.
pub fn lift(object: &mut Schema, renames: &Renames) -> Result<Vec<ValidationRule>, Problem> {
    let translator = Translator::new(object, renames);
    let (mut lifted, mut covered) = (Vec::new(), Vec::new());
    for group in groups(object) {
        let current = &group.current;
        let mut found = Vec::new();
        let mut rest = current.schema.clone();
        take(&mut rest, &[current.name.to_owned()], renames, &mut found);
        for (path, rule) in &found {
            lifted.push(on_parent(object, path, rule, &translator)?);
        }
        let has_transition = |schema: &Schema| {
            let mut rules = props::rules(schema).iter();
            rules.any(|rule| is_transition(rule, renames))
        };
        if props::any_within(&rest, &has_transition) {
            lifted.push(unchanged_while_respelled(object, &group, &translator)?);
        }
        if !found.is_empty() {
            let alike = group.spellings();
            let alike = alike.filter(|it| group.is_same_shape(it, current));
            covered.extend(alike.map(|it| it.name.to_owned()));
        }
    }
    for (name, field) in object.properties.iter_mut().flatten() {
        if covered.contains(name) {
            take(field, &[], renames, &mut Vec::new());
        }
    }
    Ok(lifted)
}

fn is_transition(rule: &ValidationRule, renames: &Renames) -> bool {
    let cel = renames.validator().expression(&rule.rule);
    cel.is_some_and(rules::is_transition)
}

/// Moves to `found` the transition rules that a path of field names leads to. Those in a list or a
/// map stay, as do those that also run when there is no old value.
fn take(
    schema: &mut Schema,
    path: &[String],
    renames: &Renames,
    found: &mut Vec<(Vec<String>, ValidationRule)>,
) {
    schema.x_kubernetes_validations.take_if(|rules| {
        let can_move = |rule: &mut ValidationRule| {
            rule.optional_old_self != Some(true) && is_transition(rule, renames)
        };
        let moved = rules.extract_if(.., can_move);
        found.extend(moved.map(|rule| (path.to_vec(), rule)));
        rules.is_empty()
    });
    let groups = groups(schema);
    let old = groups.iter().flat_map(|group| &group.old);
    let old: Vec<String> = old.map(|it| it.name.to_owned()).collect();
    for (name, field) in schema.properties.iter_mut().flatten() {
        let path = [path, std::slice::from_ref(name)].concat();
        // A rule on the current spelling covers the old ones.
        let mut repeated = Vec::new();
        let found = if old.contains(name) {
            &mut repeated
        } else {
            &mut *found
        };
        take(field, &path, renames, found);
    }
}

/// Returns a translated `rule` of `schema` itself. `immutable` then compares meanings, if it can.
pub fn in_place(
    schema: &Schema,
    rule: &ValidationRule,
    translator: &Translator,
) -> Result<ValidationRule, Problem> {
    let holds_renames = props::children(schema).any(|(_, child)| has_renames(child));
    let source = (rule.rule == UNCHANGED && holds_renames)
        .then(|| mean_the_same("self", "oldSelf", schema))
        .flatten();
    let spelled_out = source.map(|source| ValidationRule {
        rule: source,
        message: Some(message(rule)),
        ..rule.clone()
    });
    let translated = spelled_out.and_then(|rule| translator.rule(&rule).ok());
    translated.map_or_else(|| translator.rule(rule), Ok)
}

fn message(rule: &ValidationRule) -> String {
    let default = || rules::default_message(&rule.rule);
    rule.message.clone().unwrap_or_else(default)
}

/// Returns the rule of the field at `path` below `object` as a translated rule of `object`.
fn on_parent(
    object: &Schema,
    path: &[String],
    rule: &ValidationRule,
    translator: &Translator,
) -> Result<ValidationRule, Problem> {
    let (mut selection, mut tests) = (String::new(), Vec::new());
    for name in path {
        selection = format!("{selection}.{}", selector(name)?);
        tests.push(format!("has(self{selection}) && has(oldSelf{selection})"));
    }
    let moved = |source: &str| {
        let select = |word: &str, is_member: bool| {
            (!is_member && matches!(word, "self" | "oldSelf")).then(|| format!("{word}{selection}"))
        };
        let tokens = Cel::compile_rule(source)?.tokens();
        Ok::<_, Problem>(Token::print(&Token::replace_words(&tokens, &select)))
    };
    let unless_unchanged = |unchanged: String| {
        let mut source = format!("!({}) || {unchanged}", tests.join(" && "));
        if rule.rule != UNCHANGED {
            source = format!("{source} || ({})", moved(&rule.rule)?);
        }
        let keys = path.iter().map(|name| format!("['{name}']"));
        translator.rule(&ValidationRule {
            rule: source,
            message: Some(message(rule)),
            message_expression: rule.message_expression.as_deref().map(moved).transpose()?,
            field_path: Some(keys.chain(rule.field_path.clone()).collect()),
            ..rule.clone()
        })
    };
    let [new, old] = ["self", "oldSelf"].map(|root| format!("{root}{selection}"));
    let field = (path.iter()).try_fold(object, |schema, name| props::property(schema, name));
    let spelled_out = field.and_then(|field| mean_the_same(&new, &old, field));
    let translated = spelled_out.and_then(|source| unless_unchanged(source).ok());
    translated.map_or_else(|| unless_unchanged(stored_alike(&new, &old)), Ok)
}

/// Returns the rule that an edit changes either the spelling of a field or its value. The rules
/// that could not be moved then see every change of the value.
fn unchanged_while_respelled(
    object: &Schema,
    group: &Group,
    translator: &Translator,
) -> Result<ValidationRule, Problem> {
    let mut tests = Vec::new();
    for name in group.names() {
        let name = selector(name)?;
        tests.push(format!("has(self.{name}) == has(oldSelf.{name})"));
    }
    let name = group.current.name;
    let rule = ValidationRule {
        rule: UNCHANGED.to_owned(),
        message: Some("change the field's spelling and its value in separate edits".to_owned()),
        ..ValidationRule::default()
    };
    let mut rule = on_parent(object, &[name.to_owned()], &rule, translator)?;
    rule.rule = format!("{} || {}", tests.join(" && "), rule.rule);
    Ok(rule)
}
