//! Tests of the commands for a running platform: `status`, `token`, `output --reveal` and `troubleshoot`.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::{demo, deployment};
use crate::installer::platform::{EgsCluster, assert_hidden, decoded};
use crate::support::{Fault, Project, eventually, files};
use crate::types::{resources, with_namespace};

fn unpacked(project: &Project, archive: &str) -> BTreeMap<String, String> {
    assert_eq!(project.path(archive).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    project.program("tar", &format!("-xzf {archive}")).run().assert_success();
    let root = project.path("egs-troubleshoot");
    let entry = |file: &std::path::PathBuf| {
        (file.strip_prefix(&root).unwrap().display().to_string(), std::fs::read_to_string(file).unwrap())
    };
    files(&root).iter().map(entry).collect()
}

fn unhealthy(status: &Value) -> Vec<String> {
    let all = status["resources"].as_array().unwrap().iter().filter(|it| it["problems"][0].is_string());
    all.map(|it| format!("{} {} {}", it["address"], it["health"], it["problems"]).replace('"', "")).collect()
}

#[test]
fn a_running_platform_shows_its_health_and_its_tokens_only_when_asked() {
    let project = demo(Project::with_own_sandbox());
    let egs = |arguments: &str| project.egs(&format!("{arguments} --sandbox")).run();
    egs("status").assert_failure().assert_stderr("the sandbox is not running");
    project.apply_with("--target ui --target project");
    assert!(
        unhealthy(&egs("status --format json").assert_failure().json())
            .contains(&"worker[west]/release absent [it has not been applied]".into())
    );
    project.apply();
    let (hub, west) = (project.cluster("hub"), project.cluster("west"));
    super::await_workers(&project);
    let url = egs("output ui").stdout;
    egs("status")
        .assert_failure()
        .assert_stdout(&format!("UI: {url}"))
        .assert_stdout("Licence: missing")
        .assert_stdout("it has no licence: the Secret egs-license-file is missing")
        .assert_stdout("is not healthy: 1 of");

    let secret = |namespace: &str, name: &str, token: &str| {
        hub.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "stringData": {"token": token}}))
    };
    secret("kubeslice-controller", "egs-license-file", "a-licence-key");
    egs("status").assert_success().assert_stdout("is healthy");
    secret("kubeslice-demo", "kubeslice-rbac-rw-slice-red", "writes-the-slice");
    secret("kubeslice-demo", "kubeslice-rbac-ro-slice-red", "reads-the-slice");
    let admin = decoded(&EgsCluster::of(&project, "hub").secret("kubeslice-demo", "kubeslice-rbac-rw-admin")["token"]);
    for (arguments, printed) in [
        ("token", admin.clone()),
        ("output admin_token --reveal", admin.clone()),
        ("token --slice red", "writes-the-slice".into()),
        ("token -p demo -s red --read-only -a -u admin", format!("red\treads-the-slice\nadmin\t{admin}")),
    ] {
        assert_eq!(egs(arguments).assert_success().stdout, printed + "\n");
    }
    egs("output admin_token").assert_failure().assert_stderr("--reveal").assert_never_shows(&admin);
    egs("token --slice rde").assert_failure().assert_stderr("did you mean `red`?");
    let kubeconfig = project.sandbox_kubeconfig();
    let elsewhere = Project::new().egs(&format!("token -k {} -c hub -p demo -a", kubeconfig.display())).run();
    assert_eq!(elsewhere.stdout.trim_end(), admin);

    west.delete("v1", "ConfigMap", Some("kubeslice-system"), "egs-endpoints");
    let operator = west.get("apps/v1", "Deployment", Some("kubeslice-system"), "kubeslice-operator").unwrap();
    west.edit(
        "test",
        &operator,
        json!({"spec": {"template": {"spec": {"containers": [{"name": "operator", "image": "never-ready"}]}}}}),
    );
    let status = || egs("status --format json").assert_failure().json();
    let pods = || json!(west.list("v1", "Pod", Some("kubeslice-system"))).to_string();
    eventually("the new pod cannot pull its image", || pods().contains("ImagePullBackOff"));
    let problems = "ConfigMap kubeslice-system/egs-endpoints is missing,Deployment kubeslice-system/kubeslice-operator has 0 of 1 pods ready (ImagePullBackOff)";
    assert_eq!(unhealthy(&status()), [format!("worker[west]/release unhealthy [{problems}]")]);
    assert_eq!(status()["license"], true);

    let outcome = egs("troubleshoot --skip-logs")
        .assert_success()
        .assert_stdout("west: Pod kubeslice-system/kubeslice-operator-");
    let archive = unpacked(&project, "egs-troubleshoot.tar.gz");
    assert_eq!(archive["summary.txt"], outcome.stdout);
    assert!(
        archive["clusters/hub/namespaces/kubeslice-demo/clusters.controller.kubeslice.io.yaml"].contains("name: west")
    );
    assert!(archive["clusters/east/namespaces/kubeslice-system/releases.yaml"].contains("status: deployed"));
    assert!(
        archive["clusters/west/namespaces/kubeslice-system/events.yaml"].contains("reason:")
            && archive["state/history.yaml"].contains("egs apply")
    );
    assert_hidden(
        &[EgsCluster::of(&project, "hub").tokens("demo"), vec!["a-licence-key".into()]].concat(),
        &String::from_iter(archive.into_values()),
    );
}

#[test]
fn the_troubleshoot_archive_has_logs_and_the_journal_but_no_secrets() {
    let mut project = with_namespace();
    let planted = [
        "from-the-environment",
        "of-someone-elses-secret",
        "only-its-key-tells",
        "in-a-registry-login",
        "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJhIn0.c2ln",
        "in-an-address",
    ];
    project.set_env("PASSWORD", planted[0]);
    let pod = "{containers: [{name: web, image: web, args: ['--login=${{ secrets.password }}'], env: [{name: DB_PASSWORD, value: only-its-key-tells}]}]}";
    let web = format!("web: {{type: manifest, namespace: $NAME, objects: [{}]}}", deployment("web", pod));
    let slow = "slow: {type: command, needs: [web], run: [sleep, '600']}";
    resources(&project, "secrets: {password: {env: PASSWORD}}", &[&web, slow]);
    let login = json!({"auths": {"r": {"password": planted[3]}}}).to_string();
    for (kind, field, data) in [
        ("Secret", "stringData", json!({"word": planted[1], "config.json": login})),
        (
            "ConfigMap",
            "data",
            json!({"a": format!("x {} y", planted[1]), "b": format!("db://u:{}@db", planted[5]), "c": "harmless"}),
        ),
    ] {
        project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "theirs", "namespace": project.name()}, field: data}));
    }
    let [hub, west] = project.behind_proxies();
    let log =
        format!("listening\n{}\n", planted[..5].join(" ").replace(planted[2], &format!("\npassword={}\n", planted[2])));
    hub.rule(move |seen| seen.path.contains("/log?").then(|| Fault::Respond(200, log.clone())));
    west.rule(|_| Some(Fault::Status(403)));
    let mut applying = project.egs("apply --auto-approve").spawn();
    applying.await_stderr("slow on hub");
    drop(applying);

    let outcome =
        project.egs("troubleshoot -o out").run().assert_success().assert_stdout("slow: its last step did not finish");
    outcome.assert_stdout("west: context `west`");
    let archive = unpacked(&project, "out/egs-troubleshoot.tar.gz");
    assert!(archive.iter().any(|(name, text)| name.ends_with("/web.log") && text.starts_with("listening\n")));
    assert!(archive["state/journal.yaml"].contains("address: web"));
    assert!(archive[&format!("clusters/hub/namespaces/{}/configmaps.yaml", project.name())].contains("c: harmless"));
    assert_hidden(&planted.map(str::to_owned), &String::from_iter(archive.into_values()));

    std::fs::remove_dir_all(project.path("egs-troubleshoot")).unwrap();
    hub.rule(|seen| seen.path.contains("/secrets?").then_some(Fault::Status(403)));
    project.egs("troubleshoot").run().assert_success().assert_stdout("Left out");
    let archive = unpacked(&project, "egs-troubleshoot.tar.gz");
    assert!(archive.keys().all(|name| !name.ends_with(".log") && !name.ends_with("/configmaps.yaml")));
    assert!(archive["summary.txt"].contains("whose Secrets are unreadable"));
    hub.rule(|_| Some(Fault::Status(403)));
    let unknown = unhealthy(&project.egs("status --format json").run().assert_failure().json());
    assert!(!unknown.is_empty() && unknown.iter().all(|it| it.contains(" unknown ")), "{unknown:?}");
}

#[test]
fn a_workload_that_someone_has_stopped_is_not_healthy() {
    let project = with_namespace();
    let web = deployment("web", "{containers: [{name: postgres, image: postgres}]}");
    let idle = web.replace("web", "idle").replacen("spec: {", "spec: {replicas: 0, ", 1);
    resources(&project, "", &[&format!("all: {{type: manifest, namespace: $NAME, objects: [{web}, {idle}]}}")]);
    project.apply();
    project.egs("status").run().assert_success();

    let (hub, name) = (project.cluster("hub"), project.name());
    let metadata = json!({"name": "db", "namespace": name});
    hub.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": "postgres"}}),
    );
    project
        .egs("troubleshoot -n default,mistyped")
        .run()
        .assert_success()
        .assert_stdout("no cluster has a namespace mistyped");
    let archive = unpacked(&project, "egs-troubleshoot.tar.gz");
    assert!(archive[&format!("clusters/hub/namespaces/{name}/pods.yaml")].contains("image: postgres"));

    hub.edit(
        "someone",
        &hub.get("apps/v1", "Deployment", Some(name), "web").unwrap(),
        json!({"spec": {"replicas": 0}}),
    );
    let status = project.egs("status --format json").run().assert_failure().json();
    assert_eq!(unhealthy(&status), [format!("all unhealthy [Deployment {name}/web has been scaled to 0]")]);
}

#[test]
fn token_needs_only_permission_to_get_its_secret_and_no_valid_config() {
    let project = Project::on_shared_clusters();
    let (hub, name) = (project.cluster("hub"), project.name());
    let namespace = format!("kubeslice-{name}");
    hub.apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    let metadata = json!({"name": "kubeslice-rbac-rw-admin", "namespace": namespace});
    hub.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": "the-token"}}),
    );
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]);
    let metadata = json!({"name": name, "namespace": namespace});
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": metadata, "rules": rules});
    hub.login_with(role, &project.path("kubeconfig"));

    let token = |file: &str| {
        project.egs(&format!("token -k {file} -c hub -p $NAME")).run().assert_success().assert_stdout("the-token")
    };
    project.write("egs.yaml", "version: 1\nname: [");
    token("kubeconfig").assert_stderr("egs.yaml has errors, and is left out");
    project.write("egs.yaml", "version: 1\nname: a\nclusters: {hub: {context: hub, kubeconfig: kubeconfig}}");
    token("other").assert_stderr("--kubeconfig is not used");
}
