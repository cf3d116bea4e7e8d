//! Parses the YAML of an `egs-installer-config.yaml` into an [`Installer`]. That file is the config of Avesha's Bash
//! installer ("the scripts") for EGS, its GPU platform.

mod fields;
mod fleet;
mod login;
mod paths;
mod prerequisites;
mod release;
mod step;

use std::cell::RefCell;
use std::path::Path;

use egs_engine::yaml::{Entry, Node};

use super::clusters::{Access, Clusters};
use super::diagnostics::Diagnostics;
use super::model::{Extras, Hub, Installer, Release, Text};
use super::values;
use fields::Fields;
use login::PartialLogin;
use paths::Paths;
use release::Role;
use step::Verification;

const TROUBLESHOOT: &str = "the installer scripts do nothing with it either";

/// The top-level keys that egs accepts and ignores, each with the reason.
const WITHOUT_EFFECT: [(&str, &str); 6] = [
    ("use_global_context", "each entry's `kubecontext` and `use_global_kubeconfig` choose its cluster"),
    ("precheck", "every plan checks the clusters"),
    ("required_binaries", "egs needs only Helm"),
    ("readd_helm_repos", "egs adds no Helm repositories"),
    ("cloud_install", TROUBLESHOOT),
    ("enable_troubleshoot", TROUBLESHOOT),
];

/// The top-level settings that the config's entries inherit.
struct Globals {
    paths: Paths,
    clusters: RefCell<Clusters>,
    use_local_charts: bool,
    charts_folder: Text,
    repo_url: Option<Text>,
    repo_username: Option<Text>,
    repo_password: Option<Text>,
    /// The version of the EGS charts.
    version: Option<Text>,
    login: PartialLogin,
    verification: Verification,
}

impl Globals {
    fn read(top: &Fields, file: &Path) -> Globals {
        let paths = Paths::new(file, top.text("base_path"));
        let kubeconfig = top.text("global_kubeconfig").map(|path| paths.under_base(&path));
        let global = Access { kubeconfig, context: top.text("global_kubecontext") };
        Globals {
            clusters: RefCell::new(Clusters::new(paths.dir.clone(), global)),
            use_local_charts: top.flag("use_local_charts").unwrap_or(false),
            charts_folder: paths.under_base(&top.text_or("local_charts_path", "charts")),
            repo_url: top.text("global_helm_repo_url"),
            repo_username: top.text("global_helm_username"),
            repo_password: top.text("global_helm_password"),
            version: top.text("version"),
            login: top.block("global_image_pull_secret", PartialLogin::read).unwrap_or_default(),
            verification: Verification::read(top),
            paths,
        }
    }

    /// Resolves a path that the Bash installer reads relative to its working directory, which is either the config's
    /// folder or `base_path`.
    fn beside_config_or_under_base(&self, path: Text) -> Text {
        let based = self.paths.under_base(&path);
        if !self.paths.exists(&path) && self.paths.exists(&based) { based } else { path }
    }
}

/// Parses the config. Returns `None` if `root` is not a map.
pub(super) fn installer(root: &Node, file: &Path, diagnostics: &Diagnostics) -> Option<Installer> {
    Some(Fields::new(root, "an installer config", &root.span, diagnostics)?.read(|top| top_level(top, file)))
}

fn top_level(top: &Fields, file: &Path) -> Installer {
    WITHOUT_EFFECT.iter().for_each(|(key, reason)| top.no_effect(key, reason));
    let globals = Globals::read(top, file);
    let switch = |key, default| top.flag(key).unwrap_or(default);

    let enabled = switch("enable_install_controller", true);
    let controller = top.block("kubeslice_controller_egs", |fields| controller(fields, &globals, enabled));
    let enabled = switch("enable_install_ui", true);
    let ui = top.block("kubeslice_ui_egs", |fields| release::release(fields, &globals, Role::Ui, enabled));
    let fleet = fleet::fleet(top, &globals);

    let enabled = switch("enable_custom_apps", false);
    let manifests = top.list("manifests", |fields| prerequisites::manifest(fields, &globals, enabled));
    let enabled = switch("enable_install_additional_apps", true);
    let apps = top.list("additional_apps", |fields| Some(prerequisites::app(fields, &globals, enabled)));
    let enabled = switch("run_commands", false);
    let commands = top.list("commands", |fields| prerequisites::commands(fields, &globals, enabled));

    let hub = match &controller {
        Some(Release { step, .. }) => Hub { cluster: step.cluster, namespace: step.namespace.clone() },
        None => Hub { cluster: Clusters::GLOBAL, namespace: Text::new("kubeslice-controller", &top.span) },
    };
    let file_of = |key| top.text(key).map(|path| globals.paths.under_base(&path));
    Installer {
        span: top.entry("global_kubecontext").map_or(&top.span, |entry| &entry.key_span).clone(),
        name: top.text_or("name", &stack_name(file)),
        state: top.entry("state").map(|entry| entry.value.clone()),
        extras: Extras {
            mirror: top.text("mirror"),
            license_file: file_of("license_file"),
            pricing_file: file_of("custom_pricing_file"),
            namespaces_file: file_of("namespaces_file"),
        },
        gone: gone_clusters(top),
        clusters: globals.clusters.into_inner(),
        hub,
        controller,
        ui,
        projects: fleet.projects,
        registrations: fleet.registrations,
        workers: fleet.workers,
        apps,
        manifests,
        commands,
    }
}

/// Returns the clusters that are marked as `gone`. That is the only key of egs's `clusters` section which an installer
/// config accepts.
fn gone_clusters(top: &Fields) -> Vec<Text> {
    let Some(clusters) = top.entry("clusters").map(|entry| &entry.value) else { return Vec::new() };
    if !clusters.is_map() && !clusters.is_null() {
        top.diagnostics.error(
            &clusters.span,
            "`clusters` must be a map",
            "write it as `clusters: {NAME: {gone: true}}`",
        );
    }
    let gone = |entry: &Entry| {
        let is_gone = Fields::new(&entry.value, "a cluster", &entry.key_span, top.diagnostics)?
            .read(|cluster| cluster.flag("gone"))?;
        is_gone.then(|| Text::new(&entry.key, &entry.key_span))
    };
    clusters.entries().iter().filter_map(gone).collect()
}

fn controller(fields: &Fields, globals: &Globals, enabled: bool) -> Release {
    let mut release = release::release(fields, globals, Role::Controller, enabled);
    release.values.value = values::without_blank(&release.values.value, &["kubeslice", "controller", "endpoint"]);
    release
}

/// Derives the stack's name from the file name. Two configs in one folder must be two stacks, or applying one would
/// remove what the other installed.
fn stack_name(file: &Path) -> String {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
    let name: String =
        stem.chars().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '-' }).take(63).collect();
    match name.trim_matches('-') {
        "" | "egs-installer-config" => "egs".to_owned(),
        name => name.to_owned(),
    }
}
