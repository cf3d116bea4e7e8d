//! The parts of a value that are not known yet: the references and operations of a `${{ }}` expression.

use super::Value;
use crate::{Address, Span};

/// A part of a value that is not known yet.
pub(crate) enum Pending {
    Unknown,
    /// An error was already reported for this part.
    Invalid,
    Reference(Reference, Span),
    Call(Op, Vec<Value>, Span),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reference {
    /// A name such as `vars` or `each`, which is resolved at compile time.
    Name(String),
    /// `resources.KEY`, which is resolved at compile time.
    Sibling(String),
    /// The outputs of a resource.
    Outputs(Address),
    Secret(String),
    /// The API server address of the named cluster.
    Server(String),
    /// The text of the file at this path, which is read at compile time.
    File(String),
    /// `self` in an `until`.
    Own,
    /// `item` in a `map`.
    Item,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Op {
    Index,
    /// The arguments are the condition, the value if true, and the value if false.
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
    /// The evaluator implements `file` itself, since only the compiler can read files.
    File,
    Flatten,
    FromJson,
    FromYaml,
    Int,
    Join,
    Keys,
    Labelled,
    Length,
    Lower,
    /// The evaluator implements `map` itself, since its second argument is evaluated once for each item.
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
    ToYaml,
    Trim,
    Upper,
    Values,
    Where,
}
