//! Tests of recovery after egs is killed, or cannot write its state, in the middle of an apply.

use std::fs;

use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::json;

use super::{history, hook, job, resume_job, run_failing, suspended, uid};
use crate::support::{Project, Running, eventually};
use crate::truth::{SETTINGS, WEB, app, chart, converge, on_each_helm, web};
use crate::types::{config_map, live_object, resources, with_namespace};

on_each_helm!(a_release_that_egs_left_pending_is_recovered, a_release_that_someone_else_is_changing_is_not_touched);

fn apply_until_hook(project: &Project, name: &str) -> Running {
    let apply = project.egs("apply --auto-approve").spawn();
    eventually("the hook is there", || job(project, name).is_some());
    apply
}

fn kill(run: Running) {
    run.signal(Signal::KILL);
    assert_eq!(run.finish().code, None);
}

fn a_release_that_egs_left_pending_is_recovered(project: Project) {
    // With this delete policy, nothing deletes the leftover Job.
    let setup = hook("setup", "post-install, helm.sh/hook-delete-policy: hook-failed", "setup");
    chart(&project, &[WEB, SETTINGS, &suspended(&setup)]);
    app(&project, "");
    kill(apply_until_hook(&project, "setup"));
    assert_eq!(history(&project, "app"), ["pending-install"]);
    let first = web(&project);

    chart(&project, &[WEB, &setup]);
    let plan = project.plan();
    assert!(plan.change("app")["notes"].to_string().contains("egs left revision 1 pending-install"));
    assert_eq!(
        (plan.objects("app"), plan.effects("app")),
        (vec!["delete ConfigMap settings".into()], vec!["hook Job setup".into()])
    );
    converge(&project);
    assert_eq!(history(&project, "app"), ["failed", "deployed"]);
    assert_eq!(job(&project, "setup").unwrap()["status"]["succeeded"], 1);
    assert!(config_map(&project, "settings").is_none());

    let migrate = hook("migrate", "pre-upgrade", "migrate");
    chart(&project, &[WEB, &suspended(&migrate)]);
    app(&project, "values: {image: 'web:2'}");
    kill(apply_until_hook(&project, "migrate"));
    assert_eq!(history(&project, "app"), ["failed", "deployed", "pending-upgrade"]);
    chart(&project, &[WEB, &migrate]);
    converge(&project);
    assert_eq!(history(&project, "app"), ["failed", "superseded", "failed", "deployed"]);
    assert_eq!(uid(&web(&project)), uid(&first));
    assert_eq!(web(&project)["spec"]["template"]["spec"]["containers"][0]["image"], "web:2");
}

fn a_release_that_someone_else_is_changing_is_not_touched(project: Project) {
    chart(&project, &[SETTINGS, &suspended(&hook("migrate", "pre-upgrade", "migrate"))]);
    app(&project, "");
    project.apply();
    // The revision that Helm creates inherits every label that egs put on the previous one.
    let theirs = project.cluster("hub").helm("upgrade app ./chart -n $NAME").spawn();
    eventually("their hook is there", || job(&project, "migrate").is_some());
    for command in ["apply", "destroy"] {
        run_failing(&project, command).assert_stderr("is pending-upgrade, and egs did not start");
    }
    resume_job(&project, "migrate");
    theirs.finish().assert_success();
    assert_eq!(history(&project, "app"), ["superseded", "deployed"]);
}

#[test]
fn neither_helm_nor_its_files_outlive_a_kill() {
    let project = with_namespace();
    let helm = fs::read_link(project.path("../bin/helm")).unwrap();
    fs::remove_file(project.path("../bin/helm")).unwrap();
    // This fake Helm keeps running even after its connection and its pipes close.
    let script = format!(
        "[ $1 = install ] || exec '{}' \"$@\"\necho $$ > pid.new; mv pid.new pid; exec sleep 600",
        helm.display()
    );
    project.write_script("../bin/helm", &script);
    chart(&project, &[SETTINGS]);
    app(&project, "");
    let apply = project.egs("apply --auto-approve").spawn();
    eventually("Helm runs", || project.path("pid").exists());
    kill(apply);
    let child = Pid::from_raw(project.read("pid").trim().parse().unwrap()).unwrap();
    let is_zombie = || fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    eventually("Helm is dead", || test_kill_process(child).is_err() || is_zombie());
    assert_eq!(crate::support::files(&project.path("../tmp")), Vec::<std::path::PathBuf>::new());
}

#[test]
fn a_hook_that_is_still_running_is_waited_for() {
    let project = with_namespace();
    let (hub, migrate) = (project.cluster("hub"), |image| hook("migrate", "pre-install", image));
    chart(&project, &[SETTINGS, &migrate("never-scheduled")]);
    app(&project, "");
    kill(apply_until_hook(&project, "migrate"));
    let pod = || hub.list("v1", "Pod", Some(project.name())).pop().filter(|pod| pod["status"]["conditions"].is_array());
    eventually("its pod is there", || pod().is_some());
    let state = |state| {
        json!({"containerStatuses": [{"name": "run", "image": "", "imageID": "", "ready": false,
        "restartCount": 0, "state": state}]})
    };
    hub.edit_status(&pod().unwrap(), state(json!({"running": {}})));

    let first = job(&project, "migrate").unwrap();
    chart(&project, &[SETTINGS, &migrate("migrate")]);
    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("is still running");
    assert_eq!(uid(&job(&project, "migrate").unwrap()), uid(&first));
    hub.edit_status(&pod().unwrap(), state(json!({"terminated": {"exitCode": 0}})));
    apply.finish().assert_success();
}

#[test]
fn a_resumed_install_does_not_repeat_a_pre_install_hook_that_passed() {
    let project = with_namespace();
    let check = |image| hook("check", "pre-install", image);
    chart(&project, &[WEB, &check("check")]);
    app(&project, "values: {image: never-ready}");
    let apply = project.egs("apply --auto-approve").spawn();
    eventually("the objects are written", || live_object(&project, "apps/v1", "Deployment", "web").is_some());
    kill(apply);
    let first = job(&project, "check").unwrap();
    app(&project, "");
    converge(&project);
    assert_eq!(uid(&job(&project, "check").unwrap()), uid(&first));
}

#[test]
fn after_a_full_disk_the_next_apply_finishes() {
    let project = with_namespace();
    let map = |n| {
        format!(
            "m{n}: {{type: manifest, objects: [{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m{n}, \
                namespace: $NAME}}}}]}}"
        )
    };
    let lines: Vec<String> = (0..12).map(map).collect();
    resources(&project, "", &Vec::from_iter(lines.iter().map(String::as_str)));
    let maps = || {
        project
            .cluster("hub")
            .list("v1", "ConfigMap", Some(project.name()))
            .iter()
            .filter(|it| it["metadata"]["name"] != "kube-root-ca.crt")
            .count()
    };
    // The limits are in blocks of 512 bytes: too small for the first state snapshot, and then for the journal. The
    // output goes through a pipe, which the limit does not affect.
    for blocks in [0, 9] {
        let limited = format!(
            "trap '' XFSZ; (ulimit -f {blocks}; {} apply --auto-approve; echo exit $?) 2>&1 | cat",
            env!("CARGO_BIN_EXE_egs")
        );
        project.write_script("limited", &limited);
        project.program(project.path("limited"), "").run().assert_stdout("File too large").assert_stdout("exit 1");
    }
    assert!((1..12).contains(&maps()), "{}", maps());
    converge(&project);
    assert_eq!(maps(), 12);
    project.destroy();
    assert_eq!(maps(), 0);
}

#[test]
fn a_failed_pre_install_hook_runs_again_even_if_the_install_adopts_an_object() {
    let project = with_namespace();
    super::create_unmanaged(&project, "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}");
    // Creation timestamps have a resolution of one second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    chart(&project, &[SETTINGS, &hook("check", "pre-install", "always-fails")]);
    app(&project, "");
    for _ in 0..2 {
        run_failing(&project, "apply").assert_stderr("check has failed");
    }
}

#[test]
fn a_pod_that_a_bad_template_has_broken_does_not_block_its_statefulset() {
    let project = with_namespace();
    let broken = super::DATABASE.replace("image: db", "image: always-fails");
    chart(&project, &[&broken]);
    project.write("other.yaml", &broken.replace("db", "other"));
    let config = |timeout| {
        let other = format!("other: {{type: manifest, namespace: $NAME, file: other.yaml, timeout: {timeout}}}");
        resources(&project, "", &[&crate::truth::app_with(&format!("timeout: {timeout}")), &other]);
    };
    config("3s");
    project.failing_apply();
    let pods = || project.cluster("hub").list("v1", "Pod", Some(project.name()));
    let crashing = || pods().iter().filter(|pod| pod.to_string().contains("CrashLoopBackOff")).count();
    crate::support::eventually("both pods crash", || crashing() == 2);
    chart(&project, &[super::DATABASE]);
    project.write("other.yaml", &super::DATABASE.replace("db", "other"));
    config("2m");
    let plan = project.plan();
    assert_eq!(plan.effects("app"), ["image StatefulSet db", "restart Pod db-0", "restart StatefulSet db"]);
    assert!(plan.effects("other").contains(&"restart Pod other-0".into()));
    project.apply().assert_stderr("/db-0 (CrashLoopBackOff)").assert_stderr("/other-0 (CrashLoopBackOff)");
}
