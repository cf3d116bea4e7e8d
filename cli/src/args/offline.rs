//! The flags of the commands that need no cluster: `validate`, `render`, `values`, `lock` and `outdated`.

use std::path::PathBuf;

use clap::Args;

use super::{FilterArgs, Format, Overrides, path};

/// The flags of every command that can act on all environments at once.
#[derive(Args)]
pub struct OfflineArgs {
    /// Act on every environment of the config
    #[arg(long)]
    pub all_envs: bool,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Args)]
pub struct RenderArgs {
    /// Render only these resources or modules; * and ? are wildcards
    #[arg(value_name = "ADDRESS")]
    pub addresses: Vec<String>,
    /// Write a file for each resource into this folder instead
    #[arg(long, value_name = "FOLDER", value_parser = path())]
    pub out_dir: Option<PathBuf>,
    /// Read the secrets, and print them
    #[arg(long)]
    pub reveal: bool,
    /// The Kubernetes version that charts see [default: Helm's]
    #[arg(long, value_name = "VERSION")]
    pub kube_version: Option<String>,
    /// Further APIs that charts see, such as monitoring.coreos.com/v1
    #[arg(long, value_name = "APIS", value_delimiter = ',')]
    pub api_versions: Vec<String>,
    #[command(flatten)]
    pub filters: FilterArgs,
    #[command(flatten)]
    pub offline: OfflineArgs,
}

#[derive(Args)]
pub struct ValuesArgs {
    /// The chart, or a module with charts; * and ? are wildcards
    pub address: String,
    /// Show the file and the line that each value comes from
    #[arg(long)]
    pub explain: bool,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Args)]
pub struct LockArgs {
    /// Resolve and fetch these resources again, or all of them, and update their pins
    #[arg(long, value_name = "ADDRESS", num_args = 0..)]
    pub upgrade: Option<Vec<String>>,
    #[command(flatten)]
    pub offline: OfflineArgs,
}

#[derive(Args)]
pub struct OutdatedArgs {
    /// Check only these resources or modules; * and ? are wildcards
    #[arg(value_name = "ADDRESS")]
    pub addresses: Vec<String>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Read the installed versions from the sandbox's state
    #[arg(long)]
    pub sandbox: bool,
    #[command(flatten)]
    pub filters: FilterArgs,
    #[command(flatten)]
    pub offline: OfflineArgs,
}
