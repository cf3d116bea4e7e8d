//! Tests of `--log-file` and `EGS_LOG`. The tests of secrets also search the log.

use std::os::unix::fs::PermissionsExt;

use crate::support::Fault;
use crate::truth::{WEB, app, chart};
use crate::types::{resources, with_namespace};

#[test]
fn the_log_has_requests_retries_helm_calls_and_waits_and_goes_into_an_archive() {
    let mut project = with_namespace();
    let [hub, _west] = project.behind_proxies();
    let mut is_first = true;
    hub.rule(move |it| {
        (it.path.contains("/deployments/") && std::mem::take(&mut is_first)).then_some(Fault::Status(503))
    });
    chart(&project, &[WEB]);
    let later = "later: {type: lookup, needs: [app], api_version: v1, kind: ConfigMap, namespace: $NAME, name: never, timeout: 1s}";
    let reader = "reader: {type: command, run: [echo, '${{ resources.later.data.a }}']}";
    resources(&project, "", &[&crate::truth::app_with(""), later, reader]);
    project.egs("apply --auto-approve --log-file log").run().assert_failure().assert_never_shows("status=200");
    let log = project.read("log");
    for parts in [
        &["egs version=", r#"command="apply""#][..],
        &[r#"request context="hub" method=PATCH"#, "/deployments/web?dryRun=All", "status=20", "took="],
        &["retrying", "/deployments/web", "503 Service Unavailable"],
        &[r#"helm arguments="install app"#, "code=0", "took="],
        &[r#"scheduled step="later""#, r#"waits_for=["app"]"#],
        &[r#"step="later""#, "waiting: ConfigMap"],
        &["ERROR", "gave up after"],
        &["exit code=1"],
    ] {
        assert!(log.lines().any(|line| parts.iter().all(|part| line.contains(part))), "no {parts:?} in\n{log}");
    }
    assert!(!log.contains("first-token"));
    assert_eq!(project.path("log").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    project.egs("troubleshoot --log-file log --skip-logs").run().assert_success();
    let extract = project.program("tar", "-xzOf egs-troubleshoot.tar.gz egs-troubleshoot/egs.log");
    extract.run().assert_stdout(r#"command="apply""#).assert_stdout(r#"command="troubleshoot""#);
}

#[test]
fn the_variable_sets_the_level_and_alone_logs_to_standard_error() {
    let project = with_namespace();
    chart(&project, &[""]);
    app(&project, "");
    let plan = |level: &str| project.egs("plan --format json").env("EGS_LOG", level).run();
    assert_eq!(plan("DEBUG").assert_stderr("status=200").json()["complete"], true);
    plan("info").assert_stderr("exit code=0").assert_never_shows("status=200");
    plan("egs.log").assert_failure().assert_stderr("name a file with --log-file");
    project.egs("plan --log-file absent/log").run().assert_failure().assert_stderr("cannot use absent/log");
}
