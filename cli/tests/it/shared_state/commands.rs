//! Tests of `egs state pull`, `push`, `mv`, `rm`, `history` and `migrate`.

use serde_json::{Value, json};

use super::bucket::Bucket;
use super::{Backend, TWO_RESOURCES, lines_in, on_each_shared_backend, stack};
use crate::support::Project;

on_each_shared_backend!(the_state_is_edited_and_restored);

fn pull(project: &Project) -> Value {
    project.egs("state pull").run().assert_success().json()
}

fn the_state_is_edited_and_restored(backend: Backend) {
    let project = stack(backend, "", TWO_RESOURCES);
    project.egs("state pull").run().assert_failure().assert_stderr("no state");
    project.apply();
    let first = pull(&project);

    project.egs("state mv ns conf").run().assert_failure().assert_stderr("has `conf` already");
    project.egs("state mv sn x").run().assert_failure().assert_stderr("did you mean `ns`");
    project.egs("state mv ns 'a b'").run().assert_failure().assert_stderr("not an address");
    project.egs("state rm conf typo").run().assert_failure();
    assert_eq!(pull(&project), first);
    project.egs("state mv ns base/home[a]").run().assert_success();
    assert_eq!(pull(&project)["resources"]["conf"]["needs"], json!(["base/home[a]"]));
    project.egs("state mv base/home x[b]").run().assert_failure().assert_stderr("`x[b][a]` is not an address");
    project.egs("state rm base").run().assert_success().assert_stdout("Forgot base/home[a]");
    assert_eq!(project.plan().actions(), ["adopt ns"]);

    let history = project.egs("state history").run().assert_success().stdout;
    assert!(history.lines().next().unwrap().contains("1 resource   -  `egs state rm`"), "{history}");
    let old = project.egs(&format!("state pull --serial {}", first["serial"])).run().assert_success().stdout;
    project.egs("state push -").stdin(&old).run().assert_failure().assert_stderr("--force");
    project.egs("state push - --force").stdin(&old).run().assert_success();
    project.plan().assert_empty();

    let mut state = pull(&project);
    assert_eq!(state["serial"], first["serial"].as_u64().unwrap() + 3);
    project.write("state.json", &format!("\u{feff}{state}"));
    project.egs("state push state.json").run().assert_success();
    for (key, value, expected_text) in [
        ("lineage", json!("x"), "another lineage"),
        ("serial", json!(u64::MAX), "too large"),
        ("name", json!("x"), "stack `x`"),
        ("format_version", json!(9), "upgrade egs"),
    ] {
        state[key] = value;
        project.egs("state push -").stdin(&state.to_string()).run().assert_failure().assert_stderr(expected_text);
    }
    project.egs("state push egs.yaml --force").run().assert_failure().assert_stderr("holds no state");
    project.plan().assert_empty();
}

#[test]
fn a_local_state_is_edited_and_restored_even_when_it_is_damaged() {
    the_state_is_edited_and_restored(Backend::Local);
    let project = stack(Backend::Local, "", TWO_RESOURCES);
    project.apply();
    project.write(&format!(".egs/{}/state.json", project.name()), "{");
    let kept = project.egs("state pull --serial 2").run().assert_success().stdout;
    project.egs("state push -").stdin(&kept).run().assert_failure().assert_stderr("damaged");
    project.egs("state push - --force").stdin(&kept).run().assert_success();
    project.plan().assert_empty();
}

#[test]
fn the_state_migrates_through_each_backend_with_its_key_and_leaves_a_pointer() {
    let body = format!(
        "{TWO_RESOURCES}\n  c: {{type: command, run: [sh, -c, 'echo >>runs']}}\noutputs: {{o: '${{{{ resources.c.stdout }}}}'}}"
    );
    let project = stack(Backend::Local, "", &body);
    project.apply();
    project.egs("state migrate").run().assert_failure().assert_stderr("the same location");
    let configure = |backend: Backend| project.config(&format!("state: {}\n{body}", backend.state_config("")));

    configure(Backend::Kubernetes);
    project.egs("plan").run().assert_failure().assert_stderr("egs state migrate");
    project.egs("state migrate").run().assert_success().assert_stdout("3 resources");
    project.checkout_elsewhere().plan().assert_empty();

    let colleague = project.checkout_elsewhere();
    project.egs(&format!("state migrate --to \"{}\"", Backend::S3.state_config(""))).run().assert_success();
    colleague.egs("apply --auto-approve").run().assert_failure().assert_stderr("has moved to {backend: s3");
    configure(Backend::S3);
    let respelt =
        project.egs("state migrate --from s3://states/team").env("AWS_ENDPOINT_URL", &Bucket::shared().endpoint);
    respelt.run().assert_failure().assert_stderr("two names for the same location");
    project.checkout_elsewhere().plan().assert_empty();

    configure(Backend::Local);
    project.egs("plan").run().assert_failure().assert_stderr("has moved to {backend: kubernetes");
    let last = project.checkout_elsewhere();
    last.egs(&format!("state migrate --from \"{}\"", Backend::S3.state_config(""))).run().assert_success();
    last.plan().assert_empty();
    assert_eq!(lines_in(&last, "runs"), 1);
}

#[test]
fn a_migration_rejects_an_occupied_target_and_a_namespace_that_the_stack_owns() {
    let project = stack(Backend::Local, "", TWO_RESOURCES);
    project.apply();
    let into_its_own = "state migrate --to '{backend: kubernetes, cluster: hub, namespace: $NAME}'";
    project.egs(into_its_own).run().assert_failure().assert_stderr("would delete it");

    let other = project.checkout_elsewhere();
    other.config(&format!(
        "state: {}\nresources: {{c: {{type: command, run: ['true']}}}}",
        Backend::Kubernetes.state_config("")
    ));
    other.apply();
    let migration = format!("state migrate --to '{}'", Backend::Kubernetes.state_config(""));
    project.egs(&migration).run().assert_failure().assert_stderr("holds another state");
    project.plan().assert_empty();
}
