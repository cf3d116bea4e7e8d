//! Tests of changes that `egs plan --base` could miss or invent, because it has no cluster and no secrets.

use std::fs;

use super::base::{compare, web, with_chart};
use crate::support::{Plan, Project};
use crate::types::resources;
use crate::types::server::Server;

const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}";
const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}";
const SECRET: &str = "secrets: {a: {env: UNSET}}";
const LOST: &str = "delete PersistentVolumeClaim data";

fn optional_claim() -> Project {
    let project = with_chart(&format!("{{{{ if .Values.claim }}}}\n{CLAIM}\n{{{{ end }}}}"));
    project.write("v.yaml", "claim: true");
    project
}

#[track_caller]
fn assert_warns(plan: &Plan, text: &str) {
    assert!(plan.json["warnings"].to_string().contains(text), "{}", plan.json);
}

#[test]
fn a_removed_release_deletes_its_objects_and_runs_its_hooks_even_if_another_has_them() {
    let hook = |kind, event| {
        format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: h, annotations: {{helm.sh/hook: {event}}}}}}}")
    };
    let project =
        with_chart(&format!("{CLAIM}\n---\n{}\n---\n{}", hook("Pod", "pre-delete"), hook("ConfigMap", "post-install")));
    project.branch_off();
    project.replace("egs.yaml", "  web:", "  site:");
    let plan = compare(&project);
    assert_eq!(
        (plan.objects("web"), plan.effects("web")),
        (vec!["delete Deployment web".to_owned(), LOST.into()], vec!["hook Pod h".into()])
    );
    assert!(plan.change("web")["data_loss"] == true && plan.objects("site").contains(&"create ConfigMap h".into()));
}

#[test]
fn a_chart_behind_a_secret_login_is_compared_from_the_cache_or_gives_a_warning() {
    let (mut project, server) = (optional_claim(), Server::start(Some("ci:pw")));
    project.program("helm", "package web --destination repo").run().assert_success();
    project.program("helm", "repo index repo").run().assert_success();
    for file in ["index.yaml", "web-1.0.0.tgz"] {
        server.put(&format!("/{file}"), fs::read(project.path("repo").join(file)).unwrap());
    }
    let chart = format!("chart: web, version: 1.0.0, repo: 'http://{}', values_files: [v.yaml]", server.address);
    resources(
        &project,
        "secrets: {a: {env: PW}}",
        &[&format!("web: {{type: chart, {chart}, username: ci, password: '${{{{ secrets.a }}}}'}}")],
    );
    project.egs("lock").env("PW", "pw").run().assert_success();
    project.branch_off();
    let asked = server.requests();
    compare(&project).assert_empty();
    project.write("v.yaml", "claim: false");
    assert_eq!(compare(&project).objects("web"), [LOST]);
    project.set_env("EGS_CACHE_DIR", project.path("../other-cache"));
    assert_warns(&compare(&project), "so is what this deletes");
    assert_eq!(server.requests(), asked);
}

#[test]
fn a_secret_in_flags_or_inline_yaml_hides_no_other_edit() {
    let project = optional_claim();
    project.write("m.yaml", &format!("{MAP}\n---\n{CLAIM}").replace("conf", "other"));
    let config = |more: &str| {
        let text = format!(
            "text: {{type: manifest, namespace: t, yaml: \"{}{more}\"}}",
            MAP.replace("}}", "}, data: {a: 'x${{ secrets.a }}'}}")
        );
        let flags = "web: {type: chart, chart: ./web, helm_flags: '--set tag=${{ secrets.a }} -f v.yaml'}";
        let overlaid = "overlaid: {type: manifest, namespace: o, file: m.yaml, overlays: [{metadata: '${{ resources.l.object }}'}]}";
        resources(&project, SECRET, &[&text, flags, overlaid, "l: {type: lookup, path: /version}"]);
    };
    config(&format!("\\n---\\n{CLAIM}"));
    project.branch_off();
    compare(&project).assert_empty();
    config("");
    project.write("v.yaml", "claim: false");
    project.write("m.yaml", MAP);
    let plan = compare(&project);
    assert_eq!(plan.actions(), ["update overlaid", "update text", "update web"]);
    assert_eq!([plan.objects("text"), plan.objects("web")], [[LOST], [LOST]]);
    assert_warns(&plan, "overlaid: its objects are known only live");
}

#[test]
fn a_render_failure_with_unknown_values_is_a_warning_but_a_parse_error_is_fatal() {
    let project = with_chart("");
    resources(&project, SECRET, &[&web("tag: '${{ secrets.a }}'")]);
    project.branch_off();
    project.write("web/templates/more.yaml", "{{ fail \"no such tag\" }}");
    assert_warns(&compare(&project), "no such tag");
    project.write("web/templates/more.yaml", "{{ broken");
    project.egs("plan --base main").run().assert_failure().assert_stderr("parse error");
}

#[test]
fn data_loss_is_shown_when_a_resource_changes_cluster_or_is_no_longer_skipped() {
    let project = Project::new();
    let config = |cluster: &str, skipped: &str| {
        let moving =
            format!("moving: {{type: manifest, cluster: {cluster}, namespace: kube-public, objects: [{CLAIM}]}}");
        project.config(&format!("resources:\n  {moving}\n  idle: {{type: manifest, cluster: hub, {skipped}}}"));
    };
    config("west", &format!("skip: true, objects: [{MAP}, {CLAIM}]"));
    project.branch_off();
    config("hub", &format!("objects: [{MAP}]"));
    let plan = compare(&project);
    assert_eq!(plan.objects("idle"), ["create ConfigMap conf", LOST]);
    assert_warns(&plan, "skipped at the base");
    let comment = project.egs("plan --base main --format markdown").run();
    comment.assert_stdout("**replace** `moving` on `hub`, leaving `west`: ").assert_stdout("| was on `west` |");
}

#[test]
fn line_endings_absolute_paths_and_built_in_namespaces_are_compared_correctly() {
    let project = with_chart("");
    let chart = format!("web: {{type: chart, chart: {}}}", project.path("web").canonicalize().unwrap().display());
    let command = |word| format!("c: {{type: command, run: [a], destroy: [{word}]}}");
    resources(&project, "", &[&chart, &command("b"), "default: {type: namespace, labels: {a: b}}"]);
    project.write(".gitattributes", "*.yaml text eol=crlf\n");
    project.branch_off();
    fs::remove_dir_all(project.path("web")).unwrap();
    project.git("checkout web");
    assert!(project.read("web/Chart.yaml").contains('\r'));
    compare(&project).assert_empty();

    project.replace("web/templates/all.yaml", "'web:", "'new:");
    resources(&project, "", &[&chart, &command("rm")]);
    let plan = compare(&project);
    assert_eq!(plan.actions(), ["update c", "update namespace[hub/default]", "update web"]);
    assert!(
        plan.change("c")["notes"].to_string().contains("destroy: ")
            && !plan.json.to_string().contains("\"data_loss\":true")
    );
}

#[test]
fn a_renamed_stack_is_planned_as_new_and_swapped_clusters_give_a_warning() {
    let project = with_chart("");
    project.branch_off();
    project.replace("egs.yaml", "hub", "prod");
    assert_warns(&compare(&project), "`clusters` drops hub and adds prod");
    project.replace("egs.yaml", project.name(), "other");
    assert_eq!(compare(&project).actions(), ["create web"]);
}
