//! The layers that give each var its value: `vars`, an environment's `vars`, each `--var-file`, and `--var`.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::LoadOptions;
use crate::yaml::{self, Entry, Node};
use crate::{Diagnostic, Source, Value};

#[derive(Default)]
pub(super) struct Vars<'a> {
    /// The `vars` sections, which declare the vars and may hold expressions. A later one wins.
    pub sections: Vec<&'a Node>,
    files: &'a [Node],
    /// The values of `--var`, which replace all other layers.
    assigned: HashMap<&'a str, Value>,
}

impl<'a> Vars<'a> {
    pub fn of(sections: impl IntoIterator<Item = &'a Node>) -> Vars<'a> {
        Vars { sections: sections.into_iter().collect(), ..Vars::default() }
    }

    /// Adds the overrides from the command line, which must name declared vars.
    pub fn overridden(mut self, options: &'a LoadOptions, errors: &mut Vec<Diagnostic>) -> Vars<'a> {
        let declared = self.by_name();
        let names = Vec::from_iter(declared.keys().copied());
        errors.extend(options.var_files.iter().flat_map(|file| file.check_keys("a file of vars", &names)));
        for (name, text) in &options.vars {
            let Some(layers) = declared.get(name.as_str()) else {
                errors.push(Diagnostic::unknown("var", name, names.iter().copied()).within("--var"));
                continue;
            };
            let value = typed(name, text, &layers[0].value).map_err(|error| errors.push(error));
            self.assigned.insert(name, value.unwrap_or_else(|()| Value::invalid()));
        }
        Vars { files: &options.var_files, ..self }
    }

    /// Returns each var's entries in the sections, in the order in which the vars are declared.
    pub fn by_name(&self) -> IndexMap<&'a str, Vec<&'a Entry>> {
        let mut vars = IndexMap::<&str, Vec<&Entry>>::new();
        for entry in self.sections.iter().flat_map(|section| section.entries()) {
            vars.entry(&entry.key).or_default().push(entry);
        }
        vars
    }

    /// Merges a var's layers as Helm merges values files. A layer that a later one replaces is not evaluated.
    pub fn value(&self, name: &str, layers: &[&Entry], evaluate: impl FnMut(&Entry) -> Value) -> Value {
        if let Some(value) = self.assigned.get(name) {
            return value.clone();
        }
        let in_files = self.files.iter().rev().filter_map(|file| Some(file.entry(name)?.value.to_value()));
        let mut last_first = in_files.chain(layers.iter().rev().copied().map(evaluate));
        let mut maps = Vec::new();
        let base = loop {
            match last_first.next() {
                Some(layer) if layer.is_map() => maps.push(layer),
                other => break other.unwrap_or(Value::NULL),
            }
        };
        if base.has_invalid() { base } else { maps.iter().rev().fold(base, |merged, layer| merged.merged(layer)) }
    }
}

/// Reads the text of a `--var` as YAML would.
fn typed(name: &str, text: &str, default: &Node) -> Result<Value, Diagnostic> {
    // A quoted default makes the var a string, whatever the override looks like.
    if text.is_empty() || default.span.text().starts_with(['"', '\'']) {
        Ok(text.into())
    } else if text.starts_with(['[', '{', '"', '\'']) {
        Ok(yaml::single(&Source::new(format!("--var {name}"), text), yaml::Duplicates::Refuse)?.to_value())
    } else {
        Ok(yaml::plain_scalar(text))
    }
}
