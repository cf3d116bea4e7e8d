//! Tests how the Helm releases in an `egs-installer-config.yaml` are translated: charts, values, credentials and
//! verification.

use super::*;

#[test]
fn a_values_file_wins_over_inline_values_which_win_over_the_login() {
    let text = format!(
        "global_image_pull_secret: {{registry: r, username: u, password: p}}{APP}    values_file: db.yaml
    inline_values: {{a: {{b: inline, c: inline}}, imagePullSecrets: {{username: own}}}}"
    );
    let config = try_translate(&text, &[("db.yaml", "a: {b: file}")]).unwrap().root.to_value().reveal();
    let login = json!({"repository": "r", "username": "own", "password": "p"});
    assert_eq!(
        config["resources"]["app[db]"]["values"],
        json!({"imagePullSecrets": login, "a": {"b": "file", "c": "inline"}})
    );
    assert!(warnings(&text)[0].contains("db.yaml does not exist"));
}

#[test]
fn the_controllers_endpoint_is_generated_unless_it_is_written() {
    let values = |endpoint| {
        let text = format!(
            "kubeslice_controller_egs: {{inline_values: {{kubeslice: {{controller: {{endpoint: {endpoint}}}}}}}}}"
        );
        resources(&text)["controller"]["with"]["values"]["kubeslice"]["controller"].clone()
    };
    assert_eq!(values("''"), json!({}));
    assert_eq!(values("'https://hub'"), json!({"endpoint": "https://hub"}));
}

#[test]
fn a_login_is_inherited_field_by_field_and_may_use_the_older_key() {
    let resources = resources(
        "
global_image_pull_secret: {repository: old.example, username: u, password: 0123}
kubeslice_ui_egs: {imagePullSecrets: {email: a@b}, inline_values: {imagePullSecrets: {username: own}}}
",
    );
    let expected = json!({"registry": "old.example", "username": "own", "password": "0123", "email": "a@b"});
    assert_eq!(resources["ui"]["with"]["pull_secret"], expected);
    assert!(
        errors("global_image_pull_secret: {username: u, password: p}\nkubeslice_ui_egs: {}")[0].contains("no registry")
    );
}

#[test]
fn a_remote_egs_chart_takes_the_configs_version_and_the_global_repository() {
    let top_level =
        "version: 1.10\nglobal_helm_repo_url: https://charts.example\nglobal_helm_username: u\nglobal_helm_password: p";
    let resources = resources(&format!(
        "{top_level}\nkubeslice_ui_egs: {{specific_use_local_charts: true}}{WORKER}    version: 2.0.0"
    ));
    let source =
        |key: &str| ["chart", "repo", "version", "username"].map(|input| resources[key]["with"][input].clone());
    assert_eq!(source("ui"), ["kubeslice-ui", "https://charts.example", "1.10", "u"]);
    assert_eq!(source("worker[w]"), ["worker", "https://charts.example", "2.0.0", "u"]);
}

#[test]
fn an_app_is_local_or_remote_as_in_the_scripts() {
    let chart = |keys: &str| {
        let text = format!(
            "version: 1\nuse_local_charts: true\nadditional_apps: [{{namespace: n1, release: r, chart: c, {keys}}}]"
        );
        let app = resources(&text)["app[r]"].clone();
        json!([app["chart"], app["repo"], app["version"]])
    };
    assert_eq!(chart("version: v2"), json!(["./charts/c", null, null]));
    assert_eq!(chart("repo_url: 'https://x', specific_use_local_charts: ''"), json!(["./charts/c", null, null]));
    assert_eq!(chart("repo_url: 'https://x'"), json!(["c", "https://x", null]));
    assert_eq!(chart("repo_url: 'oci://x/y', version: v2"), json!(["oci://x/y", null, "v2"]));
}

#[test]
fn only_password_like_values_are_secret() {
    let text = format!(
        "{APP}    helm_flags: --wait --set auth.password=x
    inline_values:
      auth: {{postgresPassword: x, password: 123, user: u, existingSecret: false, token: ''}}
      agentSecret: {{key: x, endpoint: e}}
      tolerations: [{{key: k}}]
      env: [{{name: DB_PASSWORD, value: x}}, {{name: DB, value: d}}]
      urls: ['postgres://u:x@db/d', 'https://h:1/a@b']"
    );
    let app = config(&text).get("resources").get("app[db]").clone();
    let shown: Json = serde_json::from_str(&format!("{:?}", app.get("values"))).unwrap();
    let hidden = "(secret)";
    let expected = json!({
        "auth": {"postgresPassword": hidden, "password": hidden, "user": "u", "existingSecret": false, "token": ""},
        "agentSecret": {"key": hidden, "endpoint": "e"},
        "tolerations": [{"key": "k"}],
        "env": [{"name": "DB_PASSWORD", "value": hidden}, {"name": "DB", "value": "d"}],
        "urls": [hidden, "https://h:1/a@b"],
    });
    assert_eq!(shown, expected);
    assert!(app.get("helm_flags").has_secret());
}

#[test]
fn only_the_controller_and_the_ui_verify_by_default() {
    let text = format!("kubeslice_controller_egs: {{}}\nverify_install_timeout: 30{APP}");
    assert_eq!(keys(&resources(&text)), ["app[db]", "controller", "verify-controller"]);
    let resources = resources(&format!("verify_install: true\n{text}    skip_on_verify_fail: 'True'"));
    let verify = &resources["verify-app[db]"];
    assert_eq!([&verify["namespace"], &verify["timeout"], &verify["on_timeout"]], ["data", "30s", "warn"]);
}

#[test]
fn the_ui_waits_for_the_controller_only_if_their_pods_are_verified_together() {
    let needs = |verify| {
        let text = format!(
            "verify_install: {verify}\nkubeslice_controller_egs: {{}}
kubeslice_ui_egs: {{namespace: kubeslice-controller}}"
        );
        resources(&text)["ui"]["needs"].clone()
    };
    assert_eq!([needs(false), needs(true)], [Json::Null, json!(["verify-controller"])]);
}
