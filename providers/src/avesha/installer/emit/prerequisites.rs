//! Emits the `egs.yaml` resources for an installer config's `manifests`, `additional_apps` and `commands`, in the order
//! in which the Bash installer runs them on each cluster. The installer config is the input of Avesha's Bash installer
//! ("the scripts") for EGS, its GPU platform.

use std::collections::HashMap;

use egs_engine::Value;
use egs_engine::yaml::Node;

use super::builder::{MapBuilder, Secret};
use super::resources::{Resources, distinct_names, with_chart};
use crate::avesha::installer::clusters::{ClusterId, plain_name, short_digest};
use crate::avesha::installer::model::{App, Commands, Installer, Manifest, ManifestSource, Release, Spanned};
use crate::avesha::installer::secrets;

/// A Bash script that evaluates each argument separately. Under `bash -e`, the first failure ends the script.
const EVALUATE_LINES: &str = r#"for line in "$@"; do eval "$line"; done"#;

/// The keys of the emitted resources that later resources wait for. Skipped entries are omitted, because they would
/// pass their own dependencies on.
#[derive(Default)]
pub(super) struct Prerequisites {
    /// The latest manifest or command on each cluster. egs cannot tell what these do, so everything after one waits for
    /// it.
    barriers: HashMap<ClusterId, String>,
    apps: Vec<(ClusterId, String)>,
}

impl Prerequisites {
    pub fn barrier(&self, cluster: ClusterId) -> Vec<String> {
        self.barriers.get(&cluster).cloned().into_iter().collect()
    }

    fn barrier_and_apps(&self, cluster: ClusterId) -> Vec<String> {
        let apps = self.apps.iter().filter(|(id, _)| *id == cluster);
        self.barrier(cluster).into_iter().chain(apps.map(|(_, key)| key.clone())).collect()
    }
}

pub(super) fn add(installer: &Installer, resources: &mut Resources) -> Prerequisites {
    let mut done = Prerequisites::default();
    let clusters = resources.clusters;
    // A config for many clusters repeats an entry's name on each of them, so the cluster may be needed to make the key
    // unique.
    let choices = |name: &str, cluster: ClusterId, detail: &str| {
        let on_cluster = format!("{}@{}", plain_name(name), clusters.name(cluster));
        [plain_name(name), on_cluster.clone(), format!("{on_cluster}.{}", plain_name(detail))]
    };

    let names =
        installer.manifests.iter().map(|entry| choices(&entry.name.value, entry.step.cluster, &content_name(entry)));
    for (entry, name) in installer.manifests.iter().zip(distinct_names(&names.collect::<Vec<_>>())) {
        let builder = resources.begin_step("manifest", &entry.step).set("needs", done.barrier(entry.step.cluster));
        let key = resources.add_step(&format!("manifest[{name}]"), manifest(builder, entry), &entry.step);
        done.barriers.extend((!entry.step.skip).then_some((entry.step.cluster, key)));
    }

    let names = installer.apps.iter().map(|App { name, release }| {
        choices(&name.value, release.step.cluster, &format!("{}.{}", release.step.namespace.value, release.name.value))
    });
    for (App { release, .. }, name) in installer.apps.iter().zip(distinct_names(&names.collect::<Vec<_>>())) {
        let builder = resources.begin_step("chart", &release.step).set("needs", done.barrier(release.step.cluster));
        let chart = with_chart(builder, release).set("values", app_values(release));
        let key = resources.add_step(&format!("app[{name}]"), chart, &release.step);
        done.apps.extend((!release.step.skip).then_some((release.step.cluster, key)));
    }

    for entry in &installer.commands {
        let needs = done.barrier_and_apps(entry.step.cluster);
        let builder = resources.begin_step("command", &entry.step).set("needs", needs);
        let key = format!("commands[{}.{}]", clusters.name(entry.step.cluster), commands_name(entry));
        let key = resources.add_step(&key, command(builder, entry), &entry.step);
        done.barriers.extend((!entry.step.skip).then_some((entry.step.cluster, key)));
    }
    done
}

fn manifest(builder: MapBuilder, entry: &Manifest) -> MapBuilder {
    let with_source = match &entry.source {
        ManifestSource::Url(url) => builder.set("url", url),
        ManifestSource::File(path) => builder.set("file", path),
        ManifestSource::Objects(objects) => builder.set("objects", objects),
    };
    with_source
        .set("overlays", entry.overlays.iter().collect::<Vec<_>>())
        .set("namespace", &entry.step.namespace)
        .set("wait", false)
}

/// Returns a digest of a manifest's namespace and source, which tells apart entries with the same name.
fn content_name(entry: &Manifest) -> String {
    let content = match &entry.source {
        ManifestSource::Url(location) | ManifestSource::File(location) => location.value.clone(),
        ManifestSource::Objects(objects) => {
            let names = objects
                .value
                .items()
                .iter()
                .flat_map(|object| [object.get("kind"), object.get("metadata").get("name")]);
            names.filter_map(Value::to_text).collect::<Vec<_>>().join(" ")
        }
    };
    short_digest(&format!("{} {content}", entry.step.namespace.value))
}

/// Returns an app's Helm values. The Bash installer passes the registry credentials to every app, whether or not its
/// chart reads them.
fn app_values(release: &Release) -> Node {
    let Spanned { value, span } = &release.values;
    let login = release.login.as_ref().map(|login| {
        let credentials = MapBuilder::new(span)
            .set("repository", &login.registry)
            .set("username", &login.username)
            .set("password", Secret(&login.password));
        MapBuilder::new(span).set("imagePullSecrets", credentials).into_node()
    });
    let merged = login.as_ref().map_or_else(|| value.clone(), |login| login.to_value().merged(value));
    Node::literal_like(&merged, &Vec::from_iter(release.inline_values.iter().chain(&login)), span)
}

/// Returns a digest of the commands, which serves as the name that the entry lacks. Secrets are excluded, since a
/// digest would let someone guess them.
fn commands_name(entry: &Commands) -> String {
    let lines = entry.lines.iter().map(|line| secrets::before_secret(&line.value).unwrap_or(&line.value));
    short_digest(&lines.collect::<Vec<_>>().join("\n"))
}

/// Builds a `command` resource. A line that contains a secret is passed in the environment, since arguments are printed
/// and stored.
fn command(builder: MapBuilder, entry: &Commands) -> MapBuilder {
    let mut run = ["bash", "-ec", EVALUATE_LINES, "commands"].map(str::to_owned).to_vec();
    let mut env = None;
    for (position, line) in entry.lines.iter().enumerate() {
        if secrets::before_secret(&line.value).is_some() {
            let variable = format!("EGS_LINE_{}", position + 1);
            env.get_or_insert_with(|| MapBuilder::new(&line.span)).insert(&variable, Secret(line));
            run.push(format!("eval \"${variable}\""));
        } else {
            run.push(line.value.clone());
        }
    }
    builder.set("run", run).set("env", env)
}
