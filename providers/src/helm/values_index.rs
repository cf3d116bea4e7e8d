//! Finds the keys in a user's values that a chart does not have.
//!
//! A chart *has* a key that its defaults, its comments or its schema name, or that a template can read. Templates are
//! not parsed, so wherever one might read a key, it is assumed to.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use egs_engine::{Value, nearest};
use regex::Regex;

use super::dependency::{declared, parsed, subcharts};
use super::files::Files;

/// Helm passes `global` to every subchart, and reads `tags` itself.
const HELMS_OWN: [&str; 2] = ["global", "tags"];

type KeyPath = Vec<String>;

#[derive(Clone)]
pub(crate) struct ValuesIndex {
    /// The defaults, with each subchart's under its name or alias.
    defaults: Value,
    /// The paths that templates spell out after `.Values`. The empty path stands for `.Values` itself.
    paths: BTreeSet<KeyPath>,
    /// The other field names and the quoted words in templates, which may be keys under any of `paths`.
    words: HashSet<String>,
    /// The keys that appear in a comment of the defaults, or in the schema.
    documented: HashSet<String>,
}

/// A key that the chart does not have.
pub(crate) struct UnknownKey {
    pub path: KeyPath,
    /// The chart's key of which this one may be a misspelling.
    pub nearest: Option<String>,
    /// Whether the installed version of the chart has the key.
    pub is_dropped: bool,
}

fn matches<'a>(pattern: &'static LazyLock<Option<Regex>>, text: &'a str) -> impl Iterator<Item = &'a str> {
    pattern.iter().flat_map(|pattern| pattern.captures_iter(text)).filter_map(|found| Some(found.get(1)?.as_str()))
}

static ACTION: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?s)\{\{(.*?)\}\}").ok());
static FIELDS: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"((?:\.\w+)+)").ok());
static QUOTED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"["`]([\w./-]*)["`]"#).ok());
static COMMENTED_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"#[ #-]*([\w./-]+):").ok());
static JSON_KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#""([^"]+)"\s*:"#).ok());

fn has_key(map: &Value, key: &str) -> bool {
    map.entries().any(|(own, _)| own == key)
}

impl ValuesIndex {
    /// Indexes a chart whose subcharts are unpacked.
    pub(super) fn of(files: &Files) -> ValuesIndex {
        let (paths, words, documented) = Default::default();
        let mut index = ValuesIndex { defaults: Value::NULL, paths, words, documented };
        index.defaults = index.add_chart(files, "", &[]);
        index
    }

    /// Adds the chart in `folder`, whose values are at `scope`, and returns its defaults.
    fn add_chart(&mut self, files: &Files, folder: &str, scope: &[String]) -> Value {
        let own = files.iter().filter_map(|(path, bytes)| Some((path.strip_prefix(folder)?, bytes)));
        for (name, bytes) in own.filter(|(name, _)| !name.starts_with("charts/") && !name.starts_with("crds/")) {
            let text = &*String::from_utf8_lossy(bytes);
            match name {
                "values.yaml" => self.documented.extend(matches(&COMMENTED_KEY, text).map(str::to_owned)),
                "values.schema.json" => self.documented.extend(matches(&JSON_KEY, text).map(str::to_owned)),
                _ => {}
            }
            self.add_template(text, scope);
        }
        let (mut defaults, dependencies) = (parsed(files, &format!("{folder}values.yaml")), declared(files, folder));
        for condition in dependencies.iter().filter_map(|entry| entry.get("condition").as_str()) {
            let path =
                |condition: &str| scope.iter().cloned().chain(condition.trim().split('.').map(Into::into)).collect();
            self.paths.extend(condition.split(',').map(path));
        }
        for (subchart, name) in subcharts(files, folder) {
            let entries = dependencies.iter().filter(|entry| entry.get("name").as_str() == Some(&name));
            let aliases = Vec::from_iter(entries.map(|entry| entry.get("alias").as_str().unwrap_or(&name)));
            for key in if aliases.is_empty() { vec![name.as_str()] } else { aliases } {
                let inner = self.add_chart(files, subchart, &[scope, &[key.to_owned()]].concat());
                let over = defaults.get(key);
                defaults = defaults.with(key, if over.is_null() { inner } else { inner.merged(over) });
            }
        }
        defaults
    }

    fn add_template(&mut self, text: &str, scope: &[String]) {
        for action in matches(&ACTION, text) {
            for chain in matches(&FIELDS, action) {
                let fields = Vec::from_iter(chain.split('.').skip(1).map(str::to_owned));
                let Some(start) = fields.iter().position(|field| field == "Values") else {
                    self.words.extend(fields);
                    continue;
                };
                let path = &fields[start + 1..];
                let path = path.strip_prefix(&["AsMap".to_owned()]).unwrap_or(path);
                // A parent can run a subchart's named templates on its own values.
                self.paths.extend((0..=scope.len()).map(|depth| [&scope[..depth], path].concat()));
            }
            for word in matches(&QUOTED, action).flat_map(|text| text.split('.').chain([text])) {
                self.paths.extend((word == "Values").then(|| scope.to_vec()));
                self.words.insert(word.to_owned());
            }
        }
    }

    /// Returns the outermost keys of `values` that the chart does not have. `installed` holds the defaults of the chart
    /// version that is installed.
    pub fn unknown_keys(&self, values: &Value, installed: &Value) -> Vec<UnknownKey> {
        // A chart may run a value as a template, and so read other values.
        let (mut index, text) = (self.clone(), values.reveal().to_string().replace("\\\"", "\""));
        index.add_template(&text, &[]);
        let mut found = Vec::new();
        index.search(&[], values, &self.defaults, installed, &mut found);
        found
    }

    fn search(
        &self,
        parent: &[String],
        values: &Value,
        defaults: &Value,
        installed: &Value,
        found: &mut Vec<UnknownKey>,
    ) {
        // A default that is empty or absent says nothing about the keys that belong under it.
        if !parent.is_empty() && defaults.entries().next().is_none() {
            return;
        }
        for (key, value) in values.entries().filter(|(key, value)| !HELMS_OWN.contains(key) && !value.is_null()) {
            let path = [parent, &[key.to_owned()]].concat();
            if has_key(defaults, key) {
                self.search(&path, value, defaults.get(key), installed.get(key), found);
                continue;
            }
            let is_dropped = has_key(installed, key);
            if self.can_read(&path) || (!is_dropped && self.documented.contains(key)) {
                continue;
            }
            let read = self.paths.iter().filter_map(|path| path.strip_prefix(parent)?.first()).map(String::as_str);
            let siblings = defaults.entries().map(|(key, _)| key).chain(read);
            let near = nearest(key, siblings.filter(|sibling| !has_key(values, sibling)));
            // A map that a template takes whole may allow any key, so only a clear misspelling counts there.
            let is_open = (1..=parent.len()).any(|depth| self.is_taken_whole(&parent[..depth]));
            let is_misspelt =
                near.is_some_and(|near| is_typo(key, near) && self.can_read(&[parent, &[near.to_owned()]].concat()));
            if !is_open || is_misspelt {
                found.push(UnknownKey { path, nearest: near.map(str::to_owned), is_dropped });
            }
        }
    }

    fn can_read(&self, path: &[String]) -> bool {
        let is_spelt_out = self.paths.range(path.to_vec()..).next().is_some_and(|next| next.starts_with(path));
        let is_named = path.last().is_some_and(|key| self.words.contains(key));
        is_spelt_out || (is_named && (0..path.len()).any(|depth| self.paths.contains(&path[..depth])))
    }

    /// Whether a template may pass on the map at `path`, as `with`, `range` and `toYaml` do.
    fn is_taken_whole(&self, path: &[String]) -> bool {
        let is_named = path.last().is_some_and(|key| self.words.contains(key));
        self.paths.contains(path) || (is_named && (0..path.len()).any(|depth| self.paths.contains(&path[..depth])))
    }
}

/// Whether two similar keys differ as by a typing error. Short or numbered ones, such as `cpu` and `gpu`, are
/// often both meant.
fn is_typo(one: &str, other: &str) -> bool {
    let letters = |key: &str| BTreeSet::from_iter(key.to_lowercase().chars());
    let is_numbered = |key: &str| key.contains(|character: char| character.is_ascii_digit());
    let is_long = one.len() > 4 && one.len().abs_diff(other.len()) <= 1;
    !is_numbered(one)
        && (letters(one) == letters(other)
            || (is_long && letters(one).symmetric_difference(&letters(other)).count() <= 1))
}
