//! A place in the text, and the names, numbers and symbols that come next.

use super::SyntaxError;

pub type Parsed<T> = Result<T, SyntaxError>;

/// These are tried before single characters, so that `==` is never taken for `=`.
const LONG_SYMBOLS: [&str; 10] = ["...", "==", "!=", "<=", ">=", "&&", "||", "::", "=>", "~}"];

pub struct Scanner<'a> {
    pub text: &'a [u8],
    /// The end of what has been read. Spaces and comments after it are yet to be skipped.
    pub at: usize,
    /// True in a body or an object. Within other brackets, a line break is only a space.
    sees_lines: bool,
    depth: usize,
    deepest: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a [u8], deepest: usize) -> Self {
        Self {
            text,
            at: 0,
            sees_lines: true,
            depth: 0,
            deepest,
        }
    }

    pub fn from(&self, offset: usize) -> &'a [u8] {
        self.text.get(offset..).unwrap_or_default()
    }

    /// Where the next token starts.
    pub fn next_start(&self) -> usize {
        let mut offset = self.at;
        loop {
            let rest = self.from(offset);
            offset += match rest {
                [b' ' | b'\t', ..] => 1,
                [b'\n', ..] | [b'\r', b'\n', ..] if !self.sees_lines => 1,
                [b'#', ..] | [b'/', b'/', ..] => rest.iter().take_while(|b| **b != b'\n').count(),
                [b'/', b'*', comment @ ..]
                    if let Some(end) = comment.windows(2).position(|pair| pair == b"*/") =>
                {
                    end + 4
                }
                _ => return offset,
            };
        }
    }

    pub fn ahead(&self) -> &'a [u8] {
        self.from(self.next_start())
    }

    /// The next token, if it is a symbol. Otherwise its first byte, or nothing at the end.
    pub fn symbol(&self) -> &'a [u8] {
        let ahead = self.ahead();
        let long = (LONG_SYMBOLS.iter()).find(|long| ahead.starts_with(long.as_bytes()));
        let length = long.map_or(1, |long| long.len());
        ahead.get(..length).unwrap_or_default()
    }

    /// Reads the first `length` bytes of the next token.
    pub fn take(&mut self, length: usize) {
        self.at = self.next_start() + length;
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        let is_next = self.symbol() == symbol.as_bytes();
        if is_next {
            self.take(symbol.len());
        }
        is_next
    }

    pub fn require(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) {
            return Ok(());
        }
        Err(self.expected(&format!("`{symbol}`")))
    }

    pub fn eat_line_break(&mut self) -> bool {
        let length = line_break(self.ahead());
        length.inspect(|length| self.take(*length)).is_some()
    }

    pub fn name(&mut self) -> Option<&'a str> {
        name(self.ahead()).inspect(|name| self.take(name.len()))
    }

    pub fn require_name(&mut self) -> Parsed<&'a str> {
        self.name().ok_or_else(|| self.expected("a name"))
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        name(self.ahead()) == Some(keyword) && self.name().is_some()
    }

    /// Digits, dots and exponents in any order, but for a dot at the end. So `1.2.3` is one token.
    pub fn number(&mut self) -> Option<&'a str> {
        let ahead = self.ahead();
        ahead.first().filter(|first| first.is_ascii_digit())?;
        let mut length = 0;
        loop {
            length += match ahead.get(length..)? {
                [b'0'..=b'9' | b'.', ..] => 1,
                [b'e' | b'E', b'0'..=b'9', ..] => 2,
                [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 3,
                _ => break,
            };
        }
        let digits = str::from_utf8(ahead.get(..length)?).ok()?;
        Some(digits.trim_end_matches('.')).inspect(|digits| self.take(digits.len()))
    }

    /// Reads one level further in, where line breaks count or do not.
    pub fn nested<T>(
        &mut self,
        sees_lines: bool,
        read: impl FnOnce(&mut Self) -> Parsed<T>,
    ) -> Parsed<T> {
        if self.depth == self.deepest {
            let cause = format!("it is nested more than {} deep", self.deepest);
            return Err(error(self.at, cause));
        }
        let outer = std::mem::replace(&mut self.sees_lines, sees_lines);
        self.depth += 1;
        let outcome = read(self);
        self.depth -= 1;
        self.sees_lines = outer;
        outcome
    }

    /// Makes line breaks count for the rest of this level.
    pub fn see_lines(&mut self) {
        self.sees_lines = true;
    }

    pub fn expected(&self, what: &str) -> SyntaxError {
        let cause = match self.ahead() {
            [] => format!("expected {what} before the end"),
            _ => format!("expected {what}"),
        };
        error(self.next_start(), cause)
    }
}

pub fn error(offset: usize, cause: impl Into<String>) -> SyntaxError {
    let cause = cause.into();
    SyntaxError { offset, cause }
}

/// The length of the line break that the text starts with.
pub fn line_break(text: &[u8]) -> Option<usize> {
    match text {
        [b'\n', ..] => Some(1),
        [b'\r', b'\n', ..] => Some(2),
        _ => None,
    }
}

/// The character that the text starts with, if that is UTF-8.
pub fn first_char(text: &[u8]) -> Option<char> {
    let start = text.get(..4).unwrap_or(text);
    start.utf8_chunks().next()?.valid().chars().next()
}

/// The identifier that the text starts with.
pub fn name(text: &[u8]) -> Option<&str> {
    first_char(text).filter(|c| *c == '_' || unicode_ident::is_xid_start(*c))?;
    let mut length = 0;
    while let Some(c) = first_char(text.get(length..)?)
        && (c == '-' || unicode_ident::is_xid_continue(c))
    {
        length += c.len_utf8();
    }
    str::from_utf8(text.get(..length)?).ok()
}
