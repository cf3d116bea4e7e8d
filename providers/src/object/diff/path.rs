//! Paths to fields, such as `spec.containers[name=web].args[0]`. Plans print them, and the config's `ignore:` takes
//! them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// One segment of a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    Key(String),
    /// The list item whose fields have these values.
    Item(Vec<(String, String)>),
    Index(usize),
    /// Any key or list item, written `*`.
    Any,
    /// Every scalar at any depth, written `**`.
    Leaves,
}

/// A path that may have wildcards. It selects the matching fields and everything within them. The state stores it as
/// text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Pattern(pub(super) Vec<Step>);

impl Pattern {
    pub fn keys<'a>(keys: impl IntoIterator<Item = &'a str>) -> Pattern {
        Pattern(keys.into_iter().map(|key| if key == "*" { Step::Any } else { Step::Key(key.to_owned()) }).collect())
    }

    pub fn every_value() -> Pattern {
        Pattern(vec![Step::Leaves])
    }

    pub(super) fn then(&self, step: Step) -> Pattern {
        Pattern(self.0.iter().cloned().chain([step]).collect())
    }

    /// Returns the values in `json` that the pattern selects.
    pub fn pick<'a>(&self, json: &'a Json) -> Vec<&'a Json> {
        fn walk<'a>(cursor: &Cursor, json: &'a Json, found: &mut Vec<&'a Json>) {
            match json {
                _ if cursor.covers(json) => found.push(json),
                _ if cursor.is_exhausted() => {}
                Json::Object(map) => map.iter().for_each(|(key, child)| walk(&cursor.key(key), child, found)),
                Json::Array(items) => {
                    items.iter().enumerate().for_each(|(at, item)| walk(&cursor.item(at, item), item, found))
                }
                _ => {}
            }
        }
        let mut found = Vec::new();
        walk(&Cursor::new([self]), json, &mut found);
        found
    }

    /// Parses a path. A JSON pointer is accepted too, because other tools use those in their ignore lists.
    pub fn parse(text: &str) -> Result<Pattern, String> {
        if let Some(pointer) = text.strip_prefix('/') {
            let keys: Vec<String> = pointer.split('/').map(|key| key.replace("~1", "/").replace("~0", "~")).collect();
            return Ok(Pattern::keys(keys.iter().map(String::as_str)));
        }
        let (mut steps, mut rest) = (Vec::new(), text.strip_prefix('.').unwrap_or(text));
        while !rest.is_empty() {
            let step;
            (step, rest) = match rest.strip_prefix('[') {
                Some(inside) => bracketed(inside)?,
                None => {
                    let (key, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                    match key {
                        "*" => (Step::Any, rest),
                        "**" => (Step::Leaves, rest),
                        _ if key.is_empty() || key.contains([']', '"', ' ', '*']) => {
                            return Err(format!("`{key}` is not a key"));
                        }
                        _ => (Step::Key(key.to_owned()), rest),
                    }
                }
            };
            steps.push(step);
            rest = rest.strip_prefix('.').unwrap_or(rest);
        }
        Ok(Pattern(steps))
    }
}

/// Parses the text after a `[`. Returns the step, and the text after the `]`.
fn bracketed(mut rest: &str) -> Result<(Step, &str), String> {
    let is_quoted = rest.starts_with(['"', '\'']);
    let mut pairs = Vec::new();
    loop {
        let (first, value);
        (first, rest) = word(rest)?;
        if let Some(after) = rest.strip_prefix(']').filter(|_| pairs.is_empty() && (is_quoted || !first.is_empty())) {
            let step = match first.parse() {
                _ if is_quoted => Step::Key(first),
                _ if first == "*" => Step::Any,
                Ok(index) => Step::Index(index),
                Err(_) => return Err(format!("`[{first}]` is neither a position, `name=value` nor a quoted key")),
            };
            return Ok((step, after));
        }
        (value, rest) = word(rest.strip_prefix('=').ok_or("a `[` is empty or not closed")?)?;
        pairs.push((first, value));
        if let Some(after) = rest.strip_prefix(']') {
            return Ok((Step::Item(pairs), after));
        }
        rest = rest.strip_prefix(',').ok_or("a `[` is not closed")?;
    }
}

fn word(text: &str) -> Result<(String, &str), String> {
    let unclosed = || "a quote is not closed".to_owned();
    if let Some(inside) = text.strip_prefix('\'') {
        return inside.split_once('\'').map(|(word, rest)| (word.to_owned(), rest)).ok_or_else(unclosed);
    }
    if !text.starts_with('"') {
        let (word, rest) = text.split_at(text.find([']', '=', ',']).unwrap_or(text.len()));
        return Ok((word.trim().to_owned(), rest));
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let word = strings.next().and_then(Result::ok).ok_or_else(unclosed)?;
    Ok((word, &text[strings.byte_offset()..]))
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_plain = |text: &str, others: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        let spelt = |text: &str| if is_plain(text, "-_./:") { text.to_owned() } else { Json::from(text).to_string() };
        for (position, step) in self.0.iter().enumerate() {
            let dot = if position > 0 { "." } else { "" };
            match step {
                Step::Key(key) if is_plain(key, "-_") => write!(f, "{dot}{key}")?,
                Step::Key(key) => write!(f, "[{}]", Json::from(key.as_str()))?,
                Step::Item(pairs) => {
                    let pairs: Vec<_> = pairs.iter().map(|(key, value)| spelt(key) + "=" + &spelt(value)).collect();
                    write!(f, "[{}]", pairs.join(","))?
                }
                Step::Index(index) => write!(f, "[{index}]")?,
                Step::Any => write!(f, "[*]")?,
                Step::Leaves => write!(f, "{dot}**")?,
            }
        }
        Ok(())
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> String {
        pattern.to_string()
    }
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Pattern, String> {
        Pattern::parse(&text)
    }
}

/// Returns a scalar as text, without quotes around a string.
pub(super) fn scalar_text(value: &Json) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Matches a set of patterns while walking down an object. It holds the remaining steps of each pattern that still
/// matches.
#[derive(Clone, Default)]
pub(super) struct Cursor<'a>(Vec<&'a [Step]>);

impl<'a> Cursor<'a> {
    pub fn new(patterns: impl IntoIterator<Item = &'a Pattern>) -> Cursor<'a> {
        Cursor(patterns.into_iter().map(|pattern| &pattern.0[..]).collect())
    }

    /// Whether a pattern selects `value`, the current field, or one of its parents.
    pub fn covers(&self, value: &Json) -> bool {
        self.0
            .iter()
            .any(|rest| rest.is_empty() || (rest[0] == Step::Leaves && !value.is_object() && !value.is_array()))
    }

    /// Whether no pattern can match at or below the current field.
    pub fn is_exhausted(&self) -> bool {
        self.0.is_empty()
    }

    /// Moves to a key of a map. A key with dots may be written without quotes, so it can match several steps.
    pub fn key(&self, key: &str) -> Cursor<'a> {
        self.advance(|rest| {
            let mut left = key;
            for (taken, step) in rest.iter().enumerate() {
                let Step::Key(part) = step else { break };
                match left.strip_prefix(part.as_str())? {
                    "" => return Some(taken + 1),
                    more => left = more.strip_prefix('.')?,
                }
            }
            None
        })
    }

    pub fn item(&self, index: usize, item: &Json) -> Cursor<'a> {
        self.advance(|rest| {
            let fits = match &rest[0] {
                Step::Item(pairs) => {
                    pairs.iter().all(|(key, value)| item.get(key).is_none_or(|own| scalar_text(own) == *value))
                        && pairs.iter().any(|(key, _)| item.get(key).is_some())
                }
                Step::Index(wanted) => *wanted == index,
                Step::Key(key) => key.parse() == Ok(index),
                _ => false,
            };
            fits.then_some(1)
        })
    }

    fn advance(&self, taken: impl Fn(&[Step]) -> Option<usize>) -> Cursor<'a> {
        let next = |rest: &&'a [Step]| match rest.first() {
            None | Some(Step::Leaves) => Some(*rest),
            Some(Step::Any) => Some(&rest[1..]),
            Some(_) => Some(&rest[taken(rest)?..]),
        };
        Cursor(self.0.iter().filter_map(next).collect())
    }
}
