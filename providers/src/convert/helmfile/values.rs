//! Converts a Helmfile release's `values`, `secrets` and `set`. A plain file stays a file, and all else is merged into
//! the resource's `values`.

use std::path::{Path, PathBuf};

use egs_engine::yaml::{self, Duplicates, escape_expressions};
use egs_engine::{Diagnostic, Source, Value, is_secret_key, matching_paths};
use serde_json::{Value as Json, json};

use super::release::Converter;
use super::state::{State, needs_helmfile};
use super::template_inputs::with_references_marked;
use crate::convert::secrets::{Origin, is_vals_reference};

enum Layer {
    /// A file that the config can name, with its content. That is null if the file does not exist.
    File(PathBuf, Value),
    Inline(Value),
}

/// Reads a YAML file, and merges its documents.
pub(super) fn read(path: &Path) -> Result<Value, Diagnostic> {
    let documents = yaml::documents(&Source::read(path)?, Duplicates::LastWins)?;
    Ok(documents.iter().fold(Value::map::<String>([]), |all, document| all.merged(&document.to_value())))
}

/// Returns each value in a map that is not itself a map with entries, after the keys that lead to it.
pub(super) fn leaves(value: &Value) -> Vec<(Vec<String>, &Value)> {
    if value.entries().next().is_none() {
        return vec![(Vec::new(), value)];
    }
    let below = |(key, child)| {
        leaves(child).into_iter().map(move |(keys, leaf)| ([vec![String::from(key)], keys].concat(), leaf))
    };
    value.entries().flat_map(below).collect()
}

/// Returns the command that decrypts a SOPS file, and the keys of its values, which SOPS leaves readable.
pub(super) fn sops_leaves(state: &State, file: &Path) -> Result<(Origin, Vec<Vec<String>>), Diagnostic> {
    let content = read(file)?;
    let keys =
        leaves(&content).into_iter().map(|(keys, _)| keys).filter(|keys| keys.first().is_some_and(|it| it != "sops"));
    Ok((Origin::Command(vec!["sops".into(), "--decrypt".into(), state.in_config(file)]), keys.collect()))
}

fn nested(keys: &[impl AsRef<str>], leaf: Value) -> Value {
    keys.iter().rev().fold(leaf, |inner, key| Value::map([(key.as_ref(), inner)]))
}

/// Returns `values` without what `later` overrides.
fn without(values: &Value, later: &Value) -> Value {
    Value::map(values.entries().filter_map(|(key, own)| match later.entries().find(|(other, _)| *other == key) {
        Some((_, over)) if own.is_map() && over.is_map() => Some((key, without(own, over))),
        Some(_) => None,
        None => Some((key, own.clone())),
    }))
}

/// Whether `later` has a map where `values` has anything else, such as a null.
fn resets(values: &Value, later: &Value) -> bool {
    values.entries().any(|(key, own)| later.get(key).is_map() && (!own.is_map() || resets(own, later.get(key))))
}

/// Gives a `--set` text the type that Helm gives it.
fn typed(text: &str) -> Value {
    let is_number = text == "0" || !text.starts_with('0');
    Value::from(match text.to_lowercase().as_str() {
        "true" => json!(true),
        "false" => json!(false),
        "null" => Json::Null,
        _ => text.parse::<i64>().ok().filter(|_| is_number).map_or(json!(text), Json::from),
    })
}

impl Converter<'_> {
    /// Returns the resource's `values_files` and `values`.
    pub fn values(&mut self) -> Result<(Value, Value), Diagnostic> {
        let (state, mut files, mut values) = (self.release.state, Vec::new(), Value::map::<String>([]));
        let mut all = values.clone();
        for layer in self.layers()? {
            let (Layer::File(_, content) | Layer::Inline(content)) = &layer;
            all = if content.is_map() { all.merged(content) } else { all };
            match layer {
                // Only `values` can say that this file's map replaces, and does not extend, an earlier file's.
                Layer::File(_, content) if resets(&values, &content) => (files, values) = (Vec::new(), all.clone()),
                Layer::File(path, content) => {
                    // egs applies `values` after all files, so what this file overrides is dropped from it.
                    values = without(&values, &content);
                    let path = Value::from(escape_expressions(&state.in_config(&path)));
                    files.push(if self.allows_missing_files() {
                        Value::map([("path", path), ("optional", true.into())])
                    } else {
                        path
                    });
                }
                Layer::Inline(content) => values = values.merged(&content),
            }
        }
        values = self.written("values", &values);
        for entry in self.release.content.get("secrets").items() {
            values = values.merged(&self.secrets_entry(entry)?);
        }
        for (key, is_typed) in [("set", true), ("setString", false)] {
            for entry in self.release.content.get(key).items() {
                values = values.merged(&self.assignment(entry, is_typed));
            }
        }
        Ok((Value::list(files), values))
    }

    fn allows_missing_files(&self) -> bool {
        self.release.setting("missingFileHandler").as_str().is_some_and(|handler| handler != "Error")
    }

    fn layers(&mut self) -> Result<Vec<Layer>, Diagnostic> {
        let (state, mut layers) = (self.release.state, Vec::new());
        for (index, entry) in self.release.content.get("values").items().iter().enumerate() {
            let Some(pattern) = entry.as_str() else {
                layers.push(Layer::Inline(entry.clone()));
                continue;
            };
            let found = matching_paths(state.dir(), pattern).unwrap_or_default();
            if needs_helmfile(pattern) {
                let evaluated = self.release.evaluated_values(index).iter().filter(|content| content.is_map());
                layers.extend(evaluated.map(|content| Layer::Inline(with_references_marked(content, &found))));
                self.note(
                    "Helmfile evaluated a values template or URL, and the config holds the result",
                    "edit the config from now on",
                );
                continue;
            }
            let is_missing = found.is_empty() && !pattern.contains(['*', '?']);
            layers.extend(is_missing.then(|| Layer::File(state.resolve(pattern), Value::NULL)));
            for path in found {
                let content = read(&path)?;
                let has_references = is_vals_reference(&content.reveal().to_string());
                layers.push(if has_references { Layer::Inline(content) } else { Layer::File(path, content) });
            }
        }
        Ok(layers)
    }

    /// Returns values that read an entry of `secrets`, which is a SOPS file, at plan time.
    fn secrets_entry(&mut self, entry: &Value) -> Result<Value, Diagnostic> {
        let (state, mut values) = (self.release.state, Value::map::<String>([]));
        let Some(pattern) = entry.as_str().filter(|path| !needs_helmfile(path)) else {
            self.skip(
                "an entry of its `secrets` is not a SOPS file",
                "declare it under `secrets`, and read it in `values`",
            );
            return Ok(values);
        };
        let found = matching_paths(state.dir(), pattern);
        for file in if self.allows_missing_files() { found.unwrap_or_default() } else { found? } {
            let (origin, all) = sops_leaves(state, &file)?;
            for keys in all {
                let expression = self.secrets.reference(&format!("{}_secrets", self.key), origin.clone(), &keys);
                values = values.merged(&nested(&keys, expression.into()));
            }
        }
        Ok(values)
    }

    /// Returns the values of an entry of `set`. One that is more than keys and a value goes into `helm_flags`.
    fn assignment(&mut self, entry: &Value, is_typed: bool) -> Value {
        let (state, name) = (self.release.state, entry.get("name").as_str().unwrap_or_default());
        if let Some(path) = entry.get("file").as_str() {
            self.add_flag("--set-file", &format!("{name}={}", state.in_config(&state.resolve(path))).into());
            return Value::map::<String>([]);
        }
        let scalar =
            |it: &Value| it.to_text().map_or("".into(), |text| if is_typed { typed(&text) } else { text.into() });
        let list = entry.get("values");
        let value =
            if list.is_list() { Value::list(list.items().iter().map(scalar)) } else { scalar(entry.get("value")) };
        let keys = Vec::from_iter(name.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")));
        // The entry may be the value of a variable whose name another entry sets.
        let sibling = name.strip_suffix(".value").map(|item| format!("{item}.name"));
        let mut entries = ["set", "setString"].into_iter().flat_map(|key| self.release.content.get(key).items());
        let named = entries.find(|other| other.get("name").as_str() == sibling.as_deref());
        let is_secret = named.and_then(|other| other.get("value").as_str()).is_some_and(is_secret_key);
        let written = self.written("values", &nested(&keys, value.secret_if(is_secret)));
        if !name.contains('[') {
            return written;
        }
        let leaf = keys.iter().fold(&written, |map, key| map.get(key));
        let json = match leaf.as_str().and_then(|text| text.strip_prefix("${{")?.strip_suffix("}}")) {
            Some(expression) => format!("${{{{{expression}| to_json }}}}"),
            None => leaf.reveal().to_string(),
        };
        self.flags.push(format!("--set-json={}={json}", escape_expressions(name)).into());
        Value::map::<String>([])
    }
}
