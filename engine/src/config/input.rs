//! Parses the declarations of a module's inputs, and checks a call's `with:` against them.

use std::path::Path;

use super::scope::Scope;
use super::settings::{is_label, section};
use super::values_files::Loader;
use crate::schema::Shape;
use crate::yaml::{Entry, Node};
use crate::{Diagnostic, Span, Value};

/// The declaration of an input, or of a field within one.
pub(super) struct Input {
    pub name: String,
    kind: Kind,
    pub secret: bool,
    /// The default value, or `None` if the input is required.
    pub default: Option<Node>,
    pub description: Option<String>,
    /// The allowed values, or the allowed keys of a map. An empty list allows any.
    pub one_of: Vec<String>,
    /// The declared keys of a map. An empty list allows any.
    pub fields: Vec<Input>,
    /// The declaration that each item of a list or a map must match.
    pub each: Option<Box<Input>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Any,
    Text,
    Name,
    Path,
    /// A map, or the path of a YAML file that holds one.
    Document,
    ValuesFiles,
    Cluster,
    Bool,
    Integer,
    Duration,
    List,
    Map,
}

const KINDS: [(&str, Kind, Shape); 12] = [
    ("any", Kind::Any, Shape::Any),
    ("string", Kind::Text, Shape::Text),
    ("name", Kind::Name, Shape::Text),
    ("path", Kind::Path, Shape::Text),
    ("document", Kind::Document, Shape::Any),
    ("values_files", Kind::ValuesFiles, Shape::ValuesFiles),
    ("cluster", Kind::Cluster, Shape::Text),
    ("bool", Kind::Bool, Shape::Bool),
    ("integer", Kind::Integer, Shape::Count),
    ("duration", Kind::Duration, Shape::Duration),
    ("list", Kind::List, Shape::List(&Shape::Any)),
    ("map", Kind::Map, Shape::Map(&Shape::Any)),
];

impl Input {
    /// Parses the declarations under `key` in `map`.
    pub fn all(map: &Node, key: &str, errors: &mut Vec<Diagnostic>) -> Vec<Input> {
        section(map, key, errors).iter().map(|entry| Input::declared(entry, errors)).collect()
    }

    /// Parses `name: string`, or `name: {type: string, default: …}`.
    fn declared(entry: &Entry, errors: &mut Vec<Diagnostic>) -> Input {
        const KEYS: [&str; 7] = ["type", "default", "description", "secret", "one_of", "fields", "each"];
        let node = &entry.value;
        let type_node = if node.is_map() {
            errors.extend(node.check_keys("an input", &KEYS));
            node.get("type")
        } else {
            Some(node).filter(|node| !node.is_null())
        };
        let implied = [("one_of", "string"), ("fields", "map")].into_iter().find(|(key, _)| node.get(key).is_some());
        let type_name = match type_node {
            Some(node) => node.to_value().to_text().unwrap_or_default(),
            None => implied.map_or("any", |(_, name)| name).to_owned(),
        };
        let kind = KINDS.iter().find(|(name, ..)| *name == type_name).map(|(_, kind, _)| *kind);
        if let (None, Some(node)) = (kind, type_node) {
            errors.push(Diagnostic::unknown("input type", &type_name, KINDS.map(|(name, ..)| name)).at(&node.span));
        }
        let applying: &[&str] = match kind {
            Some(Kind::Map | Kind::Document) | None => &["one_of", "fields", "each"],
            Some(Kind::Any | Kind::List) => &["each"],
            Some(Kind::ValuesFiles) => &[],
            Some(_) => &["one_of"],
        };
        for unused in ["one_of", "fields", "each"]
            .into_iter()
            .filter(|key| !applying.contains(key))
            .filter_map(|key| node.entry(key))
        {
            let error = Diagnostic::error(format!("`{}` does not apply to the type `{type_name}`", unused.key));
            errors.push(error.at(&unused.key_span).help("change `type`; what an item must be goes under `each`"));
        }
        let mut fixed = |key, shape| Scope::default().fixed(node, key, shape, errors);
        Input {
            name: entry.key.clone(),
            kind: kind.unwrap_or(Kind::Any),
            secret: fixed("secret", Shape::Bool).as_bool() == Some(true),
            one_of: fixed("one_of", Shape::List(&Shape::Text)).items().iter().filter_map(Value::to_text).collect(),
            default: node.entry("default").map(|default| default.value.clone()),
            description: node.get("description").and_then(|text| text.to_value().to_text()),
            fields: Input::all(node, "fields", errors),
            each: node.entry("each").map(|each| Box::new(Input::declared(each, errors))),
        }
    }

    fn row(&self) -> (&'static str, Kind, Shape) {
        KINDS.into_iter().find(|(_, kind, _)| *kind == self.kind).unwrap_or(KINDS[0])
    }

    fn is_checked_early(&self) -> bool {
        !self.one_of.is_empty()
            || !self.fields.is_empty()
            || self.each.as_ref().is_some_and(|each| each.is_checked_early())
    }

    pub fn type_name(&self) -> &'static str {
        self.row().0
    }

    pub fn shape(&self) -> Shape {
        self.row().2
    }
}

/// Checks the inputs of one module call, and fills in their defaults.
pub(super) struct Binder<'a> {
    /// The resource key of the call.
    pub caller: &'a str,
    /// The folder of the calling file.
    pub dir: &'a Path,
    pub home: Option<std::path::PathBuf>,
    /// Reads values files in the scope of the calling file.
    pub loader: &'a Loader<'a>,
    /// The names that default values can read.
    pub scope: &'a Scope<'a>,
    pub clusters: &'a [&'a str],
    pub errors: &'a mut Vec<Diagnostic>,
}

/// The location of a value within `with:`.
pub(super) struct Location<'a> {
    /// The dotted path, which is empty for `with:` itself.
    pub path: String,
    /// The YAML node, or `None` inside the result of an expression.
    pub node: Option<&'a Node>,
    /// The span of the nearest enclosing value that is written out in the file.
    pub span: &'a Span,
}

impl<'a> Location<'a> {
    pub fn step(&self, step: &str) -> Location<'a> {
        let entry = self.node.and_then(|node| node.entry(step));
        let item = || self.node?.items().get(step.parse::<usize>().ok()?);
        let node = entry.map(|entry| &entry.value).or_else(item);
        let is_block = node.is_some_and(|node| node.is_map() || node.is_null());
        let span = entry.filter(|_| is_block).map(|entry| &entry.key_span).or(node.map(|node| &node.span));
        let path = if self.path.is_empty() { step.to_owned() } else { format!("{}.{step}", self.path) };
        Location { path, node, span: span.unwrap_or(self.span) }
    }
}

impl Binder<'_> {
    /// Returns `given`, which is a map or null, with every input checked and every default filled in.
    pub fn fields(&mut self, inputs: &[Input], given: &Value, location: &Location<'_>) -> Value {
        let names = || inputs.iter().map(|input| input.name.as_str());
        for (name, _) in given.entries().filter(|(name, _)| names().all(|known| known != *name)) {
            let span = location.node.and_then(|node| node.entry(name)).map_or(location.span, |entry| &entry.key_span);
            let what = if location.path.is_empty() { "input" } else { "key" };
            self.errors.push(Diagnostic::unknown(what, name, names()).at(span));
        }
        Value::map(
            inputs
                .iter()
                .map(|input| (&input.name, self.one(input, given.get(&input.name), &location.step(&input.name)))),
        )
    }

    fn one(&mut self, input: &Input, given: &Value, location: &Location<'_>) -> Value {
        let checked = match &input.default {
            _ if input.kind == Kind::Document && !given.is_null() => self.document(input, given, location),
            _ if input.kind == Kind::ValuesFiles && !given.is_null() => self
                .check(input, given, location)
                .map(|list| self.loader.absolute_entries(&list, location, self.errors)),
            _ if !given.is_null() => self.check(input, given, location).map(|value| self.absolute_path(input, value)),
            Some(default) => {
                let default = self.scope.evaluate(default, self.errors);
                self.check(input, &default, location)
            }
            None => {
                let (parent, name) = location.path.rsplit_once('.').unwrap_or(("with", &location.path));
                let error = Diagnostic::error(format!("`{}` lacks the input `{}`", self.caller, location.path));
                Err(error.help(format!("add `{name}:` under `{parent}:`")))
            }
        };
        let value = checked.unwrap_or_else(|error| {
            self.errors.push(error.at(location.span));
            Value::invalid()
        });
        value.secret_if(input.secret)
    }

    /// Checks an input that is a map or the path of a YAML file. An error in the file points at the line in that file.
    fn document(&mut self, input: &Input, given: &Value, location: &Location<'_>) -> Result<Value, Diagnostic> {
        let Some(path) = given.as_str() else {
            return self.check(input, &Shape::Map(&Shape::Any).check(&location.path, given)?, location);
        };
        let source = crate::Source::read(&super::locate(self.dir, self.home.as_deref(), path))?;
        let checked = crate::yaml::single(&source, crate::yaml::Duplicates::Refuse).and_then(|node| {
            let not_a_map = || Diagnostic::error("this file must hold a map").help("write it as `key: value` lines");
            let value = Some(node.to_value()).filter(Value::is_map).ok_or_else(not_a_map);
            self.scope.budget.spend(value.as_ref().map_or(0, Value::size));
            let location = Location { path: location.path.clone(), node: Some(&node), span: &node.span };
            value.and_then(|value| self.check(input, &value, &location)).map_err(|error| error.at(&node.span))
        });
        Ok(checked.unwrap_or_else(|error| {
            self.errors.push(error);
            Value::invalid()
        }))
    }

    fn check(&mut self, input: &Input, value: &Value, location: &Location<'_>) -> Result<Value, Diagnostic> {
        let value = input.shape().check(&location.path, value)?;
        if value.is_unknown() && !value.has_invalid() && input.is_checked_early() {
            let error = Diagnostic::error(format!("`{}` cannot be a secret or come from a resource", location.path));
            return Err(error.help("it is checked before the plan, so write it out; a part of it may be read"));
        }
        if input.each.is_some() && !(value.is_list() || value.is_map() || value.is_null() || value.is_unknown()) {
            let error = Diagnostic::error(format!("`{}` must be a list or a map, not {}", location.path, value.kind()));
            return Err(error.help("write it as `[a, b]`"));
        }
        value.to_text().map_or(Ok(()), |text| self.check_text(input, &text, &location.path))?;
        let choices = || input.one_of.iter().map(String::as_str);
        for (key, _) in value.entries().filter(|(key, _)| !input.one_of.is_empty() && choices().all(|it| it != *key)) {
            self.errors.push(Diagnostic::unknown("key", key, choices()).at(location.step(key).span));
        }
        Ok(match &input.each {
            _ if value.is_map() && !input.fields.is_empty() => self.fields(&input.fields, &value, location),
            Some(each) if value.is_map() => {
                Value::map(value.entries().map(|(key, item)| (key, self.one(each, item, &location.step(key)))))
            }
            Some(each) if value.is_list() => {
                let items = value.items().iter().enumerate();
                Value::list(items.map(|(at, item)| self.one(each, item, &location.step(&at.to_string()))))
            }
            _ => value,
        })
    }

    fn check_text(&self, input: &Input, text: &str, path: &str) -> Result<(), Diagnostic> {
        if input.kind == Kind::Name && !(text.len() <= 253 && text.split('.').all(is_label)) {
            let error = Diagnostic::error(format!("this `{path}` cannot name a Kubernetes object"));
            return Err(error.help(format!("set `{path}` to lower-case letters, digits, and inner hyphens or dots")));
        }
        if input.kind == Kind::Cluster && !self.clusters.contains(&text) {
            return Err(Diagnostic::unknown("cluster", text, self.clusters.iter().copied()));
        }
        if !input.one_of.is_empty() && input.one_of.iter().all(|choice| choice != text) {
            let error = Diagnostic::error(format!("`{path}` cannot have this value"));
            return Err(error.help(format!("write one of: {}", input.one_of.join(", "))));
        }
        Ok(())
    }

    /// Makes a relative path absolute, since it is relative to the calling file and not to the module.
    fn absolute_path(&self, input: &Input, value: Value) -> Value {
        let is_relative = |path: &&str| input.kind == Kind::Path && !path.starts_with('~') && !path.contains("://");
        let absolute =
            value.as_str().filter(is_relative).and_then(|path| std::path::absolute(self.dir.join(path)).ok());
        absolute
            .map_or_else(|| value.clone(), |path| Value::from(path.display().to_string()).secret_if(value.has_secret()))
    }
}
