//! YAML and JSON as a tree that keeps the source location of each part.

mod read;
mod scalar;
mod syntax;
mod write;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
pub use read::{Duplicates, documents, single};
pub(crate) use scalar::plain as plain_scalar;
pub use write::{escape_expressions, quote, to_string, write};

use crate::{Diagnostic, Span, Value};

/// A YAML value with its location. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Node {
    pub span: Span,
    pub(crate) kind: Kind,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    /// A scalar whose text may contain `${{ }}` expressions.
    Scalar(Value),
    /// Data in which no expression is evaluated.
    Literal(Value),
    List(Arc<[Node]>),
    Map(Arc<[Entry]>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Entry {
    /// Whether the entry defines a YAML anchor, at any depth.
    pub fn has_anchor(&self) -> bool {
        let written = Span::new(&self.key_span.source, self.key_span.range.start..self.value.span.range.end);
        written.text().contains(" &") || self.value.entries().iter().any(Entry::has_anchor)
    }
}

impl Node {
    /// Creates a node in which `${{ }}` is plain text.
    pub fn literal(value: impl Into<Value>, span: &Span) -> Node {
        Node { span: span.clone(), kind: Kind::Literal(value.into()) }
    }

    /// Like [`Node::literal`], but each part gets its location from the first of `guides` that has the same path.
    pub fn literal_like(value: &Value, guides: &[&Node], span: &Span) -> Node {
        let kind = if guides.is_empty() || value.children().next().is_none() || has_template_key(value) {
            Kind::Literal(value.clone())
        } else if value.is_list() {
            let item = |(at, item): (usize, &Value)| {
                let guides = Vec::from_iter(guides.iter().filter_map(|guide| guide.items().get(at)));
                Node::literal_like(item, &guides, guides.first().map_or(span, |guide| &guide.span))
            };
            Kind::List(value.items().iter().enumerate().map(item).collect())
        } else {
            let entry = |(key, child): (&str, &Value)| {
                let written = Vec::from_iter(guides.iter().filter_map(|guide| guide.entry(key)));
                let (key_span, span) = written.first().map_or((span, span), |it| (&it.key_span, &it.value.span));
                let value = Node::literal_like(child, &Vec::from_iter(written.iter().map(|it| &it.value)), span);
                Entry { key: key.to_owned(), key_span: key_span.clone(), value }
            };
            Kind::Map(value.entries().map(entry).collect())
        };
        Node { span: span.clone(), kind }
    }

    /// Creates a text node in which `${{ }}` is evaluated.
    pub fn template(text: &str, span: &Span) -> Node {
        Node { span: span.clone(), kind: Kind::Scalar(text.into()) }
    }

    pub fn list(items: impl IntoIterator<Item = Node>, span: &Span) -> Node {
        Node { span: span.clone(), kind: Kind::List(items.into_iter().collect()) }
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Node)>, span: &Span) -> Node {
        let entry = |(key, value): (K, Node)| Entry { key: key.into(), key_span: value.span.clone(), value };
        Node { span: span.clone(), kind: Kind::Map(entries.into_iter().map(entry).collect()) }
    }

    /// Converts the node to JSON as Helm and kubectl would.
    pub fn to_json_with_typed_keys(&self) -> serde_json::Value {
        self.with_typed_keys().to_value().reveal()
    }

    /// Returns the node as Helm and kubectl read it: an unquoted key is typed like a value, so `on` becomes `true`.
    pub fn with_typed_keys(&self) -> Node {
        let typed = |entry: &Entry| {
            let is_bare = entry.key_span.text() == entry.key;
            let key =
                is_bare.then(|| scalar::key(&scalar::plain(&entry.key))).flatten().unwrap_or_else(|| entry.key.clone());
            (key.clone(), Entry { key, key_span: entry.key_span.clone(), value: entry.value.with_typed_keys() })
        };
        let kind = match &self.kind {
            Kind::List(items) => Kind::List(items.iter().map(Node::with_typed_keys).collect()),
            Kind::Map(entries) => {
                Kind::Map(entries.iter().map(typed).collect::<IndexMap<_, _>>().into_values().collect())
            }
            leaf => leaf.clone(),
        };
        Node { span: self.span.clone(), kind }
    }

    /// Returns a copy in which `change` is applied to the value of `key`, if there is one.
    pub(crate) fn with_entry(&self, key: &str, change: impl Fn(&Node) -> Node) -> Node {
        let changed = |entry: &Entry| match entry.key == key {
            true => Entry { value: change(&entry.value), ..entry.clone() },
            false => entry.clone(),
        };
        match &self.kind {
            Kind::Map(entries) => {
                Node { span: self.span.clone(), kind: Kind::Map(entries.iter().map(changed).collect()) }
            }
            _ => self.clone(),
        }
    }

    /// Returns a copy of a map in which `key` is a map of `entries`.
    pub(crate) fn with_entries(&self, key: &str, entries: impl IntoIterator<Item = Entry>) -> Node {
        let span = self.entry(key).map_or(&self.span, |entry| &entry.value.span).clone();
        let key_span = self.entry(key).map_or(&self.span, |entry| &entry.key_span).clone();
        let own =
            Entry { key: key.into(), key_span, value: Node { span, kind: Kind::Map(entries.into_iter().collect()) } };
        let others = self.entries().iter().filter(|entry| entry.key != key).cloned();
        Node { span: self.span.clone(), kind: Kind::Map(others.chain([own]).collect()) }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind, Kind::List(_))
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.kind, Kind::Scalar(value) | Kind::Literal(value) if value.is_null())
    }

    pub fn entries(&self) -> &[Entry] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    pub fn items(&self) -> &[Node] {
        if let Kind::List(items) = &self.kind { items } else { &[] }
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().find(|entry| entry.key == key)
    }

    /// Returns a map's value for `key`, unless it is absent or null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value).filter(|value| !value.is_null())
    }

    /// Returns the data without evaluating expressions. An alias shares its anchor's value, so it takes no extra
    /// memory.
    pub fn to_value(&self) -> Value {
        self.to_shared_value(&mut HashMap::new())
    }

    fn to_shared_value(&self, converted: &mut HashMap<usize, Value>) -> Value {
        let id = self.shared_id();
        if let Some(value) = id.and_then(|id| converted.get(&id)) {
            return value.clone();
        }
        let value = match &self.kind {
            Kind::Scalar(value) | Kind::Literal(value) => value.clone(),
            Kind::List(items) => Value::list(items.iter().map(|item| item.to_shared_value(converted))),
            Kind::Map(entries) => {
                Value::map(entries.iter().map(|entry| (&entry.key, entry.value.to_shared_value(converted))))
            }
        };
        converted.extend(id.map(|id| (id, value.clone())));
        value
    }

    /// Returns an id for a list or map that may occur in several places, as an anchored one does.
    fn shared_id(&self) -> Option<usize> {
        match &self.kind {
            Kind::List(items) if Arc::strong_count(items) > 1 => Some(Arc::as_ptr(items).addr()),
            Kind::Map(entries) if Arc::strong_count(entries) > 1 => Some(Arc::as_ptr(entries).addr()),
            _ => None,
        }
    }

    /// Returns every key and every text scalar with its location. An aliased list or map is visited once.
    pub(crate) fn texts(&self) -> Vec<(&str, &Span)> {
        let (mut texts, mut stack, mut seen) = (Vec::new(), vec![self], HashSet::new());
        while let Some(node) = stack.pop() {
            match &node.kind {
                _ if node.shared_id().is_some_and(|id| !seen.insert(id)) => {}
                Kind::Scalar(value) | Kind::Literal(value) => texts.extend(value.as_str().map(|it| (it, &node.span))),
                Kind::List(items) => stack.extend(items.iter().rev()),
                Kind::Map(entries) => {
                    texts.extend(entries.iter().map(|entry| (entry.key.as_str(), &entry.key_span)));
                    stack.extend(entries.iter().rev().map(|entry| &entry.value));
                }
            }
        }
        texts
    }

    /// Returns the location of the deepest part of `path` that exists.
    pub fn locate(&self, path: &[String]) -> Option<&Span> {
        let (step, rest) = path.split_first()?;
        let (node, span) = match self.entry(step) {
            Some(entry) if entry.value.is_map() || entry.value.is_list() => (&entry.value, &entry.key_span),
            Some(entry) => (&entry.value, &entry.value.span),
            None => self.items().get(step.parse::<usize>().ok()?).map(|item| (item, &item.span))?,
        };
        node.locate(rest).or(Some(span))
    }

    /// Returns the entry at the end of `path`, if each step is a key that is written out.
    pub fn entry_at(&self, path: &[String]) -> Option<&Entry> {
        let (first, rest) = path.split_first()?;
        rest.iter().try_fold(self.entry(first)?, |entry, step| entry.value.entry(step))
    }

    /// Returns the location of the first value that equals `text`.
    pub(crate) fn find(&self, text: &str) -> Option<&Span> {
        match &self.kind {
            Kind::Scalar(value) | Kind::Literal(value) => (value.as_str() == Some(text)).then_some(&self.span),
            Kind::List(items) => items.iter().find_map(|item| item.find(text)),
            Kind::Map(entries) => entries.iter().find_map(|entry| entry.value.find(text)),
        }
    }

    /// Returns an error if the node is not a map, and one for each key outside `known`. Null counts as an empty map.
    pub fn check_keys(&self, what: &str, known: &[&str]) -> Vec<Diagnostic> {
        let unknown = self.entries().iter().filter(|entry| !known.contains(&entry.key.as_str()));
        unknown
            .map(|entry| Diagnostic::unknown("key", &entry.key, known.iter().copied()).at(&entry.key_span))
            .chain(self.check_map(what))
            .collect()
    }

    pub fn check_map(&self, what: &str) -> Option<Diagnostic> {
        (!self.is_map() && !self.is_null()).then(|| {
            Diagnostic::error(format!("{what} must be a map, not {}", self.to_value().kind()))
                .at(&self.span)
                .help("write it as `key: value` lines")
        })
    }
}

/// Whether a key contains `${{`, which a config cannot write as a key.
fn has_template_key(value: &Value) -> bool {
    value.entries().any(|(key, _)| key.contains("${{"))
}
