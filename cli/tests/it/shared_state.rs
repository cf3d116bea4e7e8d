//! Tests of the remote state backends: Kubernetes Secrets on real API servers, and S3 on SeaweedFS.

mod bucket;
mod commands;
mod hosted;
mod locks;
mod storage;

use std::fs;

use self::bucket::Bucket;
use crate::support::Project;

#[derive(Clone, Copy, PartialEq)]
enum Backend {
    Local,
    Kubernetes,
    S3,
}

macro_rules! on_each_shared_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::shared_state::Backend;

            #[test]
            fn kubernetes() {
                super::$test(Backend::Kubernetes);
            }

            #[test]
            fn s3() {
                super::$test(Backend::S3);
            }
        }
    )*};
}
use on_each_shared_backend;

impl Backend {
    /// Returns the value of the config's `state` key, with `more` keys added.
    fn state_config(self, more: &str) -> String {
        match self {
            Backend::Local => "{backend: local}".into(),
            Backend::Kubernetes => format!("{{backend: kubernetes, cluster: hub, namespace: $NAME-state, {more}}}"),
            Backend::S3 => {
                format!("{{backend: s3, url: s3://states/team, endpoint: '{}', {more}}}", Bucket::shared().endpoint)
            }
        }
    }
}

/// Creates a project with the bucket's credentials, so that no S3 client searches for credentials elsewhere.
fn with_bucket_credentials() -> Project {
    let mut project = Project::on_shared_clusters();
    project.set_env("AWS_ACCESS_KEY_ID", bucket::KEY);
    project.set_env("AWS_SECRET_ACCESS_KEY", bucket::SECRET);
    project
}

fn stack(backend: Backend, more: &str, body: &str) -> Project {
    let project = with_bucket_credentials();
    project.config(&format!("state: {}\n{body}", backend.state_config(more)));
    project
}

const TWO_RESOURCES: &str = "resources:
  ns: {type: namespace, cluster: hub, name: $NAME}
  conf:
    type: manifest
    cluster: hub
    namespace: $NAME
    objects: [{apiVersion: v1, kind: ConfigMap, metadata: {name: conf}}]";

/// A config whose step `gate` appends to the file `begun`, and then waits until the file `go` exists.
const GATED: &str = "resources:
  gate: {type: command, run: [sh, -c, 'echo >>begun; for i in $(seq 2400); do [ -e go ] || [ ! -e begun ] && break; sleep 0.1; done']}
  after: {type: command, needs: [gate], run: [sh, -c, 'echo >>after']}";

fn lines_in(project: &Project, file: &str) -> usize {
    fs::read_to_string(project.path(file)).map_or(0, |text| text.lines().count())
}
