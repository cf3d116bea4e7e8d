//! Tests of `egs modules`, and of the errors for invalid module inputs. The platforms include Kubeflow Arena, NVIDIA
//! Cloud Functions (`nvcf`) and the Kubermatic Kubernetes Platform (`kkp`).

use serde_json::json;

use super::copy;
use crate::support::Project;

#[test]
fn each_module_lists_its_inputs_and_outputs_and_is_documented() {
    let project = Project::new();
    let egs = |arguments: &str| project.egs(&format!("modules {arguments}")).run();
    let manual = include_str!("../../../../docs/reference/modules.md");
    for module in egs("--format json").assert_success().json().as_array().unwrap() {
        let name = module["name"].as_str().unwrap();
        egs("").assert_stdout(&format!("{name} "));
        assert!(manual.contains(&format!("`{name}`")), "docs/reference/modules.md lacks {name}");
    }
    let gateway = egs("gateway").assert_success().assert_stdout("listeners.*.port");
    gateway.assert_stdout("chart | existing, default chart").assert_stdout("address, name, namespace");
    egs("gatewy").assert_failure().assert_stderr("did you mean `gateway`?");
    egs("--source").assert_failure();
}

#[test]
fn a_copy_of_a_modules_source_compiles_to_the_same_resources() {
    for (example, module) in [("gateway", "gateway"), ("arena", "arena"), ("nvcf", "nvcf"), ("kkp", "kkp")] {
        let project = copy(example, Project::new());
        let validate = || project.egs("validate").run().assert_success().stdout;
        let built_in = validate();
        project.write("own.yaml", &project.egs(&format!("modules {module} --source")).run().assert_success().stdout);
        project.replace("egs.yaml", &format!("type: {module}"), "type: ./own.yaml");
        assert_eq!(validate(), built_in);
    }
}

#[test]
fn a_missing_or_misspelt_input_is_reported_at_the_users_line() {
    for (example, old, new, line, words) in [
        ("nvcf", "storage_class:", "storage_clas:", "storage_clas:", "did you mean `storage_class`?"),
        ("nvcf", "repository:", "# repository:", "  nvcf:", "lacks the input `repository`"),
        ("nvcf", "{region:", "{regoin:", "regoin", "did you mean `region`?"),
        ("nvcf", "{cluster: hub}", "{cluster: hbu}", "hbu", "did you mean `hub`?"),
        ("nvcf", "version: 0.8.0", "version: 0.0.1", "0.0.1", "write one of: 0.8.0"),
        ("nvcf", "charts: ./charts", "releases: {natz: {}}", "natz", "did you mean `nats`?"),
        ("nvcf", "near:", "a-name-of-more-than-thirty-two-letters:", "  nvcf:", "at most 32 characters"),
        ("gateway", "{port: 80}", "{}", "http: {}", "lacks the input `listeners.http.port`"),
        ("gateway", "protocol: TCP", "protocol: tcp", "tcp}", "write one of: HTTP"),
        ("cert-manager", "issuers:\n ", "isuers:\n ", "isuers", "did you mean `issuers`?"),
        ("tpu-webhook", "{chart:", "{chrat:", "chrat", "did you mean `chart`?"),
        ("arena", "installer:", "# installer:", "  arena:", "`installer` is missing"),
        ("kkp", "kubermatic: {cluster: hub", "kubermatic: {cluster: west", "  kkp:", "no seed is on the master"),
    ] {
        let project = copy(example, Project::new());
        project.replace("egs.yaml", old, new);
        let number = project.read("egs.yaml").lines().position(|it| it.contains(line)).unwrap() + 1;
        let events = project.egs("apply --format json").run().assert_failure().assert_stderr(words);
        let first: serde_json::Value = events
            .stdout
            .lines()
            .map(|it| serde_json::from_str::<serde_json::Value>(it).unwrap())
            .find(|it| it.to_string().contains(words))
            .unwrap();
        assert_eq!(json!([first["file"], first["line"]]), json!(["egs.yaml", number]), "{new}: {}", events.stderr);
        events.assert_never_shows("built-in module");
    }
}
