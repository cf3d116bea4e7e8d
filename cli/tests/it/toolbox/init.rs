//! Tests of `egs init`, which writes a first config. The platforms include Kubeflow Arena, NVIDIA Cloud Functions
//! (`nvcf`) and the Kubermatic Kubernetes Platform (`kkp`).

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Project, files};

const CONTEXTS: [&str; 4] = ["arn:aws:eks:eu-west-1:1:cluster/Main", "gke_a_b_west", "me@west", "no: ${{ 1 }}"];

fn with_kubeconfig(contexts: &[&str]) -> Project {
    let mut project = Project::new();
    let contexts = Vec::from_iter(contexts.iter().map(|name| json!({"name": name, "context": {"cluster": "c"}})));
    project.write("../home/kubeconfig", &json!({"contexts": contexts}).to_string());
    project.set_env("KUBECONFIG", project.path("../home/kubeconfig"));
    project
}

fn written(project: &Project) -> Value {
    project.egs("validate").run().assert_success().assert_never_shows("warning");
    serde_yaml::from_str(&project.read("egs.yaml")).unwrap()
}

#[test]
fn init_demo_writes_all_files_without_prompts_and_git_ignores_the_state() {
    let project = Project::new();
    project.git("init --quiet");
    project.egs("init demo").run().assert_success().assert_stderr("egs apply --sandbox");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures/demo");
    for file in files(&source.join("charts")) {
        assert_eq!(
            fs::read(project.path("").join(file.strip_prefix(&source).unwrap())).unwrap(),
            fs::read(&file).unwrap()
        );
    }
    assert!(!project.read("egs.yaml").contains("fixtures"));
    project.write(".egs/demo/state.json", "{}");
    assert_eq!(project.git("status --porcelain"), "?? charts/\n?? egs.yaml");
}

#[test]
fn nothing_is_overwritten_without_force() {
    for (file, advice) in
        [("egs.yaml", "--force"), ("charts/ui/values.yaml", "--force"), ("egs-installer-config.yaml", "egs convert")]
    {
        let project = Project::new();
        project.write(file, "mine");
        project.egs("init demo").run().assert_failure().assert_stderr("exists already").assert_stderr(advice);
        assert_eq!(files(&project.path("")), [project.path(file)]);
        project.egs("init demo --force").run().assert_success();
        written(&project);
    }
}

#[test]
fn flags_generate_a_fleet_config_for_any_context_names() {
    let project = with_kubeconfig(&CONTEXTS);
    let [hub, workers] = [CONTEXTS[0].to_owned(), CONTEXTS.join(",")].map(|it| shell_words::quote(&it).into_owned());
    project
        .egs(&format!("init --hub {hub} --kubecontext-list {workers} --set version=1.20 --name prod"))
        .run()
        .assert_success();
    let config = written(&project);
    assert_eq!(Vec::from_iter(config["clusters"].as_object().unwrap().keys()), ["hub", "west", "west-2", "worker-1"]);
    assert_eq!((&config["name"], &config["vars"]["version"]), (&json!("prod"), &json!("1.20")));
    assert_eq!(config["clusters"]["hub"], json!({"context": CONTEXTS[0], "labels": {"role": "worker"}}));
}

#[test]
fn a_named_kubeconfig_is_kept_and_a_second_config_is_a_stack_of_its_own() {
    let project = with_kubeconfig(&["a"]);
    project.write("other/kubeconfig", &project.read("../home/kubeconfig"));
    project.egs("init --hub a --kubeconfig other/kubeconfig -f other/Staging.yaml").run().assert_success();
    let config: Value = serde_yaml::from_str(&project.read("other/Staging.yaml")).unwrap();
    assert_eq!((&config["name"], &config["clusters"]["hub"]["kubeconfig"]), (&json!("staging"), &json!("kubeconfig")));
}

#[test]
fn prompts_accept_names_numbers_and_defaults() {
    let project = with_kubeconfig(&["a", "b", "c"]);
    project.egs("init").typing("2\n1, c\n\nteam\naks\n580.82.07\n").run().assert_success().assert_stderr("  3  c");
    let config = written(&project);
    let worker = |context| json!({"context": context, "labels": {"role": "worker"}});
    assert_eq!(config["clusters"], json!({"hub": {"context": "b"}, "a": worker("a"), "c": worker("c")}));
    assert_eq!(config["resources"]["project"]["with"]["name"], "team");
    let gpus = &config["resources"]["gpu-operator"]["with"];
    assert_eq!(
        (&gpus["platform"], &gpus["driver"]),
        (&json!("aks"), &json!({"enabled": true, "version": "580.82.07"}))
    );
}

#[test]
fn the_gpu_platform_is_gke_only_if_every_worker_has_a_gke_context() {
    for (workers, platform) in [("gke_a_b_west", "gke"), ("gke_a_b_west,me@west", "generic")] {
        let project = with_kubeconfig(&CONTEXTS);
        project.egs(&format!("init --hub me@west --workers {workers}")).run().assert_success();
        assert_eq!(written(&project)["resources"]["gpu-operator"]["with"]["platform"], platform);
    }
}

#[test]
fn each_platform_gets_a_valid_config() {
    for arguments in [
        "egs",
        "egs --workers only --register-worker",
        "cert-manager --set keep_crds=false",
        "gateway",
        "tpu_webhook",
        "arena --set installer=arena-installer",
        "nvcf --set repository=org/team --set storage_class=fast",
        "kkp --set version=v2.29.7 --set domain=a.example --set repo_url=https://git.invalid/a --set config=kubermatic.yaml --set helm_values=values.yaml",
    ] {
        let project = with_kubeconfig(&["only"]);
        project.egs(&format!("init {arguments}")).run().assert_success();
        let config = project.read("egs.yaml");
        // Add the files that a user would have unpacked beside the config.
        ["platforms/arena", "platforms/kkp"].iter().for_each(|fixture| project.copy_fixture(fixture));
        project.write("egs.yaml", &config);
        written(&project);
    }
}

#[test]
fn a_missing_or_invalid_answer_names_its_flag_and_writes_nothing() {
    let project = with_kubeconfig(&["east", "west"]);
    for (arguments, expected_text) in [
        ("", "--hub CONTEXT"),
        ("--hub eats", "did you mean `east`?"),
        ("--hub east --set projetc=a", "did you mean `project`?"),
        ("--hub east --set project=A_B", "cannot name a Kubernetes object"),
        ("--hub east --set platform=gek", "write one of: generic, gke, aks"),
        ("--hub east --set driver=yes", "is not a driver's version"),
        ("--hub east --name 'My Stack'", "cannot name a stack"),
        ("--hub east --register-worker", "--workers CONTEXTS"),
        ("--hub ''", "--hub is empty"),
        ("--hub east --set version=", "--set version is empty"),
        ("--hub east --workers ,", "--workers CONTEXTS"),
        ("--hub east --kubeconfig absent", "cannot read"),
        ("nvcf --hub east", "--set repository=VALUE"),
        ("gateway --hub east --workers west", "takes no --workers"),
    ] {
        project.egs(&format!("init {arguments}")).run().assert_failure().assert_stderr(expected_text);
        assert_eq!(files(&project.path("")).len(), 0, "{arguments}");
    }
}
