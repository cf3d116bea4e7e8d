//! Turns the offline diff of one resource between two revisions of a config into a planned change.

use super::pairing::Pair;
use super::{OfflineDiff, Revisions, sources};
use crate::config::Resource;
use crate::plan::fold_deletions;
use crate::provider::ObjectChange;
use crate::{Action, Change, Diagnostic, Reason};

/// Returns the change, if there is one, and the parts of the diff that were not moved into it.
pub(super) async fn change_of(
    pair: &Pair<'_>,
    revisions: &dyn Revisions,
) -> Result<(Option<Change>, OfflineDiff), Diagnostic> {
    let (old, new, subject) = (pair.old.map(|old| old.resource()), pair.new.map(|new| new.resource()), pair.subject());
    let diff = async |old: Option<&Resource>, new: Option<&Resource>| {
        let [old, new] = [old, new].map(|resource| resource.map(|it| it.to_config(it.preview.clone())));
        revisions.diff(old.as_ref(), new.as_ref()).await.map_err(|failure| subject.explain(failure))
    };
    let continued = pair.old.filter(|_| new.is_none() || !(pair.is_replaced || pair.was_skipped));
    let mut own = match pair.is_gone || pair.is_forgotten {
        true => OfflineDiff::default(),
        false => diff(continued.map(|old| old.resource()), new).await?,
    };
    let redirected = continued.zip(pair.new).and_then(|(old, new)| sources::redirected(old.sources(), new.sources()));
    let was = continued.map(|old| old.resource().address.clone()).filter(|old| *old != subject.address);
    let (action, reason) = match (continued, new) {
        (_, None) if pair.is_gone => (Action::Forget, Reason::Gone),
        (_, None) if pair.is_forgotten => (Action::Forget, Reason::Forget),
        (_, None) if !own.differs => return Ok((None, own)),
        (_, None) => (if own.forget { Action::Forget } else { Action::Delete }, Reason::Dropped),
        _ if pair.is_replaced => (Action::Replace, Reason::Identity),
        (None, _) if own.differs => (Action::Create, Reason::New),
        (Some(_), _) if own.differs || redirected.is_some() => (Action::Update, Reason::Config),
        _ if was.is_some() => (Action::Move, Reason::Moved),
        _ => return Ok((None, own)),
    };
    let live = pair.new.filter(|_| action != Action::Move).and_then(|new| sources::known_only_live(new.sources()));
    let also_moved = (was.is_some() && action != Action::Move).then_some(Reason::Moved);
    let mut change = Change {
        address: subject.address.clone(),
        type_name: subject.spec.name.to_owned(),
        cluster: subject.meta.cluster.clone(),
        action,
        reasons: [reason].into_iter().chain(also_moved).collect(),
        moved_from: was,
        from_cluster: None,
        read_only: false,
        deferred: live.is_some(),
        version: own.version.take(),
        batch: new.and_then(|new| new.meta.batch()),
        notes: std::mem::take(&mut own.notes).into_iter().chain(redirected).chain(live).collect(),
        objects: std::mem::take(&mut own.objects),
        effects: std::mem::take(&mut own.effects),
    };
    match old {
        Some(old) if pair.is_replaced => {
            let (removal, identity) = (diff(Some(old), None).await?, old.description.identity.as_deref());
            let on = old.meta.cluster.as_ref().map(|cluster| format!(" on {cluster}")).unwrap_or_default();
            change
                .notes
                .insert(0, format!("first removes {} {}{on}", old.spec.name, identity.unwrap_or(old.address.as_str())));
            let same_cluster = pair.old_cluster == subject.meta.cluster.as_deref().unwrap_or_default();
            change.from_cluster = old.meta.cluster.clone().filter(|_| !same_cluster);
            fold_deletions(&mut change, &removal.objects, same_cluster, false);
            change.effects.splice(0..0, removal.effects);
            own.warnings.extend(removal.warnings);
            own.uncompared = own.uncompared.or(removal.uncompared);
        }
        Some(_) if pair.was_skipped && new.is_some() => {
            change.objects.extend(diff(old, new).await?.objects.into_iter().filter(ObjectChange::is_destructive));
        }
        _ => {}
    }
    if pair.was_skipped && !subject.implied {
        own.warnings.push("it was skipped at the base, so only a live plan knows whether it is installed".into());
    }
    Ok((Some(change), own))
}
