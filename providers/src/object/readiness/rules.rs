//! Parses a resource's `readiness` key, with which a config overrides the readiness rules for some of the resource's
//! objects.

use std::time::Duration;

use egs_engine::provider::Failure;
use egs_engine::schema::{Field, Shape, parse_duration};
use egs_engine::{Diagnostic, Expression, Value};
use egs_state::Object;
use serde_json::Value as Json;

use super::{KindRule, Readiness, conditions};
use crate::object::group;

const MIN_READY: Duration = Duration::from_secs(5);
const SELECTORS: [&str; 4] = ["group", "kind", "namespace", "name"];

/// The readiness rules for one resource: the built-in rules, plus the entries of its `readiness` key.
#[derive(Clone, Default)]
pub(crate) struct Rules {
    entries: Vec<Entry>,
    /// Rules for more custom resources than the built-in table has.
    pub(super) extra_kinds: &'static [KindRule],
    /// Whether a kind's `healthy` check is left out.
    pub(super) ignores_later_health: bool,
}

/// One item of the `readiness` list.
#[derive(Clone)]
struct Entry {
    /// The values of [`SELECTORS`]. An omitted selector matches every object.
    selectors: [Option<String>; 4],
    skip: Option<bool>,
    ready: Option<Expression>,
    failed: Option<Expression>,
    grace: Option<Duration>,
    min_ready: Option<Duration>,
}

/// The combined settings of the entries that match one object. For each key, the last entry that sets it wins.
#[derive(Default)]
pub(super) struct Overrides<'a> {
    pub skip: bool,
    pub ready: Option<&'a Expression>,
    pub failed: Option<&'a Expression>,
    pub grace: Option<Duration>,
    min_ready: Option<Duration>,
}

impl Rules {
    pub const FIELD: Field = Field::new(
        "readiness",
        Shape::List(&Shape::Fields(&[
            Field::new("group", Shape::Text),
            Field::new("kind", Shape::Text),
            Field::new("namespace", Shape::Text),
            Field::new("name", Shape::Text),
            Field::new("ready", Shape::Text),
            Field::new("failed", Shape::Text),
            Field::new("grace", Shape::Duration),
            Field::new("min_ready", Shape::Duration),
            Field::new("skip", Shape::Bool),
        ])),
    );

    /// Returns the rules for a resource that has no `readiness` key.
    pub fn standard(extra_kinds: &'static [KindRule]) -> Rules {
        Rules { extra_kinds, ..Rules::default() }
    }

    /// Returns the rules for the check between a rollout's batches. A kind's `healthy` check may need a later step, as
    /// a cluster's registration needs its worker, so it is left out.
    pub fn for_rollout(self) -> Rules {
        Rules { ignores_later_health: true, ..self }
    }

    /// Reads the `readiness` key from a resource's inputs. An entry that is known only after apply is skipped.
    pub fn read(inputs: &Value, extra_kinds: &'static [KindRule]) -> Result<Rules, Failure> {
        let written = inputs.get(Rules::FIELD.name).items().iter().enumerate().filter(|(_, entry)| entry.is_known());
        let entries = written.map(|(position, entry)| Entry::read(entry, position)).collect::<Result<_, _>>()?;
        Ok(Rules { entries, ..Rules::standard(extra_kinds) })
    }

    /// Whether the config leaves it to egs to say when the object is ready.
    pub fn is_standard(&self, object: &Object) -> bool {
        let overrides = self.of(object);
        !overrides.skip && overrides.ready.is_none()
    }

    pub(super) fn of(&self, object: &Object) -> Overrides<'_> {
        self.entries.iter().filter(|entry| entry.selects(object)).fold(Overrides::default(), |overrides, entry| {
            Overrides {
                skip: entry.skip.unwrap_or(overrides.skip),
                ready: entry.ready.as_ref().or(overrides.ready),
                failed: entry.failed.as_ref().or(overrides.failed),
                grace: entry.grace.or(overrides.grace),
                min_ready: entry.min_ready.or(overrides.min_ready),
            }
        })
    }
}

impl Entry {
    fn read(written: &Value, position: usize) -> Result<Entry, Failure> {
        let wrong = |error: Diagnostic, key: Option<&str>| {
            Failure::from(error).field([Rules::FIELD.name, &position.to_string()].into_iter().chain(key))
        };
        let expression = |key: &str| {
            let parsed = written.get(key).to_text().map(|text| Expression::parse(&text, &conditions::NAMES));
            parsed.transpose().map_err(|error| wrong(error.within(format!("`{key}`")), Some(key)))
        };
        let duration = |key: &str| written.get(key).as_str().and_then(parse_duration);
        let entry = Entry {
            selectors: SELECTORS.map(|key| written.get(key).to_text()),
            skip: written.get("skip").as_bool(),
            ready: expression("ready")?,
            failed: expression("failed")?,
            grace: duration("grace"),
            min_ready: duration("min_ready"),
        };
        let given = |key: &str| !written.get(key).is_null();
        let setting = ["ready", "failed", "grace", "min_ready"].into_iter().find(|key| given(key));
        let (message, help, key) = match setting {
            None if entry.skip.is_none() => {
                ("this entry changes nothing".into(), "give `ready`, `failed`, `grace`, `min_ready` or `skip`", None)
            }
            Some(key) if entry.skip == Some(true) => {
                (format!("`{key}` has no use with `skip`"), "remove one", Some(key))
            }
            Some(key @ ("ready" | "failed")) if !given("kind") => {
                (format!("`{key}` needs a `kind`"), "name the kind that it is about", Some(key))
            }
            _ if written.get("group").as_str().is_some_and(|group| group.contains('/')) => {
                ("`group` takes no version".into(), "write it as in `cert-manager.io`", Some("group"))
            }
            _ => return Ok(entry),
        };
        Err(wrong(Diagnostic::error(message).help(help), key))
    }

    fn selects(&self, object: &Object) -> bool {
        let namespace = object.namespace.as_deref().unwrap_or_default();
        let actual = [group(&object.api_version), &object.kind, namespace, &object.name];
        self.selectors
            .iter()
            .zip(actual)
            .all(|(wanted, actual)| wanted.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(actual)))
    }
}

impl Overrides<'_> {
    pub fn min_ready(&self) -> Duration {
        self.min_ready.unwrap_or(MIN_READY)
    }

    /// Overrides the `usual` result: `ready` replaces the check for readiness, and `failed` replaces the check for
    /// failure.
    pub fn apply(&self, live: &Json, usual: Readiness) -> Readiness {
        if self.ready.is_none() && self.failed.is_none() {
            return usual;
        }
        if conditions::is_outdated(&live["status"], live) {
            return Readiness::NotYet(conditions::OUTDATED.into());
        }
        let (names, summary) = (conditions::names(live), conditions::summary(live, None));
        // An evaluation error counts as false, because comparing a number fails until the status has that number.
        if self.failed.is_some_and(|failed| failed.holds(&names).unwrap_or(false)) {
            return Readiness::Failed(format!("meets its `failed` expression{summary}"));
        }
        match (self.ready.map(|ready| ready.holds(&names)), usual) {
            (Some(Ok(true)), _) => Readiness::Ready,
            (_, failed @ Readiness::Failed(_)) if self.failed.is_none() => failed,
            (Some(Ok(false)), _) => Readiness::NotYet(format!("does not meet its `ready` expression{summary}")),
            (Some(Err(error)), _) => Readiness::NotYet(format!("does not meet its `ready` expression ({error})")),
            (None, usual) => usual.reason().map_or(Readiness::Ready, Readiness::NotYet),
        }
    }
}
