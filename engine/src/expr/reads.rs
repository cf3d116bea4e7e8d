//! Lists the references in a value's expressions, from which the edges of the dependency graph are derived.

use super::function::Function;
use super::{Op, Pending, Reference};
use crate::value::Data;
use crate::{Span, Value};

/// One use of a reference in an expression.
#[derive(Clone, Debug)]
pub(crate) struct Read {
    pub reference: Reference,
    pub span: Span,
    /// The literal keys that follow the reference.
    pub path: Vec<String>,
    /// Whether the value must exist. It need not under a `default`, or in a branch of a condition.
    pub required: bool,
}

pub(crate) fn reads(value: &Value) -> Vec<Read> {
    let mut found = Vec::new();
    collect(value, true, Vec::new(), &mut found);
    found
}

pub(super) fn has_references(value: &Value) -> bool {
    !reads(value).is_empty()
}

fn collect(value: &Value, required: bool, mut path: Vec<String>, found: &mut Vec<Read>) {
    let Data::Pending(pending) = &value.data else {
        return value
            .children()
            .filter(|child| !child.is_known())
            .for_each(|child| collect(child, required, Vec::new(), found));
    };
    let (op, arguments) = match &**pending {
        Pending::Unknown | Pending::Invalid => return,
        Pending::Reference(reference, span) => {
            return found.push(Read { reference: reference.clone(), span: span.clone(), path, required });
        }
        Pending::Call(op, arguments, _) => (*op, arguments),
    };
    if let (Op::Index, [base, key]) = (op, arguments.as_slice())
        && let Some(key) = key.to_text().filter(|_| !key.has_secret())
    {
        path.insert(0, key);
        return collect(base, required, path, found);
    }
    for (position, argument) in arguments.iter().enumerate() {
        let optional = match op {
            Op::Function(Function::Default) => true,
            Op::If | Op::And | Op::Or | Op::Function(Function::After) => position > 0,
            _ => false,
        };
        collect(argument, required && !optional, Vec::new(), found);
    }
}
