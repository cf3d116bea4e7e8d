//! `egs init`, which writes a first config for a platform. The platforms include Kubeflow Arena, NVIDIA Cloud Functions
//! (`nvcf`) and the Kubermatic Kubernetes Platform (`kkp`).

mod charts;
mod demo;
mod egs;
mod interview;
mod platforms;

use std::path::Path;

use clap::ValueEnum;
use egs_engine::Diagnostic;
use egs_providers::convert::{NewFile, label};

use self::interview::Prompter;
use super::{convert, new_files};
use crate::args::{InitArgs, Platform};
use crate::exit::{Exit, Outcome};
use crate::layout::{DEFAULT_FILES, Layout, io_error};
use crate::render::escape;
use crate::stack;
use crate::ui::Ui;

pub async fn run(layout: &Layout, args: &InitArgs, ui: &Ui) -> Outcome {
    check(layout, args)?;
    let layout = &layout.or_default()?;
    if let Some(context) = &args.from_cluster {
        return from_cluster(layout, context, args, ui).await;
    }
    let (config, others, next) = if args.platform == Platform::Demo {
        let charts = demo::CHARTS.iter().map(|(path, text)| NewFile {
            path: path.into(),
            bytes: (*text).into(),
            is_private: false,
        });
        (demo::config(), charts.collect(), "apply --sandbox")
    } else {
        (
            compose(layout, args, ui).await?,
            Vec::new(),
            if args.platform == Platform::Charts { "plan" } else { "preflight" },
        )
    };
    std::fs::create_dir_all(&layout.dir).map_err(io_error(&layout.dir))?;
    new_files::write(layout, &config, others, args.force, ui)?;
    ui.print(&format!("Wrote {}.\n", escape::line(&layout.file.to_string_lossy())))?;
    ui.note(&format!("Read it, and then run `{}`.", layout.command(next)));
    Ok(Exit::Success)
}

async fn from_cluster(layout: &Layout, context: &str, args: &InitArgs, ui: &Ui) -> Outcome {
    let (provider, spinner) = (stack::provider(layout, None, ui).0, ui.spinner("Reading the releases"));
    let name =
        args.name.clone().unwrap_or_else(|| label(context.rsplit(['/', ':', '_', '@']).next().unwrap_or(context)));
    let conversion = provider.convert_releases(context, kubeconfig(layout).as_deref(), &name).await?;
    drop(spinner);
    convert::write(layout, conversion, args.force, ui)?;
    ui.note(&format!("Its first plan adopts the releases. {}", convert::READ_IT));
    Ok(Exit::Success)
}

/// Checks the flags and the destination file, before any question is asked.
fn check(layout: &Layout, args: &InitArgs) -> Result<(), Diagnostic> {
    let InitArgs { platform, name, hub, workers, answers, register_worker, force, .. } = args;
    let inapplicable = [
        ("--register-worker", *register_worker && *platform != Platform::Egs),
        ("--workers", !workers.is_empty() && !has_workers(*platform)),
        (
            "--name, --hub or --set",
            *platform == Platform::Demo && (name.is_some() || hub.is_some() || !answers.is_empty()),
        ),
    ];
    if let Some((flag, _)) = inapplicable.iter().find(|(_, is_given)| *is_given) {
        return Err(Diagnostic::error(format!("{} takes no {flag}", name_of(*platform))).help("drop it"));
    }
    let blank_answers =
        answers.iter().filter(|(_, answer)| answer.trim().is_empty()).map(|(it, _)| format!("--set {it}"));
    if let Some(flag) = hub.iter().filter(|it| it.trim().is_empty()).map(|_| "--hub".into()).chain(blank_answers).next()
    {
        return Err(Diagnostic::error(format!("{flag} is empty")).help("give it a value, or drop it"));
    }
    if layout.file.exists() && !force {
        let is_installers = layout.file.ends_with(DEFAULT_FILES[1]);
        let help = if is_installers {
            "egs reads that file directly, and `egs convert` turns it into an egs.yaml"
        } else {
            "pass --force to overwrite it"
        };
        return Err(Diagnostic::error(format!("{} exists already", layout.file.display())).help(help));
    }
    Ok(())
}

fn has_workers(platform: Platform) -> bool {
    matches!(platform, Platform::Egs | Platform::Nvcf | Platform::Kkp)
}

/// Returns the platform's name on the command line, which is also the name of its built-in module if it has one.
fn name_of(platform: Platform) -> String {
    platform.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

async fn compose(layout: &Layout, args: &InitArgs, ui: &Ui) -> Result<String, Diagnostic> {
    let (provider, module) = (stack::provider(layout, None, ui).0, name_of(args.platform));
    let mut interview = Prompter::new(args, ui);
    let clusters = interview.clusters(provider.contexts(), kubeconfig(layout), has_workers(args.platform)).await?;
    let body = match args.platform {
        Platform::Egs => egs::body(&mut interview, &clusters, args.register_worker).await?,
        Platform::Charts => charts::body(&mut interview, &clusters, &layout.dir).await?,
        _ => platforms::body(&mut interview, &clusters, &module, &egs_engine::built_in_modules(&provider)?).await?,
    };
    interview.check_all_answers_were_asked_for()?;
    // Two stacks on one hub cannot share a name, so a stack that only joins workers is named after its first worker.
    let worker_stack_name =
        clusters.workers().next().filter(|_| args.register_worker).map(|worker| format!("egs-{worker}"));
    // Two configs in one folder cannot share a name either, so a file other than egs.yaml gives the stack its name.
    let stem = layout.named_file().filter(|file| !file.ends_with(DEFAULT_FILES[0])).and_then(Path::file_stem);
    let stem = stem.map(|it| it.to_string_lossy().to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "-"));
    let name = args.name.clone().or(worker_stack_name).or(stem).unwrap_or_else(|| module.replace('_', "-"));
    Ok(format!("version: 1\nname: {}\n\n{body}", egs_engine::yaml::quote(&name)))
}

/// Returns the path of `--kubeconfig` as the config must spell it. A relative path in a config starts at the config's
/// folder.
fn kubeconfig(layout: &Layout) -> Option<String> {
    let given = layout.kubeconfig.as_deref()?;
    let whole = given.canonicalize().unwrap_or_else(|_| given.to_owned());
    Some(whole.strip_prefix(&layout.dir).unwrap_or(&whole).to_string_lossy().into_owned())
}
