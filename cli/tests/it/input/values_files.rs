//! Tests of `${{ }}` expressions in Helm values files, and of optional values files.

use serde_json::{Value, json};

use crate::support::Project;
use crate::types::{config_map, decoded, resources, with_namespace, write_chart};

const TOP: &str = "vars: {env: prod, size: 2}\nsecrets: {key: {env: KEY}}";

fn chart(keys: &str) -> String {
    format!("app: {{type: chart, namespace: $NAME, chart: ./echo, {keys}}}")
}

#[test]
fn a_values_file_that_refers_to_config_names_must_enable_expressions() {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    project.write("m.yaml", "resources: {app: {type: chart, chart: ./echo, values_files: [v.yaml]}}");
    let built_in = "app: {type: controller, with: {chart: ./echo, values_files: [v.yaml]}}";
    for resource in
        [&chart("values_files: [v.yaml]"), &chart("helm_flags: -f v.yaml"), "app: {type: ./m.yaml}", built_in]
    {
        resources(&project, TOP, &[resource]);
        for name in ["vars.env", "secrets.key", "resources.app"] {
            project.write("v.yaml", &format!("a: 1\nb: |\n  text\n  x-${{{{ {name} }}}}\n"));
            let refusal = project.egs("validate").run().assert_failure();
            refusal.assert_stderr("v.yaml:4").assert_stderr(name).assert_stderr("expressions: true");
        }
        project.write("v.yaml", "# ${{ vars.env }}\nci: ${{ secrets.GITHUB_TOKEN && github.vars.env }} ${{ vars.other");
        project.egs("validate").run().assert_success();
    }
}

#[test]
fn a_values_file_with_expressions_reads_vars_secrets_and_later_resources() {
    let mut project = with_namespace();
    project.set_env("KEY", "a-planted-value");
    write_chart(&project, "echo", "1.0.0", "");
    project.write("plain.yaml", "ci: ${{ github.sha }}\nenv: none");
    project.write(
        "prod.yaml",
        "env: ${{ vars.env }}\nsize: ${{ vars.size }}\n---\nword: ${{ secrets.key }}\nsaid: ${{ resources.later.stdout }}",
    );
    let files = "[plain.yaml, {path: '${{ vars.env }}.yaml', expressions: true}, {path: none.yaml, optional: true}]";
    let commands =
        ["later: {type: command, run: [printf, hello], needs: [last]}", "last: {type: command, run: ['true']}"];
    resources(&project, TOP, &[&chart(&format!("values_files: {files}")), commands[0], commands[1]]);
    project.apply();
    let values: Value =
        serde_json::from_str(&decoded(&config_map(&project, "app").unwrap()["data"]["values"])).unwrap();
    let expected =
        json!({"ci": "${{ github.sha }}", "env": "prod", "size": 2, "word": "a-planted-value", "said": "hello"});
    assert_eq!(values, expected);
    project.plan().assert_empty();

    project.write("none.yaml", "added: true");
    let plan = project.plan_with("--out saved");
    assert_eq!(plan.diff("app", "ConfigMap app"), "data.values\n- (secret)\n+ (secret)\n");
    assert!(!(project.stored_text() + &project.read("saved")).contains("planted"));
    project.replace("prod.yaml", "vars.size", "vars.size + 1");
    project.egs("apply saved").run().assert_failure().assert_stderr("app: ");
}

#[test]
fn a_values_file_passed_to_a_module_is_evaluated_in_the_callers_scope() {
    let project = Project::new();
    write_chart(
        &project,
        "modules/echo",
        "1.0.0",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Values.env }} }}",
    );
    let module = "inputs: {files: values_files}\nvars: {env: inner}
resources: {app: {type: chart, chart: ./echo, values_files: '${{ inputs.files }}'}}";
    project.write("modules/m.yaml", module);
    project.write("v.yaml", "env: ${{ vars.env }}");
    resources(&project, TOP, &["m: {type: ./modules/m.yaml, with: {files: [{path: v.yaml, expressions: true}]}}"]);
    project.branch_off();
    project.replace("egs.yaml", "env: prod", "env: dev");
    let objects = project.plan_with("--base main").objects("m/app");
    assert_eq!(objects, ["create ConfigMap dev", "delete ConfigMap prod", "update ConfigMap app"]);
}

#[test]
fn a_wrong_entry_or_expression_is_an_error_at_its_line() {
    let project = Project::new();
    write_chart(&project, "echo", "1.0.0", "");
    let evaluated = "{path: v.yaml, expressions: true}";
    for (entry, expression, place, words) in [
        ("{path: v.yaml, expresions: true}", "1", "egs.yaml:7", "did you mean `expressions`"),
        ("{optional: true}", "1", "egs.yaml:7", "`path` is missing"),
        ("{path: v.yaml, optional: maybe}", "1", "egs.yaml:7", "true or false"),
        ("{path: none.yaml, expressions: true}", "1", "egs.yaml:7", "cannot read"),
        ("'${{ secrets.key }}'", "1", "egs.yaml:7", "must be known before planning"),
        (evaluated, "vars.evn", "v.yaml:2", "evn"),
        (evaluated, "resources.nothing.name", "v.yaml:2", "unknown resource `nothing`"),
        (evaluated, "resources.app.revision", "v.yaml:2", "cycle"),
        (evaluated, "resources.after.name", "egs.yaml:8", "cycle"),
    ] {
        project.write("v.yaml", &format!("a: 1\nb: ${{{{ {expression} }}}}"));
        resources(
            &project,
            TOP,
            &[&chart(&format!("values_files: [{entry}]")), "after: {type: namespace, needs: [app]}"],
        );
        project.egs("validate").run().assert_failure().assert_stderr(place).assert_stderr(words);
    }
}
