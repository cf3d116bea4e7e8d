//! Checks a plan against what the sandbox's GPU operator then does, for random pods and upgrade policies.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Gpus, STATE, as_static, bare, budget, labelled, merged, pod, seeing_gpus, with_empty_dir, without_limits};
use crate::support::eventually;

const NODES: usize = 6;
const ROUNDS: u64 = 6;

fn random_pod(rng: &mut Rng, number: usize) -> Value {
    let traits = [
        (6, bare()),
        (6, with_empty_dir()),
        (16, as_static()),
        (16, seeing_gpus()),
        (8, labelled("budget", "none")),
        (6, labelled("budget", "ample")),
        (10, labelled("nvidia.com/gpu-driver-upgrade-drain.skip", "true")),
        (2, labelled("tier", "a")),
    ];
    let more = traits.iter().filter(|(odds, _)| rng.u8(..odds) == 0).fold(json!({}), |all, (_, one)| merged(all, one));
    pod(&format!("pod-{number}"), rng.usize(1..=NODES), [None, Some(0), Some(1), Some(2)][rng.usize(..4)], &more)
}

fn random_policy(rng: &mut Rng) -> Value {
    let flags = |rng: &mut Rng| json!({"force": rng.bool(), "deleteEmptyDir": rng.bool(), "timeoutSeconds": 100});
    let selector = |rng: &mut Rng| ["", "", "tier=a"][rng.usize(..3)];
    json!({
        "maxParallelUpgrades": rng.u8(..4),
        "maxUnavailable": (["50%", "100%"][rng.usize(..2)]),
        "waitForCompletion": {"podSelector": selector(rng), "timeoutSeconds": 50},
        "gpuPodDeletion": flags(rng),
        "drain": merged(flags(rng), &json!({"enable": rng.bool(), "podSelector": selector(rng)})),
    })
}

fn names(objects: impl IntoIterator<Item = Value>) -> BTreeSet<String> {
    objects.into_iter().map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_evicted_pods_and_the_stuck_nodes_are_those_that_the_plan_named() {
    let (gpus, mut totals) = (Gpus::new(NODES, json!({})), [0; 2]);
    let apply = |version: &str, policy: &Value| {
        gpus.configure(&json!({"driver": {"version": version, "upgradePolicy": policy}}));
        gpus.project.edit("egs.yaml", |config| config["resources"]["gpu"]["wait"] = json!(false));
        let plan = gpus.project.plan();
        gpus.project.apply_with("--allow-evictions");
        plan.json["changes"][0]["effects"].as_array().cloned().unwrap_or_default()
    };
    for seed in 0..ROUNDS {
        let (mut rng, version) = (Rng::with_seed(seed), format!("600.0.{seed}"));
        let pods = Vec::from_iter((0..14).map(|number| random_pod(&mut rng, number)));
        gpus.run(&[pods.clone(), vec![budget("none", 100), budget("ample", 0)]].concat());
        let policy = random_policy(&mut rng);
        let effects = apply(&version, &policy);
        let named = |kind: &str| {
            BTreeSet::from_iter(
                effects.iter().filter(|it| it["effect"] == kind).map(|it| it["name"].as_str().unwrap().to_owned()),
            )
        };

        // A failed node keeps its slot, so the limits are lifted once one has failed, to see what the others do.
        let has_ended = |(state, driver): (&String, &String)| {
            state == "upgrade-failed" || (state == "upgrade-done" && *driver == version)
        };
        let has_ended = || gpus.node_labels(STATE).iter().zip(&gpus.drivers()).all(has_ended);
        eventually("a node fails, or all are done", || {
            has_ended() || gpus.node_labels(STATE).contains(&"upgrade-failed".into())
        });
        apply(&version, &merged(policy.clone(), &without_limits()["driver"]["upgradePolicy"]));
        eventually("each node has failed or is done", has_ended);

        let left = gpus.pods().into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        let evicted = &names(pods.clone()) - &names(left);
        let stuck =
            names(gpus.nodes().into_iter().filter(|node| node["metadata"]["labels"][STATE] == "upgrade-failed"));
        assert_eq!(
            (named("eviction"), named("blocked_node")),
            (evicted.clone(), stuck.clone()),
            "seed {seed}: {policy}\n{}",
            json!(pods)
        );
        totals = [totals[0] + evicted.len(), totals[1] + stuck.len()];

        gpus.stop_all();
        let stuck = (1..=NODES).filter(|number| stuck.contains(&format!("gpu-{number}")));
        stuck.for_each(|number| gpus.edit_node(number, labelled(STATE, "upgrade-required")));
        eventually("every node is done", || has_ended() && gpus.node_labels(STATE) == ["upgrade-done"; NODES]);
    }
    assert!(totals.iter().all(|total| *total >= 5), "too few evictions or stuck nodes to prove much: {totals:?}");
}
