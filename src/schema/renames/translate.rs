//! Translates a rule that names a renamed field into one that holds for every spelling.
//!
//! `self.sizeGB` becomes a choice among the spellings and the default. The choice encloses the whole
//! path, with its method calls, because the API server estimates a rule's cost from plain paths.

use std::collections::BTreeSet;

use serde_json::Value;

use super::group::{Group, Spelling, groups};
use super::values::Renames;
use crate::base::fault::Problem;
use crate::expr::{Cel, ClaimBudget, Token};
use crate::schema::apiextensions::ValidationRule;
use crate::schema::props::{self, Schema};
use crate::schema::rules;

/// The macros whose first argument names a loop variable, separated by white space.
const LOOPS: &str = "
    all exists exists_one existsOne filter map sortBy transformList transformMap transformMapEntry";
/// The most selections, indexes and calls in one path, which bounds the recursion.
const MAX_MEMBERS: usize = 64;

/// Translates the rules of one schema.
pub struct Translator<'s> {
    schema: &'s Schema,
    renames: &'s Renames,
    /// The current names of the renamed fields at any depth, as a rule selects them.
    selectors: BTreeSet<String>,
}

/// What is known about the value of a piece of CEL.
#[derive(Clone, Copy)]
enum Known<'s> {
    /// It is a part of the claim, with this schema.
    Stored(&'s Schema),
    /// It is an optional that may hold such a part.
    Optional(&'s Schema),
    /// It is a default or the result of a conversion, and so has only current spellings.
    Current,
    Nothing,
}

/// A piece of translated CEL that members can be added to.
#[derive(Clone)]
struct Operand<'s> {
    text: String,
    known: Known<'s>,
}

/// The variables, with the innermost last.
type Scope<'s> = [(String, Operand<'s>)];

/// One step of a path.
enum Member<'t> {
    Field { name: &'t str, is_optional: bool },
    Index(&'t [Token]),
    Call(&'t str, &'t [Token]),
}

/// Where a path stands, which decides how it ends.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Value,
    /// It is a branch of a choice, and needs the same type as the other branches.
    Branch,
    /// It is the argument of `has`.
    Test,
}

/// Returns a field's name as a rule selects it. Fails if rules cannot.
pub fn selector(name: &str) -> Result<String, Problem> {
    rules::cel_name(name).ok_or_else(|| {
        Problem::new(
            format!("a rule must hold for the field `{name}`, and CEL cannot spell that name"),
            "remove the rule, or do without the rename",
        )
    })
}

impl<'s> Translator<'s> {
    /// Prepares to translate the rules on `schema`, which is a part of the full form.
    pub fn new(schema: &'s Schema, renames: &'s Renames) -> Self {
        fn collect(schema: &Schema, selectors: &mut BTreeSet<String>) {
            let groups = groups(schema);
            selectors.extend(
                groups
                    .iter()
                    .flat_map(|it| rules::spellings(it.current.name)),
            );
            props::children(schema).for_each(|(_, child)| collect(child, selectors));
        }
        let mut selectors = BTreeSet::new();
        collect(schema, &mut selectors);
        Self {
            schema,
            renames,
            selectors,
        }
    }

    /// Returns `rule` for the CRD. A rule that names no renamed field is returned as it is.
    pub fn rule(&self, rule: &ValidationRule) -> Result<ValidationRule, Problem> {
        if self.selectors.is_empty() {
            return Ok(rule.clone());
        }
        let old = match rule.optional_old_self {
            Some(true) => Known::Optional(self.schema),
            _ => Known::Stored(self.schema),
        };
        let scope = [
            variable("self", Known::Stored(self.schema)),
            variable("oldSelf", old),
        ];
        let translate = |source: &String| {
            let tokens = Cel::compile_rule(source)?.tokens();
            let translated = self.expression(&tokens, &scope)?;
            if translated == Token::print(&tokens) {
                return Ok(source.clone());
            }
            Cel::compile_rule(&translated).map_err(|problem| too_large(&problem.cause))?;
            Ok::<_, Problem>(translated)
        };
        let mut translated = ValidationRule {
            rule: translate(&rule.rule)?,
            message_expression: rule
                .message_expression
                .as_ref()
                .map(translate)
                .transpose()?,
            ..rule.clone()
        };
        if translated.rule != rule.rule {
            let as_written = || rules::default_message(&rule.rule);
            translated.message.get_or_insert_with(as_written);
        }
        Ok(translated)
    }

    fn expression(&self, tokens: &[Token], scope: &Scope<'s>) -> Result<String, Problem> {
        let (mut text, mut rest) = (String::new(), tokens);
        while let Some((token, after)) = rest.split_first() {
            let is_member = Token::ends_with_dot(tokens.split_at(tokens.len() - rest.len()).0);
            let path = path(rest, scope).filter(|_| !is_member);
            rest = after;
            text += &match (token, after, path) {
                (_, _, Some((root, members, after))) => {
                    rest = after;
                    self.follow(root, &members, Role::Value, scope)?
                }
                (Token::Word(word), [Token::Brackets('(', inner), after @ ..], _)
                    if word == "has"
                        && let Some((root, members, [])) = self::path(inner, scope) =>
                {
                    rest = after;
                    self.follow(root, &members, Role::Test, scope)?
                }
                (Token::Word(word), ..) if is_member => {
                    if !matches!(after, [Token::Brackets('(', _), ..]) {
                        self.refuse_if_renamed(word)?;
                    }
                    word.clone()
                }
                (Token::Brackets(open, inner), ..) => {
                    let inner = Token::Word(self.expression(inner, scope)?);
                    Token::Brackets(*open, vec![inner]).to_string()
                }
                _ => token.to_string(),
            };
        }
        Ok(text)
    }

    /// Fails if `name`, which is selected from a value of unknown origin, may be a renamed field.
    fn refuse_if_renamed(&self, name: &str) -> Result<(), Problem> {
        if !self.selectors.contains(name) {
            return Ok(());
        }
        Err(Problem::new(
            format!("the rule reads the renamed field `{name}` from a computed or optional value"),
            "select it by a plain path from `self`, `oldSelf` or a loop's variable",
        ))
    }

    /// Returns the CEL for `of` followed by `members`.
    fn follow(
        &self,
        of: Operand<'s>,
        members: &[Member],
        role: Role,
        scope: &Scope<'s>,
    ) -> Result<String, Problem> {
        let Operand { text, known } = of;
        if members.len() > MAX_MEMBERS || ClaimBudget::spend(text.len() / 8 + 1).is_err() {
            return Err(too_large("it has too many steps"));
        }
        let Some((member, rest)) = members.split_first() else {
            // The API server gives each spelling of an object a type of its own.
            let is_object = |it: &Schema| props::type_of(it) == "object";
            let has_own_type = known
                .schema()
                .is_some_and(|it| props::any_within(it, &is_object));
            return Ok(match role {
                Role::Test => format!("has({text})"),
                Role::Branch if has_own_type => format!("dyn({text})"),
                _ => text,
            });
        };
        let next = match *member {
            Member::Field { name, is_optional } => {
                let field = known
                    .schema()
                    .and_then(|it| rules::selected_field(it, name));
                let groups = known.schema().map(groups).unwrap_or_default();
                let is_selected = |it: &&Group| Some(it.current.name) == field.map(|it| it.0);
                match (groups.iter().find(is_selected), known) {
                    (Some(group), Known::Stored(_)) => {
                        return self.choice(&text, group, is_optional, rest, role, scope);
                    }
                    (Some(_), _) | (_, Known::Nothing) => self.refuse_if_renamed(name)?,
                    _ => {}
                }
                let values = known.schema().and_then(props::values);
                Operand {
                    text: format!("{text}.{}{name}", if is_optional { "?" } else { "" }),
                    known: known.below(field.map(|it| it.1).or(values), is_optional),
                }
            }
            Member::Index(key) => Operand {
                text: format!("{text}[{}]", self.expression(key, scope)?),
                known: known.below(known.element(), key.first() == Some(&Token::Mark('?'))),
            },
            Member::Call(name, arguments) => {
                let inner = [scope, &loop_variables(name, arguments, known)].concat();
                Operand {
                    text: format!("{text}.{name}({})", self.expression(arguments, &inner)?),
                    known: match (name, known) {
                        ("value", Known::Optional(schema)) => Known::Stored(schema),
                        ("filter" | "sortBy", _) if known.is_list() => known,
                        _ => Known::Nothing,
                    },
                }
            }
        };
        self.follow(next, rest, role, scope)
    }

    /// Returns the CEL for a renamed field of `object`, followed by `rest`.
    fn choice(
        &self,
        object: &str,
        group: &Group<'s>,
        is_optional: bool,
        rest: &[Member],
        role: Role,
        scope: &Scope<'s>,
    ) -> Result<String, Problem> {
        let role = if role == Role::Test {
            role
        } else {
            Role::Branch
        };
        let branch = |mut value: Operand<'s>, rest: &[Member]| {
            if role == Role::Test && rest.is_empty() {
                return Ok("true".to_owned());
            }
            if is_optional {
                value.text = format!("optional.of({})", value.text);
                value.known = value.known.below(value.known.schema(), true);
            }
            self.follow(value, rest, role, scope)
        };
        let mut parts = Vec::new();
        for old in group.old.iter().rev() {
            let value = branch(self.converted(object, group, old)?, rest)?;
            parts.push(format!("{} ? ({value})", self.counts(object, group, old)?));
        }
        let (name, schema) = (selector(group.current.name)?, group.current.schema);
        let current = Operand {
            text: format!("{object}.{}{name}", if is_optional { "?" } else { "" }),
            known: Known::Stored(schema).below(Some(schema), is_optional),
        };
        let current = self.follow(current, rest, role, scope)?;
        if let Some(default) = self.renames.default_of(schema) {
            let (text, rest) = if is_optional {
                (literal(Some(schema), &default), rest)
            } else {
                part_of_default(Some(schema), &default, rest)
            };
            let known = Known::Current;
            parts.push(format!("has({object}.{name}) ? ({current})"));
            parts.push(branch(Operand { text, known }, rest)?);
        } else {
            parts.push(current);
        }
        Ok(format!("({})", parts.join(" : ")))
    }

    /// Returns the CEL for whether the spelling `old` counts, given that no older one does.
    fn counts(&self, object: &str, group: &Group, old: &Spelling) -> Result<String, Problem> {
        let field = format!("{object}.{}", selector(old.name)?);
        let Some(default) = self.renames.default_of(old.schema) else {
            return Ok(format!("has({field})"));
        };
        let mut is_alone = Vec::new();
        for newer in group.names().take_while(|name| *name != old.name) {
            is_alone.push(format!("!has({object}.{})", selector(newer)?));
        }
        Ok(format!(
            "has({field}) && ({} || dyn({field}) != {})",
            is_alone.join(" && "),
            literal(Some(old.schema), &default)
        ))
    }

    /// Returns the CEL for the spelling `old` of `object`, converted to the current one.
    fn converted(
        &self,
        object: &str,
        group: &Group<'s>,
        old: &Spelling<'s>,
    ) -> Result<Operand<'s>, Problem> {
        let mut value = Operand {
            text: format!("{object}.{}", selector(old.name)?),
            known: Known::Stored(old.schema),
        };
        let links = group.links(old);
        for source in links.iter().filter_map(|it| it.new.note.convert.as_ref()) {
            // A loop variable of the conversion must not hide the one that `object` starts with.
            let root = object.split(['.', '[']).next().filter(|it| *it != "self");
            let unhide = |word: &str, is_member: bool| {
                (Some(word) == root && !is_member).then(|| format!("{word}_"))
            };
            let tokens = Token::replace_words(&self.renames.conversion(source)?.tokens(), &unhide);
            let scope = [("self".to_owned(), value)];
            value = Operand {
                text: format!("({})", self.expression(&tokens, &scope)?),
                known: Known::Current,
            };
        }
        Ok(value)
    }
}

impl<'s> Known<'s> {
    fn schema(self) -> Option<&'s Schema> {
        match self {
            Self::Stored(schema) | Self::Optional(schema) => Some(schema),
            Self::Current | Self::Nothing => None,
        }
    }

    /// Returns the schema of a list's items or a map's values.
    fn element(self) -> Option<&'s Schema> {
        let schema = self.schema()?;
        props::items(schema).or_else(|| props::values(schema))
    }

    fn is_list(self) -> bool {
        matches!(self, Self::Current) || self.schema().and_then(props::items).is_some()
    }

    /// Returns what is known about a part of this value that has the given `schema`.
    fn below(self, schema: Option<&'s Schema>, is_optional: bool) -> Self {
        match (self, schema) {
            (Self::Current, _) => self,
            (Self::Stored(_), Some(schema)) if !is_optional => Self::Stored(schema),
            (_, Some(schema)) => Self::Optional(schema),
            (_, None) => Self::Nothing,
        }
    }
}

fn variable<'s>(name: &str, known: Known<'s>) -> (String, Operand<'s>) {
    let text = name.to_owned();
    (name.to_owned(), Operand { text, known })
}

/// Returns the variables that the method `name` declares in its `arguments`, if it loops over `of`.
fn loop_variables<'s>(
    name: &str,
    arguments: &[Token],
    of: Known<'s>,
) -> Vec<(String, Operand<'s>)> {
    let arguments: Vec<_> = arguments.split(|it| *it == Token::Mark(',')).collect();
    let element = of.below(of.element(), false);
    match arguments[..] {
        _ if !LOOPS.split_whitespace().any(|it| it == name) => Vec::new(),
        [[Token::Word(key)], [.., Token::Word(value)], _, ..] if name != "map" => {
            vec![variable(key, Known::Nothing), variable(value, element)]
        }
        [[Token::Word(item)], ..] if of.is_list() => vec![variable(item, element)],
        [[Token::Word(key)], ..] => vec![variable(key, Known::Nothing)],
        _ => Vec::new(),
    }
}

/// If `tokens` start with a variable, returns it, the members that follow it, and the other tokens.
fn path<'s, 't>(
    tokens: &'t [Token],
    scope: &Scope<'s>,
) -> Option<(Operand<'s>, Vec<Member<'t>>, &'t [Token])> {
    use Token::{Brackets, Mark, Word};
    let (Word(root), mut rest) = tokens.split_first()? else {
        return None;
    };
    let (_, root) = scope.iter().rfind(|(name, _)| name == root)?;
    let mut members = Vec::new();
    loop {
        let field = |name, is_optional| Member::Field { name, is_optional };
        let (member, after) = match rest {
            [Mark('.'), Word(name), Brackets('(', inner), after @ ..] => {
                (Member::Call(name, inner), after)
            }
            [Mark('.'), Word(name), after @ ..] => (field(name, false), after),
            [Mark('.'), Mark('?'), Word(name), after @ ..] => (field(name, true), after),
            [Brackets('[', inner), after @ ..] => (Member::Index(inner), after),
            _ => return Some((root.clone(), members, rest)),
        };
        members.push(member);
        rest = after;
    }
}

/// Returns the literal for the part of a default that `members` select, and the members that remain.
fn part_of_default<'m, 't>(
    schema: Option<&Schema>,
    value: &Value,
    members: &'m [Member<'t>],
) -> (String, &'m [Member<'t>]) {
    if let [
        Member::Field {
            name,
            is_optional: false,
        },
        rest @ ..,
    ] = members
        && let Some((name, field)) = schema.and_then(|it| rules::selected_field(it, name))
        && let Some(part) = value.get(name)
    {
        return part_of_default(Some(field), part, rest);
    }
    (literal(schema, value), members)
}

/// Returns `value` as CEL. The API server needs all the entries of a literal to have one type, so
/// those of an object are `dyn`.
fn literal(schema: Option<&Schema>, value: &Value) -> String {
    let format = schema.and_then(|it| it.format.as_deref());
    match value {
        Value::Number(number) if schema.is_some_and(|it| props::type_of(it) == "number") => {
            format!("({:?})", number.as_f64().unwrap_or_default())
        }
        Value::String(_) if format == Some("date-time") => format!("timestamp({value})"),
        Value::String(_) if format == Some("date") => format!("timestamp({value} + 'T00:00:00Z')"),
        Value::String(_) if format == Some("duration") => format!("duration({value})"),
        Value::Array(items) => {
            let items = items
                .iter()
                .map(|it| literal(schema.and_then(props::items), it));
            format!("[{}]", items.collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) => {
            let entry = |(key, value): (&String, &Value)| {
                let escaped = schema.and_then(|it| props::property(it, key));
                let escaped = escaped.and_then(|_| rules::cel_name(key));
                let value = literal(schema.and_then(|it| props::entry(it, key)), value);
                format!(
                    "{}: dyn({value})",
                    Value::from(escaped.as_deref().unwrap_or(key))
                )
            };
            let entries: Vec<_> = entries.iter().map(entry).collect();
            format!("{{{}}}", entries.join(", "))
        }
        _ => value.to_string(),
    }
}

fn too_large(why: &str) -> Problem {
    Problem::new(
        format!("the rule cannot be extended to the old spellings of its fields: {why}"),
        "split it into smaller rules",
    )
}
