//! The status of one revision, as Helm writes it in a release record.

use std::fmt;

use crate::helm::Verb;

/// A revision's status. `Pending` covers Helm's `pending-*` statuses and `uninstalling`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RevisionStatus {
    Pending(Verb),
    Deployed,
    Superseded,
    Failed,
    Uninstalled,
    Unknown,
}

const NAMES: [(RevisionStatus, &str); 8] = [
    (RevisionStatus::Pending(Verb::Install), "pending-install"),
    (RevisionStatus::Pending(Verb::Upgrade), "pending-upgrade"),
    (RevisionStatus::Pending(Verb::Rollback), "pending-rollback"),
    (RevisionStatus::UNINSTALLING, "uninstalling"),
    (RevisionStatus::Deployed, "deployed"),
    (RevisionStatus::Superseded, "superseded"),
    (RevisionStatus::Failed, "failed"),
    (RevisionStatus::Uninstalled, "uninstalled"),
];

impl RevisionStatus {
    pub const UNINSTALLING: RevisionStatus = RevisionStatus::Pending(Verb::Delete);

    pub(super) fn parse(label: &str) -> RevisionStatus {
        NAMES.into_iter().find(|(_, name)| *name == label).map_or(RevisionStatus::Unknown, |(status, _)| status)
    }

    pub(super) fn as_str(self) -> &'static str {
        NAMES.into_iter().find(|(status, _)| *status == self).map_or("unknown", |(_, name)| name)
    }
}

impl fmt::Display for RevisionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
