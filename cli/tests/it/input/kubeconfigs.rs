//! Checks that kubeconfigs work as they do in kubectl, both in egs's own client and in the Helm that egs runs.

use std::{env, fs};

use serde_json::{Value, json};

use crate::connections::tunnel;
use crate::support::Project;
use crate::types::{decoded, write_chart};

/// The config installs a release with the same name and namespace on two clusters.
#[test]
fn path_lists_plugins_proxies_and_relative_paths_work_as_in_kubectl() {
    let mut project = Project::on_shared_clusters();
    let shared = project.program("sh", "-c 'cat \"$KUBECONFIG\"'").run().assert_success().stdout;
    let shared: Value = serde_yaml::from_str(&shared).unwrap();
    let field = |list: &str, name: &str, pointer: &str| {
        let entry = shared[list].as_array().unwrap().iter().find(|entry| entry["name"] == name).unwrap();
        entry.pointer(pointer).unwrap().as_str().unwrap().to_owned()
    };
    let server = |name| field("clusters", name, "/cluster/server");
    let authority = |name| decoded(&field("clusters", name, "/cluster/certificate-authority-data").into());
    let token = |name| field("users", name, "/user/token");
    let context = |name: &str| json!([{"name": name, "context": {"cluster": name, "user": name}}]);

    // The server is reachable only through the proxy, because the address in `server` does not speak TLS.
    let proxy = tunnel(server("hub").replace("https://", ""), None);
    let cluster = json!({"server": format!("https://{proxy}"), "proxy-url": format!("http://{proxy}"), "certificate-authority": "pki/ca.crt"});
    project.write(
        "one/config",
        &json!({"clusters": [{"name": "hub", "cluster": cluster}], "contexts": context("hub"), "users": null})
            .to_string(),
    );
    project.write("one/pki/ca.crt", &authority("hub"));

    let version = "client.authentication.k8s.io/v1";
    let plugin = json!({"apiVersion": version, "command": "./bin/log in", "interactiveMode": "Never", "args": ["ExecCredential"],
                        "env": [{"name": "TOKEN", "value": token("hub")}]});
    let shadowed = json!({"name": "hub", "cluster": {"server": server("west")}});
    project.write(
        "the other/config",
        &json!({"clusters": [shadowed], "users": [{"name": "hub", "user": {"exec": plugin}}]}).to_string(),
    );
    let answer =
        format!(r#"printf '{{"apiVersion": "{version}", "kind": "%s", "status": {{"token": "%s"}}}}' "$1" "$TOKEN""#);
    project.write_script("the other/bin/log in", &answer);
    let list = [project.path("absent"), "one/config".into(), "".into(), project.path("the other/config")];
    project.set_env("KUBECONFIG", env::join_paths(list).unwrap());

    let own = json!({"clusters": [{"name": "west", "cluster": {"server": server("west"), "certificate-authority": "../ca.crt"}}],
                     "users": [{"name": "west", "user": {"tokenFile": "token"}}], "contexts": context("west")});
    let saved_on_windows = format!("\u{feff}{}", serde_yaml::to_string(&own).unwrap().replace('\n', "\r\n"));
    project.write("../home/.kube/west", &saved_on_windows);
    project.write("../home/.kube/token", &token("west"));
    fs::write(project.path("../home/ca.crt"), authority("west")).unwrap();

    write_chart(&project, "stack/echo", "1.0.0", "");
    project.write(
        "stack/egs.yaml",
        "version: 1
name: $NAME
clusters: {hub: {}, west: {kubeconfig: ~/.kube/west}}
resources:
  $NAME: {type: chart, chart: ./echo, for_each: [hub, west], cluster: '${{ each.key }}', values: {at: '${{ each.key }}'}}",
    );
    project.apply_with("-f stack/egs.yaml").assert_never_shows(&token("hub"));
    for name in ["hub", "west"] {
        let made = project.cluster(name).get("v1", "ConfigMap", Some("default"), project.name()).unwrap();
        assert_eq!(decoded(&made["data"]["values"]), json!({"at": name}).to_string());
    }
}
