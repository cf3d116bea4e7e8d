//! Compares two revisions of a config offline, without a cluster, a state or secrets. A "fact" is a string that one
//! resource provides and another requires, from which the order of the changes is inferred.

mod change;
mod hidden_inputs;
mod order;
mod pairing;
mod settings;
mod sources;

use std::collections::HashMap;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};

use self::change::change_of;
use self::pairing::{Pair, Revision};
use crate::graph::FactIndex;
use crate::provider::{Effect, Facts, Failure, ObjectChange, ResourceConfig, VersionChange};
use crate::{Action, Change, Config, Diagnostic, Provider, SecretSource, Selection, Uncompared, UncomparedReason};

const AT_ONCE: usize = 8;

/// Access to the files of the old and the new revision.
#[async_trait]
pub trait Revisions: Send + Sync {
    /// Diffs one resource, which may be missing from either revision. It runs no program that the config names, and
    /// contacts no cluster. Only a problem in the new revision is a failure.
    async fn diff(&self, old: Option<&ResourceConfig>, new: Option<&ResourceConfig>) -> Result<OfflineDiff, Failure>;

    /// Whether a file that the secret comes from differs between the revisions. No command is run.
    fn secret_differs(&self, source: &SecretSource) -> bool;
}

/// How one resource differs between the revisions.
#[derive(Default)]
pub struct OfflineDiff {
    /// Whether an apply would change the resource.
    pub differs: bool,
    /// Why the resource may differ in more than is shown.
    pub uncompared: Option<UncomparedReason>,
    /// Whether removing the resource leaves all of its objects in place.
    pub forget: bool,
    /// The old and new version of the resource's package, such as a chart, if they differ.
    pub version: Option<VersionChange>,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
    pub warnings: Vec<String>,
    /// See [`crate::provider::PlanResponse::input_warnings`].
    pub input_warnings: Vec<Failure>,
    /// The facts from the newest revision that has the resource, if rendering found more than the config states.
    pub facts: Option<Facts>,
}

pub struct Comparison {
    pub changes: Vec<Change>,
    pub uncompared: Vec<Uncompared>,
    pub warnings: Vec<Diagnostic>,
    /// Pairs of indices into `changes`, in which the second waits for the first.
    pub order: Vec<(usize, usize)>,
    /// The errors about the selection. They are left to the caller, since it may fit another environment.
    pub unmatched: Vec<Diagnostic>,
}

/// Compares the revisions, assuming that `old` was applied and that nothing has drifted. `selection` works as in a plan.
pub async fn compare(
    old: Option<&Config>,
    new: &Config,
    provider: &dyn Provider,
    revisions: &dyn Revisions,
    selection: &Selection,
) -> Result<Comparison, Vec<Diagnostic>> {
    let mut warnings = old.map(|old| settings::warnings(old, new)).unwrap_or_default();
    let old = old.filter(|old| old.name() == new.name());
    let (old, new) = (old.map(|old| Revision::of(old, provider)).transpose()?, Revision::of(new, provider)?);
    let mut pairs = pairing::pairs(old.as_ref(), &new);
    pairing::check_forget_list(&pairs, new.config)?;
    let unmatched = selection.check(&Vec::from_iter(pairs.iter().map(|pair| pair.subject().as_candidate())));
    pairs.retain(|pair| selection.covers(pair.subject().as_candidate()));
    let diffs = Vec::from_iter(pairs.iter().map(|pair| change_of(pair, revisions)));
    let (mut found, mut uncompared, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let hidden = hidden_inputs::find(new.config, revisions);
    let (mut facts, mut old_facts) =
        (new.described_facts(), old.as_ref().map(Revision::described_facts).unwrap_or_default());
    for (pair, result) in pairs.iter().zip(stream::iter(diffs).buffered(AT_ONCE).collect::<Vec<_>>().await) {
        let Ok((change, diff)) = result.map_err(|error| errors.push(error)) else { continue };
        warnings.extend(diff.warnings.into_iter().map(|text| pair.warning(text)));
        warnings.extend(diff.input_warnings.into_iter().filter_map(|it| pair.subject().explain_if_written(it)));
        let address = &pair.subject().address;
        let hidden = hidden.get(address).filter(|_| pair.old.is_some() && pair.new.is_some());
        let reason = hidden.copied().or(diff.uncompared);
        uncompared.extend(reason.map(|reason| Uncompared { address: address.clone(), reason }));
        match (pair.old, pair.new, diff.facts) {
            (_, Some(new), Some(known)) => facts[new.node] = known,
            (Some(old), None, Some(known)) => old_facts[old.node] = known,
            _ => {}
        }
        found.push((pair, change));
    }
    if !errors.is_empty() {
        Diagnostic::tidy(&mut errors);
        return Err(errors);
    }

    let index = order::index(&new.graph, &facts);
    mark_adoptions(&mut found, &index);
    warnings.extend(found.iter().filter_map(|(pair, change)| protection(pair, change.as_ref())));
    let (changed, changes): (Vec<&Pair>, _) = found.into_iter().filter_map(|(pair, it)| Some((pair, it?))).unzip();
    let order = order::order(old.as_ref().map(|old| (&old.graph, &old_facts[..])), (&new.graph, &facts), &changed);
    Ok(Comparison { changes, uncompared, warnings, order, unmatched })
}

/// Shows an object that moves between resources as adopted by the new one, instead of deleted and created.
fn mark_adoptions(found: &mut [(&Pair<'_>, Option<Change>)], index: &FactIndex) {
    let mut previous_owners = HashMap::new();
    for (pair, change) in found.iter_mut().filter_map(|(pair, change)| Some((*pair, change.as_mut()?))) {
        let taken_over =
            change.objects.extract_if(.., |it| it.is_taken_over(|fact| index.is_provided(&pair.old_cluster, fact)));
        previous_owners.extend(
            taken_over.map(|taken_over| ((pair.old_cluster.clone(), taken_over.object), change.address.clone())),
        );
    }
    for change in found.iter_mut().filter_map(|(_, change)| change.as_mut()) {
        for object in change.objects.iter_mut().filter(|object| object.action == Action::Create) {
            if let Some(previous_owner) =
                previous_owners.get(&(change.cluster.clone().unwrap_or_default(), object.object.clone()))
            {
                object.action = Action::Adopt;
                object.note = Some(format!("it comes from {previous_owner}, and only a live plan compares its fields"));
            }
        }
    }
}

fn protection(pair: &Pair<'_>, change: Option<&Change>) -> Option<Diagnostic> {
    pair.old.filter(|old| (old.resource().meta.protect || pair.is_protected) && !pair.is_gone && !pair.is_forgotten)?;
    if change.is_some_and(|change| change.is_removal() || change.action == Action::Replace || change.loses_data()) {
        return Some(pair.warning("it is protected, so a live plan will refuse this".into()));
    }
    pair.new.filter(|new| !new.resource().meta.protect).map(|_| pair.warning("this lifts its protection".into()))
}
