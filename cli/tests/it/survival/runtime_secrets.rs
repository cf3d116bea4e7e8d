//! Tests of `runtime_secrets`: Secrets that a chart's Jobs create or fill, such as OpenBao's only copy of its unseal
//! key.

use serde_json::json;

use super::{history, hook, job, resume_job, run_failing, suspended, uid};
use crate::support::{HelmMajor, Project, eventually};
use crate::truth::chart;
use crate::types::{decoded, live_object, resources, with_namespace, write_chart};

const BLANK: &str = "{apiVersion: v1, kind: Secret, data: {key: ''}, metadata: {name: unseal, \
    annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed}}}";
const APP: &str = "app: {type: chart, chart: ./chart, namespace: $NAME, runtime_secrets: [unseal]}";

fn fill(project: &Project) {
    let blank = live_object(project, "v1", "Secret", "unseal").unwrap();
    project.cluster("hub").edit("kubectl-patch", &blank, json!({"data": {"key": "a2V5"}}));
}

fn key(project: &Project) -> String {
    decoded(&live_object(project, "v1", "Secret", "unseal").unwrap()["data"]["key"])
}

#[test]
fn a_filled_secret_survives_an_adoption_an_edit_and_a_new_install() {
    for helm in [HelmMajor::Three, HelmMajor::Four] {
        let project = with_namespace();
        project.use_helm(helm);
        chart(&project, &[BLANK, "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}"]);
        resources(&project, "", &[APP]);
        project.cluster("hub").helm("install app ./chart -n $NAME").run().assert_success();
        fill(&project);
        for flags in ["", "--replace app"] {
            project.apply_with(flags);
            project.plan().assert_empty();
            assert_eq!(key(&project), "key");
        }
    }
}

#[test]
fn an_install_that_fails_after_its_own_hooks_keeps_the_secret_and_does_not_repeat_them() {
    let project = with_namespace();
    let init = suspended(&hook("init", "post-install", "hook"));
    let migrate = hook("migrate", "'post-install,post-upgrade'", "hook");
    let refused = migrate.replace("restartPolicy: Never", "restartPolicy: Sometimes");
    resources(&project, "", &[APP]);
    chart(&project, &[BLANK, &init, &refused]);
    project.replace("egs.yaml", "runtime_secrets", "dry_run: warn, runtime_secrets");
    std::thread::scope(|scope| {
        scope.spawn(|| run_failing(&project, "apply"));
        eventually("the Job is there", || job(&project, "init").is_some());
        fill(&project);
        resume_job(&project, "init");
    });
    let first = job(&project, "init").unwrap();
    run_failing(&project, "apply");
    chart(&project, &[BLANK, &init, &migrate]);
    project.apply();
    assert_eq!((key(&project).as_str(), uid(&job(&project, "init").unwrap())), ("key", uid(&first)));
    assert_eq!(history(&project, "app").last().unwrap(), "deployed");
}

#[test]
fn a_runtime_secret_is_deleted_by_a_destroy_unless_data_is_kept() {
    let project = with_namespace();
    write_chart(&project, "chart", "1.0.0", "");
    resources(&project, "", &["app: {type: chart, chart: ./chart, namespace: $NAME, runtime_secrets: [unseal]}"]);
    project.cluster("hub").apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "unseal", "namespace": project.name()}}),
    );
    for (flag, stays) in [("--keep-data", true), ("", false)] {
        project.apply();
        project.egs(&format!("destroy --auto-approve {flag}")).run().assert_success().assert_stdout("unseal");
        assert_eq!(live_object(&project, "v1", "Secret", "unseal").is_some(), stays);
    }
}
