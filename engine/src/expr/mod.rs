//! `${{ }}` expressions.
//!
//! An expression is parsed straight into a [`Value`] with pending parts. Evaluation replaces the references that it
//! can and folds what then is known, so the same evaluator serves three times: with a file's names at compile time,
//! with what exists at plan time, and with everything during apply.

mod eval;
mod function;
mod growth;
mod lex;
mod mentions;
mod operator;
mod parse;
mod reads;
mod standalone;

pub(crate) use eval::{Bindings, evaluate, evaluate_all};
pub(crate) use mentions::{Mention, mentions};
pub(crate) use operator::truthy;
pub(crate) use parse::parse_node;
pub(crate) use reads::{Read, reads};
pub use standalone::Expression;

use crate::{Address, Span, Value};

/// A part of a value that is not known yet.
pub(crate) enum Pending {
    Unknown,
    Invalid,
    Reference(Reference, Span),
    Call(Op, Vec<Value>, Span),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reference {
    /// `vars`, `each` and so on; bound when the file is compiled.
    Name(String),
    /// `resources.KEY`; bound when the file is compiled.
    Sibling(String),
    Outputs(Address),
    Secret(String),
    Server(String),
    /// `self`, in `until`.
    Own,
    /// `item`, in `map`.
    Item,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    Index,
    /// Condition, then, else.
    If,
    And,
    Or,
    Not,
    Negate,
    /// Joins its arguments as text.
    Join,
    Binary(operator::Binary),
    Function(function::Function),
}

impl Reference {
    pub(crate) fn at(self, span: &Span) -> Value {
        let secret = matches!(self, Reference::Secret(_));
        Value::pending(Pending::Reference(self, span.clone())).secret_if(secret)
    }
}

#[cfg(test)]
mod tests;
