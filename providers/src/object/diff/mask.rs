//! Masks the fields of an object whose values a plan does not show: secret, randomly generated, or known after apply.
//!
//! To find the secret fields, egs renders a chart again with dummy secrets and compares the two results.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{DISTINCTIVE_LENGTH, Position, Secrecy, Value, contains_secret};
use serde_json::Value as Json;

use super::path::{Cursor, Pattern, Step, scalar_text};

const SECRET: &str = "(secret)";
pub(crate) const GENERATED: &str = "(generated)";
pub(crate) const UNKNOWN: &str = "(known after apply)";

/// kubectl copies the whole object into this annotation, including its secrets.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The fields of one object that are masked.
#[derive(Clone, Default)]
pub(crate) struct Masks {
    /// The fields that are derived from a secret, or once were.
    pub secret: BTreeSet<Pattern>,
    /// The fields that differ on every render, such as random passwords.
    pub generated: BTreeSet<Pattern>,
    /// The fields that depend on a value that is known after apply.
    pub unknown: BTreeSet<Pattern>,
    /// Known secret strings, as a fallback: any field that contains one is masked.
    pub texts: Arc<Vec<String>>,
}

impl Masks {
    /// Returns the masks to store in the state, for later runs that no longer have the values.
    pub fn persistent(&self) -> BTreeSet<Pattern> {
        self.secret.union(&self.generated).cloned().collect()
    }

    /// Returns a copy of `object` with a label such as `(secret)` in place of each masked value.
    pub fn masked(&self, object: &Json) -> Json {
        MaskCursor::new(self, object).apply(object, Side::Old)
    }

    /// Returns the masked values as one secret value, so that they can be redacted from the server's error messages.
    pub fn hidden(&self, object: &Json) -> Value {
        let data = ["data", "stringData"].map(|key| Pattern::keys([key]));
        let patterns = self.secret.iter().chain(&self.generated).chain(data.iter().filter(|_| is_secret(object)));
        Value::list(patterns.flat_map(|pattern| pattern.pick(object)).map(Value::from)).into_secret()
    }
}

fn is_secret(object: &Json) -> bool {
    crate::object::is_secret(object["apiVersion"].as_str().unwrap_or_default(), &scalar_text(&object["kind"]))
}

/// The side of a diff that a value is on.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Old,
    New,
}

/// Tracks which masks apply while walking down an object.
#[derive(Clone)]
pub(super) struct MaskCursor<'a> {
    secret: Cursor<'a>,
    generated: Cursor<'a>,
    unknown: Cursor<'a>,
    texts: &'a [String],
    position: Position,
    is_last_applied: bool,
}

impl<'a> MaskCursor<'a> {
    pub fn new(masks: &'a Masks, object: &Json) -> MaskCursor<'a> {
        MaskCursor {
            secret: Cursor::new(&masks.secret),
            generated: Cursor::new(&masks.generated),
            unknown: Cursor::new(&masks.unknown),
            texts: &masks.texts,
            position: Position::default().at_map(is_secret(object), None),
            is_last_applied: false,
        }
    }

    pub fn key(&self, key: &str) -> MaskCursor<'a> {
        MaskCursor {
            is_last_applied: key == LAST_APPLIED,
            ..self.moved(self.position.key(key), |cursor| cursor.key(key))
        }
    }

    pub fn item(&self, index: usize, item: &Json) -> MaskCursor<'a> {
        let position = self.position.at_map(item["kind"] == "Secret", item["name"].as_str());
        self.moved(position, |cursor| cursor.item(index, item))
    }

    /// Takes the previous list item into account, because the item after a flag such as `--password` is a secret.
    pub fn in_list(self, items: &[Json], index: usize) -> MaskCursor<'a> {
        let previous = index.checked_sub(1).and_then(|previous| items[previous].as_str());
        MaskCursor { position: self.position.after(previous, items[index].as_str()), ..self }
    }

    fn moved(&self, position: Position, step: impl Fn(&Cursor<'a>) -> Cursor<'a>) -> MaskCursor<'a> {
        let (secret, generated, unknown) = (step(&self.secret), step(&self.generated), step(&self.unknown));
        MaskCursor { secret, generated, unknown, texts: self.texts, position, is_last_applied: false }
    }

    /// Returns the label that replaces the value, if the value is masked.
    pub fn label(&self, value: &Json, side: Side) -> Option<&'static str> {
        let is_secret = match value {
            Json::Object(_) | Json::Array(_) | Json::Null => false,
            Json::Bool(_) => self.position.secrecy() == Secrecy::SecretData,
            _ if self.position.secrecy() >= Secrecy::Named || self.is_last_applied => true,
            _ => value.as_str().is_some_and(|text| self.texts.iter().any(|secret| contains_secret(text, secret))),
        };
        match () {
            () if side == Side::New && self.unknown.covers(value) => Some(UNKNOWN),
            () if self.generated.covers(value) => Some(GENERATED),
            () => (is_secret || self.secret.covers(value) || self.unknown.covers(value)).then_some(SECRET),
        }
    }

    /// Returns a copy of `value` with every masked part replaced by its label.
    pub fn apply(&self, value: &Json, side: Side) -> Json {
        match (self.label(value, side), value) {
            (Some(label), _) => label.into(),
            (_, Json::Object(map)) => map.iter().map(|(key, child)| (key, self.key(key).apply(child, side))).collect(),
            (_, Json::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(at, item)| self.item(at, item).in_list(items, at).apply(item, side))
                .collect(),
            _ => value.clone(),
        }
    }
}

/// Returns `object` with each of `fields` marked as secret. Names are not marked, because other resources need them in
/// plain text.
pub(crate) fn mark_fields(object: &Json, fields: &BTreeSet<Pattern>) -> Value {
    fn mark(json: &Json, cursor: &Cursor) -> Value {
        let is_name = |key: &str| key == "name" || ["Name", "_name", "_NAME"].iter().any(|end| key.ends_with(end));
        let entry = |key: &str, child: &Json| match is_name(key) && child.is_string() {
            true => child.into(),
            false => mark(child, &cursor.key(key)),
        };
        match json {
            _ if cursor.is_exhausted() || cursor.covers(json) => Value::from(json).secret_if(!cursor.is_exhausted()),
            Json::Object(map) => Value::map(map.iter().map(|(key, child)| (key, entry(key, child)))),
            Json::Array(items) => Value::list(items.iter().enumerate().map(|(at, it)| mark(it, &cursor.item(at, it)))),
            _ => json.into(),
        }
    }
    // A mask over every value means only that egs could not trace the secrets, so it is ignored here.
    mark(object, &Cursor::new(fields.iter().filter(|field| **field != Pattern::every_value())))
}

/// Returns the fields of `ours` that differ in `theirs`, which is the same object rendered from other values.
pub(crate) fn differing(ours: &Json, theirs: &Json) -> BTreeSet<Pattern> {
    let mut found = BTreeSet::new();
    if theirs.is_null() {
        found.insert(Pattern::every_value());
    } else {
        differ(&Pattern::default(), ours, theirs, &mut found);
    }
    found
}

fn differ(path: &Pattern, ours: &Json, theirs: &Json, found: &mut BTreeSet<Pattern>) {
    match (ours, theirs) {
        _ if ours == theirs => {}
        // If each map has keys that the other lacks, the keys depend on the values, and the last arm reports the whole
        // map.
        (Json::Object(a), Json::Object(b))
            if a.keys().all(|key| b.contains_key(key)) || b.keys().all(|key| a.contains_key(key)) =>
        {
            for (key, child) in a {
                differ(&path.then(Step::Key(key.clone())), child, &theirs[key], found);
            }
        }
        (Json::Array(a), Json::Array(b))
            if a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a["name"] == b["name"]) =>
        {
            // Items are not addressed by index, because the live list may have a different order.
            for (a, b) in a.iter().zip(b) {
                let named = a["name"].as_str().map(|name| Step::Item(vec![("name".into(), name.into())]));
                differ(&path.then(named.unwrap_or(Step::Any)), a, b, found);
            }
        }
        _ => _ = found.insert(path.clone()),
    }
}

/// Replaces each secret in `value` with a dummy of the same shape, so that a chart's templates take the same branches.
pub(crate) fn with_dummy_secrets(value: &Value) -> Value {
    value.map_leaves(&|leaf| match leaf.reveal() {
        Json::String(text) if leaf.has_secret() => dummy(&text).into(),
        Json::Number(number) if leaf.has_secret() => Json::from(number.as_u64().map_or(1, |whole| whole ^ 1)).into(),
        _ => leaf.clone(),
    })
}

fn dummy(secret: &str) -> String {
    let decoded = STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some(inner) = decoded.filter(|inner| !inner.is_empty()) {
        return STANDARD.encode(dummy(&inner));
    }
    let next = |character: char| {
        let ranges = ["0123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ"];
        let turned = ranges.iter().find_map(|range| range.chars().cycle().nth(range.find(character)? + 1));
        turned.unwrap_or(if character.is_ascii() { character } else { 'x' })
    };
    let turned: String = secret.chars().map(next).collect();
    if turned == secret { "x".repeat(secret.len()) } else { turned }
}

/// Returns the secrets in `value` that are too long to match by accident, in plain text and in base64, for
/// [`Masks::texts`].
pub(crate) fn secret_texts(value: &Value) -> Vec<String> {
    let distinctive = secrets_in(value).into_iter().filter(|text| text.len() >= DISTINCTIVE_LENGTH);
    distinctive.flat_map(|text| [text.to_owned(), STANDARD.encode(text)]).collect()
}

/// Like [`secret_texts`] for the `former` values, but includes short secrets that `present` no longer has, because no
/// render can trace those any more.
pub(crate) fn former_secret_texts(former: &Value, present: &Value) -> Vec<String> {
    let words = Value::from(present.reveal()).into_secret();
    let (mut gone, staying) = (secrets_in(former), secrets_in(&words));
    gone.retain(|text| text.len() >= DISTINCTIVE_LENGTH || !staying.contains(text));
    gone.into_iter().flat_map(|text| [text.to_owned(), STANDARD.encode(text)]).collect()
}

fn secrets_in(value: &Value) -> Vec<&str> {
    let own = value.as_str().map(str::trim).filter(|text| value.has_secret() && !text.is_empty());
    let children = value.items().iter().chain(value.entries().map(|(_, child)| child));
    own.into_iter().chain(children.flat_map(secrets_in)).collect()
}
