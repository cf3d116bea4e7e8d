//! Tests of the `http` resource type, which manages an object in a REST API. A fake API on loopback stores "things".

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::resources;
use crate::support::{Fault, Project};

const TOKEN: &str = "a-minted-token";
const KEY: &str = "a-configured-key";

/// The state of the fake API.
#[derive(Default)]
struct FakeApi {
    all: BTreeMap<String, Value>,
    /// The method and path of each request that changed something.
    writes: Vec<String>,
    /// Faults to inject. The next request that starts with the text gets the status. With status 0, the request is
    /// executed but gets no response.
    faults: Vec<(&'static str, u16)>,
}

impl FakeApi {
    fn answer(&mut self, request: &str, head: &str, body: Value) -> (u16, Value) {
        let id = request.strip_prefix("PUT /things/").or(request.strip_prefix("DELETE /things/"));
        let answer = match (request, id.and_then(|id| self.all.get_mut(id))) {
            ("POST /token", _) if head.contains(KEY) => return (200, json!({"value": TOKEN})),
            _ if !head.contains(TOKEN) || !head.contains("things.invalid") => return (401, json!(head)),
            ("GET /things", _) => return (200, self.all.values().cloned().collect()),
            ("POST /things", _) if body["size"] == "huge" => return (400, json!(head)),
            ("POST /things", _) => {
                let id = self.writes.len().to_string();
                let thing = json!({"id": id, "name": body["name"], "size": body["size"], "colour": body["colour"]});
                let thing = self.all.entry(id).or_insert(thing).clone();
                if body["size"] == "terse" { json!({"ok": true}) } else { thing }
            }
            (_, Some(thing)) if request.starts_with("PUT") => {
                std::mem::replace(&mut thing["colour"], body["colour"].clone())
            }
            (_, Some(_)) => self.all.remove(id.unwrap()).unwrap(),
            _ => return (404, Value::Null),
        };
        self.writes.push(request.to_owned());
        (200, answer)
    }
}

fn serve(mut stream: TcpStream, things: &Mutex<FakeApi>) {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut body =
        vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")).map_or(0, |it| it.parse().unwrap())];
    reader.read_exact(&mut body).unwrap();
    let (request, mut things) = (head[0].trim_end_matches(" HTTP/1.1"), things.lock().unwrap());
    let fault =
        things.faults.iter().position(|(start, _)| request.starts_with(start)).map(|at| things.faults.remove(at).1);
    let (status, body) = match fault {
        Some(status @ 1..) => (status, Value::Null),
        _ => things.answer(request, &head.join(" "), serde_json::from_slice(&body).unwrap_or_default()),
    };
    if fault != Some(0) {
        write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n\r\n{body}").unwrap();
    }
}

fn api() -> (Project, Arc<Mutex<FakeApi>>) {
    let (listener, things) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<FakeApi>>::default());
    let (url, served, mut project) =
        (format!("http://{}", listener.local_addr().unwrap()), things.clone(), Project::new());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| serve(stream, &served)));
    project.set_env("KEY", KEY);
    project.config(
        &"vars: {size: small, colour: red}
secrets: {key: {env: KEY}}
resources:
  thing:
    type: http
    url: URL
    headers: {Host: things.invalid, X-Key: '${{ secrets.key }}'}
    token: {path: /token, field: value}
    create: {path: /things, body: {name: a, size: '${{ vars.size }}', colour: '${{ vars.colour }}'}}
    read: {path: /things, where: {name: a}}
    update: {path: '/things/{id}', body: {colour: '${{ vars.colour }}'}}
    delete: {path: '/things/{id}'}
    pick: [id]
  id: {type: file, path: id, content: '${{ resources.thing.body.id }}'}"
            .replace("URL", &url),
    );
    (project, things)
}

#[test]
fn a_remote_object_is_created_updated_replaced_restored_and_deleted_from_state_alone() {
    let (project, things) = api();
    project.apply_with("-v").assert_never_shows(TOKEN).assert_never_shows(KEY);
    project.plan().assert_empty();
    assert!(!project.stored_text().contains(TOKEN) && !project.stored_text().contains(KEY));
    assert_eq!(project.plan_with("--var colour=blue").actions(), ["update thing"]);
    project.apply_with("--var colour=blue");
    assert_eq!(project.plan_with("--var size=big").objects("thing"), ["replace Remote /things"]);
    project.apply_with("--var size=big");
    things.lock().unwrap().all.clear();
    assert_eq!(project.plan_with("--var size=big").change("thing")["reasons"], json!(["drift"]));
    project.apply();
    assert_eq!(project.read("id"), "4");
    project.config("");
    project.egs("apply --auto-approve").env("KEY", "").run().assert_success();
    let expected =
        ["POST /things", "PUT /things/0", "DELETE /things/0", "POST /things", "POST /things", "DELETE /things/4"];
    assert_eq!(things.lock().unwrap().writes, expected);
}

#[test]
fn a_lost_response_creates_no_duplicate_and_an_outage_is_not_a_deletion() {
    let (project, things) = api();
    things.lock().unwrap().faults = vec![("POST /token", 404), ("POST /things", 503), ("POST /things", 0)];
    project.apply();
    assert_eq!(things.lock().unwrap().all.len(), 1);
    things.lock().unwrap().faults = vec![("GET", 404); 1000];
    let plan = project.egs("plan --detailed-exitcode").run().assert_code(2).assert_stderr("could not be checked");
    plan.assert_stdout("could not be compared").assert_never_shows("No changes");
    things.lock().unwrap().faults = vec![("DELETE", 409), ("DELETE", 404)];
    project.destroy();
    assert_eq!(things.lock().unwrap().all.len(), 0);
    let refused = project.egs("apply --auto-approve --var size=huge").run().assert_failure();
    refused.assert_stderr("POST /things got 400").assert_never_shows(TOKEN).assert_never_shows(KEY);
}

#[test]
fn a_rename_keeps_the_remote_object_and_edits_neither_orphan_it_nor_get_lost() {
    let (project, things) = api();
    let all =
        |key: &str| Vec::from_iter(things.lock().unwrap().all.values().map(|it| it[key].as_str().unwrap().to_owned()));
    let edit = |old: &str, new: &str| project.write("egs.yaml", &project.read("egs.yaml").replace(old, new));
    edit("size: small", "size: terse");
    project.apply();
    edit("thing:", "other:");
    edit("resources.thing.body.id", "resources.other.body.id");
    assert_eq!(project.plan().actions(), ["move other"]);
    project.apply();
    edit("other", "third");
    edit("/token, ", "/token, body: {}, ");
    project
        .egs("plan")
        .run()
        .assert_failure()
        .assert_stderr("the object of another resource")
        .assert_stderr("moved_from");
    edit("third", "other");
    edit("name: a", "name: b");
    project.apply();
    assert_eq!(all("name"), ["b"]);

    edit("pick: [id]", "pick: [id, colour]");
    edit("size: terse", "size: big");
    edit("body.id", "body.colour");
    project.apply();
    assert_eq!(all("size"), ["big"]);
    project.apply_with("--var colour=blue");
    assert_eq!(project.read("id"), "blue");
    project.plan_with("--var colour=blue").assert_empty();
    project.destroy();
    assert_eq!(all("id"), [""; 0]);
}

#[test]
fn only_a_matching_object_is_adopted_and_an_echoed_secret_stays_secret() {
    let (project, things) = api();
    things.lock().unwrap().all.insert("x".into(), json!({"id": "x", "name": {"is": "theirs"}}));
    project.replace("egs.yaml", "{name: a, size: '${{ vars.size }}'", "{name: {is: a}, size: '${{ secrets.key }}'");
    project.replace("egs.yaml", "where: {name: a}", "where: {name: {is: a}}");
    project.replace("egs.yaml", "pick: [id]", "pick: []");
    project.replace("egs.yaml", "body.id", "body | to_json");
    assert_eq!(project.plan().actions(), ["create id", "create thing"]);
    project.apply_with("-v").assert_never_shows(KEY);
    assert!(project.read("id").contains(KEY) && !project.stored_text().contains(KEY));
    project.plan().assert_empty();
    project.destroy();
    assert_eq!(Vec::from_iter(things.lock().unwrap().all.keys()), ["x"]);

    project.replace("egs.yaml", ", where: {name: {is: a}}", "");
    project.egs("apply --auto-approve").run().assert_failure().assert_stderr("gave a list, so it needs a `where`");
    things.lock().unwrap().all.clear();
    assert_eq!(project.plan().actions(), ["create id", "create thing"]);
}

#[test]
fn a_request_that_cannot_be_sent_is_refused_at_its_line() {
    let project = Project::new();
    for (keys, words) in [
        ("create: {path: /a}", "either `url` or `service`"),
        ("url: 'ftp://a.invalid', create: {path: /a}", "not the base of an API"),
        ("url: 'http://a.invalid', create: {pth: /a}", "unknown field `pth`"),
        ("url: 'http://a.invalid', create: {path: /a b}", "holds a space"),
        ("url: 'http://a.invalid', create: {path: a}", "begin it with `/`"),
        ("url: 'http://a.invalid', create: {path: /a}, headers: {A: \"b\\nc: d\"}", "cannot be sent"),
        ("service: {namespace: a, name: b, port: 80}, create: {path: /a}, headers: {Host: h}", "passes no `Host`"),
    ] {
        project.config(&format!("resources:\n  t: {{type: http, {keys}}}"));
        project.egs("validate").run().assert_failure().assert_stderr(words).assert_stderr("egs.yaml:5");
    }
}

/// No Service in the sandbox has endpoints, so the test's proxy responds in place of the API server.
#[test]
fn a_service_is_called_through_the_api_server() {
    let mut project = Project::on_shared_clusters();
    let [hub, _west] = project.behind_proxies();
    let path = "/api/v1/namespaces/a/services/https:b:8443/proxy/things";
    hub.rule(move |it| (it.method == "POST" && it.path == path).then(|| Fault::Respond(200, r#"{"id": 7}"#.into())));
    let thing = "t: {type: http, service: {namespace: a, name: b, port: 8443, tls: true}, create: {path: /things}}";
    resources(&project, "outputs: {id: '${{ resources.t.body.id }}'}", &[thing]);
    project.apply();
    assert_eq!(project.egs("output id").run().stdout.trim(), "7");
    project.plan().assert_empty();
    assert_eq!(hub.counts()[1], 1);
}
