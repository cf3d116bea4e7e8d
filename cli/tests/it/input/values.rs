//! Checks that a chart gets the same values, with the same YAML types, through egs as from Helm alone.

use serde_json::{Value, json};

use crate::support::HelmMajor;
use crate::types::{config_map, decoded, resources, with_namespace, write_chart};

const VALUES: &str = r#"
flags: [no, "no", 'off', y, N, On, yes, True, tRue, "true", !!str yes]
numbers: [0755, "0755", 0o17, 089, 0x1F, -0x1F, 0b11, 1_000, 1.10, "1.10", 1., .5, +.5e3, 1e3, 1E+3, -0, !!int "3", !!float 1]
large: [9007199254740993, 18446744073709551615, -9223372036854775809, 123456789012345678901234567890, 1e21, 1e400]
text: [1.17.2, 10Gi, "1:30", 0x, ._5, 1e, +, =, é, "\u2028\e", !!binary aGk=]
time: 1:30
dates: [2026-01-02, 2026-01-02T10:00:00+02:00, !!timestamp 2026-01-02]
nothing: [~, null, NULL, "null", ""]
keys:
  - {on: 1, "off": 2, x: 3, n: 4}
  - {y: 1, "n": 2}
  - {0755: a, 1.10: b, 1e3: c, 3.14159265358979: d, 1234567.5: e, 0.00001: f, 2026-01-02: g, "0x1F": h}
base: &base {a: 1, b: 1}
merged: {<<: *base, b: 2}
dashes: |
  above
  ---
  below
folded: >-
  one
  line
"#;

fn values_have_the_types_that_helm_gives_them(helm: HelmMajor) {
    let project = with_namespace();
    project.use_helm(helm);
    write_chart(&project, "echo", "1.0.0", "");
    project.write("echo/values.yaml", "dropped: {own: 1}\nkept: {own: 1}");
    project.write("first.yaml", "dropped: {first: 1}\nkept: {first: 1}");
    let values = format!("{VALUES}dropped: null\n");
    project.write("values.yaml", &values);
    project.write("late.yaml", "a: &a {x: 1}\nb: &b {x: 2, z: 2}\nlate: {x: 0, z: 0, z: 3, <<: [*a, *b]}");

    let chart = "type: chart, namespace: $NAME, chart: ./echo";
    resources(&project, "", &[&format!("file: {{{chart}, values_files: [first.yaml, late.yaml, values.yaml]}}")]);
    let inline = "  inline:\n    type: chart\n    cluster: hub\n    namespace: $NAME\n    chart: ./echo\n    \
                  values_files: [first.yaml, late.yaml]\n    values:";
    project.write("egs.yaml", &format!("{}{inline}{}", project.read("egs.yaml"), values.replace('\n', "\n      ")));
    project.apply();

    let rendered = project.cluster("hub").helm("template echo -f first.yaml -f late.yaml -f values.yaml").run();
    let of = |object: Value| serde_json::from_str::<Value>(&decoded(&object["data"]["values"])).unwrap();
    let expected = of(serde_yaml::from_str(&rendered.assert_success().stdout).unwrap());
    assert_eq!((&expected["flags"][0], &expected["flags"][1]), (&json!(false), &json!("no")));
    assert_eq!((expected.get("dropped"), &expected["kept"]), (None, &json!({"own": 1, "first": 1})));
    for release in ["file", "inline"] {
        assert_eq!(of(config_map(&project, release).unwrap()), expected, "{release}");
    }
}

#[test]
fn values_have_helms_types_on_helm_3() {
    values_have_the_types_that_helm_gives_them(HelmMajor::Three);
}

#[test]
fn values_have_helms_types_on_helm_4() {
    values_have_the_types_that_helm_gives_them(HelmMajor::Four);
}
