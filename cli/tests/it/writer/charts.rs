//! Tests of unusual charts, most of which Helm itself fails to install or upgrade.

use serde_json::json;

use crate::support::Project;
use crate::survival::{history, namespace, run_failing};
use crate::truth::{SETTINGS, WEB, WIDGET, app, chart, converge, on_each_helm, web, widget};
use crate::types::{WIDGET_CRD, config_map, live_object, with_namespace};

on_each_helm!(
    a_templated_crd_and_its_object_are_installed_by_one_apply,
    a_variable_that_is_set_twice_is_upgraded,
    an_object_that_becomes_a_hook_stays,
    an_oversized_release_record_stops_the_plan,
);

fn a_templated_crd_and_its_object_are_installed_by_one_apply(project: Project) {
    chart(&project, &[WIDGET]);
    project.write("chart/charts/crds/Chart.yaml", "apiVersion: v2\nname: crds\nversion: 1.0.0\n");
    project.write("chart/charts/crds/templates/crd.yaml", WIDGET_CRD);
    app(&project, "");
    assert_eq!(project.plan().change("app")["deferred"], true);
    converge(&project);
    assert_eq!((&widget(&project)["spec"]["size"], history(&project, "app")), (&json!(1), vec!["deployed".into()]));
}

#[test]
fn an_immutable_field_that_changes_along_with_its_crd_plans_a_replacement() {
    let project = with_namespace();
    let rule = "colour: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: it is immutable}]}";
    let strict = WIDGET_CRD.replace("colour: {type: string}", rule);
    chart(&project, &[&strict, WIDGET]);
    app(&project, "");
    project.apply();
    let changes =
        [(strict.replace("maximum: 10", "maximum: 20"), "blue", "replace"), (WIDGET_CRD.into(), "green", "update")];
    for (crd, colour, action) in changes {
        chart(&project, &[&crd, &WIDGET.replace("colour: red", &format!("colour: {colour}"))]);
        assert_eq!(project.plan().object("app", "Widget w")["action"], action);
        converge(&project);
        assert_eq!(widget(&project)["spec"]["colour"], colour);
    }
}

#[test]
fn a_kind_that_only_the_charts_own_pods_could_install_stops_the_plan() {
    let project = with_namespace();
    project.cluster("hub").apply(serde_yaml::from_str(&WIDGET_CRD.replace("$NAME", project.name())).unwrap());
    project.cluster("hub").apply(json!({"apiVersion": format!("{}.example.com/v1", project.name()), "kind": "Widget", "metadata": {"name": "served"}}));
    chart(&project, &[WEB, &WIDGET.replace("Widget", "Gizmo")]);
    app(&project, "");
    project.egs("plan").run().assert_failure().assert_stderr("does not serve Gizmo");
}

fn a_variable_that_is_set_twice_is_upgraded(project: Project) {
    chart(&project, &[WEB]);
    let variable = |name, value| json!({"name": name, "value": value});
    let lists = [
        json!([variable("TIER", "dev"), variable("ZONE", "a"), variable("TIER", "dev")]),
        json!([variable("TIER", "prod"), variable("ZONE", "b"), variable("TIER", "prod")]),
        json!([variable("TIER", "prod"), variable("ZONE", "b")]),
        json!([variable("TIER", "prod"), variable("ZONE", "c"), variable("TIER", "last")]),
    ];
    for env in lists {
        app(&project, &format!("values: {{env: {env}}}"));
        converge(&project);
        assert_eq!(web(&project)["spec"]["template"]["spec"]["containers"][0]["env"], env);
    }
}

fn an_object_that_becomes_a_hook_stays(project: Project) {
    for events in ["'pre-install,pre-upgrade'", "pre-install"] {
        chart(&project, &[WEB, SETTINGS]);
        app(&project, "");
        converge(&project);
        let as_a_hook = SETTINGS
            .replace("{name: settings}", &format!("{{name: settings, annotations: {{helm.sh/hook: {events}}}}}"));
        chart(&project, &[WEB, &as_a_hook]);
        assert_eq!(project.plan().objects("app"), ["update ConfigMap settings"]);
        converge(&project);
        assert!(config_map(&project, "settings").unwrap()["metadata"]["annotations"]["helm.sh/hook"].is_string());
        project.cluster("hub").delete("v1", "ConfigMap", Some(project.name()), "settings");
        assert_eq!(project.plan().objects("app"), ["create ConfigMap settings"]);
        converge(&project);
    }
    project.destroy();
    assert_eq!(config_map(&project, "settings"), None);
}

fn an_oversized_release_record_stops_the_plan(project: Project) {
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: key}, immutable: true, stringData: {k: '{{ .Values.k }}'}}";
    chart(&project, &[secret]);
    app(&project, "values: {k: one}");
    project.apply();
    let (before, mut random) = (live_object(&project, "v1", "Secret", "key"), fastrand::Rng::with_seed(0));
    project.write("chart/noise.txt", &String::from_iter((0..1_200_000).map(|_| random.alphanumeric())));
    app(&project, "values: {k: two}");
    run_failing(&project, "apply").assert_stderr("release record would take 1").assert_stderr("at most 1 MiB");
    assert_eq!((live_object(&project, "v1", "Secret", "key"), history(&project, "app").len()), (before, 1));
}

#[test]
fn a_chart_may_template_its_own_namespace() {
    let project = Project::on_shared_clusters();
    let home = "{apiVersion: v1, kind: Namespace, metadata: {name: {{ .Release.Namespace }}, labels: {tier: gpu}}}";
    chart(&project, &[home, SETTINGS]);
    app(&project, "");
    converge(&project);
    assert_eq!(namespace(&project, "$NAME").unwrap()["metadata"]["labels"]["tier"], "gpu");
    app(&project, "values: {greeting: hi}");
    converge(&project);
    project.destroy();
    assert_eq!(namespace(&project, "$NAME"), None);
}

#[test]
fn the_last_copy_of_a_duplicate_object_wins() {
    let project = with_namespace();
    chart(&project, &[SETTINGS, SETTINGS]);
    app(&project, "");
    let plan = project.plan();
    assert_eq!((plan.objects("app"), &plan.json["warnings"]), (vec!["create ConfigMap settings".into()], &json!([])));

    chart(&project, &[SETTINGS, &SETTINGS.replace("same", "last")]);
    assert!(project.plan().json["warnings"].to_string().contains("settings twice"));
    converge(&project);
    assert_eq!(config_map(&project, "settings").unwrap()["data"]["other"], "last");
}

#[test]
fn an_unknown_field_is_refused_unless_the_config_allows_it() {
    for opt_out in ["dry_run: warn", "helm_flags: --disable-openapi-validation"] {
        let project = with_namespace();
        chart(&project, &[&format!("{WEB}\n          imagePullPolicyy: Always")]);
        app(&project, "");
        project.egs("plan").run().assert_failure().assert_stderr("imagePullPolicyy");
        for image in ["web:1", "web:2"] {
            app(&project, &format!("{opt_out}, values: {{image: '{image}'}}"));
            converge(&project);
            assert_eq!(web(&project)["spec"]["template"]["spec"]["containers"][0]["image"], image);
        }
    }
}

#[test]
fn only_a_hook_may_have_a_generated_name() {
    let project = with_namespace();
    let job = crate::survival::hook("x", "post-install", "run").replace("name: x", "generateName: run-");
    chart(&project, &[SETTINGS, &job]);
    app(&project, "");
    converge(&project);
    let jobs = project.cluster("hub").list("batch/v1", "Job", Some(project.name()));
    assert_eq!(Vec::from_iter(jobs.iter().map(|job| &job["status"]["succeeded"])), [1]);

    chart(&project, &[&SETTINGS.replace("name: settings", "generateName: settings-")]);
    project.egs("plan").run().assert_failure().assert_stderr("has only a `generateName`");
}

#[test]
fn a_hook_that_is_not_recreated_converges_or_is_refused() {
    let project = with_namespace();
    let policy = "'pre-install,pre-upgrade', helm.sh/hook-delete-policy: hook-failed";
    let note = |name: &str, data: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {{helm.sh/hook: {policy}}}}}, data: {data}}}"
        )
    };
    let job = crate::survival::hook("once", policy, "run");
    chart(&project, &[&note("note", "{a: x, b: x}"), &job]);
    app(&project, "");
    project.apply();
    chart(&project, &[&note("note", "{a: x}"), &job]);
    project.egs("plan").run().assert_failure().assert_stderr("once exists already, and so would not run");
    chart(&project, &[&note("note", "{a: x}")]);
    converge(&project);
    assert_eq!(config_map(&project, "note").unwrap()["data"], json!({"a": "x"}));

    let theirs =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, annotations: {argocd.argoproj.io/tracking-id: a}}}";
    crate::survival::create_unmanaged(&project, theirs);
    chart(&project, &[&note("theirs", "{a: x}")]);
    project.egs("plan").run().assert_failure().assert_stderr("belongs to the Argo CD application");
}
