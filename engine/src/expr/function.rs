//! The functions of the expression language. Each can be called as `f(a, b)` or as `a | f(b)`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use super::operator::{EvalError, text_of};
use crate::value::Data;
pub(super) use crate::value::Function;
use crate::yaml::{self, Duplicates};
use crate::{Diagnostic, Source, Span, Value};

const MANY: usize = usize::MAX;

/// Each row holds the name, the function, the minimum and maximum number of arguments, and an example.
const TABLE: [(&str, Function, usize, usize, &str); 31] = [
    ("after", Function::After, 2, MANY, "\"name\" | after(resources.other)"),
    ("b64decode", Function::Base64Decode, 1, 1, "text | b64decode"),
    ("b64encode", Function::Base64Encode, 1, 1, "text | b64encode"),
    ("compact", Function::Compact, 1, 1, "map | compact"),
    ("csv", Function::Csv, 1, 1, "list | csv"),
    ("default", Function::Default, 2, 2, "vars.name | default(\"x\")"),
    ("excluding", Function::Excluding, 2, 2, "list | excluding(\":\")"),
    ("file", Function::File, 1, 1, "file(\"ca.pem\")"),
    ("flatten", Function::Flatten, 1, 1, "lists | flatten"),
    ("from_json", Function::FromJson, 1, 1, "text | from_json"),
    ("from_yaml", Function::FromYaml, 1, 1, "text | from_yaml"),
    ("int", Function::Int, 1, 1, "text | int"),
    ("join", Function::Join, 2, 2, "list | join(\",\")"),
    ("keys", Function::Keys, 1, 1, "map | keys"),
    ("labelled", Function::Labelled, 2, 2, "clusters | labelled(role=\"worker\")"),
    ("length", Function::Length, 1, 1, "list | length"),
    ("lower", Function::Lower, 1, 1, "text | lower"),
    ("map", Function::Map, 2, 2, "list | map(item.name)"),
    ("merge", Function::Merge, 1, MANY, "base | merge(overrides)"),
    ("pluck", Function::Pluck, 2, 2, "list | pluck(\"metadata.name\")"),
    ("reject", Function::Reject, 2, 2, "list | reject(type=\"Ready\")"),
    ("replace", Function::Replace, 3, 3, "text | replace(\"old\", \"new\")"),
    ("required", Function::Required, 2, 2, "inputs.name | required(\"`name` is missing\")"),
    ("split", Function::Split, 2, 2, "text | split(\",\")"),
    ("string", Function::Text, 1, 1, "number | string"),
    ("to_json", Function::ToJson, 1, 1, "value | to_json"),
    ("to_yaml", Function::ToYaml, 1, 1, "value | to_yaml"),
    ("trim", Function::Trim, 1, 1, "text | trim"),
    ("upper", Function::Upper, 1, 1, "text | upper"),
    ("values", Function::Values, 1, 1, "map | values"),
    ("where", Function::Where, 2, 2, "list | where(type=\"Ready\")"),
];

impl Function {
    pub(super) fn named(name: &str) -> Result<Function, Diagnostic> {
        let found = TABLE.iter().find(|row| row.0 == name).map(|row| row.1);
        found.ok_or_else(|| Diagnostic::unknown("function", name, TABLE.iter().map(|row| row.0)))
    }

    pub(super) fn check_arity(self, count: usize) -> Result<(), Diagnostic> {
        match TABLE.iter().find(|row| row.1 == self) {
            Some((_, _, fewest, most, _)) if !(*fewest..=*most).contains(&count) => {
                Err(self.misuse(&format!("{count} arguments")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn misuse(self, given: &str) -> Diagnostic {
        let (name, example) =
            TABLE.iter().find(|row| row.1 == self).map_or(("{}", "{\"key\": 1}"), |row| (row.0, row.4));
        Diagnostic::error(format!("`{name}` cannot take {given}")).help(format!("use it as in `{example}`"))
    }

    /// Whether the function computes a new value from all of its arguments, instead of rearranging their parts.
    pub(super) fn mixes_its_arguments(self) -> bool {
        use Function::*;
        !matches!(
            self,
            After
                | Compact
                | Default
                | Flatten
                | Keys
                | Labelled
                | Length
                | Map
                | Merge
                | Pairs
                | Pluck
                | Reject
                | Required
                | Values
                | Where
        )
    }

    /// Returns the result, or `None` while too little is known.
    pub(super) fn apply(self, arguments: &[Value]) -> Result<Option<Value>, EvalError> {
        if !self.mixes_its_arguments() {
            return Ok(self.rearrange(arguments)?);
        }
        if !arguments.iter().all(Value::is_known) {
            return Ok(None);
        }
        Ok(Some(self.compute(arguments)?.secret_if(arguments.iter().any(Value::has_secret))))
    }

    fn compute(self, arguments: &[Value]) -> Result<Value, Diagnostic> {
        let subject = arguments.first().cloned().unwrap_or(Value::NULL);
        let text = |position: usize| text_of(arguments.get(position).unwrap_or(&subject));
        Ok(match self {
            Function::Base64Encode => STANDARD.encode(text(0)?).into(),
            Function::Base64Decode => {
                let decoded = STANDARD.decode(text(0)?.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                decoded.ok_or_else(|| self.misuse("what is not the base64 of UTF-8 text"))?.into()
            }
            Function::Csv | Function::Excluding if !subject.is_list() => return Err(self.misuse(subject.kind())),
            Function::Csv => {
                let quoted = |text: String| match text.contains([',', '"', '\r', '\n']) {
                    true => format!("\"{}\"", text.replace('"', "\"\"")),
                    false => text,
                };
                let cells = subject.items().iter().map(|item| text_of(item).map(quoted));
                cells.collect::<Result<Vec<_>, _>>()?.join(",").into()
            }
            Function::Excluding => {
                let (texts, part) = (subject.items().iter().map(text_of).collect::<Result<Vec<_>, _>>()?, text(1)?);
                Value::list(texts.into_iter().filter(|text| !text.contains(&part)).map(Value::from))
            }
            Function::FromJson => {
                serde_json::from_str::<Json>(&text(0)?).map_err(|_| self.misuse("invalid JSON"))?.into()
            }
            Function::FromYaml => {
                // The parser's own error is dropped, because it would quote the text, which may be secret.
                let node = yaml::single(&Source::new("", text(0)?), Duplicates::LastWins).map_err(|error| {
                    self.misuse(&format!("text whose line {} is not valid YAML", error.span().map_or(1, Span::line)))
                })?;
                node.to_value()
            }
            Function::Int => {
                Json::from(text(0)?.trim().parse::<i64>().map_err(|_| self.misuse("what is not a whole number"))?)
                    .into()
            }
            Function::Join if !subject.is_list() => return Err(self.misuse(subject.kind())),
            Function::Join => {
                subject.items().iter().map(text_of).collect::<Result<Vec<_>, _>>()?.join(&text(1)?).into()
            }
            Function::Lower => text(0)?.to_lowercase().into(),
            Function::Replace => text(0)?.replace(&text(1)?, &text(2)?).into(),
            Function::Split => Value::list(text(0)?.split(&text(1)?).map(Value::from)),
            Function::ToJson => subject.reveal().to_string().into(),
            Function::ToYaml => yaml::to_string(&subject.reveal().into()).into(),
            Function::Trim => text(0)?.trim().into(),
            Function::Upper => text(0)?.to_uppercase().into(),
            _ => text(0)?.into(),
        })
    }

    /// Applies a function that only rearranges its arguments. It accepts partly known values, and keeps each leaf's
    /// secret mark.
    fn rearrange(self, arguments: &[Value]) -> Result<Option<Value>, Diagnostic> {
        let collection = |value: &Value| value.is_list() || value.is_map();
        Ok(match (self, arguments) {
            (Function::After, [value, others @ ..]) => {
                (!others.iter().any(super::reads::has_references)).then(|| value.clone())
            }
            (Function::Pairs, pairs) => self.pairs(pairs)?,
            _ if arguments.iter().any(Value::is_unknown) => None,
            (Function::Merge, [layers]) if layers.is_list() && !layers.children().any(Value::is_list) => {
                self.rearrange(layers.items())?
            }
            (Function::Merge, layers) => match layers.iter().find(|layer| !layer.is_map() && !layer.is_null()) {
                Some(wrong) => return Err(self.misuse(wrong.kind())),
                None => layers
                    .iter()
                    .filter(|layer| layer.is_map())
                    .try_fold(Value::map::<String>([]), |base, over| can_merge(&base, over).then(|| base.merged(over))),
            },
            (Function::Required, [value, message]) if value.is_null() => {
                return Err(Diagnostic::error(if message.has_secret() {
                    "a value is missing".into()
                } else {
                    text_of(message)?
                }));
            }
            (Function::Required, [value, _]) => Some(value.clone()),
            (Function::Flatten, [list]) if list.is_list() => (!list.children().any(Value::is_unknown)).then(|| {
                let parts = list
                    .children()
                    .flat_map(|item| if item.is_list() { item.items() } else { std::slice::from_ref(item) });
                Value::list(parts.cloned())
            }),
            (Function::Compact, [map]) if map.is_map() => Some(compact(map)),
            (Function::Keys, [map]) if map.is_map() => Some(Value::list(map.entries().map(|(key, _)| key.into()))),
            (Function::Values, [map]) if map.is_map() => Some(Value::list(map.children().cloned())),
            (Function::Length, [value]) if collection(value) => Some(Json::from(value.children().count()).into()),
            (Function::Length, [value]) => {
                Some(Value::from(Json::from(text_of(value)?.chars().count())).secret_if(value.has_secret()))
            }
            (Function::Pluck, [items, path]) if collection(items) => {
                let path = text_of(path)?;
                items.children().map(|item| field(item, &path).cloned()).collect::<Option<Vec<_>>>().map(Value::list)
            }
            (Function::Labelled | Function::Where | Function::Reject, [items, wanted])
                if collection(items) && wanted.is_map() =>
            {
                if self == Function::Labelled {
                    check_near_labels(items, wanted)?;
                }
                self.filter(items, wanted)
            }
            _ => return Err(self.misuse(&arguments.iter().map(Value::kind).collect::<Vec<_>>().join(" and "))),
        })
    }

    fn pairs(self, pairs: &[Value]) -> Result<Option<Value>, Diagnostic> {
        let mut entries = Vec::new();
        for pair in pairs {
            match pair.items() {
                [key, _] if key.has_secret() => return Err(self.misuse("a secret as a key")),
                [key, value] if !key.is_unknown() => entries.push((text_of(key)?, value.clone())),
                _ => return Ok(None),
            }
        }
        Ok(Some(Value::map(entries)))
    }

    fn filter(self, items: &Value, wanted: &Value) -> Option<Value> {
        let keeps = |item: &Value| {
            wanted
                .entries()
                .try_fold(true, |all, (key, wanted)| {
                    let found =
                        if self == Function::Labelled { field(item, "labels")?.get(key) } else { field(item, key)? };
                    let same = |wanted: &Value| {
                        found == wanted || found.to_text().is_some_and(|text| Some(text) == wanted.to_text())
                    };
                    (found.is_known() && wanted.is_known())
                        .then(|| all && (same(wanted) || wanted.items().iter().any(same)))
                })
                .map(|matches| matches != (self == Function::Reject))
        };
        let verdicts = items.children().map(keeps).collect::<Option<Vec<bool>>>()?;
        Some(if items.is_map() {
            Value::map(
                items.entries().zip(verdicts).filter(|(_, keep)| *keep).map(|((key, item), _)| (key, item.clone())),
            )
        } else {
            Value::list(items.children().zip(verdicts).filter(|(_, keep)| *keep).map(|(item, _)| item.clone()))
        })
    }
}

/// Fails if a label differs from the wanted one only in case or spaces. Such a typo would deselect a cluster, and so
/// remove everything on it.
fn check_near_labels(items: &Value, wanted: &Value) -> Result<(), Diagnostic> {
    let plain = |value: &Value| value.as_str().filter(|_| !value.has_secret()).map(str::to_owned);
    let loose = |text: &str| text.trim().to_lowercase();
    for (key, wanted) in wanted.entries() {
        let wanted: Vec<String> = wanted.items().iter().chain([wanted]).filter_map(plain).collect();
        let labels = items.children().filter_map(|item| plain(item.get("labels").get(key)));
        for found in labels.filter(|found| !wanted.contains(found)) {
            if let Some(near) = wanted.iter().find(|wanted| loose(wanted) == loose(&found)) {
                let error = format!("a label `{key}` is {found:?}, which differs from {near:?} only in case or spaces");
                return Err(Diagnostic::error(error).help("spell the two alike, or give the label another value"));
            }
        }
    }
    Ok(())
}

/// Removes the nulls from a map, and the maps that hold nothing else. Unknown values stay, so the result's shape is
/// known.
fn compact(map: &Value) -> Value {
    let entries = map.entries().map(|(key, value)| (key, if value.is_map() { compact(value) } else { value.clone() }));
    Value::map(
        entries.filter(|(_, value)| if value.is_map() { value.children().count() > 0 } else { !value.is_null() }),
    )
}

/// Returns the value at a dotted path: null if it is absent, and `None` if a step on the way is unknown.
fn field<'a>(item: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(item, |value, step| (!value.is_unknown()).then(|| value.get(step)))
}

/// Whether enough is known to merge. Where an unknown value meets a possible map, it could either merge with it or
/// replace it.
fn can_merge(base: &Value, over: &Value) -> bool {
    match (&base.data, &over.data) {
        (Data::Map(_), Data::Map(_)) => over.entries().all(|(key, over)| can_merge(base.get(key), over)),
        (Data::Map(_) | Data::Pending(_), Data::Map(_) | Data::Pending(_)) => false,
        _ => true,
    }
}
