//! Checks on a real node that a failed Helm hook is reported with its container's log.

use serde_json::json;

use super::{App, Type, Workload};
use crate::truth::{SETTINGS, converge};
use crate::types::{config_map, live_object};

const FROM_THE_CONFIG: &str = "plum-orchard-lantern";
const FROM_THE_CLUSTER: &str = "quartz-harbour-finch";

/// Returns a hook Job that prints both secrets and exits with `code`. No keyword such as `password` precedes them, so
/// egs must recognise them by value.
fn migration(code: u8) -> String {
    let script =
        format!("echo dialling $FIRST now; echo trying $SECOND next; echo table $((40 + 2)) is locked; exit {code}");
    let from_secret = json!({"secretKeyRef": {"name": "database", "key": "word"}});
    Workload::new("Job", "migrate", &script)
        .annotations(json!({"helm.sh/hook": "pre-install", "helm.sh/hook-delete-policy": "hook-failed"}))
        .container(
            "env",
            json!([{"name": "FIRST", "value": "{{ .Values.word }}"}, {"name": "SECOND", "valueFrom": from_secret}]),
        )
        .yaml()
}

#[test]
#[ignore = "needs root and containerd; .ci/run installs it, and runs it"]
fn a_failed_hook_shows_its_log_without_secrets_although_its_policy_deletes_it() {
    let mut app = App::new(Type::Chart);
    app.project.set_env("WORD", FROM_THE_CONFIG);
    let (hub, namespace) = (app.project.cluster("hub"), app.project.name());
    hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    hub.apply(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "database", "namespace": namespace},
        "stringData": {"word": FROM_THE_CLUSTER},
    }));
    app.config("secrets: {word: {env: WORD}}", "values: {word: '${{ secrets.word }}'}");

    app.objects(&[SETTINGS, &migration(3)]);
    app.fail()
        .assert_stderr(&app.display_name("Job", "migrate"))
        .assert_stderr("exit code 3")
        .assert_stderr("| dialling (secret) now")
        .assert_stderr("| trying (secret) next")
        .assert_stderr("| table 42 is locked")
        .assert_never_shows(FROM_THE_CONFIG)
        .assert_never_shows(FROM_THE_CLUSTER);
    assert_eq!(live_object(&app.project, "batch/v1", "Job", "migrate"), None);
    assert_eq!(config_map(&app.project, "settings"), None);

    app.objects(&[SETTINGS, &migration(0)]);
    converge(&app.project);
    assert_eq!(live_object(&app.project, "batch/v1", "Job", "migrate").unwrap()["status"]["succeeded"], 1);
    assert!(config_map(&app.project, "settings").is_some());
}
