//! Reads a `rollout`, and splits the instances of a `for_each` into its batches.

use crate::config::meta::ROLLOUT;
use crate::config::scope::Scope;
use crate::schema::parse_duration;
use crate::yaml::Node;
use crate::{Batch, Diagnostic, Span, Value};

type Instance = (String, Value);

pub(super) struct Rollout {
    canary: Vec<String>,
    canary_span: Span,
    size: usize,
    soak_seconds: u64,
}

impl Rollout {
    /// Reads the `rollout` of an entry under `resources`, if it has one.
    pub fn read(entry: &Node, scope: &Scope, errors: &mut Vec<Diagnostic>) -> Option<Rollout> {
        let rollout = entry.get("rollout")?;
        errors.extend(rollout.check_keys("`rollout`", &Vec::from_iter(ROLLOUT.iter().map(|field| field.name))));
        let given = Value::map(ROLLOUT.iter().map(|it| (it.name, scope.fixed(rollout, it.name, it.shape, errors))));
        let (size, is_split) = (given.get("batch").as_u64(), rollout.get("batch").or(rollout.get("canary")).is_some());
        if size == Some(0) || !is_split || entry.entry("for_each").is_none() {
            let error = Diagnostic::error("`rollout` needs `for_each`, and a `canary` or a `batch` of at least 1");
            errors.push(error.at(&rollout.span).help("correct it, or remove it"));
        }
        let soak = given.get("soak").as_str().and_then(parse_duration).unwrap_or_default();
        Some(Rollout {
            canary: given.get("canary").items().iter().filter_map(Value::to_text).collect(),
            canary_span: rollout.get("canary").unwrap_or(rollout).span.clone(),
            size: size.and_then(|size| usize::try_from(size).ok()).filter(|size| *size > 0).unwrap_or(usize::MAX),
            soak_seconds: soak.as_secs() + u64::from(soak.subsec_nanos() > 0),
        })
    }

    /// Returns the canary, if there is one, and then the other instances in batches.
    pub fn split(&self, instances: &[Instance]) -> Result<Vec<Vec<Instance>>, Diagnostic> {
        let keys = || instances.iter().map(|(key, _)| key.as_str());
        if let Some(unknown) = self.canary.iter().find(|name| keys().all(|key| key != *name)) {
            return Err(Diagnostic::unknown("`for_each` key", unknown, keys()).at(&self.canary_span));
        }
        let (canary, others): (Vec<_>, Vec<_>) = instances.iter().cloned().partition(|it| self.canary.contains(&it.0));
        Ok((!canary.is_empty()).then_some(canary).into_iter().chain(others.chunks(self.size).map(Vec::from)).collect())
    }

    pub fn batch(&self, index: usize, of: usize) -> Batch {
        let soak_seconds = if index == 0 { 0 } else { self.soak_seconds };
        Batch { number: index + 1, of, canary: index == 0 && !self.canary.is_empty(), soak_seconds }
    }
}
