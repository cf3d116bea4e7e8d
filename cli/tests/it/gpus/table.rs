//! Checks the plan for each kind of change, each field of the upgrade policy and each obstacle. An opt-in test runs the
//! same tables on NVIDIA's own chart.

use serde_json::{Value, json};

use super::{
    CHART, Gpus, NEW_DRIVER, as_static, bare, budget, disruptions, labelled, merged, pod, seeing_gpus, with_empty_dir,
    without_limits,
};
use crate::support::{Project, eventually};

const ALL: &str = "dcgm-exporter device-plugin driver feature-discovery mig-manager operator-validator toolkit";

#[test]
fn the_tables_hold_for_version_25_3() {
    with_the_stand_in_chart("v25.3.4");
}

#[test]
fn the_tables_hold_for_version_26_7() {
    with_the_stand_in_chart("v26.7.0");
}

fn with_the_stand_in_chart(version: &str) {
    let project = Project::with_own_sandbox();
    project.copy_fixture("gpu");
    check(project, version);
}

/// `project` has the chart of this version in its folder `gpu-operator`.
pub fn check(project: Project, version: &str) {
    project.edit(&format!("{CHART}/Chart.yaml"), |chart| {
        (chart["version"], chart["appVersion"]) = (json!(version), json!(version))
    });
    let sharing =
        json!({"devicePlugin": {"config": {"create": true, "name": "sharing", "data": {"any": "version: v1"}}}});
    let without_cdi = json!({"cdi": {"enabled": false}});
    let gpus = Gpus::install(project, 8, merged(without_limits(), &merged(sharing, &without_cdi)));
    let is_new = version.starts_with("v26");
    gpus.run(&[pod("train", 1, Some(8), &json!({}))]);
    changes(&gpus, version, is_new);
    limits(&gpus);
    obstacles(&gpus);
    gpus.stop_all();
    nvidia_drivers(&gpus, is_new);
}

/// Returns the operands that a change restarts, by their short names.
fn restarts(change: &Value) -> String {
    let effects = change["effects"].as_array().unwrap().iter();
    let own = effects.filter(|it| it["effect"] == "restart" && it["kind"] == "DaemonSet" && it["namespace"].is_null());
    let short = |effect: &Value| {
        ["nvidia-", "container-", "gpu-", "-daemonset"]
            .iter()
            .fold(effect["name"].as_str().unwrap().to_owned(), |name, part| name.replace(part, ""))
    };
    let mut names = Vec::from_iter(own.map(short));
    names.sort();
    names.join(" ")
}

fn planned(gpus: &Gpus, values: &Value) -> Value {
    gpus.configure(values);
    gpus.project.plan().change("gpu").clone()
}

fn changes(gpus: &Gpus, version: &str, is_new: bool) {
    let (evicts, before_26_7) = ("evicts train", if is_new { "" } else { "evicts train" });
    let but_the_driver = ALL.replace(" driver", "");
    let rows = [
        (json!({"driver": {"version": NEW_DRIVER}}), "driver", evicts),
        (json!({"driver": {"env": [{"name": "A", "value": "b"}]}}), "driver", evicts),
        (json!({"driver": {"manager": {"version": "v9"}}}), "driver", evicts),
        (json!({"driver": {"kernelModuleType": "open"}}), "driver", evicts),
        (json!({"driver": {"rdma": {"enabled": true}}}), "driver", evicts),
        (json!({"gdrcopy": {"enabled": true}}), "driver", evicts),
        (json!({"hostPaths": {"rootFS": "/host"}}), "driver", evicts),
        (json!({"driver": {"resources": {"limits": {"memory": "4Gi"}}}}), "driver", before_26_7),
        (json!({"daemonsets": {"priorityClassName": "system-cluster-critical"}}), ALL, before_26_7),
        (
            json!({"driver": {"nvidiaDriverCRD": {"enabled": true}}}),
            "",
            if is_new { evicts } else { "may block gpu-1" },
        ),
        (json!({"driver": {"enabled": false}}), "", "may evict train"),
        (json!({"driver": {"usePrecompiled": true, "upgradePolicy": {"autoUpgrade": false}}}), "", "may evict train"),
        (json!({"toolkit": {"version": "v9"}}), "toolkit", ""),
        (json!({"cdi": {"enabled": true, "default": true}}), "device-plugin mig-manager toolkit", ""),
        (json!({"validator": {"env": [{"name": "A", "value": "b"}]}}), "operator-validator", ""),
        (json!({"validator": {"version": "v9"}}), &but_the_driver, ""),
        (json!({"mig": {"strategy": "mixed"}}), "device-plugin feature-discovery operator-validator", ""),
        (json!({"devicePlugin": {"version": "v9"}}), "device-plugin", ""),
        (json!({"devicePlugin": {"config": {"default": "any"}}}), "device-plugin feature-discovery", ""),
        (json!({"devicePlugin": {"config": {"data": {"any": "version: v1 # edited"}}}}), "", ""),
        (json!({"driver": {"upgradePolicy": {"maxParallelUpgrades": 3}}}), "", ""),
    ];
    for (values, restarted, disrupted) in rows {
        let change = planned(gpus, &values);
        assert_eq!((&*restarts(&change), &*disruptions(&change).join(", ")), (restarted, disrupted), "{values}");
    }

    let set_version =
        |version: &str| gpus.project.edit(&format!("{CHART}/Chart.yaml"), |it| it["version"] = json!(version));
    set_version(&format!("{version}1").replace(".01", ".1"));
    let change = planned(gpus, &json!({}));
    assert_eq!(
        (restarts(&change), disruptions(&change)),
        (ALL.into(), vec![if is_new { "may evict train" } else { evicts }.into()])
    );
    set_version(version);

    gpus.set_mig_profile("all-1g.10gb");
    assert_eq!(disruptions(gpus.project.plan().change("mig")), ["may block gpu-1"]);
}

fn upgrade(gpus: &Gpus, policy: &Value) -> Value {
    planned(gpus, &json!({"driver": {"version": NEW_DRIVER, "upgradePolicy": policy}}))
}

fn limits(gpus: &Gpus) {
    let rows = [
        (json!({}), "restarts at once on: gpu-1", "evicts train"),
        (json!({"autoUpgrade": false}), "autoUpgrade is off", ""),
        (json!({"maxParallelUpgrades": 3}), "on 3 of these nodes at a time", "evicts train"),
        (json!({"maxUnavailable": "20%"}), "on 2 of these nodes at a time", "evicts train"),
    ];
    for (policy, note, disrupted) in rows {
        let change = upgrade(gpus, &policy);
        assert!(change["notes"].to_string().contains(note), "{policy}: {}", change["notes"]);
        assert_eq!(disruptions(&change).join(", "), disrupted, "{policy}");
    }
    let sandboxed = json!({"driver": {"version": NEW_DRIVER}, "sandboxWorkloads": {"enabled": true}});
    assert_eq!(disruptions(&planned(gpus, &sandboxed)), [""; 0]);

    gpus.edit_node(1, labelled("nvidia.com/gpu-driver-upgrade.skip", "true"));
    assert_eq!(disruptions(&upgrade(gpus, &json!({}))), [""; 0]);
    gpus.edit_node(1, json!({"metadata": {"labels": {"nvidia.com/gpu-driver-upgrade.skip": null}}}));

    gpus.edit_node(8, json!({"spec": {"unschedulable": true}}));
    let blocked = disruptions(&upgrade(gpus, &json!({"maxUnavailable": 1})));
    assert_eq!(blocked, Vec::from_iter((1..8).map(|it| format!("blocks gpu-{it}")).chain(["may evict train".into()])));
    gpus.edit_node(8, json!({"spec": {"unschedulable": null}}));
}

fn obstacles(gpus: &Gpus) {
    let (none, one) = (json!({}), Some(1));
    let mut agent = pod("agent", 8, one, &labelled("app", "agent"));
    agent["spec"].as_object_mut().unwrap().remove("nodeName");
    agent["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "gpu-8"});
    let template = json!({"metadata": {"labels": {"app": "agent"}}, "spec": agent["spec"]});
    let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
    let agent = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent", "namespace": "default"}, "spec": spec});
    gpus.run(&[
        pod("bare", 2, one, &bare()),
        pod("beside", 2, Some(0), &labelled("nvidia.com/gpu-driver-upgrade-drain.skip", "true")),
        pod("ray", 3, one, &with_empty_dir()),
        pod("web", 3, None, &labelled("tier", "web")),
        pod("static", 4, one, &as_static()),
        pod("guarded", 5, one, &labelled("budget", "none")),
        pod("free", 5, one, &none),
        pod("slow", 6, one, &json!({"spec": {"terminationGracePeriodSeconds": 600}})),
        pod("visible", 7, None, &seeing_gpus()),
        budget("none", 1),
        agent,
    ]);
    eventually("the DaemonSet has its pod", || gpus.pods().iter().any(|pod| pod["spec"]["nodeName"] == "gpu-8"));

    let usual = "blocks gpu-2, blocks gpu-3, blocks gpu-4, blocks gpu-5, blocks gpu-8, evicts free, evicts slow, \
        evicts train, may block gpu-6, may block gpu-7";
    let outcome = |policy: &Value| disruptions(&upgrade(gpus, policy));
    assert_eq!(outcome(&none).join(", "), usual);
    // Each row has a policy, what the plan loses with it, and what it gains.
    let rows = [
        (json!({"gpuPodDeletion": {"force": true}}), "blocks gpu-2", "evicts bare, evicts beside"),
        (json!({"gpuPodDeletion": {"deleteEmptyDir": true}}), "blocks gpu-3", "evicts ray"),
        (json!({"gpuPodDeletion": {"timeoutSeconds": 900}}), "may block gpu-6", ""),
        (json!({"waitForCompletion": {"podSelector": "budget", "timeoutSeconds": 0}}), "evicts free", "may evict free"),
        (
            json!({"waitForCompletion": {"podSelector": "tier!=web,budget!=none", "timeoutSeconds": 9}}),
            "evicts free, evicts slow, evicts train",
            "may evict free, may evict slow, may evict train",
        ),
        (
            json!({"drain": {"enable": true}}),
            "blocks gpu-4, blocks gpu-8, may block gpu-6",
            "may block gpu-4, may block gpu-8",
        ),
        (
            json!({"drain": {"enable": true, "deleteEmptyDir": true, "force": true}}),
            "blocks gpu-2, blocks gpu-3, blocks gpu-4, blocks gpu-8, may block gpu-6",
            "evicts bare, evicts ray, evicts web, may block gpu-2, may block gpu-4, may block gpu-8",
        ),
        (
            json!({"drain": {"enable": true, "podSelector": "tier=web"}}),
            "blocks gpu-2, blocks gpu-3, blocks gpu-4, blocks gpu-5, blocks gpu-8, may block gpu-6",
            "evicts web, may block gpu-2, may block gpu-3, may block gpu-4, may block gpu-5, may block gpu-8",
        ),
        (
            json!({"maxParallelUpgrades": 1}),
            "evicts free, evicts slow, evicts train",
            "may evict free, may evict slow, may evict train",
        ),
    ];
    for (policy, lost, gained) in rows {
        let (now, usual) = (outcome(&policy), Vec::from_iter(usual.split(", ").map(String::from)));
        let only_in =
            |a: &[String], b: &[String]| Vec::from_iter(a.iter().filter(|it| !b.contains(it)).cloned()).join(", ");
        assert_eq!((&*only_in(&usual, &now), &*only_in(&now, &usual)), (lost, gained), "{policy}");
    }
}

fn nvidia_drivers(gpus: &Gpus, is_new: bool) {
    let with_crd = |more: Value| merged(json!({"driver": {"nvidiaDriverCRD": {"enabled": true}}}), &more);
    gpus.configure(&with_crd(json!({})));
    gpus.project.apply();
    gpus.run(&[pod("train", 1, Some(8), &json!({}))]);
    let outcome = |values| disruptions(&planned(gpus, &with_crd(values))).join(", ");
    assert_eq!(outcome(json!({"driver": {"version": NEW_DRIVER}})), "evicts train");
    assert_eq!(
        outcome(json!({"driver": {"resources": {"limits": {"memory": "4Gi"}}}})),
        if is_new { "" } else { "evicts train" }
    );

    gpus.configure(&with_crd(json!({"driver": {"version": NEW_DRIVER}, "validator": {"version": "always-fails"}})));
    gpus.failing_apply("--allow-evictions")
        .assert_stderr("has failed its driver upgrade")
        .assert_stderr("the validator is not ready");
}
