//! Builds the YAML maps of a generated `egs.yaml`. Only an [`Expression`] is ever evaluated, so text from the user's
//! installer config cannot be mistaken for a template. The installer config is the input of Avesha's Bash installer
//! ("the scripts") for EGS, its GPU platform.

use egs_engine::yaml::Node;
use egs_engine::{Span, Value};

use crate::avesha::installer::model::{Spanned, Text};

/// A YAML map under construction. `span` is the place in the installer config that errors point to.
pub(super) struct MapBuilder {
    span: Span,
    entries: Vec<(String, Node)>,
}

impl MapBuilder {
    pub fn new(span: &Span) -> MapBuilder {
        MapBuilder { span: span.clone(), entries: Vec::new() }
    }

    /// Adds an entry, unless the value is `None` or an empty list.
    pub fn set(mut self, key: &str, value: impl Emit) -> MapBuilder {
        self.insert(key, value);
        self
    }

    pub fn insert(&mut self, key: &str, value: impl Emit) {
        self.entries.extend(value.emit(&self.span).map(|node| (key.to_owned(), node)));
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.iter().any(|(known, _)| known == key)
    }

    pub fn span(&self) -> &Span {
        &self.span
    }

    pub fn into_node(self) -> Node {
        Node::map(self.entries, &self.span)
    }
}

/// The text between `${{` and `}}`.
pub(super) struct Expression(pub String);

impl Expression {
    /// Returns a reference to the outputs of the resource `key`, followed by `path`, which is empty or begins with a
    /// dot.
    pub fn output(key: &str, path: &str) -> Expression {
        let reference = if key.contains('[') { format!("resources['{key}']") } else { format!("resources.{key}") };
        Expression(reference + path)
    }
}

/// A string that is emitted with the secret mark, so that egs never prints it.
pub(super) struct Secret<'a>(pub &'a Text);

/// A value that can be converted to a YAML node.
pub(super) trait Emit {
    /// Returns the node, or `None` to omit the key. `fallback` is the source location for a value that has none of its
    /// own.
    fn emit(self, fallback: &Span) -> Option<Node>;
}

impl Emit for MapBuilder {
    fn emit(self, _: &Span) -> Option<Node> {
        Some(self.into_node())
    }
}

impl Emit for Expression {
    fn emit(self, fallback: &Span) -> Option<Node> {
        Some(Node::template(&format!("${{{{ {} }}}}", self.0), fallback))
    }
}

impl Emit for Secret<'_> {
    fn emit(self, _: &Span) -> Option<Node> {
        Some(Node::literal(Value::from(self.0.value.as_str()).into_secret(), &self.0.span))
    }
}

impl<T: Clone + Into<Value>> Emit for &Spanned<T> {
    fn emit(self, _: &Span) -> Option<Node> {
        Some(Node::literal(self.value.clone(), &self.span))
    }
}

impl Emit for Value {
    fn emit(self, fallback: &Span) -> Option<Node> {
        Some(Node::literal(self, fallback))
    }
}

impl Emit for &str {
    fn emit(self, fallback: &Span) -> Option<Node> {
        Value::from(self).emit(fallback)
    }
}

impl Emit for String {
    fn emit(self, fallback: &Span) -> Option<Node> {
        Value::from(self).emit(fallback)
    }
}

impl Emit for bool {
    fn emit(self, fallback: &Span) -> Option<Node> {
        Value::from(self).emit(fallback)
    }
}

impl Emit for Node {
    fn emit(self, _: &Span) -> Option<Node> {
        Some(self)
    }
}

impl<T: Emit> Emit for Option<T> {
    fn emit(self, fallback: &Span) -> Option<Node> {
        self?.emit(fallback)
    }
}

impl<T: Emit> Emit for Vec<T> {
    fn emit(self, fallback: &Span) -> Option<Node> {
        (!self.is_empty()).then(|| Node::list(self.into_iter().filter_map(|item| item.emit(fallback)), fallback))
    }
}
