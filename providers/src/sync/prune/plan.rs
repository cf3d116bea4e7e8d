//! From the objects that a resource owns to all that its removal deletes, and what it leaves.

use std::collections::HashSet;
use std::sync::Arc;

use egs_engine::provider::{Leaving, ObjectChange, Parting};
use egs_engine::{Action, Diagnostic};
use egs_state::Object;
use serde_json::Value as Json;

use super::census::{self, Census, Verdict};
use super::household::Household;
use super::run::Teardown;
use super::{First, Rank, instances, volumes, webhooks};
use crate::cluster::Api;
use crate::helm::Release;
use crate::object::{self, change, kind_fact};
use crate::types::recorded_timeout;
use crate::words::{listed, some_of};

/// What a resource has on its cluster.
#[derive(Default)]
pub(crate) struct Estate {
    /// The deletions of its own objects.
    pub own: Vec<ObjectChange>,
    /// CRDs among `own` that it only brought along, and that stay if others have come to use them.
    pub shared: Vec<Object>,
    pub claim_stems: Vec<Object>,
    /// The deletions of the namespaces that an operator has made for it.
    pub operated: Vec<ObjectChange>,
    pub first: Vec<First>,
    /// Finalizers that nobody is left to lift.
    pub forsaken: Vec<String>,
}

pub(crate) struct Outline {
    pub objects: Vec<ObjectChange>,
    pub notes: Vec<String>,
    pub teardown: Teardown,
}

struct Planner<'a> {
    api: &'a Api,
    leaving: &'a Leaving<'a>,
    outline: Outline,
}

pub(crate) async fn plan(api: &Arc<Api>, leaving: &Leaving<'_>, estate: Estate) -> Result<Outline, Diagnostic> {
    let Estate { own: mut objects, shared, claim_stems, mut operated, first, forsaken } = estate;
    for changes in [&mut objects, &mut operated] {
        changes.retain(|change| !change.unless_provided.as_deref().is_some_and(leaving.is_provided));
    }
    // An operator's own webhook may be left even when its Service has gone.
    let is_ending = matches!(leaving.parting, Parting::Destroyed | Parting::Dropped);
    let services = leaving
        .record
        .memory
        .objects
        .iter()
        .filter(|object| (&*object.api_version, &*object.kind) == ("v1", "Service"));
    let services: Vec<&Object> = services.filter(|it| is_ending && !(leaving.is_provided)(&object::fact(it))).collect();
    let is_plain = objects.iter().all(|change| Rank::of(&change.object) < Rank::Definition);
    let is_alone =
        is_plain && !leaving.options.keep_data && operated.is_empty() && services.is_empty() && claim_stems.is_empty();
    let going = leaving.going.iter().flat_map(|record| &record.memory.objects);
    let teardown = Teardown {
        api: api.clone(),
        timeout: recorded_timeout(leaving.record),
        options: leaving.options,
        must_be_whole: leaving.parting == Parting::Renewed,
        household: if is_alone { Household::default() } else { Household::of(leaving) },
        gates: going.filter(|object| webhooks::is_configuration(object)).cloned().collect(),
        shared,
        operated: operated.iter().map(|change| change.object.clone()).collect(),
        first,
        forsaken,
        early: Vec::new(),
        collateral: HashSet::new(),
        has_first: false,
    };
    let mut planner = Planner { api, leaving, outline: Outline { objects, notes: Vec::new(), teardown } };
    if leaving.options.keep_data {
        planner.keep_data();
    }
    planner.instances().await?;
    planner.claims(&claim_stems).await?;
    planner.webhooks(&services).await?;
    planner.namespaces().await?;
    planner.operated(operated).await?;
    let (mut outline, mut seen) = (planner.outline, HashSet::new());
    outline.objects.retain(|change| seen.insert(object::fact(&change.object)));
    if leaving.options.remove_finalizers && !outline.objects.is_empty() {
        outline.notes.push("finalizers that hold it up are removed".into());
    }
    outline.objects.sort_by_key(|change| Rank::of(&change.object));
    Ok(outline)
}

pub(super) fn loss(object: &Object) -> ObjectChange {
    ObjectChange { holds_data: true, ..change(Action::Delete, object) }
}

impl Planner<'_> {
    fn own(&self, rank: Rank) -> Vec<Object> {
        self.outline.objects.iter().map(|change| &change.object).filter(|it| Rank::of(it) == rank).cloned().collect()
    }

    fn spare(&mut self, object: &Object) {
        self.outline.objects.retain(|change| change.object != *object);
    }

    fn keep_data(&mut self) {
        let mut custom = self.own(Rank::Custom);
        custom.retain(|it| self.outline.teardown.household.ending.contains(&kind_fact(&it.api_version, &it.kind)));
        let kept = [self.own(Rank::Volume), self.own(Rank::Definition), custom].concat();
        kept.iter().for_each(|object| self.spare(object));
        for change in self.outline.objects.iter_mut().filter(|change| change.object.kind == "StatefulSet") {
            change.holds_data = false;
        }
        self.outline.notes.extend(listed("kept for their data", kept.iter().map(Object::to_string).collect()));
    }

    async fn instances(&mut self) -> Result<(), Diagnostic> {
        let (definitions, mut in_use) = (self.own(Rank::Definition), Vec::new());
        // Their operator may be in a resource that needs this one, and so goes before it.
        let is_workload = |object: &Object| matches!(&*object.kind, "Deployment" | "StatefulSet" | "DaemonSet");
        let is_outlived = self.leaving.dependents.iter().any(|record| record.memory.objects.iter().any(is_workload));
        for found in instances::of(self.api, &Vec::from_iter(&definitions)).await? {
            let (Outline { objects, notes, teardown }, definition) = (&mut self.outline, &found.definition);
            let household = &teardown.household;
            let outsider = match &found.objects {
                Ok(lives) => {
                    lives.iter().find(|live| household.is_outsider(live)).map(|live| object::named(live).to_string())
                }
                Err(_) => Some("whatever egs cannot list".to_owned()),
            };
            if let Some(user) = outsider.filter(|_| teardown.shared.contains(definition) && !teardown.options.sweep) {
                in_use.push(format!("{} (by {user})", definition.name));
                self.spare(definition);
                continue;
            }
            for change in objects.iter_mut().filter(|change| change.object == *definition) {
                change.contains = Some(kind_fact(&found.kind.api_version, &found.kind.kind));
            }
            notes.extend(
                found.objects.as_ref().err().map(|why| format!("what goes with {definition} cannot be listed: {why}")),
            );
            // What is in an operated namespace is listed with that, and what is the stack's with its resource.
            let is_operated =
                |live: &Json| live["metadata"]["namespace"].as_str().is_some_and(|it| household.operated.contains(it));
            for live in found
                .objects
                .iter()
                .flatten()
                .filter(|live| !is_operated(live) && (!household.has(live) || object::is_kept(live)))
            {
                let (object, metadata) = (object::named(live), &live["metadata"]);
                let is_early =
                    is_outlived && metadata["finalizers"][0].is_string() && metadata["ownerReferences"][0].is_null();
                teardown.early.extend(is_early.then(|| object.clone()));
                objects.push(loss(&object));
            }
        }
        if !in_use.is_empty() {
            let note = format!("CRDs that others use stay, unless you pass --sweep: {}", some_of(in_use, 5));
            self.outline.notes.push(note);
        }
        Ok(())
    }

    /// As with Helm, they outlast a resource that only leaves the config.
    async fn claims(&mut self, stems: &[Object]) -> Result<(), Diagnostic> {
        let Outline { objects, notes, teardown } = &mut self.outline;
        let mut claims = volumes::beside(self.api, volumes::CLAIM, stems.iter()).await?;
        let mut sets =
            Vec::from_iter(volumes::beside(self.api, volumes::SET, stems.iter()).await?.iter().map(object::named));
        sets.retain(|set| objects.iter().all(|change| change.object != *set));
        claims.retain(|live| {
            let claim = object::named(live);
            let is_in_use =
                sets.iter().any(|set| set.namespace == claim.namespace && volumes::may_be_of(&claim, &set.name));
            !is_in_use && stems.iter().any(|stem| volumes::is_from(&claim, stem))
        });
        let goes = |live: &&Json| {
            let is_kept = teardown.options.keep_data || object::is_kept(live) || Release::owning(live).is_some();
            let is_tied = live["metadata"]["ownerReferences"][0].is_object();
            !is_kept && !teardown.household.has(live) && (self.leaving.parting == Parting::Destroyed || is_tied)
        };
        let (lost, kept): (Vec<&Json>, Vec<&Json>) = claims.iter().partition(goes);
        objects.extend(lost.into_iter().map(|live| loss(&object::named(live))));
        notes.extend(listed(
            "volumes that last as long as their namespace",
            kept.into_iter().map(|live| object::named(live).to_string()).collect(),
        ));
        Ok(())
    }

    async fn webhooks(&mut self, services: &[&Object]) -> Result<(), Diagnostic> {
        let Outline { objects, teardown, .. } = &mut self.outline;
        for live in webhooks::served_by(self.api, services).await? {
            if !teardown.household.has(&live) && Release::owning(&live).is_none() && !object::is_kept(&live) {
                let (object, note) = (object::named(&live), Some("it calls nothing but Services that go".into()));
                objects.push(ObjectChange { note, ..change(Action::Delete, &object) });
                teardown.gates.push(object);
            }
        }
        Ok(())
    }

    async fn namespaces(&mut self) -> Result<(), Diagnostic> {
        for namespace in self.own(Rank::Namespace) {
            let Teardown { household, options, must_be_whole, .. } = &self.outline.teardown;
            match (Census { household, options: *options, shown: None }).judge(self.api, &namespace).await? {
                Verdict::Stays(why) if *must_be_whole => {
                    return Err(
                        Diagnostic::error(format!("it cannot be made anew: {why}")).help("move that out of it first")
                    );
                }
                Verdict::Stays(why) => {
                    self.spare(&namespace);
                    self.outline.notes.push(why);
                }
                Verdict::Goes(lost) => {
                    self.outline.objects.extend(lost.iter().map(loss));
                    self.outline.teardown.collateral.extend(lost);
                }
            }
        }
        Ok(())
    }

    /// Nothing in one can be saved, since its operator deletes it. Much there is the operator's own, and says so nowhere.
    async fn operated(&mut self, namespaces: Vec<ObjectChange>) -> Result<(), Diagnostic> {
        let Outline { objects, notes, teardown } = &mut self.outline;
        for namespace in namespaces {
            let contents = census::contents(self.api, &namespace.object.name, &teardown.household.definitions).await?;
            teardown.has_first |=
                contents.objects.iter().any(|live| teardown.first.iter().any(|it| live["kind"] == *it.kind));
            let others = contents.objects.iter().filter(|live| !teardown.household.has(live)).map(object::named);
            let lost: Vec<Object> = others.filter(|it| matches!(Rank::of(it), Rank::Custom | Rank::Volume)).collect();
            notes.extend(listed(&format!("kinds in {} that cannot be listed", namespace.object), contents.unseen));
            objects.extend(lost.iter().map(loss).chain([namespace]));
            teardown.collateral.extend(lost);
        }
        Ok(())
    }
}
