//! Decides which writes the stand-in rules call for, from the watched objects and from earlier writes. This module does
//! no I/O.
//!
//! A *stand-in* is a simulated operator, described by YAML rules. A rule's *subject* is an object that matches its
//! `for` pattern. Its *scope* holds the values that `${...}` references can read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::rule::{Condition, Object, Rule};
use super::template;
use super::world::{self, World};
use crate::{Error, credentials};

/// One rule, applied to one subject and to one item of its `each` list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Case {
    pub rule: String,
    pub cluster: String,
    subject: String,
    item: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verb {
    Apply,
    Merge,
    Status,
    Delete,
}

/// One write to a cluster.
#[derive(Debug)]
pub(super) struct Step {
    pub case: Case,
    pub cluster: String,
    pub verb: Verb,
    pub object: Object,
}

/// The writes that are due now.
#[derive(Default)]
pub(super) struct Agenda {
    pub steps: Vec<Step>,
    /// When the next rule's delay ends.
    pub wake: Option<Instant>,
}

/// What one rule has done for one subject and item.
struct Entry {
    /// A random string that the rule can refer to as `${token}`.
    token: String,
    /// The rule's conditions with their references filled in. They are stored because the subject is gone by the time
    /// of the cleanup.
    conditions: Vec<Condition>,
    /// Since when all the conditions have held.
    holding_since: Option<Instant>,
    made: Vec<Object>,
    /// The cluster on which the objects were created.
    cluster: String,
    /// The patches that were sent. Each is sent only once, so that a test or a user can overwrite its fields.
    patched: Vec<Object>,
    /// Whether the created objects stay after the subject is deleted.
    keep: bool,
}

/// Remembers what each rule has written.
#[derive(Default)]
pub(super) struct Ledger {
    entries: BTreeMap<Case, Entry>,
}

impl Ledger {
    pub fn agenda(&mut self, rules: &[Rule], world: &World, now: Instant) -> Result<Agenda, Error> {
        let mut agenda = Agenda::default();
        let mut current = BTreeSet::new();
        for rule in rules {
            for (case, scope) in cases(rule, world) {
                self.consider(rule, &case, scope, world, now, &mut agenda)?;
                current.insert(case);
            }
        }
        // If the operator is down when the subject is deleted, the objects that it created are left behind.
        self.entries.retain(|case, entry| {
            current.contains(case)
                || (!entry.keep && !entry.made.is_empty() && world.satisfies(&entry.conditions, &case.cluster))
        });
        let ended = self.entries.iter().filter(|(case, _)| !current.contains(case));
        let removals = ended.flat_map(|(case, entry)| {
            entry.made.iter().map(|object| Step {
                case: case.clone(),
                cluster: entry.cluster.clone(),
                verb: Verb::Delete,
                object: object.clone(),
            })
        });
        // Deletions go first, because a recreated subject creates objects with the same names.
        agenda.steps.splice(..0, removals);
        Ok(agenda)
    }

    /// Records a write that succeeded. A write that is not recorded is returned again next time.
    pub fn done(&mut self, step: Step) {
        let Some(entry) = self.entries.get_mut(&step.case) else { return };
        match step.verb {
            Verb::Apply => entry.made.push(step.object),
            Verb::Delete => entry.made.retain(|object| *object != step.object),
            Verb::Merge | Verb::Status => entry.patched.push(step.object),
        }
    }

    fn consider(
        &mut self,
        rule: &Rule,
        case: &Case,
        mut scope: Value,
        world: &World,
        now: Instant,
        agenda: &mut Agenda,
    ) -> Result<(), Error> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        let entry = match self.entries.entry(case.clone()) {
            Occupied(slot) => slot.into_mut(),
            Vacant(slot) => slot.insert(Entry {
                token: credentials::token()?,
                conditions: Vec::new(),
                holding_since: None,
                made: Vec::new(),
                cluster: rule
                    .on_cluster
                    .as_ref()
                    .and_then(|name| template::fill_text(name, &scope))
                    .unwrap_or_else(|| case.cluster.clone()),
                patched: Vec::new(),
                keep: rule.keep,
            }),
        };
        scope["token"] = json!(entry.token);
        let fill = |each: &Condition| Some(Condition { object: template::fill(&each.object, &scope)?, ..*each });
        let Some(conditions) = rule.conditions.iter().map(fill).collect() else { return Ok(()) };
        entry.conditions = conditions;
        if !world.satisfies(&entry.conditions, &case.cluster) {
            entry.holding_since = None;
            return Ok(());
        }
        let due = *entry.holding_since.get_or_insert(now) + Duration::from_millis(rule.delay_ms);
        if now < due {
            agenda.wake = Some(agenda.wake.map_or(due, |wake| wake.min(due)));
            return Ok(());
        }

        let step = |verb, object| Step { case: case.clone(), cluster: case.cluster.clone(), verb, object };
        agenda.steps.extend(finalizer_patch(rule, &scope["object"]).map(|patch| step(Verb::Merge, patch)));
        if !world::is_terminating(&scope["object"]) {
            let wanted = rule.create.iter().filter_map(|object| template::fill(object, &scope));
            let missing = wanted.filter(|object| !entry.made.contains(object));
            agenda
                .steps
                .extend(missing.map(|object| Step { cluster: entry.cluster.clone(), ..step(Verb::Apply, object) }));
            let patches = rule.patch.iter().filter_map(|patch| Some((Verb::Merge, template::fill(patch, &scope)?)));
            let patches = patches.chain(status_patch(rule, &scope).map(|patch| (Verb::Status, patch)));
            let due = patches.filter(|(_, patch)| !entry.patched.contains(patch));
            agenda.steps.extend(due.map(|(verb, patch)| step(verb, patch)));
        }
        Ok(())
    }
}

/// Returns each subject and item that the rule applies to, with its scope.
fn cases(rule: &Rule, world: &World) -> Vec<(Case, Value)> {
    let mut cases = Vec::new();
    for (cluster, subject) in world.matching(&rule.subject) {
        let mut scope = json!({"object": subject, "cluster": world.clusters.get(cluster)});
        let text = rule.parse.as_ref().and_then(|pointer| subject.pointer(pointer)?.as_str());
        scope["parsed"] = text.and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default();
        let items = match &rule.each {
            Some(path) => template::look_up(path, &scope).and_then(Value::as_array).cloned().unwrap_or_default(),
            None => vec![Value::Null],
        };
        for item in items {
            let (rule, cluster) = (rule.name.clone(), cluster.to_owned());
            let case = Case { rule, cluster, subject: world::uid(subject), item: item.to_string() };
            scope["item"] = item;
            cases.push((case, scope.clone()));
        }
    }
    cases
}

fn status_patch(rule: &Rule, scope: &Value) -> Option<Object> {
    let (status, metadata) = (template::fill_value(rule.status.as_ref()?, scope)?, &scope["object"]["metadata"]);
    let fields = json!({"metadata": {"name": metadata["name"], "namespace": metadata["namespace"]}, "status": status});
    Some(Object { kind: rule.subject.kind.clone(), fields })
}

/// Returns the patch that adds the rule's finalizer to a subject, or removes it from a terminating one.
fn finalizer_patch(rule: &Rule, subject: &Value) -> Option<Object> {
    let ours = json!(rule.finalizer.as_ref()?);
    let metadata = &subject["metadata"];
    let mut finalizers = metadata["finalizers"].as_array().cloned().unwrap_or_default();
    match (world::is_terminating(subject), finalizers.contains(&ours)) {
        (false, false) => finalizers.push(ours),
        (true, true) => finalizers.retain(|finalizer| *finalizer != ours),
        _ => return None,
    }
    let fields = json!({"metadata": {
        "name": metadata["name"],
        "namespace": metadata["namespace"],
        // The whole list is replaced, so the object must not have changed meanwhile.
        "resourceVersion": metadata["resourceVersion"],
        "finalizers": finalizers,
    }});
    Some(Object { kind: rule.subject.kind.clone(), fields })
}
