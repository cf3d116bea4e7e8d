//! Tests of air-gapped installs: `egs images`, the `mirror` setting and `egs bundle`.

use std::collections::BTreeSet;
use std::fs;

use serde_json::json;

use super::deployment;
use crate::support::{HelmMajor, Project};
use crate::types::chart_sources::publish;
use crate::types::server::Server;
use crate::types::{config_map, live_object, resources, with_namespace, write_chart};

const IMAGES: [&str; 9] = [
    "docker.io/library/nginx:latest",
    "docker.io/team/plain:1",
    "hooks.invalid/delete:1",
    "hooks.invalid/install:1",
    "hooks.invalid/rollback:1",
    "hooks.invalid/upgrade:1",
    "r.invalid/by-argument:2",
    "r.invalid/in-a-subchart:4",
    "r.invalid/nvidia/split:3",
];

/// Creates a project whose chart hard-codes its images, so that no value can redirect them to a mirror.
fn with_images() -> Project {
    let project = with_namespace();
    let hook = |verb: &str| {
        format!(
            "apiVersion: batch/v1\nkind: Job\nmetadata: {{name: {verb}, annotations: {{helm.sh/hook: pre-{verb}}}}}\n\
             spec: {{template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: 'hooks.invalid/{verb}:1'}}]}}}}}}\n---\n"
        )
    };
    let hooks = ["install", "upgrade", "rollback", "delete"].map(hook).concat();
    write_chart(&project, "chart", "1.0.0", &hooks);
    let web =
        deployment("web", "{containers: [{name: nginx, image: IMAGE, args: [--job-image=r.invalid/by-argument:2]}]}");
    let web = web.replace("IMAGE", "{{ include \"image\" . }}");
    let sum = "# {{ include (print $.Template.BasePath \"/all.yaml\") . | sha256sum }}";
    project.write(
        "chart/templates/deep/web.yaml",
        &format!("{{{{- define \"image\" }}}}nginx{{{{ end }}}}\n{sum}\n{web}"),
    );
    project.write("chart/charts/sub/Chart.yaml", "apiVersion: v2\nname: sub\nversion: 1.0.0\n");
    project.write(
        "chart/charts/sub/templates/settings.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: settings}\ndata:\n  job.yaml: |\n    image: r.invalid/in-a-subchart:4\n  \
         driver: '{\"repository\": \"r.invalid/nvidia\", \"image\": \"split\", \"version\": \"3\"}'\n",
    );
    project
}

fn configure(project: &Project, top: &str) {
    let plain = format!(
        "plain: {{type: manifest, namespace: $NAME, objects: [{}]}}",
        deployment("plain", "{containers: [{name: a, image: 'team/plain:1'}]}")
    );
    let skipped = plain.replace("plain", "skipped").replace("type:", "skip: true, type:");
    resources(project, top, &["app: {type: chart, namespace: $NAME, chart: ./chart}", &plain, &skipped]);
}

#[test]
fn every_image_is_listed_without_a_cluster() {
    let mut project = with_images();
    project.set_env("KUBECONFIG", "/dev/null");
    configure(&project, "mirror: m.invalid");
    assert_eq!(Vec::from_iter(project.egs("images").run().assert_success().stdout.lines()), IMAGES);
    let listed = project
        .egs("images --format json --except .invalid --except nginx --also busybox:1")
        .run()
        .assert_success()
        .json();
    let images = json!([{"image": "docker.io/library/busybox:1", "resources": []}, {"image": IMAGES[1], "resources": ["plain"]}]);
    assert_eq!(listed, json!({"complete": true, "images": images}));
    project
        .egs("images --push m.invalid/a --dry-run")
        .run()
        .assert_success()
        .assert_stdout("r.invalid/nvidia/split:3 -> m.invalid/a/nvidia/split:3");
    project.egs("images --push https://m.invalid").run().assert_failure().assert_stderr("must be a registry");
    project
        .egs("images --push m.invalid --dry-run --also other.invalid/team/plain:1")
        .run()
        .assert_failure()
        .assert_stderr("the same name in the mirror");

    let envoy = "images --also envoyproxy/gateway:v1";
    project.egs(envoy).run().assert_success().assert_stderr("`proxy_image`");
    project.egs(&format!("{envoy} --also envoyproxy/envoy:v1")).run().assert_success().assert_never_shows("warning");

    let live = deployment("live", "{containers: [{name: a, image: 'r.invalid/a:${{ resources.it.data.tag }}'}]}");
    let lookup = "it: {type: lookup, api_version: v1, kind: ConfigMap, name: it}";
    resources(&project, "", &[lookup, &format!("live: {{type: manifest, objects: [{live}]}}")]);
    project
        .egs("images")
        .run()
        .assert_failure()
        .assert_stderr("live: one of its images depends on a value from the clusters");
    configure(&project, "mirror: 'https://m.invalid'");
    project.egs("validate").run().assert_failure().assert_stderr("egs.yaml:4");
}

fn mirror_rewrites_every_image(helm: HelmMajor) {
    let project = with_images();
    project.use_helm(helm);
    configure(&project, "mirror: m.invalid:5000/x/");
    project.apply().assert_never_shows("warning");
    project.plan().assert_empty();
    let in_use = || {
        let objects = [("apps/v1", "Deployment"), ("batch/v1", "Job"), ("v1", "ConfigMap")];
        let objects =
            objects.map(|(api_version, kind)| project.cluster("hub").list(api_version, kind, Some(project.name())));
        let text = json!(objects).to_string();
        BTreeSet::from_iter(
            text.split(['"', '\\', '=', ' ']).filter(|word| word.contains(".invalid")).map(str::to_owned),
        )
    };
    let moved = ["by-argument:2", "in-a-subchart:4", "install:1", "library/nginx", "nvidia", "team/plain:1"];
    assert_eq!(in_use(), moved.map(|name| format!("m.invalid:5000/x/{name}")).into());
    assert_eq!(
        live_object(&project, "apps/v1", "Deployment", "web").unwrap()["spec"]["template"]["spec"]["containers"][0]["name"],
        "nginx"
    );

    configure(&project, "mirror: other.invalid");
    assert!(project.plan().effects("app").contains(&"image Deployment web".to_owned()));
    project.apply();
    assert!(in_use().contains("other.invalid/upgrade:1"));
    let hooks = project.cluster("hub").helm("get hooks app -n $NAME").run().assert_success();
    hooks.assert_stdout("other.invalid/delete:1").assert_never_shows("hooks.invalid");
    project.destroy();
}

#[test]
fn mirror_rewrites_every_image_on_helm_3() {
    mirror_rewrites_every_image(HelmMajor::Three);
}

#[test]
fn mirror_rewrites_every_image_on_helm_4() {
    mirror_rewrites_every_image(HelmMajor::Four);
}

#[test]
fn mirror_rewrites_images_behind_a_capability_check_and_in_a_packaged_subchart() {
    let project = with_namespace();
    let group = format!("{}.example.com", project.name());
    let gated = deployment("gated", "{containers: [{name: a, image: 'r.invalid/gated:1'}]}");
    write_chart(
        &project,
        "chart",
        "1.0.0",
        &format!("{{{{ if .Capabilities.APIVersions.Has \"{group}/v1\" }}}}\n{gated}\n{{{{ end }}}}\n---\n"),
    );
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let spec = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("things.{group}")});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec});
    project.write("chart/crds/things.yaml", &crd.to_string());
    project.write("chart/.helmignore", "scripts/\n");
    project.write("sub/Chart.yaml", "apiVersion: v2\nname: sub\nversion: 1.0.0\n");
    project.write("sub/scripts/init.sh", "run --image r.invalid/packed:1");
    let settings =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: sub}, data: {a: '{{ .Files.Get \"scripts/init.sh\" }}'}}";
    project.write("sub/templates/settings.yaml", settings);
    project.cluster("hub").helm("package sub --destination chart/charts").run().assert_success();
    resources(&project, "mirror: m.invalid", &["app: {type: chart, namespace: $NAME, chart: ./chart}"]);

    assert_eq!(project.egs("images").run().assert_success().stdout, "r.invalid/gated:1\nr.invalid/packed:1\n");
    project.apply().assert_never_shows("warning");
    assert_eq!(config_map(&project, "sub").unwrap()["data"]["a"], "run --image m.invalid/packed:1");
    assert!(
        live_object(&project, "apps/v1", "Deployment", "gated").unwrap()["spec"]
            .to_string()
            .contains("m.invalid/gated:1")
    );

    project.write("chart/templates/sum.yaml", "# {{ include (print $.Template.BasePath \"/sub.yaml\") (dict) }}");
    project.write("chart/templates/sub.yaml", "# a");
    project.egs("plan").run().assert_failure().assert_stderr("renders only without `mirror`");
}

#[test]
fn a_manifest_warns_of_an_image_that_mirror_could_not_rewrite() {
    let project = with_namespace();
    let images = json!([{"image": {"registry": "r.invalid", "repository": "a/b"}}, {"image": {"repository": "a/b"}}]);
    let object =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"a": images.to_string()}});
    resources(
        &project,
        "mirror: m.invalid",
        &[&format!("a: {{type: manifest, namespace: $NAME, objects: [{object}]}}")],
    );
    project.egs("plan").run().assert_success().assert_stderr("could not move these images");
}

#[test]
fn a_bundle_works_without_pins_and_overwrites_only_another_bundle() {
    let project = super::demo(Project::new());
    project.egs("bundle").run().assert_success();
    project.egs("bundle").run().assert_success();
    project.egs("bundle --load egs-bundle.tar.gz").run().assert_success().assert_stdout("Loaded 0 files");
    project.egs("bundle --out egs.yaml").run().assert_failure().assert_stderr("is not an archive");
}

#[test]
fn a_bundle_is_enough_to_apply_without_the_repositories() {
    let (project, server) = (with_namespace(), Server::start(None));
    publish(&project, &server, "1.0.0");
    server.put("/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: remote}}");
    let chart = format!("app: {{type: chart, namespace: $NAME, chart: echo, repo: 'http://{}'}}", server.address);
    resources(
        &project,
        "",
        &[&chart, &format!("a: {{type: manifest, namespace: $NAME, url: 'http://{}/a.yaml'}}", server.address)],
    );
    project.egs("bundle").run().assert_success().assert_stdout("Packed 2 files");
    let (offline, requests) = (project.checkout_elsewhere(), server.requests());
    let bundle = fs::read(offline.path("egs-bundle.tar.gz")).unwrap();
    for (bytes, expected_text) in
        [(&bundle[..bundle.len() / 2], "cannot use the bundle"), (b"text", "cannot use the bundle")]
    {
        fs::write(offline.path("broken"), bytes).unwrap();
        offline.egs("bundle --load broken").run().assert_failure().assert_stderr(expected_text);
    }
    let digest = offline.read("egs.lock").rsplit("sha256:").next().unwrap()[..64].to_owned();
    offline.replace("egs.lock", &digest, &"0".repeat(64));
    offline
        .egs("bundle --load egs-bundle.tar.gz")
        .run()
        .assert_failure()
        .assert_stderr("to other content than the bundle has");
    fs::remove_file(offline.path("egs.lock")).unwrap();
    offline.egs("bundle --load egs-bundle.tar.gz").run().assert_success().assert_stdout("added 2 pins");
    offline.apply();
    assert_eq!((offline.read("egs.lock"), server.requests()), (project.read("egs.lock"), requests));
    assert!(config_map(&project, "app").is_some() && config_map(&project, "remote").is_some());
}
