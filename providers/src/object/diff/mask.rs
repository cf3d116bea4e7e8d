//! Which fields of an object are not shown, and how they are found.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{DISTINCTIVE_LENGTH, Position, Secrecy, Value, contains_secret};
use serde_json::Value as Json;

use super::path::{Cursor, Pattern, Step, spelling};

const SECRET: &str = "(secret)";
pub(crate) const GENERATED: &str = "(generated)";
pub(crate) const UNKNOWN: &str = "(known after apply)";

/// kubectl copies the whole object here, with its secrets.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Default)]
pub(crate) struct Masks {
    /// A secret flows into these, or once did.
    pub secret: BTreeSet<Pattern>,
    /// These come out differently at each render.
    pub generated: BTreeSet<Pattern>,
    /// These depend on a value that is known after apply.
    pub unknown: BTreeSet<Pattern>,
    /// A backstop: a field that holds one of these is secret, wherever it is.
    pub texts: Arc<Vec<String>>,
}

impl Masks {
    /// All that is worth remembering for when the values are no longer at hand.
    pub fn lasting(&self) -> BTreeSet<Pattern> {
        self.secret.union(&self.generated).cloned().collect()
    }

    /// A copy with labels in the place of what is hidden.
    pub fn veil(&self, object: &Json) -> Json {
        MaskCursor::new(self, object).over(object, Side::Old)
    }

    /// The values that are hidden, as a secret value, to scrub from the server's complaints.
    pub fn hidden(&self, object: &Json) -> Value {
        let data = ["data", "stringData"].map(|key| Pattern::keys([key]));
        let patterns = self.secret.iter().chain(&self.generated).chain(data.iter().filter(|_| is_secret(object)));
        Value::list(patterns.flat_map(|pattern| pattern.pick(object)).map(Value::from)).into_secret()
    }
}

fn is_secret(object: &Json) -> bool {
    crate::object::is_secret(object["apiVersion"].as_str().unwrap_or_default(), &spelling(&object["kind"]))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    Old,
    New,
}

/// The masks, at one field.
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

    /// For the item at `index`: the word after a flag such as `--password` is one.
    pub fn among(self, items: &[Json], index: usize) -> MaskCursor<'a> {
        let previous = index.checked_sub(1).and_then(|previous| items[previous].as_str());
        MaskCursor { position: self.position.after(previous, items[index].as_str()), ..self }
    }

    fn moved(&self, position: Position, step: impl Fn(&Cursor<'a>) -> Cursor<'a>) -> MaskCursor<'a> {
        let (secret, generated, unknown) = (step(&self.secret), step(&self.generated), step(&self.unknown));
        MaskCursor { secret, generated, unknown, texts: self.texts, position, is_last_applied: false }
    }

    /// What stands for the value, if it is hidden.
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

    pub fn over(&self, value: &Json, side: Side) -> Json {
        match (self.label(value, side), value) {
            (Some(label), _) => label.into(),
            (_, Json::Object(map)) => map.iter().map(|(key, child)| (key, self.key(key).over(child, side))).collect(),
            (_, Json::Array(items)) => items
                .iter()
                .enumerate()
                .map(|(at, item)| self.item(at, item).among(items, at).over(item, side))
                .collect(),
            _ => value.clone(),
        }
    }
}

/// Gives `object` with each of `fields` marked secret. Names stay plain, since other resources need them so.
pub(crate) fn mark_fields(object: &Json, fields: &BTreeSet<Pattern>) -> Value {
    fn mark(json: &Json, cursor: &Cursor) -> Value {
        let is_name = |key: &str| key == "name" || ["Name", "_name", "_NAME"].iter().any(|end| key.ends_with(end));
        let entry = |key: &str, child: &Json| match is_name(key) && child.is_string() {
            true => child.into(),
            false => mark(child, &cursor.key(key)),
        };
        match json {
            _ if cursor.is_spent() || cursor.covers(json) => Value::from(json).secret_if(!cursor.is_spent()),
            Json::Object(map) => Value::map(map.iter().map(|(key, child)| (key, entry(key, child)))),
            Json::Array(items) => Value::list(items.iter().enumerate().map(|(at, it)| mark(it, &cursor.item(at, it)))),
            _ => json.into(),
        }
    }
    // A mask over every value only says that tracing failed.
    mark(object, &Cursor::new(fields.iter().filter(|field| **field != Pattern::every_value())))
}

/// The fields of `ours` that are otherwise in `theirs`, a render of the same object from other values.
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
        // Where each has keys of its own, the keys themselves are what differs.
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
            // Not by position, which the live list need not share.
            for (a, b) in a.iter().zip(b) {
                let named = a["name"].as_str().map(|name| Step::Item(vec![("name".into(), name.into())]));
                differ(&path.then(named.unwrap_or(Step::Any)), a, b, found);
            }
        }
        _ => _ = found.insert(path.clone()),
    }
}

/// `value` with another text of the same shape for each secret, so that a chart takes the same branches.
pub(crate) fn stand_ins(value: &Value) -> Value {
    value.map_leaves(&|leaf| match leaf.reveal() {
        Json::String(text) if leaf.has_secret() => stand_in(&text).into(),
        Json::Number(number) if leaf.has_secret() => Json::from(number.as_u64().map_or(1, |whole| whole ^ 1)).into(),
        _ => leaf.clone(),
    })
}

fn stand_in(secret: &str) -> String {
    let decoded = STANDARD.decode(secret).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some(inner) = decoded.filter(|inner| !inner.is_empty()) {
        return STANDARD.encode(stand_in(&inner));
    }
    let next = |character: char| {
        let ranges = ["0123456789", "abcdef", "ghijklmnopqrstuvwxyz", "ABCDEF", "GHIJKLMNOPQRSTUVWXYZ"];
        let turned = ranges.iter().find_map(|range| range.chars().cycle().nth(range.find(character)? + 1));
        turned.unwrap_or(if character.is_ascii() { character } else { 'x' })
    };
    let turned: String = secret.chars().map(next).collect();
    if turned == secret { "x".repeat(secret.len()) } else { turned }
}

/// For [`Masks::texts`]: the secrets in `value` that could be nothing else, plain and in base64.
pub(crate) fn secret_texts(value: &Value) -> Vec<String> {
    let distinctive = secrets_in(value).into_iter().filter(|text| text.len() >= DISTINCTIVE_LENGTH);
    distinctive.flat_map(|text| [text.to_owned(), STANDARD.encode(text)]).collect()
}

/// Short ones too, if they have left: no render can tell any more where they went.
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
