//! Tests the errors and warnings for a faulty `egs-installer-config.yaml`.

use super::*;

#[test]
fn every_wrong_type_is_reported_at_its_line_in_one_run() {
    let errors = errors(
        "use_local_charts: maybe
verify_install_timeout: soon
projects: {name: p}
kubeslice_ui_egs:
  inline_values: [a]
additional_apps:
  - just-a-name
  - {namespace: n1, relase: r, chart: ./c}
global_grafana_service_type: Nodeport
",
    );
    let expected = [
        "config.yaml:1: `use_local_charts` must be true or false",
        "config.yaml:2: `verify_install_timeout` must be a whole number",
        "config.yaml:3: `projects` must be a list",
        "config.yaml:5: `inline_values` must be a map",
        "config.yaml:7: an entry of `additional_apps` must be a map",
        "config.yaml:8: this entry has no `release`",
        "config.yaml:8: unknown key `relase` has no effect (did you mean `release`?)",
        "config.yaml:9: `global_grafana_service_type` must be one of",
    ];
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, start) in errors.iter().zip(expected) {
        assert!(error.starts_with(start), "{error}");
    }
}

#[test]
fn an_unknown_key_is_a_warning_with_the_near_spelling() {
    let expected = "config.yaml:8: unknown key `skip_instalation` has no effect (did you mean `skip_installation`?)";
    assert_eq!(warnings(&format!("{APP}    skip_instalation: true")), [expected]);
}

#[test]
fn keys_without_effect_share_one_warning() {
    let text = format!(
        "precheck: true\nrequired_binaries: [yq]
enable_troubleshoot: {{enabled: false}}{APP}    enable_troubleshoot: false"
    );
    let warnings = warnings(&text);
    assert_eq!(warnings.len(), 1);
    assert_eq!(warnings[0].lines().count(), 4, "{}", warnings[0]);
    assert!(warnings[0].contains("`required_binaries` (line 2): egs needs only Helm"));
}

#[test]
fn an_entry_that_is_listed_twice_is_an_error() {
    let errors = errors("projects:\n- {name: p, username: a}\n- {name: p, username: b}");
    assert_eq!(errors, ["config.yaml:3: `project[p]` is listed twice (rename or remove one of the entries)"]);
}

#[test]
fn a_name_that_kubernetes_would_refuse_is_an_error() {
    assert!(errors("projects: [{name: \"a'] }}\", username: a}]")[0].contains("cannot name a Kubernetes object"));
}

#[test]
fn broken_inline_yaml_is_reported_in_the_config() {
    let errors = errors("manifests:\n  - inline_yaml: |\n      a: 1\n      b: [\n");
    assert!(errors[0].starts_with("config.yaml:") && errors[0].contains("of `inline_yaml`"), "{errors:?}");
}

#[test]
fn no_more_than_a_hundred_errors_are_shown() {
    let errors = errors(&format!("additional_apps:\n{}", "- 5\n".repeat(300)));
    assert_eq!((errors.len(), errors[100].as_str()), (101, "200 more of these are not shown"));
}

#[test]
fn values_files_that_are_too_large_together_are_refused_once() {
    let app = |n| format!("- {{namespace: n, release: r{n}, chart: a/b, values_file: v.yaml}}\n");
    let text = format!("additional_apps:\n{}", String::from_iter((0..60).map(app)));
    let values = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(200));
    let errors = try_translate(&text, &[("v.yaml", &values)]).err().unwrap();
    assert!(errors.len() == 1 && errors[0].message().contains("more than 64 MiB"), "{errors:?}");
}
