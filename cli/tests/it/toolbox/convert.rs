//! Tests of `egs convert`, which turns the EGS vendor's installer config into an `egs.yaml`. The vendor is Avesha, and
//! EGS is its GPU platform.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Project, files};

const INSTALLER_CONFIG: &str = "egs-installer-config.yaml";

fn installer_demo(project: Project) -> Project {
    project.copy_fixture("demo");
    fs::remove_file(project.path("egs.yaml")).unwrap();
    project
}

#[test]
fn the_plan_after_converting_is_empty_and_no_password_is_left_to_commit() {
    let project = installer_demo(Project::with_own_sandbox());
    let passwords = [
        "demo-database-password",
        "robot's \"password\" ${{ 1 }}",
        "86421357",
        "ends-in-a-newline",
        "first-line",
        "in-passing",
    ];
    project.edit(INSTALLER_CONFIG, |config| {
        config["global_image_pull_secret"] =
            json!({"registry": "registry.invalid", "username": "robot", "password": passwords[1]});
        config["additional_apps"][0]["inline_values"]["extra"] = json!({
            "numberPassword": 86421357, "token": "ends-in-a-newline\n", "privateKey": "first-line\nsecond\n",
            "text": "${{ not an expression }}", "quoted": "no", "rule": "{{ $labels.a }}: b # c",
            "args": ["--password=in-passing"], "dsn": "host=db password=in-passing", "adminPass": "in-passing",
            "password": {"value": "in-passing"}, "passwords": ["in-passing"], "odd": {"${{ key }}": 1},
            "tls": {"key": "-----BEGIN PRIVATE KEY-----\nin-passing\n"},
        });
        config["cluster_registration"][0]["telemetry"]["endpoint"] = json!("https://u:in-passing@prometheus.invalid");
        let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": "token=in-passing"}});
        config["manifests"][0]["inline_yaml"] = json!(object.to_string());
        config["commands"][0]["command_stream"] = json!("get nodes\ncreate secret generic a --from-literal=b=86421357");
    });
    project.write(
        INSTALLER_CONFIG,
        &project.read(INSTALLER_CONFIG).replace("replicas: 1", "replicas: 1\n    tag: 1.10\n    on: yes"),
    );
    project.apply();
    let before = project.read(INSTALLER_CONFIG);

    let outcome = project.egs("convert").run().assert_success();
    project.plan().assert_empty();
    assert_eq!(
        project.egs("state list --sandbox").run().assert_success().stdout.lines().count(),
        project.egs(&format!("state list --sandbox -f {INSTALLER_CONFIG}")).run().stdout.lines().count()
    );
    assert_eq!(project.read(INSTALLER_CONFIG), before);

    fs::remove_file(project.path(INSTALLER_CONFIG)).unwrap();
    project.git("init --quiet");
    project.commit();
    let seen = project.git("show") + &outcome.stdout + &outcome.stderr;
    assert!(seen.contains("secrets.registry_password"));
    passwords.iter().for_each(|password| assert!(!seen.contains(password), "{password}"));
    let secrets = files(&project.path(".egs-secrets"));
    assert!(secrets.len() > passwords.len());
    secrets.iter().for_each(|file| assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600));
}

#[test]
fn convert_overwrites_only_with_force_and_accepts_only_an_installer_config() {
    let project = installer_demo(Project::new());
    project.write("egs.yaml", "version: 1\nname: mine\n");
    project.egs("convert").run().assert_failure().assert_stderr("egs.yaml exists already");
    assert!(!project.path(".egs-secrets").exists());
    project.egs("convert -f egs.yaml").run().assert_failure().assert_stderr("is not an installer config");
    let graph = |file: &str| project.egs(&format!("graph -f {file}")).run().assert_success().stdout;
    project.egs(&format!("convert --force --input-yaml {INSTALLER_CONFIG}")).run().assert_success();
    assert_eq!(graph("egs.yaml"), graph(INSTALLER_CONFIG));
}

#[test]
fn each_stack_gets_its_own_secret_files_and_an_unextractable_secret_is_reported() {
    let project = installer_demo(Project::new());
    project.write("prod.yaml", &project.read(INSTALLER_CONFIG).replace("name: demo-installer", "name: prod"));
    project.egs("convert -f prod.yaml").run().assert_success().assert_never_shows("warning");
    project.edit(INSTALLER_CONFIG, |config| {
        config["manifests"][0]["manifest"] = json!("https://a.invalid/a.yaml?token=planted")
    });
    project.egs("convert --force").run().assert_success().assert_never_shows("warning");
    assert!(!project.read("egs.yaml").contains("planted"));
    project.egs("validate").run().assert_success();
    let endpoint = json!("https://west.invalid:6443?token=planted");
    project.edit(INSTALLER_CONFIG, |config| config["kubeslice_worker_egs"][1]["worker_endpoint_override"] = endpoint);
    project.egs("convert --force").run().assert_success().assert_stderr("goes into egs.yaml as it is");
    assert!(["prod", "demo-installer"].iter().all(|stack| project.path(&format!(".egs-secrets/{stack}")).is_dir()));

    project.edit(INSTALLER_CONFIG, |config| {
        let app = &mut config["additional_apps"][0];
        (app["repo_url"], app["specific_use_local_charts"]) = (json!("https://u:other@a.invalid"), json!(false));
    });
    project
        .egs("convert --force")
        .run()
        .assert_failure()
        .assert_stderr("holds a login")
        .assert_stderr(INSTALLER_CONFIG);
    assert!(!project.read("egs.yaml").contains("u:other"));
}
