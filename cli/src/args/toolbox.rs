//! The flags of `init`, `preflight`, `token`, `troubleshoot`, `images` and `bundle`. These commands replace the shell
//! scripts that Avesha ships with its EGS platform, and accept those scripts' flags where that makes sense.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::{Format, Overrides, StackArgs, assignment, duration, path};

/// The default name of the archive that `egs troubleshoot` writes.
pub const TROUBLESHOOT_FILE: &str = "egs-troubleshoot.tar.gz";

#[derive(Args)]
pub struct InitArgs {
    /// What to install
    #[arg(value_enum, default_value_t)]
    pub platform: Platform,
    /// The stack's name [default: the platform's name]
    #[arg(long)]
    pub name: Option<String>,
    /// The kubeconfig context of the main cluster
    #[arg(long, value_name = "CONTEXT", visible_aliases = ["kubecontext", "controller-context"])]
    pub hub: Option<String>,
    /// The contexts of the clusters that run the workloads: workers for `egs`, compute clusters for `nvcf`, or seed
    /// clusters for `kkp` [default: the hub alone]
    #[arg(long, value_name = "CONTEXTS", value_delimiter = ',', visible_aliases = ["kubecontext-list", "worker-context"])]
    pub workers: Vec<String>,
    /// Answer one of init's questions; for EGS these are version, project, charts, platform and driver
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = assignment)]
    pub answers: Vec<(String, String)>,
    /// Write a config for the Helm releases in this kubeconfig context
    #[arg(long, value_name = "CONTEXT", conflicts_with_all = ["platform", "hub", "workers", "answers", "register_worker"])]
    pub from_cluster: Option<String>,
    /// Join the workers to an EGS controller that this stack does not own
    #[arg(long)]
    pub register_worker: bool,
    /// Overwrite existing files
    #[arg(long)]
    pub force: bool,
}

/// The platforms that `egs init` can write a config for.
#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Platform {
    /// Avesha EGS, with Prometheus, PostgreSQL, the GPU Operator and Envoy Gateway
    #[default]
    Egs,
    /// Small charts that imitate EGS, for the sandbox
    Demo,
    /// Your own charts: those in this folder, or one from a repository
    Charts,
    /// cert-manager
    #[value(alias = "cert-manager")]
    CertManager,
    /// Envoy Gateway, with one Gateway
    Gateway,
    /// The KubeRay TPU webhook
    #[value(alias = "tpu-webhook")]
    TpuWebhook,
    /// Kubeflow Arena, with its training operators
    Arena,
    /// NVIDIA Cloud Functions
    Nvcf,
    /// The Kubermatic Kubernetes Platform
    Kkp,
}

/// The flags that select clusters, for the commands that also work without a config.
#[derive(Args)]
pub struct FleetArgs {
    /// Use these kubeconfig contexts instead of the config's clusters
    #[arg(short = 'c', long = "kubecontext", visible_alias = "kubecontext-list", value_name = "CONTEXTS")]
    #[arg(value_delimiter = ',')]
    pub kubecontexts: Vec<String>,
    #[command(flatten)]
    pub stack: StackArgs,
}

#[derive(Args)]
pub struct PreflightArgs {
    /// Also test the clusters by creating a namespace, a volume claim and Services, and then remove them
    #[arg(long)]
    pub probe: bool,
    /// The probe's namespace, which must not exist yet [default: a random name]
    #[arg(long, value_name = "NAME", requires = "probe")]
    pub test_namespace: Option<String>,
    /// How long the probe waits for a volume and a load balancer
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration, requires = "probe")]
    pub probe_timeout: Duration,
    /// Check this storage class, and use it for the probe
    #[arg(long, value_name = "NAME")]
    pub storage_class: Option<String>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub fleet: FleetArgs,
}

// A token signs a user in to the EGS UI. A slice is a group of namespaces that share a network across clusters.
#[derive(Args)]
pub struct TokenArgs {
    /// The EGS project [default: the one in the config]
    #[arg(short, long)]
    pub project: Option<String>,
    /// The users whose tokens to print [default: the project's administrator]
    #[arg(short, long = "username", value_name = "NAMES", value_delimiter = ',')]
    pub usernames: Vec<String>,
    /// Print the token that is limited to this slice (a group of namespaces) instead
    #[arg(short, long)]
    pub slice: Option<String>,
    /// Print the slice's read-only token
    #[arg(long, requires = "slice")]
    pub read_only: bool,
    /// With --slice, also print the administrator's token
    #[arg(short, long)]
    pub admin: bool,
    #[command(flatten)]
    pub fleet: FleetArgs,
}

#[derive(Args)]
pub struct TroubleshootArgs {
    /// The archive to write, or a folder to put it in
    #[arg(short, long, visible_alias = "output-dir", value_name = "FILE", value_parser = path())]
    #[arg(default_value = TROUBLESHOOT_FILE)]
    pub out: PathBuf,
    /// Collect these namespaces as well as the stack's
    #[arg(short, long = "namespace", value_name = "NAMES", value_delimiter = ',')]
    pub namespaces: Vec<String>,
    /// Collect every namespace
    #[arg(long, conflicts_with = "namespaces")]
    pub all_namespaces: bool,
    /// How many lines of each container's log to collect
    #[arg(long, value_name = "N", default_value = "1000")]
    pub log_lines: u32,
    /// Do not collect logs
    #[arg(long)]
    pub skip_logs: bool,
    /// Do not collect the logs from before a container's last restart
    #[arg(long)]
    pub no_previous_logs: bool,
    #[command(flatten)]
    pub fleet: FleetArgs,
}

#[derive(Args)]
pub struct ImagesArgs {
    /// Copy the images to this registry, such as registry.example.com/egs
    #[arg(long, value_name = "REGISTRY", conflicts_with = "format")]
    pub push: Option<String>,
    /// The user name for the --push registry [default: the login of Docker or Podman]
    #[arg(long, requires_all = ["push", "password_stdin"])]
    pub username: Option<String>,
    /// Read the password for --username from standard input
    #[arg(long, requires = "username")]
    pub password_stdin: bool,
    /// Use plain HTTP for the --push registry [default: only on loopback]
    #[arg(long, requires = "push")]
    pub plain_http: bool,
    /// Print where each image would go, and copy nothing
    #[arg(long, requires = "push")]
    pub dry_run: bool,
    /// Add an image that no rendered object refers to
    #[arg(long, value_name = "IMAGE")]
    pub also: Vec<String>,
    /// Leave out the images whose names contain this text
    #[arg(long, value_name = "TEXT")]
    pub except: Vec<String>,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    #[command(flatten)]
    pub overrides: Overrides,
}

// A bundle is an archive of the config's remote charts and manifests, for a machine without internet access.
#[derive(Args)]
pub struct BundleArgs {
    /// The file to write
    #[arg(long, value_name = "FILE", default_value = "egs-bundle.tar.gz", value_parser = path())]
    pub out: PathBuf,
    /// Load this bundle into the download cache instead of writing one
    #[arg(long, value_name = "FILE", conflicts_with = "out", value_parser = path())]
    pub load: Option<PathBuf>,
    #[command(flatten)]
    pub overrides: Overrides,
}
