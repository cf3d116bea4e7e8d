//! Checks that an error names what is wrong, where the API server's or Helm's own message does not.

use crate::support::{HelmMajor, Project};
use crate::types::chart_sources::{publish, push};
use crate::types::server::Server;
use crate::types::{resources, with_namespace, write_chart};

#[test]
fn an_invalid_quantity_is_named_with_its_field_on_install_and_on_upgrade() {
    let project = with_namespace();
    let write = |cpu: &str| {
        let container = format!("{{name: web, image: web, resources: {{limits: {{cpu: {cpu}}}}}}}");
        let template = format!("{{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{container}]}}}}");
        let spec = format!("{{replicas: 0, selector: {{matchLabels: {{a: b}}}}, template: {template}}}");
        let deployment = format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {spec}}}");
        write_chart(&project, "app", "1.0.0", &deployment);
    };
    let assert_refused = |cpu: &str| {
        write(cpu);
        let field = "spec.template.spec.containers[name=web].resources.limits.cpu";
        project.egs("plan").run().assert_failure().assert_stderr(&format!("{field}: \"{cpu}\" is not a quantity"));
    };
    resources(&project, "", &["app: {type: chart, namespace: $NAME, chart: ./app}"]);
    assert_refused("200mm");
    write("200m");
    project.apply();
    assert_refused("200mm");
    assert_refused("two");
}

#[test]
fn a_missing_chart_version_lists_those_that_exist() {
    let (project, server) = (with_namespace(), Server::start(None));
    publish(&project, &server, "1.0.0");
    publish(&project, &server, "1.1.0");
    push(&project, &server, "2.0.0");
    server.put("/v2/charts/echo/tags/list", r#"{"name": "charts/echo", "tags": ["2.0.0"]}"#);
    let address = &server.address;
    let indexed =
        format!("a: {{type: chart, namespace: $NAME, chart: echo, repo: 'http://{address}', version: 9.0.0}}");
    let oci = format!(
        "b: {{type: chart, namespace: $NAME, chart: 'oci://{address}/charts/echo', version: 9.0.0, helm_flags: --plain-http}}"
    );
    resources(&project, "", &[&indexed, &oci]);
    for helm in [HelmMajor::Three, HelmMajor::Four] {
        project.use_helm(helm);
        let refused = project.egs("plan").run().assert_failure();
        refused.assert_stderr("has these versions: 1.1.0, 1.0.0").assert_stderr("the newest version is 2.0.0");
    }
}

#[test]
fn a_failing_probe_shows_its_exit_code_and_its_standard_error_unless_that_is_secret() {
    let project = Project::new();
    project.write("check", "echo no driver >&2; exit 3");
    let apply = |more: &str| {
        let until = "until: '${{ self.code == 0 }}', timeout: 1s";
        project.config(&format!("resources:\n  check: {{type: probe, run: [sh, check], {until}, {more}}}"));
        project.egs("apply --auto-approve").run().assert_failure()
    };
    apply("").assert_stderr("exited with code 3: no driver");
    apply("secret: true").assert_stderr("exited with code 3").assert_never_shows("no driver");
}
