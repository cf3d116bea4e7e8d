//! Tests of `convert` on Helmfiles, against the real Helmfile.

use egs_providers::tools::Tool;
use serde_json::{Value, json};

use super::{documents, echoed, only, rendered};
use crate::support::{Project, program};
use crate::types::chart_sources::publish;
use crate::types::server::Server;
use crate::types::{DEPLOYMENT, with_namespace, write_chart};

const HELMFILE: &str = r#"
environments:
  dev:
    kubeContext: west
    values: [{size: 1, cache: {enabled: false}}]
  prod:
    kubeContext: hub
    values: [{size: 3, cache: {enabled: true}}]
---
missingFileHandler: Warn
helmDefaults: {timeout: 300}
repositories: [{name: known, url: "REPOSITORY"}]
releases:
  - name: web
    namespace: $NAME
    chart: ./web
    labels: {tier: front}
    needs: [db]
    values:
      - {first: inline, overridden: inline}
      - values/web.yaml
      - values/{{ .Environment.Name }}.yaml
      - values/web.yaml.gotmpl
      - {size: {{ .Values.size }}, dsn: "user={{ requiredEnv "DB_PASSWORD" }}"}
    set:
      - {name: set.number, value: 5}
      - {name: set.list, values: [a, b]}
      - {name: "items[0].name", value: "a,b"}
      - {name: note, file: values/note.txt}
    strategicMergePatches:
      - apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {template: {spec: {containers: [{name: sidecar, image: "sidecar:1"}]}}}
    jsonPatches:
      - target: {kind: Deployment, name: web}
        patch: [{op: add, path: /spec/minReadySeconds, value: 1}]
  - name: db
    namespace: $NAME
    chart: known/echo
    version: 1.0.0
    values: [{word: {{ requiredEnv "DB_PASSWORD" }}, apiToken: literal-hunter2}]
  - {name: cache, namespace: $NAME, chart: known/echo, condition: cache.enabled}
  - {name: old, namespace: $NAME, chart: known/echo, installed: false}
"#;

fn with_helmfile(mut project: Project) -> Project {
    [Tool::Helmfile, Tool::Kustomize].into_iter().for_each(|tool| project.put_on_path(&program(tool)));
    project.set_env("HELMFILE_UPGRADE_NOTICE_DISABLED", "1");
    project
}

fn example(server: &Server) -> Project {
    let mut project = with_helmfile(with_namespace());
    project.set_env("DB_PASSWORD", "variable-hunter2");
    publish(&project, server, "1.0.0");
    write_chart(&project, "web", "1.0.0", &DEPLOYMENT.replace("IMAGE", "web:1"));
    project.write("helmfile.yaml.gotmpl", &HELMFILE.replace("REPOSITORY", &format!("http://{}", server.address)));
    project.write("values/web.yaml", "overridden: file\nlevel: info\n");
    project.write("values/prod.yaml", "level: warn\n");
    project.write("values/web.yaml.gotmpl", "host: {{ .Environment.Name }}.example.com\ntext: '{{ `${{ a }}` }}'\n");
    project.write("values/note.txt", "a note\n");
    project
}

/// Returns the objects in a stable order, without the namespace that egs writes out.
fn comparable(mut objects: Vec<Value>) -> Vec<Value> {
    objects.retain(|object| object["kind"] != "Namespace");
    objects.iter_mut().for_each(|object| _ = object["metadata"].as_object_mut().unwrap().remove("namespace"));
    objects.sort_by_key(|object| format!("{} {}", object["kind"], object["metadata"]["name"]));
    objects
}

#[test]
fn each_environment_renders_what_helmfile_renders_and_the_config_holds_no_secret() {
    let server = Server::start(None);
    let project = example(&server);
    project.egs("plan").run().assert_failure().assert_stderr("egs convert");
    project.egs("convert").run().assert_success().assert_never_shows("hunter2");
    let config = project.read("egs.yaml");
    assert!(!config.contains("hunter2") && config.contains("{env: DB_PASSWORD}"), "{config}");
    for environment in ["dev", "prod"] {
        let template =
            project.program("helmfile", &format!("--environment {environment} template")).run().assert_success();
        let ours = rendered(&project, &format!("-e {environment} --reveal"));
        assert_eq!(comparable(ours), comparable(documents(&template.stdout)), "{config}");
    }
    assert_eq!(rendered(&project, "-e prod --tag tier=front").len(), 2);
    let web = &documents(&config)[0]["resources"]["web"];
    assert_eq!([&web["needs"], &web["timeout"]], [&json!(["db"]), &json!("300s")]);
}

#[test]
fn what_helmfile_installed_is_adopted_with_no_revision_and_no_restart() {
    let server = Server::start(None);
    let project = example(&server);
    project.program("helmfile", "--environment prod sync --wait").run().assert_success();
    let live = || {
        let list = |kind| project.cluster("hub").list("v1", kind, Some(project.name()));
        Vec::from_iter([list("Pod"), list("Secret")].concat().iter().map(|it| it["metadata"]["uid"].clone()))
    };
    let before = live();
    project.egs("convert").run().assert_success();
    project.replace("egs.yaml", "name: project", "name: $NAME");
    let plan = project.plan_with("-e prod");
    assert_eq!(plan.actions(), ["adopt cache", "adopt db", "adopt web"]);
    assert_eq!(plan.all_objects().filter(|object| object["action"] != "adopt").count(), 0, "{:#}", plan.json);
    project.apply_with("-e prod");
    assert_eq!((before.len(), live()), (4, before));
    project.plan_with("-e prod").assert_empty();
}

#[test]
fn sops_files_and_vals_references_are_read_at_plan_time() {
    let project = with_helmfile(Project::new());
    write_chart(&project, "app", "1.0.0", "");
    project.write("secrets.yaml", "db: {my-word: 'ENC[x]'}\nsops: {version: 3}\n");
    let release =
        "{name: app, chart: ./app, secrets: [secrets.yaml], values: [{db: {host: 'ref+echo://h'}}, a.gotmpl]}";
    project.write("a.gotmpl", "db:\n  user: ref+echo://{{ .Release.Name }}-hunter2\n");
    project.write("helmfile.yaml", &format!("releases: [{release}]"));
    project.write_script("../bin/sops", r#"[ "$*" = "--decrypt secrets.yaml" ] && echo 'db: {my-word: decrypted}'"#);
    project.write_script("../bin/vals", r#"[ "$*" = "get ref+echo://h" ] && echo resolved"#);
    project.egs("convert").run().assert_success();
    assert!(!project.read("egs.yaml").contains("hunter2"));
    let values = echoed(only(&rendered(&project, "--reveal"), "ConfigMap"));
    assert_eq!(values, json!({"db": {"host": "resolved", "my-word": "decrypted", "user": "app-hunter2"}}));
}

#[test]
fn what_cannot_be_carried_over_is_listed_and_files_keep_their_order() {
    let project = with_helmfile(Project::new());
    write_chart(&project, "app", "1.0.0", "");
    project.write("first/helmfile.yaml", "releases: [{name: base, namespace: a, chart: ../app}]");
    project.write(
        "helmfile.yaml",
        "helmfiles: [first/helmfile.yaml]
releases:
  - {name: app, namespace: a, chart: ./app, hooks: [{events: [presync], command: 'true'}]}
  - {name: app, namespace: b, chart: ./app, postRenderer: ./edit.sh}",
    );
    let outcome = project.egs("convert").run().assert_success();
    outcome
        .assert_stderr("a-app: `hooks` is not carried over")
        .assert_stderr("b-app has `skip: true`, since `postRenderer`");
    let resources = &documents(&project.read("egs.yaml"))[0]["resources"];
    assert_eq!([&resources["a-app"]["needs"][0], &resources["a-app"]["release"]], ["base", "app"]);
    assert_eq!(resources["b-app"]["skip"], true);
    project.egs("validate").run().assert_success();

    project.write("broken/helmfile.yaml.gotmpl", "releases: [{name: {{ requiredEnv \"UNSET\" }}}]");
    project.egs("convert -f broken/helmfile.yaml.gotmpl").run().assert_failure().assert_stderr("UNSET");
    assert!(!project.path("broken/egs.yaml").exists());
}

#[test]
fn no_form_of_a_secret_reaches_the_config_and_the_objects_stay_those_of_helmfile() {
    let mut project = with_helmfile(Project::new());
    project.set_env("API_TOKEN", "variable-hunter2");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {user: u}";
    write_chart(&project, "app", "1.0.0", secret);
    project
        .write("base.yaml.gotmpl", "environments:\n  default:\n    values: [{word: {{ requiredEnv \"API_TOKEN\" }}}]");
    project.write("one.yaml", "a: {x: 1}\nb: 1");
    project.write("two.yaml", "a: {z: 2}");
    project.write(
        "helmfile.yaml.gotmpl",
        "bases: [base.yaml.gotmpl]
---
releases:
  - name: app
    namespace: a
    chart: ./app
    values: [one.yaml, {a: null}, two.yaml, {plain: {{ .Values.word }}, encoded: {{ .Values.word | b64enc }}}]
    set: [{name: 'list[0].name', value: DB_PASSWORD}, {name: 'list[0].value', value: set-hunter2}]
    strategicMergePatches: [{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {one: merge-hunter2}}]
    jsonPatches:
      - {target: {kind: Secret, name: login}, patch: [{op: add, path: /stringData/two, value: json-hunter2}]}
      - {target: {group: apps, kind: Secret, name: login}, patch: [{op: add, path: /type, value: other}]}",
    );
    project.egs("convert").run().assert_success().assert_never_shows("not carried over");
    let config = project.read("egs.yaml");
    assert!(!config.contains("hunter2") && !config.contains("dmFyaWFibGU"), "{config}");
    let template = project.program("helmfile", "template").run().assert_success();
    assert_eq!(comparable(rendered(&project, "--reveal")), comparable(documents(&template.stdout)), "{config}");
}
