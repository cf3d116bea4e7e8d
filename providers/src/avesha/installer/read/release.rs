//! Reads the block of one Helm release in an `egs-installer-config.yaml`: its chart, values and flags. That file is the
//! config of Avesha's Bash installer ("the scripts") for EGS, its GPU platform.

use egs_engine::Value;

use super::Globals;
use super::fields::Fields;
use super::login::PartialLogin;
use super::step::{self, StepDefaults};
use crate::avesha::installer::model::{Chart, Release, Spanned, Text};
use crate::avesha::installer::{secrets, values};
use crate::convert::secrets::marked;

/// The kind of release. The Bash installer interprets the same keys differently for each kind.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Controller,
    Ui,
    Worker,
    /// A third-party chart that is installed beside EGS.
    App,
}

impl Role {
    /// Whether the release runs on the hub, which is the EGS controller's cluster.
    fn is_on_hub(self) -> bool {
        matches!(self, Role::Controller | Role::Ui)
    }
}

pub(super) fn release(fields: &Fields, globals: &Globals, role: Role, enabled: bool) -> Release {
    let (namespace, name, chart) = names(fields, role);
    let mut verification = globals.verification.clone();
    if role.is_on_hub() {
        verification.enabled.get_or_insert_with(|| Spanned::new(true, &fields.span));
    }
    let defaults = StepDefaults { enabled, namespace, verification, inherits_context: role.is_on_hub() };
    let step = step::step(fields, globals, defaults);
    let inline = fields.helm_values("inline_values");
    let inline = inline.unwrap_or_else(|| Spanned::new(values::empty(), &fields.span));
    let login = PartialLogin::of_release(fields, &inline, role).or(&globals.login).complete(fields.diagnostics);
    let mut merged = inline.value;
    for layer in values_file(fields, globals, role, step.skip) {
        merged = merged.merged(&layer);
    }
    Release {
        chart: self::chart(fields, globals, role, chart, step.skip),
        step,
        name,
        login,
        values: Spanned::new(marked(&merged), &inline.span),
        inline_values: fields.entry("inline_values").map(|entry| entry.value.clone()),
        helm_flags: helm_flags(fields),
    }
}

/// Returns the names of the namespace, the release and the chart.
fn names(fields: &Fields, role: Role) -> (Text, Text, Text) {
    let on_hub = |default: &str| {
        let namespace = fields.text_or("namespace", default);
        let release = fields.text_or("release", &format!("{}-release", namespace.value));
        (namespace, release, fields.text_or("chart", default))
    };
    match role {
        Role::Controller => on_hub("kubeslice-controller"),
        Role::Ui => on_hub("kubeslice-ui"),
        Role::Worker | Role::App => {
            (fields.required_text("namespace"), fields.required_text("release"), fields.required_text("chart"))
        }
    }
}

/// Returns the documents of `values_file`. They override `inline_values`, whereas the `values_files` of an egs chart
/// would not, so they are merged during the translation.
fn values_file(fields: &Fields, globals: &Globals, role: Role, skip: bool) -> Vec<Value> {
    let Some(path) = fields.text("values_file").filter(|_| !skip) else { return Vec::new() };
    let path = match role {
        Role::Worker => {
            let message = "a worker's `values_file` has no effect, as in the scripts";
            fields.diagnostics.warn(&path.span, message, "move its values to `inline_values`");
            return Vec::new();
        }
        Role::App => globals.beside_config_or_under_base(path),
        Role::Controller | Role::Ui => globals.paths.under_base(&path),
    };
    let documents = globals.paths.documents(&path, fields.diagnostics);
    let errors = documents.iter().filter_map(|document| document.check_map("a values file"));
    errors.for_each(|error| fields.diagnostics.add(error));
    documents.iter().map(|it| globals.paths.expanded(it, &path, fields.diagnostics)).filter(Value::is_map).collect()
}

fn chart(fields: &Fields, globals: &Globals, role: Role, name: Text, skip: bool) -> Chart {
    let inherited = |key, global: &Option<Text>| fields.text(key).or(global.clone().filter(|_| role != Role::App));
    let repo = inherited("repo_url", &globals.repo_url);
    let username = inherited("username", &globals.repo_username);
    let password = inherited("password", &globals.repo_password);
    let version = inherited("version", &globals.version);
    if is_local(fields, globals, role, repo.is_some()) {
        for key in ["repo_url", "version"] {
            fields.no_effect(key, "a local chart is installed as it is");
        }
        let folder = Text::new(format!("{}/{}", globals.charts_folder.value, name.value), &name.span);
        return Chart { reference: folder, repo: None, version: None, username: None, password: None };
    }
    let (reference, repo) = match repo {
        Some(repo) if repo.value.starts_with("oci://") => (oci_reference(repo, &name, role), None),
        repo => (name, repo),
    };
    if role == Role::App && repo.is_none() && !skip && !reference.value.is_empty() && !reference.value.contains('/') {
        let help = "add `repo_url:`, or set `specific_use_local_charts: true`";
        fields.diagnostics.error(
            &reference.span,
            format!("nothing says where the chart `{}` is", reference.value),
            help,
        );
    }
    Chart { reference, repo, version, username, password }
}

/// Returns a chart's `oci://` reference. An app's URL is already the whole reference. The three EGS charts share one
/// URL, so each appends its name.
fn oci_reference(repo: Text, chart: &Text, role: Role) -> Text {
    let url = repo.value.trim_end_matches('/');
    let is_whole = role == Role::App || url.rsplit('/').next() == Some(&chart.value);
    Text::new(if is_whole { url.to_owned() } else { format!("{url}/{}", chart.value) }, &repo.span)
}

fn is_local(fields: &Fields, globals: &Globals, role: Role, has_repo: bool) -> bool {
    const KEY: &str = "specific_use_local_charts";
    match fields.flag(KEY) {
        Some(own) if role.is_on_hub() && own != globals.use_local_charts => {
            fields.no_effect(KEY, "the controller and the UI follow `use_local_charts`, as in the scripts");
            globals.use_local_charts
        }
        Some(own) => own,
        // The Bash installer inherits the global setting only if the key is `""`. It treats an absent key as false,
        // which works only with a repository, so egs also inherits the setting if there is none.
        None => globals.use_local_charts && (role.is_on_hub() || fields.entry(KEY).is_some() || !has_repo),
    }
}

fn helm_flags(fields: &Fields) -> Option<Spanned<Value>> {
    let flags = fields.text("helm_flags")?;
    if flags.value.contains(['$', '`']) {
        let message = "no shell reads `helm_flags`, so variables and commands in it are not expanded";
        fields.diagnostics.warn(&flags.span, message, "write the value itself");
    }
    let is_secret = secrets::before_secret(&flags.value).is_some();
    Some(Spanned::new(Value::from(flags.value).secret_if(is_secret), &flags.span))
}
