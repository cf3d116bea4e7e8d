//! Tests of signals, and of other egs runs, during an apply.

use std::fs;

use rustix::process::{Pid, Signal, test_kill_process};

use crate::support::{Project, Running, eventually};

/// The step `slow` runs until the file `go` appears.
const CONFIG: &str = "resources:
  slow:  {type: command, cluster: hub, run: [sh, slow.sh]}
  after: {type: command, cluster: hub, run: [touch, after], needs: [slow]}";
const SLOW: &str = "echo $$ > pid.new && mv pid.new pid; while [ -e pid ] && [ ! -e go ]; do sleep 0.05; done";

fn start_apply() -> (Project, Running) {
    let project = Project::on_shared_clusters();
    project.config(CONFIG);
    project.write("slow.sh", SLOW);
    let apply = project.egs("apply --auto-approve").spawn();
    eventually("the slow step runs", || project.path("pid").exists());
    (project, apply)
}

#[test]
fn an_apply_locks_out_other_writers_but_not_readers() {
    let (project, apply) = start_apply();
    for writer in ["apply --auto-approve", "destroy --auto-approve"] {
        project.egs(writer).run().assert_failure().assert_stderr("locked by `egs apply`, process");
    }
    project.egs("plan").run().assert_success();
    project.egs("state list").run().assert_success().assert_stdout("incomplete");
    project.write("go", "");
    apply.finish().assert_success();
    project.egs("apply").run().assert_success().assert_stdout("No changes");
}

#[test]
fn the_first_signal_lets_running_steps_finish_and_starts_no_more() {
    let (project, mut apply) = start_apply();
    apply.signal(Signal::TERM);
    apply.await_stderr("Stopping");
    project.write("go", "");
    apply.finish().assert_failure().assert_stdout("Apply stopped").assert_stdout("1 done, 0 failed, 1 held back");
    assert_eq!(project.plan().actions(), ["create after"]);
}

#[test]
fn the_second_signal_exits_at_once_and_kills_child_processes() {
    let (project, mut apply) = start_apply();
    apply.signal(Signal::INT);
    apply.await_stderr("Stopping");
    apply.signal(Signal::INT);
    apply.finish().assert_failure().assert_stderr("interrupted");

    let child = Pid::from_raw(project.read("pid").trim().parse().unwrap()).unwrap();
    // Where nothing reaps orphans, as in many containers, a dead child stays as a zombie.
    let is_zombie = || fs::read_to_string(format!("/proc/{child}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    eventually("the child is dead", || test_kill_process(child).is_err() || is_zombie());

    project.write("go", "");
    project.apply();
    assert!(project.path("after").exists());
}

#[test]
fn a_signal_at_the_prompt_ends_the_run() {
    let project = Project::on_shared_clusters();
    project.config(CONFIG);
    let mut apply = project.egs("apply").typing("").spawn();
    apply.await_stderr("[yes/no]");
    apply.signal(Signal::INT);
    apply.finish().assert_failure().assert_stderr("interrupted");
    assert_eq!(project.plan().actions(), ["create after", "create slow"]);
}

#[test]
fn a_signal_ends_a_run_that_is_stuck_in_reading_its_config() {
    let project = Project::new();
    project.program("mkfifo", "egs.yaml").run().assert_success();
    let run = project.egs("validate").spawn();
    // Opening the FIFO blocks until egs has opened the other end.
    let _silent = fs::File::options().write(true).open(project.path("egs.yaml")).unwrap();
    run.signal(Signal::TERM);
    assert_ne!(run.finish().code, Some(0));
}
