//! Tests of `egs plan --base`, which compares the config with a git revision offline. None of these projects has a
//! cluster.

use std::os::unix::fs::symlink;

use crate::support::{Plan, Project, files};
use crate::types::{DEPLOYMENT, resources, write_chart};

pub(super) fn compare(project: &Project) -> Plan {
    project.plan_with("--base main")
}

pub(super) fn web(values: &str) -> String {
    format!("web: {{type: chart, chart: ./web, values: {{{values}}}}}")
}

pub(super) fn with_chart(more: &str) -> Project {
    let project = Project::new();
    project.write("web/Chart.yaml", "apiVersion: v2\nname: web\nversion: 1.0.0\n");
    project.write(
        "web/templates/all.yaml",
        &format!("{}\n---\n{more}", DEPLOYMENT.replace("IMAGE", "'web:{{ .Values.tag }}'")),
    );
    resources(&project, "", &[&web("tag: 1")]);
    project
}

#[test]
fn commits_merged_after_the_branch_point_are_not_shown_as_reverted() {
    let project = with_chart("");
    project.branch_off();
    project.egs("plan --base main --detailed-exitcode").run().assert_success().assert_stdout("since main");
    project.git("checkout --quiet main");
    resources(&project, "", &[&web("tag: 1"), "merged: {type: namespace}"]);
    project.commit();
    project.git("checkout --quiet change");
    resources(&project, "", &[&web("tag: 2")]);
    let plan = compare(&project);
    assert_eq!((plan.actions(), &plan.json["tier"]), (vec!["update web".to_owned()], &"offline".into()));
    assert_eq!(plan.diff("web", "Deployment web"), "spec.template.spec.containers[name=web].image\n- web:1\n+ web:2\n");
    project.egs("plan --base main --detailed-exitcode --out p").run().assert_code(2);
    project.egs("apply p").run().assert_failure().assert_stderr("offline comparison");
}

#[test]
fn an_offline_plan_runs_no_command_reads_no_secret_and_writes_no_file() {
    let project = with_chart(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: {url: 'db://{{ .Values.pw }}/{{ .Values.tag }}'}",
    );
    let config = |tag: u8| {
        let top = "state: {backend: kubernetes, cluster: hub}\nsecrets: {a: {command: [touch, ran]}, b: {env: UNSET}, c: {file: pw}}";
        let values = format!("tag: {tag}, pw: '${{{{ secrets.a }}}}${{{{ secrets.b }}}}${{{{ secrets.c }}}}'");
        resources(
            &project,
            top,
            &[&web(&values), &format!("c{tag}: {{type: command, run: [touch, ran, '{tag}'], destroy: [touch, ran]}}")],
        );
    };
    project.write("pw", "a-planted-password");
    project.write(".gitattributes", "* filter=spy\n");
    config(1);
    project.branch_off();
    config(2);
    project.git("add egs.yaml");
    project.write("untracked", "");
    for key in ["filter.spy.smudge", "filter.spy.clean", "core.fsmonitor"] {
        project.git(&format!("config {key} 'touch {}'", project.path("ran").display()));
    }
    let login = "{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: touch, args: [ran]}}}";
    let cluster = "clusters: [{name: c, cluster: {server: 'https://127.0.0.1:1'}}]\ncontexts: [{name: hub, context: {cluster: c, user: u}}]";
    project.write("../home/.kube/config", &format!("{cluster}\nusers: [{login}]"));

    let all = || Vec::from_iter(files(&project.path("")).into_iter().map(|file| (std::fs::read(&file).unwrap(), file)));
    let (before, plan) = (all(), compare(&project));
    assert!(before == all() && files(&project.path("../tmp")).is_empty());
    assert_eq!(plan.actions(), ["create c2", "delete c1", "update web"]);
    assert_eq!(plan.change("web")["notes"][2], "known only live: values.pw");
    assert_eq!(plan.diff("web", "ConfigMap c"), "data.url\n- (secret)\n+ (known only live)\n");
    assert!(!plan.json.to_string().contains("planted"));
}

#[test]
fn resources_are_matched_and_objects_handed_over_as_in_a_live_plan() {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    let manifest = |key: &str, names: &[&str]| {
        let objects = Vec::from_iter(
            names.iter().map(|name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: '{name}'}}}}")),
        );
        format!("{key}: {{type: manifest, objects: [{}]}}", objects.join(", "))
    };
    let chart = |key: &str, more: &str| format!("{key}: {{type: chart, chart: ./echo, {more}}}");
    let lines =
        [chart("a", "release: a"), chart("b", "protect: true"), chart("c", ""), manifest("m", &["x", "y", "z"])];
    resources(&project, "", &lines.each_ref().map(String::as_str));
    project.branch_off();
    let lines = [
        chart("a2", "release: a"),
        chart("b", "release: b2"),
        chart("c", "skip: true, values: {a: 1}"),
        manifest("m", &["x"]),
        manifest("more", &["y"]),
    ];
    resources(&project, "", &lines.each_ref().map(String::as_str));
    let plan = compare(&project);
    assert_eq!(plan.actions(), ["create more", "move a2", "replace b", "update m"]);
    assert_eq!(plan.objects("b"), ["create ConfigMap b2", "delete ConfigMap b"]);
    assert_eq!([plan.objects("m"), plan.objects("more")], [["delete ConfigMap z"], ["adopt ConfigMap y"]]);
    assert!(plan.json["warnings"][0].as_str().unwrap().contains("b: it is protected"), "{}", plan.json);
    assert_eq!(project.plan_with("--base main --target m").actions(), ["update m"]);

    project.write("egs.yaml", &project.read("egs.yaml").replace("{context: hub}", "{gone: true}"));
    let actions = compare(&project).actions();
    assert!(!actions.is_empty() && actions.iter().all(|action| action.starts_with("forget")), "{actions:?}");
}

#[test]
fn a_looked_up_value_changes_with_its_source_but_not_with_a_rename() {
    let project = with_chart("");
    let config = |key: &str, secret: &str| {
        let lookup = format!("{key}: {{type: lookup, api_version: v1, kind: Secret, name: {secret}}}");
        resources(&project, "", &[&lookup, &web(&format!("tag: '${{{{ resources.{key}.data.tag }}}}'"))]);
    };
    config("old", "one");
    project.branch_off();
    config("new", "one");
    compare(&project).assert_empty();
    config("old", "two");
    assert_eq!(compare(&project).change("web")["notes"][0], "now computed differently: values.tag");
}

#[test]
fn generated_values_and_passwords_are_masked_and_the_output_is_the_same_each_time() {
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}
data: {id: {{ randAlpha 9 }}, at: '{{ now | unixEpoch }}', dsn: 'u {{ .Values.password | b64enc }}'}";
    let project = with_chart(map);
    resources(&project, "", &[&web("tag: 1, password: first")]);
    project.branch_off();
    resources(&project, "", &[&web("tag: 1, password: second")]);
    let plan = compare(&project);
    let diff = "data.at\n- (generated)\n+ (generated)\ndata.dsn\n- (secret)\n+ (secret)\ndata.id\n- (generated)\n+ (generated)\n";
    assert_eq!(plan.diff("web", "ConfigMap c"), diff);
    assert_eq!(plan.json, compare(&project).json);
}

#[test]
fn the_base_uses_its_own_tracked_files_and_shares_untracked_ones() {
    let project = with_chart("");
    project.write("../beside.yaml", "a: 1");
    project.write("ignored.yaml", "b: 1");
    project.write(".gitignore", "ignored.yaml\n");
    project.write(".gitattributes", "web export-ignore\n");
    project.write("my stack/vars.yaml", "tag: 1");
    symlink("../web", project.path("my stack/web")).unwrap();
    let body = "version: 1\nname: s\nclusters: {hub: {}}\nvars: {tag: 0}\nresources:
  web: {type: chart, chart: ./web, values_files: [../ignored.yaml, ../../beside.yaml], values: {tag: '${{ vars.tag }}'}}";
    project.write("my stack/egs.yaml", body);
    project.branch_off();
    project.replace("my stack/egs.yaml", "{tag: 0}", "{tag: 0, added: 0}");
    let compare =
        || project.plan_with("--base main -f 'my stack/egs.yaml' --var-file 'my stack/vars.yaml' --var added=1");
    compare().assert_empty();
    project.write("my stack/vars.yaml", "tag: 2\nadded: 1");
    project.replace("web/templates/all.yaml", "'web:", "'mirror/web:");
    assert!(compare().diff("web", "Deployment web").ends_with("- web:1\n+ mirror/web:2\n"));
}

#[test]
fn a_comparison_that_cannot_be_made_is_reported_with_advice() {
    let project = with_chart("");
    let refused = |flags: &str| project.egs(&format!("plan {flags}")).run().assert_failure();
    refused("--base main").assert_stderr("in a git repository");
    project.replace("web/templates/all.yaml", "apiVersion", "{{ fail \"broken\" }}apiVersion");
    project.write("invalid.yaml", "version: 1\nname: a\nresource: {}");
    project.branch_off();
    refused("--base mian").assert_stderr("no commit `mian`").assert_stderr("fetch-depth");
    refused("--base=--all").assert_stderr("no commit");
    refused("--base main --destroy").assert_stderr("cannot be used with");
    refused("--base main --max-size 10").assert_stderr("at least 1000");
    project.write("invalid.yaml", "version: 1\nname: a");
    refused("--base main -f invalid.yaml").assert_stderr("not valid at main: invalid.yaml:3: ");

    project.replace("web/templates/all.yaml", "{{ fail \"broken\" }}", "");
    assert!(compare(&project).json["warnings"][0].as_str().unwrap().contains("fails at the base"));
    project.write("new.yaml", &project.read("egs.yaml"));
    assert_eq!(project.plan_with("--base main -f new.yaml").actions(), ["create web"]);
    project.replace("web/templates/all.yaml", "apiVersion", "{{ fail \"still broken\" }}apiVersion");
    refused("--base main").assert_stderr("still broken").assert_stderr("egs.yaml:6");
}
