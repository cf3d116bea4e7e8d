//! Parses the YAML manifests that Helm prints and stores into Kubernetes objects.

use std::collections::HashSet;

use egs_engine::yaml::{self, Duplicates};
use egs_engine::{Diagnostic, Source};
use serde_json::Value as Json;

use super::hook;
use crate::object::{Desired, ObjectKey, PatchOutcome, Patches};

/// The marker that Helm prints before the output of each file.
pub(super) const SOURCE: &str = "\n---\n# Source: ";

/// Parses a manifest. Returns the templates' objects first, and the objects from `crds/` folders second.
pub(super) fn objects(
    manifest: &str,
    crds_with_markers: &[String],
    namespace: &str,
) -> Result<(Vec<Desired>, Vec<Desired>), Diagnostic> {
    let (mut objects, mut crds) = (Vec::new(), Vec::new());
    for (path, text) in files(manifest, crds_with_markers) {
        let found = documents(&text, namespace).map_err(|error| error.within(&path))?;
        if is_in_crds(&path) { &mut crds } else { &mut objects }.extend(found);
    }
    Ok((objects, crds))
}

/// Returns the objects after the patches, without those that a patch deletes.
pub(super) fn patched(
    objects: Vec<Desired>,
    patches: &Patches,
    namespace: &str,
    outcome: &mut PatchOutcome,
) -> Result<Vec<Desired>, Diagnostic> {
    if patches.is_empty() {
        return Ok(objects);
    }
    let bodies = objects.into_iter().filter_map(|desired| patches.apply_to_json(desired.body, namespace, outcome));
    bodies.map(|body| named(body, namespace)).collect()
}

/// Patches the manifest and the hooks in a release record, so that `helm rollback` restores patched objects. A file
/// that no patch changes keeps its text.
pub(super) fn patch_record(
    record: &mut Json,
    patches: &Patches,
    namespace: &str,
    outcome: &mut PatchOutcome,
) -> Result<(), Diagnostic> {
    let mut patch = |part: &mut Json| {
        let mut manifest = String::new();
        for (path, text) in files(part["manifest"].as_str().unwrap_or_default(), &[]) {
            let before = documents(&text, namespace).map_err(|error| error.within(&path))?;
            let after = patched(before.clone(), patches, namespace, outcome)?;
            let marker = if path.is_empty() { String::new() } else { format!("{}{path}\n", &SOURCE[1..]) };
            if before.iter().map(|it| &it.body).eq(after.iter().map(|it| &it.body)) {
                manifest += &(marker + text.strip_prefix('\n').filter(|_| path.is_empty()).unwrap_or(&text));
            } else if !after.is_empty() {
                let documents = after.iter().map(|desired| yaml::to_string(&(&desired.body).into()));
                manifest += &(marker + &Vec::from_iter(documents).join("---\n"));
            }
        }
        part["manifest"] = manifest.into();
        Ok(())
    };
    if patches.is_empty() {
        return Ok(());
    }
    if let Some(hooks) = record.get_mut("hooks").and_then(Json::as_array_mut) {
        hooks.iter_mut().filter(|hook| hook.is_object()).try_for_each(&mut patch)?;
        hooks.retain(|hook| hook["manifest"] != "");
    }
    patch(record)
}

/// Removes duplicate objects and keeps the last of each, as Helm 4 does. Returns the removed copies that differ from
/// the kept one.
pub(super) fn drop_duplicates(objects: &mut Vec<Desired>) -> Vec<Desired> {
    let mut seen = HashSet::new();
    objects.reverse();
    let mut duplicates = Vec::from_iter(objects.extract_if(.., |desired| !seen.insert(ObjectKey::of(&desired.object))));
    objects.reverse();
    duplicates.retain(|repeat| objects.iter().all(|kept| kept.body != repeat.body));
    duplicates
}

/// Splits Helm's output into each file's path and text. Text before the first marker has an empty path.
///
/// Helm prints the files under `crds/` unchanged. `crds_with_markers` holds the texts of those that contain a marker
/// themselves, where the marker is only a comment.
fn files(output: &str, crds_with_markers: &[String]) -> Vec<(String, String)> {
    let output = format!("\n{}", output.strip_suffix('\n').unwrap_or(output));
    let (mut files, mut path, mut rest) = (Vec::new(), "", output.as_str());
    loop {
        let printed = crds_with_markers.iter().filter(|text| is_in_crds(path) && rest.starts_with(*text));
        let known = printed.map(String::len).max().unwrap_or(0);
        let end = rest[known..].find(SOURCE).map_or(rest.len(), |at| known + at);
        files.push((path.to_owned(), format!("{}\n", &rest[..end])));
        let Some(next) = rest[end..].strip_prefix(SOURCE) else { return files };
        (path, rest) = next.split_once('\n').unwrap_or((next, ""));
    }
}

/// Whether the path is under the `crds/` folder of the chart or of a subchart.
fn is_in_crds(path: &str) -> bool {
    path.split('/').skip(1).step_by(2).find(|folder| *folder != "charts") == Some("crds")
}

fn documents(text: &str, namespace: &str) -> Result<Vec<Desired>, Diagnostic> {
    // The error's location is dropped, because it would quote a rendered line, which may hold a secret.
    let nodes = yaml::documents(&Source::new("", text), Duplicates::LastWins)
        .map_err(|error| Diagnostic::error(error.message()))?;
    let bodies = nodes.iter().flat_map(|node| unpacked(node.to_json_with_typed_keys()));
    // Skip a document without a kind, such as one with only comments. Helm decides whether that is an error.
    let objects = bodies.filter(|body| body["kind"].is_string() && body["apiVersion"].is_string());
    objects.filter(|body| !is_an_empty_list(body)).map(|body| named(body, namespace)).collect()
}

/// Returns the items of a `List`, or else the object itself. The items inherit the list's hook annotations.
fn unpacked(body: Json) -> Vec<Json> {
    let is_list = body["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
    let Some(mut items) = body["items"].as_array().filter(|_| is_list).cloned() else { return vec![body] };
    for name in hook::ANNOTATIONS {
        let Some(value) = body["metadata"]["annotations"].get(name) else { continue };
        let annotation = serde_json::json!({"metadata": {"annotations": {name: value}}});
        items.iter_mut().for_each(|item| json_patch::merge(item, &annotation));
    }
    items
}

fn is_an_empty_list(body: &Json) -> bool {
    body["kind"].as_str().is_some_and(|kind| kind.ends_with("List")) && body["metadata"]["name"].is_null()
}

/// Names the object. An object that has only a `generateName` is called by that prefix followed by `*`.
fn named(body: Json, namespace: &str) -> Result<Desired, Diagnostic> {
    let Some(prefix) = body["metadata"]["generateName"].as_str().filter(|_| body["metadata"]["name"].is_null()) else {
        return Desired::new(body, namespace);
    };
    let mut starred = body.clone();
    starred["metadata"]["name"] = format!("{prefix}*").into();
    Ok(Desired { body, ..Desired::new(starred, namespace)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_of_two_objects_with_one_name_counts() {
        let document = |name: &str, value: u8| {
            format!("---\n{{apiVersion: v1, kind: A, metadata: {{name: {name}}}, v: {value}}}\n")
        };
        let manifest = [document("a", 1), document("b", 1), document("a", 2), document("b", 1)].concat();
        let (mut all, _) = objects(&manifest, &[], "n").unwrap();
        let duplicates = drop_duplicates(&mut all);
        let [all, duplicates] = [all, duplicates]
            .map(|list| Vec::from_iter(list.iter().map(|it| format!("{} {}", it.object.name, it.body["v"]))));
        assert_eq!((all, duplicates), (vec!["a 2".into(), "b 1".into()], vec!["a 1".to_owned()]));
    }

    #[test]
    fn a_comment_in_a_file_under_crds_starts_no_other_file() {
        let file = |path: &str, name: &str| {
            format!("---\n# Source: {path}\napiVersion: v1\nkind: A\nmetadata: {{name: {name}}}\n")
        };
        let (first, second) = (file("c/templates/a.yaml", "first"), file("c/templates/b.yaml", "second"));
        let saved = format!("{first}{second}");
        let output = format!("---\n# Source: c/crds/a.yaml\n{saved}\n{}", file("c/templates/a.yaml", "own"));
        let crd_files = [first, saved].map(|text| text.trim_end().to_owned());
        let (objects, crds) = objects(&output, &crd_files, "n").unwrap();
        let names = [crds, objects].map(|all| Vec::from_iter(all.into_iter().map(|desired| desired.object.name)));
        assert_eq!(names, [vec!["first", "second"], vec!["own"]]);
    }
}
