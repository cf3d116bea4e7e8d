//! Checks on a real node that a changed Secret reaches the containers that read it.

use serde_json::json;

use super::{App, STAY_UP, Type, Workload};

as_chart_and_manifest!(a_rotated_secret_reaches_the_running_container);

fn a_rotated_secret_reaches_the_running_container(mut app: App) {
    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"WORD": value}});
    // The probe passes only once the value is in the log.
    let reader = Workload::new("Deployment", "web", &format!("echo $WORD; httpd -p 8080; {STAY_UP}"))
        .container("envFrom", json!([{"secretRef": {"name": "login"}}]))
        .container("readinessProbe", json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1}));
    let (top, word) = ("secrets: {word: {env: WORD}}", "${{ secrets.word }}");
    match app.resource_type {
        Type::Chart => {
            app.objects(&[&serde_yaml::to_string(&secret("{{ .Values.word }}")).unwrap(), &reader.yaml()]);
            app.config(top, &format!("restart_on_change: true, values: {}", json!({"word": word})));
        }
        Type::Manifest => {
            // A manifest file cannot contain expressions, so the objects are written inline in the config.
            app.config(top, "restart_on_change: true");
            app.project.edit("egs.yaml", |config| {
                let resource = config["resources"]["app"].as_object_mut().unwrap();
                resource.remove("file");
                resource.insert("objects".to_owned(), json!([secret(word), reader.0]));
            });
        }
    }

    for value in ["plum-orchard-lantern", "quartz-harbour-finch"] {
        app.project.set_env("WORD", value);
        app.project.apply().assert_never_shows(value);
        assert_eq!(app.log("web"), format!("{value}\n"));
        app.project.plan().assert_empty();
    }
}
