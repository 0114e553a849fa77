//! Looks up the fields of a claim that a template names, and finds whether a claim's author can put
//! arbitrary text in them.

use super::props::{self, Schema};
use crate::base::fault::Problem;
use crate::expr::Step;

/// How freely a claim's author can choose a field's value. The variants are ordered from the least
/// free to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    /// The value holds only enums, booleans and integers, so it cannot carry arbitrary text.
    Closed,
    /// The value may hold text of the author's choosing.
    FreeText,
}

/// Returns how freely the value at `steps` below `schema` can be chosen. Fails if there is no such
/// field. `name` is the path of `schema`, for use in messages.
pub fn choice(schema: &Schema, steps: &[Step], name: &str) -> Result<Choice, Problem> {
    let Some((step, rest)) = steps.split_first() else {
        return Ok(choice_of_whole(schema));
    };
    match step {
        Step::Key(key) => match props::entry(schema, key) {
            Some(entry) => choice(entry, rest, &format!("{name}.{key}")),
            None if is_undescribed(schema) => Ok(Choice::FreeText),
            None if props::type_of(schema) == "object" => Err(Problem::unknown_name(
                format!("the claim's `{name}` has no field `{key}`"),
                key,
                props::property_names(schema),
            )),
            None => Err(Problem::new(
                format!("the claim's `{name}` is not an object, so it has no field `{key}`"),
                format!("remove `.{key}`"),
            )),
        },
        Step::Any if is_undescribed(schema) => Ok(Choice::FreeText),
        Step::Any => {
            let name = format!("{name}[…]");
            let mut candidates: Vec<&Schema> =
                props::properties(schema).map(|(_, field)| field).collect();
            candidates.extend(
                props::items(schema)
                    .into_iter()
                    .chain(props::values(schema)),
            );
            let outcomes = candidates
                .iter()
                .map(|candidate| choice(candidate, rest, &name));
            // A computed key may select any field, so the freest one counts. It is an error only if
            // none of them has the rest of the path.
            let freest = outcomes.reduce(|one, other| match (one, other) {
                (Ok(one), Ok(other)) => Ok(one.max(other)),
                (Ok(choice), Err(_)) | (Err(_), Ok(choice)) => Ok(choice),
                (Err(problem), Err(_)) => Err(problem),
            });
            freest.unwrap_or_else(|| Ok(choice_of_whole(schema)))
        }
    }
}

/// Returns whether `schema` has a field at `path`.
pub fn declares(schema: &Schema, path: &[Step]) -> bool {
    let found = path.iter().try_fold(schema, |schema, step| match step {
        Step::Key(name) => props::property(schema, name),
        Step::Any => props::items(schema).or_else(|| props::values(schema)),
    });
    found.is_some()
}

/// Returns whether a value of `schema` may hold fields that the schema does not describe.
pub fn is_undescribed(schema: &Schema) -> bool {
    props::keeps_unknown_fields(schema)
        || props::is_embedded_resource(schema)
        || props::type_of(schema).is_empty() && !props::is_int_or_string(schema)
}

/// Returns how freely the value of `schema` can be chosen, including everything in it.
fn choice_of_whole(schema: &Schema) -> Choice {
    match props::type_of(schema) {
        _ if schema.enum_.is_some() => Choice::Closed,
        _ if is_undescribed(schema) || props::is_int_or_string(schema) => Choice::FreeText,
        "boolean" | "integer" => Choice::Closed,
        "array" | "object" if props::values(schema).is_none() => {
            let children = props::children(schema).map(|(_, child)| choice_of_whole(child));
            children.max().unwrap_or(Choice::Closed)
        }
        _ => Choice::FreeText,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::testing::compiled;

    fn field(path: &str) -> Result<Choice, Problem> {
        let schema = compiled(
            "
            types: {User: {name: string, admin: boolean}}
            schema:
              tier: string | enum=a,b
              disk: {sizeGB: integer, fast: boolean}
              ports: '[]integer'
              users: '[]User'
              quotas: map[string]integer
              ratio: float
              extra: object",
        );
        let step = |key: &str| match key {
            "*" => Step::Any,
            _ => Step::Key(key.into()),
        };
        schema.field(&path.split_terminator('.').map(step).collect::<Vec<_>>())
    }

    #[test]
    fn only_enums_booleans_and_integers_are_closed() {
        for path in [
            "tier",
            "disk",
            "disk.*",
            "ports",
            "users.*.admin",
            "quotas.cpu",
        ] {
            assert_eq!(field(path), Ok(Choice::Closed), "{path}");
        }
        for path in [
            "",
            "*",
            "users",
            "users.*.*",
            "quotas",
            "ratio",
            "extra",
            "extra.a.*",
            "*.sizeGB",
        ] {
            assert_eq!(field(path), Ok(Choice::FreeText), "{path}");
        }
    }

    #[test]
    fn a_name_that_the_schema_lacks_is_an_error() {
        assert_eq!(
            field("users.*.nmae").unwrap_err().to_string(),
            "the claim's `spec.users[…]` has no field `nmae`; did you mean `name`?"
        );
        assert!(
            field("tier.x")
                .unwrap_err()
                .cause
                .contains("is not an object")
        );
    }
}
