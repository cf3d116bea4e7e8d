//! Finds what a Helmfile's templates read from outside. They are evaluated only once, so a secret among those inputs
//! must be recognised wherever it ends up.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use egs_engine::{Source, Value, is_secret_key, map_by_secrecy};
use regex::Regex;

use super::Notes;
use super::state::State;
use super::values::{leaves, read, sops_leaves};
use crate::convert::secrets::{Known, Origin, SHORTEST_EMBEDDED, is_vals_reference};

static VARIABLE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"\b(?:requiredEnv|env|envOrDefault)\s+["`](\w+)["`]"#).ok());
static CALL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\{\{[^}]*\b(exec|envExec|readFile|fetchSecretValue|expandSecretRefs)\b").ok());

/// Returns the secrets that the state's templates can read, and notes their other inputs.
pub(super) fn secrets(state: &State, notes: &mut Notes) -> Vec<Known> {
    let environment = state.own_environment();
    let own_values = || [state.content.get("values"), environment.get("values")].into_iter().flat_map(Value::items);
    let of_releases = state.releases().flat_map(|release| release.content.get("values").items());
    let templates = own_values().chain(of_releases).filter_map(Value::as_str).filter(|path| path.ends_with(".gotmpl"));
    let mut known = Vec::new();
    let bases = state.content.get("bases").items().iter().filter_map(Value::as_str);
    for file in templates.chain(bases).map(|path| state.resolve(path)).chain([state.file.clone()]) {
        known.extend(in_template(&file, &state.in_config(&file), notes));
    }
    let mut add = |keys: &[String], stem: &str, origin, inner: &[String]| {
        let texts =
            leaves(state.value_at(keys.iter().map(String::as_str))).into_iter().filter_map(|(_, leaf)| leaf.to_text());
        known.extend(texts.map(|text| Known {
            text,
            stem: stem.into(),
            origin: Origin::clone(&origin),
            keys: inner.into(),
        }));
    };
    for path in environment.get("secrets").items().iter().filter_map(Value::as_str) {
        let Ok((origin, all)) = sops_leaves(state, &state.resolve(path)) else { continue };
        all.iter().for_each(|keys| add(keys, &format!("{}_secrets", state.environment), origin.clone(), keys));
    }
    for entry in own_values() {
        let layer = entry.as_str().map_or(entry.clone(), |path| read(&state.resolve(path)).unwrap_or(Value::NULL));
        for (keys, leaf) in leaves(&layer) {
            if let Some(reference) = leaf.as_str().filter(|text| is_vals_reference(text)) {
                add(&keys, &keys.join("_"), Origin::Command(["vals", "get", reference].map(String::from).into()), &[]);
            }
        }
    }
    // A template that is not scanned here may read a variable too.
    let variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok().filter(|it| is_secret_key(it)));
    known.extend(variables.filter_map(variable).filter(|known| known.text.len() >= SHORTEST_EMBEDDED));
    known.retain(|known| !known.text.is_empty());
    known.extend(Vec::from_iter(known.iter().map(|known| Known::for_file(STANDARD.encode(&known.text)))));
    known
}

fn in_template(file: &Path, name: &str, notes: &mut Notes) -> Vec<Known> {
    let Ok(source) = Source::read(file) else { return Vec::new() };
    let found = |pattern: &Option<Regex>| {
        Vec::from_iter(pattern.iter().flat_map(|it| it.captures_iter(source.text())).map(|found| found[1].to_owned()))
    };
    for function in found(&CALL) {
        let message = format!("{name} calls `{function}`, and the config holds today's result");
        notes.add(message, "if that is a secret which egs did not recognise, move it under `secrets`");
    }
    let (secret, plain): (Vec<_>, Vec<_>) = found(&VARIABLE).into_iter().partition(|variable| is_secret_key(variable));
    for variable in plain {
        let message = format!("{name} reads ${variable}, and the config holds today's value");
        notes.add(message, "make it a var, which --var can set");
    }
    secret.into_iter().filter_map(variable).collect()
}

fn variable(name: String) -> Option<Known> {
    let text = std::env::var(&name).ok()?;
    Some(Known { text, stem: name.clone(), origin: Origin::Variable(name), keys: Vec::new() })
}

/// Marks as secret each value whose key has a `vals` reference in one of `templates`. Helmfile has already resolved it.
pub(super) fn with_references_marked(values: &Value, templates: &[PathBuf]) -> Value {
    let sources = Vec::from_iter(templates.iter().filter_map(|path| Source::read(path).ok()));
    let lines = Vec::from_iter(sources.iter().flat_map(|source| source.text().lines()));
    // A reference in a list or a block belongs to the nearest key above it.
    let key_of =
        |line: &&str| Some(line.split_once(": ").map(|it| it.0).or(line.trim_end().strip_suffix(':'))?.to_owned());
    let references = lines.iter().enumerate().filter(|(_, line)| is_vals_reference(line));
    let keys = Vec::from_iter(references.filter_map(|(at, _)| lines[..=at].iter().rev().find_map(key_of)));
    let is_marked = |key: &&str| keys.iter().any(|it| it.trim_matches([' ', '-', '"', '\'']) == *key);
    map_by_secrecy(values, |path, _, leaf| leaf.clone().secret_if(path.iter().any(is_marked)))
}
