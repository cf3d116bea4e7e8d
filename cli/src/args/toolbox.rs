//! The command lines of what takes the place of the vendor's other scripts, with their flags where those make sense.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::{Format, Overrides, StackArgs, assignment, duration, path};

#[derive(Args)]
pub struct InitArgs {
    /// What to install
    #[arg(value_enum, default_value_t)]
    pub platform: Platform,
    /// The stack's name [default: the platform's]
    #[arg(long)]
    pub name: Option<String>,
    /// The context of the main cluster
    #[arg(long, value_name = "CONTEXT", visible_aliases = ["kubecontext", "controller-context"])]
    pub hub: Option<String>,
    /// The contexts of EGS's workers, NVCF's compute clusters or KKP's further seeds [default: the hub alone]
    #[arg(long, value_name = "CONTEXTS", value_delimiter = ',', visible_aliases = ["kubecontext-list", "worker-context"])]
    pub workers: Vec<String>,
    /// Answer a question; for EGS these are version, project and charts
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub answers: Vec<(String, String)>,
    /// Join the workers to an EGS controller that this stack does not own
    #[arg(long)]
    pub register_worker: bool,
    /// Overwrite what is there
    #[arg(long)]
    pub force: bool,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Platform {
    /// Avesha EGS, with Prometheus, the GPU Operator and Envoy Gateway
    #[default]
    Egs,
    /// Small charts in the shape of EGS, for the sandbox
    Demo,
    #[value(alias = "cert-manager")]
    CertManager,
    Gateway,
    #[value(alias = "tpu-webhook")]
    TpuWebhook,
    Arena,
    Nvcf,
    Kkp,
}

/// For the commands that also work without a config.
#[derive(Args)]
pub struct FleetArgs {
    /// Take these contexts in the place of the config's clusters
    #[arg(short = 'c', long = "kubecontext", visible_alias = "kubecontext-list", value_name = "CONTEXTS")]
    #[arg(value_delimiter = ',')]
    pub kubecontexts: Vec<String>,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Args)]
pub struct PreflightArgs {
    /// Also create a namespace, a volume claim and Services, and remove them
    #[arg(long)]
    pub probe: bool,
    /// The probe's namespace, which must not exist [default: a name is drawn]
    #[arg(long, value_name = "NAME", requires = "probe")]
    pub test_namespace: Option<String>,
    /// How long the probe waits for a volume and a load balancer
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration, requires = "probe")]
    pub probe_timeout: Duration,
    /// Check this class, and probe with it
    #[arg(long, value_name = "NAME")]
    pub storage_class: Option<String>,
    /// How to write the result
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub fleet: FleetArgs,
}

#[derive(Args)]
pub struct TokenArgs {
    /// The project [default: the config's]
    #[arg(short, long)]
    pub project: Option<String>,
    /// Whose token [default: the project's administrator]
    #[arg(short, long = "username", value_name = "NAMES", value_delimiter = ',')]
    pub usernames: Vec<String>,
    /// This slice's token instead
    #[arg(short, long)]
    pub slice: Option<String>,
    /// The slice's token that can only read
    #[arg(long, requires = "slice")]
    pub read_only: bool,
    /// With --slice, the administrator's token too
    #[arg(short, long)]
    pub admin: bool,
    #[command(flatten)]
    pub fleet: FleetArgs,
}

#[derive(Args)]
pub struct TroubleshootArgs {
    /// The archive, or a folder to put it in
    #[arg(short, long, visible_alias = "output-dir", value_name = "FILE", value_parser = path())]
    #[arg(default_value = crate::command::TROUBLESHOOT_FILE)]
    pub out: PathBuf,
    /// Take these beside the stack's
    #[arg(short, long = "namespace", value_name = "NAMES", value_delimiter = ',')]
    pub namespaces: Vec<String>,
    /// Take every namespace
    #[arg(long, conflicts_with = "namespaces")]
    pub all_namespaces: bool,
    /// How much of each container's log
    #[arg(long, value_name = "N", default_value = "1000")]
    pub log_lines: u32,
    /// Take no logs
    #[arg(long)]
    pub skip_logs: bool,
    /// Leave out the logs from before a restart
    #[arg(long)]
    pub no_previous_logs: bool,
    #[command(flatten)]
    pub fleet: FleetArgs,
}

#[derive(Args)]
pub struct ImagesArgs {
    /// Copy them to this registry, as in registry.example.com/egs
    #[arg(long, value_name = "REGISTRY", conflicts_with = "format")]
    pub push: Option<String>,
    /// For that registry [default: the login of Docker or Podman]
    #[arg(long, requires_all = ["push", "password_stdin"])]
    pub username: Option<String>,
    /// Read that user's password from standard input
    #[arg(long, requires = "username")]
    pub password_stdin: bool,
    /// That registry has no TLS, which is assumed only on loopback
    #[arg(long, requires = "push")]
    pub plain_http: bool,
    /// Say where each would go, and copy none
    #[arg(long, requires = "push")]
    pub dry_run: bool,
    /// Add an image that no object names
    #[arg(long, value_name = "IMAGE")]
    pub also: Vec<String>,
    /// Leave out the images whose names hold this text
    #[arg(long, value_name = "TEXT")]
    pub except: Vec<String>,
    /// How to write the result
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub overrides: Overrides,
}

#[derive(Args)]
pub struct BundleArgs {
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "egs-bundle.tar.gz", value_parser = path())]
    pub out: PathBuf,
    /// Fill the cache from such a file instead
    #[arg(long, value_name = "FILE", conflicts_with = "out", value_parser = path())]
    pub load: Option<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
}
