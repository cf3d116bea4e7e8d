//! Expressions that a provider evaluates by itself, against what it reads from a cluster.

use super::{Reference, eval, parse, truthy};
use crate::limits::Budget;
use crate::{Diagnostic, Span, Value};

/// An expression that is written without `${{` and `}}`. A missing field reads as null.
#[derive(Clone)]
pub struct Expression(Value);

impl Expression {
    /// Parses `text`, which may read only `names`. An error has no span, since only the caller knows the file.
    pub fn parse(text: &str, names: &[&str]) -> Result<Expression, Diagnostic> {
        let parsed = parse::bare(text).map_err(without_span)?;
        let check = |reference: &Reference, _: &Span| match reference {
            Reference::Name(name) if names.contains(&name.as_str()) => Ok(None),
            Reference::Name(name) => Err(Diagnostic::unknown("name", name, names.iter().copied())),
            Reference::Item => {
                Err(Diagnostic::error("`item` exists only in `map`").help("write `list | map(item.name)`"))
            }
            Reference::File(_) => Err(Diagnostic::error("`file` cannot be used here")),
            _ => Err(Diagnostic::unknown("name", "resources", names.iter().copied())),
        };
        let mut errors = Vec::new();
        eval::evaluate_all(&parsed, &check, &Budget::default(), &mut errors);
        errors.into_iter().next().map_or(Ok(Expression(parsed)), |error| Err(without_span(error)))
    }

    /// Evaluates the expression. `names` is a map with a value for each name that it may read.
    pub fn evaluate(&self, names: &Value) -> Result<Value, Diagnostic> {
        let bindings = |reference: &Reference, _: &Span| match reference {
            Reference::Name(name) => Ok(Some(names.get(name).clone())),
            _ => Ok(None),
        };
        eval::evaluate_leniently(&self.0, &bindings).map_err(without_span)
    }

    /// Whether the value is anything but null, false, zero or empty.
    pub fn holds(&self, names: &Value) -> Result<bool, Diagnostic> {
        self.evaluate(names).map(|value| truthy(&value))
    }
}

fn without_span(error: Diagnostic) -> Diagnostic {
    error.help_text().into_iter().fold(Diagnostic::error(error.message()), Diagnostic::help)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_missing_field_is_null() {
        let names = Value::from(json!({"self": {"status": {"phase": "Up"}}}));
        let holds = |text| Expression::parse(text, &["self"]).unwrap().holds(&names).unwrap();
        assert!(holds("self.status.sync.state == 'Done' or self.status.phase == 'Up'"));
        assert!(!holds("self.status.addresses[0].value"));
    }

    #[test]
    fn mistakes_are_found_without_an_object() {
        for (text, message) in [
            ("slef.status", "unknown name `slef`"),
            ("self.a and resources.db", "unknown name `resources`"),
            ("self.a ==", "a value was expected here"),
            ("self.a }} or true", "the end of the expression was expected here"),
            ("self.a self.b", "the end of the expression was expected here"),
        ] {
            let error = Expression::parse(text, &["self"]).err().unwrap();
            assert_eq!((error.message(), error.span().is_none()), (message, true), "{text}");
        }
    }
}
