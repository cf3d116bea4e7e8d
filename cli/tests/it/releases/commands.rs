//! Checks that Helm's commands work on a release that egs wrote.

use serde_json::{Value, json};

use super::{Helm, config_map_hook, pod_hook};
use crate::support::Project;
use crate::survival::history;
use crate::truth::{SETTINGS, app, chart, converge};
use crate::types::{config_map, live_object, with_namespace};

fn greeting(project: &Project) -> Value {
    config_map(project, "settings").unwrap()["data"]["greeting"].clone()
}

fn pick<const N: usize>(item: &Value, keys: [&str; N]) -> Value {
    json!(keys.map(|key| &item[key]).to_vec())
}

/// Lets egs install a release that `renderer` renders, and then runs `helm`'s commands on it.
fn assert_helm_can_manage_the_release(renderer: Helm, helm: Helm) {
    let project = with_namespace();
    project.use_helm_at(&renderer.path());
    let hooks = ["post-upgrade", "post-rollback", "post-delete"].map(|event| config_map_hook(event, event));
    chart(&project, &[SETTINGS, &hooks.join("\n---\n"), &pod_hook("probe", "test", "run")]);
    project.write("chart/templates/NOTES.txt", "Say {{ .Values.greeting }} to revision {{ .Release.Revision }}.");
    for greeting in ["first", "second"] {
        app(&project, &format!("values: {{greeting: {greeting}}}"));
        converge(&project);
    }
    assert_read_commands_work(&project, helm);

    assert!(live_object(&project, "v1", "Pod", "probe").is_none());
    helm.run(&project, "test app").assert_stdout("TEST SUITE:     probe").assert_stdout("Succeeded");
    project.plan().assert_empty();

    helm.run(&project, "rollback app 1");
    assert_eq!(greeting(&project), "first");
    assert_eq!(config_map(&project, "post-rollback").unwrap()["data"]["revision"], "1");
    project.apply();
    assert_eq!(greeting(&project), "second");

    helm.run(&project, "upgrade app ./chart --set greeting=third");
    assert_eq!(greeting(&project), "third");
    converge(&project);
    assert_eq!(greeting(&project), "second");
    assert_eq!(history(&project, "app"), [["superseded"; 5].as_slice(), &["deployed"]].concat());

    helm.run(&project, "uninstall app");
    assert!(history(&project, "app").is_empty() && config_map(&project, "settings").is_none());
    assert_eq!(config_map(&project, "post-delete").unwrap()["data"]["revision"], "6");
}

fn assert_read_commands_work(project: &Project, helm: Helm) {
    let json = |arguments: &str| helm.run(project, &format!("{arguments} -o json")).json();
    let listed = pick(&json("list")[0], ["name", "revision", "status", "chart"]);
    assert_eq!(listed, json!(["app", "2", "deployed", "chart-1.0.0"]));
    let history = json("history app");
    assert_eq!(
        Vec::from_iter(history.as_array().unwrap().iter().map(|row| pick(row, ["revision", "status", "description"]))),
        [json!([1, "superseded", "Install complete"]), json!([2, "deployed", "Upgrade complete"])]
    );
    assert_eq!(json("status app")["info"]["first_deployed"], history[0]["updated"]);
    assert_eq!(json("get values app"), json!({"greeting": "second"}));
    assert_eq!(json("get values app --revision 1"), json!({"greeting": "first"}));
    let metadata = pick(&json("get metadata app"), ["chart", "version", "namespace", "revision", "status"]);
    assert_eq!(metadata, json!(["chart", "1.0.0", project.name(), 2, "deployed"]));

    let (manifest, hook, notes) = ("data: {greeting: second", "name: post-delete", "Say second to revision 2.");
    helm.run(project, "get manifest app").assert_stdout(manifest).assert_never_shows(hook);
    helm.run(project, "get hooks app").assert_stdout(hook).assert_never_shows(manifest);
    helm.run(project, "get notes app").assert_stdout(notes);
    helm.run(project, "get all app").assert_stdout(manifest).assert_stdout(hook).assert_stdout(notes);
}

#[test]
fn helm_3_15_works_on_a_release_that_helm_4_rendered() {
    assert_helm_can_manage_the_release(Helm::Four, Helm::Oldest);
}

#[test]
fn helm_3_works_on_a_release_that_helm_3_15_rendered() {
    assert_helm_can_manage_the_release(Helm::Oldest, Helm::Three);
}

#[test]
fn helm_4_works_on_a_release_that_helm_3_rendered() {
    assert_helm_can_manage_the_release(Helm::Three, Helm::Four);
}
