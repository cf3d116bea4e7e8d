//! Which fields of an object are not shown, and how they are found.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Value, names_a_secret};
use serde_json::Value as Json;

use super::path::{Cursor, Pattern, Step, spelling};

pub(super) const SECRET: &str = "(secret)";
pub(crate) const GENERATED: &str = "(generated)";
pub(crate) const UNKNOWN: &str = "(known after apply)";

/// A shorter secret may be an ordinary word, and hiding each field that holds it would give it away.
const DISTINCTIVE: usize = 12;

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
        Veil::new(self, object).over(object, Side::Old)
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
pub(super) struct Veil<'a> {
    secret: Cursor<'a>,
    generated: Cursor<'a>,
    unknown: Cursor<'a>,
    texts: &'a [String],
    place: Place,
}

/// What a field's place says of it, whatever flows there.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Plain,
    SecretRoot,
    SecretData,
    /// An item such as an environment variable, named like a password.
    PasswordItem,
    Password,
}

impl<'a> Veil<'a> {
    pub fn new(masks: &'a Masks, object: &Json) -> Veil<'a> {
        Veil {
            secret: Cursor::new(&masks.secret),
            generated: Cursor::new(&masks.generated),
            unknown: Cursor::new(&masks.unknown),
            texts: &masks.texts,
            place: if is_secret(object) { Place::SecretRoot } else { Place::Plain },
        }
    }

    pub fn key(&self, key: &str) -> Veil<'a> {
        let place = match (self.place, key) {
            (Place::SecretRoot, "data" | "stringData") | (Place::SecretData, _) => Place::SecretData,
            (Place::PasswordItem, "value") | (_, "kubectl.kubernetes.io/last-applied-configuration") => Place::Password,
            _ if names_a_secret(key) => Place::Password,
            _ => Place::Plain,
        };
        self.moved(place, |cursor| cursor.key(key))
    }

    pub fn item(&self, index: usize, item: &Json) -> Veil<'a> {
        let place = match self.place {
            Place::SecretData => Place::SecretData,
            _ if item["name"].as_str().is_some_and(names_a_secret) => Place::PasswordItem,
            _ => Place::Plain,
        };
        self.moved(place, |cursor| cursor.item(index, item))
    }

    /// For the item at `index`: the word after a flag such as `--password` is one.
    pub fn among(mut self, items: &[Json], index: usize) -> Veil<'a> {
        let before = index.checked_sub(1).and_then(|before| items[before].as_str());
        if before.is_some_and(|word| word.starts_with('-') && !word.contains('=') && names_a_secret(word)) {
            self.place = Place::Password;
        }
        self
    }

    fn moved(&self, place: Place, step: impl Fn(&Cursor<'a>) -> Cursor<'a>) -> Veil<'a> {
        let (secret, generated, unknown) = (step(&self.secret), step(&self.generated), step(&self.unknown));
        Veil { secret, generated, unknown, texts: self.texts, place }
    }

    /// What stands for the value, if it is hidden.
    pub fn label(&self, value: &Json, side: Side) -> Option<&'static str> {
        let is_secret = match value {
            Json::String(_) if self.place == Place::Password => true,
            Json::Object(_) | Json::Array(_) | Json::Null => false,
            _ if self.place == Place::SecretData => true,
            _ => value.as_str().is_some_and(|text| self.texts.iter().any(|secret| holds(text, secret))),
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

fn holds(text: &str, secret: &str) -> bool {
    text.match_indices(secret).any(|(at, _)| {
        let is_in_a_word =
            text[..at].ends_with(char::is_alphanumeric) || text[at + secret.len()..].starts_with(char::is_alphanumeric);
        secret.len() >= DISTINCTIVE || !is_in_a_word
    })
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
    let distinctive = secrets_in(value).into_iter().filter(|text| text.len() >= DISTINCTIVE);
    distinctive.flat_map(|text| [text.to_owned(), STANDARD.encode(text)]).collect()
}

/// Short ones too, if they have left: no render can tell any more where they went.
pub(crate) fn former_secret_texts(former: &Value, present: &Value) -> Vec<String> {
    let words = Value::from(present.reveal()).into_secret();
    let (mut gone, staying) = (secrets_in(former), secrets_in(&words));
    gone.retain(|text| text.len() >= DISTINCTIVE || !staying.contains(text));
    gone.into_iter().flat_map(|text| [text.to_owned(), STANDARD.encode(text)]).collect()
}

fn secrets_in(value: &Value) -> Vec<&str> {
    let own = value.as_str().map(str::trim).filter(|text| value.has_secret() && !text.is_empty());
    let children = value.items().iter().chain(value.entries().map(|(_, child)| child));
    own.into_iter().chain(children.flat_map(secrets_in)).collect()
}
