//! Tests of cluster changes that happen between the plan and a deletion.

use super::{DISK, SETTINGS, SPARE, Type, create_owned, for_each_type, still_exists};
use crate::support::{Outcome, Project, eventually};
use crate::survival::create_unmanaged;
use crate::types::{config_map, resources};

for_each_type!(
    an_object_that_is_recreated_after_the_plan_stays,
    a_pvc_created_after_the_plan_stops_the_deletion_of_its_owner
);

/// Runs `command` until a resource blocks in `./wait`, calls `meanwhile`, and then lets the command finish.
fn run_with_pause<T>(project: &Project, command: &str, meanwhile: impl FnOnce() -> T) -> (Outcome, T) {
    project.write_script("wait", "touch waiting; while [ -e waiting ]; do sleep 0.05; done");
    let running = project.egs(&format!("{command} --auto-approve")).spawn();
    eventually("the plan is made", || project.path("waiting").exists());
    let made = meanwhile();
    std::fs::remove_file(project.path("waiting")).unwrap();
    (running.finish(), made)
}

fn an_object_that_is_recreated_after_the_plan_stays(project: Project, resource_type: Type) {
    let recreate = |name: &str| {
        let mut copy = config_map(&project, name).unwrap();
        project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), name);
        copy["metadata"].as_object_mut().unwrap().retain(|key, _| ["name", "labels", "annotations"].contains(&&**key));
        create_unmanaged(&project, &copy.to_string())
    };
    let last = "last: {type: command, needs: [app], run: ['true'], destroy: [./wait]}";
    resources(&project, "", &[&resource_type.resource(&project, &[SPARE, SETTINGS], ""), last]);
    project.apply();

    let first = "first: {type: command, run: [./wait]}";
    resources(&project, "", &[first, &resource_type.resource(&project, &[SETTINGS], "needs: [first]"), last]);
    let (apply, recreated) = run_with_pause(&project, "apply", || recreate("spare"));
    apply.assert_success().assert_stderr("spare stays: it was recreated since the plan");
    assert!(still_exists(&project, &recreated));

    let (destroy, recreated) = run_with_pause(&project, "destroy", || recreate("settings"));
    destroy.assert_success().assert_stderr("settings stays: it was recreated since the plan");
    assert!(still_exists(&project, &recreated));
}

fn a_pvc_created_after_the_plan_stops_the_deletion_of_its_owner(project: Project, resource_type: Type) {
    resource_type.declare(&project, &[SPARE, SETTINGS], "");
    project.apply();
    let first = "first: {type: command, run: [./wait]}";
    resources(&project, "", &[first, &resource_type.resource(&project, &[SETTINGS], "needs: [first]")]);
    let owner = config_map(&project, "spare").unwrap();
    let (apply, disk) = run_with_pause(&project, "apply", || create_owned(&project, DISK, &[&owner]));
    apply.assert_failure().assert_stderr("would now also delete PersistentVolumeClaim");
    assert!(still_exists(&project, &owner) && still_exists(&project, &disk));
}

#[test]
fn a_saved_plan_does_not_delete_a_recreated_object() {
    let project = crate::types::with_namespace();
    Type::Chart.declare(&project, &[SPARE], "");
    project.apply();
    project.egs("plan --destroy --out saved").run().assert_success();
    project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "spare");
    let recreated = create_unmanaged(&project, SPARE);
    project.egs("apply saved").run().assert_failure().assert_stderr("it was recreated since the plan");
    assert!(still_exists(&project, &recreated));
}
