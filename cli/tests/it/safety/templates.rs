//! Tests of changing a StatefulSet's `volumeClaimTemplates`, and of the PVCs created from them.

use super::{Type, bound, for_each_type, stands};
use crate::support::Project;
use crate::survival::DATABASE;
use crate::truth::converge;
use crate::types::own;

for_each_type!(a_larger_claim_template_grows_its_claims_and_stops_no_pod);

fn a_larger_claim_template_grows_its_claims_and_stops_no_pod(project: Project, of: Type) {
    let set = DATABASE
        .replace("serviceName: db", "serviceName: db\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}");
    of.declare(&project, &[&set], "");
    project.apply();
    let (disk, pod) = (bound(&project, "data-db-0"), own(&project, "v1", "Pod", "db-0").unwrap());
    of.declare(&project, &[&set.replace("1Gi", "2Gi")], "");
    let plan = project.plan();
    assert_eq!(plan.objects("app"), ["replace StatefulSet db", "update PersistentVolumeClaim data-db-0"]);
    assert_eq!(plan.diff("app", "PersistentVolumeClaim data-db-0"), "spec.resources.requests.storage\n- 1Gi\n+ 2Gi\n");
    assert!(plan.effects("app").is_empty() && plan.change("app")["data_loss"] == false);
    converge(&project);
    assert_eq!(bound(&project, "data-db-0")["spec"]["resources"]["requests"]["storage"], "2Gi");
    assert!(stands(&project, &disk) && stands(&project, &pod));

    of.declare(&project, &[&DATABASE.replace("1Gi", "2Gi")], "");
    project.apply();
    of.declare(&project, &[DATABASE], "");
    assert!(project.plan().json["warnings"].to_string().contains("reach only new claims, and not data-db-0"));
}
