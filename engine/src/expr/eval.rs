//! Evaluates expressions: replaces references with their values, and computes every operation whose arguments are then
//! known.

use super::function::Function;
use super::operator::{self, EvalError, truthy};
use super::{Op, Pending, Reference, growth};
use crate::limits::{self, Budget, MAX_ERRORS};
use crate::value::Data;
use crate::{Diagnostic, Span, Value};

/// Returns the value of a reference, or `None` to leave it pending.
pub(crate) trait Bindings: Fn(&Reference, &Span) -> Result<Option<Value>, Diagnostic> {}

impl<F: Fn(&Reference, &Span) -> Result<Option<Value>, Diagnostic>> Bindings for F {}

/// Evaluates `value`, and stops at the first error. Under an unknown condition, a branch that fails becomes unknown.
pub(crate) fn evaluate(value: &Value, bindings: &dyn Bindings) -> Result<Value, Diagnostic> {
    let evaluator = Evaluator { bindings, budget: &Budget::default(), report_branches: false, is_lenient: false };
    evaluator.value(value).map_err(|error| error.diagnostic)
}

/// Like [`evaluate`], but a missing field or item reads as null.
pub(super) fn evaluate_leniently(value: &Value, bindings: &dyn Bindings) -> Result<Value, Diagnostic> {
    let evaluator = Evaluator { bindings, budget: &Budget::default(), report_branches: false, is_lenient: true };
    evaluator.value(value).map_err(|error| error.diagnostic)
}

/// Evaluates `value` and collects all errors, leaving an invalid leaf for each. A failure in either branch of an
/// unknown condition is an error too.
pub(crate) fn evaluate_all(
    value: &Value,
    bindings: &dyn Bindings,
    budget: &Budget,
    errors: &mut Vec<Diagnostic>,
) -> Value {
    let result = Evaluator { bindings, budget, report_branches: true, is_lenient: false }.each_leaf(value, errors);
    budget.spend(result.size());
    if budget.is_over() { Value::invalid() } else { result }
}

struct Evaluator<'a> {
    bindings: &'a dyn Bindings,
    budget: &'a Budget,
    report_branches: bool,
    /// Whether a missing field or item reads as null.
    is_lenient: bool,
}

impl Evaluator<'_> {
    fn each_leaf(&self, value: &Value, errors: &mut Vec<Diagnostic>) -> Value {
        let pending = match &value.data {
            _ if value.is_known() => return value.clone(),
            _ if self.budget.is_over() || errors.len() >= MAX_ERRORS => return Value::invalid(),
            Data::Pending(pending) => pending,
            Data::List(items) => return Value::list(items.iter().map(|item| self.each_leaf(item, errors))),
            _ => return Value::map(value.entries().map(|(key, item)| (key, self.each_leaf(item, errors)))),
        };
        let (Pending::Reference(_, span) | Pending::Call(_, _, span)) = &**pending else { return value.clone() };
        let result = self.value(value).unwrap_or_else(|error| {
            errors.push(error.diagnostic);
            Value::invalid()
        });
        // A plain reference can grow too: each var may be a list that holds the previous var twice.
        if let Err(error) = result.check_limits() {
            self.budget.refuse(error.at(span));
        }
        result
    }

    fn value(&self, value: &Value) -> Result<Value, EvalError> {
        let pending = match &value.data {
            _ if value.is_known() => return Ok(value.clone()),
            Data::Pending(pending) => pending,
            Data::List(items) => return Ok(Value::list(self.all(items)?)),
            _ => {
                let entries = value.entries().map(|(key, item)| Ok((key, self.value(item)?)));
                return Ok(Value::map(entries.collect::<Result<Vec<_>, EvalError>>()?));
            }
        };
        let evaluated = match &**pending {
            Pending::Unknown | Pending::Invalid => None,
            Pending::Reference(reference, span) => (self.bindings)(reference, span)?,
            Pending::Call(op, arguments, span) => Some(self.call(*op, arguments, span)?),
        };
        Ok(evaluated.map_or_else(|| value.clone(), |evaluated| evaluated.secret_if(value.has_secret())))
    }

    /// Evaluates a list in a plain loop, since `collect` would add a dozen stack frames for each operator of a long
    /// chain.
    fn all(&self, values: &[Value]) -> Result<Vec<Value>, EvalError> {
        let mut results = Vec::with_capacity(values.len());
        for value in values {
            results.push(self.value(value)?);
        }
        Ok(results)
    }

    /// Applies an operator within the size limits. Returns `None` while too little is known.
    fn apply(&self, op: Op, arguments: &[Value], span: &Span) -> Result<Option<Value>, EvalError> {
        // Indexing creates no new data, and a lookup's result may have any size, so no limit applies.
        if op == Op::Index {
            return match operator::apply(op, arguments) {
                Err(error) if error.absent && self.is_lenient => Ok(Some(Value::NULL)),
                other => other,
            };
        }
        if self.budget.stops_at(span) {
            self.budget.check()?;
        }
        let refuse = |error: Diagnostic| self.budget.refuse(error.at(span));
        limits::check_size(growth::estimated_size(op, arguments)).map_err(refuse)?;
        let Some(result) = operator::apply(op, arguments)? else { return Ok(None) };
        result.check_limits().map_err(refuse)?;
        self.budget.spend(result.size());
        Ok(Some(result))
    }

    fn map(&self, items: &Value, body: &Value, span: &Span) -> Result<Value, EvalError> {
        let body_for = |item: Option<Value>| {
            let bindings = |reference: &Reference, span: &Span| match reference {
                Reference::Item => Ok(item.clone()),
                other => (self.bindings)(other, span),
            };
            Evaluator { bindings: &bindings, ..*self }.value(body)
        };
        let items = self.value(items)?;
        if items.is_unknown() {
            return Ok(deferred(Op::Function(Function::Map), vec![items, body_for(None)?], span));
        }
        if !items.is_list() && !items.is_map() {
            return Err(Function::Map.misuse(items.kind()).at(span).into());
        }
        let entries = items.entries().map(|(key, value)| Value::map([("key", key.into()), ("value", value.clone())]));
        let (mut results, mut size) = (Vec::new(), 0usize);
        for item in items.items().iter().cloned().chain(entries) {
            let result = body_for(Some(item))?;
            size = size.saturating_add(result.size());
            self.budget.spend(result.size());
            limits::check_size(size)
                .and_then(|()| self.budget.check())
                .map_err(|error| self.budget.refuse(error.at(span)))?;
            results.push(result);
        }
        Ok(Value::list(results))
    }

    fn file(&self, path: &Value, span: &Span) -> Result<Value, EvalError> {
        let path = self.value(path)?;
        if path.has_invalid() {
            return Ok(path);
        }
        let Some(path) = path.to_text().filter(|_| !path.has_secret()) else {
            let error = Diagnostic::error("`file` needs a path that is known before planning").at(span);
            return Err(error.help("build it from vars, cluster labels and fixed text").into());
        };
        self.value(&Reference::File(path).at(span))
    }

    fn call(&self, op: Op, arguments: &[Value], span: &Span) -> Result<Value, EvalError> {
        if let (Op::Function(Function::File), [path]) = (op, arguments) {
            return self.file(path, span);
        }
        if let (Op::Function(Function::Map), [items, body]) = (op, arguments) {
            return self.map(items, body, span);
        }
        let is_default = op == Op::Function(Function::Default);
        let (Some((first, branches)), true) =
            (arguments.split_first(), is_default || matches!(op, Op::If | Op::And | Op::Or))
        else {
            let arguments = self.all(arguments)?;
            let result = self.apply(op, &arguments, span).map_err(|error| error.at(span))?;
            return Ok(result.unwrap_or_else(|| deferred(op, arguments, span)));
        };
        let first = match self.value(first) {
            Err(error) if error.absent && is_default => Value::NULL,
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
        // The chosen branch reveals something about a secret scalar, but not about a map or list that only contains a
        // secret.
        let reveals_secret = first.has_secret() && !first.is_map() && !first.is_list();
        taken.map_or(Ok(first), |branch| Ok(self.value(branch)?.secret_if(reveals_secret)))
    }
}

/// Returns the call as a pending value, to be evaluated when more is known.
fn deferred(op: Op, arguments: Vec<Value>, span: &Span) -> Value {
    if arguments.iter().any(Value::has_invalid) {
        return Value::invalid();
    }
    // The call is marked secret only if its whole result is sure to be secret, since the mark survives the next
    // evaluation.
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
