//! `egs bundle`, which packs the pinned charts and manifests for an air-gapped machine, or loads them there.

use egs_providers::Unpacked;

use crate::args::BundleArgs;
use crate::exit::{Exit, Outcome};
use crate::layout::Layout;
use crate::render::escape;
use crate::render::words::count;
use crate::stack::{Scope, Stack};
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &BundleArgs, ui: &Ui) -> Outcome {
    let mut layout = layout.clone();
    layout.bundle = args.load.clone();
    let stack = Stack::load(&layout, &args.overrides, None, Scope::Resources, ui).await?;
    ui.report(&stack.warnings);
    if let Some(Unpacked { files, new_pins }) = stack.provider.load_bundle().await? {
        let pinned =
            if new_pins > 0 { format!(", and added {} to egs.lock", count(new_pins, "pin")) } else { String::new() };
        ui.print(&format!("Loaded {} into the cache{pinned}.\n", count(files, "file")))?;
        return Ok(Exit::Success);
    }
    let spinner = ui.spinner("Fetching");
    let refreshed = stack.provider.refresh_pins(&stack.config, &[]).await?;
    let files = stack.provider.pack(&args.out).await?;
    drop(spinner);
    ui.print(&format!("Packed {} into {}.\n", count(files, "file"), escape::line(&args.out.to_string_lossy())))?;
    if !refreshed.changes.is_empty() {
        ui.note("Commit egs.lock.");
    }
    Ok(Exit::Success)
}
