//! The operators of the expression language.

use std::cmp::Ordering;

use serde_json::{Number, Value as Json};

use super::Op;
pub(super) use crate::value::Binary;
use crate::value::Data;
use crate::{Diagnostic, Span, Value};

pub(super) struct EvalError {
    pub diagnostic: Diagnostic,
    /// Whether the error is a missing field or item, which `default` catches.
    pub absent: bool,
}

impl EvalError {
    pub(super) fn at(self, span: &Span) -> EvalError {
        EvalError { diagnostic: self.diagnostic.at(span), ..self }
    }
}

impl From<Diagnostic> for EvalError {
    fn from(diagnostic: Diagnostic) -> EvalError {
        EvalError { diagnostic, absent: false }
    }
}

/// Returns false for null, false, zero and empty values.
pub(crate) fn truthy(value: &Value) -> bool {
    match &value.data {
        Data::Null | Data::Pending(_) => false,
        Data::Bool(flag) => *flag,
        Data::Number(number) => number.as_f64() != Some(0.0),
        Data::Text(text) => !text.is_empty(),
        Data::List(_) | Data::Map(_) => value.children().next().is_some(),
    }
}

/// Returns the result, or `None` while too little is known.
pub(super) fn apply(op: Op, arguments: &[Value]) -> Result<Option<Value>, EvalError> {
    let result = match (op, arguments) {
        (Op::Function(function), _) => return function.apply(arguments),
        _ if arguments.iter().any(Value::is_unknown) => return Ok(None),
        (Op::Index, [base, key]) => return Ok(Some(index(base, key)?.secret_if(key.has_secret()))),
        (Op::Binary(Binary::Add), [left, right]) if left.is_list() && right.is_list() => {
            return Ok(Some(Value::list(left.items().iter().chain(right.items()).cloned())));
        }
        (Op::Binary(Binary::In), [key, map]) if map.is_map() => {
            let found = key.as_str().and_then(|name| map.entry(name)).is_some();
            return Ok(Some(Value::from(found).secret_if(key.has_secret())));
        }
        (Op::Not, [operand]) => (!truthy(operand)).into(),
        _ if !arguments.iter().all(Value::is_known) => return Ok(None),
        (Op::Negate, [operand]) => arithmetic(Binary::Subtract, &Json::from(0).into(), operand)?,
        (Op::Binary(op), [left, right]) => binary(op, left, right)?,
        _ => arguments.iter().map(text_of).collect::<Result<String, _>>()?.into(),
    };
    Ok(Some(result.secret_if(arguments.iter().any(Value::has_secret))))
}

pub(super) fn text_of(value: &Value) -> Result<String, Diagnostic> {
    value.to_text().ok_or_else(|| {
        let help =
            if value.is_null() { "give it a `| default(…)`" } else { "pick one field of it, or add `| to_json`" };
        Diagnostic::error(format!("{} cannot be part of text", value.kind())).help(help)
    })
}

fn index(base: &Value, key: &Value) -> Result<Value, EvalError> {
    let name = text_of(key)?;
    let shown = if key.has_secret() { "(secret)" } else { &name };
    let diagnostic = match &base.data {
        Data::Map(entries) => match entries.get(&name) {
            Some(value) => return Ok(value.clone()),
            None => Diagnostic::unknown("name", shown, entries.keys().map(String::as_str)),
        },
        Data::List(items) => {
            let not_a_position =
                |_| Diagnostic::error(format!("a list has no `{shown}`")).help("index it by position, as in `[0]`");
            let position: isize = name.parse().map_err(not_a_position)?;
            let from_start =
                if position < 0 { items.len().checked_add_signed(position) } else { Some(position as usize) };
            match from_start.and_then(|position| items.get(position)) {
                Some(item) => return Ok(item.clone()),
                None => Diagnostic::error(format!("a list of {} has no item {shown}", items.len()))
                    .help("give it a `| default(…)`"),
            }
        }
        Data::Null => Diagnostic::error(format!("there is nothing here to take `{shown}` from"))
            .help("it is null, or its resource has `when: false`; give it a `| default(…)`"),
        _ => {
            return Err(Diagnostic::error(format!("{} has no `{shown}`", base.kind())).help("remove this step").into());
        }
    };
    Err(EvalError { diagnostic, absent: true })
}

fn binary(op: Binary, left: &Value, right: &Value) -> Result<Value, Diagnostic> {
    let order = || {
        let order = match (&left.data, &right.data) {
            (Data::Text(left), Data::Text(right)) => Some(left.cmp(right)),
            (Data::Number(left), Data::Number(right)) => left.as_f64().partial_cmp(&right.as_f64()),
            _ => None,
        };
        order.ok_or_else(|| mismatch("compare", left, right))
    };
    Ok(match (op, left.as_str().zip(right.as_str())) {
        (Binary::Equal, _) => (left == right).into(),
        (Binary::NotEqual, _) => (left != right).into(),
        (Binary::Less, _) => (order()? == Ordering::Less).into(),
        (Binary::LessOrEqual, _) => (order()? != Ordering::Greater).into(),
        (Binary::Greater, _) => (order()? == Ordering::Greater).into(),
        (Binary::GreaterOrEqual, _) => (order()? != Ordering::Less).into(),
        (Binary::In, Some((part, whole))) => whole.contains(part).into(),
        (Binary::In, None) if right.is_list() => right.items().contains(left).into(),
        (Binary::In, None) => return Err(mismatch("use `in` on", left, right)),
        (Binary::Add, Some((left, right))) => format!("{left}{right}").into(),
        _ => arithmetic(op, left, right)?,
    })
}

fn arithmetic(op: Binary, left: &Value, right: &Value) -> Result<Value, Diagnostic> {
    let (Data::Number(a), Data::Number(b)) = (&left.data, &right.data) else {
        return Err(mismatch("calculate with", left, right));
    };
    let whole = a.as_i64().zip(b.as_i64()).and_then(|(a, b)| match op {
        Binary::Add => a.checked_add(b),
        Binary::Subtract => a.checked_sub(b),
        Binary::Multiply => a.checked_mul(b),
        Binary::Quotient => a.checked_div_euclid(b),
        Binary::Remainder => a.checked_rem_euclid(b),
        _ => a.checked_div(b).filter(|quotient| quotient * b == a),
    });
    let fraction = || {
        let (a, b) = a.as_f64().zip(b.as_f64())?;
        Number::from_f64(match op {
            Binary::Add => a + b,
            Binary::Subtract => a - b,
            Binary::Multiply => a * b,
            Binary::Quotient => a.div_euclid(b),
            Binary::Remainder => a.rem_euclid(b),
            _ => a / b,
        })
    };
    let number = whole.map(Number::from).or_else(fraction);
    let undefined = || Diagnostic::error("this calculation has no result").help("check for a division by zero");
    number.map(|number| Json::Number(number).into()).ok_or_else(undefined)
}

fn mismatch(verb: &str, left: &Value, right: &Value) -> Diagnostic {
    Diagnostic::error(format!("cannot {verb} {} and {}", left.kind(), right.kind()))
        .help("convert one with `| int` or `| string`; `~` joins text")
}
