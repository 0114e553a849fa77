//! The CEL environment: the standard library, its extensions, and our own functions that charge the
//! work budget. `meter.rs` inserts the calls of those functions.

use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr};
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelInt, CelString, DYN_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Context, DeclarationError, Env, ExecutionError, IdedExpr, extensions};

use super::budget::{self, BYTES_PER_STEP, charge, count, items, text, weight};

// These names start with `@`, so that no user's expression can call them.

/// `@operand(x)` charges for the size of `x`, and returns `x`.
pub const OPERAND: &str = "@operand";
/// `@sized(x)` charges for counting the characters of `x` if it is a string, and returns `x`.
pub const SIZED: &str = "@sized";
/// `@loop(range, n)` charges for running `n` nodes on each item of `range`, and returns `range`.
pub const LOOP: &str = "@loop";
/// `@costly(name, operands)` charges for a call of the function `name`, and then makes the call.
pub const COSTLY: &str = "@costly";
/// `@matches(text, pattern)` is `matches`, with a charge for compiling and running the pattern.
pub const MATCHES: &str = "@matches";

/// Returns the environment that all expressions are parsed and evaluated in.
pub fn environment() -> &'static Arc<Env> {
    static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
        let mut env = Env::stdlib();
        // The declarations are fixed, so the test below rules this error out.
        let _ = extend(&mut env);
        Arc::new(env)
    });
    &ENVIRONMENT
}

fn extend(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::lists)?;
    env.add_extension(extensions::math)?;
    env.add_extension(extensions::encoders)?;
    env.add_extension(add_charging_functions)?;
    // Kubernetes defines these two methods on lists as well as on strings. We check functions only
    // by name, so we cannot reject the list form, and must implement it.
    env.add_member_overload(
        "indexOf",
        "list.indexOf",
        LIST_TYPE,
        vec![DYN_TYPE],
        |args| position(&args, |found| found.first().copied()),
    )?;
    env.add_member_overload(
        "lastIndexOf",
        "list.lastIndexOf",
        LIST_TYPE,
        vec![DYN_TYPE],
        |args| position(&args, |found| found.last().copied()),
    )
}

/// Implements `indexOf` or `lastIndexOf` on a list. `pick` chooses among the indexes of the equal
/// items, and the result is -1 if there are none.
fn position<'b, 'v>(
    args: &[CowVal<'b, 'v>],
    pick: fn(&[i64]) -> Option<i64>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [list, sought] = args else {
        return Err(ExecutionError::MissingArgumentOrTarget);
    };
    let found: Vec<i64> = (0..)
        .zip(items(list.as_ref()))
        .filter_map(|(index, item)| item.equals(sought.as_ref()).then_some(index))
        .collect();
    Ok(CowVal::owned(CelInt::from(pick(&found).unwrap_or(-1))))
}

/// Wraps an expression as a node of a syntax tree.
pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn add_charging_functions(env: &mut Env) -> Result<(), DeclarationError> {
    let functions: [(&str, usize, Function); 5] = [
        (OPERAND, 1, |args| {
            charge_and_return(args, |value, _| weight(value))
        }),
        (SIZED, 1, |args| {
            charge_and_return(args, |value, _| text(value).len() / BYTES_PER_STEP)
        }),
        (LOOP, 2, |args| {
            charge_and_return(args, |range, body| {
                weight(range).saturating_add(items(range).count().saturating_mul(body))
            })
        }),
        (COSTLY, 2, |args| call_costly(&args)),
        (MATCHES, 2, |args| call_matches(&args)),
    ];
    functions.into_iter().try_for_each(|(name, arity, run)| {
        env.add_overload(name, name, (0..arity).map(|_| DYN_TYPE).collect(), run)
    })
}

/// Charges for the first argument and returns it. `price` gets that argument, and the second one as
/// a number, or 0 if there is none.
fn charge_and_return<'b, 'v>(
    args: Vec<CowVal<'b, 'v>>,
    price: fn(&dyn Val, usize) -> usize,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    // Computing the price is work too, so stop first if the budget is already exceeded.
    charge(0)?;
    let mut args = args.into_iter();
    let value = args.next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let factor = args.next().map_or(0, |factor| count(factor.as_ref()));
    charge(price(value.as_ref(), factor))?;
    Ok(value)
}

/// Implements [`COSTLY`]. The `cel` crate cannot call a function by name, so this builds a small
/// expression that makes the call, and evaluates that.
fn call_costly<'b, 'v>(args: &[CowVal<'b, 'v>]) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let [name, operands] = args else {
        return Err(ExecutionError::MissingArgumentOrTarget);
    };
    let name = text(name.as_ref());
    let operands: Vec<_> = items(operands.as_ref()).collect();
    charge(price_of_call(name, &operands))?;

    let mut context = Context::with_env(environment().clone());
    let mut args = Vec::new();
    for (position, operand) in operands.iter().enumerate() {
        let variable = format!("operand{position}");
        context.add_variable_as_val(&variable, operand.clone_as_boxed());
        args.push(node(Expr::Ident(variable)));
    }
    if name == "range" {
        args.insert(0, node(Expr::Ident("lists".to_owned())));
    }
    let mut args = args.into_iter();
    let call = node(Expr::Call(CallExpr {
        func_name: name.to_owned(),
        target: args.next().map(Box::new),
        args: args.collect(),
    }));
    let result = cel::Value::resolve_val(&call, &context)?.into_owned();
    Ok(CowVal::Owned(result))
}

/// Estimates the steps that a call of the costly function `name` takes.
fn price_of_call(name: &str, operands: &[&dyn Val]) -> usize {
    let pieces = |whole: &dyn Val, cut: &dyn Val| text(whole).matches(text(cut)).count();
    match (name, operands) {
        ("range", [length]) => count(*length),
        ("split", [whole, separator, ..]) => pieces(*whole, *separator),
        ("replace", [whole, old, new, ..]) => pieces(*whole, *old).saturating_mul(weight(*new)),
        ("join", [list, separator]) => items(*list).count().saturating_mul(weight(*separator)),
        ("distinct", [list]) => items(*list).count().saturating_mul(weight(*list)) / 2,
        ("indexOf" | "lastIndexOf", [whole, sought, ..]) => {
            weight(*whole).saturating_mul(weight(*sought))
        }
        // `sort` compares each item about log2(n) times, and `format` can print one number as
        // hundreds of digits.
        (_, [.., list]) => weight(*list).saturating_mul(24),
        _ => 0,
    }
}

/// Implements [`MATCHES`]. It replaces the `cel` crate's `matches`, which compiles its pattern on
/// every call and does not follow RE2's syntax.
fn call_matches<'b, 'v>(args: &[CowVal<'b, 'v>]) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let texts: Option<Vec<&str>> = args
        .iter()
        .map(|arg| arg.downcast_ref::<CelString>().map(CelString::inner))
        .collect();
    let Some(&[subject, pattern]) = texts.as_deref() else {
        let types = args.iter().map(|arg| arg.get_type().name().to_owned());
        return Err(ExecutionError::no_such_overload("matches", types.collect()));
    };
    Ok(CowVal::owned(CelBool::from(budget::is_match(
        subject, pattern,
    )?)))
}

#[cfg(test)]
mod tests {
    use super::{Env, extend};

    #[test]
    fn no_two_declarations_conflict() {
        extend(&mut Env::stdlib()).unwrap();
    }
}
