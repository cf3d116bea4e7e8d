//! Checks that a saved plan is still valid. A saved plan is an approval, and holds nothing to execute: the apply plans
//! again, and continues only if the fresh plan does the same.

mod compare;
mod inputs;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use self::inputs::InputDigests;
use crate::plan::ConnectedCluster;
use crate::{Change, Diagnostic, Key, Plan, Reason};

const MOST_LISTED: usize = 20;
const PLAN_AGAIN: &str = "nothing was changed; make a new plan and review it";

/// What a plan depends on besides the changes that it shows. A fingerprint holds no key, and no value from the config.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    /// The id of the state, or `None` for a first plan, which has no state yet.
    lineage: Option<String>,
    /// The clusters by name. The local machine's name is empty.
    clusters: BTreeMap<String, ClusterFingerprint>,
    /// The digests of the inputs of each changed resource, by address.
    #[serde(rename = "bases")]
    input_digests: BTreeMap<String, InputDigests>,
    /// A digest of the state record of each removed resource, by address.
    records: BTreeMap<String, String>,
    /// The resources that lose `protect: true`.
    #[serde(default)]
    unprotected: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ClusterFingerprint {
    id: String,
    /// The id of the key with which the secret inputs on this cluster were digested. Without a key, they are left out.
    key_id: Option<String>,
}

impl Fingerprint {
    pub fn of(plan: &Plan) -> Fingerprint {
        Fingerprint::with_keys(plan, |_, connected| connected.stable_keys.first())
    }

    fn with_keys(plan: &Plan, key_of: impl for<'a> Fn(&str, &'a ConnectedCluster) -> Option<&'a Key>) -> Fingerprint {
        let eval = &plan.eval;
        let mark = |(name, connected): (&str, &ConnectedCluster)| {
            (
                name.to_owned(),
                ClusterFingerprint { id: connected.record.id.clone(), key_id: key_of(name, connected).map(Key::id) },
            )
        };
        let input_digests = eval.graph.nodes.iter().zip(&plan.nodes).filter_map(|(resource, planned)| {
            let (cluster, address) = (&resource.meta.cluster, resource.address.as_str());
            let key = key_of(cluster.as_deref().unwrap_or_default(), eval.connections.get(cluster)?);
            let effective = planned.change()?.effective_inputs.as_ref().unwrap_or(&planned.inputs);
            Some((address.to_owned(), InputDigests::of(effective, address, key)))
        });
        let records = plan.removals.iter().map(|old| {
            let record = &plan.state.resources[&old.address];
            // A `--replace` plans the same after it has been applied. Only the provider's details, such as a UID, tell
            // the new instance from the old. Without details, any apply since the plan may have replaced it.
            let instance = (old.reason == Reason::Requested).then(|| match &record.provider_data.details {
                Json::Null => plan.state.serial.into(),
                details => details.clone(),
            });
            (
                old.address.clone(),
                crate::digest::digest(json!([record.identity, record.provider_data.digest, instance])),
            )
        });
        Fingerprint {
            lineage: plan.has_stored_state.then(|| plan.state.lineage.clone()),
            clusters: eval.connections.connected().map(mark).collect(),
            input_digests: input_digests.collect(),
            records: records.collect(),
            unprotected: plan.unprotected.iter().map(|node| eval.graph.nodes[*node].address.to_string()).collect(),
        }
    }

    /// Fails unless `fresh` makes exactly the changes in `shown`, which are those of the plan that this fingerprint
    /// belongs to.
    pub fn check(&self, shown: &[Change], fresh: &Plan) -> Result<(), Vec<Diagnostic>> {
        if !fresh.is_complete() {
            let error = Diagnostic::error("the plan cannot be checked while a cluster is out of reach");
            return Err([fresh.unreachable(), &[error.help("nothing was changed; try again once it answers")]].concat());
        }
        // An unrelated apply may have given a cluster a new key since, so the key is chosen by its saved id.
        let now = Fingerprint::with_keys(fresh, |name, connected| {
            let id = self.clusters.get(name)?.key_id.as_ref()?;
            connected.stable_keys.iter().find(|key| key.id() == *id)
        });
        self.check_clusters_and_state(&now)?;
        if fresh.changes().is_empty() && !shown.is_empty() {
            let error = Diagnostic::error("the plan has been applied already, or its changes are no longer needed");
            return Err(error.help("nothing was changed, and there is nothing left to do").into());
        }
        let mut mismatches = compare::changes(shown, fresh.changes());
        mismatches.extend(self.unseen_differences(&now));
        refuse("the plan is out of date", mismatches, PLAN_AGAIN)
    }

    /// Fails if the dry runs of `fresh` found more to do than `shown`. This is for a saved plan that had no dry runs
    /// and has passed [`Fingerprint::check`].
    pub fn check_verified(&self, shown: &[Change], fresh: &Plan) -> Result<(), Vec<Diagnostic>> {
        let expected = compare::verified(shown, fresh.changes());
        let help = "nothing was changed; make a new plan with credentials that may write, and review it";
        refuse("a dry run shows what the read-only plan did not", compare::changes(&expected, fresh.changes()), help)?;
        self.check(&expected, fresh)
    }

    fn check_clusters_and_state(&self, now: &Fingerprint) -> Result<(), Vec<Diagnostic>> {
        let elsewhere = self.clusters.iter().filter_map(|(name, then)| {
            let id = &now.clusters.get(name).filter(|now| now.id != then.id)?.id;
            let error =
                format!("cluster {name}: its context leads to another cluster ({id}) than the plan's ({})", then.id);
            Some(
                Diagnostic::error(error).help("nothing was changed; point it at the right cluster, or make a new plan"),
            )
        });
        let errors: Vec<_> = elsewhere.collect();
        if !errors.is_empty() {
            return Err(errors);
        }
        if self.lineage.is_some() && self.lineage != now.lineage {
            let error = Diagnostic::error("the plan was made from another state than the one that is here");
            return Err(error.help("nothing was changed; apply it where that state is, or make a new plan").into());
        }
        Ok(())
    }

    /// Returns the differences that a diff may not show. Changes that only one plan has are reported elsewhere.
    fn unseen_differences<'a>(&'a self, now: &'a Fingerprint) -> Vec<(&'a str, String)> {
        let lifted = now.unprotected.difference(&self.unprotected);
        let mut mismatches =
            Vec::from_iter(lifted.map(|address| (address.as_str(), "it would lose its protection".into())));
        for (address, then) in &self.input_digests {
            let differences = now.input_digests.get(address).map(|now| then.differences(now)).unwrap_or_default();
            mismatches.extend(differences.into_iter().map(|what| (address.as_str(), what)));
        }
        let rewritten =
            self.records.iter().filter(|(address, then)| now.records.get(*address).is_some_and(|now| now != *then));
        mismatches.extend(
            rewritten.map(|(address, _)| (address.as_str(), "an apply since the plan may have changed it".to_owned())),
        );
        mismatches
    }
}

fn refuse(verdict: &str, mut mismatches: Vec<(&str, String)>, help: &str) -> Result<(), Vec<Diagnostic>> {
    if mismatches.is_empty() {
        return Ok(());
    }
    // Sorting by resource puts each difference next to its cause.
    mismatches.sort_by_key(|(address, _)| *address);
    let mut lines: Vec<String> = mismatches.iter().map(|(address, what)| format!("{address}: {what}")).collect();
    if lines.len() > MOST_LISTED {
        lines.splice(MOST_LISTED.., [format!("and {} more", mismatches.len() - MOST_LISTED)]);
    }
    Err(Diagnostic::error(format!("{verdict}\n{}", lines.join("\n"))).help(help).into())
}

/// Returns each key of either map, with its value in both maps.
fn paired<'a, K: Ord, V>(
    then: &'a BTreeMap<K, V>,
    now: &'a BTreeMap<K, V>,
) -> impl Iterator<Item = (&'a K, Option<&'a V>, Option<&'a V>)> {
    let keys: BTreeSet<&K> = then.keys().chain(now.keys()).collect();
    keys.into_iter().map(|key| (key, then.get(key), now.get(key)))
}
