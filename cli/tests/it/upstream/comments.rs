//! Tests of pull request comments and read-only plans, on the EGS vendor's real config and charts. The vendor is
//! Avesha, and EGS is its GPU platform.

use std::io::Write;

use serde_json::{Value, json};

use super::checkout::{CONFIG, Checkout};
use super::{REGISTRY_PASSWORD, install, with_credentials, with_workers_on};
use crate::review::read_only::reader_role;
use crate::support::Plan;

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn a_first_install_on_three_clusters_fits_one_comment_and_a_branch_is_compared_offline() {
    let checkout = Checkout::take();
    let project = checkout.project(Some(&|config: &mut Value| {
        with_credentials(config);
        with_workers_on(config, &["east", "west"]);
    }));
    let run = |command: &str| project.egs(command).run().assert_success().assert_never_shows(REGISTRY_PASSWORD);
    let plan = Plan { json: run("plan --format json --out first").json() };
    let comment = run("show first --format markdown").stdout;
    assert!(comment.chars().count() < 65_536 && !comment.contains("Left out"), "{comment}");
    for action in plan.actions() {
        assert!(comment.contains(&format!("`{}`", action.split_once(' ').unwrap().1)), "{action} is not in {comment}");
    }
    let (resources, objects, size) = (plan.actions().len(), plan.all_objects().count(), comment.chars().count());
    writeln!(std::io::stderr(), "the comment: {resources} resources, {objects} objects, {size} characters").unwrap();

    project.branch_off();
    run("plan --base main --detailed-exitcode");
    project.edit(CONFIG, |config| {
        config["kubeslice_controller_egs"]["inline_values"]["kubeslice"]["controller"]["tag"] = json!("99");
        config["kubeslice_worker_egs"].as_array_mut().unwrap().pop();
        config["cluster_registration"].as_array_mut().unwrap().pop();
    });
    let offline = Plan { json: run("plan --base main --format json").json() };
    assert!(
        offline.effects("controller/release").contains(&"image Deployment kubeslice-controller-manager".to_owned())
    );
    assert!(offline.objects("worker[west]/release").contains(&"delete Deployment egs-agent".to_owned()));
    assert!(
        offline.actions().iter().all(|it| it == "update controller/release" || it.contains("west")),
        "{:?}",
        offline.actions()
    );
    assert_eq!(run("plan --base main --format markdown").stdout, run("plan --base main --format markdown").stdout);
}

#[test]
#[ignore = "needs EGS_UPSTREAM"]
fn an_install_and_an_upgrade_that_a_reader_planned_are_applied() {
    let checkout = Checkout::take();
    let project = checkout.project(None);
    project.cluster("hub").login_with(reader_role(&project), &project.path("reader"));
    let admin = project.read("kubeconfig");
    let review = || {
        project.write("kubeconfig", &project.read("reader"));
        let plan = Plan { json: project.egs("plan --format json --out reviewed").run().assert_success().json() };
        project.write("kubeconfig", &admin);
        plan
    };
    assert_eq!(review().json["tier"], "read");
    project.egs("apply reviewed").run().assert_success();
    review().assert_empty();
    install(&project);

    project.edit(CONFIG, |config| {
        config["kubeslice_controller_egs"]["inline_values"]["kubeslice"]["controller"]["tag"] = json!("99");
        config["kubeslice_worker_egs"][0]["inline_values"]["operator"]["tag"] = json!("99");
    });
    let (read, dry_run) = (review(), Plan { json: project.egs("plan --format json").run().assert_success().json() });
    for address in ["controller/release", "worker[worker-1]/release"] {
        assert_eq!(read.objects(address), dry_run.objects(address));
    }
    project.egs("apply reviewed").run().assert_success();
    review().assert_empty();
}
