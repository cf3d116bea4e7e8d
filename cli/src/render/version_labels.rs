//! Folds the objects that a chart upgrade only relabels. Charts put their version in a label on every object, so most
//! of an upgrade's diffs would say nothing else, and would bury the few that matter.

use egs_engine::provider::{DiffLine, FieldChange, ObjectChange};
use egs_engine::{Action, Change};

use super::words::count;

/// The labels that record a version, each with its path in a diff. Only an object's own labels count, because a change
/// to the labels of a pod template restarts the pods.
const VERSION_LABELS: [(&str, &str); 3] = [
    ("helm.sh/chart", r#"metadata.labels["helm.sh/chart"]"#),
    ("chart", "metadata.labels.chart"),
    ("app.kubernetes.io/version", r#"metadata.labels["app.kubernetes.io/version"]"#),
];

/// A resource's objects, split by whether they are listed.
pub struct Folded<'a> {
    pub listed: Vec<&'a ObjectChange>,
    /// The objects in which only version labels change. One line stands in for all of them.
    pub relabelled: Vec<&'a ObjectChange>,
}

impl<'a> Folded<'a> {
    /// Nothing is folded if `verbose` is set, or if only one object would be.
    pub fn new(change: &'a Change, verbose: bool) -> Folded<'a> {
        let folds = !verbose && change.objects.iter().filter(|object| is_only_relabelled(object)).count() > 1;
        let (relabelled, listed) = change.objects.iter().partition(|object| folds && is_only_relabelled(object));
        Folded { listed, relabelled }
    }

    /// Returns the line for the folded objects, as in `10 objects change only the label helm.sh/chart`.
    pub fn summary(&self) -> Option<String> {
        let changes =
            |path: &str| self.relabelled.iter().flat_map(|object| &object.diff).any(|field| field.path == path);
        let labels = Vec::from_iter(VERSION_LABELS.iter().filter(|(_, path)| changes(path)).map(|(name, _)| *name));
        let (objects, noun) =
            (count(self.relabelled.len(), "object"), if labels.len() > 1 { "labels" } else { "label" });
        (!labels.is_empty()).then(|| format!("{objects} change only the {noun} {}", labels.join(", ")))
    }
}

/// Whether version labels get new values, and there is nothing else to say about the object.
fn is_only_relabelled(object: &ObjectChange) -> bool {
    let is_new_version = |field: &FieldChange| {
        VERSION_LABELS.iter().any(|(_, path)| field.path == *path)
            && matches!(field.lines[..], [DiffLine::Removed(_), DiffLine::Added(_)])
            && field.changed_by.is_none()
    };
    let is_plain_update = object.action == Action::Update && !object.drifted && object.note.is_none();
    is_plain_update && !object.diff.is_empty() && object.diff.iter().all(is_new_version)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::sample::{change, field, object, relabelled};

    fn summary_beside_one_relabelled(other: ObjectChange) -> Option<String> {
        Folded::new(&change(Action::Update, "db", "hub", vec![relabelled("a"), other]), false).summary()
    }

    #[test]
    fn the_line_names_each_label_that_changes() {
        let diff = vec![field(r#"metadata.labels["app.kubernetes.io/version"]"#, &["-1", "+2"])];
        assert_eq!(
            summary_beside_one_relabelled(object(Action::Update, "Service", "b", diff)).unwrap(),
            "2 objects change only the labels helm.sh/chart, app.kubernetes.io/version"
        );
    }

    #[test]
    fn an_object_with_anything_else_to_show_is_listed() {
        let with = |extra| ObjectChange { diff: [relabelled("b").diff, vec![extra]].concat(), ..relabelled("b") };
        for other in [
            with(field("data.a", &["-1", "+2"])),
            with(field(r#"spec.template.metadata.labels["helm.sh/chart"]"#, &["-1", "+2"])),
            with(field("metadata.labels.chart", &["-1"])),
            with(FieldChange { changed_by: Some("ops".into()), ..field("metadata.labels.chart", &["-1", "+2"]) }),
            ObjectChange { drifted: true, ..relabelled("b") },
            ObjectChange { note: Some("a note".into()), ..relabelled("b") },
            ObjectChange { action: Action::Replace, ..relabelled("b") },
            ObjectChange { diff: Vec::new(), ..relabelled("b") },
        ] {
            assert_eq!(summary_beside_one_relabelled(other.clone()), None, "{other:?}");
        }
    }
}
