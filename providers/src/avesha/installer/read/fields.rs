//! Reads one YAML map of an `egs-installer-config.yaml`, key by key. A key that the code never asks for is reported as
//! unknown. That file is the config of Avesha's Bash installer ("the scripts") for EGS, its GPU platform.

use std::cell::RefCell;

use egs_engine::schema::Shape;
use egs_engine::yaml::{Entry, Node};
use egs_engine::{Span, Value};

use crate::avesha::installer::diagnostics::Diagnostics;
use crate::avesha::installer::model::{Spanned, Text};

/// A YAML map, and the keys that have been asked for so far. Type errors go to `diagnostics`.
pub(super) struct Fields<'a> {
    pub span: Span,
    pub diagnostics: &'a Diagnostics,
    entries: &'a [Entry],
    asked: RefCell<Vec<&'static str>>,
}

impl<'a> Fields<'a> {
    pub fn new(node: &'a Node, what: &str, span: &Span, diagnostics: &'a Diagnostics) -> Option<Fields<'a>> {
        node.check_map(what).into_iter().for_each(|error| diagnostics.add(error));
        node.is_map().then(|| Fields {
            span: span.clone(),
            diagnostics,
            entries: node.entries(),
            asked: RefCell::default(),
        })
    }

    /// Returns the entry for `key`, unless it is absent or null.
    pub fn entry(&self, key: &'static str) -> Option<&'a Entry> {
        self.asked.borrow_mut().push(key);
        self.entries.iter().find(|entry| entry.key == key && !entry.value.is_null())
    }

    /// Like [`Fields::entry`], but also treats `""` as absent, as the Bash installer does.
    fn filled(&self, key: &'static str) -> Option<&'a Entry> {
        self.entry(key).filter(|entry| entry.value.to_value().as_str() != Some(""))
    }

    fn checked(&self, entry: &Entry, shape: Shape) -> Option<Spanned<Value>> {
        let value = entry.value.to_value();
        let span = if value.is_map() || value.is_list() { &entry.key_span } else { &entry.value.span };
        let checked = shape.check(&entry.key, &value).map_err(|error| self.diagnostics.add(error.at(span)));
        Some(Spanned::new(checked.ok()?, span))
    }

    pub fn value(&self, key: &'static str, shape: Shape) -> Option<Spanned<Value>> {
        self.checked(self.filled(key)?, shape)
    }

    /// Returns a map of Helm values, with unquoted keys converted as Helm converts them.
    pub fn helm_values(&self, key: &'static str) -> Option<Spanned<Value>> {
        let entry = self.filled(key)?;
        self.checked(&Entry { value: entry.value.with_typed_keys(), ..entry.clone() }, Shape::Map(&Shape::Any))
    }

    pub fn text(&self, key: &'static str) -> Option<Text> {
        self.text_or_blank(key).filter(|text| !text.value.is_empty())
    }

    pub fn text_or_blank(&self, key: &'static str) -> Option<Text> {
        let spanned = self.checked(self.entry(key)?, Shape::Text)?;
        Some(Text::new(spanned.value.to_text()?, &spanned.span))
    }

    pub fn text_or(&self, key: &'static str, default: &str) -> Text {
        self.text(key).unwrap_or_else(|| Text::new(default, &self.span))
    }

    /// Returns the string at `key`. If it is missing, reports an error and returns an empty string.
    pub fn required_text(&self, key: &'static str) -> Text {
        if self.filled(key).is_none() {
            self.diagnostics.error(&self.span, format!("this entry has no `{key}`"), format!("add `{key}:` to it"));
        }
        self.text_or(key, "")
    }

    /// Like [`Fields::required_text`], and also checks that the string can name a Kubernetes object.
    pub fn required_name(&self, key: &'static str) -> Text {
        let name = self.required_text(key);
        let fits = |character: char| matches!(character, 'a'..='z' | '0'..='9' | '-' | '.');
        if !name.value.chars().all(fits) {
            let message = format!("`{}` cannot name a Kubernetes object", name.value);
            self.diagnostics.error(&name.span, message, "use lower-case letters, digits and hyphens");
        }
        name
    }

    pub fn spanned_flag(&self, key: &'static str) -> Option<Spanned<bool>> {
        let spanned = self.value(key, Shape::Bool)?;
        Some(Spanned::new(spanned.value.as_bool()?, &spanned.span))
    }

    pub fn flag(&self, key: &'static str) -> Option<bool> {
        self.spanned_flag(key).map(|flag| flag.value)
    }

    pub fn count(&self, key: &'static str) -> Option<u64> {
        self.value(key, Shape::Count)?.value.as_u64()
    }

    pub fn block<T>(&self, key: &'static str, read: impl FnOnce(&Fields) -> T) -> Option<T> {
        let entry = self.filled(key)?;
        Some(Fields::new(&entry.value, &format!("`{key}`"), &entry.key_span, self.diagnostics)?.read(read))
    }

    /// Calls `read` on each map in the list at `key`, and returns the results that are not `None`.
    pub fn list<T>(&self, key: &'static str, mut read: impl FnMut(&Fields) -> Option<T>) -> Vec<T> {
        let Some(entry) = self.filled(key) else { return Vec::new() };
        if !entry.value.is_list() {
            self.diagnostics.error(&entry.key_span, format!("`{key}` must be a list"), "begin each entry with `- `");
        }
        let what = format!("an entry of `{key}`");
        let items =
            entry.value.items().iter().filter_map(|item| Fields::new(item, &what, &item.span, self.diagnostics));
        items.filter_map(|item| item.read(&mut read)).collect()
    }

    pub fn no_effect(&self, key: &'static str, reason: &'static str) {
        if let Some(entry) = self.filled(key) {
            self.diagnostics.no_effect(&entry.key_span, key, reason);
        }
    }

    /// Runs `read`, which must ask for every key that it knows, and then reports the remaining keys as unknown.
    pub fn read<T>(self, read: impl FnOnce(&Fields) -> T) -> T {
        let result = read(&self);
        let mut known = self.asked.into_inner();
        known.sort_unstable();
        known.dedup();
        for entry in self.entries.iter().filter(|entry| !known.contains(&entry.key.as_str())) {
            self.diagnostics.unknown_key(&entry.key_span, &entry.key, &known);
        }
        result
    }
}
