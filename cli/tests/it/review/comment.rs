//! The comment for one branch, offline and live.

use std::collections::BTreeSet;

use super::{change_the_demo, in_repository};
use crate::schemas::Schema;
use crate::support::{Plan, Project};

fn objects(plan: &Plan) -> BTreeSet<String> {
    let addresses = plan.actions().into_iter().map(|action| action.split_once(' ').unwrap().1.to_owned());
    addresses
        .flat_map(|address| plan.objects(&address).into_iter().map(move |object| format!("{address}: {object}")))
        .collect()
}

#[test]
fn a_new_tag_and_a_removed_worker_read_alike_offline_and_live() {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    let comment = |flags: &str| project.egs(&format!("plan --format markdown {flags}")).run().assert_success().stdout;
    let first = comment("--sandbox");
    for action in project.plan().actions() {
        assert!(first.contains(&format!("`{}`", action.split_once(' ').unwrap().1)), "{action} is not in {first}");
    }
    project.apply();
    change_the_demo(&project);

    let (offline, live) = (comment("--base main"), comment("--sandbox --out live.plan"));
    for text in [&offline, &live] {
        let wanted = [
            "1 to update, 8 to delete, with data loss\n",
            "#### Destructive changes",
            "`Namespace kubeslice-system` is deleted, **with all that it holds**",
            "- **delete** `worker[west]/release` on `west` removes ",
            "| `hub` | `controller/release` | update | 1 to update | config changed",
            "| `hub` | `registration[west]/object` | **delete** | 1 to delete | no longer in the config |",
            "- **Images that change** in `controller/release` on `hub`",
            "```diff\n",
            "+     registry.invalid/demo/controller:1.18.0\n",
            "```mermaid\n",
        ];
        wanted
            .iter()
            .fold(&text[..], |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("no {part} in {text}")).1);
        assert!(text.starts_with("### Plan for `demo`") && !text.contains("east"), "{text}");
        // Only a running worker lets its registration go.
        let node = |label: &str| {
            text.lines()
                .find(|line| line.contains(&format!("[\"delete {label}")))
                .unwrap()
                .trim()
                .split('[')
                .next()
                .unwrap()
        };
        assert!(
            text.contains(&format!("  {} --> {}\n", node("registration[west]/object"), node("worker[west]/release"))),
            "{text}"
        );
    }
    assert!(offline.contains("offline comparison with `main`") && !live.contains("offline"));
    assert_eq!((&offline, &live), (&comment("--base main"), &comment("--sandbox")));
    assert_eq!(project.egs("show live.plan --format markdown").run().assert_success().stdout, live);

    let (guess, truth) = (Plan { json: project.egs("plan --base main --format json").run().json() }, project.plan());
    assert_eq!(BTreeSet::from_iter(guess.actions()), BTreeSet::from_iter(truth.actions()));
    let unseen = Vec::from_iter(objects(&guess).symmetric_difference(&objects(&truth)).cloned());
    assert!(unseen.iter().all(|object| object.contains("gateway-nodes")), "{unseen:?}");
    [guess, truth].iter().for_each(|plan| Schema::of("plan").check(&plan.json).unwrap());
}

#[test]
fn the_manual_shows_the_comment_that_egs_writes() {
    let project = Project::new();
    project.copy_fixture("demo");
    change_the_demo(&project);
    let comment = project.egs("plan --base main --format markdown").run().assert_success().stdout;
    let page = "docs/reference/sample-comment.md";
    let sample = std::fs::read_to_string(in_repository(page)).unwrap();
    // The commit depends on the modes of the files.
    let (before, after) = comment.split_once(&project.git("rev-parse --short=8 main")).unwrap();
    assert!(sample.contains(before) && sample.contains(after), "{page} should show:\n{comment}");
}
