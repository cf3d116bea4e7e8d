//! Tests of the `lookup` resource type, which waits for a live object and passes its fields to other resources.

use serde_json::json;

use super::{decoded, resources, with_namespace};

const LOGIN: &str = "login: {type: lookup, api_version: v1, kind: Secret, namespace: $NAME, name: login";

#[test]
fn a_lookup_waits_for_the_used_key_and_copies_it_to_another_cluster_without_leaking() {
    let project = with_namespace();
    let secret = |data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login", "namespace": project.name()}, "stringData": data});
    let copy =
        "{apiVersion: v1, kind: Secret, metadata: {name: $NAME}, stringData: {t: '${{ resources.login.data.token }}'}}";
    project.config(&format!(
        "resources:\n  {LOGIN}, cluster: hub}}\n  copy: {{type: manifest, cluster: west, objects: [{copy}]}}"
    ));
    assert_eq!(project.plan().change("copy")["deferred"], true);

    let mut apply = project.egs("apply --auto-approve").spawn();
    apply.await_stderr("does not exist yet");
    project.cluster("hub").apply(secret(json!({"other": "x"})));
    apply.await_stderr("no `data.token` yet");
    project.cluster("hub").apply(secret(json!({"token": "the-real-token"})));
    apply.finish().assert_success().assert_never_shows("the-real-token");

    let copied = project.cluster("west").get("v1", "Secret", Some("default"), project.name()).unwrap();
    assert_eq!(decoded(&copied["data"]["t"]), "the-real-token");
    assert!(!project.stored_text().contains("the-real-token"));
    project.plan().assert_empty();
    project.cluster("hub").apply(secret(json!({"token": "a-rotated-token"})));
    assert_eq!(project.plan().actions(), ["update copy"]);
}

#[test]
fn a_lookup_that_times_out_names_its_object() {
    let project = with_namespace();
    let reason = format!("Secret {}/login does not exist yet", project.name());
    resources(&project, "", &[&format!("{LOGIN}, timeout: 300ms}}")]);
    project.failing_apply().assert_stderr(&reason);
    resources(&project, "", &[&format!("{LOGIN}, timeout: 300ms, on_timeout: warn}}")]);
    project.apply().assert_stderr(&format!("gave up after 300ms: {reason}"));

    let spec = json!({"containers": [{"name": "c", "image": "never-ready"}]});
    project.cluster("hub").apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": project.name()}, "spec": spec}));
    let until = "${{ self.items | reject({'status.phase': 'Running'}) == [] }}";
    resources(
        &project,
        "",
        &[&format!(
            "pods: {{type: lookup, api_version: v1, kind: Pod, namespace: $NAME, timeout: 3s, until: \"{until}\"}}"
        )],
    );
    project.await_text_in("Pod", "ImagePullBackOff");
    project.failing_apply().assert_stderr("p is not ready (ImagePullBackOff)");
}

#[test]
fn a_lookup_reads_api_paths_lists_addresses_and_optional_objects() {
    let project = with_namespace();
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {type: LoadBalancer, ports: [{port: 80}]}}";
    let outputs = "outputs:\n  major: ${{ resources.version.object.major }}\n  nodes: ${{ resources.nodes.items | pluck('metadata.name') }}\n  \
                   balanced: ${{ '.invalid' in resources.lb.address }}\n  found: ${{ [resources.login.found, resources.kindless.found] }}";
    resources(
        &project,
        outputs,
        &[
            "version: {type: lookup, path: /version}",
            "nodes: {type: lookup, api_version: v1, kind: Node, selector: 'kubernetes.io/hostname!=node-2'}",
            "lb: {type: lookup, api_version: v1, kind: Service, namespace: $NAME, name: lb}",
            &format!("service: {{type: manifest, namespace: $NAME, objects: [{service}]}}"),
            &format!("{LOGIN}, optional: true}}"),
            "kindless: {type: lookup, api_version: no.example.com/v1, kind: Such, name: x, optional: true}",
        ],
    );
    project.apply();
    for (name, expected) in [
        ("major", json!("1")),
        ("nodes", json!(["node-1", "node-3"])),
        ("balanced", json!(true)),
        ("found", json!([false, false])),
    ] {
        assert_eq!(project.egs(&format!("output {name} --format json")).run().json(), expected, "{name}");
    }
}
