//! Checks that egs runs hooks as Helm does: for each event, in the same order, with the same deletions, and also when
//! one fails.

use serde_json::json;

use super::comparison::{Comparison, RunResult, Settings, two_clusters};
use super::difference::assert_same;
use super::{Helm, config_map_hook, pod_hook};
use crate::support::Project;
use crate::survival::hook as job_hook;
use crate::truth::{SERVICE, SETTINGS, WEB};

const BEFORE: &str = "'pre-install,pre-upgrade,pre-rollback,pre-delete'";
const AFTER: &str = "'post-install,post-upgrade,post-rollback,post-delete'";

/// A Secret that keeps `password` across upgrades, and generates a new `nonce` each time.
const LOGIN: &str = r#"
{{- $live := lookup "v1" "Secret" .Release.Namespace "login" }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data:
  password: {{ dig "data" "password" (randAlphaNum 20 | b64enc) $live }}
  nonce: {{ randAlphaNum 20 | b64enc }}"#;

fn write_chart(project: &Project, name: &str) {
    let with = |events: &str, weight: &str, policy: &str| {
        let policy =
            if policy.is_empty() { String::new() } else { format!(", helm.sh/hook-delete-policy: '{policy}'") };
        format!("{events}, helm.sh/hook-weight: '{weight}'{policy}")
    };
    let image = |event: &str| format!(r#"{{{{ eq .Values.fails "{event}" | ternary "always-fails" "run" }}}}"#);
    let templates = [
        // Weights sort numerically, so 10 follows 9. Equal weights sort by name, and then by kind.
        config_map_hook("a-last", &with(BEFORE, "10", "")),
        config_map_hook("b-ninth", &with(BEFORE, "9", "before-hook-creation")),
        config_map_hook("z-first", &with(BEFORE, "-5", "hook-succeeded")),
        config_map_hook("twin", &with(BEFORE, "0", "hook-succeeded")),
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: twin, annotations: {{helm.sh/hook: {BEFORE}}}}}}}"),
        config_map_hook("no-weight", BEFORE),
        pod_hook("migrate", &with("'pre-install,pre-upgrade'", "5", "hook-succeeded,hook-failed"), &image("pre")),
        config_map_hook("early", &with(AFTER, "-1", "hook-succeeded")),
        job_hook("verify", &with("'post-install,post-upgrade'", "1", "before-hook-creation"), &image("post")),
        config_map_hook("late", &with(AFTER, "2", "before-hook-creation,hook-failed")),
        config_map_hook("on-rollback", "post-rollback"),
        pod_hook("farewell", &with("pre-delete", "1", "hook-succeeded"), "run"),
        pod_hook("probe", "test", "run"),
    ];
    let all = [WEB, SERVICE, SETTINGS, LOGIN].map(str::to_owned).into_iter().chain(templates);
    project.write(&format!("{name}/chart/Chart.yaml"), "{apiVersion: v2, name: chart, version: 1.0.0}");
    project.write(&format!("{name}/chart/values.yaml"), "fails: never");
    project.write(&format!("{name}/chart/templates/all.yaml"), &Vec::from_iter(all).join("\n---\n"));
    project.write(&format!("{name}/chart/templates/NOTES.txt"), "This is revision {{ .Release.Revision }}.");
}

fn flags(flags: &'static str) -> Settings {
    Settings { flags, ..Settings::default() }
}

fn statuses(result: &RunResult) -> Vec<&str> {
    result.snapshot.releases().iter().map(|release| release["info"]["status"].as_str().unwrap()).collect()
}

fn created_hooks(result: &RunResult) -> String {
    Vec::from_iter(result.order.iter().filter_map(|step| step.strip_prefix("create hook "))).join(" ")
}

fn compare_release_lifecycle(project: &Project, name: &str, helm: Helm) {
    write_chart(project, name);
    let mut comparison = Comparison::new(project, name, helm);
    assert_eq!(
        created_hooks(&comparison.deploy(&flags(""), 0)),
        "configmaps/z-first configmaps/no-weight secrets/twin configmaps/twin pods/migrate configmaps/b-ninth \
         configmaps/a-last configmaps/early jobs/verify configmaps/late"
    );
    assert_eq!(statuses(&comparison.deploy(&flags("--set greeting=hi"), 0)), ["superseded", "deployed"]);

    let stopped = comparison.deploy(&flags("--set fails=pre"), 1);
    assert!(created_hooks(&stopped).ends_with("pods/migrate"), "{:#?}", stopped.order);
    assert_eq!(statuses(&stopped), ["superseded", "deployed", "failed"]);

    let undone = comparison.deploy(&flags("--set fails=post --atomic"), 1);
    assert!(created_hooks(&undone).contains("configmaps/on-rollback"), "{:#?}", undone.order);

    let [ours, theirs] = comparison.uninstall();
    assert!(created_hooks(&ours).contains("pods/farewell"), "{:#?}", ours.order);
    // After the same steps as Helm, egs also deletes the hook objects that Helm leaves behind.
    let (shared, further) = ours.order.split_at(theirs.order.len().min(ours.order.len()));
    assert_same("the order of an uninstall", &json!(shared), &json!(theirs.order));
    assert!(further.iter().all(|step| step.starts_with("delete hook ")), "{further:#?}");
    assert_eq!((ours.snapshot.records, ours.snapshot.objects), (json!({}), json!({})));
}

fn compare_failed_install(project: &Project, name: &str, helm: Helm) {
    write_chart(project, name);
    let mut comparison = Comparison::new(project, name, helm);
    assert_eq!(statuses(&comparison.deploy(&flags("--set fails=post"), 1)), ["failed"]);
}

#[test]
fn hooks_objects_and_release_records_match_helm_3_and_helm_4() {
    let project = two_clusters();
    for (major, helm) in [(3, Helm::Three), (4, Helm::Four)] {
        compare_release_lifecycle(&project, &format!("life-{major}"), helm);
        compare_failed_install(&project, &format!("failure-{major}"), helm);
    }
}
