//! Splits CEL source into tokens, for callers that rewrite it. The syntax tree cannot serve for
//! that, because it has no positions and its macros are already expanded.

use std::fmt;

use super::expression::Cel;

/// A piece of CEL source. Printing the tokens of an expression gives an equivalent expression on
/// one line.
#[derive(Clone, Debug, PartialEq)]
pub enum Token {
    /// A name, a keyword, or the digits of a number.
    Word(String),
    /// A string literal, with its quotes.
    Text(String),
    /// An opening bracket, and the tokens up to the bracket that closes it.
    Brackets(char, Vec<Token>),
    /// Any other character. A space stands for any run of white space and comments.
    Mark(char),
}

impl Token {
    /// Returns the source that `tokens` stand for.
    pub fn print(tokens: &[Self]) -> String {
        tokens.iter().map(Self::to_string).collect()
    }

    /// Returns `tokens` with each word, at any depth, replaced by what `replace` returns for it.
    /// `replace` is also told whether the word follows a dot, and so names a field or a method.
    pub fn replace_words(
        tokens: &[Self],
        replace: &impl Fn(&str, bool) -> Option<String>,
    ) -> Vec<Self> {
        let replaced = |(index, token): (usize, &Self)| match token {
            Self::Word(word) => {
                let is_member = Self::ends_with_dot(tokens.get(..index).unwrap_or_default());
                Self::Word(replace(word, is_member).unwrap_or_else(|| word.clone()))
            }
            Self::Brackets(open, inner) => {
                Self::Brackets(*open, Self::replace_words(inner, replace))
            }
            other => other.clone(),
        };
        tokens.iter().enumerate().map(replaced).collect()
    }

    /// Returns whether `tokens` end with `.` or `.?`, so that a word after them is no variable.
    pub fn ends_with_dot(tokens: &[Self]) -> bool {
        matches!(
            tokens,
            [.., Self::Mark('.')] | [.., Self::Mark('.'), Self::Mark('?')]
        )
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(text) | Self::Text(text) => f.write_str(text),
            Self::Mark(mark) => write!(f, "{mark}"),
            Self::Brackets(open, inner) => {
                let close = match open {
                    '(' => ')',
                    '[' => ']',
                    _ => '}',
                };
                write!(f, "{open}{}{close}", Self::print(inner))
            }
        }
    }
}

impl Cel {
    /// Returns the tokens of the expression. There is no space inside a path such as `a.b[0].c()`,
    /// nor at either end of a list of tokens.
    pub fn tokens(&self) -> Vec<Token> {
        let (mut tokens, mut outer) = (Vec::new(), Vec::new());
        let (mut rest, mut has_gap) = (self.source(), false);
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        while let Some(first) = rest.chars().next() {
            let is_comment = rest.starts_with("//");
            let length = match first {
                _ if is_comment => rest.find('\n').unwrap_or(rest.len()),
                '"' | '\'' => text_length(rest, is_raw_prefix(tokens.last()) && !has_gap),
                _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            let (text, after) = rest.split_at(length);
            rest = after;
            if is_comment || first.is_whitespace() {
                has_gap = true;
                continue;
            }
            if std::mem::take(&mut has_gap) && needs_space(&tokens, first) {
                tokens.push(Token::Mark(' '));
            }
            match first {
                '(' | '[' | '{' => outer.push((first, std::mem::take(&mut tokens))),
                ')' | ']' | '}' => {
                    if let Some((open, before)) = outer.pop() {
                        let inner = std::mem::replace(&mut tokens, before);
                        tokens.push(Token::Brackets(open, inner));
                    }
                }
                '"' | '\'' => tokens.push(Token::Text(text.to_owned())),
                _ if is_in_word(first) => tokens.push(Token::Word(text.to_owned())),
                _ => tokens.push(Token::Mark(first)),
            }
        }
        tokens
    }
}

/// Returns whether the white space between `before` and a token that starts with `next` is kept.
fn needs_space(before: &[Token], next: char) -> bool {
    match before.last() {
        None => false,
        _ if Token::ends_with_dot(before) || ")]},".contains(next) => false,
        Some(Token::Word(word)) if word == "in" => true,
        Some(Token::Mark(_)) => true,
        Some(_) => !".([".contains(next),
    }
}

/// Returns whether a string that directly follows `token` is raw, and so has no escapes.
fn is_raw_prefix(token: Option<&Token>) -> bool {
    matches!(token, Some(Token::Word(word)) if word.len() <= 2 && word.contains(['r', 'R']))
}

/// Returns the length of the string literal that `source` starts with.
fn text_length(source: &str, is_raw: bool) -> usize {
    let mut quotes = ["\"\"\"", "'''", "\""].into_iter();
    let quote = quotes.find(|it| source.starts_with(it)).unwrap_or("'");
    let mut chars = source.char_indices().skip(quote.len());
    while let Some((offset, c)) = chars.next() {
        if c == '\\' && !is_raw {
            chars.next();
        } else if source.split_at(offset).1.starts_with(quote) {
            return offset + quote.len();
        }
    }
    source.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_variables_are_replaced_and_strings_and_comments_are_not_read() {
        let source = "self // it's self\n  .self == r'self\\' + \"\\\"self\" && 1 in [ self .?a ]";
        let tokens = Cel::compile(source).unwrap().tokens();
        let replace =
            |word: &str, is_member: bool| (word == "self" && !is_member).then(|| "x".into());
        assert_eq!(
            Token::print(&Token::replace_words(&tokens, &replace)),
            "x.self == r'self\\' + \"\\\"self\" && 1 in [x.?a]"
        );
    }
}
