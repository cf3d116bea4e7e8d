//! An end-to-end test of the demo in the README.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::Project;

/// Returns the tokens that the sandbox's simulated operators issued for the project and its workers, in base64 and
/// decoded.
fn tokens(project: &Project) -> Vec<String> {
    let secrets = project.cluster("hub").list("v1", "Secret", None);
    let encoded = secrets.iter().filter_map(|secret| secret["data"]["token"].as_str());
    let plain = |token: &str| String::from_utf8(BASE64_STANDARD.decode(token).unwrap()).unwrap();
    encoded.flat_map(|token| [token.to_owned(), plain(token)]).collect()
}

#[test]
fn the_demo_applies_converges_and_is_destroyed_without_leaking_tokens() {
    let project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    let config = project.read("egs.yaml");

    let apply = project.apply_with("--verbose").assert_stdout("Apply complete").assert_stdout("Outputs");
    project.plan().assert_empty();
    let (tokens, mut seen) = (tokens(&project), project.stored_text());
    assert!(tokens.len() >= 2 * 3, "an admin and two workers should have tokens");
    let query = |command| project.egs(&format!("{command} --sandbox --format json")).run().assert_success();
    for outcome in [apply, query("output"), query("state list"), project.destroy().assert_stdout("Data loss")] {
        seen += &(outcome.stdout + &outcome.stderr);
    }
    seen += &project.stored_text();
    assert!(tokens.iter().all(|token| !seen.contains(token)), "a token was shown or stored");

    let contexts = project.egs("sandbox env").run().assert_success().stderr;
    let clusters: Vec<&str> = contexts.rsplit(": ").next().unwrap().trim().split(", ").collect();
    assert_eq!(clusters.len(), 3, "{contexts}");
    for cluster in clusters {
        let releases = project.cluster(cluster).helm("list --all-namespaces --all --short").run().assert_success();
        assert_eq!(releases.stdout, "", "releases are left on {cluster}");
    }
    assert_eq!(query("state list").json(), serde_json::json!([]));
    assert_eq!(project.read("egs.yaml"), config);
}
