//! Replaces references and folds whatever is then known.

use super::function::Function;
use super::operator::{self, Fault, truthy};
use super::{Op, Pending, Reference};
use crate::value::Data;
use crate::{Diagnostic, Span, Value};

/// Gives a reference its value, or `None` to leave it pending.
pub(crate) trait Bindings: Fn(&Reference, &Span) -> Result<Option<Value>, Diagnostic> {}

impl<F: Fn(&Reference, &Span) -> Result<Option<Value>, Diagnostic>> Bindings for F {}

/// Stops at the first error. Under a condition that is unknown, a branch that fails is unknown too.
pub(crate) fn evaluate(value: &Value, bindings: &dyn Bindings) -> Result<Value, Diagnostic> {
    Evaluator { bindings, report_branches: false }.value(value).map_err(|fault| fault.diagnostic)
}

/// Goes on after an error, leaving an invalid leaf. A branch that may be taken must not fail.
pub(crate) fn evaluate_all(value: &Value, bindings: &dyn Bindings, errors: &mut Vec<Diagnostic>) -> Value {
    match &value.data {
        _ if value.is_known() => value.clone(),
        Data::List(items) => Value::list(items.iter().map(|item| evaluate_all(item, bindings, errors))),
        Data::Map(_) => Value::map(value.entries().map(|(key, item)| (key, evaluate_all(item, bindings, errors)))),
        _ => Evaluator { bindings, report_branches: true }.value(value).unwrap_or_else(|fault| {
            errors.push(fault.diagnostic);
            Value::invalid()
        }),
    }
}

struct Evaluator<'a> {
    bindings: &'a dyn Bindings,
    report_branches: bool,
}

impl Evaluator<'_> {
    fn value(&self, value: &Value) -> Result<Value, Fault> {
        let pending = match &value.data {
            _ if value.is_known() => return Ok(value.clone()),
            Data::Pending(pending) => pending,
            Data::List(items) => return Ok(Value::list(self.all(items)?)),
            _ => {
                let entries = value.entries().map(|(key, item)| Ok((key, self.value(item)?)));
                return Ok(Value::map(entries.collect::<Result<Vec<_>, Fault>>()?));
            }
        };
        let evaluated = match &**pending {
            Pending::Unknown | Pending::Invalid => None,
            Pending::Reference(reference, span) => (self.bindings)(reference, span)?,
            Pending::Call(op, arguments, span) => Some(self.call(*op, arguments, span)?),
        };
        Ok(evaluated.map_or_else(|| value.clone(), |evaluated| evaluated.secret_if(value.has_secret())))
    }

    fn all(&self, values: &[Value]) -> Result<Vec<Value>, Fault> {
        values.iter().map(|value| self.value(value)).collect()
    }

    fn call(&self, op: Op, arguments: &[Value], span: &Span) -> Result<Value, Fault> {
        let is_default = op == Op::Function(Function::Default);
        let (Some((first, branches)), true) =
            (arguments.split_first(), is_default || matches!(op, Op::If | Op::And | Op::Or))
        else {
            let arguments = self.all(arguments)?;
            let result = operator::apply(op, &arguments).map_err(|fault| fault.at(span))?;
            return Ok(result.unwrap_or_else(|| deferred(op, arguments, span)));
        };
        let first = match self.value(first) {
            Err(fault) if fault.absent && is_default => Value::NULL,
            other => other?,
        };
        if first.is_unknown() {
            let branches = branches.iter().map(|branch| match self.value(branch) {
                Err(_) if !self.report_branches => Ok(Value::unknown()),
                other => other,
            });
            let arguments = [Ok(first)].into_iter().chain(branches).collect::<Result<_, _>>()?;
            return Ok(deferred(op, arguments, span));
        }
        let taken = match (op, truthy(&first)) {
            (Op::If, false) => branches.last(),
            (Op::If | Op::And, true) | (Op::Or, false) => branches.first(),
            _ => branches.first().filter(|_| is_default && first.is_null()),
        };
        // Which branch was taken says something of a secret condition; that a map has entries does not.
        let tells = first.has_secret() && !first.is_map() && !first.is_list();
        taken.map_or(Ok(first), |branch| Ok(self.value(branch)?.secret_if(tells)))
    }
}

/// The call again, for when more is known.
fn deferred(op: Op, arguments: Vec<Value>, span: &Span) -> Value {
    if arguments.iter().any(Value::has_invalid) {
        return Value::invalid();
    }
    // Only where the whole result is sure to be secret: the mark outlives the next evaluation.
    let sure = match op {
        Op::Index => arguments.first().is_some_and(|base| base.is_unknown() && base.has_secret()),
        Op::Join | Op::Binary(_) => {
            arguments.iter().any(|argument| argument.children().next().is_none() && argument.has_secret())
        }
        Op::Function(function) => function.mixes_its_arguments() && arguments.iter().any(Value::has_secret),
        Op::If | Op::And | Op::Or | Op::Not | Op::Negate => false,
    };
    Value::pending(Pending::Call(op, arguments, span.clone())).secret_if(sure)
}
