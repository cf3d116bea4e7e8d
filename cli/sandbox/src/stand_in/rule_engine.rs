//! Decides which writes the stand-in rules call for, from the watched objects and from earlier writes. This module does
//! no I/O.
//!
//! A *stand-in* is a simulated operator, described by YAML rules. A rule's *subject* is an object that matches its
//! `for` pattern. Its *scope* holds the values that `${...}` references can read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::cache::{self, ObjectCache};
use super::rule::{Condition, Object, Rule};
use super::template;
use crate::{Error, credentials};

/// One rule, applied to one subject and to one item of its `each` list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RuleMatch {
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
    pub rule_match: RuleMatch,
    pub cluster: String,
    pub verb: Verb,
    pub object: Object,
}

/// The writes that are due now.
#[derive(Default)]
pub(super) struct PendingSteps {
    pub steps: Vec<Step>,
    /// When the next rule's delay ends.
    pub wake: Option<Instant>,
}

/// What one rule has done for one subject and item.
struct MatchState {
    /// A random string that the rule can refer to as `${token}`.
    token: String,
    /// The rule's conditions with their references filled in. They are stored because the subject is gone by the time
    /// of the cleanup.
    conditions: Vec<Condition>,
    /// Since when all the conditions have held.
    holding_since: Option<Instant>,
    created: Vec<Object>,
    /// The cluster on which the objects were created.
    cluster: String,
    /// The patches that were sent. Each is sent only once, so that a test or a user can overwrite its fields.
    patched: Vec<Object>,
    /// Whether the created objects stay after the subject is deleted.
    keep: bool,
}

/// Remembers what each rule has written.
#[derive(Default)]
pub(super) struct RuleEngine {
    entries: BTreeMap<RuleMatch, MatchState>,
}

impl RuleEngine {
    pub fn pending_steps(&mut self, rules: &[Rule], cache: &ObjectCache, now: Instant) -> Result<PendingSteps, Error> {
        let mut pending = PendingSteps::default();
        let mut current = BTreeSet::new();
        for rule in rules {
            for (rule_match, scope) in rule_matches(rule, cache) {
                self.add_steps_for(rule, &rule_match, scope, cache, now, &mut pending)?;
                current.insert(rule_match);
            }
        }
        // If the operator is down when the subject is deleted, the objects that it created are left behind.
        self.entries.retain(|rule_match, entry| {
            current.contains(rule_match)
                || (!entry.keep && !entry.created.is_empty() && cache.satisfies(&entry.conditions, &rule_match.cluster))
        });
        let ended = self.entries.iter().filter(|(rule_match, _)| !current.contains(rule_match));
        let removals = ended.flat_map(|(rule_match, entry)| {
            entry.created.iter().map(|object| Step {
                rule_match: rule_match.clone(),
                cluster: entry.cluster.clone(),
                verb: Verb::Delete,
                object: object.clone(),
            })
        });
        // Deletions go first, because a recreated subject creates objects with the same names.
        pending.steps.splice(..0, removals);
        Ok(pending)
    }

    /// Records a write that succeeded. A write that is not recorded is returned again next time.
    pub fn done(&mut self, step: Step) {
        let Some(entry) = self.entries.get_mut(&step.rule_match) else { return };
        match step.verb {
            Verb::Apply => entry.created.push(step.object),
            Verb::Delete => entry.created.retain(|object| *object != step.object),
            Verb::Merge | Verb::Status => entry.patched.push(step.object),
        }
    }

    fn add_steps_for(
        &mut self,
        rule: &Rule,
        rule_match: &RuleMatch,
        mut scope: Value,
        cache: &ObjectCache,
        now: Instant,
        pending: &mut PendingSteps,
    ) -> Result<(), Error> {
        use std::collections::btree_map::Entry::{Occupied, Vacant};
        let entry = match self.entries.entry(rule_match.clone()) {
            Occupied(slot) => slot.into_mut(),
            Vacant(slot) => slot.insert(MatchState {
                token: credentials::token()?,
                conditions: Vec::new(),
                holding_since: None,
                created: Vec::new(),
                cluster: rule
                    .on_cluster
                    .as_ref()
                    .and_then(|name| template::fill_text(name, &scope))
                    .unwrap_or_else(|| rule_match.cluster.clone()),
                patched: Vec::new(),
                keep: rule.keep,
            }),
        };
        scope["token"] = json!(entry.token);
        let fill = |each: &Condition| Some(Condition { object: template::fill(&each.object, &scope)?, ..*each });
        let Some(conditions) = rule.conditions.iter().map(fill).collect() else { return Ok(()) };
        entry.conditions = conditions;
        let is_excepted = rule.unless.is_some() && cache.satisfies(rule.unless.as_slice(), &rule_match.cluster);
        if is_excepted || !cache.satisfies(&entry.conditions, &rule_match.cluster) {
            entry.holding_since = None;
            return Ok(());
        }
        let due = *entry.holding_since.get_or_insert(now) + Duration::from_millis(rule.delay_ms);
        if now < due {
            pending.wake = Some(pending.wake.map_or(due, |wake| wake.min(due)));
            return Ok(());
        }

        let step =
            |verb, object| Step { rule_match: rule_match.clone(), cluster: rule_match.cluster.clone(), verb, object };
        pending.steps.extend(finalizer_patch(rule, &scope["object"]).map(|patch| step(Verb::Merge, patch)));
        if !cache::is_terminating(&scope["object"]) {
            let wanted = rule.create.iter().filter_map(|object| template::fill(object, &scope));
            let missing = wanted.filter(|object| !entry.created.contains(object));
            pending
                .steps
                .extend(missing.map(|object| Step { cluster: entry.cluster.clone(), ..step(Verb::Apply, object) }));
            let patches = rule.patch.iter().filter_map(|patch| Some((Verb::Merge, template::fill(patch, &scope)?)));
            let patches = patches.chain(status_patch(rule, &scope).map(|patch| (Verb::Status, patch)));
            let due = patches.filter(|(_, patch)| !entry.patched.contains(patch));
            pending.steps.extend(due.map(|(verb, patch)| step(verb, patch)));
        }
        Ok(())
    }
}

/// Returns each subject and item that the rule applies to, with its scope.
fn rule_matches(rule: &Rule, cache: &ObjectCache) -> Vec<(RuleMatch, Value)> {
    let mut rule_matches = Vec::new();
    for (cluster, subject) in cache.matching(&rule.subject) {
        let mut scope = json!({"object": subject, "cluster": cache.clusters.get(cluster)});
        let text = rule.parse.as_ref().and_then(|pointer| subject.pointer(pointer)?.as_str());
        scope["parsed"] = text.and_then(|text| serde_saphyr::from_str(text).ok()).unwrap_or_default();
        let items = match &rule.each {
            Some(path) => template::look_up(path, &scope).and_then(Value::as_array).cloned().unwrap_or_default(),
            None => vec![Value::Null],
        };
        for item in items {
            let (rule, cluster) = (rule.name.clone(), cluster.to_owned());
            let rule_match = RuleMatch { rule, cluster, subject: cache::uid(subject), item: item.to_string() };
            scope["item"] = item;
            rule_matches.push((rule_match, scope.clone()));
        }
    }
    rule_matches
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
    match (cache::is_terminating(subject), finalizers.contains(&ours)) {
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
