//! Plans the uninstall of a Helm release, or the deletion of what remains of one.

use std::collections::HashSet;
use std::sync::Arc;

use egs_engine::provider::{Failure, ObjectChange, Removal, RemovalReason, RemovalRequest};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::summary::{self, hook_effects};
use super::tracked::Tracked;
use super::uninstall::Uninstall;
use super::{Details, RevisionId, crds, members, recovery};
use crate::cluster::{Api, get_metadata_with_terminating, rescope};
use crate::helm::{self, Hook, LatestRevision, Release, Status, Verb};
use crate::object::{self, Desired, Fact, ObjectKey, Owner};
use crate::os::words::listed;
use crate::resource::ClusterContext;
use crate::resource::{details, forget, indirect_objects, surviving_facts};
use crate::sync::prune::{self, DeletePhase, Inventory, RemovalPlan};

pub(super) async fn plan(cluster: &ClusterContext, request: &RemovalRequest<'_>) -> Result<Removal, Failure> {
    let (api, record) = (cluster.api()?, request.record);
    let Details { release: name, namespace, seen, tracked, keeps_crds, runtime_secrets, .. } = details(Some(record))?;
    let (release, mut tracked) = (Release { name, namespace }, tracked.unwrap_or_default());
    let latest = LatestRevision::read(api, &release).await?;
    let (mut stored, mut hooks, mut values) = (Vec::new(), Vec::new(), Json::Null);
    if let Some(latest) = &latest {
        if !latest.stack.as_ref().map_or(seen == Some(RevisionId::from(latest)), |stack| *stack == cluster.stack) {
            return Ok(forget(format!("the release {release} stays: someone else has installed it since")));
        }
        // A release that is already being uninstalled is accepted: an operator may be uninstalling its own release, or
        // may have crashed while doing so.
        if !latest.is_uninstalling() {
            recovery::check_is_idle(latest, &release)?;
        }
        let newest = latest.record(api, &release).await?;
        (stored, hooks, values) = (newest.objects, newest.hooks, newest.values);
        rescope(api, &[], stored.iter_mut().chain(&mut hooks).map(|desired| &mut desired.object).collect()).await?;
        tracked.record_leftovers(&stored, &hooks);
    }

    let has_definitions = !tracked.crds.is_empty() || stored.iter().any(|it| object::is_crd(&it.object));
    let uninstaller = cluster.run.extensions.uninstaller_of(&release, &request.triggers_of(record));
    // The operator that uninstalls this release also deletes some of its CRDs, so the plan must not say that those
    // stay.
    let stay = keeps_crds || request.reason != RemovalReason::Destroyed;
    tracked
        .crds
        .retain(|crd| !(stay && uninstaller.is_some() && cluster.run.extensions.uninstaller_deletes_crd(&crd.object)));
    let mut scan = RemovalScan { api, request, release: &release, inventory: Inventory::default(), notes: Vec::new() };
    scan.members(latest.as_ref(), &stored).await?;
    scan.hooks(&tracked).await?;
    scan.runtime_secrets(&runtime_secrets).await?;
    scan.crds(&tracked, keeps_crds).await?;
    let RemovalScan { inventory, notes: found, .. } = scan;
    hooks.retain(|hook| Hook::of(hook).is_for(Verb::Delete));
    let inventory =
        Inventory { pvc_prefixes: tracked.pvc_prefixes, has_delete_hooks: !hooks.is_empty(), uninstaller, ..inventory };
    let RemovalPlan { objects, mut notes, teardown } =
        prune::plan(api, request, inventory, cluster.run.extensions).await?;
    notes.splice(0..0, found);
    if latest.is_none() {
        let never_installed = "its install left no release, so no delete hook runs to undo what other hooks have done";
        let may_have_run_hooks = seen.is_none() && !tracked.hook_leftovers.is_empty();
        notes.insert(0, if may_have_run_hooks { never_installed } else { "its release is gone already" }.into());
    }

    // An operator's delete hooks remove its custom resources, so `--keep-data` skips them.
    let skips_hooks = request.options.skip_delete_hooks || (request.options.keep_data && has_definitions);
    if skips_hooks {
        notes.extend(listed("hooks that do not run", hooks.drain(..).map(|hook| hook.object.to_string()).collect()));
    }
    let (effects, remaining_facts, forget) =
        (hook_effects(&hooks, Verb::Delete), surviving_facts(record, &objects), latest.is_none() && objects.is_empty());
    let stored = stored.into_iter().map(|desired| desired.object).collect();
    let uninstall = Uninstall {
        cluster: cluster.clone(),
        release,
        latest,
        stored,
        values,
        hooks: (!skips_hooks).then_some(hooks),
        teardown,
    };
    Ok(Removal {
        forget,
        uninstalls_dependents: false,
        remaining_facts,
        notes,
        objects,
        operation: Arc::new(uninstall),
        effects,
    })
}

/// Collects the live objects that the uninstall deletes, and notes on the objects that stay.
struct RemovalScan<'a> {
    api: &'a Api,
    request: &'a RemovalRequest<'a>,
    release: &'a Release,
    inventory: Inventory,
    notes: Vec<String>,
}

impl RemovalScan<'_> {
    /// Returns the objects that still exist, without duplicates, each with its live metadata.
    async fn existing(&self, mut all: Vec<Desired>) -> Result<Vec<(Desired, Json)>, Diagnostic> {
        rescope(self.api, &[], all.iter_mut().map(|desired| &mut desired.object).collect()).await?;
        let mut seen = HashSet::new();
        all.retain(|desired| seen.insert(ObjectKey::of(&desired.object)));
        let objects: Vec<Object> = all.iter().map(|desired| desired.object.clone()).collect();
        let live_objects = get_metadata_with_terminating(self.api, &objects).await?;
        Ok(all.into_iter().zip(live_objects).filter_map(|(desired, live)| Some((desired, live?))).collect())
    }

    /// Collects the release's own objects. After a failure, objects from revisions other than the latest may exist too.
    async fn members(&mut self, latest: Option<&LatestRevision>, stored: &[Desired]) -> Result<(), Diagnostic> {
        let (mut all, is_deployed) = (stored.to_vec(), latest.is_some_and(|latest| latest.status == Status::Deployed));
        if let Some(latest) = latest.filter(|_| !is_deployed) {
            all.extend(latest.base_record(self.api, self.release).await?.objects);
            all.extend(
                latest.failures(self.api, self.release, true).await?.into_iter().flat_map(|failure| failure.objects),
            );
        }
        all.extend(self.request.record.provider_data.objects.iter().map(name_only));
        let mut found = self.existing(all).await?;
        let is_listed = |desired: &Desired| is_deployed && !desired.body.is_null();
        found.retain(|(desired, live)| {
            (is_listed(desired) || object::release_of(live).is_some()) && !members::is_taken_over(live, self.release)
        });
        let (preexisting_namespaces, found): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|(_, live)| members::is_preexisting(live));
        self.notes.extend(listed(
            "stays, since egs did not create it",
            preexisting_namespaces.iter().map(|(it, _)| it.object.to_string()).collect(),
        ));
        let (kept, deleted): (Vec<_>, Vec<_>) = found.iter().partition(|(it, live)| members::is_kept(it, live));
        self.notes.extend(summary::kept_note(kept.into_iter().map(|(desired, _)| desired)));
        self.inventory.own.extend(deleted.into_iter().map(|(desired, _)| deletion(desired, self.request)));
        Ok(())
    }

    async fn hooks(&mut self, tracked: &Tracked) -> Result<(), Diagnostic> {
        let shared: HashSet<ObjectKey> = self
            .request
            .remaining
            .iter()
            .flat_map(|it| indirect_objects(it).hooks)
            .map(|it| ObjectKey::of(&it))
            .collect();
        for (hook, live) in
            self.existing(tracked.hook_leftovers.iter().chain(&tracked.hooks).map(name_only).collect()).await?
        {
            let rank = DeletePhase::of(&hook.object);
            let stays = shared.contains(&ObjectKey::of(&hook.object))
                || (object::holds_data(&hook.object) && self.request.reason != RemovalReason::Destroyed);
            if helm::is_hook(&live) && !object::is_kept(&live) && !stays {
                self.inventory.shared.extend((rank == DeletePhase::Crd).then(|| hook.object.clone()));
                self.inventory
                    .own
                    .push(ObjectChange { note: Some("left by a hook".into()), ..deletion(&hook, self.request) });
            }
        }
        Ok(())
    }

    /// Collects the Secrets that were created at run time. Such a Secret may hold the key to a volume, so the Secrets
    /// stay whenever the volumes do.
    async fn runtime_secrets(&mut self, secrets: &[Object]) -> Result<(), Diagnostic> {
        self.inventory.own.retain(|change| !secrets.contains(&change.object));
        let found = self.existing(secrets.iter().map(name_only).collect()).await?;
        let found = found.iter().filter(|(_, live)| !object::is_kept(live)).map(|(secret, _)| secret);
        if self.request.reason == RemovalReason::Destroyed && !self.request.options.keep_data {
            let note = || Some("made at run time".into());
            self.inventory
                .own
                .extend(found.map(|secret| ObjectChange { note: note(), ..deletion(secret, self.request) }));
        } else {
            self.notes.extend(listed(
                "Secrets that last as long as their namespace",
                found.map(|it| it.object.to_string()).collect(),
            ));
        }
        Ok(())
    }

    /// Collects the CRDs from `crds/`. Only a destroy deletes them. As with Helm, they stay when the release is just
    /// removed from the config.
    async fn crds(&mut self, tracked: &Tracked, are_kept: bool) -> Result<(), Diagnostic> {
        if are_kept || self.request.reason != RemovalReason::Destroyed {
            let count = tracked.crds.len();
            self.notes
                .extend((count > 0).then(|| format!("the CRDs of its crds/ folders stay, as with Helm: {count}")));
            return Ok(());
        }
        let is_own = |object: &Object| tracked.crds.iter().any(|crd| crd.is_own && crd.object == *object);
        let (mut left, mut unknown) = (Vec::new(), Vec::new());
        for (Desired { object, .. }, live) in
            self.existing(tracked.crds.iter().map(|crd| name_only(&crd.object)).collect()).await?
        {
            if !is_own(&object)
                || object::is_kept(&live)
                || crds::other_owner(self.api, &live, self.release)
                    .await?
                    .is_some_and(|owner| owner != Owner::HelmInstall)
            {
                left.push(object.name);
            } else if crds::is_from_helm(&live) && !self.request.options.sweep {
                unknown.push(object.name);
            } else {
                let unless_provided = Some(Fact::object(&object).id());
                self.inventory.own.push(ObjectChange { unless_provided, ..object::change(Action::Delete, &object) });
                self.inventory.shared.push(object);
            }
        }
        self.notes.extend(listed("CRDs that stay, since they are kept or have another owner", left));
        self.notes
            .extend(listed("CRDs that Helm may have made for another release stay, unless you pass --sweep", unknown));
        Ok(())
    }
}

/// Wraps an object of which only the name is recorded.
fn name_only(object: &Object) -> Desired {
    Desired { object: object.clone(), body: Json::Null }
}

/// Returns the deletion of one object. Another release may take the object over instead, unless this resource is being
/// replaced, since a replacement starts from scratch.
fn deletion(desired: &Desired, request: &RemovalRequest<'_>) -> ObjectChange {
    match request.reason {
        RemovalReason::Destroyed | RemovalReason::Dropped => summary::deletion_unless_taken_over(desired),
        RemovalReason::Replaced | RemovalReason::Recreated => object::deletion(desired),
    }
}
