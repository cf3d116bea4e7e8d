//! Reads the earlier revisions of a Helm release that affect the next install or upgrade.

use std::collections::HashSet;

use egs_engine::Diagnostic;
use egs_state::{Object, Resource, Status};
use serde_json::Value as Json;

use super::context::ReleaseContext;
use crate::helm::Record;
use crate::object::{CrdInfo, Desired, ObjectKey, Packed};

#[derive(Default)]
pub(super) struct ReleaseHistory {
    /// The release record of the revision that an upgrade starts from.
    pub record: Option<Record>,
    /// The objects of the revisions that have failed since then.
    pub failed_objects: Vec<Desired>,
    /// The revisions of a first install that has never succeeded, without their objects.
    pub failed_installs: Vec<Record>,
}

/// The part of the history that the apply needs. It leaves out the objects' bodies, since a plan holds one for each
/// release that changes.
pub(super) struct HistorySummary {
    /// The number of the revision that an upgrade starts from. `values`, `objects` and `hooks` are that revision's.
    pub base: Option<u64>,
    pub values: Json,
    pub objects: Vec<Object>,
    pub hooks: Packed<Vec<Desired>>,
    /// The hooks of the failed attempts at a first install.
    pub failed_hooks: Vec<Desired>,
}

impl ReleaseHistory {
    pub fn summary(self) -> HistorySummary {
        HistorySummary {
            base: self.record.as_ref().map(|record| record.revision),
            values: self.record.as_ref().map(|record| record.values.clone()).unwrap_or_default(),
            objects: self.objects().iter().map(|desired| desired.object.clone()).collect(),
            hooks: Packed::new(&self.hooks().to_vec()),
            failed_hooks: self.failed_installs.into_iter().flat_map(|failed| failed.hooks).collect(),
        }
    }

    pub async fn read(ctx: &ReleaseContext) -> Result<ReleaseHistory, Diagnostic> {
        let (api, Some(latest)) = (ctx.cluster.api()?, &ctx.latest) else { return Ok(ReleaseHistory::default()) };
        let record = match ctx.is_upgrade {
            true => Some(latest.base_record(api, &ctx.release).await?),
            false => None,
        };
        let mut failures = latest.failures(api, &ctx.release, ctx.is_upgrade).await?;
        let failed_objects = failures.iter_mut().flat_map(|failure| std::mem::take(&mut failure.objects)).collect();
        failures.retain(|_| !ctx.is_upgrade);
        Ok(ReleaseHistory { record, failed_objects, failed_installs: failures })
    }

    /// Adds the objects that only egs's state lists. An interrupted apply may have left objects that are no longer
    /// in any revision.
    pub fn add_recorded_objects(&mut self, prior: Option<&Resource>, wanted: &[Desired]) {
        let known: HashSet<ObjectKey> = wanted
            .iter()
            .chain(self.objects())
            .chain(&self.failed_objects)
            .map(|it| ObjectKey::of(&it.object))
            .collect();
        let recorded = prior
            .filter(|prior| prior.status == Status::Incomplete)
            .into_iter()
            .flat_map(|it| &it.provider_data.objects);
        let forgotten = recorded.filter(|object| !known.contains(&ObjectKey::of(object)));
        self.failed_objects.extend(forgotten.map(|object| Desired { object: object.clone(), body: Json::Null }));
    }

    pub fn objects(&self) -> &[Desired] {
        self.record.as_ref().map_or(&[], |record| &record.objects)
    }

    pub fn hooks(&self) -> &[Desired] {
        self.record.as_ref().map_or(&[], |record| &record.hooks)
    }

    pub fn failed_bodies(&self, object: &Object) -> Vec<Json> {
        self.failed_objects.iter().filter(|failed| failed.object == *object).map(|failed| failed.body.clone()).collect()
    }

    /// Returns the objects that only failed revisions have.
    pub fn orphans(&self, wanted: &[Desired]) -> Vec<&Desired> {
        let mut known: HashSet<ObjectKey> =
            wanted.iter().chain(self.objects()).map(|it| ObjectKey::of(&it.object)).collect();
        self.failed_objects.iter().filter(|failed| known.insert(ObjectKey::of(&failed.object))).collect()
    }

    /// Fails if the new CRDs drop an API version that the release's objects use. Helm's dry run reads the previous
    /// manifest, and fails if its API versions are no longer served.
    pub fn check_stays_readable(&self, crds: &[Desired]) -> Result<(), Diagnostic> {
        for definition in crds.iter().filter_map(CrdInfo::of) {
            let is_lost =
                |object: &&Object| definition.defines(object) && definition.apis().all(|api| api != object.api_version);
            if let Some(object) = self.objects().iter().map(|desired| &desired.object).find(is_lost) {
                let error =
                    format!("the CRD would stop serving {}, in which the release has {object}", object.api_version);
                return Err(
                    Diagnostic::error(error).help("first move its objects to the new version, with both served")
                );
            }
        }
        Ok(())
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Desired> {
        self.record.iter_mut().flat_map(Record::all_mut).chain(&mut self.failed_objects)
    }
}
