//! The values of a config. They are like JSON, but any leaf may be secret, and any part may be unknown until apply.

mod pending;
mod summary;

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Number, Value as Json};

pub(crate) use self::pending::{Binary, Function, Op, Pending, Reference};
use self::summary::Summary;
use crate::{Diagnostic, limits};

/// A value of a config. It is cheap to clone, and `Debug` hides its secrets.
#[derive(Clone)]
pub struct Value {
    pub(crate) data: Data,
    /// The cached size and flags. Only leaves are marked secret, and a list or map derives its flag from them.
    summary: Summary,
    /// The original spelling of a number or boolean, so that `1.10` stays `1.10` where text is wanted.
    written: Option<Arc<str>>,
}

#[derive(Clone)]
pub(crate) enum Data {
    Null,
    Bool(bool),
    Number(Number),
    Text(Arc<str>),
    List(Arc<Vec<Value>>),
    Map(Arc<IndexMap<String, Value>>),
    Pending(Arc<Pending>),
}

static NULL: Value = Value::NULL;

impl Value {
    pub const NULL: Value = Value { data: Data::Null, summary: Summary::LEAF, written: None };

    fn of(data: Data) -> Value {
        Value { summary: Summary::of(&data), data, written: None }
    }

    /// Returns a value that is known only after apply.
    pub fn unknown() -> Value {
        Value::pending(Pending::Unknown)
    }

    /// Returns a placeholder for a value whose error is already reported, so that it causes no further errors.
    pub(crate) fn invalid() -> Value {
        Value::pending(Pending::Invalid)
    }

    pub(crate) fn pending(pending: Pending) -> Value {
        Value::of(Data::Pending(Arc::new(pending)))
    }

    pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
        Value::of(Data::List(Arc::new(items.into_iter().collect())))
    }

    pub fn map<K: Into<String>>(entries: impl IntoIterator<Item = (K, Value)>) -> Value {
        Value::of(Data::Map(Arc::new(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())))
    }

    pub(crate) fn written_as(self, text: &str) -> Value {
        Value { written: Some(text.into()), ..self }
    }

    /// Marks every leaf as secret.
    pub fn into_secret(self) -> Value {
        self.map_leaves(&|leaf| Value {
            summary: Summary { has_secret: !leaf.is_null(), ..leaf.summary },
            ..leaf.clone()
        })
    }

    /// Marks a leaf as secret even if it is null, which [`Value::into_secret`] does not do.
    pub(crate) fn into_secret_leaf(self) -> Value {
        Value { summary: Summary { has_secret: true, ..self.summary }, ..self }
    }

    pub fn secret_if(self, secret: bool) -> Value {
        if secret { self.into_secret() } else { self }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null)
    }

    /// Whether this value itself is unknown. A list or map never is, even if its items are.
    pub fn is_unknown(&self) -> bool {
        matches!(self.data, Data::Pending(_))
    }

    /// Whether every part of the value is known.
    pub fn is_known(&self) -> bool {
        !self.summary.has_unknown
    }

    /// Whether any part of the value is secret.
    pub fn has_secret(&self) -> bool {
        self.summary.has_secret
    }

    pub(crate) fn has_invalid(&self) -> bool {
        self.summary.has_invalid
    }

    /// Returns roughly how many bytes the value would take if none of its parts were shared.
    pub fn size(&self) -> usize {
        self.summary.bytes as usize
    }

    pub(crate) fn depth(&self) -> usize {
        self.summary.depth.into()
    }

    /// Fails if the value is larger or deeper than a config may produce.
    pub fn check_limits(&self) -> Result<(), Diagnostic> {
        limits::check_size(self.size()).and_then(|()| limits::check_depth(self.depth()))
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Data::Bool(flag) = self.data { Some(flag) } else { None }
    }

    pub fn as_u64(&self) -> Option<u64> {
        if let Data::Number(number) = &self.data { number.as_u64() } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Data::Text(text) = &self.data { Some(text) } else { None }
    }

    pub fn is_list(&self) -> bool {
        matches!(self.data, Data::List(_))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.data, Data::Map(_))
    }

    /// Returns text, a number or a boolean as it was written.
    pub fn to_text(&self) -> Option<String> {
        match (&self.data, &self.written) {
            (Data::Text(text), _) | (_, Some(text)) => Some(text.to_string()),
            (Data::Bool(flag), _) => Some(flag.to_string()),
            (Data::Number(number), _) => Some(number.to_string()),
            _ => None,
        }
    }

    /// If this value is text joined from known and unknown parts, returns it as a secret with `stand_in` for each
    /// unknown part.
    pub fn joined_with(&self, stand_in: &str) -> Option<Value> {
        let Data::Pending(pending) = &self.data else { return None };
        let Pending::Call(Op::Join, parts, _) = &**pending else { return None };
        let part = |part: &Value| part.joined_with(stand_in).as_ref().unwrap_or(part).to_text();
        let text: String = parts.iter().map(|it| part(it).unwrap_or_else(|| stand_in.to_owned())).collect();
        Some(Value::from(text).into_secret())
    }

    /// Returns a map's value for `key`, or null if there is none.
    pub fn get(&self, key: &str) -> &Value {
        self.entry(key).unwrap_or(&NULL)
    }

    /// Returns a list's items, or none if this is not a list.
    pub fn items(&self) -> &[Value] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    /// Returns a map's entries, or none if this is not a map.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        let entries = if let Data::Map(entries) = &self.data { Some(entries.iter()) } else { None };
        entries.into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    /// Returns a copy of a map with one entry set.
    pub fn with(&self, key: &str, value: Value) -> Value {
        Value::map(self.entries().map(|(key, value)| (key, value.clone())).chain([(key, value)]))
    }

    /// Adds a key that the map lacks. The map is copied only if it is shared.
    pub(crate) fn push_entry(&mut self, key: &str, value: Value) {
        if let Data::Map(entries) = &mut self.data {
            self.summary = self.summary.holding(key, &value);
            Arc::make_mut(entries).insert(key.to_owned(), value);
        }
    }

    /// Like [`Value::get`], but distinguishes a null from an absent key.
    pub(crate) fn entry(&self, key: &str) -> Option<&Value> {
        if let Data::Map(entries) = &self.data { entries.get(key) } else { None }
    }

    /// Merges `over` into this value as Helm merges values files: maps merge, and everything else, even null, replaces.
    pub fn merged(&self, over: &Value) -> Value {
        match (&self.data, &over.data) {
            (Data::Map(base), Data::Map(over)) => {
                let mut merged = (**base).clone();
                for (key, value) in over.iter() {
                    merged.insert(key.clone(), base.get(key).map_or_else(|| value.clone(), |base| base.merged(value)));
                }
                Value::of(Data::Map(Arc::new(merged)))
            }
            _ => over.clone(),
        }
    }

    /// Returns the data as JSON, including secrets. Unknown parts become null.
    pub fn reveal(&self) -> Json {
        self.to_json(&|leaf| match &leaf.data {
            Data::Bool(flag) => Json::Bool(*flag),
            Data::Number(number) => Json::Number(number.clone()),
            Data::Text(text) => Json::String(text.to_string()),
            _ => Json::Null,
        })
    }

    pub(crate) fn to_json(&self, leaf: &impl Fn(&Value) -> Json) -> Json {
        match &self.data {
            Data::List(items) => items.iter().map(|item| item.to_json(leaf)).collect(),
            Data::Map(entries) => entries.iter().map(|(key, value)| (key.clone(), value.to_json(leaf))).collect(),
            _ => leaf(self),
        }
    }

    /// Returns a copy in which `change` is applied to each leaf, known or not.
    pub fn map_leaves(&self, change: &impl Fn(&Value) -> Value) -> Value {
        match &self.data {
            Data::List(items) => Value::list(items.iter().map(|item| item.map_leaves(change))),
            Data::Map(_) => Value::map(self.entries().map(|(key, value)| (key, value.map_leaves(change)))),
            _ => change(self),
        }
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Value> {
        self.items().iter().chain(self.entries().map(|(_, value)| value))
    }

    /// Returns the text of each secret leaf, except booleans.
    pub fn secret_texts(&self) -> Vec<String> {
        let own = self.to_text().filter(|_| self.has_secret() && self.as_bool().is_none());
        own.into_iter().chain(self.children().flat_map(Value::secret_texts)).collect()
    }

    /// Whether `later` agrees with every known part of this value.
    pub(crate) fn allows(&self, later: &Value) -> bool {
        match (&self.data, &later.data) {
            (Data::Pending(_), _) => true,
            (Data::List(ours), Data::List(theirs)) => {
                ours.len() == theirs.len() && ours.iter().zip(theirs.iter()).all(|(ours, theirs)| ours.allows(theirs))
            }
            (Data::Map(ours), Data::Map(theirs)) => {
                let kept = |(key, ours): (&String, &Value)| {
                    theirs.get(key).map_or_else(|| ours.may_vanish(), |theirs| ours.allows(theirs))
                };
                theirs.keys().all(|key| ours.contains_key(key)) && ours.iter().all(kept)
            }
            _ => self == later,
        }
    }

    /// Whether the entry may turn out to be absent. An unknown value may become null, and null entries may be left out.
    fn may_vanish(&self) -> bool {
        self.is_unknown() || (self.is_map() && !self.is_known() && self.children().all(Value::may_vanish))
    }

    /// Names the value's type for messages, which must not quote a value that may be secret.
    pub(crate) fn kind(&self) -> &'static str {
        match self.data {
            Data::Null => "nothing",
            Data::Bool(_) => "a boolean",
            Data::Number(_) => "a number",
            Data::Text(_) => "text",
            Data::List(_) => "a list",
            Data::Map(_) => "a map",
            Data::Pending(_) => "a value that is known only later",
        }
    }
}

/// Compares only the data, ignoring secret marks. Any two unknown values are equal.
impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (&self.data, &other.data) {
            (Data::Null, Data::Null) | (Data::Pending(_), Data::Pending(_)) => true,
            (Data::Bool(a), Data::Bool(b)) => a == b,
            (Data::Number(a), Data::Number(b)) => a == b || ((a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64()),
            (Data::Text(a), Data::Text(b)) => a == b,
            (Data::List(a), Data::List(b)) => a == b,
            (Data::Map(a), Data::Map(b)) => a == b,
            _ => false,
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.to_json(&|leaf| match leaf {
            _ if leaf.is_unknown() => "(known after apply)".into(),
            _ if leaf.has_secret() => "(secret)".into(),
            _ => leaf.reveal(),
        });
        write!(f, "{shown}")
    }
}

impl From<&Json> for Value {
    fn from(json: &Json) -> Value {
        match json {
            Json::Null => Value::NULL,
            Json::Bool(flag) => (*flag).into(),
            Json::Number(number) => Value::of(Data::Number(number.clone())),
            Json::String(text) => text.as_str().into(),
            Json::Array(items) => Value::list(items.iter().map(Value::from)),
            Json::Object(entries) => Value::map(entries.iter().map(|(key, value)| (key, value.into()))),
        }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Value {
        Value::from(&json)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Value {
        Value::of(Data::Bool(flag))
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::of(Data::Text(text.into()))
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::of(Data::Text(text.into()))
    }
}
