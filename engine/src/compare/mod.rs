//! What one revision of a config changes in another, with no cluster, no state and no secrets.

mod hidden_inputs;
mod judge;
mod order;
mod pairing;
mod sources;
mod surroundings;

use std::collections::HashMap;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};

use self::judge::judge;
use self::pairing::{Pair, Side};
use crate::graph::FactIndex;
use crate::provider::{Effect, Facts, Failure, ObjectChange, ResourceConfig};
use crate::{Action, Change, Config, Diagnostic, Provider, SecretSource, Uncompared, UncomparedReason};

const AT_ONCE: usize = 8;

/// The files of two revisions.
#[async_trait]
pub trait Revisions: Send + Sync {
    /// One resource in both, or in the one that has it. It runs nothing that the config names, and reaches no cluster.
    /// A failure is that of the new revision.
    async fn contrast(
        &self,
        old: Option<&ResourceConfig>,
        new: Option<&ResourceConfig>,
    ) -> Result<OfflineDiff, Failure>;

    /// Whether a file that the secret comes from differs between the two. It runs no command.
    fn secret_differs(&self, source: &SecretSource) -> bool;
}

#[derive(Default)]
pub struct OfflineDiff {
    /// An apply would take a step for it.
    pub differs: bool,
    /// Why it may differ in more than is shown.
    pub uncompared: Option<UncomparedReason>,
    /// Its removal leaves all that it made.
    pub forget: bool,
    pub notes: Vec<String>,
    pub objects: Vec<ObjectChange>,
    pub effects: Vec<Effect>,
    pub warnings: Vec<String>,
    /// Of the last revision that has it, if they are better known than by its description.
    pub facts: Option<Facts>,
}

#[non_exhaustive]
pub struct Comparison {
    pub changes: Vec<Change>,
    pub uncompared: Vec<Uncompared>,
    pub warnings: Vec<Diagnostic>,
    /// Pairs of positions in the changes: the second waits for the first.
    pub order: Vec<(usize, usize)>,
}

/// It takes `old` to have been applied, and nothing to have drifted. `targets` are as in a plan.
pub async fn compare(
    old: Option<&Config>,
    new: &Config,
    provider: &dyn Provider,
    revisions: &dyn Revisions,
    targets: &[String],
) -> Result<Comparison, Vec<Diagnostic>> {
    let mut warnings = old.map(|old| surroundings::warnings(old, new)).unwrap_or_default();
    let old = old.filter(|old| old.name() == new.name());
    let (old, new) = (old.map(|old| Side::of(old, provider)).transpose()?, Side::of(new, provider)?);
    let pairs = pairing::targeted(pairing::pairs(old.as_ref(), &new), targets)?;
    let judgements = Vec::from_iter(pairs.iter().map(|pair| judge(pair, revisions)));
    let (mut found, mut uncompared, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let hidden = hidden_inputs::find(new.config, revisions);
    let (mut facts, mut old_facts) =
        (new.described_facts(), old.as_ref().map(Side::described_facts).unwrap_or_default());
    for (pair, judged) in pairs.iter().zip(stream::iter(judgements).buffered(AT_ONCE).collect::<Vec<_>>().await) {
        let Ok((change, contrast)) = judged.map_err(|error| errors.push(error)) else { continue };
        warnings.extend(contrast.warnings.into_iter().map(|text| pair.warning(text)));
        let address = &pair.subject().address;
        let hidden = hidden.get(address).filter(|_| pair.old.is_some() && pair.new.is_some());
        let reason = hidden.copied().or(contrast.uncompared);
        uncompared.extend(reason.map(|reason| Uncompared { address: address.clone(), reason }));
        match (pair.old, pair.new, contrast.facts) {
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
    hand_over(&mut found, &index);
    warnings.extend(found.iter().filter_map(|(pair, change)| protection(pair, change.as_ref())));
    let (changed, changes): (Vec<&Pair>, _) = found.into_iter().filter_map(|(pair, it)| Some((pair, it?))).unzip();
    let order = order::order(old.as_ref().map(|old| (&old.graph, &old_facts[..])), (&new.graph, &facts), &changed);
    Ok(Comparison { changes, uncompared, warnings, order })
}

/// An object that another resource takes on is adopted by that one, and not deleted.
fn hand_over(found: &mut [(&Pair<'_>, Option<Change>)], index: &FactIndex) {
    let mut givers = HashMap::new();
    for (pair, change) in found.iter_mut().filter_map(|(pair, change)| Some((*pair, change.as_mut()?))) {
        let spared = change.objects.extract_if(.., |it| it.is_spared(|fact| index.is_provided(&pair.old_place, fact)));
        givers.extend(spared.map(|spared| ((pair.old_place.clone(), spared.object), change.address.clone())));
    }
    for change in found.iter_mut().filter_map(|(_, change)| change.as_mut()) {
        for object in change.objects.iter_mut().filter(|object| object.action == Action::Create) {
            if let Some(giver) = givers.get(&(change.cluster.clone().unwrap_or_default(), object.object.clone())) {
                object.action = Action::Adopt;
                object.note = Some(format!("it comes from {giver}, and only a live plan compares its fields"));
            }
        }
    }
}

fn protection(pair: &Pair<'_>, change: Option<&Change>) -> Option<Diagnostic> {
    pair.old.filter(|old| (old.resource().meta.protect || pair.is_protected) && !pair.is_gone)?;
    if change.is_some_and(|change| change.is_removal() || change.action == Action::Replace || change.loses_data()) {
        return Some(pair.warning("it is protected, so a live plan will refuse this".into()));
    }
    pair.new.filter(|new| !new.resource().meta.protect).map(|_| pair.warning("this lifts its protection".into()))
}
