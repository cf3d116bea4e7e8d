//! Tests of the `chart` resource type, which installs a Helm chart as a release.

use serde_json::{Value, json};

use super::{DEPLOYMENT, WIDGET_CRD, config_map, decoded, live_object, resources, with_namespace, write_chart};
use crate::support::{HelmMajor, Project};

fn app(project: &Project, more: &str) {
    resources(
        project,
        "secrets: {token: {env: TOKEN}}",
        &[&format!("app: {{type: chart, namespace: $NAME, chart: ./echo, {more}}}")],
    );
}

fn values_seen(project: &Project) -> Value {
    serde_json::from_str(&decoded(&config_map(project, "app").unwrap()["data"]["values"])).unwrap()
}

fn revisions(project: &Project) -> usize {
    project.cluster("hub").helm("history app -n $NAME -o json").run().json().as_array().unwrap().len()
}

fn check_release_lifecycle(helm: HelmMajor) {
    let project = with_namespace();
    project.use_helm(helm);
    let more = "{{ if .Values.disk }}\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: disk}\n\
                spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}\n{{ end }}\n---\n\
                apiVersion: v1\nkind: Secret\nmetadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}\n\
                stringData: {random: {{ randAlpha 9 }}}\n---";
    write_chart(&project, "echo", "1.0.0", &format!("{more}{}", DEPLOYMENT.replace("IMAGE", "web")));
    app(&project, "values: {disk: true, deep: {size: 1}}");
    assert_eq!(
        project.plan().objects("app"),
        ["create ConfigMap app", "create Deployment web", "create PersistentVolumeClaim disk", "create Secret kept"]
    );
    project.apply();
    assert_eq!(live_object(&project, "apps/v1", "Deployment", "web").unwrap()["status"]["readyReplicas"], 1);
    project.plan().assert_empty();

    app(&project, "");
    let plan = project.plan();
    assert_eq!(
        plan.named_objects("app"),
        ["delete PersistentVolumeClaim disk", "update ConfigMap app", "update Secret kept"]
    );
    assert_eq!(plan.change("app")["notes"][1], "values that change: deep.size, disk");
    project.egs("apply --auto-approve").run().assert_failure().assert_stderr("--allow-data-loss");
    project.apply_with("--allow-data-loss");
    assert_eq!((values_seen(&project), revisions(&project)), (json!({}), 2));

    project.cluster("hub").helm("upgrade app ./echo -n $NAME --set by=hand").run().assert_success();
    assert_eq!(project.plan().change("app")["reasons"], json!(["drift"]));
    project.apply();
    assert_eq!(values_seen(&project), json!({}));

    assert_eq!(project.plan_with("--destroy").objects("app"), ["delete ConfigMap app", "delete Deployment web"]);
    std::fs::remove_dir_all(project.path("echo")).unwrap();
    project.destroy().assert_stdout("kept by their resource policy: Secret");
    assert!(config_map(&project, "app").is_none() && live_object(&project, "v1", "Secret", "kept").is_some());
}

#[test]
fn a_release_is_installed_upgraded_and_destroyed_on_helm_3() {
    check_release_lifecycle(HelmMajor::Three);
}

#[test]
fn a_release_is_installed_upgraded_and_destroyed_on_helm_4() {
    check_release_lifecycle(HelmMajor::Four);
}

#[test]
fn values_reach_the_chart_as_written_and_in_helms_order() {
    let mut project = with_namespace();
    project.set_env("TOKEN", "to\"k\\en\u{85}\u{2028}é😀");
    write_chart(&project, "echo", "1.0.0", "");
    project.write("echo/values.yaml", "dropped: {a: 1}");
    project.write("first.yaml", "\u{feff}a: first\r\nb: first\r\nc: first\r\nd: first\r\ndropped: {b: 2}\r\n");
    project.write("empty.yaml", "# nothing\n");
    project.write("flag.yaml", "c: flag\nd: flag");
    let values =
        "{b: own, c: own, quoted: 'no', bare: no, text: '1_000', dropped: null, token: '${{ secrets.token }}'}";
    app(
        &project,
        &format!("values_files: [first.yaml, empty.yaml], values: {values}, helm_flags: '--set d=set -f flag.yaml'"),
    );
    project.apply();
    let expected = json!({"a": "first", "b": "own", "c": "flag", "d": "set", "quoted": "no", "bare": false, "text": "1_000",
                          "token": "to\"k\\en\u{85}\u{2028}é😀"});
    assert_eq!(values_seen(&project), expected);
}

#[test]
fn an_empty_plan_does_not_run_helm_and_any_changed_chart_file_is_detected() {
    let mut project = with_namespace();
    project.set_env("TOKEN", "first-token");
    write_chart(&project, "echo", "1.0.0", "");
    app(&project, "values: {t: '${{ secrets.token }}'}");
    project.apply();
    app(&project, "values: {t: '${{ secrets.token }}'}, wait: false, timeout: 1m, helm_flags: --debug");
    let without_helm =
        |project: &Project| project.egs("plan --detailed-exitcode").env("PATH", project.path("bin")).run();
    project.write_script("bin/helm", "echo v3.14.4");
    without_helm(&project).assert_code(0);

    project
        .egs("plan")
        .env("TOKEN", "second-token")
        .run()
        .assert_stdout("values that change: t")
        .assert_never_shows("-token");
    project.write("echo/files/extra.txt", "x");
    assert_eq!(project.plan().actions(), ["update app"]);
    without_helm(&project).assert_failure().assert_stderr("egs needs 3.15 or later");
}

#[test]
fn a_release_that_exists_is_adopted_unless_another_stack_has_it() {
    let project = with_namespace();
    write_chart(&project, "echo", "1.0.0", "");
    project.cluster("hub").helm("install app ./echo -n $NAME --set old=1").run().assert_success();
    app(&project, "");
    assert_eq!(project.plan().actions(), ["adopt app"]);
    project.apply();
    project.plan().assert_empty();
    project.cluster("hub").helm("rollback app 1 -n $NAME").run().assert_success();
    assert_eq!(project.plan().actions(), ["update app"]);

    project.write("other.yaml", &project.read("egs.yaml").replace("\nname: ", "\nname: other-"));
    project
        .egs("plan -f other.yaml")
        .run()
        .assert_failure()
        .assert_stderr(&format!("belongs to the stack `{}`", project.name()));

    project.cluster("hub").helm("uninstall app -n $NAME").run().assert_success();
    assert_eq!(project.plan().actions(), ["create app"]);
    project.cluster("hub").helm("install app ./echo -n $NAME").run().assert_success();
    assert_eq!(project.plan().actions(), ["adopt app"]);
    project.destroy();
    assert!(config_map(&project, "app").is_some(), "a release that egs did not install was removed");
}

#[test]
fn a_failed_release_names_what_is_unready_and_is_planned_until_it_succeeds() {
    let project = with_namespace();
    write_chart(&project, "echo", "1.0.0", &DEPLOYMENT.replace("IMAGE", "{{ .Values.image }}"));
    app(&project, "timeout: 2s, values: {image: never-ready}");
    let reason = format!("Deployment {}/web has 0 of 1 pods ready", project.name());
    project.failing_apply();
    project.await_text_in("Pod", "ImagePullBackOff");
    project.failing_apply().assert_stderr(&reason);
    assert_eq!(project.plan().change("app")["reasons"], json!(["incomplete"]));
    app(&project, "values: {image: web}");
    project.apply();
    project.plan().assert_empty();
}

#[test]
fn a_chart_that_does_not_render_stops_the_plan_and_shows_no_secret() {
    let mut project = Project::on_shared_clusters();
    project.set_env("TOKEN", "very-secret-token");
    write_chart(&project, "echo", "1.0.0", r#"{{ fail (printf "bad %s and %s" .Values.t .Values.password) }}"#);
    project.write("values.yaml", "password: from-a-file");
    app(&project, "values_files: [values.yaml], values: {t: '${{ secrets.token }}'}");
    project.egs("apply --auto-approve").run().assert_failure().assert_stderr("bad (secret) and (secret)");
    assert!(project.cluster("hub").get("v1", "Namespace", None, project.name()).is_none());
}

#[test]
fn a_crd_from_one_chart_comes_before_its_objects_in_another() {
    let project = with_namespace();
    write_chart(&project, "operator", "1.0.0", "");
    project.write("operator/crds/widgets.yaml", WIDGET_CRD);
    write_chart(&project, "echo", "1.0.0", "{apiVersion: $NAME.example.com/v1, kind: Widget, metadata: {name: w}}");
    resources(
        &project,
        "",
        &[
            "app: {type: chart, namespace: $NAME, chart: ./echo}",
            "operator: {type: chart, namespace: $NAME, chart: ./operator}",
        ],
    );
    project.egs("graph").run().assert_stdout("kind Widget");
    project.apply();
    let api_version = format!("{}.example.com/v1", project.name());
    assert!(project.cluster("hub").get(&api_version, "Widget", None, "w").is_some());
    project.plan().assert_empty();
    project.destroy().assert_stdout("- CustomResourceDefinition widgets.");
    assert!(project.cluster("hub").list(&api_version, "Widget", None).is_empty());
}

#[test]
fn bad_keys_are_errors_without_a_cluster() {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    project.write("list.yaml", "- 1");
    resources(
        &project,
        "",
        &[
            "a: {type: chart, chart: ./nowhere}",
            "b: {type: chart, chart: ./echo, helm_flags: --reuse-values}",
            "c: {type: chart, chart: ./echo, values_files: [list.yaml]}",
            "Not_A_Release: {type: chart, chart: ./echo}",
            "e: {type: chart, chart: x, repo: 'https://u:in-a-url@charts.invalid'}",
        ],
    );
    let outcome = project.egs("validate").run().assert_failure().assert_never_shows("in-a-url");
    for words in [
        "there is no chart at",
        "egs.yaml:6",
        "`--reuse-values` is refused",
        "list.yaml:1",
        "cannot name a release",
        "holds a login",
    ] {
        assert!(outcome.stderr.contains(words), "no {words:?} in {}", outcome.stderr);
    }
}
