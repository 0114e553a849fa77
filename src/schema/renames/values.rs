//! Reads a claim's `spec`, whichever spellings it uses.

use std::collections::HashMap;
use std::sync::OnceLock;

use serde_json::Value;

use super::group::{Group, Link, Spelling, groups, has_renames};
use super::note::Note;
use crate::api::JsonMap;
use crate::base::fault::{Fault, FieldPath, Problem};
use crate::expr::{Cel, ClaimBudget, Step};
use crate::schema::apiextensions::JSON;
use crate::schema::props::{self, Schema};
use crate::schema::validate::{MAX_FAULTS, Validator};
use crate::schema::{defaults, rules};

/// How many bytes of a default are filled in for one unit of the work budget.
const DEFAULT_BYTES_PER_UNIT: usize = 8;

/// The full form of a schema that has renamed fields, ready to read claims.
#[derive(Debug)]
pub struct Renames {
    /// The schema of `spec`, with every spelling.
    pub(in crate::schema) full: Schema,
    /// It is compiled when first needed, since reading a claim seldom needs it.
    validator: OnceLock<Validator>,
    /// The conversions, by their source.
    conversions: HashMap<String, Cel>,
}

/// A renamed field that a claim sets.
pub struct Use {
    /// The path below `spec`, as the claim spells it.
    pub path: Vec<Step>,
    /// The field's current name, if the claim uses an old one.
    pub renamed_to: Option<String>,
    /// Whether the claim would mean the same without it, because the value is the default.
    pub is_default: bool,
}

/// What reading one `spec` has found. The paths of the faults start at the root of the claim.
#[derive(Default)]
pub struct Reading {
    /// The fields that have no one value, because two spellings are set or a conversion fails.
    pub faults: Vec<Fault>,
    /// What the API server refuses in a new claim, although the claim can be read.
    pub refusals: Vec<Fault>,
    pub uses: Vec<Use>,
}

impl Renames {
    /// Prepares to read claims by the `full` form of a schema. Returns `None` if it renames nothing.
    pub(in crate::schema) fn new(full: Schema) -> Option<Self> {
        fn compile(schema: &Schema, conversions: &mut HashMap<String, Cel>) {
            let note = Note::of(schema);
            for source in note.convert.into_iter().chain(note.convert_back) {
                if !conversions.contains_key(&source) {
                    conversions.extend(Cel::compile(&source).map(|cel| (source, cel)));
                }
            }
            props::children(schema).for_each(|(_, child)| compile(child, conversions));
        }
        has_renames(&full).then(|| {
            let mut conversions = HashMap::new();
            compile(&full, &mut conversions);
            Self {
                validator: OnceLock::new(),
                conversions,
                full,
            }
        })
    }

    /// Returns the compiled patterns and rules of the full form.
    pub(in crate::schema) fn validator(&self) -> &Validator {
        self.validator.get_or_init(|| Validator::new(&self.full))
    }

    /// Gives each renamed field in `spec` the spelling that templates read, and fills in defaults.
    pub(in crate::schema) fn read(&self, spec: &mut Value) -> Reading {
        defaults::prune(&self.full, spec, &FieldPath::default(), &mut Vec::new());
        self.walk(&self.full, spec, false)
    }

    /// Sets each renamed field in `spec` in every spelling that can be worked out. This is for
    /// expressions of other Compositions, which are not updated together with the schema.
    pub fn add_every_spelling(&self, spec: &mut Value) {
        self.walk(&self.full, spec, true);
    }

    /// Returns the read form of the schema.
    pub(in crate::schema) fn read_form(&self) -> Schema {
        let mut schema = self.full.clone();
        self.reduce(&mut schema);
        schema
    }

    fn reduce(&self, schema: &mut Schema) {
        schema.default = self.default_of(schema).map(JSON);
        let (mut unread, mut respelled) = (Vec::new(), HashMap::new());
        for group in groups(schema) {
            let read = group.read().name;
            unread.extend(group.names().filter(|it| *it != read).map(str::to_owned));
            respelled.insert(group.current.name.to_owned(), read.to_owned());
        }
        if let Some(fields) = &mut schema.properties {
            fields.retain(|name, _| !unread.contains(name));
        }
        for name in schema.required.iter_mut().flatten() {
            if let Some(read) = respelled.remove(name) {
                *name = read;
            }
        }
        props::children_mut(schema).for_each(|(_, child)| self.reduce(child));
    }

    /// Returns the default of a part of the full form, as templates see it.
    pub(in crate::schema) fn default_of(&self, schema: &Schema) -> Option<Value> {
        Some(self.as_read(schema, props::default(schema)?))
    }

    /// Returns a `value` of a part of the full form, as templates see it.
    pub(in crate::schema) fn as_read(&self, schema: &Schema, value: &Value) -> Value {
        let mut value = value.clone();
        defaults::prune(schema, &mut value, &FieldPath::default(), &mut Vec::new());
        self.walk(schema, &mut value, false);
        value
    }

    /// Returns the compiled form of one of the schema's conversions.
    pub(super) fn conversion(&self, source: &str) -> Result<&Cel, Problem> {
        let invalid = || Problem::new("the conversion is not valid CEL", "correct it");
        self.conversions.get(source).ok_or_else(invalid)
    }

    fn walk(&self, schema: &Schema, value: &mut Value, keeps_every_spelling: bool) -> Reading {
        let _budget = ClaimBudget::open();
        let mut walk = Walk {
            renames: self,
            keeps_every_spelling,
            steps: Vec::new(),
            reading: Reading::default(),
        };
        let at = FieldPath::dotted("spec");
        walk.value(schema, value, &at);
        let mut faults = walk.reading.faults;
        faults.extend(ClaimBudget::spend(0).err().map(|problem| problem.at(&at)));
        faults.truncate(MAX_FAULTS);
        walk.reading.refusals.truncate(MAX_FAULTS);
        Reading {
            faults,
            ..walk.reading
        }
    }
}

/// The state of reading one value.
struct Walk<'r> {
    renames: &'r Renames,
    keeps_every_spelling: bool,
    /// The path of the part that is being read.
    steps: Vec<Step>,
    reading: Reading,
}

/// A spelling that an object has.
struct Held<'g, 's> {
    spelling: &'g Spelling<'s>,
    value: Value,
    /// Whether the value is this spelling's own default, which the API server may have written.
    is_default: bool,
}

impl Walk<'_> {
    fn value(&mut self, schema: &Schema, value: &mut Value, at: &FieldPath) {
        match (value, props::items(schema)) {
            (Value::Array(items), Some(schema)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.below(Step::Any, schema, item, &at.index(index));
                }
            }
            (Value::Object(entries), _) => self.object(schema, entries, at),
            _ => {}
        }
    }

    fn below(&mut self, step: Step, schema: &Schema, value: &mut Value, at: &FieldPath) {
        self.steps.push(step);
        self.value(schema, value, at);
        self.steps.pop();
    }

    fn object(&mut self, schema: &Schema, entries: &mut JsonMap, at: &FieldPath) {
        entries.retain(|key, value| {
            !value.is_null() || props::property(schema, key).is_none_or(props::is_nullable)
        });
        for (key, value) in entries.iter_mut() {
            if let Some(field) = props::property(schema, key) {
                self.below(Step::Key(key.clone()), field, value, &at.key(key));
            } else if let Some(values) = props::values(schema) {
                self.below(Step::Any, values, value, &at.key(key));
            }
        }
        let groups = groups(schema);
        for (name, field) in props::properties(schema) {
            if !entries.contains_key(name) && !groups.iter().any(|group| group.has(name)) {
                entries.extend(self.default(field).map(|value| (name.to_owned(), value)));
            }
        }
        for group in &groups {
            let name = group.current.name;
            let is_needed = group.current.schema.default.is_none()
                && props::required(schema).iter().any(|it| it == name);
            if !self.field(group, entries, at) && is_needed {
                let problem = Problem::new(format!("`{name}` is required"), "set it");
                self.reading.refusals.push(problem.at(&at.key(name)));
            }
        }
    }

    /// Reads a value that is not the claim's own, so that nothing is reported about it.
    fn settled(&self, schema: &Schema, mut value: Value) -> Value {
        self.renames
            .walk(schema, &mut value, self.keeps_every_spelling);
        value
    }

    /// Returns the default of `schema`. It is charged for, because defaults can multiply.
    fn default(&self, schema: &Schema) -> Option<Value> {
        let default = props::default(schema)?;
        ClaimBudget::spend(default.to_string().len() / DEFAULT_BYTES_PER_UNIT + 1).ok()?;
        Some(self.settled(schema, default.clone()))
    }

    /// Replaces the spellings of one field in `entries` with those that are wanted. Returns whether
    /// the object had any.
    fn field(&mut self, group: &Group, entries: &mut JsonMap, at: &FieldPath) -> bool {
        let mut held = Vec::new();
        for spelling in group.spellings() {
            held.extend(entries.remove(spelling.name).map(|value| Held {
                is_default: self.default(spelling.schema).as_ref() == Some(&value),
                spelling,
                value,
            }));
        }
        let chosen = self.choose(group, &held, at);
        let wanted = group.spellings();
        for to in wanted.filter(|it| self.keeps_every_spelling || it.name == group.read().name) {
            let value = match chosen.map(|from| (from, self.convert(group, from, to))) {
                None => self.default(to.schema),
                Some((_, Ok(value))) => Some(value),
                Some((from, Err(problem))) => {
                    let at = at.key(from.spelling.name);
                    self.reading.faults.push(problem.at(&at));
                    None
                }
            };
            entries.extend(value.map(|value| (to.name.to_owned(), value)));
        }
        if let Some(Held { spelling, .. }) = chosen {
            let (current, read) = (group.current.name, group.read());
            self.reading.uses.push(Use {
                path: [&self.steps[..], &[Step::Key(spelling.name.to_owned())]].concat(),
                renamed_to: (spelling.name != current).then(|| current.to_owned()),
                is_default: (self.default(read.schema))
                    .is_some_and(|default| entries.get(read.name) == Some(&default)),
            });
        }
        chosen.is_some()
    }

    /// Returns the spelling that counts. A default never hides another value, and among defaults the
    /// newest spelling counts. `translate.rs` makes the same choice in CEL.
    fn choose<'h, 'g, 's>(
        &mut self,
        group: &Group,
        held: &'h [Held<'g, 's>],
        at: &FieldPath,
    ) -> Option<&'h Held<'g, 's>> {
        let chosen = held.iter().find(|it| !it.is_default).or(held.first())?;
        let current = group.current.name;
        for other in held
            .iter()
            .filter(|it| it.spelling.name != chosen.spelling.name)
        {
            let (one, two) = (chosen.spelling.name, other.spelling.name);
            let old = if two == current { one } else { two };
            let problem = Problem::new(
                format!("`{one}` and `{two}` are two spellings of one field, and both are set"),
                format!("keep only `{current}`"),
            );
            if !other.is_default {
                self.reading.faults.push(problem.at(&at.key(old)));
            } else if two == current {
                self.reading.refusals.push(problem.at(&at.key(old)));
            }
        }
        Some(chosen)
    }

    /// Returns the value of `from` in the spelling `to`.
    fn convert(&self, group: &Group, from: &Held, to: &Spelling) -> Result<Value, Problem> {
        let [forwards, backwards] = group.route(from.spelling, to);
        let mut value = from.value.clone();
        for link in &forwards {
            value = self.follow(link, value)?;
        }
        for link in &backwards {
            value = self.undo(link, value)?;
        }
        Ok(value)
    }

    fn follow(&self, Link { old, new }: &Link, value: Value) -> Result<Value, Problem> {
        let Some(source) = &new.note.convert else {
            return Ok(value);
        };
        self.evaluate(source, old, new, &value).map_err(|problem| {
            let (old, new) = (old.name, new.name);
            Problem::new(
                format!("`{old}` cannot be converted to `{new}`: {}", problem.cause),
                format!("correct the value, or set `{new}` instead"),
            )
        })
    }

    /// Converts a value back. That must lose nothing, or an old revision would apply something else
    /// than the claim asks for.
    fn undo(&self, link: &Link, value: Value) -> Result<Value, Problem> {
        let Link { old, new } = link;
        let cause = match (&new.note.convert, &new.note.convert_back) {
            (None, _) => return Ok(value),
            (_, None) => "the field has no `convertBack`".to_owned(),
            (_, Some(source)) => match self.evaluate(source, new, old, &value) {
                Ok(earlier) if self.follow(link, earlier.clone()).as_ref() == Ok(&value) => {
                    return Ok(earlier);
                }
                Ok(_) => "`convertBack` and then `convert` give another value".to_owned(),
                Err(problem) => problem.cause,
            },
        };
        let (old, new) = (old.name, new.name);
        Err(Problem::new(
            format!(
                "the claim's revision needs `{old}`, and `{new}` cannot be converted back: {cause}"
            ),
            format!("set `{old}` instead, until the claim has moved to a newer revision"),
        ))
    }

    /// Evaluates a conversion, and checks the result against the spelling that it is for.
    fn evaluate(
        &self,
        source: &str,
        from: &Spelling,
        to: &Spelling,
        value: &Value,
    ) -> Result<Value, Problem> {
        let seen = rules::as_seen_by(source, from.schema, value);
        let mut result = self.renames.conversion(source)?.convert(&seen)?;
        props::make_whole_floats_integers(&mut result);
        let mut faults = Vec::new();
        defaults::prune(to.schema, &mut result, &FieldPath::default(), &mut faults);
        let result = self.settled(to.schema, result);
        faults.extend(self.renames.validator().faults(to.schema, &result));
        let fault = faults.into_iter().next();
        fault.map_or(Ok(result), |fault| Err(fault.problem))
    }
}
