//! Decides what the rules call for, from the world and from what was done before. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::rule::{Condition, Object, Rule};
use super::template;
use super::world::{self, World};
use crate::{Error, credentials};

/// One rule, applied to one subject and one item.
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

#[derive(Debug)]
pub(super) struct Step {
    pub case: Case,
    pub cluster: String,
    pub verb: Verb,
    pub object: Object,
}

#[derive(Default)]
pub(super) struct Agenda {
    pub steps: Vec<Step>,
    /// When a rule's delay ends.
    pub wake: Option<Instant>,
}

struct Entry {
    token: String,
    /// As last filled in, since the subject will not be there to fill them in when it is time to clean up.
    conditions: Vec<Condition>,
    holding_since: Option<Instant>,
    made: Vec<Object>,
    /// Where those are.
    cluster: String,
    /// Each is written once, so that a test or a user can write something else.
    patched: Vec<Object>,
    keep: bool,
}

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
        // An operator that is down when its subject goes leaves behind what it made.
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
        // First, because a successor of the subject makes objects of the same names.
        agenda.steps.splice(..0, removals);
        Ok(agenda)
    }

    /// Notes a step that succeeded. Any other is on the next agenda again.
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

/// Each case of the rule, with the values that its references can read.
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

/// The patch that puts the rule's finalizer on a living subject, or takes it off a terminating one.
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
        // The list is written whole, so it must not have moved.
        "resourceVersion": metadata["resourceVersion"],
        "finalizers": finalizers,
    }});
    Some(Object { kind: rule.subject.kind.clone(), fields })
}
