//! Tests of changing a StatefulSet's `volumeClaimTemplates`, and of the PVCs created from them.

use super::{Type, for_each_type, still_exists, wait_until_bound};
use crate::support::Project;
use crate::survival::DATABASE;
use crate::truth::converge;
use crate::types::live_object;

for_each_type!(a_larger_claim_template_resizes_its_pvcs_and_restarts_no_pod);

fn a_larger_claim_template_resizes_its_pvcs_and_restarts_no_pod(project: Project, resource_type: Type) {
    let set = DATABASE
        .replace("serviceName: db", "serviceName: db\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}");
    resource_type.declare(&project, &[&set], "");
    project.apply();
    let (disk, pod) = (wait_until_bound(&project, "data-db-0"), live_object(&project, "v1", "Pod", "db-0").unwrap());
    resource_type.declare(&project, &[&set.replace("1Gi", "2Gi")], "");
    let plan = project.plan();
    assert_eq!(plan.objects("app"), ["replace StatefulSet db", "update PersistentVolumeClaim data-db-0"]);
    assert_eq!(plan.diff("app", "PersistentVolumeClaim data-db-0"), "spec.resources.requests.storage\n- 1Gi\n+ 2Gi\n");
    assert!(plan.effects("app").is_empty() && plan.change("app")["data_loss"] == false);
    converge(&project);
    assert_eq!(wait_until_bound(&project, "data-db-0")["spec"]["resources"]["requests"]["storage"], "2Gi");
    assert!(still_exists(&project, &disk) && still_exists(&project, &pod));

    resource_type.declare(&project, &[&DATABASE.replace("1Gi", "2Gi")], "");
    project.apply();
    resource_type.declare(&project, &[DATABASE], "");
    assert!(project.plan().json["warnings"].to_string().contains("reach only new claims, and not data-db-0"));
}
