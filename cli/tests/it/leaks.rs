//! Checks that egs hides secrets that the config does not declare, that are read back from a cluster or a program, or
//! that are part of a URL.

use std::fs;

use serde_json::json;

use crate::support::Project;
use crate::truth::{app, chart, converge, on_each_helm};
use crate::types::server::{Server, digest};
use crate::types::{chart_sources, config_map, resources, with_namespace};

on_each_helm!(
    a_looked_up_secret_is_masked_in_a_template_that_is_not_utf8,
    a_token_in_a_chart_url_is_sent_but_never_stored
);

/// The secret text that the tests search for.
const CANARY: &str = "qzxjv";
const SECRETS: &str = "secrets: {word: {file: word.txt}}";

/// Returns a manifest resource called `name`, with one ConfigMap of the same name.
fn config_map_resource(name: &str, data: &str) -> String {
    let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {data} }}");
    format!("{name}: {{type: manifest, namespace: $NAME, objects: [{object}]}}")
}

fn a_looked_up_secret_is_masked_in_a_template_that_is_not_utf8(project: Project) {
    let metadata = json!({"name": "theirs", "namespace": project.name()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"word": CANARY}});
    project.cluster("hub").apply(secret);
    let template = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: copy}
data:
  word: x{{ dig "data" "word" "" (lookup "v1" "Secret" .Release.Namespace "theirs") | b64dec }}
"#;
    chart(&project, &[""]);
    fs::write(project.path("chart/templates/all.yaml"), [b"{{/* caf\xe9 */}}\n", template.as_bytes()].concat())
        .unwrap();
    app(&project, "");
    project.egs("plan -v").run().assert_success().assert_stdout("word: (secret)").assert_never_shows(CANARY);
}

#[test]
fn a_diff_masks_env_vars_whose_names_suggest_a_secret() {
    let project = with_namespace();
    let config = |round: u32| {
        let hidden = ["SMTP_PASS", "smtpPass", "REDIS_PASSWORD_PROD"].map(|name| (name, format!("{CANARY}{round}")));
        let shown = ["bypass", "secretName", "tokenTTL", "passwordKey"].map(|name| (name, format!("{name}{round}")));
        let env =
            Vec::from_iter(hidden.iter().chain(&shown).map(|(name, value)| json!({"name": name, "value": value})));
        let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "a", "image": "a", "env": env}]}});
        let spec = json!({"selector": {"matchLabels": {"a": "b"}}, "template": pod});
        let object = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
        resources(
            &project,
            "",
            &[&format!("m: {{type: manifest, namespace: $NAME, wait: false, objects: [{object}]}}")],
        );
    };
    config(1);
    project.apply();
    config(2);
    let plan = project.egs("plan -v").run().assert_success().assert_never_shows(CANARY);
    for name in ["bypass", "secretName", "tokenTTL", "passwordKey"] {
        assert!([1, 2].iter().all(|round| plan.stdout.contains(&format!("{name}{round}"))), "{}", plan.stdout);
    }
    plan.assert_stdout("env[name=SMTP_PASS].value: (secret) -> (secret)");
}

#[test]
fn a_probe_can_be_marked_secret() {
    let project = with_namespace();
    project.write("minted", CANARY);
    let copy = config_map_resource("copy", "{word: '${{ resources.mint.stdout }}'}");
    resources(&project, "", &["mint: {type: probe, run: [cat, minted], secret: true}", &copy]);
    project.egs("plan -v").run().assert_success().assert_stdout("word: (secret)").assert_never_shows(CANARY);
    converge(&project);
    assert_eq!(config_map(&project, "copy").unwrap()["data"]["word"], CANARY);
}

fn a_token_in_a_chart_url_is_sent_but_never_stored(project: Project) {
    let (server, open) = (Server::start(None), Server::start(None));
    chart_sources::publish(&project, &open, "1.0.0");
    for file in ["index.yaml", "echo-1.0.0.tgz"] {
        let bytes = fs::read(project.path(&format!("repo/{file}"))).unwrap();
        server.put(&format!("/{file}?t={CANARY}"), bytes.clone());
        server.put(&format!("/{CANARY}/{file}"), bytes);
    }
    project.write("word.txt", CANARY);
    project.log_helm_arguments(&project.path("arguments"));
    let (base, names) = (format!("http://{}", server.address), ["named", "archive", "in-path"]);
    let charts = |token: &str| {
        let sources = [
            format!("chart: echo, repo: '{base}?t={token}'"),
            format!("chart: '{base}/echo-1.0.0.tgz?t={token}', version: 1.0.0"),
            format!("chart: echo, repo: '{base}/${{{{ secrets.word }}}}'"),
        ];
        let line = |(name, source)| format!("{name}: {{type: chart, namespace: $NAME, {source}}}");
        let lines = Vec::from_iter(names.into_iter().zip(sources).map(line));
        resources(&project, SECRETS, &Vec::from_iter(lines.iter().map(String::as_str)));
    };
    charts(&format!("{CANARY}-wrong"));
    let refused = project.egs("plan --log-file log").run().assert_failure().assert_never_shows(CANARY);
    assert_eq!(refused.stderr.matches("404 Not Found").count(), 2, "{}", refused.stderr);

    charts(CANARY);
    project.egs("plan -v --out saved --log-file log").run().assert_success().assert_never_shows(CANARY);
    project.egs("apply saved --log-file log").run().assert_success().assert_never_shows(CANARY);
    assert!(names.iter().all(|name| config_map(&project, name).is_some()));
    project.plan().assert_empty();
    assert!(project.read("arguments").contains("pull"));
    for text in ["arguments", "egs.lock", "log", "saved"].map(|file| project.read(file)) {
        assert!(!text.contains(CANARY), "{text}");
    }
    assert!(!project.stored_text().contains(CANARY));
    assert_eq!(fs::read_dir(project.path("../tmp")).unwrap().count(), 0);
}

#[test]
fn a_token_in_a_registrys_url_is_refused() {
    let project = Project::new();
    resources(&project, "", &[&format!("a: {{type: chart, chart: 'oci://registry.invalid/a?t={CANARY}'}}")]);
    let refused = project.egs("validate").run().assert_failure().assert_never_shows(CANARY);
    refused.assert_stderr("`chart` holds a query").assert_stderr("egs.yaml:6");
}

#[test]
fn a_manifests_url_can_be_made_from_a_secret() {
    let (project, server) = (with_namespace(), Server::start(None));
    server.put(&format!("/{CANARY}/a.yaml"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}");
    project.write("word.txt", CANARY);
    let url = format!("http://{}/${{{{ secrets.word }}}}/a.yaml", server.address);
    resources(&project, SECRETS, &[&format!("a: {{type: manifest, namespace: $NAME, url: '{url}'}}")]);
    project.egs("lock").run().assert_success().assert_never_shows(CANARY);
    project.apply().assert_never_shows(CANARY);
    project.plan().assert_empty();
    assert!(config_map(&project, "a").is_some());
    assert!(!project.read("egs.lock").contains(CANARY) && !project.stored_text().contains(CANARY));
}

#[test]
fn a_secret_that_is_read_back_from_a_config_map_stays_secret() {
    let project = with_namespace();
    project.write("word.txt", CANARY);
    let written = config_map_resource(
        "source",
        r#"{plain: '${{ secrets.word }}', text: 'u ${{ secrets.word }} h', open: shown,
            encoded: '${{ ("u:" ~ secrets.word) | b64encode }}'}"#,
    );
    let lookup =
        "back: {type: lookup, needs: [source], api_version: v1, kind: ConfigMap, namespace: $NAME, name: source}";
    let outputs =
        ["plain", "text", "encoded", "open"].map(|key| format!("{key}: '${{{{ resources.back.data.{key} }}}}'"));
    let top = format!("{SECRETS}\noutputs: {{{}}}", outputs.join(", "));
    resources(&project, &top, &[&written, lookup]);
    project.apply().assert_never_shows(CANARY);
    let stored = project.egs("output --format json").run().json();
    assert_eq!(["plain", "text", "encoded"].map(|key| stored[key]["secret"].as_bool()), [Some(true); 3]);
    assert_eq!(stored["open"]["value"], "shown");

    let copy = config_map_resource("copy", "{word: '${{ resources.back.data.text }}'}");
    resources(&project, &top, &[&written, lookup, &copy]);
    project.egs("plan -v").run().assert_success().assert_stdout("word: (secret)").assert_never_shows(CANARY);
    converge(&project);
    assert_eq!(config_map(&project, "copy").unwrap()["data"]["word"], format!("u {CANARY} h"));
    assert!(!project.stored_text().contains(CANARY));
}

#[test]
fn a_field_that_a_chart_made_from_a_secret_is_secret_to_a_lookup() {
    let project = with_namespace();
    project.write("word.txt", CANARY);
    chart(&project, &["{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {loud: {{ upper .Values.a }} } }"]);
    let source = crate::truth::app_with("values: {a: '${{ secrets.word }}'}");
    resources(&project, SECRETS, &[&source]);
    project.apply();
    let lookup = "back: {type: lookup, api_version: v1, kind: ConfigMap, namespace: $NAME, name: a}";
    resources(
        &project,
        SECRETS,
        &[&source, lookup, &config_map_resource("copy", "{word: '${{ resources.back.data.loud }}'}")],
    );
    let plan = project.egs("plan -v").run().assert_success();
    plan.assert_stdout("word: (secret)").assert_never_shows(&CANARY.to_uppercase());
}

#[test]
fn a_secret_that_a_program_prints_back_stays_secret() {
    let project = Project::new();
    project.write("word.txt", CANARY);
    project.config(&format!(
        "{SECRETS}
resources:
  written: {{type: file, path: out.txt, content: 'word ${{{{ secrets.word }}}}'}}
  once: {{type: command, needs: [written], run: [cat, out.txt]}}
  always: {{type: probe, needs: [written], run: [cat, out.txt]}}
outputs: {{once: '${{{{ resources.once.stdout }}}}', always: '${{{{ resources.always.stdout }}}}'}}"
    ));
    for _ in ["when it runs", "when its output is remembered"] {
        project.apply().assert_never_shows(CANARY);
        let stored = project.egs("output --format json").run().json();
        assert_eq!(["once", "always"].map(|key| stored[key]["secret"].as_bool()), [Some(true); 2]);
        assert!(!project.stored_text().contains(CANARY));
    }
}

#[test]
fn a_password_among_a_commands_arguments_is_neither_shown_nor_stored() {
    let project = Project::new();
    project.write_script("log", "echo \"$*\" >> calls");
    let (run, destroy) = (format!("[./log, --password, {CANARY}]"), format!("[./log, 'https://h/a?sig={CANARY}']"));
    project.config(&format!("resources: {{c: {{type: command, run: {run}, destroy: {destroy}}}}}"));
    project.egs("plan -v").run().assert_success().assert_stdout("./log --password").assert_never_shows(CANARY);
    converge(&project);
    assert!(!project.stored_text().contains(CANARY));
    project.destroy().assert_never_shows(CANARY);
    assert_eq!(project.read("calls"), format!("--password {CANARY}\nhttps://h/a?sig={CANARY}\n"));
}

#[test]
fn a_command_does_not_run_again_because_its_variable_now_counts_as_secret() {
    let project = Project::new();
    let config = |name: &str| {
        let command = "{type: command, run: [sh, -c, 'echo ran >> log'], env: {SMTP_PASS: word}}";
        project.config(&format!("resources: {{{name}: {command}}}"));
    };
    config("first");
    project.apply();

    // Rewrite the state as an earlier egs wrote it, with unkeyed digests of the variable.
    let unkeyed = |json: serde_json::Value| digest(json.to_string().as_bytes()).replace("sha256:", "");
    let run = ["sh", "-c", "echo ran >> log"];
    let old_digest = unkeyed(json!({"destroy": null, "env": {"SMTP_PASS": "word"}, "run": run, "triggers": null}));
    let old_likeness =
        unkeyed(json!({"env": {"SMTP_PASS": "\"word\""}, "run": run.map(|word| json!(word).to_string())}));
    let path = format!(".egs/{}/state.json", project.name());
    let mut state: serde_json::Value = serde_json::from_str(&project.read(&path)).unwrap();
    let record = &mut state["resources"]["first"];
    assert!(record["digest"] != old_digest && record["likeness"] != old_likeness, "the password can be guessed");
    (record["digest"], record["likeness"]) = (json!(old_digest), json!(old_likeness));
    project.write(&path, &state.to_string());

    project.plan().assert_empty();
    config("second");
    assert_eq!(project.plan().actions(), ["move second"]);
    converge(&project);
    assert_eq!(project.read("log"), "ran\n");
    assert!(!project.read(&path).contains(&old_digest));
}
