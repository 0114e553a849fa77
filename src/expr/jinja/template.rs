//! Compiles and renders a Jinja template.

use std::error::Error as _;
use std::io;
use std::sync::Arc;

use minijinja::machinery::{self, Token, ast};
use minijinja::{Environment, ErrorKind, Expression};
use serde_json::Value;

use super::environment::{AbsentWholeValue, ENVIRONMENT};
use super::lower::Lowering;
use super::names::Names;
use super::value::{self, MAX_VALUE_BYTES, SizeCounter};
use super::{analysis, work};
use crate::base::fault::{Problem, Span};
use crate::expr::parsing::{check_expression_length, on_large_stack};
use crate::expr::{Analysis, Read, Shape};

const MAX_TEMPLATE_BYTES: usize = 64 * 1024;
const TEMPLATE_NAME: &str = "template";

/// One string of a Composition, compiled as a Jinja template. Its output is never rendered again,
/// so a value from a claim cannot inject template code.
#[derive(Clone)]
pub struct Template {
    source: Arc<str>,
    body: Body,
    reads: Vec<Read>,
    writes_none: bool,
    analysis: Arc<Analysis>,
}

/// The compiled form of a template.
#[derive(Clone)]
enum Body {
    /// Text with no Jinja tags, which renders as itself.
    Literal,
    /// Exactly one `{{ ... }}`. The result keeps its type, so it can be a number, a list or a map.
    WholeValue(Arc<Expression<'static, 'static>>),
    /// Any other template. The result is a string.
    Text(Arc<Environment<'static>>),
}

impl Template {
    /// Compiles `source`. Fails on a syntax error, on an unknown filter, test or function, and on a
    /// template that is over a limit.
    pub fn compile(source: &str) -> Result<Self, Problem> {
        if source.len() > MAX_TEMPLATE_BYTES {
            return Err(Problem::new(
                "the template is longer than the limit of 64 KiB",
                "move the text into the module",
            ));
        }
        if !["{{", "{%", "{#"].iter().any(|open| source.contains(open)) {
            return Ok(Self {
                source: source.into(),
                body: Body::Literal,
                reads: Vec::new(),
                writes_none: false,
                analysis: Arc::new(Analysis {
                    result: Shape::of(&source.into()),
                    ..Analysis::default()
                }),
            });
        }
        check_tag_lengths(source).map_err(|problem| explain_lookalike(source, problem))?;
        on_large_stack(|| Self::parse(source))
    }

    /// Parses and rewrites a template that has tags. It is recursive, so it needs a large stack.
    fn parse(source: &str) -> Result<Self, Problem> {
        let syntax = ENVIRONMENT.syntax().clone();
        let parsed = machinery::parse(source, TEMPLATE_NAME, syntax)
            .map_err(|error| syntax_problem(&error))?;
        let mut lowering = Lowering::default();
        let whole_value = whole_value(source, &parsed);
        let body = if let Some(expression) = whole_value {
            ENVIRONMENT
                .compile_expression_owned(lowering.whole_value(expression)?)
                .map(|compiled| Body::WholeValue(Arc::new(compiled)))
        } else {
            let mut environment = ENVIRONMENT.clone();
            environment
                .add_template_owned(TEMPLATE_NAME, lowering.text(&parsed)?)
                .map(|()| Body::Text(Arc::new(environment)))
        };
        Ok(Self {
            source: source.into(),
            body: body.map_err(|error| syntax_problem(&error))?,
            writes_none: lowering.writes_none,
            reads: lowering.into_reads(),
            analysis: Arc::new(analysis::analyze(source, &parsed, whole_value)),
        })
    }

    /// Returns the template as it was written.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// Returns every path that the template may read, sorted and with no duplicates.
    pub fn reads(&self) -> &[Read] {
        &self.reads
    }

    /// Returns whether its source has the literal `none` or `null`.
    pub fn writes_none(&self) -> bool {
        self.writes_none
    }

    /// Returns the static analysis of the template, which is used to find mistakes.
    pub fn analysis(&self) -> &Analysis {
        &self.analysis
    }

    /// Analyzes a template that failed to compile, so that its first fault does not hide the
    /// others. Returns `None` if it cannot even be parsed.
    pub fn analyze_invalid(source: &str) -> Option<Analysis> {
        if source.len() > MAX_TEMPLATE_BYTES || check_tag_lengths(source).is_err() {
            return None;
        }
        let analysis = on_large_stack(|| {
            let syntax = ENVIRONMENT.syntax().clone();
            let parsed = machinery::parse(source, TEMPLATE_NAME, syntax)
                .map_err(|error| syntax_problem(&error))?;
            Ok(analysis::analyze(source, &parsed, None))
        });
        analysis.ok()
    }

    /// Returns the path that a whole-value template reads, if it reads exactly one.
    pub fn sole_read(&self) -> Option<&Read> {
        match (&self.body, self.reads.as_slice()) {
            (Body::WholeValue(_), [read]) => Some(read),
            _ => None,
        }
    }

    /// Returns whether the template is exactly one `{{ ... }}`, whose result keeps its type.
    pub fn is_whole_value(&self) -> bool {
        matches!(self.body, Body::WholeValue(_))
    }

    /// Returns the path that the template passes on unchanged, as `{{ a.b }}` does. The path may be
    /// followed by `| default([])` or `| default({})`, but by nothing else.
    pub fn plain_read(&self) -> Option<&Read> {
        let text: String = self.source().split_whitespace().collect();
        let read = self.sole_read()?;
        let is_plain = ["", "|default([])", "|default({})"]
            .iter()
            .any(|tail| text == format!("{{{{{read}{tail}}}}}"));
        is_plain.then_some(read)
    }

    /// Returns whether the template has no Jinja tags, and so renders as itself.
    pub fn is_literal(&self) -> bool {
        matches!(self.body, Body::Literal)
    }

    /// Renders the template and charges the claim's budget. Returns `None` if it is a whole-value
    /// template and its value is absent.
    pub fn render(&self, names: &Names) -> Result<Option<Value>, Problem> {
        self.render_noting_omission(names).map(|(value, _)| value)
    }

    /// Does the same, and also returns whether an absent field was left out of a map in the result.
    pub fn render_noting_omission(&self, names: &Names) -> Result<(Option<Value>, bool), Problem> {
        let mut counter = SizeCounter::default();
        let rendered = work::within_claim_budget(|| match &self.body {
            Body::Literal => Ok(Some(self.source().into())),
            Body::WholeValue(expression) => match expression.eval(names.context()) {
                Ok(value) if value.is_undefined() => Ok(None),
                Ok(value) => counter.convert(&value, 0).map(Some),
                Err(error) if is_absent_whole_value(&error) => Ok(None),
                Err(error) => Err(error),
            },
            Body::Text(environment) => render_text(environment, names).map(Some),
        });
        let value = rendered.map_err(|error| render_problem(&error))?;
        Ok((value, counter.has_omitted))
    }
}

fn is_absent_whole_value(error: &minijinja::Error) -> bool {
    (error.source()).is_some_and(<dyn std::error::Error>::is::<AbsentWholeValue>)
}

/// Returns the expression of a template that is exactly one `{{ ... }}`, with no text around it.
fn whole_value<'t, 's>(source: &str, parsed: &'t ast::Stmt<'s>) -> Option<&'t ast::Expr<'s>> {
    let ast::Stmt::Template(template) = parsed else {
        return None;
    };
    match template.children.as_slice() {
        [ast::Stmt::EmitExpr(emit)] if source.starts_with("{{") && source.ends_with("}}") => {
            Some(&emit.expr)
        }
        _ => None,
    }
}

/// Fails if the content of any tag is longer than an expression may be. It uses only the lexer, so
/// it is safe to run before the recursive parser.
fn check_tag_lengths(source: &str) -> Result<(), Problem> {
    let mut opened_at = None;
    for token in machinery::tokenize(source, false, ENVIRONMENT.syntax().clone()) {
        match (token.map_err(|error| syntax_problem(&error))?, opened_at) {
            ((Token::VariableStart | Token::BlockStart, span), _) => {
                opened_at = Some(span.end_offset);
            }
            ((Token::VariableEnd | Token::BlockEnd, _), _) => opened_at = None,
            ((_, span), Some(start)) => {
                check_expression_length(span.end_offset.saturating_sub(start) as usize)?;
            }
            (_, None) => {}
        }
    }
    Ok(())
}

/// Improves a syntax `problem` that was caused by a character that looks like a space or a quote.
/// Text that is pasted from a web page or a chat often contains those.
fn explain_lookalike(source: &str, problem: Problem) -> Problem {
    let is_lookalike =
        |c: &char| !c.is_ascii() && (c.is_whitespace() || "\u{200b}\u{feff}‘’“”".contains(*c));
    let Some(Err(error)) =
        machinery::tokenize(source, false, ENVIRONMENT.syntax().clone()).find(Result::is_err)
    else {
        return problem;
    };
    let rest = error.range().and_then(|range| source.get(range.start..));
    match rest
        .and_then(|rest| rest.chars().next())
        .filter(is_lookalike)
    {
        Some(found) => Problem::new(
            format!("{} U+{:04X}", problem.cause, u32::from(found)),
            "replace it with a plain space or quote",
        ),
        None => problem,
    }
}

/// Renders a template as a string, and stops as soon as the output is too large.
fn render_text(environment: &Environment, names: &Names) -> Result<Value, minijinja::Error> {
    struct Bounded(Vec<u8>);
    impl io::Write for Bounded {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if self.0.len() + bytes.len() > MAX_VALUE_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            self.0.write(bytes)
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut output = Bounded(Vec::new());
    let template = environment.get_template(TEMPLATE_NAME)?;
    match template.render_captured_to(names.context(), &mut output) {
        Ok(_) => Ok(String::from_utf8_lossy(&output.0).into()),
        Err(error) if error.kind() == ErrorKind::WriteFailure => Err(value::too_large()),
        Err(error) => Err(error),
    }
}

/// Converts an error from parsing a template.
fn syntax_problem(error: &minijinja::Error) -> Problem {
    let line = error.line().filter(|line| *line > 1);
    Problem::new(
        format!(
            "the template does not parse{}: {}",
            line.map(|line| format!(" at its line {line}"))
                .unwrap_or_default(),
            error.detail().unwrap_or("syntax error")
        ),
        "correct it, or put text that is not Jinja between `{% raw %}` and `{% endraw %}`",
    )
    .within(error.range().map(|range| Span {
        start: range.start,
        end: range.end,
    }))
}

/// Converts an error from rendering a template. An error from one of our own functions already
/// holds its problem.
fn render_problem(error: &minijinja::Error) -> Problem {
    if let Some(problem) = error
        .source()
        .and_then(|cause| cause.downcast_ref::<Problem>())
    {
        return problem.clone();
    }
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => Problem::new(
            "the template went past the work budget for one evaluation",
            "loop over less, or move the work into the module",
        ),
        (_, Some("range has too many elements")) => Problem::new(
            "a `range` is longer than the limit of 100000",
            "count less far",
        ),
        (ErrorKind::UndefinedError, _) => value::absent("a value"),
        // minijinja's message quotes the operands, which may be sensitive.
        (_, Some(detail)) if detail.starts_with("unable to calculate") => Problem::new(
            "the template divides by zero, or a number overflows",
            "check the arithmetic",
        ),
        (kind, detail) => Problem::new(
            format!(
                "the template failed: {}",
                detail.map_or_else(|| kind.to_string(), str::to_owned)
            ),
            "check the types of the values that it reads",
        ),
    }
}
