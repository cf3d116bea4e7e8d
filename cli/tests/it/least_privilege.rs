//! Tests of `home_namespace`, with which the administrator of one namespace uses egs.

use serde_json::json;

use crate::support::{Project, eventually};
use crate::truth::{chart, converge};
use crate::types::{config_map, live_object, with_namespace};

const TEMPLATES: &str = "
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {word: {{ .Values.word }} } }
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: 'web:{{ .Values.tag }}'}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}
";

const RESOURCES: &str = "
vars: {tag: 1, more: true}
secrets: {word: {file: word.txt}}
resources:
  app: {type: chart, namespace: $NAME, chart: ./chart, values: {tag: '${{ vars.tag }}', word: '${{ secrets.word }}'}}
  more: {type: manifest, when: '${{ vars.more }}', namespace: $NAME, objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}]}
  claim:
    type: manifest
    namespace: $NAME
    objects:
      - apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: data}
        spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  done: {type: command, needs: [app], run: [touch, done]}
";

/// Returns a project whose kubeconfig has only the role `admin` in the project's namespace.
fn as_namespace_admin() -> Project {
    let mut project = with_namespace();
    let metadata = json!({"name": project.name(), "namespace": project.name()});
    project.cluster("hub").login_as("ClusterRole", "admin", metadata, &project.path("kubeconfig"));
    project.set_env("KUBECONFIG", project.path("kubeconfig"));
    eventually("the role applies", || {
        project.program("helm", "list -n $NAME --kube-context hub").run().code == Some(0)
    });
    chart(&project, &[TEMPLATES]);
    project.write("word.txt", "a-password");
    project
}

fn configure(project: &Project, top: &str) {
    project.write("egs.yaml", &format!("version: 1\nname: $NAME\n{top}{RESOURCES}"));
}

#[test]
fn the_administrator_of_one_namespace_runs_a_whole_life_cycle() {
    let project = as_namespace_admin();
    configure(&project, "clusters: {hub: {home_namespace: $NAME}}\nstate: {backend: kubernetes}");
    project.egs("preflight").run().assert_success();
    project.egs("plan --out saved").run().assert_success();
    project.egs("apply saved").run().assert_success();
    project.plan().assert_empty();
    project.egs("status").run().assert_success();
    let record = format!("egs-stack-{}", project.name());
    assert!(live_object(&project, "v1", "Secret", &record).is_some());
    assert!(live_object(&project, "v1", "Secret", &format!("egs-state.{}.head", project.name())).is_some());

    project.cluster("hub").delete("v1", "Service", Some(project.name()), "web");
    assert_eq!(project.plan().change("app")["reasons"], json!(["drift"]));
    project.replace("egs.yaml", "{tag: 1, more: true}", "{tag: 2, more: false}");
    assert_eq!(project.plan().change("more")["data_loss"], false);
    converge(&project);
    assert!(config_map(&project, "more").is_none());

    assert_eq!(project.plan_with("--destroy").change("claim")["data_loss"], true);
    project.destroy();
    for (api_version, kind, name) in
        [("apps/v1", "Deployment", "web"), ("v1", "PersistentVolumeClaim", "data"), ("v1", "Secret", &record)]
    {
        assert!(live_object(&project, api_version, kind, name).is_none(), "{kind} {name}");
    }
}

#[test]
fn without_a_home_namespace_the_error_names_the_right_and_the_key() {
    let project = as_namespace_admin();
    configure(&project, "clusters: {hub: {}}");
    let refused = project.egs("plan").run().assert_failure();
    refused.assert_stderr("the right to get Namespace kube-system").assert_stderr("`home_namespace`");
    configure(&project, "clusters: {hub: {home_namespace: Not_A_Name}}");
    project.egs("validate").run().assert_failure().assert_stderr("egs.yaml:3").assert_stderr("cannot name a namespace");
}

#[test]
fn a_stack_gets_a_home_namespace_only_with_an_empty_state() {
    let project = with_namespace();
    chart(&project, &[TEMPLATES]);
    project.write("word.txt", "a-password");
    configure(&project, "clusters: {hub: {}}");
    project.apply();
    configure(&project, "clusters: {hub: {home_namespace: $NAME-absent}}");
    project.egs("plan").run().assert_failure().assert_stderr("create it, or correct `home_namespace`");
    configure(&project, "clusters: {hub: {home_namespace: $NAME}}");
    project.egs("plan").run().assert_failure().assert_stderr("`home_namespace` was unset");
    std::fs::remove_dir_all(project.path(".egs")).unwrap();
    project.egs("plan").run().assert_failure().assert_stderr("--adopt");
    assert_eq!(project.plan_with("--adopt").actions(), ["adopt app", "adopt claim", "adopt more", "create done"]);
    project.apply_with("--adopt");
    project.plan().assert_empty();
}

#[test]
fn one_cluster_cannot_have_two_home_namespaces() {
    let project = with_namespace();
    let write = |clusters: &str, on: &str| {
        let map = "objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}]";
        let resources = format!("resources: {{m: {{type: manifest, cluster: {on}, namespace: $NAME, {map}}}}}");
        project.write("egs.yaml", &format!("version: 1\nname: $NAME\nclusters: {{{clusters}}}\n{resources}"));
    };
    write("hub: {}", "hub");
    project.apply();
    let renamed = "shared: {context: hub, home_namespace: $NAME}";
    for clusters in [renamed.to_owned(), format!("hub: {{}}, {renamed}")] {
        write(&clusters, "shared");
        project.egs("plan").run().assert_failure().assert_stderr("another `home_namespace`");
    }
}

#[test]
fn a_stack_cannot_delete_its_home_namespace() {
    let project = Project::on_shared_clusters();
    let write = |home: &str| {
        let top = format!("version: 1\nname: $NAME\nclusters: {{hub: {{{home}}}}}");
        project.write("egs.yaml", &format!("{top}\nresources: {{ns: {{type: namespace, name: $NAME}}}}"));
    };
    write("");
    project.apply();
    std::fs::remove_dir_all(project.path(".egs")).unwrap();
    write("home_namespace: $NAME");
    project.apply_with("--adopt");
    project.egs("plan --destroy --sweep").run().assert_failure().assert_stderr("is the cluster's `home_namespace`");
}

#[test]
fn the_sandbox_has_the_home_namespace_from_the_start() {
    let project = Project::with_own_sandbox();
    chart(&project, &[TEMPLATES]);
    project.write("word.txt", "a-password");
    configure(&project, "clusters: {hub: {home_namespace: $NAME}}\nstate: {backend: kubernetes}");
    assert_eq!(project.plan().actions(), ["create app", "create claim", "create done", "create more"]);
}
