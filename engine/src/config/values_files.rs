//! Resolves the entries of `values_files`: optional files, files with expressions, and plain files, which must have no
//! expressions.

use std::path::{Path, PathBuf};

use super::body::{Body, referenced};
use super::files::{File, Files};
use super::input::Location;
use super::scope::Scope;
use super::siblings::Siblings;
use crate::expr::Mention;
use crate::provider::YamlInput;
use crate::schema::{self, DOCUMENTS, VALUES_FILE};
use crate::yaml::Node;
use crate::{Diagnostic, Source, Value};

const MOST_ERRORS_PER_FILE: usize = 20;

/// Reads the files that one resource or one module call refers to.
pub(super) struct Loader<'a> {
    pub files: &'a Files,
    pub dir: &'a Path,
    pub home: Option<PathBuf>,
    pub scope: &'a Scope<'a>,
    pub siblings: &'a Siblings<'a>,
    /// The scope and resources of the root config. A plain file may not refer to these, even if a module lists the
    /// file.
    pub root: (&'a Scope<'a>, &'a Body),
    /// Whether the caller is a built-in module. Its names are not the user's, so a plain file may contain them.
    pub is_in_built_in: bool,
    /// Whether the resource will not be applied, so that its files need not be valid.
    pub ignores_errors: bool,
}

impl Loader<'_> {
    /// Converts each entry to the form that [`schema::Shape::ValuesFiles`] describes. Converted entries stay as they
    /// are.
    pub fn entries(&self, list: &Value, location: &Location<'_>, errors: &mut Vec<Diagnostic>) -> Value {
        if !list.is_list() {
            return list.clone();
        }
        let mut found = Vec::new();
        let entries = Value::list(list.items().iter().enumerate().map(|(position, entry)| {
            let location = location.step(&position.to_string());
            self.entry(entry, &location, &mut found).unwrap_or_else(|error| {
                found.push(error.or_at(location.span));
                Value::invalid()
            })
        }));
        if self.ignores_errors && !found.is_empty() {
            return list.clone();
        }
        errors.extend(found);
        entries
    }

    /// Like [`Loader::entries`], but makes the paths absolute, for a module that resolves its paths against another
    /// folder.
    pub fn absolute_entries(&self, list: &Value, location: &Location<'_>, errors: &mut Vec<Diagnostic>) -> Value {
        let absolute = |path: &Value| {
            let absolute = path.to_text().and_then(|path| std::path::absolute(self.locate(&path)).ok());
            absolute.map_or_else(|| path.clone(), |path| path.display().to_string().into())
        };
        let entry = |entry: &Value| {
            if entry.is_map() { entry.with("path", absolute(entry.get("path"))) } else { absolute(entry) }
        };
        let entries = self.entries(list, location, errors);
        if entries.is_list() { Value::list(entries.items().iter().map(entry)) } else { entries }
    }

    /// Counts the plain files among `entries` towards the config's size limit. The others were counted when they were
    /// evaluated.
    pub fn count_entries(&self, entries: &Value) {
        entries.items().iter().filter_map(Value::to_text).for_each(|path| self.count_file(&path));
    }

    pub fn count_input(&self, input: &YamlInput, errors: &mut Vec<Diagnostic>) {
        match input {
            YamlInput::ValuesFile(path) => {
                errors.extend(self.unevaluated(path).into_iter().filter(|_| !self.ignores_errors));
                self.count_file(path);
            }
            YamlInput::File(path) => self.count_file(path),
            // The text itself has been counted, and only an anchor can make it expand to much more.
            YamlInput::Text(text) if text.contains('&') => {
                self.scope.budget.spend(File::of(&Source::new("", text)).map_or(0, |file| file.size));
            }
            YamlInput::Text(_) => {}
        }
    }

    /// Counts a file towards the size limit. An unreadable file is ignored here, since the resource's type reports it.
    fn count_file(&self, path: &str) {
        if !self.scope.budget.is_over() {
            self.scope.budget.spend(self.files.read(&self.locate(path)).map_or(0, |file| file.size));
        }
    }

    fn locate(&self, path: &str) -> PathBuf {
        super::locate(self.dir, self.home.as_deref(), path)
    }

    fn entry(&self, entry: &Value, location: &Location<'_>, errors: &mut Vec<Diagnostic>) -> Result<Value, Diagnostic> {
        let is_resolved = entry.get(DOCUMENTS).is_list() && !location.node.is_some_and(Node::is_map);
        if is_resolved || entry.has_invalid() || (entry.is_unknown() && !entry.has_secret()) {
            return Ok(entry.clone());
        }
        let settings = settings(entry, location)?;
        let (path, is_set) = (settings.get("path"), |key| settings.get(key).as_bool() == Some(true));
        let written = path.as_str().unwrap_or_default();
        let documents = if is_set("optional") && matches!(self.locate(written).try_exists(), Ok(false)) {
            if written.contains(['*', '?']) {
                let error =
                    Diagnostic::error(format!("`{written}` has a wildcard, which `values_files` does not expand"));
                return Err(error.help("name each file, in the order in which they apply"));
            }
            Value::list([])
        } else if is_set("expressions") {
            self.evaluate(written, errors)?
        } else {
            errors.extend(self.unevaluated(written));
            return Ok(path.clone());
        };
        Ok(Value::map([("path", path.clone()), (DOCUMENTS, documents)]))
    }

    fn evaluate(&self, path: &str, errors: &mut Vec<Diagnostic>) -> Result<Value, Diagnostic> {
        let file = self.files.read(&self.locate(path))?;
        let parsed = file.parsed(&self.scope.budget, errors);
        for (key, span) in referenced(parsed) {
            self.siblings.require(&key, &span)?;
        }
        Ok(self.scope.bind(parsed, errors))
    }

    /// Returns an error for each `${{ }}` in a plain file that names something that the config declares.
    fn unevaluated(&self, path: &str) -> Vec<Diagnostic> {
        let Ok(file) = self.files.read(&self.locate(path)) else { return Vec::new() };
        let is_declared = |Mention { section, name, .. }: &&Mention| {
            let declares = |(scope, body): (&Scope<'_>, &Body)| match *section {
                "resources" => body.position(name).is_some(),
                _ => scope.declares(section, name),
            };
            declares(self.root) || (!self.is_in_built_in && declares((self.scope, self.siblings.body)))
        };
        let error = |Mention { section, name, span }: &Mention| {
            Diagnostic::error(format!("`{section}.{name}` is not evaluated in this values file, and would stay text"))
                .at(span)
                .help(
                    "list the file under `values_files` as `{path: FILE, expressions: true}`; \
                     in such a file, `${{ \"${{\" }}` gives the plain text",
                )
        };
        file.mentions().iter().filter(is_declared).take(MOST_ERRORS_PER_FILE).map(error).collect()
    }
}

/// Validates an entry, and returns it as a map. A bare path stands for a map with only `path`.
fn settings(entry: &Value, location: &Location<'_>) -> Result<Value, Diagnostic> {
    let given = if entry.is_map() { entry.clone() } else { Value::map([("path", entry.clone())]) };
    let known = schema::names(VALUES_FILE);
    if let Some((key, _)) = given.entries().find(|(key, _)| !known.contains(key)) {
        let span = location.node.and_then(|node| node.entry(key)).map_or(location.span, |entry| &entry.key_span);
        return Err(Diagnostic::unknown("key", key, known).at(span));
    }
    if given.has_secret() || !given.is_known() {
        let error = Diagnostic::error("this entry of `values_files` must be known before planning");
        return Err(error.help("build it from vars, cluster labels and fixed text; not from secrets or resources"));
    }
    let mut failures = Vec::new();
    let settings = schema::conform(VALUES_FILE, &given, &mut failures);
    failures.into_iter().next().map_or(Ok(settings), |failure| Err(failure.diagnostic))
}
