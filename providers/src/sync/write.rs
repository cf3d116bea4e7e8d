//! Carries out what a survey found.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use egs_engine::provider::{ObjectChange, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use futures::stream::{self, StreamExt, TryStreamExt};
use serde_json::{Value as Json, json};

use super::forecast::Forecast;
use super::prune::Pruner;
use super::target::{Author, Method, Presence, Target};
use super::{adoption, expansion, glance};
use crate::cluster::{Api, ApiError, ErrorKind, Patience, Verb, Write};
use crate::diff::{self, Extent, Pattern, Rigor};
use crate::object;
use crate::words::some_of;

/// Enough to keep the cluster's queue of CRDs filled, or a less urgent step would get the turns.
const CRDS_AT_ONCE: usize = 16;

/// The objects that a step writes, or has Helm write.
#[derive(Default)]
pub(crate) struct Work {
    pub(super) writes: Vec<Planned>,
    /// It has planned the step's deletions, and carries them out.
    pub pruner: Arc<Pruner>,
}

pub(super) struct Planned {
    target: Target,
    /// `None` for one that Helm writes to no effect.
    action: Option<Action>,
    spared: Vec<Pattern>,
    overruled: Vec<Pattern>,
    dropped: Option<Extent>,
    /// The claims that grow with its templates, and their new sizes.
    claims: Vec<(Object, Json)>,
    /// It was there, and has gone or is going.
    was_deleted: bool,
    /// The live object, if it is replaced and could be put back as it was.
    former: Option<Json>,
    /// The resource version that the plan saw, if the object was there.
    version: Option<Json>,
    /// The fields that were out of line then.
    paths: BTreeSet<String>,
}

impl Planned {
    pub fn of(forecast: &Forecast) -> Option<Planned> {
        let Forecast { target, live, change, spared, overruled, dropped, expansion, .. } = forecast;
        if change.is_none() && target.author == Author::Egs {
            return None;
        }
        let mut planned = Planned {
            target: target.clone(),
            action: change.as_ref().map(|change| change.action),
            spared: spared.clone(),
            overruled: overruled.clone(),
            dropped: dropped.filter(|_| change.iter().all(|change| change.action != Action::Replace)),
            claims: expansion.claims.iter().map(|(claim, size)| (claim.object.clone(), size.clone())).collect(),
            was_deleted: live.is_null() && change.as_ref().is_some_and(|change| change.drifted),
            former: (change.iter().any(is_restorable) && (expansion.keeps_pods || !object::deletes_its_claims(live)))
                .then(|| diff::content(live)),
            version: live["metadata"].get("resourceVersion").cloned(),
            paths: BTreeSet::new(),
        };
        planned.paths = planned.out_of_line(live);
        Some(planned)
    }

    fn object(&self) -> &Object {
        &self.target.desired.object
    }

    fn hide(&self, error: Diagnostic) -> Diagnostic {
        egs_engine::scrub(error, &self.target.masks.hidden(&self.target.desired.body))
    }

    fn out_of_line(&self, live: &Json) -> BTreeSet<String> {
        if live.is_null() {
            return BTreeSet::new();
        }
        let after = self.target.onto(live, &self.spared, Rigor::Guessing);
        diff::changes(live, &after, &self.target.masks, "").into_iter().map(|field| field.path).collect()
    }

    async fn attempt(&self, api: &Api, is_new: bool) -> Result<Json, ApiError> {
        let (target, object) = (&self.target, self.object());
        let is_blind = is_new || (target.method == Method::Apply && self.spared.is_empty());
        let write = match if is_blind { None } else { api.get(object).await? } {
            Some(live) => target.update(&live, &self.spared).at_version_of(&live),
            None => target.creation(),
        };
        match api.write(object, &write).await {
            // Two charts may bring the same CRD.
            Err(error) if matches!(error.kind(), ErrorKind::AlreadyExists) => {
                Ok(api.metadata(object).await?.unwrap_or_default())
            }
            other => other,
        }
    }

    /// Under a manager that is then struck out: one that stayed would keep these fields when the config drops them.
    async fn overrule(&self, api: &Api) -> Result<(), ApiError> {
        const MANAGER: &str = "egs-repair";
        let Some(live) = api.get(self.object()).await? else { return Ok(()) };
        let target = &self.target;
        let write = match self.dropped.filter(|_| self.overruled.is_empty()) {
            // One write does it all, so that pods restart once. Helm's own write must wait for its hooks.
            Some(extent) if target.author == Author::Egs => {
                target.dropping(&live, &target.onto(&live, &self.spared, Rigor::Exact), extent)
            }
            Some(extent) => target.dropping(&live, &live, extent),
            None => target.overruling(&live, &live, &self.overruled),
        };
        let write = Write { manager: MANAGER, ..write };
        let live = api.write(self.object(), &write.at_version_of(&live)).await?;
        let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
        let body =
            json!({"metadata": {"managedFields": Vec::from_iter(entries.filter(|it| it["manager"] != MANAGER))}});
        let write = Write { verb: Verb::Patch, manager: MANAGER, body, is_strict: false };
        api.write(self.object(), &write.at_version_of(&live)).await.map(drop)
    }

    /// Gives the object's metadata after the write.
    async fn write(&self, api: &Api, patience: &Patience<'_>) -> Result<Json, Diagnostic> {
        let object = self.object();
        let hidden = |error| self.hide(error);
        let mut is_new = matches!(self.action, Some(Action::Create | Action::Replace));
        loop {
            let live = patience.retry("write", object, || self.attempt(api, is_new)).await.map_err(hidden)?;
            if !object::is_terminating(&live) {
                return Ok(live);
            }
            api.wait_until_gone(object, patience).await?;
            is_new = true;
        }
    }
}

/// A Job would run again, and an empty claim would pass for the old one.
fn is_restorable(change: &ObjectChange) -> bool {
    change.action == Action::Replace && !change.holds_data && !matches!(&*change.object.kind, "Job" | "Pod")
}

impl Work {
    /// Those that egs writes itself, and those that Helm does.
    pub fn split(self) -> (Work, Work) {
        let (ours, helms) = self.writes.into_iter().partition(|planned| planned.target.author == Author::Egs);
        (Work { writes: ours, pruner: self.pruner.clone() }, Work { writes: helms, pruner: self.pruner })
    }

    pub fn only_updates(mut self) -> Work {
        self.writes.retain(|planned| planned.action == Some(Action::Update));
        self
    }

    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> {
        self.writes.iter().map(|planned| &planned.target)
    }

    /// Refuses to overwrite an edit that was made after the plan, and so was not shown.
    pub async fn check_nothing_moved(&self, api: &Api) -> Result<(), Diagnostic> {
        let seen: Vec<&Planned> = self
            .writes
            .iter()
            .filter(|planned| planned.version.is_some() && planned.target.author != Author::Hook)
            .collect();
        let objects: Vec<Object> = seen.iter().map(|planned| planned.object().clone()).collect();
        for (planned, now) in seen.into_iter().zip(glance(api, &objects).await?) {
            let object = planned.object();
            if now.is_some_and(|now| now["metadata"].get("resourceVersion") == planned.version.as_ref()) {
                continue;
            }
            let what = match api.get(object).await.map_err(|error| error.on("read", object))? {
                None if planned.action == Some(Action::Replace) || object::expires(&planned.target.desired) => continue,
                None => "was deleted".to_owned(),
                Some(live) => match Vec::from_iter(&planned.out_of_line(&live) - &planned.paths) {
                    paths if paths.is_empty() => continue,
                    paths => format!("was edited, in {},", some_of(paths, 3)),
                },
            };
            let error = Diagnostic::error(format!("{object} {what} since the plan"));
            return Err(error.help("it was not touched; plan and apply again"));
        }
        Ok(())
    }

    /// Deletes what must be recreated, and takes out of other objects what clashes with their writes.
    pub async fn clear_the_way(&self, api: &Api, step: &Step<'_>, patience: &Patience<'_>) -> Result<(), Diagnostic> {
        let writes = || self.writes.iter().filter(|planned| planned.target.author != Author::Hook);
        let is_replaced = |change: &ObjectChange| {
            change.action == Action::Replace && writes().any(|planned| *planned.object() == change.object)
        };
        let replaced = self.pruner.recheck(api, step.objects, is_replaced, patience).await?;
        for planned in writes() {
            let object = planned.object();
            if planned.target.presence == Presence::Taken {
                let take_over = || adoption::take_over(api, object, &planned.target.desired.body);
                patience.retry("take over", object, take_over).await?;
            }
            for (claim, size) in &planned.claims {
                let write = expansion::growth(size);
                patience.retry("grow", claim, || api.write(claim, &write)).await?;
            }
            if !planned.overruled.is_empty() || planned.dropped.is_some() {
                patience.retry("write", object, || planned.overrule(api)).await.map_err(|error| planned.hide(error))?;
            }
            if planned.was_deleted && api.metadata(object).await?.is_some_and(|live| object::is_terminating(&live)) {
                api.wait_until_gone(object, patience).await?;
            }
        }
        self.pruner.prune(api, replaced, patience).await
    }

    /// The objects that are replaced, and whose former selves can be made again.
    pub fn restorable(&self) -> Vec<&Object> {
        self.writes.iter().filter(|planned| planned.former.is_some()).map(Planned::object).collect()
    }

    /// After a failure: makes again, as they were, the objects that were deleted and have no successor. Gives those.
    pub async fn put_back(&self, api: &Api) -> Vec<&Object> {
        let mut restored = Vec::new();
        for (planned, former) in self.writes.iter().filter_map(|planned| Some((planned, planned.former.clone()?))) {
            let write = Write { verb: Verb::Create, manager: &planned.target.manager, body: former, is_strict: false };
            restored.extend(api.write(planned.object(), &write).await.is_ok().then(|| planned.object()));
        }
        restored
    }

    /// Gives each object's metadata after its write.
    pub async fn carry_out(
        &self,
        api: &Api,
        step: &Step<'_>,
        patience: &Patience<'_>,
    ) -> Result<HashMap<Object, Json>, Diagnostic> {
        self.check_nothing_moved(api).await?;
        self.clear_the_way(api, step, patience).await?;
        let mut order: Vec<&Planned> = self.writes.iter().collect();
        order.sort_by_key(|planned| stage(planned.object()));
        let mut written = HashMap::new();
        for together in order.chunk_by(|a, b| object::is_definition(a.object()) && object::is_definition(b.object())) {
            let writes: Vec<_> = together.iter().map(|planned| planned.write(api, patience)).collect();
            let lives: Vec<Json> = stream::iter(writes).buffered(CRDS_AT_ONCE).try_collect().await?;
            written.extend(together.iter().map(|planned| planned.object().clone()).zip(lives));
        }
        Ok(written)
    }
}

/// Objects of a lower stage are written first.
fn stage(object: &Object) -> u8 {
    match object::group(&object.api_version) {
        _ if object.kind == "Namespace" || object::is_definition(object) => 0,
        // What pods read, so that a pod which starts now reads the new content.
        "" if matches!(&*object.kind, "Secret" | "ConfigMap" | "ServiceAccount") => 1,
        "" | "apps" | "batch" => 2,
        group if group.ends_with(".k8s.io") && group != "admissionregistration.k8s.io" => 2,
        _ => 3,
    }
}
