//! Checks the JSON Schemas that `egs schema` prints against real configs, plans and apply events.

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::{Value, json};

use crate::support::{Project, files};

pub struct Schema(Schemas, SchemaIndex);

impl Schema {
    pub fn of(subject: &str) -> Schema {
        let (mut schemas, mut compiler) = (Schemas::new(), Compiler::new());
        let schema = Project::new().egs(&format!("schema {subject}")).run().assert_success().json();
        compiler.add_resource("urn:egs", schema).unwrap();
        let index = compiler.compile("urn:egs", &mut schemas).unwrap();
        Schema(schemas, index)
    }

    pub fn check(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value, self.1).map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn the_config_schema_accepts_every_example() {
    let (schema, root) = (Schema::of(""), std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures"));
    let examples = Vec::from_iter(files(&root).into_iter().filter(|file| file.ends_with("egs.yaml")));
    assert!(examples.len() >= 2);
    for file in examples {
        schema.check(&serde_yaml::from_slice(&std::fs::read(&file).unwrap()).unwrap()).unwrap();
    }
}

#[test]
fn the_configs_schema_agrees_with_validate() {
    let (schema, project) = (Schema::of("config"), Project::new());
    project.write("m.yaml", "inputs: {size: integer}");
    let resource = |keys: &str| format!("resources: {{r: {{cluster: hub, {keys}}}}}");
    let cases = [
        (
            resource("type: chart, chart: c, repo: 'https://r.example', version: 1.10, wait: 'false', timeout: 1m30s"),
            true,
        ),
        (resource("type: namespace, labels: '${{ {\"a\": \"b\"} }}', protect: '${{ true }}', needs: []"), true),
        (resource("type: lookup, api_version: v1, kind: Secret, name: s, until: '${{ self.data }}'"), true),
        (resource("type: controller, with: {version: 1.17.2, values: {any: thing}}"), true),
        (resource("type: ./m.yaml, with: {size: 2}"), true),
        ("state: {backend: s3, url: s3://b/c, lock_ttl: 1m}\nsecrets: {s: {command: [x], timeout: 5s}}".into(), true),
        (resource("type: chrat"), false),
        (resource("type: chart"), false),
        (resource("type: namespace, lables: {}"), false),
        (resource("type: namespace, timeout: soon"), false),
        (resource("type: namespace, until: true"), false),
        (resource("type: chart, chart: c, repo: 'https://r.example', crds: always"), false),
        (resource("type: controller, with: {version: 1, verison: 1}"), false),
        (resource("type: controller, with: {version: 1, wait: [1]}"), false),
        (resource("type: registration"), false),
        ("state: {backend: kubernetes, cluster: hub, url: x}".into(), false),
        ("secrets: {s: {value: x}}".into(), false),
        ("secrets: {s: {env: A, file: b}}".into(), false),
        ("state: {bakend: s3}".into(), false),
        ("resource: {}".into(), false),
    ];
    for (body, is_valid) in cases {
        project.config(&body);
        let verdict = schema.check(&serde_yaml::from_str(&project.read("egs.yaml")).unwrap());
        let outcome = project.egs("validate").run();
        assert_eq!(
            (verdict.is_ok(), outcome.code == Some(0)),
            (is_valid, is_valid),
            "{body}\n{verdict:?}\n{}",
            outcome.stderr
        );
    }
}

#[test]
fn an_apply_streams_events_that_fit_their_schema_however_it_ends() {
    let (schema, mut project) = (Schema::of("event"), Project::on_shared_clusters());
    project.set_env("PW", "a-planted-password");
    let stream = |command: &str, code| {
        let outcome = project.egs(&format!("{command} --format json")).run().assert_code(code);
        let outcome = outcome.assert_never_shows("a-planted-password");
        let events = Vec::from_iter(outcome.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        events.iter().for_each(|event| schema.check(event).unwrap());
        assert_eq!(events.last().unwrap(), &json!({"event": "end", "exit_code": code}));
        events
    };
    let kinds = |events: &[Value]| {
        let lasting = events.iter().filter(|event| event["event"] != "progress");
        Vec::from_iter(lasting.map(|event| event["event"].as_str().unwrap())).join(" ")
    };
    project.config("resources: {a: {type: nope}}");
    let broken = stream("apply", 1);
    assert_eq!(
        (kinds(&broken).as_str(), &broken[0]["file"], &broken[0]["line"]),
        ("error end", &json!("egs.yaml"), &json!(4))
    );

    project.config(
        "secrets: {pw: {env: PW}}
resources:
  ns: {type: namespace, cluster: hub, name: $NAME}
  try: {type: command, needs: [ns], run: [sh, -c, 'echo $P >&2; test -e ok'], env: {P: '${{ secrets.pw }}'}}
  last: {type: command, needs: [try], run: ['true']}
outputs: {name: '${{ resources.ns.name }}', pw: '${{ secrets.pw }}'}",
    );
    assert_eq!(kinds(&stream("apply", 1)), "plan error end");
    let plan = project.plan().json;
    Schema::of("plan").check(&plan).unwrap();
    assert!(
        Schema::of("plan")
            .check(&serde_json::from_str(&plan.to_string().replace("\"create\"", "\"make\"")).unwrap())
            .is_err()
    );
    let failed = stream("apply --auto-approve", 1);
    assert_eq!(kinds(&failed), "plan scheduled started done started failed error summary end");
    let summary = &failed[failed.len() - 2];
    assert_eq!(
        json!([failed[0]["plan"], summary["done"], summary["failed"], summary["held"]]),
        json!([plan, ["ns"], ["try"], ["last"]])
    );

    project.write("ok", "");
    let done = stream("apply --auto-approve", 0);
    let outputs = json!({"name": {"secret": false, "value": project.name()}, "pw": {"secret": true, "value": null}});
    assert_eq!(done[done.len() - 2]["outputs"], outputs);
    assert!(
        stream("destroy --auto-approve", 0).iter().any(|event| event["event"] == "done" && event["action"] == "delete")
    );
}
