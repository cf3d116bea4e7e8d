//! Parses text that contains `${{ }}` into a value whose expressions are pending, to be evaluated later.

use std::ops::Range;

use super::function::Function;
use super::lex::{self, Token};
use super::operator::Binary;
use super::{Op, Pending, Reference};
use crate::limits::{Budget, MAX_ERRORS};
use crate::yaml::{Kind, Node};
use crate::{Diagnostic, Source, Span, Value};

/// Bounds how deep parsing recurses.
const MAX_DEPTH: usize = 32;

/// The binary operators, from lowest to highest precedence. `not` comes between the second level and the third.
const LEVELS: [&[(&str, Op)]; 6] = [
    &[("or", Op::Or)],
    &[("and", Op::And)],
    &[
        ("==", Op::Binary(Binary::Equal)),
        ("!=", Op::Binary(Binary::NotEqual)),
        ("<", Op::Binary(Binary::Less)),
        ("<=", Op::Binary(Binary::LessOrEqual)),
        (">", Op::Binary(Binary::Greater)),
        (">=", Op::Binary(Binary::GreaterOrEqual)),
        ("in", Op::Binary(Binary::In)),
    ],
    &[("~", Op::Join)],
    &[("+", Op::Binary(Binary::Add)), ("-", Op::Binary(Binary::Subtract))],
    &[
        ("*", Op::Binary(Binary::Multiply)),
        ("/", Op::Binary(Binary::Divide)),
        ("//", Op::Binary(Binary::Quotient)),
        ("%", Op::Binary(Binary::Remainder)),
    ],
];
const COMPARISON: usize = 2;

/// Parses the expressions in a YAML node. Each one that does not parse adds an error, and becomes an invalid leaf.
pub(crate) fn parse_node(node: &Node, budget: &Budget, errors: &mut Vec<Diagnostic>) -> Value {
    match &node.kind {
        Kind::Scalar(value) => match value.as_str().filter(|text| text.contains("${{")) {
            None => value.clone(),
            Some(_) if budget.stops_at(&node.span) || errors.len() >= MAX_ERRORS => Value::invalid(),
            Some(text) => {
                template(text, &node.span).inspect(|parsed| budget.spend(parsed.size())).unwrap_or_else(|error| {
                    errors.push(error);
                    Value::invalid()
                })
            }
        },
        Kind::Literal(value) => value.clone(),
        Kind::List(items) => Value::list(items.iter().map(|item| parse_node(item, budget, errors))),
        Kind::Map(entries) => Value::map(entries.iter().map(|entry| {
            if entry.key.contains("${{") && errors.len() < MAX_ERRORS {
                let error = Diagnostic::error("a key cannot hold an expression").at(&entry.key_span);
                errors.push(error.help("make the whole map an expression: `\"${{ {vars.name: 1} }}\"`"));
            }
            (&entry.key, parse_node(&entry.value, budget, errors))
        })),
    }
}

fn template(text: &str, span: &Span) -> Result<Value, Diagnostic> {
    // The file has quotes and indentation that the text lacks, so each `${{` is located in both.
    let mut in_file = span.text().match_indices("${{").map(|(at, _)| at + 3);
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some((before, inside)) = rest.split_once("${{") {
        if !before.is_empty() {
            parts.push(before.into());
        }
        let location = Location { scalar: span, offset: in_file.next() };
        let tokens = lex::tokens(inside).map_err(|error| {
            Diagnostic::error(error.message).at(&location.of(error.at..error.at + 1)).help(error.help)
        })?;
        let length = tokens.last().map_or(0, |(_, range)| range.end);
        let mut parser = Parser { tokens, next: 0, depth: 0, location, is_bare: false };
        parts.push(parser.expression()?);
        if *parser.peek() != Token::End {
            return Err(parser.expected("`}}`"));
        }
        inside[..length].matches("${{").for_each(|_| _ = in_file.next());
        rest = &inside[length..];
    }
    if !rest.is_empty() {
        parts.push(rest.into());
    }
    Ok(match parts.as_slice() {
        [alone] => alone.clone(),
        _ => Value::pending(Pending::Call(Op::Join, parts, span.clone())),
    })
}

/// Parses one expression that is written without `${{ }}`.
pub(super) fn bare(text: &str) -> Result<Value, Diagnostic> {
    let closed = format!("{text} }}}}");
    let tokens = lex::tokens(&closed).map_err(|error| Diagnostic::error(error.message).help(error.help))?;
    let is_whole = tokens.last().is_some_and(|(_, range)| range.end == closed.len());
    let span = Span::new(&Source::new("expression", text), 0..text.len());
    let mut parser =
        Parser { tokens, next: 0, depth: 0, location: Location { scalar: &span, offset: None }, is_bare: true };
    let value = parser.expression()?;
    if *parser.peek() == Token::End && is_whole { Ok(value) } else { Err(parser.expected("the end of the expression")) }
}

/// The location of an expression in its file: the YAML scalar, and the offset in it if that could be found.
struct Location<'a> {
    scalar: &'a Span,
    offset: Option<usize>,
}

impl Location<'_> {
    fn of(&self, range: Range<usize>) -> Span {
        self.offset
            .map_or_else(|| self.scalar.clone(), |offset| self.scalar.part(offset + range.start..offset + range.end))
    }
}

struct Parser<'a> {
    tokens: Vec<(Token, Range<usize>)>,
    next: usize,
    depth: usize,
    location: Location<'a>,
    /// Whether the expression is written without `${{ }}`.
    is_bare: bool,
}

type Parsed = Result<Value, Diagnostic>;

impl Parser<'_> {
    fn peek(&self) -> &Token {
        self.token(self.next)
    }

    fn token(&self, index: usize) -> &Token {
        self.tokens.get(index).map_or(&Token::End, |(token, _)| token)
    }

    fn is(&self, index: usize, wanted: &str) -> bool {
        match self.token(index) {
            Token::Symbol(symbol) => *symbol == wanted,
            Token::Word(word) => word == wanted,
            _ => false,
        }
    }

    fn eat(&mut self, wanted: &str) -> bool {
        let found = self.is(self.next, wanted);
        self.next += usize::from(found);
        found
    }

    fn require(&mut self, wanted: &str) -> Result<(), Diagnostic> {
        if self.eat(wanted) { Ok(()) } else { Err(self.expected(&format!("`{wanted}`"))) }
    }

    /// Returns the span from token `first` to the last consumed token, or the span of `first` alone.
    fn since(&self, first: usize) -> Span {
        let range =
            |index: usize| self.tokens.get(index).or(self.tokens.last()).map_or(0..0, |(_, range)| range.clone());
        self.location.of(range(first).start..range(self.next.saturating_sub(1).max(first)).end)
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let help = match self.is_bare {
            true => "write it as in `self.status.phase == \"Running\"`",
            false => {
                "an expression looks like `${{ vars.name | default(\"x\") }}`; write `${{ \"${{\" }}` for the plain text"
            }
        };
        Diagnostic::error(format!("{what} was expected here")).at(&self.since(self.next)).help(help)
    }

    fn too_complex(&self) -> Diagnostic {
        Diagnostic::error("this expression is too deeply nested").at(&self.since(0)).help("move parts of it to `vars`")
    }

    fn call(&self, op: Op, arguments: impl Into<Vec<Value>>, first: usize) -> Value {
        Value::pending(Pending::Call(op, arguments.into(), self.since(first)))
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Parsed) -> Parsed {
        self.depth += 1;
        let value = if self.depth > MAX_DEPTH { Err(self.too_complex()) } else { parse(self) };
        self.depth -= 1;
        value
    }

    fn expression(&mut self) -> Parsed {
        self.nested(|parser| {
            let first = parser.next;
            let value = parser.binary(0)?;
            if !parser.eat("if") {
                return Ok(value);
            }
            let condition = parser.binary(0)?;
            parser.require("else")?;
            let otherwise = parser.expression()?;
            Ok(parser.call(Op::If, [condition, value, otherwise], first))
        })
    }

    fn binary(&mut self, level: usize) -> Parsed {
        let first = self.next;
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        if level == COMPARISON && self.eat("not") {
            let operand = self.nested(|parser| parser.binary(level))?;
            return Ok(self.call(Op::Not, [operand], first));
        }
        let mut left = self.binary(level + 1)?;
        loop {
            let negated = level == COMPARISON && self.is(self.next + 1, "in") && self.eat("not");
            let Some((_, op)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) else { return Ok(left) };
            let right = self.binary(level + 1)?;
            left = self.call(*op, [left, right], first);
            if negated {
                left = self.call(Op::Not, [left], first);
            }
        }
    }

    fn unary(&mut self) -> Parsed {
        let first = self.next;
        if self.eat("-") {
            let operand = self.nested(Self::unary)?;
            return Ok(self.call(Op::Negate, [operand], first));
        }
        let mut value = self.atom()?;
        loop {
            let step = self.next + 1;
            value = if self.eat(".") {
                let key = self.word("a name")?;
                self.call(Op::Index, [value, key.into()], step)
            } else if self.eat("[") {
                let key = self.expression()?;
                let indexed = self.call(Op::Index, [value, key], step);
                self.require("]").map(|()| indexed)?
            } else if self.eat("|") {
                self.function(Some(value))?
            } else {
                return Ok(value);
            };
        }
    }

    fn word(&mut self, what: &str) -> Result<String, Diagnostic> {
        let Token::Word(word) = self.peek().clone() else { return Err(self.expected(what)) };
        self.next += 1;
        Ok(word)
    }

    fn atom(&mut self) -> Parsed {
        let first = self.next;
        if matches!(self.peek(), Token::Word(_)) && self.is(first + 1, "(") {
            return self.function(None);
        }
        let token = self.peek().clone();
        self.next += 1;
        Ok(match token {
            Token::Number(number) => serde_json::Value::Number(number).into(),
            Token::Text(text) => text.into(),
            Token::Word(word) => match word.as_str() {
                "true" | "True" => true.into(),
                "false" | "False" => false.into(),
                "null" | "none" | "None" => Value::NULL,
                "resources" => self.sibling()?,
                "item" => Reference::Item.at(&self.since(first)),
                _ => Reference::Name(word).at(&self.since(first)),
            },
            Token::Symbol("(") => {
                let inner = self.expression()?;
                self.require(")").map(|()| inner)?
            }
            Token::Symbol("[") => Value::list(self.separated("]", Self::expression)?),
            Token::Symbol("{") => {
                let pairs = self.separated("}", |parser| {
                    let key = parser.expression()?;
                    parser.require(":")?;
                    Ok(Value::list([key, parser.expression()?]))
                })?;
                self.call(Op::Function(Function::Pairs), pairs, first)
            }
            _ => {
                self.next = first;
                return Err(self.expected("a value"));
            }
        })
    }

    /// Parses the key after `resources`. It must be literal, so that the graph is known before anything is evaluated.
    fn sibling(&mut self) -> Parsed {
        let key_at = self.next + 1;
        let (key, tokens) = match (self.peek(), self.token(key_at)) {
            (Token::Symbol("."), Token::Word(key)) => (key.clone(), 2),
            (Token::Symbol("["), Token::Text(key)) if self.is(key_at + 1, "]") => (key.clone(), 3),
            _ => {
                return Err(self
                    .expected("a resource's key")
                    .help("write `resources.KEY`; the key cannot be computed"));
            }
        };
        self.next += tokens;
        Ok(Reference::Sibling(key).at(&self.since(key_at)))
    }

    fn separated(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed) -> Result<Vec<Value>, Diagnostic> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.is(self.next, close) && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    /// Parses `name(arguments)`, with `piped` as the first argument if it is set. Named arguments become one final map.
    fn function(&mut self, piped: Option<Value>) -> Parsed {
        let first = self.next;
        let name = self.word("a function's name")?;
        let function = Function::named(&name).map_err(|error| error.at(&self.since(first)))?;
        let (mut arguments, mut named) = (Vec::from_iter(piped), Vec::new());
        if self.eat("(") {
            self.separated(")", |parser| {
                if parser.is(parser.next + 1, "=") {
                    let key = parser.word("a name")?;
                    parser.next += 1;
                    named.push((key, parser.expression()?));
                } else {
                    arguments.push(parser.expression()?);
                }
                Ok(Value::NULL)
            })?;
        }
        if !named.is_empty() {
            arguments.push(Value::map(named));
        }
        function.check_arity(arguments.len()).map_err(|error| error.at(&self.since(first)))?;
        Ok(self.call(Op::Function(function), arguments, first))
    }
}
