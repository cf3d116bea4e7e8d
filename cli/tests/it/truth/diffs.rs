//! Tests of the object diffs in a plan, and of the side effects that it lists, such as restarts and hooks.

use serde_json::json;

use super::{SETTINGS, WEB, WIDGET_CRD, app, chart, converge};
use crate::support::Project;
use crate::types::{DEPLOYMENT, config_map, resources, with_namespace};

on_each_helm!(only_changed_fields_are_shown, effects_are_named, an_object_with_the_keep_policy_is_kept);

const FILES: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: files}
data:
  app.json: '{"a": 1, "level": "{{ .Values.level }}", "z": [1, 2, 3, 4]}'
  app.conf: |
    one
    two
    three
    level = {{ .Values.level }}
  file: {{ .Files.Get "file.txt" | quote }}"#;

fn only_changed_fields_are_shown(project: Project) {
    chart(&project, &[WEB, SETTINGS, FILES]);
    project.write("chart/file.txt", "first");
    app(&project, "values: {level: info, env: [{name: A, value: a}, {name: B, value: b}]}");
    converge(&project);

    chart(&project, &[&WEB.replace("cpu: 1000m, memory: 1024Mi", "memory: 1Gi, cpu: '1'"), SETTINGS, FILES]);
    project.write("chart/file.txt", "second");
    let plan = project.plan();
    assert_eq!(plan.objects("app"), ["update ConfigMap files"]);
    assert_eq!(plan.diff("app", "ConfigMap files"), "data.file\n- first\n+ second\n");
    converge(&project);

    app(&project, "values: {level: debug, env: [{name: NEW, value: x}, {name: A, value: a}, {name: B, value: c}]}");
    let plan = project.plan();
    let env = "spec.template.spec.containers[name=web].env";
    let expected = format!("{env}[name=NEW]\n+ name: NEW\n+ value: x\n{env}[name=B].value\n- b\n+ c\n");
    assert_eq!(plan.diff("app", "Deployment web"), expected);
    let changed = plan.diff("app", "ConfigMap files").lines().filter(|line| !line.starts_with([' ', '@']));
    let expected = [
        r#"data["app.conf"]"#,
        "- level = info",
        "+ level = debug",
        r#"data["app.json"]"#,
        r#"-   "level": "info","#,
        r#"+   "level": "debug","#,
    ];
    assert_eq!(Vec::from_iter(changed), expected);
    converge(&project);
}

const ROLE: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [''], resources: {{ toJson .Values.readable }}, verbs: [get]}]";

const HOOK: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: run, image: migrate}]}}}";

const DISK: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: disk}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

fn effects_are_named(project: Project) {
    chart(&project, &[WEB, ROLE, HOOK, DISK]);
    app(&project, "values: {readable: [pods, services]}");
    assert_eq!(project.plan().effects("app"), ["access Role reader"]);
    project.apply();

    app(&project, "values: {readable: [pods], replicas: 2}");
    assert_eq!(project.plan().effects("app"), ["hook Job migrate"]);

    chart(&project, &[WEB, ROLE, HOOK]);
    app(&project, "values: {readable: [pods, secrets], image: 'web:2'}");
    let text = project.egs("plan").run().assert_success().stdout;
    let top = text.split_once("Changes to").unwrap().0;
    for words in
        ["PersistentVolumeClaim", "allows get on secrets\n", "web: web:1 -> web:2", "Pods that restart", "migrate"]
    {
        assert!(top.contains(words), "no {words:?} at the top of\n{text}");
    }
}

fn an_object_with_the_keep_policy_is_kept(project: Project) {
    let kept = SETTINGS.replace("{name: settings}", "{name: settings, annotations: {helm.sh/resource-policy: keep}}");
    chart(&project, &[ROLE, &kept]);
    app(&project, "values: {readable: [pods]}");
    project.apply();
    chart(&project, &[ROLE]);
    let plan = project.plan();
    assert!(plan.objects("app").is_empty());
    assert!(plan.change("app")["notes"].to_string().contains("kept by their resource policy: ConfigMap"));
    converge(&project);
    assert!(config_map(&project, "settings").is_some());
}

#[test]
fn a_first_install_lists_its_objects_and_verbose_prints_them() {
    let project = with_namespace();
    chart(&project, &[SETTINGS]);
    project.write("chart/crds/widgets.yaml", WIDGET_CRD);
    app(&project, "");
    let brief = project.egs("plan").run().assert_stdout("+ CustomResourceDefinition widgets.");
    brief.assert_never_shows("openAPIV3Schema").assert_never_shows("hello");
    project.egs("plan --verbose").run().assert_stdout("openAPIV3Schema").assert_stdout("greeting: hello");
}

#[test]
fn a_manifest_shows_the_fields_that_it_sets_and_drops() {
    let project = with_namespace();
    let manifest = |data: &str| {
        let object = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m}}, data: {data}}}");
        resources(&project, "", &[&format!("m: {{type: manifest, namespace: $NAME, objects: [{object}]}}")]);
    };
    manifest("{a: x, b: x, c: x}");
    project.apply();
    manifest("{c: x, b: x, a: x}");
    project.plan().assert_empty();
    manifest("{b: z, c: x, d: x}");
    assert_eq!(project.plan().diff("m", "ConfigMap m"), "data.a\n- x\ndata.b\n- x\n+ z\ndata.d\n+ x\n");
    converge(&project);
    assert_eq!(config_map(&project, "m").unwrap()["data"], json!({"b": "z", "c": "x", "d": "x"}));
}

#[test]
fn a_daemon_sets_template_generation_is_not_shown_as_a_change() {
    let project = with_namespace();
    app(&project, "");
    let set = |image| DEPLOYMENT.replace("Deployment", "DaemonSet").replace("IMAGE", image);
    chart(&project, &[&set("first")]);
    converge(&project);
    chart(&project, &[&set("second")]);
    let image = "spec.template.spec.containers[name=web].image\n- first\n+ second\n";
    assert_eq!(project.plan().diff("app", "DaemonSet web"), image);
}
