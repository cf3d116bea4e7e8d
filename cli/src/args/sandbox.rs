//! The subcommands and flags of `sandbox`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use egs_sandbox::Profile;

use super::Overrides;

/// The settings of the sandbox clusters that a command starts.
#[derive(Args, Clone, Copy, Default)]
pub struct SandboxArgs {
    /// How long a pod takes to become ready, such as 500ms [default: $EGS_SANDBOX_POD_DELAY, then 2s]
    #[arg(long, value_name = "DURATION", value_parser = parse_pod_delay)]
    pub pod_delay: Option<Duration>,
    /// Imitate a managed platform: aks, autopilot, eks, gke, openshift or rancher [default: $EGS_SANDBOX_PROFILE]
    #[arg(long, value_name = "PLATFORM", value_parser = parse_profile)]
    pub profile: Option<Profile>,
    /// Add this many nodes with simulated GPUs to each cluster [default: $EGS_SANDBOX_GPU_NODES, then 0]
    #[arg(long, value_name = "COUNT", value_parser = parse_gpu_nodes)]
    pub gpu_nodes: Option<u8>,
}

pub fn parse_gpu_nodes(text: &str) -> Result<u8, String> {
    const MOST: u8 = 50;
    text.parse().ok().filter(|count| *count <= MOST).ok_or_else(|| format!("expected a number from 0 to {MOST}"))
}

pub fn parse_profile(text: &str) -> Result<Profile, String> {
    let found = Profile::ALL.into_iter().find(|profile| profile.name().eq_ignore_ascii_case(text));
    found.ok_or_else(|| format!("expected one of: {}", Profile::ALL.map(Profile::name).join(", ")))
}

#[derive(Subcommand)]
pub enum SandboxCommand {
    /// Start a control plane for each of the config's clusters
    Up {
        #[command(flatten)]
        settings: SandboxArgs,
        #[command(flatten)]
        overrides: Overrides,
    },
    /// Stop the sandbox, and delete its clusters and its state; without -e, that of every environment
    Down,
    /// Print the shell command that points kubectl and helm at the sandbox
    Env,
    /// Run the process that supervises the sandbox in a folder
    #[command(hide = true)]
    Serve { dir: PathBuf },
}

/// Parses how long a sandbox pod takes to become ready. A number without a unit means seconds.
pub fn parse_pod_delay(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("", 1.0)];
    let seconds = units.iter().find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale));
    let delay = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    delay.filter(|delay| *delay <= LONGEST).ok_or("expected a duration of up to a day, such as 500ms, 2s or 1m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_delay_is_a_number_with_an_optional_unit() {
        for (text, millis) in [("0", 0), ("250ms", 250), ("1.5s", 1500), ("2", 2000), ("1m", 60_000)] {
            assert_eq!(parse_pod_delay(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "s", "-1s", "soon", "inf", "NaN", "1e18", "2h"] {
            assert!(parse_pod_delay(text).is_err(), "{text}");
        }
    }
}
