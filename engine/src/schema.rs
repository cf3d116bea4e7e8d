//! Declares the fields that a resource type takes, and validates values against them.

use std::time::Duration;

use crate::failure::Failure;
use crate::{Diagnostic, Value};

/// The declaration of a resource type.
pub struct TypeSpec {
    pub name: &'static str,
    pub fields: &'static [Field],
    /// Whether the type only reads, like a Terraform data source. It then takes `until`, and appears in neither plans
    /// nor the state.
    pub reads_only: bool,
    /// Whether the outputs come from a program or an API, and so may repeat a secret.
    pub has_external_outputs: bool,
    pub needs_cluster: bool,
    /// Whether the resource is on the local machine, even if its module has a cluster.
    pub is_local: bool,
    /// Whether the resource is a set of objects. A new identity at the same address is then an update, provided that
    /// the two sets overlap.
    pub identity_may_change: bool,
    /// Whether a resource that sets only its identity fields just asks for the object to exist, and accepts the
    /// settings of another resource with that identity.
    pub defers_if_bare: bool,
}

impl TypeSpec {
    /// Declares a type that manages something on a cluster.
    pub const fn new(name: &'static str, fields: &'static [Field]) -> TypeSpec {
        TypeSpec {
            name,
            fields,
            reads_only: false,
            has_external_outputs: false,
            needs_cluster: true,
            is_local: false,
            identity_may_change: false,
            defers_if_bare: false,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) required: bool,
    may_be_secret: bool,
    pub(crate) is_identity: bool,
    default: FieldDefault,
}

/// The default value of a field: none, the resource's key, or the config's `mirror`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FieldDefault {
    Nothing,
    Key,
    Mirror,
}

impl Field {
    /// Declares an optional field that refuses secrets, since its value may be shown, stored or passed as an argument.
    pub const fn new(name: &'static str, shape: Shape) -> Field {
        Field { name, shape, required: false, may_be_secret: false, is_identity: false, default: FieldDefault::Nothing }
    }

    pub const fn required(self) -> Field {
        Field { required: true, ..self }
    }

    pub const fn may_be_secret(self) -> Field {
        Field { may_be_secret: true, ..self }
    }

    /// Makes the field part of the resource's identity, so that it must be known from the config alone.
    pub const fn identity(self) -> Field {
        Field { is_identity: true, ..self }
    }

    pub const fn defaults_to_key(self) -> Field {
        Field { default: FieldDefault::Key, ..self }
    }

    /// The `mirror` field, which defaults to the config's top-level `mirror`.
    pub const MIRROR: Field = Field { default: FieldDefault::Mirror, ..Field::new("mirror", Shape::Registry) };

    pub(crate) fn default_value(&self) -> FieldDefault {
        self.default
    }

    fn conform(&self, value: &Value, failures: &mut Vec<Failure>) -> Value {
        let name = self.name;
        let problem = if value.is_null() && self.required {
            Some(
                Diagnostic::error(format!("`{name}` is missing"))
                    .help(format!("add `{name}:` with {}", self.shape.name())),
            )
        } else if value.has_secret() && !self.may_be_secret {
            let error = Diagnostic::error(format!("`{name}` cannot hold a secret"));
            Some(error.help("it would be shown or stored; pass secrets in `values`, `env`, a `password` or a Secret"))
        } else if self.is_identity && !value.is_known() && !value.has_invalid() {
            let error =
                Diagnostic::error(format!("`{name}` identifies the resource, so it must be known before planning"));
            Some(error.help("build it from vars and fixed text, and order the resource with `needs`"))
        } else {
            None
        };
        match problem {
            Some(problem) => {
                failures.push(Failure::from(problem).field([name]));
                Value::invalid()
            }
            None => self.shape.conform(value, &mut vec![name.to_owned()], failures),
        }
    }
}

pub(crate) fn names(fields: &[Field]) -> Vec<&'static str> {
    fields.iter().map(|field| field.name).collect()
}

/// Converts each field of `inputs` to its shape. A field that does not fit becomes invalid, and adds a failure.
pub(crate) fn conform(fields: &[Field], inputs: &Value, failures: &mut Vec<Failure>) -> Value {
    let conformed = fields.iter().map(|field| (field.name, field.conform(inputs.get(field.name), failures)));
    Value::map(conformed.filter(|(_, value)| !value.is_null()))
}

/// The type of a field's value.
#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Text,
    Bool,
    Count,
    Duration,
    /// A registry host with an optional port and path, or empty text.
    Registry,
    OneOf(&'static [&'static str]),
    List(&'static Shape),
    Map(&'static Shape),
    /// A map with these keys and no others.
    Fields(&'static [Field]),
    /// A list of paths, and of maps with the keys of [`VALUES_FILE`]. The compiler turns each map into a path, or into
    /// a map of the `path` and the evaluated [`DOCUMENTS`] of that file.
    ValuesFiles,
}

pub(crate) const VALUES_FILE: &[Field] = &[
    Field::new("path", Shape::Text).required(),
    Field::new("optional", Shape::Bool),
    Field::new("expressions", Shape::Bool),
];

/// The key of a values file's evaluated documents. See [`Shape::ValuesFiles`].
pub const DOCUMENTS: &str = "documents";

impl Shape {
    fn name(self) -> String {
        match self {
            Shape::Any => "a value".into(),
            Shape::Text => "text".into(),
            Shape::Bool => "true or false".into(),
            Shape::Count => "a whole number".into(),
            Shape::Duration => "a duration such as 90s or 5m".into(),
            Shape::Registry => "a registry, as in registry.example.com:5000/team".into(),
            Shape::OneOf(choices) => format!("one of {}", choices.join(", ")),
            Shape::List(_) | Shape::ValuesFiles => "a list".into(),
            Shape::Map(_) | Shape::Fields(_) => "a map".into(),
        }
    }

    /// Converts `value` to this shape, or returns an error that calls it `name`. Null and unknown values pass.
    pub fn check(self, name: &str, value: &Value) -> Result<Value, Diagnostic> {
        let mut failures = Vec::new();
        let value = self.conform(value, &mut vec![name.to_owned()], &mut failures);
        failures.into_iter().next().map_or(Ok(value), |failure| Err(failure.diagnostic))
    }

    pub(crate) fn conform(self, value: &Value, path: &mut Vec<String>, failures: &mut Vec<Failure>) -> Value {
        let is_part = path.len() > 1;
        let mut child = |step: String, shape: &Shape, child: &Value| {
            path.push(step);
            let child = shape.conform(child, path, failures);
            path.pop();
            child
        };
        let text = value.to_text();
        let scalar = match self {
            _ if value.is_unknown() || (value.is_null() && !is_part) => return value.clone(),
            Shape::Any => return value.clone(),
            Shape::ValuesFiles if value.is_list() => return value.clone(),
            Shape::List(shape) if value.is_list() => {
                return Value::list(
                    value.items().iter().enumerate().map(|(at, item)| child(at.to_string(), shape, item)),
                );
            }
            Shape::Map(shape) if value.is_map() => {
                return Value::map(value.entries().map(|(key, item)| (key, child(key.to_owned(), shape, item))));
            }
            Shape::Fields(fields) if value.is_map() => return conform_keys(fields, value, path, failures),
            Shape::List(_) | Shape::Map(_) | Shape::Fields(_) | Shape::ValuesFiles => None,
            Shape::Text => text.map(Value::from),
            Shape::Bool => value.as_bool().or_else(|| text?.to_lowercase().parse().ok()).map(Value::from),
            Shape::Count => {
                value.as_u64().or_else(|| text?.parse().ok()).map(|count| serde_json::Value::from(count).into())
            }
            Shape::Duration => text.filter(|text| parse_duration(text).is_some()).map(Value::from),
            Shape::Registry => text.as_deref().and_then(registry).map(Value::from),
            Shape::OneOf(choices) => text.filter(|text| choices.contains(&text.as_str())).map(Value::from),
        };
        scalar.map(|scalar| scalar.secret_if(value.has_secret())).unwrap_or_else(|| {
            let error = Diagnostic::error(format!(
                "`{}` must be {}, not {}",
                path.join("."),
                self.name(),
                self.describe_given(value)
            ));
            failures.push(Failure::from(error.help(self.hint())).field(path.iter()));
            Value::invalid()
        })
    }

    fn describe_given(self, value: &Value) -> String {
        match (self, value.to_text()) {
            (Shape::Bool | Shape::Count | Shape::Duration | Shape::OneOf(_), Some(text)) if !value.has_secret() => {
                format!("`{text}`")
            }
            (Shape::Registry, Some(_)) => "this text".into(),
            _ => value.kind().into(),
        }
    }

    fn hint(self) -> String {
        match self {
            Shape::List(_) | Shape::ValuesFiles => "write it as `[a, b]`".into(),
            Shape::Map(_) | Shape::Fields(_) => "write it as `{key: value}`".into(),
            other => format!("write {}", other.name()),
        }
    }
}

/// Converts the entries of a [`Shape::Fields`], and drops those that are null.
fn conform_keys(fields: &[Field], map: &Value, path: &mut Vec<String>, failures: &mut Vec<Failure>) -> Value {
    Value::map(map.entries().filter(|(_, item)| !item.is_null()).map(|(key, item)| {
        path.push(key.to_owned());
        let item = match fields.iter().find(|field| field.name == key) {
            Some(field) => field.shape.conform(item, path, failures),
            None => {
                failures.push(Failure::from(Diagnostic::unknown("key", key, names(fields))).field(path.iter()));
                Value::invalid()
            }
        };
        path.pop();
        (key, item)
    }))
}

/// Validates a registry, and strips a trailing slash. The host needs a dot or a port, or it would be read as a Docker
/// Hub user.
fn registry(text: &str) -> Option<&str> {
    let text = text.strip_suffix('/').unwrap_or(text);
    let is_plain = |part: &str| {
        let is_edge = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
        part.starts_with(is_edge) && part.ends_with(is_edge) && part.chars().all(|c| is_edge(c) || "._-".contains(c))
    };
    let mut parts = text.split('/');
    let is_host = match parts.next().map(|first| first.split_once(':').ok_or(first))? {
        Ok((host, port)) => is_plain(host) && port.parse::<u16>().is_ok(),
        Err(host) => is_plain(host) && (host.contains('.') || host == "localhost"),
    };
    (text.is_empty() || (is_host && parts.all(is_plain))).then_some(text)
}

/// Parses a duration of up to a year, such as `90s`, `5m`, `1h30m` or `500ms`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let (mut seconds, mut rest) = (0.0, text);
    loop {
        let is_number = |character: char| character.is_ascii_digit() || character == '.';
        let (number, after) = rest.split_at(rest.find(|character| !is_number(character))?);
        let (unit, after) = after.split_at(after.find(is_number).unwrap_or(after.len()));
        let scale =
            [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)].into_iter().find(|(name, _)| *name == unit)?.1;
        seconds += number.parse::<f64>().ok()? * scale;
        if after.is_empty() {
            return (seconds <= YEAR).then(|| Duration::from_secs_f64(seconds));
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        assert_eq!(parse_duration("1h30m"), Some(Duration::from_secs(5400)));
        assert_eq!(parse_duration("500ms"), Some(Duration::from_millis(500)));
        for text in ["", "90", "m", "5 m", "-1s", "1e99h", "99999999999999999999h"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
