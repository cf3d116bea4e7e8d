//! Knowledge about particular resource types and operators, which higher layers pass in as data so that `sync` need not
//! import them.

use egs_state::{Object, Resource};

use super::NodeOperator;
use super::prune::{IndirectObjects, Uninstaller};
use crate::object::{self, KindRule, Release};

/// The extension points of `sync`. An [`Uninstaller`] describes an operator that uninstalls its own Helm release when
/// an object on another cluster is deleted.
#[derive(Clone, Copy)]
pub(crate) struct Extensions {
    /// Reads what a state record owns besides its listed objects, such as a release or hooks. Only the resource type
    /// understands that part of the record.
    pub indirect_objects: fn(&Resource) -> IndirectObjects,
    pub uninstallers: &'static [Uninstaller],
    /// Readiness rules that are added to the built-in ones.
    pub readiness: &'static [KindRule],
    pub overwritten: &'static [OverwrittenField],
    pub node_operator: Option<&'static dyn NodeOperator>,
}

/// A field of a custom resource that its operator sets from what it observes, whatever the config says.
pub(crate) struct OverwrittenField {
    pub group: &'static str,
    pub kind: &'static str,
    pub path: &'static [&'static str],
}

impl Default for Extensions {
    fn default() -> Extensions {
        Extensions {
            indirect_objects: |_| IndirectObjects::default(),
            uninstallers: &[],
            readiness: &[],
            overwritten: &[],
            node_operator: None,
        }
    }
}

impl Extensions {
    /// Returns the self-uninstalling operator that uses one of these finalizers.
    pub fn uninstaller_behind(&self, finalizers: &[String]) -> Option<&'static Uninstaller> {
        self.uninstallers.iter().find(|it| finalizers.iter().any(|finalizer| finalizer == it.finalizer))
    }

    /// Returns the operator that uninstalls `release` when the resources in `triggers` are removed.
    pub fn uninstaller_of(&self, release: &Release, triggers: &[&Resource]) -> Option<&'static Uninstaller> {
        let behind = |trigger: &&Resource| self.uninstaller_behind(&(self.indirect_objects)(trigger).remote_finalizers);
        triggers.iter().filter_map(behind).find(|uninstaller| uninstaller.namespace == release.namespace)
    }

    /// Whether `object` is a CRD that an operator deletes as it uninstalls itself, although Helm would leave the CRD.
    pub fn uninstaller_deletes_crd(&self, object: &Object) -> bool {
        let group = object.name.split_once('.').map(|(_, group)| group).filter(|_| object::is_crd(object));
        self.uninstallers.iter().any(|it| group == Some(it.crd_group))
    }
}
