//! Puts a secret in every config key that accepts one, and checks that none leaks. The secrets are too short for egs to
//! recognise by their text, so it must track where they flow.

use std::fs;

use base64::engine::general_purpose::{GeneralPurpose, NO_PAD, STANDARD};
use base64::{Engine as _, alphabet};
use serde_json::json;

use super::chart;
use crate::support::{Outcome, Project, files};
use crate::types::server::Server;
use crate::types::{chart_sources, config_map, resources, with_namespace};

on_each_helm!(no_secret_leaks);

/// The text that every secret in these tests contains.
const CANARY: &str = "qzxjv";

/// Whether `text` contains [`CANARY`], in plain text or in base64 at any depth and offset.
fn contains_secret(text: &str) -> bool {
    let lenient = GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
    let decoded = |word: &str| lenient.decode(&word[..word.len() - usize::from(word.len() % 4 == 1)]).unwrap();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c)).filter(|word| word.len() > 6);
    let mut decodings = words.flat_map(|word| (0..4).map(move |start| decoded(&word[start..])));
    text.contains(CANARY) || decodings.any(|inner| contains_secret(&String::from_utf8_lossy(&inner)))
}

#[test]
fn the_search_finds_a_secret_in_each_form() {
    let encoded = |text: &str| STANDARD.encode(text);
    for before in ["", "a", "ab"] {
        let plain = format!("{before}{CANARY}01a");
        for form in [&plain, &encoded(&plain), &encoded(&format!("x:{}", encoded(&plain)))] {
            assert!(contains_secret(&format!("key: x{form}")), "{form}");
        }
    }
    assert!(!contains_secret(&encoded("nothing of the kind")));
}

/// Runs egs, and asserts that no secret is in its output, in its log or in any file that it may have written.
#[track_caller]
fn run_checking_leaks(project: &Project, arguments: &str) -> Outcome {
    let outcome = project.egs(&format!("{arguments} --log-file log")).env("EGS_LOG", "trace").run();
    assert!(project.read("log").contains("exit code="));
    let folders = [".egs", "out", "../tmp", "../home", "../cache/content"].map(|folder| project.path(folder));
    let written = folders.iter().filter(|folder| folder.exists()).flat_map(|folder| files(folder));
    let texts = written.chain(["egs.lock", "log"].map(|file| project.path(file))).filter_map(|path| {
        Some((path.display().to_string(), String::from_utf8_lossy(&fs::read(&path).ok()?).into_owned()))
    });
    let streams = [("stdout".into(), outcome.stdout.clone()), ("stderr".into(), outcome.stderr.clone())];
    for (place, text) in texts.chain(streams) {
        let leaks: Vec<&str> = text.lines().filter(|line| contains_secret(line)).collect();
        assert!(leaks.is_empty(), "`egs {arguments}` left a secret in {place}: {leaks:#?}");
    }
    outcome
}

/// Saves and shows a plan, checking for leaks, and returns its verbose text.
#[track_caller]
fn plan_checking_leaks(project: &Project, flags: &str) -> Outcome {
    run_checking_leaks(project, &format!("plan --verbose --out out/plan {flags}")).assert_success();
    run_checking_leaks(project, "show out/plan --verbose --format json").assert_success();
    run_checking_leaks(project, "show out/plan --verbose").assert_success()
}

#[track_caller]
fn apply_checking_leaks(project: &Project) {
    run_checking_leaks(project, "apply --auto-approve --verbose").assert_success();
    run_checking_leaks(project, "plan --detailed-exitcode").assert_success();
}

const TEMPLATES: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: own}
stringData: {a: {{ .Values.a }}, note: plain}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: copies, annotations: {copy: {{ .Values.b }}}, labels: {label: {{ .Values.label | default "x" | quote }}}}
data:
  plain: {{ .Values.a }}
  encoded: {{ .Values.b | b64enc }}
  shouted: {{ .Values.c | upper }}
  url: "db://user:{{ .Values.password }}@host"
  flag: {{ .Values.flag }}
  looked-up: {{ .Values.lookedUp }}
  shown: {{ .Values.shown }}
  file: |
    [db]
    word = {{ .Values.c }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: hook, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}
data: {plain: {{ .Values.a }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, image: web, args: [--word, {{ .Values.a }}], env: [{name: WORD, value: {{ .Values.b }}}]}]
{{- if .Values.fail }}{{ fail (printf "bad %s %s %s" .Values.a (b64enc .Values.b) .Values.password) }}{{ end }}"#;

const CONFIG: &str = r#"
secrets:
  a: {env: A}
  b: {file: b.txt}
  c: {command: [cat, c.txt]}
  all: {file: all.json}
vars: {}
resources:
  app:
    type: chart
    cluster: hub
    namespace: $NAME
    chart: ./chart
    restart_on_change: true
    values_files: [values.yaml]
    helm_flags: [--set, "flag=${{ (secrets.all | from_json)[0] }}"]
    values:
      a: ${{ secrets.a }}
      b: ${{ secrets.b }}
      c: ${{ secrets.c }}
      lookedUp: ${{ resources.theirs.data.word }}
      shown: first
  remote:
    type: chart
    cluster: hub
    namespace: $NAME
    chart: echo
    repo: http://ADDRESS
    version: 1.0.0
    username: ${{ (secrets.all | from_json)[1] }}
    password: ${{ (secrets.all | from_json)[2] }}
  theirs: {type: lookup, cluster: hub, api_version: v1, kind: Secret, namespace: $NAME, name: theirs}
  listed:
    type: manifest
    cluster: hub
    namespace: $NAME
    objects:
      - apiVersion: v1
        kind: ConfigMap
        metadata: {name: listed}
        data: {a: "${{ (secrets.all | from_json)[3] }}", b: "${{ resources.script.stdout }}"}
    overlays: [{data: {c: "${{ (secrets.all | from_json)[4] | b64encode }}"}}]
  text:
    type: manifest
    cluster: hub
    namespace: $NAME
    yaml: "{apiVersion: v1, kind: ConfigMap, metadata: {name: text}, data: {a: ${{ (secrets.all | from_json)[5] }} }}"
  file: {type: manifest, cluster: hub, namespace: $NAME, file: secret.yaml}
  pull:
    type: pull_secret
    cluster: hub
    namespaces: [$NAME]
    registry: ${{ (secrets.all | from_json)[6] }}
    username: ${{ (secrets.all | from_json)[7] }}
    password: ${{ (secrets.all | from_json)[8] }}
    email: ${{ (secrets.all | from_json)[9] }}
  script:
    type: command
    cluster: hub
    run: [./script]
    destroy: [./script]
    env: {WORD: "${{ (secrets.all | from_json)[10] }}"}
    triggers: ${{ (secrets.all | from_json)[11] }}
  patch:
    type: patch
    cluster: hub
    api_version: v1
    kind: ConfigMap
    namespace: $NAME
    name: theirs
    fields: {data: {a: "${{ (secrets.all | from_json)[12] }}"}}
  module: {type: ./module.yaml, cluster: hub, with: {word: "${{ (secrets.all | from_json)[13] }}"}}
outputs:
  word: ${{ resources.theirs.data.word }}
"#;

const MODULE: &str = "
inputs: {word: {type: string, secret: true}}
resources:
  map:
    type: manifest
    namespace: $NAME
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: module}, data: {a: '${{ inputs.word }}'}}]
";

/// Returns a distinct secret for each number and round. Numbers 1 and 2 are the chart repository's login, which never
/// changes.
fn secret(number: usize, round: char) -> String {
    format!("{CANARY}{number:02}{}", if matches!(number, 1 | 2) { 'a' } else { round })
}

fn write_secrets(project: &mut Project, round: char) {
    let secret = |number| secret(number, round);
    project.write("all.json", &json!(Vec::from_iter((0..14).map(secret))).to_string());
    project.set_env("A", secret(20));
    project.write("b.txt", &secret(21));
    project.write("c.txt", &secret(22));
    project.write("values.yaml", &format!("password: {}", secret(23)));
    let object = |name: &str, word: String| {
        let metadata = json!({"name": name, "namespace": project.name()});
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"word": word}})
    };
    project.write("secret.yaml", &object("file", secret(24)).to_string());
    project.cluster("hub").apply(object("theirs", secret(25)));
}

fn no_secret_leaks(mut project: Project) {
    let server = Server::start(Some(&format!("{}:{}", secret(1, 'a'), secret(2, 'a'))));
    chart_sources::publish(&project, &server, "1.0.0");
    project.write("out/arguments", "");
    project.log_helm_arguments(&project.path("out/arguments"));
    project.write_script("script", "echo \"$0 $*\" >> out/arguments; echo $WORD; echo $WORD >&2; test ! -e broken");
    project.write("module.yaml", MODULE);
    chart(&project, &[TEMPLATES]);
    project.config(&CONFIG.replace("ADDRESS", &server.address));
    let metadata = json!({"name": "theirs", "namespace": project.name()});
    project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    write_secrets(&mut project, 'a');

    plan_checking_leaks(&project, "").assert_stdout("shown: first");
    apply_checking_leaks(&project);
    assert!(project.read("out/arguments").contains("--values=-"));
    for command in ["validate", "graph", "lock", "output", "output --format json", "state list --format json"] {
        run_checking_leaks(&project, command).assert_success();
    }
    run_checking_leaks(&project, "output word").assert_failure();

    let names = ["copies", "hook", "listed", "text", "theirs", "module"];
    let data = |project: &Project| names.map(|name| config_map(project, name).unwrap()["data"].clone());
    let first = data(&project);
    assert!(first.iter().all(|data| contains_secret(&data.to_string())));
    for name in names {
        let edit = json!({"data": {if matches!(name, "copies" | "hook") { "plain" } else { "a" }: secret(30, 'a')}});
        project.cluster("hub").edit("someone", &config_map(&project, name).unwrap(), edit);
    }
    project.cluster("hub").delete("apps/v1", "Deployment", Some(project.name()), "web");
    project.cluster("hub").delete("v1", "Secret", Some(project.name()), "own");
    plan_checking_leaks(&project, "").assert_stdout("data.plain: (secret)");
    apply_checking_leaks(&project);
    assert_eq!(data(&project), first, "a mask was written, or an edit was left");

    write_secrets(&mut project, 'b');
    project.edit("egs.yaml", |config| config["resources"]["app"]["values"]["shown"] = json!("second"));
    let rotation =
        plan_checking_leaks(&project, "").assert_stdout("data.shown: first -> second").assert_never_shows("QZXJV");
    rotation.assert_stdout("data.encoded: (secret)").assert_stdout("env[name=WORD].value: (secret)");
    run_checking_leaks(&project, "apply out/plan").assert_success();
    assert_eq!(config_map(&project, "copies").unwrap()["data"]["plain"], secret(20, 'b'));

    assert_failures_leak_nothing(&project);

    // A field that once held a secret stays masked: on the old side of a diff, and after a rollback restores it.
    project.edit("egs.yaml", |config| {
        let resources = &mut config["resources"];
        resources["app"]["values"]["a"] = json!("open");
        resources["listed"]["objects"][0]["data"]["a"] = json!("open");
        resources["patch"]["fields"]["data"]["a"] = json!("open");
    });
    plan_checking_leaks(&project, "");
    apply_checking_leaks(&project);
    project.cluster("hub").helm("rollback app 1 -n $NAME").run().assert_success();
    plan_checking_leaks(&project, "").assert_stdout("rolled back");
    plan_checking_leaks(&project, "--destroy");
    run_checking_leaks(&project, "destroy --auto-approve --verbose").assert_success();
}

fn assert_failures_leak_nothing(project: &Project) {
    let config = project.read("egs.yaml");
    let failing = |change: &dyn Fn(&mut serde_json::Value)| {
        project.edit("egs.yaml", |config| change(&mut config["resources"]));
        let outcome = run_checking_leaks(project, "apply --auto-approve --verbose").assert_failure();
        project.write("egs.yaml", &config);
        outcome
    };
    let no_label = json!("${{ secrets.a }} !");
    failing(&|all| all["app"]["values"]["fail"] = json!(true)).assert_stderr("bad (secret) (secret) (secret)");
    failing(&|all| all["app"]["values"]["label"] = no_label.clone()).assert_stderr("the server would refuse");
    failing(&|all| all["listed"]["objects"][0]["metadata"]["labels"] = json!({"a": no_label})).assert_stderr("labels");
    failing(&|all| all["listed"]["objects"][0]["binaryData"] = json!(["${{ secrets.a }}"]));
    failing(&|all| all["patch"]["fields"]["metadata"] = json!({"labels": {"a": no_label}})).assert_stderr("labels");
    failing(&|all| all["text"]["yaml"] = json!("a: [${{ secrets.a }}"));
    failing(&|all| all["app"]["helm_flags"] = json!("--set ${{ secrets.a }}"));
    failing(&|all| all["app"]["release"] = json!("${{ secrets.a }}"));
    failing(&|all| all["pull"]["password"] = json!("${{ secrets.a | from_json }}"));
    failing(&|all| {
        all["remote"]["version"] = json!("2.0.0");
        all["remote"]["password"] = json!("${{ secrets.a }}");
    });
    let in_apply = failing(&|all| {
        all["app"]["values"]["label"] = no_label.clone();
        all["app"]["dry_run"] = json!("warn");
    });
    in_apply.assert_stderr("cannot write");
    project.write("broken", "");
    failing(&|all| all["script"]["triggers"] = json!("again")).assert_stderr("exit status");
    fs::remove_file(project.path("broken")).unwrap();
}

#[test]
fn a_malformed_secret_is_named_by_its_key() {
    let project = with_namespace();
    let secret =
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {{a: {CANARY}, pin: 987654}}}}");
    chart(&project, &[&secret]);
    project.write("secret.yaml", &secret);
    for resource in [&super::app_with(""), "m: {type: manifest, namespace: $NAME, file: secret.yaml}"] {
        resources(&project, "", &[resource]);
        run_checking_leaks(&project, "plan")
            .assert_failure()
            .assert_stderr("`stringData.pin` must be text")
            .assert_never_shows("987654");
    }
}

#[test]
fn the_passwords_of_an_installer_config_stay_hidden_when_they_change() {
    const CONFIG: &str = "egs-installer-config.yaml";
    let mut project = Project::with_own_sandbox();
    project.copy_fixture("demo");
    fs::remove_file(project.path("egs.yaml")).unwrap();
    project.write("out/arguments", "");
    project.log_helm_arguments(&project.path("out/arguments"));
    project.egs("sandbox up").run().assert_success();
    project.set_env("KUBECONFIG", project.sandbox_kubeconfig());
    for round in ['a', 'b'] {
        project.edit(CONFIG, |config| {
            config["global_image_pull_secret"]["username"] = json!("robot");
            config["global_image_pull_secret"]["password"] = json!(secret(3, round));
            let values = &mut config["kubeslice_controller_egs"]["inline_values"];
            values["global"]["kubeTally"]["postgresPassword"] = json!(secret(4, round));
        });
        plan_checking_leaks(&project, "").assert_stdout("(secret)");
        apply_checking_leaks(&project);
    }
}
