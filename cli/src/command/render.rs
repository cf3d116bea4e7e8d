//! `egs render`, which prints the stack's objects as YAML, or writes a file for each resource.

use std::path::{Path, PathBuf};
use std::pin::pin;

use egs_engine::Diagnostic;
use egs_providers::convert::NewFile;
use egs_providers::inspect::render::{ManifestOptions, Rendered};
use futures::StreamExt;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::new_files;
use crate::args::RenderArgs;
use crate::environments::{self, Environments};
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::escape;
use crate::render::words::count;
use crate::ui::Ui;

/// An address may hold any text, so the characters that could lead out of the folder are escaped in a file's name.
const ESCAPED_IN_FILE_NAMES: &AsciiSet = &CONTROLS.add(b'/').add(b'%').add(b'.');

pub async fn run(layout: &Layout, args: &RenderArgs, ui: &Ui) -> Outcome {
    let environments = Environments::choose(layout, args.offline.all_envs)?;
    let stacks = environments.load(&args.offline.overrides, false, ui).await?;
    let selected = environments::select(&stacks, &args.filters.with_targets(&args.addresses))?;
    let options = ManifestOptions {
        masks_secrets: !args.reveal,
        checks_values: false,
        kube_version: args.kube_version.clone(),
        api_versions: args.api_versions.clone(),
    };
    let (mut found, mut files) = (Vec::new(), 0);
    for (stack, resources) in stacks.iter().zip(selected) {
        // Pin the charts in `egs.lock`, so that a later plan uses the same ones.
        stack.provider.save_new_pins().await?;
        let (environment, mut diagnostics) = (environments.name_of(stack), Vec::new());
        let mut all = pin!(stack.provider.render(resources, &options));
        while let Some(rendered) = all.next().await {
            match &args.out_dir {
                Some(_) if rendered.documents.is_empty() => {}
                Some(folder) => {
                    let (path, bytes) = (path(&rendered, environment), text(&rendered, environment).into_bytes());
                    new_files::store(folder, &NewFile { path, bytes, is_private: args.reveal })?;
                    files += 1;
                }
                None => ui.print(&text(&rendered, environment))?,
            }
            diagnostics.extend(rendered.diagnostics);
        }
        found.push(diagnostics);
    }
    let diagnostics = environments.merged(found);
    ui.report(&diagnostics);
    args.out_dir
        .iter()
        .for_each(|folder| ui.note(&format!("Wrote {} into {}.", count(files, "file"), folder.display())));
    Ok(if diagnostics.iter().any(Diagnostic::is_error) { Exit::Failure } else { Exit::Success })
}

fn text(Rendered { resource, documents, .. }: &Rendered<'_>, environment: Option<&str>) -> String {
    let on = resource.cluster().map(|name| format!(" on {name}")).unwrap_or_default();
    let within = environment.map(|name| format!(" in {name}")).unwrap_or_default();
    let source = escape::line(&format!("{}{on}{within}", resource.address()));
    documents.iter().map(|document| format!("---\n# Source: {source}\n{document}")).collect()
}

/// Returns `ENVIRONMENT/CLUSTER/ADDRESS.yaml`, with a dot for each slash of the address.
fn path(Rendered { resource, .. }: &Rendered<'_>, environment: Option<&str>) -> PathBuf {
    let escaped = |text| utf8_percent_encode(text, ESCAPED_IN_FILE_NAMES).to_string();
    let name = Vec::from_iter(resource.address().as_str().split('/').map(escaped)).join(".") + ".yaml";
    PathBuf::from_iter(environment.into_iter().chain(resource.cluster()).map(escaped)).join(Path::new(&name))
}
