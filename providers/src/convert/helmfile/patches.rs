//! Converts a Helmfile release's `strategicMergePatches` and `jsonPatches`, which Helmfile hands to Kustomize.

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source, Value, is_secret_key};

use super::release::{Converter, is_set};
use super::state::needs_helmfile;
use crate::convert::draft::filled;
use crate::convert::secrets::marked;

impl Converter<'_> {
    pub fn patches(&mut self) -> Result<Value, Diagnostic> {
        let mut patches = Vec::from_iter(self.documents("strategicMergePatches")?.iter().map(strategic));
        for document in self.documents("jsonPatches")? {
            match json(&document) {
                Some(patch) => patches.push(patch),
                None => self.skip("a JSON patch has a selector or a `path`", "write that patch under `patches`"),
            }
        }
        Ok(self.written("patches", &Value::list(patches)))
    }

    /// Returns the patches under `key`, whether they are inline or in files.
    fn documents(&mut self, key: &str) -> Result<Vec<Value>, Diagnostic> {
        let mut documents = Vec::new();
        for entry in self.release.content.get(key).items() {
            match entry.as_str() {
                None => documents.push(entry.clone()),
                Some(path) if needs_helmfile(path) => {
                    self.skip("Helmfile does not print a patch that is a template", "write that patch under `patches`");
                }
                Some(path) => {
                    let nodes =
                        yaml::documents(&Source::read(&self.release.state.resolve(path))?, Duplicates::LastWins)?;
                    documents.extend(nodes.iter().map(|node| node.to_value()));
                }
            }
        }
        Ok(documents)
    }
}

fn other_than(map: &Value, keys: &[&str]) -> Value {
    Value::map(map.entries().filter(|(key, _)| !keys.contains(key)).map(|(key, value)| (key, value.clone())))
}

fn strategic(patch: &Value) -> Value {
    let metadata = patch.get("metadata");
    let target = filled(
        [("kind", patch.get("kind")), ("name", metadata.get("name")), ("namespace", metadata.get("namespace"))]
            .map(|(key, it)| (key, it.clone())),
    );
    let rest = filled([("metadata", other_than(metadata, &["name", "namespace"]))]);
    // The body is marked while it still has its kind, which shows whether it is a Secret.
    let merge = rest.merged(&other_than(&marked(patch), &["apiVersion", "kind", "metadata"]));
    Value::map([("target", target), ("as_kustomize", true.into()), ("merge", merge)])
}

/// Returns `None` for a patch that cannot be expressed. Kustomize ignores one that matches nothing.
fn json(patch: &Value) -> Option<Value> {
    let target = patch.get("target");
    // Kustomize reads a name as a regular expression, of which a wildcard can express only `.*`.
    let pattern = |key| (key, target.get(key).as_str().map_or(Value::NULL, |text| text.replace(".*", "*").into()));
    let own = filled(["kind", "name", "namespace"].map(pattern));
    let is_regex =
        own.entries().any(|(_, it)| it.as_str().is_some_and(|text| text.contains(['|', '(', '+', '^', '$', '\\'])));
    let [group, version] = ["group", "version"].map(|key| target.get(key).as_str().filter(|it| !it.is_empty()));
    let own = match (group, version) {
        (Some(group), version) => own.with("api_version", format!("{group}/{}", version.unwrap_or("*")).into()),
        (None, Some(version)) => own.with("api_version", format!("*{version}").into()),
        (None, None) => own,
    };
    let may_be_a_secret = target.get("kind").as_str().is_none_or(|kind| kind == "Secret");
    let operations = patch.get("patch").items().iter().map(|operation| {
        let steps = Vec::from_iter(operation.get("path").as_str().unwrap_or_default().split('/').skip(1));
        let is_data = may_be_a_secret && matches!(steps.first(), Some(&("data" | "stringData")));
        let is_secret = is_data || steps.last().is_some_and(|key| is_secret_key(key));
        Value::map(operation.entries().map(|(key, it)| (key, it.clone().secret_if(is_secret && key == "value"))))
    });
    let has_selector = ["labelSelector", "annotationSelector"].iter().any(|key| is_set(target.get(key)));
    (patch.get("patch").is_list() && !is_regex && !has_selector)
        .then(|| Value::map([("target", own), ("optional", true.into()), ("json", Value::list(operations))]))
}
