//! Implements Helm's `--set` flags. egs evaluates them itself, so that no value appears in a process's arguments.

use std::path::Path;
use std::str::Chars;

use egs_engine::{Diagnostic, Source, Value};
use serde_json::Value as Json;

use crate::os::paths;

/// These two limits are the same as Helm's.
const MAX_INDEX: usize = 65_536;
const MAX_DEPTH: usize = 30;

/// The flag that an assignment comes from: `--set-json`, `--set`, `--set-string`, `--set-file` or `--set-literal`. The
/// variants are in the order in which Helm applies them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SetFlag {
    Json,
    Inferred,
    Text,
    File,
    Literal,
}

/// One segment of a path such as `a.b[0]`.
enum Step {
    Key(String),
    Index(usize),
}

/// One `path=value` pair of a `--set` flag.
pub(crate) struct Assignment {
    pub set_flag: SetFlag,
    path: Vec<Step>,
    value: Value,
}

impl Assignment {
    pub fn parse(text: &str, set_flag: SetFlag, secret: bool) -> Result<Vec<Assignment>, Diagnostic> {
        let (mut rest, mut all) = (text.chars(), Vec::new());
        while !rest.as_str().is_empty() {
            let parsed = path(&mut rest).and_then(|path| Some((path, value(&mut rest, set_flag)?)));
            let (path, value) = parsed.ok_or_else(|| {
                Diagnostic::error("its value is not understood")
                    .help("write it as in `a.b[0]=x,c={y,z}`, or use `values`")
            })?;
            all.push(Assignment { set_flag, path, value: value.secret_if(secret) });
        }
        Ok(all)
    }

    pub fn applied_to(&self, values: &Value, dir: &Path) -> Result<Value, Diagnostic> {
        let value = match self.value.as_str().filter(|_| self.set_flag == SetFlag::File) {
            Some(file) => Value::from(Source::read(&paths::resolve(dir, file))?.text()).into_secret(),
            None => self.value.clone(),
        };
        // Check the size, because a high index pads its list with nulls.
        let values = set(values, &self.path, value);
        values.check_limits().map(|()| values)
    }
}

fn set(within: &Value, path: &[Step], value: Value) -> Value {
    match path.split_first() {
        None => value,
        Some(_) if within.is_unknown() => within.clone(),
        Some((Step::Key(key), rest)) => within.with(key, set(within.get(key), rest, value)),
        Some((Step::Index(index), rest)) => {
            let mut items = within.items().to_vec();
            items.resize(items.len().max(index + 1), Value::NULL);
            items[*index] = set(&items[*index], rest, value);
            Value::list(items)
        }
    }
}

/// Reads up to the first unescaped character in `ends`. Returns the text and that character.
fn until(characters: &mut Chars, ends: &[char]) -> (String, Option<char>) {
    let mut text = String::new();
    while let Some(character) = characters.next() {
        match character {
            '\\' => text.extend(characters.next()),
            end if ends.contains(&end) => return (text, Some(end)),
            _ => text.push(character),
        }
    }
    (text, None)
}

/// Parses a path, and consumes the `=` after it.
fn path(characters: &mut Chars) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    while steps.len() <= MAX_DEPTH {
        let (key, mut end) = until(characters, &['=', '.', '[', ',']);
        steps.push(Step::Key(Some(key).filter(|key| !key.is_empty())?));
        while end == Some('[') && steps.len() <= MAX_DEPTH {
            steps.push(Step::Index(until(characters, &[']']).0.parse().ok().filter(|index| *index <= MAX_INDEX)?));
            end = characters.next();
        }
        match end? {
            '=' => return Some(steps),
            '.' => {}
            _ => return None,
        }
    }
    None
}

/// Parses a value, and consumes the comma after it.
fn value(characters: &mut Chars, set_flag: SetFlag) -> Option<Value> {
    let scalar = |text: String| if set_flag == SetFlag::Inferred { infer_type(&text) } else { text.into() };
    Some(match set_flag {
        SetFlag::Literal => characters.collect::<String>().into(),
        SetFlag::Json => {
            let text = characters.as_str();
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<Json>();
            let json = values.next()?.ok()?;
            *characters = text[values.byte_offset()..].trim_start().chars();
            characters.next().is_none_or(|next| next == ',').then_some(json)?.into()
        }
        _ if set_flag != SetFlag::File && skip(characters, '{') => {
            let mut items = Vec::new();
            loop {
                let (item, end) = until(characters, &[',', '}']);
                items.push(scalar(item));
                if end? == '}' {
                    skip(characters, ',');
                    break Value::list(items);
                }
            }
        }
        _ => scalar(until(characters, &[',']).0),
    })
}

/// Consumes `wanted` if it is the next character, and returns whether it was.
fn skip(characters: &mut Chars, wanted: char) -> bool {
    characters.as_str().starts_with(wanted) && characters.next().is_some()
}

/// Infers a value's type as `--set` does.
fn infer_type(text: &str) -> Value {
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::NULL,
        _ if text.starts_with('0') && text != "0" => text.into(),
        _ => text.parse::<i64>().map_or_else(|_| text.into(), |number| Json::from(number).into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn assigned(text: &str, set_flag: SetFlag) -> Json {
        let base = Value::from(json!({"list": [{"kept": 1}]}));
        let assignments = Assignment::parse(text, set_flag, false).unwrap();
        assignments
            .iter()
            .fold(base, |values, assignment| assignment.applied_to(&values, Path::new(".")).unwrap())
            .reveal()
    }

    #[test]
    fn assignments_follow_helms_rules() {
        assert_eq!(
            assigned(r"a.b=1,c={x,TRUE},list[0].n=007,d\.e=p\,q,f=null,g=1.5,h=", SetFlag::Inferred),
            json!({"list": [{"kept": 1, "n": "007"}], "a": {"b": 1}, "c": ["x", true], "d.e": "p,q", "f": null, "g": "1.5", "h": ""})
        );
        assert_eq!(assigned("list[2]=true", SetFlag::Text), json!({"list": [{"kept": 1}, null, "true"]}));
        assert_eq!(
            assigned(r#"list=[1,2],b={"c":"x,y"},d=3"#, SetFlag::Json),
            json!({"list": [1, 2], "b": {"c": "x,y"}, "d": 3})
        );
        assert_eq!(assigned(r"list=a,b\c", SetFlag::Literal), json!({"list": r"a,b\c"}));
    }

    #[test]
    fn indexes_cannot_fill_the_memory() {
        let text = format!("a{0}=1,b{0}=1", "[65536]".repeat(20));
        let set = |values, assignment: &Assignment| assignment.applied_to(&values, Path::new("."));
        let outcome = Assignment::parse(&text, SetFlag::Inferred, false).unwrap().iter().try_fold(Value::NULL, set);
        assert!(outcome.err().unwrap().message().contains("more than 64 MiB"));
    }

    #[test]
    fn a_malformed_assignment_is_an_error() {
        for text in ["a", "=1", "a[x]=1", "a[99999999]=1", "a={1", "a=1,b", "a..b=1"] {
            assert!(Assignment::parse(text, SetFlag::Inferred, false).is_err(), "{text}");
        }
    }
}
