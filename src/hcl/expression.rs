//! Expressions. Nothing is evaluated, so operators need no precedence.

use serde_json::{Number, Value};

use super::scanner::{Parsed, Scanner, error, name};
use super::{Expression, Field, Form};

const OPERATORS: [&str; 13] = [
    "+", "-", "*", "/", "%", "==", "!=", "<", "<=", ">", ">=", "&&", "||",
];

impl Scanner<'_> {
    pub fn lone_expression(&mut self) -> Parsed<Expression> {
        self.nested(false, |inner| {
            let expression = inner.expression()?;
            match inner.ahead() {
                [] => Ok(expression),
                _ => Err(inner.expected("the end of the expression")),
            }
        })
    }

    /// Reads a chain of operators and conditionals in a loop, so that its length takes no stack.
    pub fn expression(&mut self) -> Parsed<Expression> {
        let first = self.operand()?;
        let (mut others, mut open_conditions) = (Vec::new(), 0_usize);
        loop {
            let symbol = self.symbol();
            match symbol {
                b"?" => open_conditions += 1,
                b":" if open_conditions > 0 => open_conditions -= 1,
                _ if OPERATORS.iter().any(|known| known.as_bytes() == symbol) => {}
                _ if open_conditions > 0 => return Err(self.expected("`:`")),
                _ if others.is_empty() => return Ok(first),
                _ => break,
            }
            self.take(symbol.len());
            others.push(self.operand()?);
        }
        let start = first.span.start;
        others.insert(0, first);
        Ok(self.since(start, Form::Computed(others)))
    }

    pub fn since(&self, start: usize, form: Form) -> Expression {
        let span = start..self.at;
        Expression { span, form }
    }

    fn operand(&mut self) -> Parsed<Expression> {
        let start = self.next_start();
        let is_negated = self.eat("-");
        let mut has_other_signs = false;
        while self.eat("-") || self.eat("!") {
            has_other_signs = true;
        }
        let term = self.term()?;
        let term = self.steps(term)?;
        let form = match &term.form {
            _ if !is_negated && !has_other_signs => return Ok(term),
            Form::Literal(Value::Number(number)) if !has_other_signs && !is_negative(number) => {
                self::number(&format!("-{number}"), start)?
            }
            _ => Form::Computed(vec![term]),
        };
        Ok(self.since(start, form))
    }

    fn term(&mut self) -> Parsed<Expression> {
        let start = self.next_start();
        let form = if let Some(digits) = self.number() {
            number(digits, start)?
        } else if let Some(name) = self.name() {
            self.named(name)?
        } else if self.eat("(") {
            self.enclosed(")")?.form
        } else if self.eat("[") {
            self.nested(false, Self::list)?
        } else if self.eat("{") {
            self.nested(false, Self::object)?
        } else {
            return self.string();
        };
        Ok(self.since(start, form))
    }

    fn enclosed(&mut self, end: &str) -> Parsed<Expression> {
        self.nested(false, |inner| {
            let expression = inner.expression()?;
            inner.require(end).map(|()| expression)
        })
    }

    /// Reads the attributes, indexes and splats after a term.
    fn steps(&mut self, mut term: Expression) -> Parsed<Expression> {
        let (mut indexes, mut is_computed, mut is_in_splat) = (Vec::new(), false, false);
        loop {
            if self.eat("[") {
                (is_computed, is_in_splat) = (true, false);
                if self.eat("*") {
                    self.require("]")?;
                } else {
                    indexes.push(self.enclosed("]")?);
                }
            } else if !self.eat(".") {
                break;
            } else if let Some(name) = self.name() {
                match &mut term.form {
                    Form::Reference(names) if !is_computed => names.push(name.to_owned()),
                    _ => is_computed = true,
                }
            } else if !is_in_splat && self.eat("*") {
                (is_computed, is_in_splat) = (true, true);
            } else {
                self.index_after_dot()?;
                is_computed = true;
            }
        }
        let start = term.span.start;
        if !is_computed {
            return Ok(self.since(start, term.form));
        }
        indexes.insert(0, term);
        Ok(self.since(start, Form::Computed(indexes)))
    }

    fn index_after_dot(&mut self) -> Parsed<()> {
        let start = self.next_start();
        match self.number() {
            Some(digits) if !digits.contains('.') => number(digits, start).map(drop),
            Some(_) => Err(error(start, "indexes in a row need brackets, as in [0][1]")),
            None => Err(self.expected("an attribute's name")),
        }
    }

    /// Reads on from a name, which is a function's, a keyword or the start of a reference.
    fn named(&mut self, name: &str) -> Parsed<Form> {
        if !matches!(self.symbol(), b"(" | b"::") {
            return Ok(match name {
                "null" => Form::Literal(Value::Null),
                "true" | "false" => Form::Literal((name == "true").into()),
                _ => Form::Reference(vec![name.to_owned()]),
            });
        }
        let mut function = name.to_owned();
        while self.eat("::") {
            function.extend(["::", self.require_name()?]);
        }
        self.require("(")?;
        let arguments = self.nested(false, |inner| inner.items(")"))?;
        Ok(Form::Call(function, arguments))
    }

    fn list(&mut self) -> Parsed<Form> {
        if self.eat_keyword("for") {
            return self.for_expression("]");
        }
        self.items("]").map(Form::List)
    }

    /// Reads a list's items or a call's arguments, up to and including `end`.
    fn items(&mut self, end: &str) -> Parsed<Vec<Expression>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            items.push(self.expression()?);
            if end == ")" && self.eat("...") {
                return self.require(end).map(|()| items);
            }
            if !self.eat(",") && self.symbol() != end.as_bytes() {
                return Err(self.expected(&format!("`,` or `{end}`")));
            }
        }
        Ok(items)
    }

    /// Line breaks part an object's fields, but mean nothing in a `for` between braces.
    fn object(&mut self) -> Parsed<Form> {
        if self.eat_keyword("for") {
            return self.for_expression("}");
        }
        self.see_lines();
        let mut fields = Vec::new();
        loop {
            while self.eat_line_break() {}
            if self.eat("}") {
                return Ok(Form::Object(fields));
            }
            fields.push(self.field()?);
            if !self.eat(",") && !self.eat_line_break() && self.symbol() != b"}" {
                return Err(self.expected("`,`, `}` or the end of the line"));
            }
        }
    }

    fn field(&mut self) -> Parsed<Field> {
        let first_name = name(self.ahead());
        let mut key = self.expression()?;
        let bare = first_name.filter(|name| name.len() == key.span.len());
        if let Some(name) = bare {
            key.form = Form::Literal(name.into());
        }
        if !self.eat(":") {
            self.require("=")?;
        }
        Ok(Field {
            key,
            is_bare: bare.is_some(),
            value: self.expression()?,
        })
    }

    fn for_expression(&mut self, end: &str) -> Parsed<Form> {
        let mut parts = vec![self.loop_head()?];
        self.require(":")?;
        parts.push(self.expression()?);
        if end == "}" {
            self.require("=>")?;
            parts.push(self.expression()?);
            self.eat("...");
        }
        if self.eat_keyword("if") {
            parts.push(self.expression()?);
        }
        self.require(end).map(|()| Form::Computed(parts))
    }

    /// Reads `key, value in collection`, and gives the collection.
    pub fn loop_head(&mut self) -> Parsed<Expression> {
        self.require_name()?;
        if self.eat(",") {
            self.require_name()?;
        }
        if !self.eat_keyword("in") {
            return Err(self.expected("`in`"));
        }
        self.expression()
    }
}

fn is_negative(number: &Number) -> bool {
    number.as_f64().is_some_and(f64::is_sign_negative)
}

/// A number too large for JSON to hold exactly counts as computed, so that none is rounded.
fn number(digits: &str, offset: usize) -> Parsed<Form> {
    const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
    let float = (digits.parse::<f64>()).map_err(|_| error(offset, "this is not a number"))?;
    Ok(match digits.parse().ok().and_then(Number::from_i128) {
        Some(whole) => Form::Literal(whole.into()),
        None if float.abs() > LARGEST_EXACT => Form::Computed(Vec::new()),
        None if float.fract() == 0.0 => Form::Literal((float as i64).into()),
        None => Form::Literal(float.into()),
    })
}
