//! Checks the plans for drift, changed values and upgrades on an install of the EGS vendor's real charts. The vendor is
//! Avesha, and EGS is its GPU platform.

use serde_json::{Value, json};

use super::checkout::{CONFIG, Checkout};
use super::{install, with_workers_on};
use crate::installer::platform::EgsCluster;
use crate::support::{HelmMajor, Plan, Project};

const CONTROLLER_NAMESPACE: Option<&str> = Some("kubeslice-controller");
const CONTROLLER: &str = "controller/release";

fn plan(project: &Project) -> Plan {
    Plan { json: project.egs("plan --format json").run().assert_success().json() }
}

fn converge(project: &Project) {
    project.egs("apply --auto-approve").run().assert_success();
    plan(project).assert_empty();
}

fn drift_is_shown_exactly_and_repaired(project: &Project) {
    let hub = project.cluster("hub");
    let service = || hub.get("v1", "Service", CONTROLLER_NAMESPACE, "kubeslice-api-gw");
    hub.delete("v1", "Service", CONTROLLER_NAMESPACE, "kubeslice-api-gw");
    let deleted = plan(project);
    assert_eq!(deleted.actions(), ["update ui/release"]);
    assert_eq!(deleted.objects("ui/release"), ["create Service kubeslice-api-gw"]);
    converge(project);
    assert!(service().is_some());

    let deployment = || hub.get("apps/v1", "Deployment", CONTROLLER_NAMESPACE, "egs-queue-manager").unwrap();
    let map = || hub.get("v1", "ConfigMap", CONTROLLER_NAMESPACE, "egs-controller-config").unwrap();
    let before = (deployment()["spec"].clone(), map()["data"].clone());
    let mut spec = before.0.clone();
    let image = std::mem::replace(&mut spec["template"]["spec"]["containers"][0]["image"], json!("edited:1"));
    hub.edit("kubectl-set", &deployment(), json!({"spec": spec}));
    hub.edit("kubectl-edit", &map(), json!({"data": {"MAX_DELAYED_COUNT": "11"}}));
    let edited = plan(project);
    assert_eq!(edited.actions(), [format!("update {CONTROLLER}")]);
    let path = "spec.template.spec.containers[name=queue-manager].image";
    let shown = Vec::from_iter(edited.all_objects().map(|object| json!([object["diff"], object["changed_by"]])));
    let expected = [
        json!(["data.MAX_DELAYED_COUNT\n- '11'\n+ '10'\n", ["kubectl-edit"]]),
        json!([format!("{path}\n- edited:1\n+ {}\n", image.as_str().unwrap()), ["kubectl-set"]]),
    ];
    assert_eq!(shown, expected);
    converge(project);
    assert_eq!((deployment()["spec"].clone(), map()["data"].clone()), before);
}

fn a_changed_value_shows_its_lines_and_the_timestamps(project: &Project) {
    project.edit(CONFIG, |config| {
        config["kubeslice_controller_egs"]["inline_values"]["egs"] = json!({"gprManager": {"maxDelayedCount": 12}});
    });
    let plan = plan(project);
    assert_eq!(plan.actions(), [format!("update {CONTROLLER}")]);
    let timestamped = ["egs-gpr-manager", "kubeslice-controller-manager"];
    let mut expected = vec!["update ConfigMap egs-controller-config".to_owned()];
    expected
        .extend([timestamped[0], "egs-queue-manager", timestamped[1]].map(|name| format!("update Deployment {name}")));
    assert_eq!(plan.objects(CONTROLLER), expected);
    assert_eq!(plan.diff(CONTROLLER, "ConfigMap egs-controller-config"), "data.MAX_DELAYED_COUNT\n- '10'\n+ '12'\n");
    let variable = "spec.template.spec.containers[name=queue-manager].env[name=MAX_DELAYED_COUNT].value";
    assert_eq!(plan.diff(CONTROLLER, "Deployment egs-queue-manager"), format!("{variable}\n- '10'\n+ '12'\n"));
    let regenerated = "metadata.annotations[\"checksum/secret\"]\n- (generated)\n+ (generated)\n";
    for name in timestamped {
        assert_eq!(
            plan.diff(CONTROLLER, &format!("Deployment {name}")),
            format!("{regenerated}spec.template.{regenerated}")
        );
        assert!(plan.effects(CONTROLLER).contains(&format!("restart Deployment {name}")));
    }
    converge(project);
}

fn a_controller_upgrade_plans_nothing_on_the_workers(project: &Project) {
    let chart = "charts/kubeslice-controller-egs";
    project.edit(&format!("{chart}/Chart.yaml"), |chart| chart["version"] = json!("99.0.0"));
    project.edit(&format!("{chart}/values.yaml"), |values| values["kubeslice"]["controller"]["tag"] = json!("99"));
    let workers = || EgsCluster::of(project, "east").release_list();
    let (before, plan) = (workers(), plan(project));
    assert_eq!(plan.actions(), [format!("update {CONTROLLER}")]);
    assert!(plan.effects(CONTROLLER).contains(&"image Deployment kubeslice-controller-manager".to_owned()));
    converge(project);
    assert_eq!(workers(), before);
}

fn a_new_key_restarts_the_agents(project: &Project) {
    let (hub, east) = (project.cluster("hub"), project.cluster("east"));
    let agent = || -> Value {
        east.get("apps/v1", "Deployment", Some("kubeslice-system"), "egs-agent").unwrap()["spec"]["template"].clone()
    };
    let (before, token) = (agent(), hub.get("v1", "Secret", Some("kubeslice-avesha"), "kubeslice-rbac-rw-admin"));
    hub.edit("rotator", &token.unwrap(), json!({"stringData": {"token": "a-rotated-token"}}));
    let plan = plan(project);
    assert!(plan.effects("worker[east]/release").contains(&"restart Deployment egs-agent".to_owned()));
    assert!(!plan.json.to_string().contains("a-rotated-token"));
    converge(project);
    assert_ne!(agent(), before);
}

fn plans_are_accurate(helm: HelmMajor) {
    let checkout = Checkout::take();
    let project = checkout.project(Some(&|config| with_workers_on(config, &["east"])));
    project.use_helm(helm);
    install(&project);
    drift_is_shown_exactly_and_repaired(&project);
    a_changed_value_shows_its_lines_and_the_timestamps(&project);
    a_controller_upgrade_plans_nothing_on_the_workers(&project);
    a_new_key_restarts_the_agents(&project);
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn plans_are_accurate_on_helm_3() {
    plans_are_accurate(HelmMajor::Three);
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn plans_are_accurate_on_helm_4() {
    plans_are_accurate(HelmMajor::Four);
}
