//! Protects the volumes that depend on objects whose deletion no plan lists: Helm hooks, and the objects that a
//! rollback removes.

use egs_engine::Diagnostic;
use egs_state::Object;

use super::cascade::cascade;
use super::listing::scan_around;
use super::volumes;
use crate::cluster::{Api, Waiter};
use crate::object::{self, Metadata};

/// Returns the hooks whose deletion, before they run again, would also delete data.
pub(crate) async fn hooks_with_data(api: &Api, hooks: Vec<&Object>) -> Result<Vec<Object>, Diagnostic> {
    if !volumes::may_own_volumes(api, &hooks).await? {
        return Ok(Vec::new());
    }
    let scan = scan_around(api, hooks.iter().copied()).await?;
    let has_data = |hook: &&Metadata| {
        cascade(&scan, &[*hook], |_| false).dependents.iter().any(|it| object::holds_data(&it.metadata.object))
    };
    let live_objects = scan.objects.iter().filter(|live| hooks.contains(&&live.object));
    Ok(live_objects.filter(has_data).map(|live| live.object.clone()).collect())
}

/// Detaches the data that would be garbage-collected with `objects`. A rollback or a retry calls this, since it deletes
/// objects without a plan.
pub(crate) async fn keep_data_of(api: &Api, objects: Vec<&Object>, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
    if !volumes::may_own_volumes(api, &objects).await? {
        return Ok(());
    }
    let scan = scan_around(api, objects.iter().copied()).await?;
    let roots = Vec::from_iter(scan.objects.iter().filter(|live| objects.contains(&&live.object)));
    volumes::orphan(api, &scan, &cascade(&scan, &roots, |live| object::holds_data(&live.object)), waiter).await
}
