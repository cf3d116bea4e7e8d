//! A module's file, and the binding of `with:` to its inputs.

use std::path::Path;
use std::sync::Arc;

use super::body::Body;
use super::head::{is_label, section};
use super::scope::Scope;
use crate::limits::Budget;
use crate::schema::Shape;
use crate::yaml::{self, Duplicates, Entry, Node};
use crate::{Diagnostic, Provider, Source, Value};

pub(super) struct Module {
    pub file: Node,
    pub body: Body,
    pub inputs: Vec<Input>,
}

pub(super) struct Input {
    pub name: String,
    pub shape: Shape,
    is_path: bool,
    is_name: bool,
    secret: bool,
    /// `None` if the input is required.
    pub default: Option<Node>,
}

const TYPES: [(&str, Shape); 9] = [
    ("any", Shape::Any),
    ("string", Shape::Text),
    ("name", Shape::Text),
    ("path", Shape::Text),
    ("bool", Shape::Bool),
    ("integer", Shape::Count),
    ("duration", Shape::Duration),
    ("list", Shape::List(&Shape::Any)),
    ("map", Shape::Map(&Shape::Any)),
];

impl Module {
    pub fn parse(
        source: &Arc<Source>,
        provider: &dyn Provider,
        budget: &Budget,
        errors: &mut Vec<Diagnostic>,
    ) -> Result<Module, Diagnostic> {
        let file = yaml::single(source, Duplicates::Refuse)?;
        errors
            .extend(file.check_keys("a module", &["version", "description", "inputs", "vars", "resources", "outputs"]));
        let inputs = section(&file, "inputs", errors).iter().map(|entry| input(entry, errors)).collect();
        Ok(Module { body: Body::parse(&file, provider, budget, errors), inputs, file })
    }

    /// What `inputs` gives inside the module. `call` is the resource that uses it, and `given` its evaluated `with`.
    pub fn bind(&self, call: &Entry, given: &Value, dir: &Path, scope: &Scope, errors: &mut Vec<Diagnostic>) -> Value {
        let with = call.value.get("with");
        let fallback = with.filter(|with| !with.is_map()).map_or(&call.key_span, |with| &with.span);
        if !given.is_map() && !given.is_null() {
            errors.extend((!given.has_invalid()).then(|| {
                let error = Diagnostic::error(format!("`with` must be a map, not {}", given.kind())).at(fallback);
                error.help("write the module's inputs as `key: value` lines")
            }));
            return Value::invalid();
        }
        for (name, _) in given.entries().filter(|(name, _)| self.inputs.iter().all(|input| input.name != *name)) {
            let span = with.and_then(|with| with.entry(name)).map_or(fallback, |entry| &entry.key_span);
            errors
                .push(Diagnostic::unknown("input", name, self.inputs.iter().map(|input| input.name.as_str())).at(span));
        }
        Value::map(self.inputs.iter().map(|input| {
            let name = &input.name;
            let span = with.and_then(|with| with.get(name)).map_or(fallback, |node| &node.span);
            let value = match (given.get(name), &input.default) {
                (value, _) if !value.is_null() => input.check(value).map(|value| input.anchored(value, dir)),
                (_, Some(default)) => input.check(&scope.evaluate(default, errors)),
                (_, None) => Err(Diagnostic::error(format!("`{}` lacks the input `{name}`", call.key))
                    .help(format!("add `{name}:` under `with:`"))),
            };
            let value = value.unwrap_or_else(|error| {
                errors.push(error.at(span));
                Value::invalid()
            });
            (name, value.secret_if(input.secret))
        }))
    }
}

impl Input {
    fn check(&self, value: &Value) -> Result<Value, Diagnostic> {
        let value = self.shape.check(&self.name, value)?;
        let is_name = |text: &str| text.len() <= 253 && text.split('.').all(is_label);
        if self.is_name && value.as_str().is_some_and(|text| !is_name(text)) {
            let error = Diagnostic::error(format!("this `{}` cannot name a Kubernetes object", self.name));
            return Err(
                error.help(format!("set `{}` to lower-case letters, digits, and inner hyphens or dots", self.name))
            );
        }
        Ok(value)
    }

    /// A path starts at the file that wrote it, not at the module's.
    fn anchored(&self, value: Value, dir: &Path) -> Value {
        let path = value.as_str().filter(|path| self.is_path && !path.starts_with('~') && !path.contains("://"));
        let absolute = path.and_then(|path| std::path::absolute(dir.join(path)).ok());
        absolute
            .map_or_else(|| value.clone(), |path| Value::from(path.display().to_string()).secret_if(value.has_secret()))
    }
}

/// `name: string`, or `name: {type: string, default: …}`.
fn input(entry: &Entry, errors: &mut Vec<Diagnostic>) -> Input {
    let node = &entry.value;
    let type_node = if node.is_map() {
        errors.extend(node.check_keys("an input", &["type", "default", "description", "secret"]));
        node.get("type")
    } else {
        Some(node).filter(|node| !node.is_null())
    };
    let type_name = type_node.map_or("any".into(), |node| node.to_value().to_text().unwrap_or_default());
    let shape = TYPES.iter().find(|(name, _)| *name == type_name).map(|(_, shape)| *shape);
    if let (None, Some(node)) = (shape, type_node) {
        errors.push(Diagnostic::unknown("input type", &type_name, TYPES.map(|(name, _)| name)).at(&node.span));
    }
    Input {
        name: entry.key.clone(),
        shape: shape.unwrap_or(Shape::Any),
        is_path: type_name == "path",
        is_name: type_name == "name",
        secret: Scope::default().fixed(node, "secret", Shape::Bool, errors).as_bool() == Some(true),
        default: node.entry("default").map(|default| default.value.clone()),
    }
}
