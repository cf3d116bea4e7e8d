//! Computes the field-by-field diff between two versions of an object, with secret values masked.

use std::collections::HashSet;

use egs_engine::provider::{DiffLine, FieldChange, ListChange};
use serde_json::Value as Json;
use similar::Algorithm;

use super::mask::{MaskCursor, Masks, Side};
use super::owners::{ListType, Owners};
use super::path::{Pattern, Step, scalar_text};
use super::quantity::is_same;
use super::{edits, lines};

/// The metadata fields that the server maintains.
const BOOKKEEPING: [&str; 6] =
    ["managedFields", "resourceVersion", "uid", "generation", "creationTimestamp", "selfLink"];

/// This annotation appears when a DaemonSet is read in full, but not when only its metadata is read.
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

/// Returns the object without its status and without the metadata that the server maintains.
pub(crate) fn content(object: &Json) -> Json {
    let entries = object.as_object().into_iter().flatten().filter(|(key, _)| *key != "status");
    let entry = |(key, value): (&String, &Json)| match value.as_object().filter(|_| key == "metadata") {
        Some(metadata) => {
            let kept = metadata.iter().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()));
            (key.clone(), kept.map(|(key, value)| (key, value.clone())).collect())
        }
        None => (key.clone(), value.clone()),
    };
    let mut content: Json = entries.map(entry).collect();
    if let Some(metadata) = content.get_mut("metadata").and_then(Json::as_object_mut)
        && let Some(Json::Object(annotations)) = metadata.get_mut("annotations")
        && annotations.shift_remove(TEMPLATE_GENERATION).is_some()
        && annotations.is_empty()
    {
        metadata.shift_remove("annotations");
    }
    content
}

/// Returns the fields that differ between `live` and `after`. A field that the manager `ours` does not own is reported
/// with the manager that changed it.
pub(crate) fn changes(live: &Json, after: &Json, masks: &Masks, ours: &str) -> Vec<FieldChange> {
    let mut walk = Walk { ours, found: Vec::new() };
    let at = Location {
        path: Pattern::default(),
        keys: ("", ""),
        mask: MaskCursor::new(masks, live),
        owners: Owners::of(live),
    };
    walk.value(&at, Some(&content(live)), Some(&content(after)));
    walk.found
}

/// Returns the diff for a new object, which is its whole body.
pub(crate) fn body(object: &Json, masks: &Masks) -> Vec<FieldChange> {
    let shown = MaskCursor::new(masks, object).apply(&content(object), Side::New);
    vec![FieldChange { path: String::new(), lines: lines::between(None, Some(&shown)), changed_by: None, list: None }]
}

/// A field that the diff has reached, with the masks and the field managers that apply to it.
struct Location<'a> {
    path: Pattern,
    /// The key of the field's parent, and the field's own key.
    keys: (&'a str, &'a str),
    mask: MaskCursor<'a>,
    owners: Owners<'a>,
}

impl<'a> Location<'a> {
    /// Moves to a child. The children of an atomic field have no managers of their own, so they inherit this field's.
    fn below(&self, step: Step, keys: (&'a str, &'a str), mask: MaskCursor<'a>, owners: Owners<'a>) -> Location<'a> {
        let owners = if self.owners.is_whole() { self.owners.clone() } else { owners };
        Location { path: self.path.then(step), keys, mask, owners }
    }

    fn item(&self, list_type: &ListType, index: usize, item: &Json) -> Location<'a> {
        let (mask, mut step) = (self.mask.item(index, item), Step::Index(index));
        if let ListType::Keys(keys) = list_type {
            let given = || keys.iter().filter(|key| !item[*key].is_null());
            if given().next().is_some() && given().all(|key| mask.key(key).label(&item[key], Side::Old).is_none()) {
                step = Step::Item(given().map(|key| (key.clone(), scalar_text(&item[key]))).collect());
            }
        }
        self.below(step, self.keys, mask, self.owners.item(item))
    }
}

/// Walks both versions of an object and collects the changed fields.
struct Walk<'a> {
    ours: &'a str,
    found: Vec<FieldChange>,
}

impl Walk<'_> {
    fn value(&mut self, at: &Location, old: Option<&Json>, new: Option<&Json>) {
        let (old, new) = (old.filter(|old| !old.is_null()), new.filter(|new| !new.is_null()));
        let is_hidden = [(old, Side::Old), (new, Side::New)]
            .into_iter()
            .any(|(value, side)| value.is_some_and(|value| at.mask.label(value, side).is_some()));
        // These maps exist only while they have entries, so a missing one counts as empty and is diffed entry by entry.
        let is_entry_map = matches!(at.keys.1, "labels" | "annotations" | "data");
        let nothing = Json::Object(Default::default());
        match (old.or(is_entry_map.then_some(&nothing)), new.or(is_entry_map.then_some(&nothing))) {
            _ if old == new => {}
            (Some(old), Some(new)) if is_same(at.keys.0, at.keys.1, old, new) => {}
            (Some(Json::Object(a)), Some(Json::Object(b))) if !is_hidden => {
                let mut keys: Vec<&String> = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))).collect();
                keys.retain(|key| a.get(*key) != b.get(*key));
                keys.sort();
                for key in keys {
                    let below =
                        at.below(Step::Key(key.clone()), (at.keys.1, key), at.mask.key(key), at.owners.key(key));
                    self.value(&below, a.get(key), b.get(key));
                }
            }
            (Some(Json::Array(old)), Some(Json::Array(new))) if !is_hidden => self.list(at, old, new),
            _ => {
                let shown = |value: Option<&Json>, side| value.map(|value| at.mask.apply(value, side));
                let (old, new) = (shown(old, Side::Old), shown(new, Side::New));
                self.record(at, lines::between(old.as_ref(), new.as_ref()), None);
            }
        }
    }

    fn record(&mut self, at: &Location, lines: Vec<DiffLine>, list: Option<ListChange>) {
        let other = at.owners.managers().find(|manager| manager.name != self.ours && !at.owners.includes(self.ours));
        let changed_by = other.map(|manager| manager.name.to_owned());
        self.found.push(FieldChange { path: at.path.to_string(), lines, changed_by, list });
    }

    fn list(&mut self, at: &Location, old: &[Json], new: &[Json]) {
        let is_named = |items: &[Json]| {
            let names: HashSet<_> = items.iter().filter_map(|item| item["name"].as_str()).collect();
            names.len() == items.len()
        };
        let list_type = match at.owners.list_type() {
            ListType::Keys(keys) => ListType::Keys(keys),
            _ if is_named(old) && is_named(new) => ListType::Keys(vec!["name".into()]),
            _ => return self.sequence(at, old, new),
        };
        let partners = list_type.partners(new, old);
        let paired: HashSet<usize> = partners.iter().flatten().copied().collect();
        for (index, item) in old.iter().enumerate().filter(|(index, _)| !paired.contains(index)) {
            self.value(&at.item(&list_type, index, item), Some(item), None);
        }
        for (index, (item, partner)) in new.iter().zip(&partners).enumerate() {
            let was = partner.map(|partner| &old[partner]);
            if was != Some(item) {
                self.value(&at.item(&list_type, index, was.unwrap_or(item)), was, Some(item));
            }
        }
        let mut order: Vec<usize> = partners.into_iter().flatten().collect();
        if !order.is_sorted() {
            let line = |order: &[usize]| {
                let name = |index: &usize| {
                    Pattern(at.item(&list_type, *index, &old[*index]).path.0.split_off(at.path.0.len()))
                };
                format!(
                    "in the order {}",
                    order.iter().map(|index| name(index).to_string()).collect::<Vec<_>>().join(" ")
                )
            };
            let added = DiffLine::Added(line(&order));
            order.sort();
            self.found.push(FieldChange {
                path: at.path.to_string(),
                lines: vec![DiffLine::Removed(line(&order)), added],
                changed_by: None,
                list: None,
            });
        }
    }

    /// Diffs a list whose items have no merge keys.
    fn sequence(&mut self, at: &Location, old: &[Json], new: &[Json]) {
        let spelt = |items: &[Json]| -> Vec<String> {
            let sorted = |mut item: Json| {
                item.sort_all_objects();
                item.to_string()
            };
            items.iter().cloned().map(sorted).collect()
        };
        let is_flat = !old.iter().chain(new).any(|item| item.is_object() || item.is_array());
        let (mut flat, mut counts) = (Vec::new(), ListChange::default());
        for op in edits::between(Algorithm::Myers, &spelt(old), &spelt(new)) {
            let (tag, olds, news) = op.as_tag_tuple();
            for offset in (0..olds.len().max(news.len())).filter(|_| tag != similar::DiffTag::Equal) {
                let (was, is) = (olds.clone().nth(offset), news.clone().nth(offset));
                let Some((index, item)) = was.map(|at| (at, &old[at])).or(is.map(|at| (at, &new[at]))) else {
                    continue;
                };
                let below = at.item(&ListType::Position, index, item);
                if is_flat {
                    match (was, is) {
                        (Some(_), Some(_)) => counts.changed += 1,
                        (Some(_), None) => counts.removed += 1,
                        (None, _) => counts.added += 1,
                    }
                    let shown = |items: &[Json], at: Option<usize>, side| {
                        at.map(|at| below.mask.clone().in_list(items, at).apply(&items[at], side))
                    };
                    flat.extend(lines::between(
                        shown(old, was, Side::Old).as_ref(),
                        shown(new, is, Side::New).as_ref(),
                    ));
                } else {
                    self.value(&below, was.map(|at| &old[at]), is.map(|at| &new[at]));
                }
            }
        }
        if !flat.is_empty() {
            counts.unchanged = old.len() - counts.removed - counts.changed;
            self.record(at, flat, Some(counts));
        }
    }
}
