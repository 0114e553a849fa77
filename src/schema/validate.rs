//! Validates a defaulted value against a schema, including its CEL rules.
//!
//! We do not use a JSON Schema library, because the result must agree with the API server. Its
//! dialect of OpenAPI differs from JSON Schema in nulls, patterns, formats and list types.

use std::collections::{HashMap, HashSet};

use regex::Regex;
use serde_json::Value;

use super::apiextensions::ValidationRule;
use super::props::{self, Schema};
use super::{formats, rules};
use crate::api::JsonMap;
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::expr::{Cel, ClaimBudget};

/// The most faults that are reported for one object. A list can hold any number of invalid items,
/// and each fault costs a search for a similar name and for its place in the file.
pub const MAX_FAULTS: usize = 100;
/// How many choices of an enum are compared for one unit of the work budget.
const CHOICES_PER_UNIT_OF_WORK: usize = 16;

/// Validates values against one schema. It holds the schema's patterns and CEL expressions, each
/// compiled once and keyed by its source.
#[derive(Debug, Default)]
pub struct Validator {
    patterns: HashMap<String, Result<Regex, Problem>>,
    /// The total size of the compiled patterns.
    pattern_bytes: usize,
    expressions: HashMap<String, Result<Cel, Problem>>,
}

impl Validator {
    /// Compiles every pattern and rule in `schema`. One that is invalid is kept as its problem, and
    /// validation skips it.
    pub fn new(schema: &Schema) -> Self {
        let mut validator = Self::default();
        validator.compile_all(schema);
        validator
    }

    fn compile_all(&mut self, schema: &Schema) {
        if let Some(pattern) = &schema.pattern
            && !self.patterns.contains_key(pattern)
        {
            let compiled = self.compile_pattern(pattern);
            self.patterns.insert(pattern.clone(), compiled);
        }
        for rule in props::rules(schema) {
            for source in [&rule.rule].into_iter().chain(&rule.message_expression) {
                let compiled = self.expressions.entry(source.clone());
                compiled.or_insert_with(|| Cel::compile_rule(source));
            }
        }
        for (_, child) in props::children(schema) {
            self.compile_all(child);
        }
        for branch in props::branches(schema) {
            self.compile_all(branch);
        }
    }

    fn compile_pattern(&mut self, pattern: &str) -> Result<Regex, Problem> {
        const MAX_BYTES: usize = 32 << 20;
        if self.pattern_bytes > MAX_BYTES {
            let cause = "the schema's patterns compile to over the limit of 32 MiB";
            return Err(Problem::new(cause, "use fewer or simpler patterns"));
        }
        let compiled = Cel::regex(pattern);
        self.pattern_bytes += Cel::regex_bytes(&compiled);
        compiled.map(|(regex, _)| regex)
    }

    /// Returns why one of the schema's patterns did not compile, if it did not.
    pub fn pattern_problem(&self, pattern: &str) -> Option<&Problem> {
        self.patterns.get(pattern)?.as_ref().err()
    }

    /// Returns the result of compiling one of the schema's expressions, or `None` if the schema has
    /// no such expression.
    pub fn compiled(&self, source: &str) -> Option<&Result<Cel, Problem>> {
        self.expressions.get(source)
    }

    /// Returns one of the schema's expressions, if it compiled.
    pub fn expression(&self, source: &str) -> Option<&Cel> {
        self.compiled(source)?.as_ref().ok()
    }

    /// Makes the validator evaluate `cel` for any rule whose source is `source`.
    pub fn substitute(&mut self, source: String, cel: Cel) {
        self.expressions.insert(source, Ok(cel));
    }

    /// Returns the faults of `value`, with paths that start at `value`. The CEL rules run only if
    /// everything else is valid, because they assume the schema's types.
    pub fn faults(&self, schema: &Schema, value: &Value) -> Vec<Fault> {
        let _budget = ClaimBudget::open();
        let (root, mut faults) = (FieldPath::default(), Vec::new());
        self.check(schema, value, &root, &mut faults);
        if faults.is_empty() {
            self.check_rules(schema, value, &root, &mut faults);
        }
        faults.extend(ClaimBudget::spend(0).err().map(|problem| problem.at(&root)));
        ClaimBudget::dedup_exceeded_faults(&mut faults);
        faults
    }

    /// Returns whether `value` meets every keyword of `schema`, not counting its CEL rules.
    pub fn conforms(&self, schema: &Schema, value: &Value) -> bool {
        let mut faults = Vec::new();
        self.check(schema, value, &FieldPath::default(), &mut faults);
        faults.is_empty()
    }

    /// Adds a fault for each keyword that `value` fails, at any depth. `at` is the path of `value`.
    fn check(&self, schema: &Schema, value: &Value, at: &FieldPath, faults: &mut Vec<Fault>) {
        let choices = schema.enum_.as_ref().map_or(0, Vec::len);
        if faults.len() > MAX_FAULTS
            || ClaimBudget::spend(choices / CHOICES_PER_UNIT_OF_WORK).is_err()
        {
            return;
        }
        if let Some(expected) = type_mismatch(schema, value) {
            let remedy = match value {
                Value::Bool(_) | Value::Number(_) if expected == "a string" => "put it in quotes",
                _ => &format!("give {expected}"),
            };
            let cause = format!("{} is not {expected}", shown(value));
            return faults.push(Problem::new(cause, remedy).at(at));
        }
        let mut problems: Vec<Problem> = check_choice(schema, value).into_iter().collect();
        match value {
            Value::Number(_) => problems.extend(check_number(schema, value)),
            Value::String(text) => problems.extend(self.check_text(schema, text)),
            Value::Array(items) => self.check_list(schema, items, at, faults),
            Value::Object(entries) => self.check_object(schema, entries, at, faults),
            Value::Bool(_) | Value::Null => {}
        }
        faults.extend(problems.into_iter().map(|problem| problem.at(at)));
        if !value.is_null() {
            self.check_branches(schema, value, at, faults);
        }
    }

    /// Returns the first problem with a string's length, pattern or format.
    fn check_text(&self, schema: &Schema, text: &str) -> Option<Problem> {
        let length = text.chars().count();
        if let Some(problem) =
            check_count(length, schema.min_length, schema.max_length, "characters")
        {
            return Some(problem);
        }
        if let Some(pattern) = &schema.pattern
            && let Some(Ok(regex)) = self.patterns.get(pattern)
            && !regex.is_match(text)
        {
            let cause = format!("{} does not match `{pattern}`", shown(&text.into()));
            return Some(Problem::new(cause, "give text that does"));
        }
        let format = schema.format.as_ref()?;
        let example = formats::example_unless_met(format, text)?;
        let cause = format!("{} is not in the format `{format}`", shown(&text.into()));
        Some(Problem::new(cause, format!("write it like `{example}`")))
    }

    fn check_list(
        &self,
        schema: &Schema,
        items: &[Value],
        at: &FieldPath,
        faults: &mut Vec<Fault>,
    ) {
        let count = check_count(items.len(), schema.min_items, schema.max_items, "items");
        faults.extend(count.map(|problem| problem.at(at)));
        let mut seen = HashSet::new();
        for (index, item) in items.iter().enumerate() {
            if faults.len() > MAX_FAULTS {
                break;
            }
            let at = at.index(index);
            if let Some(schema) = props::items(schema) {
                self.check(schema, item, &at, faults);
            }
            if let Some(unique_key) = unique_key(schema, item).and_then(|own| seen.replace(own)) {
                let cause = format!(
                    "{} is in the list already",
                    truncate(unique_key.to_string())
                );
                faults.push(Problem::new(cause, "give it once").at(&at));
            }
        }
    }

    fn check_object(
        &self,
        schema: &Schema,
        entries: &JsonMap,
        at: &FieldPath,
        faults: &mut Vec<Fault>,
    ) {
        let (min, max) = (schema.min_properties, schema.max_properties);
        faults.extend(check_count(entries.len(), min, max, "fields").map(|problem| problem.at(at)));
        let header = ["apiVersion", "kind"].into_iter();
        let header = header.filter(|_| props::is_embedded_resource(schema));
        for name in props::required(schema)
            .iter()
            .map(String::as_str)
            .chain(header)
        {
            if !entries.contains_key(name) {
                faults.push(
                    Problem::new(format!("`{name}` is required"), "set it").at(&at.key(name)),
                );
            }
        }
        for (key, value) in entries {
            if let Some(entry) = props::entry(schema, key) {
                self.check(entry, value, &at.key(key), faults);
            }
        }
    }

    /// Checks `value` against `allOf`, `anyOf`, `oneOf` and `not`.
    fn check_branches(
        &self,
        schema: &Schema,
        value: &Value,
        at: &FieldPath,
        faults: &mut Vec<Fault>,
    ) {
        let first_fault = |branch| {
            let mut faults = Vec::new();
            self.check(branch, value, at, &mut faults);
            faults.into_iter().next()
        };
        faults.extend(schema.all_of.iter().flatten().filter_map(first_fault));
        for (keyword, branches) in [("anyOf", &schema.any_of), ("oneOf", &schema.one_of)] {
            let Some(branches) = branches else { continue };
            let failures: Vec<Fault> = branches.iter().filter_map(first_fault).collect();
            let problem = match branches.len() - failures.len() {
                0 => {
                    let causes: Vec<_> =
                        failures.iter().map(|fault| &*fault.problem.cause).collect();
                    let cause = format!("it fits no form of `{keyword}`: {}", causes.join(", or "));
                    Problem::new(cause, "make it fit one")
                }
                fitting @ 2.. if keyword == "oneOf" => Problem::new(
                    format!("it fits {fitting} forms of `oneOf`"),
                    "make it fit just one",
                ),
                _ => continue,
            };
            faults.push(problem.at(at));
        }
        if let Some(not) = schema.not.as_deref()
            && first_fault(not).is_none()
        {
            let cause = format!("{} is ruled out by the schema's `not`", shown(value));
            faults.push(Problem::new(cause, "give another value").at(at));
        }
    }
}

/// Returns a description of the type that `schema` expects, if `value` has another type.
pub fn type_mismatch(schema: &Schema, value: &Value) -> Option<&'static str> {
    let (fits, expected) = match props::type_of(schema) {
        _ if value.is_null() && props::is_nullable(schema) => return None,
        _ if props::is_int_or_string(schema) => (
            value.is_i64() || value.is_string(),
            "an integer or a string",
        ),
        "string" => (value.is_string(), "a string"),
        "integer" => (value.is_i64(), "an integer"),
        "number" => (value.is_number(), "a number"),
        "boolean" => (value.is_boolean(), "a boolean"),
        "array" => (value.is_array(), "a list"),
        "object" => (value.is_object(), "an object"),
        _ => return None,
    };
    (!fits).then_some(expected)
}

/// Returns a problem if the schema has an `enum` and `value` is not in it.
fn check_choice(schema: &Schema, value: &Value) -> Option<Problem> {
    let choices = schema.enum_.as_ref()?;
    if !value.is_null() && choices.iter().any(|choice| choice.0 == *value) {
        return None;
    }
    let text = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    // An optional field lists null too, which is nothing to suggest.
    let choices = choices.iter().filter(|choice| !choice.0.is_null());
    let choices: Vec<String> = choices.map(|choice| text(&choice.0)).collect();
    let cause = format!("{} is not one of the choices", shown(value));
    Some(match value.as_str() {
        Some(name) => Problem::unknown_name(cause, name, choices),
        None => Problem::new(
            cause,
            format!("use one of {}", truncate(choices.join(", "))),
        ),
    })
}

/// Returns the first problem with a number's minimum, maximum or `multipleOf`.
fn check_number(schema: &Schema, value: &Value) -> Option<Problem> {
    let number = value.as_f64()?;
    let refuse = |verdict, remedy| Some(Problem::new(format!("{value} is {verdict}"), remedy));
    match (schema.minimum, schema.exclusive_minimum == Some(true)) {
        (Some(min), true) if number <= min => {
            return refuse("too small", format!("give more than {min}"));
        }
        (Some(min), _) if number < min => {
            return refuse("too small", format!("give at least {min}"));
        }
        _ => {}
    }
    match (schema.maximum, schema.exclusive_maximum == Some(true)) {
        (Some(max), true) if number >= max => {
            return refuse("too large", format!("give less than {max}"));
        }
        (Some(max), _) if number > max => {
            return refuse("too large", format!("give at most {max}"));
        }
        _ => {}
    }
    let factor = schema.multiple_of?;
    // Decimal fractions are inexact in binary: 0.3 / 0.1 is not quite 3.
    let times = number / factor;
    let is_multiple = match value.as_i64() {
        Some(_) if factor.fract() == 0.0 => number % factor == 0.0,
        _ => (times - times.round()).abs() <= times.abs() * 1e-9,
    };
    if is_multiple {
        return None;
    }
    refuse("not in step", format!("give a multiple of {factor}"))
}

/// Returns a problem if `count` is outside its bounds. `unit` says what was counted.
fn check_count(count: usize, min: Option<i64>, max: Option<i64>, unit: &str) -> Option<Problem> {
    let count = i64::try_from(count).unwrap_or(i64::MAX);
    let (verdict, remedy) = match (min, max) {
        (Some(min), _) if count < min => ("few", format!("give at least {min}")),
        (_, Some(max)) if count > max => ("many", format!("give at most {max}")),
        _ => return None,
    };
    Some(Problem::new(
        format!("it has too {verdict} {unit} ({count})"),
        remedy,
    ))
}

/// Returns what must be unique about `item` in its list: the item itself in a set, or its keys in a
/// `map` list. Returns `None` if items may repeat or a key is missing.
fn unique_key(list: &Schema, item: &Value) -> Option<Value> {
    match props::list_type(list) {
        "set" => Some(item.clone()),
        "map" => props::list_map_keys(list)
            .iter()
            .map(|key| Some((key.clone(), item.get(key)?.clone())))
            .collect(),
        _ => None,
    }
}

/// Describes `value` briefly, for use in a message.
fn shown(value: &Value) -> String {
    match value {
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "an object".to_owned(),
        _ => truncate(value.to_string()),
    }
}

/// Shortens a long text, and ends it with `…`.
fn truncate(text: String) -> String {
    const MAX_CHARS: usize = 60;
    match text.char_indices().nth(MAX_CHARS) {
        Some((end, _)) => format!("{}…", text.split_at(end).0),
        None => text,
    }
}

impl Validator {
    /// Evaluates the rules at and below `schema` that a create runs and that can run offline, and
    /// adds a fault for each that fails.
    fn check_rules(&self, schema: &Schema, value: &Value, at: &FieldPath, faults: &mut Vec<Fault>) {
        if faults.len() > MAX_FAULTS {
            return;
        }
        if !value.is_null() {
            let rules = props::rules(schema).iter();
            faults.extend(rules.filter_map(|rule| self.rule_fault(rule, schema, value, at)));
        }
        for (key, value) in value.as_object().into_iter().flatten() {
            if let Some(entry) = props::entry(schema, key) {
                self.check_rules(entry, value, &at.key(key), faults);
            }
        }
        if let (Some(items), Some(schema)) = (value.as_array(), props::items(schema)) {
            for (index, item) in items.iter().enumerate() {
                self.check_rules(schema, item, &at.index(index), faults);
            }
        }
    }

    /// Evaluates one rule on `value`. Returns `None` if it passes, or if it is not evaluated here.
    fn rule_fault(
        &self,
        rule: &ValidationRule,
        schema: &Schema,
        value: &Value,
        at: &FieldPath,
    ) -> Option<Fault> {
        // Stop if the budget is exceeded. `Self::faults` reports that.
        ClaimBudget::spend(0).ok()?;
        let cel = self.expression(&rule.rule)?;
        if !rules::runs_on_create(rule, cel) || rules::why_not_offline(rule, cel, schema).is_some()
        {
            return None;
        }
        match cel.decide_rule(&rules::as_seen_by(&rule.rule, schema, value)) {
            Ok(true) => None,
            Ok(false) => {
                let message = self
                    .computed_message(rule, schema, value)
                    .or_else(|| rule.message.clone())
                    .unwrap_or_else(|| rules::default_message(&rule.rule));
                let keys = rule.field_path.as_deref().and_then(rules::field_path_keys);
                let mut at = at.clone();
                for key in keys.unwrap_or_default() {
                    at = at.key(key);
                }
                Some(Problem::new(message, "give a value that meets the rule").at(&at))
            }
            Err(problem) if ClaimBudget::spend(0).is_err() => Some(problem.at(at)),
            Err(problem) => {
                let cause = format!(
                    "the rule `{}` cannot be decided: {}",
                    rule.rule, problem.cause
                );
                let remedy = format!("change the value, or in the rule, {}", problem.remedy);
                Some(Problem::new(cause, remedy).at(at))
            }
        }
    }

    /// Evaluates a rule's `messageExpression`. Returns `None` if it has none, or if the result is
    /// not one line of text.
    fn computed_message(
        &self,
        rule: &ValidationRule,
        schema: &Schema,
        value: &Value,
    ) -> Option<String> {
        let source = rule.message_expression.as_ref()?;
        let message = self
            .expression(source)?
            .rule_message(&rules::as_seen_by(source, schema, value))?;
        let is_one_line = !message.trim().is_empty() && !message.contains('\n');
        is_one_line.then_some(message)
    }
}
