//! What one revision of a config changes in another, with no cluster, no state and no secrets.

mod order;
mod pairing;
mod sources;

use async_trait::async_trait;
use futures::stream::{self, StreamExt};

use self::pairing::{Pair, Side};
use crate::config::Resource;
use crate::plan::fold_deletions;
use crate::provider::{Draft, Effect, Facts, Failure, ObjectChange};
use crate::{Action, Change, Config, Diagnostic, Provider, Reason};

const AT_ONCE: usize = 8;

/// The files of two revisions.
#[async_trait]
pub trait Revisions: Send + Sync {
    /// One resource in both, or in the one that has it. It runs nothing that the config names, and reaches no cluster.
    /// A failure is that of the new revision.
    async fn contrast(&self, old: Option<&Draft>, new: Option<&Draft>) -> Result<Contrast, Failure>;
}

#[derive(Default)]
pub struct Contrast {
    /// An apply would take a step for it.
    pub differs: bool,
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
    let (old, new) = (old.map(|old| Side::of(old, provider)).transpose()?, Side::of(new, provider)?);
    let mut warnings = old.as_ref().map(|old| surroundings(old.config, new.config)).unwrap_or_default();
    let pairs = pairing::targeted(pairing::pairs(old.as_ref(), &new), targets)?;
    let judgements = Vec::from_iter(pairs.iter().map(|pair| judge(pair, revisions)));
    let (mut found, mut errors) = (Vec::new(), Vec::new());
    let (mut facts, mut old_facts) =
        (new.described_facts(), old.as_ref().map(Side::described_facts).unwrap_or_default());
    for (pair, judged) in pairs.iter().zip(stream::iter(judgements).buffered(AT_ONCE).collect::<Vec<_>>().await) {
        let Ok((change, contrast)) = judged.map_err(|error| errors.push(error)) else { continue };
        warnings.extend(contrast.warnings.into_iter().map(|text| pair.warning(text)));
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
    for (pair, change) in &mut found {
        if let Some(change) = change {
            change.objects.retain(|object| !object.is_spared(|fact| index.is_provided(&pair.old_place, fact)));
        }
        warnings.extend(protection(pair, change.as_ref()));
    }
    let (changed, changes): (Vec<&Pair>, _) = found.into_iter().filter_map(|(pair, it)| Some((pair, it?))).unzip();
    let order = order::order(old.as_ref().map(|old| (&old.graph, &old_facts[..])), (&new.graph, &facts), &changed);
    Ok(Comparison { changes, warnings, order })
}

fn draft(resource: &Resource) -> Draft {
    resource.draft(resource.preview.clone())
}

/// The change, if there is one, and what is left of the contrast.
async fn judge(pair: &Pair<'_>, revisions: &dyn Revisions) -> Result<(Option<Change>, Contrast), Diagnostic> {
    let (old, new) = (pair.old.map(|old| old.resource()), pair.new.map(|new| new.resource()));
    let subject = pair.subject();
    let contrast = async |old: Option<&Resource>, new: Option<&Resource>| {
        let found = revisions.contrast(old.map(draft).as_ref(), new.map(draft).as_ref()).await;
        found.map_err(|failure| subject.explain(failure))
    };
    let mut own = match () {
        () if pair.is_gone => Contrast { differs: true, forget: true, ..Contrast::default() },
        () => contrast(old.filter(|_| !pair.is_replaced), new).await?,
    };
    let redirected = pair.old.zip(pair.new).map(|(old, new)| sources::redirected(old.sources(), new.sources()));
    let redirected = redirected.flatten().filter(|_| !pair.is_replaced);
    let was = old.filter(|old| old.address != subject.address && !pair.is_replaced).map(|old| old.address.clone());
    let (action, reason) = match (old, new) {
        (_, None) if pair.is_gone => (Action::Forget, Reason::Gone),
        (_, None) if !own.differs => return Ok((None, own)),
        (_, None) => (if own.forget { Action::Forget } else { Action::Delete }, Reason::Dropped),
        _ if pair.is_replaced => (Action::Replace, Reason::Identity),
        (None, _) if own.differs => (Action::Create, Reason::New),
        (Some(_), _) if own.differs || redirected.is_some() => (Action::Update, Reason::Config),
        _ if was.is_some() => (Action::Move, Reason::Moved),
        _ => return Ok((None, own)),
    };
    let live = pair.new.filter(|_| action != Action::Move).and_then(|new| sources::known_only_live(new.sources()));
    let mut change = Change {
        address: subject.address.clone(),
        type_name: subject.spec.name.to_owned(),
        cluster: subject.meta.cluster.clone(),
        action,
        reasons: [reason]
            .into_iter()
            .chain((was.is_some() && action != Action::Move).then_some(Reason::Moved))
            .collect(),
        moved_from: was,
        deferred: live.is_some(),
        notes: std::mem::take(&mut own.notes).into_iter().chain(redirected).chain(live).collect(),
        objects: std::mem::take(&mut own.objects),
        effects: std::mem::take(&mut own.effects),
    };
    if pair.was_skipped {
        change.notes.push("it was skipped before, so what is installed is known only live".into());
    }
    if let Some(old) = old.filter(|_| pair.is_replaced) {
        let (removal, identity) = (contrast(Some(old), None).await?, old.description.identity.as_deref());
        let on = old.meta.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
        change
            .notes
            .insert(0, format!("first removes {} {}{on}", old.spec.name, identity.unwrap_or(old.address.as_str())));
        let same_cluster = pair.old_place == subject.meta.cluster.as_deref().unwrap_or_default();
        fold_deletions(&mut change, &removal.objects, same_cluster, false);
        own.warnings.extend(removal.warnings);
    }
    Ok((Some(change), own))
}

fn protection(pair: &Pair<'_>, change: Option<&Change>) -> Option<Diagnostic> {
    pair.old.filter(|old| old.resource().meta.protect && !pair.is_gone)?;
    if change.is_some_and(|change| change.is_removal() || change.action == Action::Replace || change.loses_data()) {
        return Some(pair.warning("it is protected, so a live plan will refuse this".into()));
    }
    pair.new.filter(|new| !new.resource().meta.protect).map(|_| pair.warning("this lifts its protection".into()))
}

/// What has changed around the resources, and that only a live run can judge.
fn surroundings(old: &Config, new: &Config) -> Vec<Diagnostic> {
    let mut warnings = Vec::new();
    if old.name() != new.name() {
        let warning =
            format!("the stack's name changes from {} to {}, which makes it another stack", old.name(), new.name());
        warnings.push(Diagnostic::warning(warning).help("it will not know what the old one has installed"));
    }
    if old.storage().to_string() != new.storage().to_string() {
        let warning = format!("the state moves from {} to {}", old.storage(), new.storage());
        warnings.push(Diagnostic::warning(warning).help("run `egs state migrate` before the next plan"));
    }
    for (cluster, was) in new.clusters().filter_map(|cluster| Some((cluster, old.clusters.get(&cluster.name)?))) {
        if (&cluster.context, &cluster.kubeconfig) != (&was.context, &was.kubeconfig) {
            let warning =
                format!("the cluster {} is reached in another way, and is taken to be the same", cluster.name);
            warnings.push(cluster.span.iter().fold(Diagnostic::warning(warning), Diagnostic::at));
        }
    }
    warnings
}
