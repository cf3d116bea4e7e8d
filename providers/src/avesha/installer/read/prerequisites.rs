//! Reads the entries of `manifests`, `additional_apps` and `commands` in an `egs-installer-config.yaml`. That file is
//! the config of Avesha's Bash installer ("the scripts") for EGS, its GPU platform.

use egs_engine::yaml::{self, Duplicates, Node};
use egs_engine::{Diagnostic, Source, Value};

use super::Globals;
use super::fields::Fields;
use super::release::{self, Role};
use super::step::{self, StepDefaults, Verification};
use crate::avesha::installer::diagnostics::Diagnostics;
use crate::avesha::installer::model::{App, Commands, Manifest, ManifestSource, Spanned, Step, Text};
use crate::convert::secrets::marked;

pub(super) fn app(fields: &Fields, globals: &Globals, enabled: bool) -> App {
    let release = release::release(fields, globals, Role::App, enabled);
    App { name: fields.text("name").unwrap_or_else(|| release.name.clone()), release }
}

/// Reads the common settings of a manifest or a command. These entries do not inherit `verify_install`, since their
/// namespace is often a shared one such as `kube-system`.
fn own_step(fields: &Fields, globals: &Globals, enabled: bool) -> Step {
    let verification = Verification { seconds: Some(200), ..Verification::default() };
    let namespace = fields.text_or("namespace", "default");
    step::step(fields, globals, StepDefaults { enabled, namespace, verification, inherits_context: false })
}

pub(super) fn manifest(fields: &Fields, globals: &Globals, enabled: bool) -> Option<Manifest> {
    let (name, step) = (fields.text_or("appname", "manifest"), own_step(fields, globals, enabled));
    let inline = fields.text("inline_yaml");
    let mut overlays =
        inline.as_ref().map(|text| inline_documents(text, globals, fields.diagnostics)).unwrap_or_default();
    let overrides = fields.text("overrides_yaml").filter(|_| !step.skip);
    let source = match (fields.text("manifest"), inline) {
        (Some(url), _) if url.value.contains("://") => ManifestSource::Url(url),
        (Some(path), _) => ManifestSource::File(globals.paths.under_base(&path)),
        (None, Some(inline)) => {
            let objects = Value::list(overlays.drain(..).map(|object| object.value));
            ManifestSource::Objects(Spanned::new(objects, &inline.span))
        }
        (None, None) if step.skip => ManifestSource::Objects(Spanned::new(Value::list([]), &fields.span)),
        (None, None) => {
            fields.diagnostics.error(&fields.span, "this manifest has no objects", "add `manifest:` or `inline_yaml:`");
            return None;
        }
    };
    if let Some(path) = overrides {
        let documents = globals.paths.documents(&globals.paths.under_base(&path), fields.diagnostics);
        overlays.extend(objects(&documents, &path, globals, fields.diagnostics));
    }
    Some(Manifest { name, step, source, overlays })
}

fn inline_documents(text: &Text, globals: &Globals, diagnostics: &Diagnostics) -> Vec<Spanned<Value>> {
    match yaml::documents(&Source::new("inline_yaml", &*text.value), Duplicates::LastWins) {
        Ok(documents) => objects(&documents, text, globals, diagnostics),
        Err(error) => {
            let line = error.span().map_or(1, |span| span.line());
            diagnostics.add(Diagnostic::within(error, format!("line {line} of `inline_yaml`")).at(&text.span));
            Vec::new()
        }
    }
}

fn objects(documents: &[Node], origin: &Text, globals: &Globals, diagnostics: &Diagnostics) -> Vec<Spanned<Value>> {
    let values = documents.iter().map(|document| globals.paths.expanded(document, origin, diagnostics));
    values.map(|value| Spanned::new(marked(&value), &origin.span)).collect()
}

pub(super) fn commands(fields: &Fields, globals: &Globals, enabled: bool) -> Option<Commands> {
    let step = own_step(fields, globals, enabled);
    let stream = fields.text_or("command_stream", "");
    let lines = stream.value.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let lines: Vec<Text> = lines.map(|line| Text::new(shell_line(line), &stream.span)).collect();
    if lines.is_empty() {
        fields.no_effect("command_stream", "it holds no command");
        return None;
    }
    Some(Commands { step, lines })
}

/// Returns the shell command for a line. As in the Bash installer, a line without `|` is the argument list of
/// `kubectl`.
fn shell_line(line: &str) -> String {
    let is_whole = line.contains('|') || line.split_whitespace().next() == Some("kubectl");
    if is_whole { line.to_owned() } else { format!("kubectl {line}") }
}
