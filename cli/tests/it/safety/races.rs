//! Tests of cluster changes that happen between the plan and a deletion.

use super::{DISK, SETTINGS, SPARE, Type, for_each_type, plant_owned, stands};
use crate::support::{Outcome, Project, eventually};
use crate::survival::plant;
use crate::types::{config_map, resources};

for_each_type!(an_object_that_is_recreated_after_the_plan_stays, a_claim_that_comes_after_the_plan_stops_the_step);

/// Runs `command` until a resource blocks in `./wait`, calls `meanwhile`, and then lets the command finish.
fn interrupted<T>(project: &Project, command: &str, meanwhile: impl FnOnce() -> T) -> (Outcome, T) {
    project.write_script("wait", "touch waiting; while [ -e waiting ]; do sleep 0.05; done");
    let running = project.egs(&format!("{command} --auto-approve")).spawn();
    eventually("the plan is made", || project.path("waiting").exists());
    let made = meanwhile();
    std::fs::remove_file(project.path("waiting")).unwrap();
    (running.finish(), made)
}

fn an_object_that_is_recreated_after_the_plan_stays(project: Project, of: Type) {
    let recreate = |name: &str| {
        let mut copy = config_map(&project, name).unwrap();
        project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), name);
        copy["metadata"].as_object_mut().unwrap().retain(|key, _| ["name", "labels", "annotations"].contains(&&**key));
        plant(&project, &copy.to_string())
    };
    let last = "last: {type: command, needs: [app], run: ['true'], destroy: [./wait]}";
    resources(&project, "", &[&of.resource(&project, &[SPARE, SETTINGS], ""), last]);
    project.apply();

    let first = "first: {type: command, run: [./wait]}";
    resources(&project, "", &[first, &of.resource(&project, &[SETTINGS], "needs: [first]"), last]);
    let (apply, successor) = interrupted(&project, "apply", || recreate("spare"));
    apply.assert_success().assert_stderr("spare stays: it was recreated since the plan");
    assert!(stands(&project, &successor));

    let (destroy, successor) = interrupted(&project, "destroy", || recreate("settings"));
    destroy.assert_success().assert_stderr("settings stays: it was recreated since the plan");
    assert!(stands(&project, &successor));
}

fn a_claim_that_comes_after_the_plan_stops_the_step(project: Project, of: Type) {
    of.declare(&project, &[SPARE, SETTINGS], "");
    project.apply();
    let first = "first: {type: command, run: [./wait]}";
    resources(&project, "", &[first, &of.resource(&project, &[SETTINGS], "needs: [first]")]);
    let owner = config_map(&project, "spare").unwrap();
    let (apply, disk) = interrupted(&project, "apply", || plant_owned(&project, DISK, &[&owner]));
    apply.assert_failure().assert_stderr("would now also delete PersistentVolumeClaim");
    assert!(stands(&project, &owner) && stands(&project, &disk));
}

#[test]
fn a_saved_plan_deletes_no_later_object_of_the_same_name() {
    let project = crate::types::with_namespace();
    Type::Chart.declare(&project, &[SPARE], "");
    project.apply();
    project.egs("plan --destroy --out saved").run().assert_success();
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "spare");
    let successor = plant(&project, SPARE);
    project.egs("apply saved").run().assert_failure().assert_stderr("it was recreated since the plan");
    assert!(stands(&project, &successor));
}
