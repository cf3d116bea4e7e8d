//! The command line, as clap types. The doc comments on commands and flags are the `--help` text.

mod examples;
mod offline;
mod sandbox;
mod state;
mod toolbox;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use egs_engine::provider::RemovalOptions;
use egs_engine::{PlanOptions, Selection};

pub use self::examples::command;
pub use self::offline::*;
pub use self::sandbox::*;
pub use self::state::{EditArgs, MigrateArgs, StateCommand};
pub use self::toolbox::*;

/// The smallest `--max-size`, which leaves room for a plan's summary and for a notice of what is left out.
pub const MIN_MARKDOWN_SIZE: usize = 1000;

/// Plan and apply for GPU platforms on Kubernetes
#[derive(Parser)]
#[command(name = "egs", version, max_term_width = 120)]
pub struct Cli {
    /// The config file [default: egs.yaml, then egs-installer-config.yaml]
    #[arg(short, long, visible_alias = "input-yaml", global = true, display_order = 100, value_parser = path())]
    pub file: Option<PathBuf>,
    /// The environment to act on, in a config that has `environments`
    #[arg(short, long, value_name = "NAME", global = true, display_order = 100)]
    pub environment: Option<String>,
    /// The kubeconfig for clusters that do not name their own [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(short, long, value_name = "FILE", global = true, display_order = 101, value_parser = path())]
    pub kubeconfig: Option<PathBuf>,
    /// Append a log of requests, retries, Helm calls and waits to this file; $EGS_LOG sets its level
    #[arg(long, value_name = "FILE", global = true, display_order = 102, value_parser = path())]
    pub log_file: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write an egs.yaml to start from
    Init(InitArgs),
    /// Convert a Helmfile or an egs-installer-config.yaml into an equivalent egs.yaml
    Convert {
        /// Overwrite an existing egs.yaml and secret files
        #[arg(long)]
        force: bool,
    },
    /// Check that the clusters meet the requirements of the install
    Preflight(PreflightArgs),
    /// Show what apply would do, and change nothing
    Plan(PlanArgs),
    /// Show the plan, ask for approval and apply it, or apply a saved plan
    Apply(ApplyArgs),
    /// Show a saved plan, without config, clusters or secrets
    Show(ShowArgs),
    /// Remove everything that the stack has installed
    Destroy(ExecutionArgs),
    /// Check the config and render its local and cached charts, without clusters or secrets
    Validate(OfflineArgs),
    /// Print the objects as YAML, without clusters and with secrets masked
    Render(RenderArgs),
    /// Print a chart's merged values, with secrets masked
    Values(ValuesArgs),
    /// Draw the resources and their order
    Graph(GraphArgs),
    /// Pin remote charts, manifests and git repositories in egs.lock, without clusters
    Lock(LockArgs),
    /// Show each chart's installed version, and the newest ones
    Outdated(OutdatedArgs),
    /// Show the outputs of the last apply
    Output(OutputArgs),
    /// Show whether each resource is healthy, and exit with 1 if any is not
    Status(QueryArgs),
    /// Print the token of an EGS user, or of a slice (a group of namespaces)
    Token(TokenArgs),
    /// Collect objects, events, logs and history into one archive, with secrets redacted
    Troubleshoot(TroubleshootArgs),
    /// List the images that the config needs, or copy them to a registry
    Images(ImagesArgs),
    /// Pack the pinned charts, manifests and git sources for an air-gapped machine, or load them there
    Bundle(BundleArgs),
    /// Inspect, edit or move the stored state
    #[command(subcommand)]
    State(StateCommand),
    /// List the built-in modules, or the inputs and outputs of one
    Modules(ModulesArgs),
    /// Print a JSON Schema
    Schema {
        /// Which format the schema describes
        #[arg(value_enum, default_value_t)]
        subject: Subject,
    },
    /// Run throwaway local clusters
    #[command(subcommand)]
    Sandbox(SandboxCommand),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man {
        /// Write a page for each command into this folder instead
        #[arg(long, value_name = "FOLDER", value_parser = path())]
        out: Option<PathBuf>,
    },
}

impl Command {
    pub fn streams_events(&self) -> bool {
        match self {
            Command::Apply(ApplyArgs { execution, .. }) | Command::Destroy(execution) => {
                matches!(execution.format, Format::Json)
            }
            _ => false,
        }
    }
}

/// The flags that override values in the config.
#[derive(Args, Default)]
pub struct Overrides {
    /// Set one of the config's vars; overrides --var-file
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    pub vars: Vec<(String, String)>,
    /// Set vars from a YAML or JSON map; a later file overrides an earlier one
    #[arg(long = "var-file", value_name = "FILE", value_parser = path())]
    pub var_files: Vec<PathBuf>,
    /// Use another kubeconfig context for a cluster
    #[arg(long = "context", value_name = "CLUSTER=CONTEXT", value_parser = context)]
    pub contexts: Vec<(String, String)>,
}

/// The flags that select the stack: the config's overrides, and whether to use the sandbox.
#[derive(Args)]
pub struct StackArgs {
    #[command(flatten)]
    pub overrides: Overrides,
    /// Use the sandbox's clusters and state instead of the real ones
    #[arg(long)]
    pub sandbox: bool,
}

/// The flags of every command that makes a plan.
#[derive(Args)]
pub struct PlanningArgs {
    #[command(flatten)]
    pub stack: StackArgs,
    /// Limit the plan to this resource or module, and whatever must change with it; * and ? are wildcards
    #[arg(long = "target", value_name = "ADDRESS")]
    pub targets: Vec<String>,
    #[command(flatten)]
    pub filters: FilterArgs,
    /// How many changed charts may be planned at once, and how many steps may run at once
    #[arg(long, value_name = "N", default_value = "10")]
    pub parallelism: NonZeroUsize,
    /// Show every object and every line of the diff
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub removal: RemovalArgs,
}

/// The flags that select resources by something other than their own addresses.
#[derive(Args)]
pub struct FilterArgs {
    /// Act only on the resources with this tag, and whatever must change with them
    #[arg(long = "tag", value_name = "TAG")]
    pub tags: Vec<String>,
    /// Act only on this cluster
    #[arg(long = "cluster", value_name = "NAME")]
    pub clusters: Vec<String>,
    /// Leave this resource or module as it is; * and ? are wildcards
    #[arg(long = "exclude", value_name = "ADDRESS")]
    pub excluded: Vec<String>,
}

impl FilterArgs {
    pub fn with_targets(&self, targets: &[String]) -> Selection {
        let FilterArgs { tags, clusters, excluded } = self;
        Selection {
            targets: targets.to_vec(),
            tags: tags.clone(),
            clusters: clusters.clone(),
            excluded: excluded.clone(),
        }
    }
}

/// The flags that control how resources are removed.
#[derive(Args)]
pub struct RemovalArgs {
    /// Keep volumes, CRDs with their objects, and the namespaces that contain them
    #[arg(long)]
    pub keep_data: bool,
    /// Remove finalizers that still block a deletion after their operators have had time to act
    #[arg(long)]
    pub remove_finalizers: bool,
    /// Delete the stack's namespaces and CRDs even if that also deletes objects that the stack does not own
    #[arg(long)]
    pub sweep: bool,
    /// Uninstall releases without running their hooks
    #[arg(long)]
    pub skip_delete_hooks: bool,
}

impl RemovalArgs {
    pub fn options(&self) -> RemovalOptions {
        let RemovalArgs { keep_data, remove_finalizers, sweep, skip_delete_hooks } = *self;
        RemovalOptions { keep_data, remove_finalizers, sweep, skip_delete_hooks }
    }
}

impl PlanningArgs {
    pub fn selection(&self) -> Selection {
        self.filters.with_targets(&self.targets)
    }

    pub fn options(&self) -> PlanOptions {
        PlanOptions {
            selection: self.selection(),
            detailed: self.verbose,
            removal: self.removal.options(),
            ..PlanOptions::default()
        }
    }
}

/// The flags of every command that prints a plan.
#[derive(Args)]
pub struct PlanFormatArgs {
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: PlanFormat,
    /// Keep Markdown under this length; the default is GitHub's limit for a comment
    #[arg(long, value_name = "BYTES", default_value = "65536", value_parser = max_size)]
    pub max_size: usize,
}

/// The flags of every command that locks the state.
#[derive(Args)]
pub struct LockingArgs {
    /// How long to wait for another run to release the state lock, such as 90s or 5m
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration)]
    pub lock_timeout: Duration,
}

#[derive(Args)]
pub struct PlanArgs {
    /// Also save the plan, for show and apply
    #[arg(long, value_name = "PLAN", value_parser = path())]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub form: PlanFormatArgs,
    /// Show what this branch has changed since it forked from this ref, without clusters, state or secrets
    #[arg(long, value_name = "GIT_REF")]
    #[arg(conflicts_with_all = ["destroy", "replace", "adopt", "sandbox", "RemovalArgs"])]
    pub base: Option<String>,
    /// With --base, compare every environment, and show them as one plan
    #[arg(long, requires = "base")]
    pub all_envs: bool,
    /// Exit with 2 if there are changes
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Show what destroy would do
    #[arg(long)]
    pub destroy: bool,
    /// Destroy and recreate this resource or module, even if nothing has changed
    #[arg(long, value_name = "ADDRESS", conflicts_with = "destroy")]
    pub replace: Vec<String>,
    /// Take over this stack's existing install even though its state is lost
    #[arg(long)]
    pub adopt: bool,
    #[command(flatten)]
    pub planning: PlanningArgs,
}

/// The flags of every command that applies a plan.
#[derive(Args)]
pub struct ExecutionArgs {
    /// Do not ask for approval
    #[arg(long)]
    pub auto_approve: bool,
    /// Draw when each step ran, and mark the critical path
    #[arg(long)]
    pub timings: bool,
    /// The output format; json prints one event on each line
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub locking: LockingArgs,
    #[command(flatten)]
    pub planning: PlanningArgs,
}

#[derive(Args)]
pub struct ApplyArgs {
    /// A file from plan --out, which is applied without asking, or refused if it is out of date
    #[arg(value_parser = path())]
    pub plan: Option<PathBuf>,
    /// Destroy and recreate this resource or module, even if nothing has changed
    #[arg(long, value_name = "ADDRESS")]
    pub replace: Vec<String>,
    /// Allow CRDs, volume claims, volumes and namespaces to be deleted with their data
    #[arg(long)]
    pub allow_data_loss: bool,
    /// Allow changes that have an operator evict pods, or that block nodes
    #[arg(long)]
    pub allow_evictions: bool,
    /// Take over this stack's existing install even though its state is lost
    #[arg(long)]
    pub adopt: bool,
    #[command(flatten)]
    pub execution: ExecutionArgs,
}

#[derive(Args)]
pub struct ShowArgs {
    /// A file from plan --out
    #[arg(value_parser = path())]
    pub plan: PathBuf,
    #[command(flatten)]
    pub form: PlanFormatArgs,
    /// Show every object and every line of the diff
    #[arg(short, long)]
    pub verbose: bool,
}

#[derive(Args)]
pub struct GraphArgs {
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: GraphFormat,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Args)]
pub struct ModulesArgs {
    /// Show only this module
    pub name: Option<String>,
    /// Print the module's YAML, to copy and change
    #[arg(long, requires = "name", conflicts_with = "format")]
    pub source: bool,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
}

#[derive(Args)]
pub struct OutputArgs {
    /// Show only this output's value
    pub name: Option<String>,
    /// Show the value even if it is secret, by reading it again from its source
    #[arg(long, requires = "name")]
    pub reveal: bool,
    #[command(flatten)]
    pub query: QueryArgs,
}

/// The flags of every command that only reads the state.
#[derive(Args)]
pub struct QueryArgs {
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum PlanFormat {
    #[default]
    Text,
    Json,
    Markdown,
    Html,
}

/// The formats that `egs schema` can describe.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Subject {
    /// egs.yaml
    #[default]
    Config,
    /// What plan --format json prints
    Plan,
    /// Each line that apply --format json prints
    Event,
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum GraphFormat {
    #[default]
    Dot,
    Mermaid,
}

/// Parses a path and expands a leading `~`, which a shell does not do in `--file=~/egs.yaml`.
fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(|path| {
        let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        expanded.unwrap_or(path)
    })
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((name, value)) if !name.is_empty() => Ok((name.to_owned(), value.to_owned())),
        _ => Err("expected a name, `=` and a value"),
    }
}

fn context(text: &str) -> Result<(String, String), String> {
    assignment(text)
        .map_err(|error| format!("{error}; preflight, token and troubleshoot take one alone as --kubecontext"))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = if text == "0" { Some(Duration::ZERO) } else { egs_engine::schema::parse_duration(text) };
    parsed.ok_or("expected a duration such as 90s or 5m")
}

fn max_size(text: &str) -> Result<usize, String> {
    text.parse()
        .ok()
        .filter(|size| *size >= MIN_MARKDOWN_SIZE)
        .ok_or(format!("expected a number of at least {MIN_MARKDOWN_SIZE}"))
}
