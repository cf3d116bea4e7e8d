//! Tells the stack's objects on a cluster from other people's.

use std::collections::HashSet;

use egs_engine::provider::{Leaving, Parting};
use egs_state::{Object, Resource};
use serde_json::Value as Json;

use crate::helm::Release;
use crate::object::{self, fact};
use crate::types::holdings;

/// What a record answers for, besides its objects.
#[derive(Default)]
pub(crate) struct Holdings {
    pub release: Option<Release>,
    pub hooks: Vec<Object>,
    pub claim_stems: Vec<Object>,
    pub operated: Vec<String>,
    /// The names of the CRDs that it has brought along, and that a destroy deletes.
    pub definitions: Vec<String>,
}

/// Some of the stack's records, taken together.
#[derive(Default)]
pub(super) struct Party {
    /// As facts.
    objects: HashSet<String>,
    releases: HashSet<Release>,
}

#[derive(Default)]
pub(super) struct Household {
    pub going: Party,
    pub staying: Party,
    /// The facts of what the records that go provide, among them kinds.
    pub ending: HashSet<String>,
    /// Of the claims that their own resources delete.
    pub claim_stems: Vec<Object>,
    pub operated: HashSet<String>,
    /// The names of the CRDs that go.
    pub definitions: HashSet<String>,
    /// The namespaces that go too.
    made: HashSet<String>,
    /// Those that the going releases are in.
    homes: HashSet<String>,
    /// Those of the going objects that `--keep-data` keeps, as facts.
    pub retained: HashSet<String>,
}

/// An operator deletes a namespace with the object that it was made for, so such an object holds data. So does
/// whatever is in that namespace.
pub(crate) fn is_kept_with_data(record: &Resource, going: &[&Resource]) -> bool {
    let is_inside = |name: &String| record.memory.objects.iter().all(|object| object.namespace.as_ref() == Some(name));
    let own = holdings(record);
    own.release.is_none()
        && (!own.operated.is_empty() || going.iter().any(|other| holdings(other).operated.iter().any(is_inside)))
}

impl Party {
    fn add(&mut self, record: &Resource, holdings: &Holdings) {
        // A hook's volume is not always deleted with its release.
        let hooks = holdings.hooks.iter().filter(|hook| !object::is_volume(hook));
        self.objects.extend(record.memory.objects.iter().chain(hooks).map(fact));
        self.releases.extend(holdings.release.clone());
    }

    pub fn has(&self, live: &Json) -> bool {
        let (object, labels) = (object::named(live), &live["metadata"]["labels"]);
        let recorded = || {
            let name = labels["name"].as_str().filter(|_| labels["owner"] == "helm")?.to_owned();
            Some(Release { name, namespace: object.namespace.clone()? })
        };
        match Release::owning(live).or_else(recorded) {
            Some(release) => self.releases.contains(&release),
            None => self.objects.contains(&fact(&object)),
        }
    }
}

impl Household {
    pub fn unchanged<'a>(records: impl IntoIterator<Item = &'a Resource>) -> Household {
        let mut household = Household::default();
        records.into_iter().for_each(|record| household.staying.add(record, &holdings(record)));
        household
    }

    pub fn of(leaving: &Leaving<'_>) -> Household {
        let mut household = Household::unchanged(leaving.staying.iter().copied());
        for record in leaving.going {
            let (holdings, objects) = (holdings(record), &record.memory.objects);
            household.going.add(record, &holdings);
            household.ending.extend(record.provides.iter().cloned());
            if leaving.options.keep_data && is_kept_with_data(record, leaving.going) {
                household.retained.extend(objects.iter().map(fact));
            }
            let names = |is_wanted: fn(&Object) -> bool| {
                objects.iter().filter(move |it| is_wanted(it)).map(|it| it.name.clone())
            };
            household.made.extend(names(object::is_namespace).chain(holdings.operated.clone()));
            household.homes.extend(holdings.release.map(|release| release.namespace));
            household.definitions.extend(names(object::is_definition));
            if leaving.parting == Parting::Destroyed {
                household.claim_stems.extend(holdings.claim_stems);
                household.definitions.extend(holdings.definitions);
            }
            household.operated.extend(holdings.operated);
        }
        household
    }

    pub fn has(&self, live: &Json) -> bool {
        self.going.has(live) || self.staying.has(live)
    }

    /// Whether an object of a CRD that others may use too would be lost to someone who is not asked.
    pub fn is_outsider(&self, live: &Json) -> bool {
        let (metadata, is_claimed) = (&live["metadata"], self.staying.has(live) || Release::owning(live).is_some());
        let is_in =
            |namespaces: &HashSet<String>| metadata["namespace"].as_str().is_some_and(|name| namespaces.contains(name));
        let is_at_home = is_in(&self.made) || (is_in(&self.homes) && metadata["ownerReferences"][0].is_object());
        object::is_kept(live) || (!self.going.has(live) && (is_claimed || !is_at_home))
    }
}
