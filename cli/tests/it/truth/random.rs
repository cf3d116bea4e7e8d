//! Tests of charts whose output depends on more than their values: random functions, timestamps, `lookup` and
//! `.Capabilities`.

use super::{SETTINGS, WEB, WIDGET_CRD, app, app_with, chart, converge};
use crate::support::Project;
use crate::types::{config_map, decoded, live_object, resources};

on_each_helm!(
    generated_values_rotate_only_when_the_plan_says_so,
    a_password_that_is_looked_up_stays,
    the_plan_renders_with_the_capabilities_that_the_install_will_have,
);

const GENERATED: &str = r#"
apiVersion: v1
kind: Secret
metadata: {name: generated}
data:
  tls.crt: {{ (genSelfSignedCert "web" nil nil 1).Cert | b64enc }}
  word: {{ randAlphaNum 20 | b64enc }}
  fixed: Zml4ZWQ="#;

fn generated_values_rotate_only_when_the_plan_says_so(project: Project) {
    let timestamped = "metadata: {labels: {app: web}, annotations: {at: {{ now | unixEpoch | quote }}}}";
    chart(&project, &[&WEB.replace("metadata: {labels: {app: web}}", timestamped), GENERATED, SETTINGS]);
    app(&project, "");
    project.egs("plan --out first.plan").run().assert_success();
    project.egs("apply first.plan").run().assert_success();
    project.plan().assert_empty();

    let data = || live_object(&project, "v1", "Secret", "generated").unwrap()["data"].clone();
    let first = data();
    project.cluster("hub").delete("v1", "Secret", Some(project.name()), "generated");
    converge(&project);
    assert_eq!(data(), first);

    app(&project, "values: {greeting: hi}");
    let plan = project.plan_with("--out second.plan");
    assert_eq!(plan.effects("app"), ["restart Deployment web", "rotation Secret generated"]);
    let effects = plan.change("app")["effects"].to_string();
    assert!(effects.contains("only because the chart generates metadata.annotations.at again"), "{effects}");
    let regenerated = "- (generated)\n+ (generated)\n";
    assert_eq!(
        plan.diff("app", "Secret generated"),
        format!("data[\"tls.crt\"]\n{regenerated}data.word\n{regenerated}")
    );
    project.egs("apply second.plan").run().assert_success();
    assert_ne!(data(), first);
    project.plan().assert_empty();
}

const LOOKED_UP: &str = r#"
{{- $old := lookup "v1" "Secret" .Release.Namespace "login" }}
{{- $word := dig "data" "word" (randAlphaNum 20 | b64enc) $old }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {word: {{ $word }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: copy}
data: {url: "db://{{ b64dec $word }}@{{ .Values.host }}"}"#;

fn a_password_that_is_looked_up_stays(project: Project) {
    chart(&project, &[LOOKED_UP]);
    app(&project, "values: {host: first}");
    converge(&project);
    let word = || decoded(&live_object(&project, "v1", "Secret", "login").unwrap()["data"]["word"]);
    let first = word();
    app(&project, "values: {host: second}");
    let plan = project.plan();
    assert_eq!((plan.objects("app"), plan.effects("app")), (vec!["update ConfigMap copy".into()], vec![]));
    project.apply_with("--verbose").assert_never_shows(&first);
    assert_eq!(word(), first);
}

const IF_SERVED: &str = r#"
{{- if .Capabilities.APIVersions.Has "$NAME.example.com/v1" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: with-widgets}}
{{- end }}
---
{{- if .Capabilities.APIVersions.Has "policy/v1beta1" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: with-a-removed-api}}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: v{{ .Capabilities.KubeVersion.Minor }}}"#;

fn the_plan_renders_with_the_capabilities_that_the_install_will_have(project: Project) {
    chart(&project, &[IF_SERVED]);
    project.write("crd.yaml", WIDGET_CRD);
    app(&project, "");
    let versioned = project.plan().objects("app");
    assert_eq!(versioned.len(), 1, "{versioned:?}");

    resources(&project, "", &[&app_with(""), "crd: {type: manifest, file: crd.yaml}"]);
    let objects = project.plan().objects("app");
    assert_eq!(objects, [&versioned[0], "create ConfigMap with-widgets"]);
    converge(&project);
    for object in objects {
        assert!(config_map(&project, object.rsplit(' ').next().unwrap()).is_some(), "no {object}");
    }
    assert!(config_map(&project, "with-a-removed-api").is_none());
}
