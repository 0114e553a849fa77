//! Rewrites a parsed template as Jinja source that follows our rules, and records what it reads.
//! Compilers call such a rewrite lowering.
//!
//! minijinja has no mode in which `a.b.c | default(1)` accepts an absent `b` while `a.b ~ 'x'`
//! fails, and its operators print values as Python does. So each lookup, and each such operator,
//! becomes a call of one of our functions. Every node passes through here, so no read is missed.

use std::collections::BTreeSet;

use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Stmt, UnaryOpKind};

use super::environment::{FILTERS, FUNCTIONS, TESTS, TEXT_FILTERS, Usage};
use super::source_text::{
    Lowered, check_exists, comparison, constant_key, list, operation, quoted,
};
use super::value::to_json;
use crate::base::fault::Problem;
use crate::expr::{Read, Step};

/// How deeply statements and expressions may nest.
const MAX_DEPTH: usize = 40;
/// A call that prints nothing and records how much fuel the template has used. See `work.rs`.
const RECORD_FUEL: &str = "{{ _note() }}";
/// The variables that claimform provides. A template may not bind these names, because that would
/// hide its reads of them from us.
const RESERVED_NAMES: &[&str] = &["claim", "ns", "id", "stage", "stages", "locals", "reads"];

/// The state of rewriting one template.
#[derive(Default)]
pub struct Lowering {
    reads: BTreeSet<Read>,
    /// The variables that the template has bound itself, and that are in scope.
    bound: Vec<String>,
    depth: usize,
    /// The template has the literal `none` or `null`.
    pub writes_none: bool,
}

impl Lowering {
    /// Rewrites the expression of a template that is exactly one `{{ ... }}`.
    pub fn whole_value(&mut self, expression: &Expr) -> Lowered {
        Ok(format!(
            "_bounded({})",
            self.expr(expression, Usage::WholeValue)?
        ))
    }

    /// Rewrites a template that renders text.
    pub fn text(&mut self, template: &Stmt) -> Lowered {
        Ok(self.statement(template)? + RECORD_FUEL)
    }

    /// Returns every path that the template may read, sorted and with no duplicates.
    pub fn into_reads(self) -> Vec<Read> {
        self.reads.into_iter().collect()
    }

    /// Calls `lower` one level deeper. Fails if that level is over the limit.
    fn nested(&mut self, lower: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        if self.depth == MAX_DEPTH {
            return Err(Problem::new(
                format!("the template nests deeper than the limit of {MAX_DEPTH}"),
                "move parts of it into `locals`",
            ));
        }
        self.depth += 1;
        let lowered = lower(self);
        self.depth -= 1;
        lowered
    }

    fn body(&mut self, statements: &[Stmt]) -> Lowered {
        self.nested(|this| statements.iter().map(|each| this.statement(each)).collect())
    }

    /// Calls `lower`, and then forgets the variables that it bound.
    fn scoped(&mut self, lower: impl FnOnce(&mut Self) -> Lowered) -> Lowered {
        let outer = self.bound.len();
        let lowered = lower(self);
        self.bound.truncate(outer);
        lowered
    }

    fn statement(&mut self, statement: &Stmt) -> Lowered {
        let tag = |text: String| format!("{{% {text} %}}");
        Ok(match statement {
            Stmt::Template(template) => self.body(&template.children)?,
            Stmt::EmitRaw(raw) => format!("{{{{ {} }}}}", quoted(raw.raw)),
            Stmt::EmitExpr(emit) => format!("{{{{ {} }}}}", self.required(&emit.expr)?),
            Stmt::IfCond(first) => {
                let (mut lowered, mut keyword, mut branch) = (String::new(), "if", first);
                loop {
                    let condition = self.expr(&branch.expr, Usage::Tested)?;
                    lowered += &tag(format!("{keyword} {condition}"));
                    lowered += &self.body(&branch.true_body)?;
                    match branch.false_body.as_slice() {
                        [Stmt::IfCond(next)] => (keyword, branch) = ("elif", next),
                        rest => break lowered + "{% else %}" + &self.body(rest)? + "{% endif %}",
                    }
                }
            }
            Stmt::ForLoop(each) if !each.recursive => {
                let items = self.required(&each.iter)?;
                let looped = self.scoped(|this| {
                    let mut head = format!("for {} in {items}", this.bind(&each.target)?);
                    if let Some(filter) = &each.filter_expr {
                        head += " if ";
                        head += &this.expr(filter, Usage::Tested)?;
                    }
                    this.bound.push("loop".to_owned());
                    Ok(tag(head) + RECORD_FUEL + &this.body(&each.body)?)
                })?;
                looped + "{% else %}" + &self.body(&each.else_body)? + "{% endfor %}"
            }
            Stmt::Set(set) => tag(format!("set {}", self.assignment(&set.target, &set.expr)?)),
            Stmt::WithBlock(with) => self.scoped(|this| {
                let names = list(&with.assignments, |(name, value)| {
                    this.assignment(name, value)
                })?;
                Ok(tag(format!("with {names}")) + &this.body(&with.body)? + "{% endwith %}")
            })?,
            Stmt::SetBlock(set) => {
                let body = self.body(&set.body)?;
                let filter = match &set.filter {
                    Some(filter) => format!(" | {}", self.required(filter)?),
                    None => String::new(),
                };
                tag(format!("set {}{filter}", self.bind(&set.target)?)) + &body + "{% endset %}"
            }
            Stmt::FilterBlock(block) => {
                let head = tag(format!("filter {}", self.required(&block.filter)?));
                head + &self.body(&block.body)? + "{% endfilter %}"
            }
            Stmt::Break(_) => "{% break %}".to_owned(),
            Stmt::Continue(_) => "{% continue %}".to_owned(),
            _ => {
                return Err(Problem::new(
                    "the template uses a macro, an include, recursion or another tag that is not \
                     available",
                    "use `if`, `for`, `set`, `with`, `filter` and `raw`, and share values through \
                     `locals`",
                ));
            }
        })
    }

    fn assignment(&mut self, target: &Expr, value: &Expr) -> Lowered {
        let value = self.expr(value, Usage::Stored)?;
        Ok(format!("{} = {value}", self.bind(target)?))
    }

    /// Brings the variables of an assignment's `target` into scope, and returns the target's
    /// source.
    fn bind(&mut self, target: &Expr) -> Lowered {
        let parts = match target {
            Expr::Var(name) if RESERVED_NAMES.contains(&name.id) || name.id.starts_with('_') => {
                return Err(Problem::new(
                    format!("the template binds `{}`, which is reserved", name.id),
                    "choose another name",
                ));
            }
            Expr::Var(name) => {
                self.bound.push(name.id.to_owned());
                return Ok(name.id.to_owned());
            }
            Expr::List(parts) => &parts.items,
            Expr::Tuple(parts) => &parts.items,
            _ => {
                return Err(Problem::new(
                    "the template assigns to an attribute",
                    "assign to a plain name",
                ));
            }
        };
        let names = self.nested(|this| list(parts, |part| this.bind(part)))?;
        Ok(format!("({names},)"))
    }

    /// Rewrites an expression whose value must be present.
    fn required(&mut self, expression: &Expr) -> Lowered {
        self.expr(expression, Usage::Required)
    }

    /// Rewrites an expression whose value is used as `usage` says.
    fn expr(&mut self, expression: &Expr, usage: Usage) -> Lowered {
        self.nested(|this| this.node(expression, usage))
    }

    fn node(&mut self, expression: &Expr, usage: Usage) -> Lowered {
        Ok(match expression {
            Expr::Var(name) if name.id == "null" => self.none(),
            Expr::Var(_) | Expr::GetAttr(_) | Expr::GetItem(_) => self.lookup(expression, usage)?,
            Expr::Const(constant) if constant.value.is_none() => self.none(),
            Expr::Const(constant) => match to_json(&constant.value) {
                Ok(json) if json.is_string() || constant.value.is_integer() => json.to_string(),
                Ok(_) => format!("{:?}", constant.value),
                Err(_) => return Err(Problem::new("a number is too large", "use a smaller one")),
            },
            Expr::Slice(slice) => {
                let whole = self.expr(&slice.expr, usage_of_input(usage))?;
                let mut bounds = Vec::new();
                for bound in [&slice.start, &slice.stop, &slice.step] {
                    bounds.push(
                        bound
                            .as_ref()
                            .map_or(Ok("none".into()), |e| self.required(e))?,
                    );
                }
                format!("_bounded(({whole})[{}])", bounds.join(":"))
            }
            Expr::UnaryOp(unary) => match unary.op {
                UnaryOpKind::Not => format!("(not {})", self.expr(&unary.expr, Usage::Tested)?),
                UnaryOpKind::Neg => format!("(-({}))", self.required(&unary.expr)?),
            },
            Expr::BinOp(binary) => self.binary(binary.op, &binary.left, &binary.right, usage)?,
            Expr::Compare(chain) => {
                let first = self.required(&chain.expr)?;
                let links = chain
                    .ops
                    .iter()
                    .map(|link| Ok((comparison(link.op), self.required(&link.expr)?)));
                operation(first, &links.collect::<Result<Vec<_>, Problem>>()?)
            }
            Expr::IfExpr(choice) => {
                let when_true = self.expr(&choice.true_expr, usage)?;
                let condition = self.expr(&choice.test_expr, Usage::Tested)?;
                let otherwise = match &choice.false_expr {
                    Some(other) => format!(" else {}", self.expr(other, usage)?),
                    None if usage == Usage::Required => " else ''".to_owned(),
                    None => String::new(),
                };
                format!("({when_true} if {condition}{otherwise})")
            }
            Expr::Filter(filter) => {
                check_exists("filter", filter.name, FILTERS)?;
                let (input, arguments) = match filter.name {
                    "default" | "d" => (Usage::Tested, Usage::Stored),
                    _ => (usage_of_input(usage), Usage::Required),
                };
                let arguments = match filter.name {
                    "format" | "replace" => list(&filter.args, |argument| match argument {
                        // A map holds the values for `%(name)s`, so it must stay a map.
                        CallArg::Pos(value) if !matches!(value, Expr::Map(_)) => {
                            Ok(format!("{}|_text", self.required(value)?))
                        }
                        other => self.arguments(std::slice::from_ref(other), arguments),
                    })?,
                    _ => self.arguments(&filter.args, arguments)?,
                };
                let call = format!("{}({arguments})", filter.name);
                match &filter.expr {
                    Some(value) if TEXT_FILTERS.contains(&filter.name) => {
                        format!("{}|_text|{call}", self.expr(value, input)?)
                    }
                    Some(value) => format!("{}|{call}", self.expr(value, input)?),
                    None => call,
                }
            }
            Expr::Test(test) => {
                check_exists("test", test.name, TESTS)?;
                let value = self.expr(&test.expr, Usage::Tested)?;
                let arguments = self.arguments(&test.args, Usage::Required)?;
                format!("({value} is {}({arguments}))", test.name)
            }
            Expr::Call(call) => {
                let Expr::Var(function) = &call.expr else {
                    return Err(Problem::new(
                        "the template calls a method, and values have none",
                        "use a filter, such as `| items` for `.items()`",
                    ));
                };
                check_exists("function", function.id, FUNCTIONS)?;
                let arguments = self.arguments(&call.args, Usage::Required)?;
                format!("_bounded({}({arguments}))", function.id)
            }
            Expr::List(items) => self.sequence(&items.items)?,
            Expr::Tuple(items) => self.sequence(&items.items)?,
            Expr::Map(map) => {
                let pairs = list(map.keys.iter().zip(&map.values), |(key, value)| {
                    let value = self.expr(value, Usage::Stored)?;
                    Ok(format!("{}: {value}", self.required(key)?))
                })?;
                format!("_bounded({{ {pairs} }})")
            }
        })
    }

    fn none(&mut self) -> String {
        self.writes_none = true;
        "none".to_owned()
    }

    /// Rewrites a list or a tuple. The result goes through `_bounded`, because `[a, a]` doubles the
    /// size of a value in one instruction.
    fn sequence(&mut self, items: &[Expr]) -> Lowered {
        Ok(format!(
            "_bounded([{}])",
            list(items, |item| self.required(item))?
        ))
    }

    fn binary(&mut self, op: BinOpKind, left: &Expr, right: &Expr, usage: Usage) -> Lowered {
        let symbol = match op {
            BinOpKind::Concat => return self.concatenation(left, right),
            BinOpKind::ScAnd | BinOpKind::ScOr => {
                let word = if matches!(op, BinOpKind::ScAnd) {
                    "and"
                } else {
                    "or"
                };
                let left = self.expr(left, Usage::Tested)?;
                return Ok(format!("({left} {word} {})", self.expr(right, usage)?));
            }
            BinOpKind::Eq => "==",
            BinOpKind::Ne => "!=",
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            BinOpKind::Add => "+",
            BinOpKind::Sub => "-",
            BinOpKind::Mul => "*",
            BinOpKind::Div => "/",
            BinOpKind::FloorDiv => "//",
            BinOpKind::Rem => "%",
            BinOpKind::Pow => "**",
            BinOpKind::In => "in",
        };
        let (left, right) = (self.required(left)?, self.required(right)?);
        Ok(match op {
            BinOpKind::Mul => format!("(_factor({left}) * _factor({right}))"),
            BinOpKind::Add => format!("_bounded({left} + {right})"),
            _ => operation(left, &[(symbol, right)]),
        })
    }

    /// Rewrites a chain of `~` as one call of `_concat`.
    fn concatenation(&mut self, mut left: &Expr, right: &Expr) -> Lowered {
        let mut parts = vec![right];
        while let Expr::BinOp(inner) = left
            && matches!(inner.op, BinOpKind::Concat)
        {
            parts.push(&inner.right);
            left = &inner.left;
        }
        parts.push(left);
        let parts = list(parts.into_iter().rev(), |part| self.required(part))?;
        Ok(format!("_concat({parts})"))
    }

    /// Rewrites a path such as `a.b[c]` as one call of `_at`, and records it as a read unless it
    /// starts at one of the template's own variables.
    fn lookup(&mut self, mut base: &Expr, usage: Usage) -> Lowered {
        let (mut keys, mut steps) = (Vec::new(), Vec::new());
        loop {
            match base {
                Expr::GetAttr(attribute) => {
                    keys.insert(0, quoted(attribute.name));
                    steps.insert(0, Step::Key(attribute.name.to_owned()));
                    base = &attribute.expr;
                }
                Expr::GetItem(item) => {
                    keys.insert(0, self.required(&item.subscript_expr)?);
                    steps.insert(0, constant_key(&item.subscript_expr));
                    base = &item.expr;
                }
                _ => break,
            }
        }
        let (value, root) = match base {
            Expr::Var(name) => (name.id.to_owned(), name.id.to_owned()),
            other => (self.expr(other, usage)?, "(…)".to_owned()),
        };
        let read = Read { root, steps };
        let mut arguments = vec![value, quoted(&read.to_string()), (usage as u8).to_string()];
        arguments.extend(keys);
        if matches!(base, Expr::Var(_)) && !self.bound.contains(&read.root) {
            self.reads.insert(read);
        }
        Ok(format!("_at({})", arguments.join(", ")))
    }

    fn arguments(&mut self, arguments: &[CallArg], usage: Usage) -> Lowered {
        list(arguments, |argument| match argument {
            CallArg::Pos(value) => self.expr(value, usage),
            CallArg::Kwarg(name, value) => Ok(format!("{name}={}", self.expr(value, usage)?)),
            CallArg::PosSplat(values) => Ok(format!("*{}", self.required(values)?)),
            CallArg::KwargSplat(values) => Ok(format!("**{}", self.required(values)?)),
        })
    }
}

/// Returns how a filter or a slice uses its input, given how its own result is used. An absent
/// input makes the result of a whole-value template absent, and is an error anywhere else.
fn usage_of_input(usage: Usage) -> Usage {
    match usage {
        Usage::WholeValue => Usage::WholeValue,
        _ => Usage::Required,
    }
}
