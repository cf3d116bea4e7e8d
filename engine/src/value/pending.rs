//! The parts of a value that are not known yet: the references and operations of a `${{ }}` expression.

use super::Value;
use crate::{Address, Span};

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
    Binary(Binary),
    Function(Function),
}

impl Reference {
    pub(crate) fn at(self, span: &Span) -> Value {
        let secret = matches!(self, Reference::Secret(_));
        Value::pending(Pending::Reference(self, span.clone())).secret_if(secret)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    After,
    Base64Decode,
    Base64Encode,
    Compact,
    Csv,
    Default,
    Excluding,
    Flatten,
    FromJson,
    Int,
    Join,
    Keys,
    Labelled,
    Length,
    Lower,
    /// The evaluator does it, since its second argument is evaluated once for each item.
    Map,
    Merge,
    /// A map literal: one `[key, value]` per argument.
    Pairs,
    Pluck,
    Reject,
    Replace,
    Required,
    Split,
    Text,
    ToJson,
    Trim,
    Upper,
    Values,
    Where,
}
