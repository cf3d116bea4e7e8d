//! Kills egs before each of its writes to a Helm release record, and checks that the next run recovers. This covers
//! every release status and the middle of each hook.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;

use crate::support::{Fault, Project, Proxy, eventually};
use crate::survival::{history, hook};
use crate::truth::{SETTINGS, app, chart, converge};
use crate::types::{config_map, with_namespace};

const EVENTS: &str = "'pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,pre-delete,post-delete'";

/// Kills `command` after `count` of its writes to release records have succeeded. Returns false if the command finished
/// without another write.
fn kill_after(project: &Project, proxy: &Proxy, command: &str, count: usize) -> bool {
    let writes = Arc::new(AtomicUsize::new(0));
    let seen_writes = writes.clone();
    proxy.rule(move |seen| {
        let is_creation = seen.method == "POST" && String::from_utf8_lossy(seen.body).contains("helm.sh/release.v1");
        let is_record = seen.method != "GET" && (is_creation || seen.path.contains("sh.helm.release"));
        let so_far = seen_writes.fetch_add((is_record && !seen.path.contains("dryRun")).into(), Ordering::SeqCst);
        (is_record && so_far >= count).then_some(Fault::Reset)
    });
    let mut run = project.egs(&format!("{command} --auto-approve")).spawn();
    eventually("egs is held up, or has ended", || writes.load(Ordering::SeqCst) > count || run.has_ended());
    let is_blocked = writes.load(Ordering::SeqCst) > count;
    if is_blocked {
        run.signal(Signal::KILL);
    }
    run.finish();
    proxy.rule(|_| None);
    is_blocked
}

/// For each write, runs `begin`, kills `command` at that write, and runs `finish`. Returns the release histories that
/// the kills left.
fn kill_at_each_write(command: &str, begin: impl Fn(&Project), finish: impl Fn(&Project)) -> BTreeSet<String> {
    let mut histories = BTreeSet::new();
    for count in 1.. {
        let mut project = with_namespace();
        let [hub, _west] = project.behind_proxies();
        let note = format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: note, annotations: {{helm.sh/hook: {EVENTS}}}}}}}"
        );
        let check = "{{ if eq (.Values.greeting | default \"\") \"bad\" }}\n".to_owned()
            + &hook("check", "post-upgrade", "always-fails")
            + "\n{{ end }}";
        chart(&project, &[SETTINGS, &note, &check]);
        app(&project, "");
        begin(&project);
        if !kill_after(&project, &hub, command, count) {
            break;
        }
        histories.insert(history(&project, "app").join(" "));
        finish(&project);
    }
    histories
}

fn converges_on(project: &Project, greeting: &str) {
    converge(project);
    assert_eq!(config_map(project, "settings").unwrap()["data"]["greeting"], greeting);
    let statuses = history(project, "app");
    let is_closed = |status: &String| ["failed", "superseded"].contains(&status.as_str());
    assert!(
        statuses.split_last().is_some_and(|(last, rest)| last == "deployed" && rest.iter().all(is_closed)),
        "{statuses:?}"
    );
}

#[test]
fn a_killed_install_is_finished() {
    let histories = kill_at_each_write("apply", |_| {}, |project| converges_on(project, "hello"));
    assert_eq!(Vec::from_iter(histories), ["pending-install"]);
}

#[test]
fn a_killed_upgrade_is_finished() {
    let begin = |project: &Project| {
        project.apply();
        app(project, "values: {greeting: hi}");
    };
    let histories = kill_at_each_write("apply", begin, |project| converges_on(project, "hi"));
    assert_eq!(Vec::from_iter(histories), ["deployed deployed", "deployed pending-upgrade"]);
}

#[test]
fn after_a_killed_rollback_the_good_config_is_applied() {
    let begin = |project: &Project| {
        project.apply();
        app(project, "on_failure: rollback, values: {greeting: bad}");
    };
    let finish = |project: &Project| {
        app(project, "");
        converges_on(project, "hello");
    };
    let histories = Vec::from_iter(kill_at_each_write("apply", begin, finish));
    let rolling_back = ["deployed failed", "deployed failed deployed", "deployed failed pending-rollback"];
    assert_eq!(histories, [&rolling_back[..], &["deployed pending-upgrade"]].concat());
}

#[test]
fn a_killed_uninstall_is_finished() {
    let finish = |project: &Project| {
        project.destroy();
        assert_eq!((config_map(project, "settings"), config_map(project, "note")), (None, None));
        assert!(history(project, "app").is_empty());
    };
    let histories = kill_at_each_write("destroy", |project| _ = project.apply(), finish);
    assert_eq!(Vec::from_iter(histories), ["deployed", "uninstalling"]);
}
