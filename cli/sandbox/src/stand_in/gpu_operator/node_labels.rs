//! Gives a simulated GPU node the labels and resources that the operator, its feature discovery, its device plugin and
//! its MIG manager would.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Map, Value, json};

use super::operands::{DRIVER, OTHERS, is_on};
use super::{LAG, Operator, World, is_ready, label, text};
use crate::simulator::gpus;

const MIG_CONFIG: &str = "nvidia.com/mig.config";
const MIG_STATE: &str = "nvidia.com/mig.config.state";
/// These annotations hold the profile that the MIG manager has last tried, and the one that is in effect.
const MIG_TRIED: &str = "sandbox.invalid/mig-tried";
const MIG_APPLIED: &str = "sandbox.invalid/mig-applied";
const MIG_OFF: &str = "all-disabled";
/// A driver whose version has this word leaves its node with one GPU fewer.
const LOSES_GPU: &str = "loses-gpu";

/// Returns the name of a profile's slices and how many a GPU has, as in `("1g.10gb", 7)`.
fn slices(profile: &str) -> Option<(&str, u64)> {
    let name = profile.strip_prefix("all-")?;
    let units: u64 = name.split_once("g.").filter(|(_, memory)| memory.ends_with("gb"))?.0.parse().ok()?;
    Some((name, 7u64.checked_div(units).filter(|count| *count > 0)?))
}

fn version_of(driver: &Pod) -> Option<&str> {
    let image = driver.spec.as_ref()?.containers.first()?.image.as_ref()?;
    image.rsplit_once(':')?.1.strip_suffix("-ubuntu24.04")
}

fn annotation<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.annotations().get(key).map(String::as_str)
}

impl Operator {
    pub(super) async fn label_node(&mut self, world: &World, node: &Node) -> kube::Result<()> {
        let is_left_out = label(node, "nvidia.com/gpu.deploy.operands") == "false";
        let mut labels = Map::from_iter([("nvidia.com/gpu.present".to_owned(), json!("true"))]);
        for operand in OTHERS.iter().map(|(.., operand)| *operand).chain(["driver"]) {
            // A label that someone has set, such as `pre-installed` for the driver, stays.
            let key = format!("nvidia.com/gpu.deploy.{operand}");
            let own = node.labels().get(&key).map_or("true", String::as_str);
            labels.insert(key, json!((!is_left_out).then_some(own)));
        }
        let version = world.pod(DRIVER, node).filter(|pod| is_ready(pod)).and_then(version_of);
        let reported = version.and_then(|version| version.split('-').next());
        labels.extend(reported.map(|it| ("nvidia.com/cuda.driver-version.full".to_owned(), json!(it))));
        labels.retain(|key, value| node.labels().get(key).map(String::as_str) != value.as_str());
        if !labels.is_empty() {
            self.patch_node(node, json!({"metadata": {"labels": labels}})).await?;
        }
        if is_on(&world.policy, "migManager") && !is_left_out {
            self.apply_mig_profile(world, node).await?;
        }
        match version {
            None if world.pod(DRIVER, node).is_some() => Ok(()),
            version => self.offer_gpus(world, node, version.is_some_and(|it| it.contains(LOSES_GPU))).await,
        }
    }

    async fn apply_mig_profile(&mut self, world: &World, node: &Node) -> kube::Result<()> {
        let (profile, age) =
            (Some(label(node, MIG_CONFIG)).filter(|it| !it.is_empty()).unwrap_or(MIG_OFF), self.age(node, MIG_CONFIG));
        let (state, is_in_place) =
            (label(node, MIG_STATE), annotation(node, MIG_APPLIED).unwrap_or(MIG_OFF) == profile);
        let metadata = match () {
            () if annotation(node, MIG_TRIED) == Some(profile) || (age < LAG && !state.is_empty()) => return Ok(()),
            () if state != "pending" => json!({"labels": {MIG_STATE: "pending"}}),
            () if self.age(node, MIG_STATE) < LAG => return Ok(()),
            () => {
                let has_own_profiles = !text(&world.policy["spec"]["migManager"]["config"]["name"]).is_empty();
                let is_known =
                    [MIG_OFF, "all-balanced"].contains(&profile) || slices(profile).is_some() || has_own_profiles;
                let is_idle = self.pods_on(node, "").await?.iter().all(|pod| !super::eviction::holds_gpus(pod));
                match is_in_place || (is_known && is_idle) {
                    true => {
                        json!({"labels": {MIG_STATE: "success"}, "annotations": {MIG_TRIED: profile, MIG_APPLIED: profile}})
                    }
                    false => json!({"labels": {MIG_STATE: "failed"}, "annotations": {MIG_TRIED: profile}}),
                }
            }
        };
        self.age(node, MIG_STATE);
        // The resources change before the state does, so that whoever sees `success` sees them too.
        if let Some(applied) = metadata["annotations"][MIG_APPLIED].as_str() {
            let mut changed = node.clone();
            changed.annotations_mut().insert(MIG_APPLIED.into(), applied.into());
            self.offer_gpus(world, &changed, false).await?;
        }
        self.patch_node(node, json!({"metadata": metadata})).await
    }

    async fn offer_gpus(&self, world: &World, node: &Node, has_lost_one: bool) -> kube::Result<()> {
        let (name, each) = match annotation(node, MIG_APPLIED).and_then(slices) {
            Some((name, each)) if world.policy["spec"]["mig"]["strategy"] == "mixed" => {
                (format!("nvidia.com/mig-{name}"), each)
            }
            slices => (gpus::RESOURCE.to_owned(), slices.map_or(1, |(_, each)| each)),
        };
        let wanted = json!({name: ((gpus::PER_NODE - u64::from(has_lost_one)) * each).to_string()});
        let offered = node.status.iter().flat_map(|status| status.allocatable.iter().flatten());
        let offered = Map::from_iter(
            offered.filter(|(name, _)| name.starts_with("nvidia.com/")).map(|(name, it)| (name.clone(), json!(it.0))),
        );
        if wanted.as_object() == Some(&offered) {
            return Ok(());
        }
        let removed = offered.into_iter().map(|(name, _)| (name, Value::Null));
        let resources = Map::from_iter(removed.chain(wanted.as_object().cloned().unwrap_or_default()));
        let patch = Patch::Merge(json!({"status": {"capacity": resources, "allocatable": resources}}));
        Api::<Node>::all(self.client.clone())
            .patch_status(&node.name_any(), &PatchParams::default(), &patch)
            .await
            .map(drop)
    }
}
