//! Splits the inside of one `${{ }}` into tokens.

use std::ops::Range;

use serde_json::Number;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    Number(Number),
    Text(String),
    Symbol(&'static str),
    /// The closing `}}`.
    End,
}

pub(super) struct LexError {
    pub message: &'static str,
    pub help: &'static str,
    pub at: usize,
}

/// Bounds how deep evaluation recurses.
const MAX_TOKENS: usize = 1000;

const SYMBOLS: [&str; 24] = [
    "==", "!=", "<=", ">=", "<", ">", "(", ")", "[", "]", "{", "}", ".", ",", ":", "|", "=", "+", "-", "*", "//", "/",
    "%", "~",
];

/// Returns the tokens from the start of `text` up to and including its closing `}}`.
pub(super) fn tokens(text: &str) -> Result<Vec<(Token, Range<usize>)>, LexError> {
    let mut tokens: Vec<(Token, Range<usize>)> = Vec::new();
    let (mut at, mut open_braces) = (0, 0usize);
    loop {
        let rest = text[at..].trim_start();
        at = text.len() - rest.len();
        let fail = |message, help| LexError { message, help, at };
        let after_dot = matches!(tokens.last(), Some((Token::Symbol("."), _)));
        let (token, length) = match rest.chars().next() {
            _ if tokens.len() == MAX_TOKENS => {
                return Err(LexError {
                    message: "this expression is too long",
                    help: "move parts of it to `vars`",
                    at: 0,
                });
            }
            None => return Err(LexError { message: "`${{` is never closed", help: "end it with `}}`", at: 0 }),
            Some('}') if open_braces == 0 && rest.starts_with("}}") => (Token::End, 2),
            Some(quote @ ('"' | '\'')) => {
                quoted(rest, quote).ok_or_else(|| fail("this quote is never closed", "add the closing quote"))?
            }
            Some(first) if first.is_ascii_digit() && !after_dot => {
                number(rest).ok_or_else(|| fail("this is not a number", "put quotes around text"))?
            }
            Some(first) if in_word(first) => {
                let length = word_length(rest, after_dot);
                (Token::Word(rest[..length].to_owned()), length)
            }
            Some(_)
                if rest.starts_with("&&")
                    || rest.starts_with("||")
                    || (rest.starts_with('!') && !rest.starts_with("!=")) =>
            {
                return Err(fail("this is not an operator", "write `and`, `or` and `not`"));
            }
            Some(_) => match SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
                Some(symbol) => (Token::Symbol(symbol), symbol.len()),
                None => return Err(fail("unexpected character in an expression", "put quotes around text")),
            },
        };
        match token {
            Token::Symbol("{") => open_braces += 1,
            Token::Symbol("}") => open_braces = open_braces.saturating_sub(1),
            _ => {}
        }
        let end = token == Token::End;
        tokens.push((token, at..at + length));
        at += length;
        if end {
            return Ok(tokens);
        }
    }
}

pub(super) fn in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Returns the length of the leading word. With `hyphens`, as after a dot, a hyphen inside the word belongs to it.
pub(super) fn word_length(text: &str, hyphens: bool) -> usize {
    let length = text.find(|character| !(in_word(character) || (hyphens && character == '-'))).unwrap_or(text.len());
    text[..length].trim_end_matches('-').len()
}

fn number(text: &str) -> Option<(Token, usize)> {
    let length = text.find(|character: char| !(in_word(character) || character == '.')).unwrap_or(text.len());
    Some((Token::Number(text[..length].parse().ok()?), length))
}

fn quoted(text: &str, quote: char) -> Option<(Token, usize)> {
    let mut content = String::new();
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (at, character) if character == quote => return Some((Token::Text(content), at + 1)),
            (_, '\\') => match characters.next()?.1 {
                'n' => content.push('\n'),
                'r' => content.push('\r'),
                't' => content.push('\t'),
                escaped @ ('\\' | '"' | '\'') => content.push(escaped),
                other => content.extend(['\\', other]),
            },
            (_, character) => content.push(character),
        }
    }
}
