//! `egs troubleshoot`, which collects objects, events, logs and the state's history into an archive for support.

use std::path::Path;

use egs_providers::inspect::troubleshoot::Options;

use crate::args::{TROUBLESHOOT_FILE, TroubleshootArgs};
use crate::exit::{Exit, Outcome};
use crate::fleet::Fleet;
use crate::layout::{Layout, io_error};
use crate::render::escape;
use crate::stack::Scope;
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &TroubleshootArgs, log_file: Option<&Path>, ui: &Ui) -> Outcome {
    let fleet = Fleet::open(layout, &args.fleet, Scope::StateOnly, ui).await?;
    fleet.require_clusters().await?;
    let mut out = args.out.clone();
    if out.is_dir() || out.extension().is_none_or(|extension| extension != "gz" && extension != "tgz") {
        std::fs::create_dir_all(&out).map_err(io_error(&out))?;
        out.push(TROUBLESHOOT_FILE);
    }
    let options = Options {
        namespaces: args.namespaces.clone(),
        all_namespaces: args.all_namespaces,
        log_lines: if args.skip_logs { 0 } else { args.log_lines },
        previous_logs: !args.no_previous_logs,
        only_these_clusters: !args.fleet.kubecontexts.is_empty(),
        log_file: log_file.map(Path::to_owned),
    };
    let spinner = ui.spinner("Collecting");
    let stack = fleet.stack.as_ref().map(|stack| (&stack.config, &*stack.backend));
    let outcome = fleet.provider.troubleshoot(&fleet.clusters, stack, &options, &out).await?;
    drop(spinner);
    ui.print(&escape::lines(&outcome.summary))?;
    ui.note(&format!(
        "\nWrote {}. egs has removed the secrets that it recognises; check it before you share it.",
        out.display()
    ));
    Ok(if outcome.reached_any { Exit::Success } else { Exit::Failure })
}
