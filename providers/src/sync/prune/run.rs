//! Carries out a removal's outline, in phases between which Helm can have its turn.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use egs_engine::provider::{Applied, Failure, Operation, RemovalOptions, Step};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::census::{Census, Verdict};
use super::erase::Eraser;
use super::household::Household;
use super::{First, Rank, instances, volumes};
use crate::cluster::{Api, Patience, Query, Verb, Write};
use crate::object;

pub(crate) struct Teardown {
    pub(super) api: Arc<Api>,
    pub timeout: Duration,
    pub options: RemovalOptions,
    /// The resource is to be made anew, so what cannot go is an error.
    pub(super) must_be_whole: bool,
    pub(super) household: Household,
    pub(super) gates: Vec<Object>,
    pub(super) shared: Vec<Object>,
    pub(super) operated: Vec<Object>,
    pub(super) first: Vec<First>,
    /// Some object is of a kind in `first`.
    pub(super) has_first: bool,
    pub(super) forsaken: Vec<String>,
    /// Custom resources that go before whatever depends on the resource.
    pub(super) early: Vec<Object>,
    /// Shown as deleted, which the deletion of their namespace sees to.
    pub(super) collateral: HashSet<Object>,
}

#[async_trait]
impl Operation for Teardown {
    fn has_prelude(&self) -> bool {
        self.has_first || !self.early.is_empty()
    }

    async fn prelude(&self, step: &Step<'_>) -> Result<(), Failure> {
        let patience = Patience::new(self.timeout, step.progress);
        self.remove_first(&patience).await?;
        Ok(self.eraser(&patience).erase(self.early.iter().collect()).await?)
    }

    async fn run(&self, step: &Step<'_>) -> Result<Option<Applied>, Failure> {
        let shown = Teardown::shown(step);
        self.custom_resources(&shown, step).await?;
        self.rest(&shown, step).await?;
        Ok(None)
    }
}

fn of_rank<'a>(objects: &[&'a Object], wanted: impl Fn(Rank) -> bool) -> Vec<&'a Object> {
    objects.iter().copied().filter(|object| wanted(Rank::of(object))).collect()
}

impl Teardown {
    pub fn shown<'a>(step: &Step<'a>) -> Vec<&'a Object> {
        step.objects.iter().filter(|change| change.action == Action::Delete).map(|change| &change.object).collect()
    }

    fn eraser<'a>(&'a self, patience: &'a Patience<'a>) -> Eraser<'a> {
        let forces = Some(self.options.remove_finalizers);
        Eraser { api: &self.api, patience, forces, gates: &self.gates, forsaken: &self.forsaken, insists: false }
    }

    async fn remove_first(&self, patience: &Patience<'_>) -> Result<(), Diagnostic> {
        for First { api_version, kind, patch } in &self.first {
            let mut doomed = Vec::new();
            for namespace in self.operated.iter().map(|namespace| Some(namespace.name.clone())) {
                let query =
                    Query { api_version: api_version.clone(), kind: kind.clone(), namespace, name: None, labels: None };
                let listing = self.api.list(&query).await.map_err(|error| error.on("list", kind))?;
                doomed.extend(listing.iter().flat_map(|listing| &listing.items).map(object::named));
            }
            for (object, patch) in doomed.iter().filter_map(|object| Some((object, patch.clone()?))) {
                let write = Write { verb: Verb::Patch, manager: "egs", body: Json::Object(patch), is_strict: false };
                // It only smooths the way. If that is still barred, the deletion says how.
                if let Err(error) = self.api.write(object, &write).await {
                    patience.warn(&format!("cannot prepare {object} for its deletion: {error}"));
                }
            }
            Eraser { insists: true, ..self.eraser(patience) }.erase(doomed.iter().collect()).await?;
        }
        Ok(())
    }

    /// Also those that have come since the plan to a CRD that is to go: it would take them along, but too late.
    pub async fn custom_resources(&self, shown: &[&Object], step: &Step<'_>) -> Result<(), Diagnostic> {
        let patience = Patience::new(self.timeout, step.progress);
        if self.options.keep_data {
            volumes::detach(&self.api, shown, &patience).await?;
        }
        self.remove_first(&patience).await?;
        let mut definitions = of_rank(shown, |rank| rank == Rank::Definition);
        definitions.retain(|definition| !self.shared.contains(definition));
        let found = instances::of(&self.api, &definitions).await?;
        let current: Vec<Object> =
            found.iter().flat_map(|found| found.objects.iter().flatten()).map(object::named).collect();
        let mut doomed = of_rank(shown, |rank| rank == Rank::Custom);
        doomed.retain(|object| !self.collateral.contains(object));
        self.eraser(&patience).erase(doomed.into_iter().chain(&current).collect()).await
    }

    pub async fn rest(&self, shown: &[&Object], step: &Step<'_>) -> Result<(), Diagnostic> {
        let patience = Patience::new(self.timeout, step.progress);
        let (eraser, mut doomed) =
            (self.eraser(&patience), of_rank(shown, |rank| Rank::Custom < rank && rank < Rank::Namespace));
        doomed.retain(|object| !self.collateral.contains(object));
        let shared: Vec<&Object> =
            doomed.iter().copied().filter(|it| self.shared.contains(it) && !self.options.sweep).collect();
        for found in instances::of(&self.api, &shared).await? {
            if !found.objects.is_ok_and(|lives| lives.iter().all(|live| !self.household.is_outsider(live))) {
                doomed.retain(|object| **object != found.definition);
                patience.warn(&format!("{} stays: someone has begun to use it since the plan", found.definition));
            }
        }
        eraser.erase(doomed).await?;
        let mut namespaces = Vec::new();
        for namespace in of_rank(shown, |rank| rank == Rank::Namespace) {
            let census = Census { household: &self.household, options: self.options, shown: Some(shown) };
            let verdict = match self.operated.contains(namespace) || self.options.sweep {
                true => Verdict::Goes(Vec::new()),
                false => census.judge(&self.api, namespace).await?,
            };
            match verdict {
                Verdict::Goes(_) => namespaces.push(namespace),
                Verdict::Stays(why) if self.must_be_whole => return Err(Diagnostic::error(why).help("plan again")),
                Verdict::Stays(why) => patience.warn(&why),
            }
        }
        eraser.erase(namespaces).await
    }
}
