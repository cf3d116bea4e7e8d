//! What a release's earlier revisions mean for its next one.

use std::collections::HashSet;

use egs_engine::Diagnostic;
use egs_state::Object;
use serde_json::Value as Json;

use super::members;
use super::plan::Case;
use crate::helm::{Head, Record};
use crate::object::{Definition, Desired, fact};
use crate::words::some_of;

#[derive(Default)]
pub(super) struct Past {
    /// The revision that Helm upgrades from.
    pub record: Option<Record>,
    /// What failed upgrades have written since.
    pub strays: Vec<Desired>,
}

impl Past {
    pub async fn read(case: &Case) -> Result<Past, Diagnostic> {
        let (api, Some(head)) = (case.place.api()?, &case.head) else { return Ok(Past::default()) };
        let record = Some(head.base_record(api, &case.release).await?);
        Ok(Past { record, strays: head.strays(api, &case.release).await? })
    }

    pub fn objects(&self) -> &[Desired] {
        self.record.as_ref().map_or(&[], |record| &record.objects)
    }

    pub fn hooks(&self) -> &[Desired] {
        self.record.as_ref().map_or(&[], |record| &record.hooks)
    }

    pub fn stray_bodies(&self, object: &Object) -> Vec<Json> {
        self.strays.iter().filter(|stray| stray.object == *object).map(|stray| stray.body.clone()).collect()
    }

    /// The objects that only a failed upgrade had.
    pub fn orphans(&self, wanted: &[Desired]) -> Vec<&Desired> {
        let mut known: HashSet<String> = wanted.iter().chain(self.objects()).map(|it| fact(&it.object)).collect();
        self.strays.iter().filter(|stray| known.insert(fact(&stray.object))).collect()
    }

    /// Helm reads its last manifest in the versions that are written there.
    pub fn check_stays_readable(&self, crds: &[Desired]) -> Result<(), Diagnostic> {
        for definition in crds.iter().filter_map(Definition::of) {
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

    /// To Helm, the run after a failed install is an upgrade.
    pub fn skipped_hooks(&self, head: &Head) -> Option<String> {
        let record = self.record.as_ref().filter(|_| !head.was_ever_deployed)?;
        let done: HashSet<&Object> = record.hooks_run().map(|hook| &hook.object).collect();
        let skipped = record.hooks.iter().filter(|hook| {
            let events = members::events(hook);
            events.contains("install") && !events.contains("upgrade") && !done.contains(&hook.object)
        });
        let names: Vec<String> = skipped.map(|hook| hook.object.to_string()).collect();
        (!names.is_empty()).then(|| {
            let names = some_of(names, 4);
            format!(
                "its install failed, and an upgrade does not run the install hooks {names}; `--replace` installs anew"
            )
        })
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Desired> {
        let stored = self.record.iter_mut().flat_map(|record| record.objects.iter_mut().chain(&mut record.hooks));
        stored.chain(&mut self.strays)
    }
}
