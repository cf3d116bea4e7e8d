//! What the layers above know of particular resource types and operators, handed down as data.

use egs_state::{Object, Resource};

use super::prune::{IndirectObjects, Uninstaller};
use crate::object::{self, KindRule, Release};

#[derive(Clone, Copy)]
pub(crate) struct Extensions {
    /// Reads the part of a record that only its resource type understands.
    pub indirect_objects: fn(&Resource) -> IndirectObjects,
    pub uninstallers: &'static [Uninstaller],
    /// These readiness rules are added to the built-in table.
    pub readiness: &'static [KindRule],
}

impl Default for Extensions {
    fn default() -> Extensions {
        Extensions { indirect_objects: |_| IndirectObjects::default(), uninstallers: &[], readiness: &[] }
    }
}

impl Extensions {
    /// The operator that holds an object with one of these finalizers.
    pub fn uninstaller_behind(&self, finalizers: &[String]) -> Option<&'static Uninstaller> {
        self.uninstallers.iter().find(|it| finalizers.iter().any(|finalizer| finalizer == it.finalizer))
    }

    /// The operator that uninstalls `release` when `triggers` are removed.
    pub fn uninstaller_of(&self, release: &Release, triggers: &[&Resource]) -> Option<&'static Uninstaller> {
        let behind = |trigger: &&Resource| self.uninstaller_behind(&(self.indirect_objects)(trigger).remote_finalizers);
        triggers.iter().filter_map(behind).find(|uninstaller| uninstaller.namespace == release.namespace)
    }

    /// Whether `object` is a CRD that an operator deletes with its release, although Helm would leave it.
    pub fn uninstaller_deletes_crd(&self, object: &Object) -> bool {
        let group = object.name.split_once('.').map(|(_, group)| group).filter(|_| object::is_definition(object));
        self.uninstallers.iter().any(|it| group == Some(it.crd_group))
    }
}
