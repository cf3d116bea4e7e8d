//! The profiles, which make a sandbox cluster imitate a managed Kubernetes platform. Each is a file in `profiles/`.

mod rule;

use std::time::{Duration, Instant};

use kube::Client;
use kube::api::PostParams;
use serde::Deserialize;
use serde_json::Value;

use self::rule::Rule;
pub(crate) use self::rule::create;
use crate::Error;
use crate::cluster::Cluster;
use crate::settings::Profile;

const SETUP_TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(100);

/// The content of a profile's file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Imitation {
    pub api_server_flags: Vec<String>,
    /// The cluster-scoped objects that a new cluster gets.
    objects: Vec<Value>,
    /// An object that the profile's policies refuse. The cluster is not ready until they do.
    refuses: Option<Value>,
    rules: Vec<Rule>,
}

impl Imitation {
    pub fn of(profile: Option<Profile>) -> Result<Imitation, Error> {
        let Some(profile) = profile else { return Ok(Imitation::default()) };
        let text = match profile {
            Profile::Aks => include_str!("../../profiles/aks.yaml"),
            Profile::Autopilot => {
                concat!(include_str!("../../profiles/gke.yaml"), include_str!("../../profiles/autopilot.yaml"))
            }
            Profile::Eks => include_str!("../../profiles/eks.yaml"),
            Profile::Gke => include_str!("../../profiles/gke.yaml"),
            Profile::OpenShift => include_str!("../../profiles/openshift.yaml"),
            Profile::Rancher => include_str!("../../profiles/rancher.yaml"),
        };
        serde_saphyr::from_str(text).map_err(|error| Error::StandIn { name: profile.name(), reason: error.to_string() })
    }

    /// Creates the profile's objects with `client`, and waits until its policies apply to the cluster's users.
    pub async fn install(&self, cluster: &Cluster, client: &Client) -> Result<(), Error> {
        for object in &self.objects {
            create(client, object, &PostParams::default())
                .await
                .map_err(|error| Error::cluster(&cluster.name, error))?;
        }
        let Some(refused) = &self.refuses else { return Ok(()) };
        let (user, dry_run, began) =
            (cluster.client()?, PostParams { dry_run: true, field_manager: None }, Instant::now());
        while create(&user, refused, &dry_run).await.is_ok() {
            if began.elapsed() > SETUP_TIMEOUT {
                let awaited = format!("the admission policies of cluster {}", cluster.name);
                return Err(Error::Timeout { awaited, waited: SETUP_TIMEOUT });
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(())
    }

    /// Applies the rules to one cluster until the future is dropped.
    pub async fn run(self, client: Client) {
        futures::future::join_all(self.rules.into_iter().map(|rule| rule.run(client.clone()))).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_parses_and_has_rules() {
        for profile in Profile::ALL {
            assert!(!Imitation::of(Some(profile)).unwrap().rules.is_empty(), "{}", profile.name());
        }
    }
}
