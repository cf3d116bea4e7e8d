//! Checks that egs hides secrets that reach an object indirectly, or that are no longer in the config.

use serde_json::json;

use super::{app, app_with, chart, converge};
use crate::support::Project;
use crate::types::{live_object, resources, with_namespace};

const SECRETS: &str = "secrets: {word: {file: word.txt}}";

fn config_map_with(value: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: dsn}}, data: {{dsn: '{value}'}} }}")
}

fn with_secret(name: &str) -> Project {
    let project = with_namespace();
    let metadata = json!({"name": name, "namespace": project.name()});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"word": "qzxjv"}});
    project.cluster("hub").apply(secret);
    project
}

#[test]
fn a_secret_from_a_required_lookup_is_hidden() {
    let project = with_secret("theirs");
    chart(
        &project,
        &[&config_map_with(r#"u {{ (lookup "v1" "Secret" .Release.Namespace "theirs").data.word | b64dec }}"#)],
    );
    app(&project, "");
    project.egs("plan --verbose").run().assert_success().assert_stdout("(secret)").assert_never_shows("qzxjv");
}

#[test]
fn an_old_secret_stays_hidden_when_its_object_is_replaced_or_changes_owner() {
    let project = with_namespace();
    project.write("word.txt", "qzxjv");
    let manifest =
        |key: &str, objects: &str| format!("{key}: {{type: manifest, namespace: $NAME, objects: [{objects}]}}");
    resources(&project, SECRETS, &[&manifest("a", &config_map_with("u ${{ secrets.word }}"))]);
    project.apply();
    let more = format!("{}, {{apiVersion: v1, kind: Secret, metadata: {{name: more}}}}", config_map_with("u"));
    for (resource, flags) in [(manifest("a", &config_map_with("u")), "--replace a"), (manifest("b", &more), "")] {
        resources(&project, "", &[&resource]);
        project.egs(&format!("plan {flags}")).run().assert_stdout("data.dsn: (secret)").assert_never_shows("qzxjv");
    }
}

#[test]
fn the_password_of_a_release_that_is_adopted_is_hidden() {
    let project = with_namespace();
    chart(&project, &[&config_map_with("u {{ .Values.password }}")]);
    project.cluster("hub").helm("install app ./chart -n $NAME --set password=qzxjv").run().assert_success();
    app(&project, "");
    project.egs("plan").run().assert_stdout("data.dsn: (secret)").assert_never_shows("qzxjv");
}

#[test]
fn a_secret_is_masked_in_helms_errors_however_helm_quotes_it() {
    let project = with_namespace();
    chart(&project, &["apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  a: {{ .Values.a }}"]);
    project.write("chart/values.schema.json", r#"{"properties": {"a": {"pattern": "^[*{]"}}}"#);
    resources(&project, SECRETS, &[&app_with("values: {a: '${{ secrets.word }}'}")]);
    for word in ["qzxjv'9", r#"qzxjv\"9"#, "*qzxjv", "{{qzxjv}}"] {
        project.write("word.txt", word);
        project.egs("plan").run().assert_failure().assert_stderr("(secret)").assert_never_shows("qzxjv");
    }
}

/// Digests are keyed per cluster, so someone who guesses an input cannot confirm the guess from a saved plan or the
/// state.
#[test]
fn input_digests_cannot_be_computed_without_the_cluster() {
    let digests = |cluster: &str| {
        let project = Project::on_shared_clusters();
        chart(
            &project,
            &["{apiVersion: v1, kind: Secret, metadata: {name: $NAME}, stringData: {a: {{ .Values.a }} }}"],
        );
        project.write(
            "chart/templates/all.yaml",
            &project.read("chart/templates/all.yaml").replace(project.name(), "guessed"),
        );
        project.config(&format!(
            "resources: {{guessed: {{type: chart, cluster: {cluster}, chart: ./chart, values: {{a: word}}}}}}"
        ));
        project.egs("plan --out saved").run().assert_success();
        project.apply();
        let read = |path: &str| serde_json::from_str::<serde_json::Value>(&project.read(path)).unwrap();
        let (plan, state) = (read("saved"), read(&format!(".egs/{}/state.json", project.name())));
        let in_plan = &plan["fingerprint"]["bases"]["guessed"]["plain"]["values.a"];
        [in_plan, &state["resources"]["guessed"]["digest"]].map(|digest| digest.as_str().unwrap().to_owned())
    };
    let (hub, west) = (digests("hub"), digests("west"));
    assert!(hub[0] != west[0] && hub[1] != west[1]);
}

#[test]
fn a_patch_of_string_data_converges_and_is_reverted() {
    let project = with_secret("theirs");
    let patch = "p: {type: patch, api_version: v1, kind: Secret, namespace: $NAME, name: theirs, \
                 fields: {stringData: {word: other}}}";
    resources(&project, "", &[patch]);
    assert_eq!(project.plan().diff("p", "Secret theirs"), "data.word\n- (secret)\n+ (secret)\n");
    converge(&project);
    project.destroy();
    assert_eq!(
        crate::types::decoded(&live_object(&project, "v1", "Secret", "theirs").unwrap()["data"]["word"]),
        "qzxjv"
    );
}
