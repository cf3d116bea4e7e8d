//! Runs the planned writes of one resource, in the order of kinds that Helm installs in.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use egs_engine::provider::{ObjectChange, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::Value as Json;

use super::prune::Pruner;
use super::target::{Origin, Presence};
use super::write::PlannedWrite;
use super::{adoption, expansion};
use crate::cluster::{Api, CALLS_AT_ONCE, Verb, Waiter, Write, get_metadata};
use crate::helm::install_position;
use crate::object::{self, CrdInfo, each};
use crate::os::words::join_limited;

/// How long to wait after writing a webhook configuration or a CRD's new schema. The API server learns of these through
/// a watch, and ignores them until then.
const PROPAGATION: Duration = Duration::from_millis(500);

/// The objects that one step of an apply writes.
#[derive(Default)]
pub(crate) struct WriteSet {
    pub(super) writes: Vec<PlannedWrite>,
    /// The pruner that planned the step's deletions, and that runs them.
    pub pruner: Arc<Pruner>,
}

impl WriteSet {
    /// Removes and returns the writes of the objects that come from `origin`.
    pub fn split_off(&mut self, origin: Origin) -> WriteSet {
        self.extract(|planned| planned.target.origin() == origin)
    }

    /// Removes and returns the writes of the CRDs that define any of `objects`.
    pub fn split_off_crds_of(&mut self, objects: &[Object]) -> WriteSet {
        self.extract(|planned| planned.definition.iter().any(|crd| objects.iter().any(|object| crd.defines(object))))
    }

    fn extract(&mut self, is_wanted: impl Fn(&PlannedWrite) -> bool) -> WriteSet {
        WriteSet { writes: self.writes.extract_if(.., |it| is_wanted(it)).collect(), pruner: self.pruner.clone() }
    }

    pub fn only_changes(mut self) -> WriteSet {
        self.writes.retain(|planned| planned.action.is_some());
        self
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.writes.iter().map(PlannedWrite::object)
    }

    /// Returns the objects that did not exist when they were planned.
    pub fn absent_objects(&self) -> impl Iterator<Item = &Object> {
        self.writes.iter().filter(|planned| planned.target.presence() == Presence::Absent).map(PlannedWrite::object)
    }

    /// Returns the kinds that the set's CRDs define.
    pub fn definitions(&self) -> impl Iterator<Item = &CrdInfo> {
        self.writes.iter().filter_map(|planned| planned.definition.as_ref())
    }

    /// Fails if a write would overwrite an edit that was made after the plan, and so was never shown.
    pub async fn check_no_edits_since_plan(&self, api: &Api) -> Result<(), Diagnostic> {
        let seen = Vec::from_iter(self.writes.iter().filter(|planned| planned.version.is_some()));
        for (planned, live) in seen.iter().zip(compare_with_plan(api, &seen).await?) {
            let what = match live {
                LiveState::Unchanged(_) => continue,
                LiveState::Gone
                    if planned.action == Some(Action::Replace) || object::expires(&planned.target.unpack().desired) =>
                {
                    continue;
                }
                LiveState::Gone => "was deleted".to_owned(),
                LiveState::Edited(paths) => format!("was edited, in {},", join_limited(paths, 3)),
            };
            let error = Diagnostic::error(format!("{} {what} since the plan", planned.object()));
            return Err(error.help("it was not touched; plan and apply again"));
        }
        Ok(())
    }

    /// Returns the Services that the step deletes and that hold a node port which one of the written Services needs.
    async fn services_holding_node_ports(&self, api: &Api, step: &Step<'_>) -> Result<Vec<Object>, Diagnostic> {
        let is_service = |object: &Object| object.api_version == "v1" && object.kind == "Service";
        let services = self.writes.iter().filter(|planned| is_service(planned.object()));
        let bodies = Vec::from_iter(
            services.map(|it| it.target.unpack().desired.body).filter(|it| node_ports(it).next().is_some()),
        );
        let deletions = step.objects.iter().filter(|change| change.action == Action::Delete && !change.indirect);
        let mut found = Vec::new();
        for object in deletions.map(|change| &change.object).filter(|it| is_service(it) && !bodies.is_empty()) {
            let Some(live) = api.get(object).await.map_err(|error| error.on("read", object))? else { continue };
            // A Service that has moved to another release in this run is no longer deleted.
            let own = bodies.iter().filter(|body| object::release_of(body) == object::release_of(&live));
            if own.flat_map(node_ports).any(|port| node_ports(&live).any(|held| held == port)) {
                found.push(object.clone());
            }
        }
        Ok(found)
    }

    /// Prepares for the writes: takes objects over from other owners, resizes PVCs, and deletes the objects that are
    /// replaced or hold a needed node port.
    async fn prepare(&self, api: &Api, step: &Step<'_>, waiter: &Waiter<'_>) -> Result<(), Diagnostic> {
        let is_replaced = |change: &ObjectChange| {
            change.action == Action::Replace && self.writes.iter().any(|planned| *planned.object() == change.object)
        };
        let port_holders = self.services_holding_node_ports(api, step).await?;
        let goes_first = |change: &ObjectChange| is_replaced(change) || port_holders.contains(&change.object);
        let replaced = self.pruner.recheck(api, step.objects, goes_first, waiter).await?;
        for planned in &self.writes {
            let object = planned.object();
            if planned.target.presence() == Presence::Taken {
                let body = planned.target.unpack().desired.body;
                let take_over = || adoption::take_over(api, object, &body);
                waiter.retry("take over", object, take_over).await?;
            }
            for (claim, size) in &planned.claims {
                let write = expansion::resize_patch(size);
                waiter.retry("grow", claim, || api.write(claim, &write)).await?;
            }
            if planned.was_deleted && api.metadata(object).await?.is_some_and(|live| object::is_terminating(&live)) {
                api.wait_until_gone(object, waiter).await?;
            }
        }
        self.pruner.prune(api, replaced, waiter).await
    }

    /// Returns the replaced objects that [`WriteSet::restore`] can recreate.
    pub fn restorable(&self) -> Vec<&Object> {
        self.writes.iter().filter(|planned| planned.replaced_body.is_some()).map(PlannedWrite::object).collect()
    }

    /// After a failure, recreates from their old bodies the objects that were deleted and not yet replaced. Returns
    /// those objects.
    pub async fn restore(&self, api: &Api) -> Vec<&Object> {
        let mut restored = Vec::new();
        for (planned, replaced_body) in
            self.writes.iter().filter_map(|planned| Some((planned, planned.replaced_body.clone()?)))
        {
            let write =
                Write { verb: Verb::Create, manager: planned.target.manager(), body: replaced_body, is_strict: false };
            restored.extend(api.write(planned.object(), &write).await.is_ok().then(|| planned.object()));
        }
        restored
    }

    /// Checks for edits since the plan, and then writes all objects. Returns each object's metadata after its write.
    pub async fn apply(
        &self,
        api: &Api,
        step: &Step<'_>,
        waiter: &Waiter<'_>,
    ) -> Result<HashMap<Object, Json>, Diagnostic> {
        self.check_no_edits_since_plan(api).await?;
        self.write_all(api, step, waiter).await
    }

    /// Like [`WriteSet::apply`] without the check for edits, for a release whose hooks have run since that check.
    /// Objects that the hooks edited or deleted are written again, as Helm would do.
    pub async fn write_all(
        &self,
        api: &Api,
        step: &Step<'_>,
        waiter: &Waiter<'_>,
    ) -> Result<HashMap<Object, Json>, Diagnostic> {
        self.prepare(api, step, waiter).await?;
        let idle = Vec::from_iter(self.writes.iter().filter(|planned| planned.is_idle));
        let mut unchanged = HashMap::new();
        for (planned, now) in idle.iter().zip(compare_with_plan(api, &idle).await?) {
            if let LiveState::Unchanged(live) = now {
                unchanged.insert(planned.object(), live);
            }
        }
        let write = async |planned: &PlannedWrite| match unchanged.get(planned.object()) {
            Some(live) => waiter.retry("write", planned.object(), || planned.migrated(api, live.clone())).await,
            None => planned.write(api, waiter).await,
        };

        let mut order = Vec::from_iter(&self.writes);
        order.sort_by_key(|planned| install_position(planned.object()));
        // Custom resources are written one at a time, since a webhook may require that an earlier one exists.
        let are_alike = |a: &&PlannedWrite, b: &&PlannedWrite| {
            let (a, b) = (a.object(), b.object());
            object::is_built_in(&a.api_version) && (&a.api_version, &a.kind) == (&b.api_version, &b.kind)
        };
        let (mut written, mut changed_groups) = (HashMap::new(), HashSet::new());
        for together in order.chunk_by(are_alike) {
            let Object { api_version, kind, .. } = together[0].object();
            if changed_groups.contains(object::group(api_version)) {
                tokio::time::sleep(PROPAGATION).await;
                changed_groups.clear();
            }
            let writes = Vec::from_iter(together.iter().map(|planned| write(planned)));
            let live_objects: Vec<Json> = stream::iter(writes).buffered(CALLS_AT_ONCE).try_collect().await?;
            written.extend(together.iter().map(|planned| planned.object().clone()).zip(live_objects));
            changed_groups.extend(together.iter().flat_map(|it| &it.affected_groups).map(String::as_str));
            if (api_version.as_str(), kind.as_str()) == ("v1", "Service") {
                step.progress.mark_written();
            }
        }
        Ok(written)
    }
}

fn node_ports(service: &Json) -> impl Iterator<Item = u64> {
    let ports = each(&service["spec"]["ports"]).map(|port| &port["nodePort"]);
    ports.chain([&service["spec"]["healthCheckNodePort"]]).filter_map(Json::as_u64).filter(|port| *port != 0)
}

/// The state of a live object, compared with what the plan saw.
enum LiveState {
    /// Nothing that the write would touch has changed. The value holds at least the object's metadata.
    Unchanged(Json),
    /// The fields at these paths were edited.
    Edited(Vec<String>),
    Gone,
}

async fn compare_with_plan(api: &Api, writes: &[&PlannedWrite]) -> Result<Vec<LiveState>, Diagnostic> {
    let objects = Vec::from_iter(writes.iter().map(|planned| planned.object().clone()));
    let mut found = Vec::new();
    for (planned, metadata) in writes.iter().zip(get_metadata(api, &objects).await?) {
        let object = planned.object();
        found.push(match metadata {
            Some(live) if live["metadata"].get("resourceVersion") == planned.version.as_ref() => {
                LiveState::Unchanged(live)
            }
            None => LiveState::Gone,
            Some(_) => match api.get(object).await.map_err(|error| error.on("read", object))? {
                None => LiveState::Gone,
                Some(live) => match planned.edited_paths(&live) {
                    paths if paths.is_empty() => LiveState::Unchanged(live),
                    paths => LiveState::Edited(paths),
                },
            },
        });
    }
    Ok(found)
}
