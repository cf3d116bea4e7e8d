//! The names, such as `vars` and `each`, that expressions can read while a file is compiled.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexMap;

use super::vars::Vars;
use crate::expr::{self, Reference};
use crate::limits::Budget;
use crate::schema::Shape;
use crate::yaml::Node;
use crate::{Diagnostic, Source, Span, Value};

#[derive(Clone, Default)]
pub(super) struct Scope<'a> {
    names: IndexMap<&'static str, Value>,
    /// The value of `resources.KEY` for each key that is expanded so far.
    siblings: Option<&'a HashMap<String, Value>>,
    /// The size budget, which all scopes of a config share.
    pub budget: Rc<Budget>,
    /// The folder that `~` stands for in the path of a `file`.
    home: Option<PathBuf>,
    /// Whether a `file` that cannot be read is unknown, and not an error.
    ignores_missing_files: bool,
}

impl<'a> Scope<'a> {
    pub fn new(home: Option<PathBuf>, ignores_missing_files: bool) -> Scope<'static> {
        Scope { home, ignores_missing_files, ..Scope::default() }
    }

    /// Returns a scope with no names and the same budget.
    pub fn blank(&self) -> Scope<'static> {
        Scope { budget: self.budget.clone(), ..Scope::new(self.home.clone(), self.ignores_missing_files) }
    }

    pub fn with(mut self, name: &'static str, value: Value) -> Scope<'a> {
        self.names.insert(name, value);
        self
    }

    pub fn among<'b>(&self, siblings: &'b HashMap<String, Value>) -> Scope<'b> {
        Scope { names: self.names.clone(), siblings: Some(siblings), ..self.blank() }
    }

    /// Whether `section`, such as `vars`, declares `name` in this scope.
    pub fn declares(&self, section: &str, name: &str) -> bool {
        self.names.get(section).is_some_and(|declared| declared.entry(name).is_some())
    }

    pub fn bind(&self, parsed: &Value, errors: &mut Vec<Diagnostic>) -> Value {
        expr::evaluate_all(
            parsed,
            &|reference: &Reference, span: &Span| self.resolve(reference, span),
            &self.budget,
            errors,
        )
    }

    pub fn evaluate(&self, node: &Node, errors: &mut Vec<Diagnostic>) -> Value {
        let parsed = expr::parse_node(node, &self.budget, errors);
        self.bind(&parsed, errors)
    }

    /// Evaluates `key` in `map`, which must be known at compile time and match `shape`. Returns null if it is absent or
    /// invalid.
    pub fn fixed(&self, map: &Node, key: &str, shape: Shape, errors: &mut Vec<Diagnostic>) -> Value {
        let Some(node) = map.get(key) else { return Value::NULL };
        let value = self.evaluate(node, errors);
        let checked = match () {
            () if value.has_invalid() => return Value::NULL,
            () if value.has_secret() || !value.is_known() => {
                Err(Diagnostic::error(format!("`{key}` must be known before planning"))
                    .help("build it from vars, cluster labels and fixed text; not from secrets or resources"))
            }
            () => shape.check(key, &value),
        };
        checked.unwrap_or_else(|error| {
            errors.push(error.at(&node.span));
            Value::NULL
        })
    }

    /// Adds `vars` to the scope. Each var may read those that the first layer declares above it.
    pub fn with_vars(mut self, vars: &Vars<'_>, errors: &mut Vec<Diagnostic>) -> Scope<'a> {
        errors.extend(vars.sections.iter().filter_map(|node| node.check_map("`vars`")));
        self = self.with("vars", Value::map::<String>([]));
        for (name, layers) in vars.by_name() {
            let value = vars.value(name, &layers, |entry| self.evaluate(&entry.value, errors));
            if self.budget.stops_at(&layers[0].key_span) {
                break;
            }
            self.names["vars"].push_entry(name, value);
        }
        self
    }

    fn resolve(&self, reference: &Reference, span: &Span) -> Result<Option<Value>, Diagnostic> {
        match (reference, self.siblings) {
            (Reference::Name(name), _) => self.names.get(name.as_str()).cloned().map(Some).ok_or_else(|| {
                let known = self.names.keys().copied().chain(self.siblings.map(|_| "resources"));
                let error = Diagnostic::unknown("name", name, known).at(span);
                match name.as_str() {
                    "env" => error.help("`env` exists only in a config with `environments`; pass it to a module"),
                    "each" => error.help("`each` exists only in a resource with `for_each`"),
                    "self" | "conditions" => {
                        error.help("in `ready` and `failed`, leave out `${{ }}`; elsewhere, only `until` has `self`")
                    }
                    _ => error,
                }
            }),
            // An unknown key or a cycle was already reported when the file's resources were sorted.
            (Reference::Sibling(key), Some(siblings)) => {
                Ok(Some(siblings.get(key).cloned().unwrap_or_else(Value::invalid)))
            }
            (Reference::Sibling(_), None) => Err(Diagnostic::error("resources cannot be read here")
                .at(span)
                .help("read it in a resource or an output")),
            (Reference::File(path), _) => {
                let folder = span.folder().ok_or_else(|| Diagnostic::error("`file` cannot be used here").at(span))?;
                match Source::read(&super::locate(folder, self.home.as_deref(), path)) {
                    Ok(source) => Ok(Some(source.text().into())),
                    Err(_) if self.ignores_missing_files => Ok(Some(Value::unknown())),
                    Err(error) => Err(error.at(span)),
                }
            }
            (Reference::Item, _) => {
                Err(Diagnostic::error("`item` exists only in `map`").at(span).help("write `list | map(item.name)`"))
            }
            _ => Ok(None),
        }
    }
}
