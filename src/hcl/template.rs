//! Quoted strings and heredocs, and the interpolations and directives in them.

use serde_json::Value;

use super::scanner::{Parsed, Scanner, error, first_char, line_break, name};
use super::{Expression, Form};

/// What ends a template.
#[derive(Clone, Copy, PartialEq)]
enum End<'a> {
    Quote,
    /// A heredoc's closing line.
    Marker(&'a str),
    OfText,
}

/// A directive that is yet to be closed.
enum Open {
    If,
    Else,
    For,
}

impl Scanner<'_> {
    pub fn lone_template(&mut self) -> Parsed<Expression> {
        let form = self.template(0, End::OfText)?;
        Ok(self.since(0, form))
    }

    pub fn string(&mut self) -> Parsed<Expression> {
        let start = self.next_start();
        let form = if self.eat("\"") {
            self.template(start, End::Quote)?
        } else if let Some(opening) = self.ahead().strip_prefix(b"<<") {
            self.heredoc(start, opening.starts_with(b"-"))?
        } else {
            return Err(self.expected("an expression"));
        };
        Ok(self.since(start, form))
    }

    fn heredoc(&mut self, start: usize, is_indented: bool) -> Parsed<Form> {
        let malformed = || error(start, "a heredoc starts with <<NAME at the end of a line");
        self.take(2 + usize::from(is_indented));
        let marker = name(self.from(self.at)).ok_or_else(malformed)?;
        self.at += marker.len();
        self.at += line_break(self.from(self.at)).ok_or_else(malformed)?;
        Ok(match self.template(start, End::Marker(marker))? {
            Form::Literal(Value::String(text)) if is_indented => {
                Form::Literal(unindent(&text).into())
            }
            form => form,
        })
    }

    fn template(&mut self, start: usize, end: End) -> Parsed<Form> {
        let (mut parts, mut open) = (Vec::new(), Vec::new());
        let (mut text, mut text_start) = (String::new(), self.at);
        while !self.eat_end(end) {
            match self.from(self.at) {
                [] => return Err(error(start, "this string is never closed")),
                [sign @ (b'$' | b'%'), b'{', after @ ..] => {
                    let literal = Form::Literal(std::mem::take(&mut text).into());
                    parts.push(self.since(text_start, literal));
                    self.at += 2 + usize::from(after.starts_with(b"~"));
                    parts.extend(self.nested(false, |inner| inner.sequence(*sign, &mut open))?);
                    text_start = self.at;
                }
                _ => self.character(end, &mut text)?,
            }
        }
        if !open.is_empty() {
            return Err(error(start, "this string lacks an `endif` or an `endfor`"));
        }
        let literal = Form::Literal(text.into());
        if parts.is_empty() {
            return Ok(literal);
        }
        parts.push(self.since(text_start, literal));
        Ok(Form::Template(parts))
    }

    fn eat_end(&mut self, end: End) -> bool {
        let rest = self.from(self.at);
        let length = match end {
            End::Quote => rest.starts_with(b"\"").then_some(1),
            End::OfText => rest.is_empty().then_some(0),
            End::Marker(marker) if self.from(self.at - 1).starts_with(b"\n") => {
                closing_line(rest, marker)
            }
            End::Marker(_) => None,
        };
        length.inspect(|length| self.at += length).is_some()
    }

    /// Adds one character or escape to `text`. A heredoc's CRLF becomes LF, so that a checkout's
    /// line endings do not change a module's interface.
    fn character(&mut self, end: End, text: &mut String) -> Parsed<()> {
        let rest = self.from(self.at);
        let fault = |cause| error(self.at, cause);
        let (c, length) = match (rest, end) {
            // The brace is read next, as ordinary text.
            ([b'$', b'$', b'{', ..], _) => ('$', 2),
            ([b'%', b'%', b'{', ..], _) => ('%', 2),
            ([b'\\', after @ ..], End::Quote) => {
                escape(after).ok_or_else(|| fault("this is not an escape; write \\\\ for \\"))?
            }
            ([b'\r' | b'\n', ..], End::Quote) => {
                return Err(fault("a quoted string must end on its line"));
            }
            ([b'\r', b'\n', ..], End::Marker(_)) => ('\n', 2),
            ([b'\r', ..], End::Marker(_)) => return Err(fault("a line ends with CR alone")),
            _ => (first_char(rest).map(|c| (c, c.len_utf8())))
                .ok_or_else(|| fault("this string is not UTF-8"))?,
        };
        text.push(c);
        self.at += length;
        Ok(())
    }

    /// Reads the rest of `${ … }` or `%{ … }`, and gives the expression in it.
    fn sequence(&mut self, sign: u8, open: &mut Vec<Open>) -> Parsed<Option<Expression>> {
        let expression = match sign {
            b'$' => Some(self.expression()?),
            _ => self.directive(open)?,
        };
        if !self.eat("~}") {
            self.require("}")?;
        }
        Ok(expression)
    }

    fn directive(&mut self, open: &mut Vec<Open>) -> Parsed<Option<Expression>> {
        let start = self.next_start();
        match (self.require_name()?, open.last_mut()) {
            ("if", _) => {
                open.push(Open::If);
                return self.expression().map(Some);
            }
            ("for", _) => {
                open.push(Open::For);
                return self.loop_head().map(Some);
            }
            ("else", Some(last @ Open::If)) => *last = Open::Else,
            ("endif", Some(Open::If | Open::Else)) | ("endfor", Some(Open::For)) => _ = open.pop(),
            _ => return Err(error(start, "this directive is unknown or out of place")),
        }
        Ok(None)
    }
}

/// The length of the first line without its line break, if it holds only the marker and spaces.
fn closing_line(text: &[u8], marker: &str) -> Option<usize> {
    let line = text.get(..text.iter().position(|byte| *byte == b'\n')?)?;
    let line = str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)).ok()?;
    (line.trim() == marker && !line.contains('\r')).then_some(line.len())
}

/// The character that follows a backslash, and the length of the whole escape.
fn escape(after: &[u8]) -> Option<(char, usize)> {
    let code = |digits: usize| {
        let digit = |sum: u32, byte: &u8| Some(sum * 16 + char::from(*byte).to_digit(16)?);
        let code = after.get(1..=digits)?.iter().try_fold(0, digit)?;
        Some((char::from_u32(code)?, digits + 2))
    };
    match after.first()? {
        b'n' => Some(('\n', 2)),
        b'r' => Some(('\r', 2)),
        b't' => Some(('\t', 2)),
        b'"' => Some(('"', 2)),
        b'\\' => Some(('\\', 2)),
        b'u' => code(4),
        b'U' => code(8),
        _ => None,
    }
}

/// Removes the indentation that all lines share. A blank line neither counts nor changes.
fn unindent(text: &str) -> String {
    let indent = |line: &str| line.chars().position(|c| !c.is_whitespace());
    let lines = text.split_inclusive('\n');
    let shared = lines.clone().filter_map(indent).min().unwrap_or(0);
    let cut = |line| indent(line).map_or(0, |_| shared);
    lines
        .flat_map(|line| line.chars().skip(cut(line)))
        .collect()
}
