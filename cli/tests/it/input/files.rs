//! Tests of the encodings, YAML styles and paths that config files can have.

use std::fs;

use crate::support::Project;
use crate::types::chart_sources::publish;
use crate::types::server::Server;
use crate::types::{config_map, resources, with_namespace, write_chart};

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

#[test]
fn both_config_formats_are_read_in_any_supported_encoding() {
    let project = Project::new();
    project.copy_fixture("demo");
    for file in ["egs.yaml", "egs-installer-config.yaml"] {
        let text = project.read(file);
        let validate = |bytes: Vec<u8>| {
            fs::write(project.path(file), bytes).unwrap();
            project.egs(&format!("validate -f {file}")).run()
        };
        let output_for = |bytes| {
            let outcome = validate(bytes).assert_success();
            outcome.stdout + outcome.stderr.lines().last().unwrap_or_default()
        };
        let (expected, windows) = (output_for(text.clone().into()), format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert!(expected.contains("resources"), "{expected}");
        for bytes in [
            windows.clone().into(),
            utf16(&windows, u16::to_le_bytes),
            utf16(&windows, u16::to_be_bytes),
            format!("---\n# empty\n---\n{text}\n...\n---\n").into(),
            text.replace(": true", ": \"true\"").replace(": false", ": False").into(),
        ] {
            assert_eq!(output_for(bytes), expected);
        }
        let line = text.lines().count() + 1;
        for (bytes, words) in [
            (utf16(&text, u16::to_le_bytes), "line 1 is not UTF-8".to_owned()),
            (utf16(&text, u16::to_be_bytes), "line 1 is not UTF-8".to_owned()),
            ([text.as_bytes(), b"# caf\xe9"].concat(), format!("line {line} is not UTF-8")),
            (format!("{text}a: \"open\nb: \"shut\"").into(), format!("{file}:{line}:4")),
        ] {
            validate(bytes).assert_failure().assert_stderr(&words);
        }
        fs::File::create(project.path(file)).unwrap().set_len(1 << 40).unwrap();
        project.egs(&format!("validate -f {file}")).run().assert_failure().assert_stderr("larger than 64 MiB");
    }
}

#[test]
fn paths_may_contain_spaces_and_start_with_a_tilde() {
    let project = with_namespace();
    write_chart(&project, "../home/my things/a chart", "1.0.0", "");
    for (file, text) in [
        (
            "module.yaml",
            "inputs: {tag: string}\nresources: {inner: {type: ./inner.yaml, with: {tag: '${{ inputs.tag }}'}}}",
        ),
        (
            "inner.yaml",
            "inputs: {tag: string}\nresources:\n  app: {type: chart, namespace: $NAME, chart: ./a chart, \
             values_files: [~/my things/values.yaml], values: {tag: '${{ inputs.tag }}'}}",
        ),
        ("values.yaml", "from: the first document\n---\nfrom: home"),
        ("vars.yaml", "tag: 1.10"),
    ] {
        project.write(&format!("../home/my things/{file}"), text);
    }
    resources(&project, "vars: {tag: none}", &["m: {type: ~/my things/module.yaml, with: {tag: '${{ vars.tag }}'}}"]);
    project.write("../home/a folder/my stack.yaml", &project.read("egs.yaml"));
    project.apply_with("-f '~/a folder/my stack.yaml' '--var-file=~/my things/vars.yaml'");
    let values = crate::types::decoded(&config_map(&project, "app").unwrap()["data"]["values"]);
    assert_eq!(values, r#"{"from":"home","tag":"1.10"}"#);
}

#[test]
fn a_repo_selects_the_remote_chart_even_if_a_folder_has_its_name() {
    let (project, server) = (with_namespace(), Server::start(None));
    publish(&project, &server, "1.10.0");
    write_chart(&project, "echo", "9.9.9", "");
    let chart = format!(
        "app: {{type: chart, namespace: $NAME, chart: echo, repo: 'http://{}', version: 1.10}}",
        server.address
    );
    resources(&project, "", &[&chart]);
    project.apply();
    assert_eq!(config_map(&project, "app").unwrap()["data"]["version"], "1.10.0");
}
