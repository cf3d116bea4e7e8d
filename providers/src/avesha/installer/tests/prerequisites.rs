//! Tests how the manifests, additional apps and commands in `egs-installer-config.yaml`, the config of Avesha's Bash
//! installer, become egs resources.

use super::*;

const OBJECT: &str = "\"{apiVersion: v1, kind: ConfigMap, metadata: {name: c}}\"";

fn commands(stream: &str) -> (String, Value) {
    let config =
        config(&format!("global_kubecontext: hub\nrun_commands: true\ncommands: [{{command_stream: {stream:?}}}]"));
    config.get("resources").entries().map(|(key, command)| (key.to_owned(), command.clone())).next().unwrap()
}

#[test]
fn on_each_cluster_manifests_come_before_apps_and_commands_after() {
    let text = format!(
        "enable_custom_apps: true
run_commands: true
verify_install: false
kubeslice_controller_egs: {{}}
manifests:
  - {{appname: a, inline_yaml: {OBJECT}}}
  - {{appname: far, inline_yaml: {OBJECT}, kubecontext: far}}
  - {{appname: b, manifest: 'https://x/b.yaml', verify_install: true}}
  - {{appname: skipped, manifest: c.yaml, skip_installation: true}}
commands: [{{command_stream: get pods}}]{APP}"
    );
    let resources = resources(&text);
    let commands = keys(&resources).into_iter().find(|key| key.starts_with("commands[")).unwrap();
    assert_eq!(resources["manifest[b]"]["needs"], json!(["manifest[a]"]));
    assert_eq!(resources["manifest[far]"]["needs"], Json::Null);
    assert_eq!(resources["app[db]"]["needs"], json!(["verify-manifest[b]"]));
    assert_eq!(resources[commands]["needs"], json!(["verify-manifest[b]", "app[db]"]));
    assert_eq!(resources["controller"]["needs"], json!([commands]));
}

#[test]
fn entries_with_the_same_name_get_the_same_keys_in_any_order() {
    let mut entries = [
        "{name: prom, namespace: a, release: r, chart: ./c}",
        "{name: prom, namespace: a, release: r, chart: ./c, kubecontext: west}",
        "{name: prom, namespace: b, release: r, chart: ./c, kubecontext: west}",
    ];
    let text = |entries: &[&str]| format!("global_kubecontext: hub\nadditional_apps: [{}]", entries.join(", "));
    let forwards = resources(&text(&entries));
    assert_eq!(keys(&forwards), ["app[prom@hub]", "app[prom@west.a.r]", "app[prom@west.b.r]"]);
    entries.reverse();
    assert_eq!(resources(&text(&entries)), forwards);
}

#[test]
fn inline_yaml_and_then_the_overrides_overlay_a_manifest() {
    let text = "enable_custom_apps: true
manifests:
  - {appname: over, manifest: m.yaml, inline_yaml: 'a: 1', overrides_yaml: o.yaml}
  - {appname: alone, inline_yaml: \"a: 1\\n---\\nb: 2\", namespace: ns}";
    let config = try_translate(text, &[("o.yaml", "a: 2")]).unwrap().root.to_value().reveal();
    let (over, alone) = (&config["resources"]["manifest[over]"], &config["resources"]["manifest[alone]"]);
    assert_eq!(
        json!([over["file"], over["overlays"], over["namespace"]]),
        json!(["./m.yaml", [{"a": 1}, {"a": 2}], "default"])
    );
    assert_eq!(json!([alone["objects"], alone["overlays"]]), json!([[{"a": 1}, {"b": 2}], null]));
}

#[test]
fn a_line_without_a_pipe_is_run_with_kubectl() {
    let (_, command) = commands("get pods\n\n# why\nkubectl get nodes\necho a | cat");
    let lines = &command.get("run").items()[4..];
    assert_eq!(lines, ["kubectl get pods", "kubectl get nodes", "echo a | cat"].map(Value::from));
}

#[test]
fn a_line_with_a_secret_is_in_neither_the_arguments_nor_the_address() {
    let (key, command) = commands("create secret generic s --from-literal=a=hunter2");
    assert!(!command.get("run").reveal().to_string().contains("hunter2"));
    assert!(command.get("env").get("EGS_LINE_1").has_secret());
    assert_eq!(key, commands("create secret generic s --from-literal=a=other").0);
    assert_ne!(key, commands("create secret generic t --from-literal=a=hunter2").0);
}

#[test]
fn the_short_flags_of_logins_mark_a_line_as_secret() {
    let lines = ["true | helm registry login host -u me -p x", "curl -u me:x host | cat", "patch node n -p '{}'"];
    assert_eq!(lines.map(|line| commands(line).1.has_secret()), [true, true, false]);
}

#[test]
fn lines_run_in_order_until_one_fails() {
    let (_, command) = commands("echo one | cat\necho password=two | cat\ntrue | false\necho three | cat");
    let run: Vec<&str> = command.get("run").items().iter().filter_map(Value::as_str).collect();
    let env = command.get("env").entries().map(|(name, line)| (name, line.as_str().unwrap()));
    let output = std::process::Command::new(run[0]).args(&run[1..]).envs(env).output().unwrap();
    assert_eq!((output.status.success(), &*String::from_utf8_lossy(&output.stdout)), (false, "one\npassword=two\n"));
}
