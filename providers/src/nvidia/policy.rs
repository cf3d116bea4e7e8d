//! The `upgradePolicy` of a ClusterPolicy or an NVIDIADriver, and the operator's version.

use serde_json::Value as Json;

use super::{labels, text};

/// The first version that restarts a driver without evictions if its digest is the same, and that gives each
/// NVIDIADriver a policy of its own.
const RESTART_ONLY: (u64, u64) = (26, 7);
const DEFAULT_TIMEOUT: u64 = 300;

/// How the operator treats a driver upgrade, by its version.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Generation {
    Before26_7,
    From26_7,
    Unknown,
}

impl Generation {
    /// Reads the version from the labels that the chart gives a ClusterPolicy.
    pub fn of(cluster_policy: &Json) -> Generation {
        let own = &cluster_policy["metadata"]["labels"];
        let labels = [
            &own["app.kubernetes.io/version"],
            &own[labels::CHART],
            &cluster_policy["spec"]["daemonsets"]["labels"][labels::CHART],
        ];
        let version = |label: &Json| {
            let mut numbers =
                text(label).trim_start_matches(|it: char| !it.is_ascii_digit()).split('.').map(str::parse);
            // A release is named after its year, and a build from source is not.
            Some((numbers.next()?.ok().filter(|year| *year >= 20)?, numbers.next()?.ok()?))
        };
        match labels.into_iter().find_map(version) {
            Some(version) if version >= RESTART_ONLY => Generation::From26_7,
            Some(_) => Generation::Before26_7,
            None => Generation::Unknown,
        }
    }
}

pub(super) struct Policy<'a> {
    json: &'a Json,
    pub is_automatic: bool,
}

/// The settings of `podDeletion` or of `drain`.
pub(super) struct Removal {
    /// The key under which the settings stand.
    pub key: &'static str,
    pub force: bool,
    pub deletes_empty_dirs: bool,
    /// Zero means no limit.
    pub timeout_seconds: u64,
}

impl<'a> Policy<'a> {
    /// Returns the policy for the nodes of `driver`, which is an NVIDIADriver, or else for those of the ClusterPolicy.
    pub fn of(cluster_policy: &'a Json, driver: Option<&'a Json>) -> Policy<'a> {
        let (spec, own) = (&cluster_policy["spec"], driver.map(|driver| &driver["spec"]["upgradePolicy"]));
        if let Some(json) = own.filter(|own| own.is_object() || Generation::of(cluster_policy) == Generation::From26_7)
        {
            return Policy { json, is_automatic: json["autoUpgrade"] != false };
        }
        let json = &spec["driver"]["upgradePolicy"];
        Policy { json, is_automatic: json["autoUpgrade"] == true && spec["sandboxWorkloads"]["enabled"] != true }
    }

    /// Returns `None` if there is no limit.
    pub fn max_parallel(&self) -> Option<usize> {
        usize::try_from(self.json["maxParallelUpgrades"].as_u64().unwrap_or(1)).ok().filter(|most| *most > 0)
    }

    /// Returns how many of `nodes` may be unavailable at once.
    pub fn max_unavailable(&self, nodes: usize) -> usize {
        let given = &self.json["maxUnavailable"];
        let percent = given.as_str().and_then(|it| it.strip_suffix('%')?.parse::<usize>().ok()).unwrap_or(25);
        given
            .as_u64()
            .and_then(|count| usize::try_from(count).ok())
            .unwrap_or(nodes.saturating_mul(percent).div_ceil(100))
    }

    /// Returns the selector of the pods that a cordoned node waits for.
    pub fn awaited_selector(&self) -> Option<&'a str> {
        self.json["waitForCompletion"]["podSelector"].as_str().filter(|selector| !selector.is_empty())
    }

    pub fn waits_for_ever(&self) -> bool {
        self.json["waitForCompletion"]["timeoutSeconds"].as_u64().unwrap_or(0) == 0
    }

    pub fn pod_deletion(&self) -> Removal {
        self.removal("podDeletion")
    }

    pub fn drain(&self) -> Option<Removal> {
        (self.json["drain"]["enable"] == true).then(|| self.removal("drain"))
    }

    pub fn drain_selector(&self) -> Option<&'a str> {
        self.drain().and(self.json["drain"]["podSelector"].as_str()).filter(|selector| !selector.is_empty())
    }

    fn removal(&self, key: &'static str) -> Removal {
        let own = &self.json[key];
        let timeout_seconds = own["timeoutSeconds"].as_u64().unwrap_or(DEFAULT_TIMEOUT);
        Removal { key, force: own["force"] == true, deletes_empty_dirs: own["deleteEmptyDir"] == true, timeout_seconds }
    }
}
