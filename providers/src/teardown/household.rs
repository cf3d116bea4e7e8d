//! Tells the stack's objects on a cluster from other people's.

use std::collections::HashSet;

use egs_engine::provider::Leaving;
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
    pub claim_stems: Vec<Object>,
    pub operated: HashSet<String>,
    /// The namespaces that are there for what goes.
    pub homes: HashSet<String>,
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
        self.objects.extend(record.memory.objects.iter().chain(&holdings.hooks).map(fact));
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
    pub fn of(leaving: &Leaving<'_>) -> Household {
        let mut household = Household::default();
        leaving.staying.iter().for_each(|record| household.staying.add(record, &holdings(record)));
        for record in leaving.going {
            let (holdings, objects) = (holdings(record), &record.memory.objects);
            household.going.add(record, &holdings);
            household.ending.extend(record.provides.iter().cloned());
            if leaving.options.keep_data && is_kept_with_data(record, leaving.going) {
                household.retained.extend(objects.iter().map(fact));
            }
            let made = objects.iter().filter(|object| object::is_namespace(object)).map(|object| object.name.clone());
            let homes = made.chain(holdings.release.map(|release| release.namespace)).chain(holdings.operated.clone());
            household.homes.extend(homes.filter(|name| name != "default" && !name.starts_with("kube-")));
            household.claim_stems.extend(holdings.claim_stems);
            household.operated.extend(holdings.operated);
        }
        household
    }

    pub fn has(&self, live: &Json) -> bool {
        self.going.has(live) || self.staying.has(live)
    }

    /// Whether an object of a CRD that others may use too would be lost to someone who is not asked.
    pub fn is_outsider(&self, live: &Json) -> bool {
        let is_at_home = live["metadata"]["namespace"].as_str().is_some_and(|name| self.homes.contains(name));
        !self.going.has(live) && (self.staying.has(live) || Release::owning(live).is_some() || !is_at_home)
    }
}
