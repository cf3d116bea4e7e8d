//! Plans the removal of a resource that owns a set of objects, such as a `manifest`.

use egs_engine::Action;
use egs_engine::provider::{Failure, ObjectChange, Removal, RemovalRequest};
use egs_state::{Object, Resource, Status};

use super::{Details, deletion_of, read_all, recorded};
use crate::object::{self, Fact, ObjectKey, change};
use crate::os::words::listed;
use crate::resource::ClusterContext;
use crate::resource::chart::kept_note;
use crate::resource::{details, forget, removal};
use crate::sync::prune::{self, IndirectObjects, Inventory};

/// Returns what the resource's state record says about objects that belong to it indirectly, such as an operator's
/// namespaces.
pub fn indirect_objects(record: &Resource) -> IndirectObjects {
    let Details { written, removal_settings, pvc_prefixes, .. } = details(Some(record)).unwrap_or_default();
    let uids = written.into_iter().filter_map(|(fact, written)| Some((fact, written.uid?))).collect();
    IndirectObjects {
        uids,
        operated: removal_settings.operated,
        remote_finalizers: removal_settings.remote_finalizers,
        pvc_prefixes,
        ..IndirectObjects::default()
    }
}

pub async fn plan_removal(cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
    let (api, record) = (cluster.api()?, request.record);
    if request.options.keep_data && prune::is_kept_with_data(record, request.removed, cluster.run.extensions) {
        return Ok(forget("its objects stay, for their data"));
    }
    let (objects, details) = recorded(api, Some(record)).await?;
    let (kept, owned): (Vec<_>, Vec<_>) =
        details.owned(cluster, &objects).await?.into_iter().partition(|it| object::is_kept(&it.body));
    let is_left = |object: &&Object| details.written.get(&ObjectKey::of(object)).is_some_and(|written| written.stays);
    let left =
        listed("stays, since egs did not create it", objects.iter().filter(is_left).map(Object::to_string).collect());
    // An interrupted removal may have deleted the objects, but not yet their namespaces and PVCs.
    let was_begun =
        record.status == Status::Incomplete && details.written.values().any(|written| written.uid.is_some());
    let mut inventory = Inventory { own: owned.iter().map(deletion_of).collect(), ..Inventory::default() };
    if was_begun || !owned.is_empty() {
        let operated: Vec<Object> =
            details.removal_settings.operated.iter().map(|name| object::core("Namespace", None, name)).collect();
        let unless_provided = objects.first().map(Fact::handover).map(Fact::id);
        let existing = operated.iter().zip(read_all(api, &operated).await?).filter(|(_, live)| live.is_some());
        let deletion =
            |(it, _)| ObjectChange { unless_provided: unless_provided.clone(), ..change(Action::Delete, it) };
        (inventory.operated, inventory.remove_first) =
            (existing.map(deletion).collect(), details.removal_settings.first);
        inventory.pvc_prefixes = details.pvc_prefixes;
        // If any object is kept, the operator does not delete its namespaces.
        inventory.operated.retain(|_| kept.is_empty());
    }
    let has_uninstaller =
        cluster.run.extensions.uninstaller_behind(&details.removal_settings.remote_finalizers).is_some()
            && !request.is_operator_gone;
    if request.is_operator_gone {
        inventory.orphaned_finalizers = details.removal_settings.remote_finalizers;
    }
    let finalizer_note =
        listed("its cluster is gone, so egs removes these finalizers", inventory.orphaned_finalizers.clone());
    let mut removal_plan = prune::plan(api, request, inventory, cluster.run.extensions).await?;
    removal_plan.notes.extend(
        left.into_iter().chain(kept_note(&kept)).chain(finalizer_note.filter(|_| !removal_plan.objects.is_empty())),
    );
    if owned.is_empty() && removal_plan.objects.is_empty() && removal_plan.notes.is_empty() {
        return Ok(forget("none of the objects that it wrote is left"));
    }
    Ok(Removal {
        uninstalls_dependents: has_uninstaller && !removal_plan.objects.is_empty(),
        ..removal(removal_plan, record)
    })
}
